//! One extra right, as a line of `grants`, of a profile or of an agent file.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const USAGE: &str = "host NAME[:PORT], port N, read PATH, write PATH, hide PATH or accept weak-hide";
const WEB_PORTS: [u16; 2] = [80, 443];
const MAX_PATH: usize = 4096;

/// It reads back from what it prints.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Grant {
    Host(Host),
    /// One of the user's own, on loopback.
    Port(u16),
    Read(String),
    Write(String),
    /// A pattern. It alone takes a right away.
    Hide(String),
    /// Where the sandbox cannot enforce `hide`, the person accepts that only the file tools refuse.
    WeakHide,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    /// In lower case. It may start with `*.`, or be an address, without brackets.
    name: String,
    /// None stands for those of the web.
    port: Option<u16>,
}

impl Host {
    /// The grant that a connection asks for.
    pub fn wanted(name: &str, number: u16) -> Result<Self, String> {
        let port = port(&number.to_string())?;
        let host = Self::new(name, Some(port).filter(|port| !WEB_PORTS.contains(port)))?;
        if host.name.starts_with('*') { Err(unfit(name)) } else { Ok(host) }
    }

    fn new(name: &str, port: Option<u16>) -> Result<Self, String> {
        let bare = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(name);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Ok(Self { name: address.to_canonical().to_string(), port });
        }
        let lower = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_fit =
            lower.len() <= 253 && lower.strip_prefix("*.").unwrap_or(&lower).split('.').all(is_label);
        if is_fit { Ok(Self { name: lower, port }) } else { Err(unfit(name)) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }

    /// Refuses the addresses at which a machine tells its own secrets, such as a cloud's metadata.
    pub fn check_address(address: IpAddr) -> Result<(), String> {
        const METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
        let is_refused = match address.to_canonical() {
            IpAddr::V4(address) => address.is_link_local() || address.octets()[0] == 0,
            IpAddr::V6(address) => {
                address.is_unicast_link_local() || address.is_unspecified() || address == METADATA
            }
        };
        if is_refused {
            Err(format!("{address} is link-local or unspecified, and nobody can grant it"))
        } else {
            Ok(())
        }
    }

    /// Whether it reaches `name`, as [`Host::wanted`] spells that, at `port`.
    pub fn allows(&self, name: &str, port: u16) -> bool {
        let is_below = self
            .name
            .strip_prefix('*')
            .is_some_and(|suffix| name.ends_with(suffix) && name.parse::<IpAddr>().is_err());
        (name == self.name || is_below) && self.port.map_or(WEB_PORTS.contains(&port), |own| own == port)
    }
}

fn unfit(name: &str) -> String {
    format!(
        "{:?} is not a host: give a name such as pypi.org or *.example.com, with no scheme or path",
        text::abridged(name, 300)
    )
}

fn port(word: &str) -> Result<u16, String> {
    word.parse()
        .ok()
        .filter(|&port| port > 0)
        .ok_or_else(|| format!("a port is from 1 to 65535, not {:?}", text::abridged(word, 80)))
}

impl FromStr for Host {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        match word.rsplit_once(':') {
            _ if word.contains('/') => Err(unfit(word)),
            Some((name, number)) if !name.contains(':') || name.ends_with(']') => {
                Self::new(name, Some(port(number)?))
            }
            _ => Self::new(word, None),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]", self.name)?
        } else {
            f.write_str(&self.name)?
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Grant {
    pub fn widens(&self) -> bool {
        !matches!(self, Self::Hide(_))
    }

    /// Returns the pattern, if this is a `hide`.
    pub fn hidden(&self) -> Option<&str> {
        if let Self::Hide(pattern) = self { Some(pattern) } else { None }
    }

    /// Whether it gives all that `other` does. Paths are compared as they are written.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Host(own), Self::Host(its)) => {
                WEB_PORTS.iter().all(|&web| own.allows(&its.name, its.port.unwrap_or(web)))
            }
            (Self::Read(dir) | Self::Write(dir), Self::Read(path))
            | (Self::Write(dir), Self::Write(path)) => {
                Path::new(path).starts_with(dir) && Path::new(path).iter().all(|part| part != "..")
            }
            _ => self == other,
        }
    }

    pub fn is_covered(&self, by: &[Self]) -> bool {
        by.iter().any(|grant| grant.covers(self))
    }
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let (verb, typed) = text::first_word(text::unquote(line));
        let rest = text::unquote(typed);
        let path = || {
            let is_plain =
                rest.len() <= MAX_PATH && !rest.contains(|c: char| c.is_control() || text::is_hidden(c));
            is_plain
                .then(|| rest.to_owned())
                .ok_or(format!("a path is one line of at most {MAX_PATH} bytes, all of them visible"))
        };
        match verb.to_lowercase().as_str() {
            "host" if !rest.is_empty() => rest.parse().map(Self::Host),
            "port" => port(rest).map(Self::Port),
            "read" if !rest.is_empty() => path().map(Self::Read),
            "write" if !rest.is_empty() => path().map(Self::Write),
            "hide" if typed == rest && rest.contains([' ', ',']) && !rest.contains('{') => {
                Err("give hide one pattern a line, with no comment after it, and quote one that holds a space or a comma".into())
            }
            "hide" if !rest.is_empty() => path().map(Self::Hide),
            "accept" if rest.eq_ignore_ascii_case("weak-hide") => Ok(Self::WeakHide),
            _ => Err(format!("expected {USAGE}, not {:?}", text::abridged(line, 80))),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (verb, path) = match self {
            Self::Host(host) => return write!(f, "host {host}"),
            Self::Port(port) => return write!(f, "port {port}"),
            Self::WeakHide => return f.write_str("accept weak-hide"),
            Self::Read(path) => ("read", path),
            Self::Write(path) => ("write", path),
            Self::Hide(path) => ("hide", path),
        };
        if text::unquote(path) == path && (self.widens() || !path.contains([' ', ','])) {
            write!(f, "{verb} {path}")
        } else {
            write!(f, "{verb} \"{path}\"")
        }
    }
}

impl TryFrom<String> for Grant {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        line.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::Grant;

    #[test]
    fn a_line_has_one_spelling_or_is_refused() {
        for (line, spelt) in [
            ("HOST  PyPI.org.", Some("host pypi.org")),
            ("host '*.example.com:8443'", Some("host *.example.com:8443")),
            ("host ::1", Some("host [::1]")),
            ("host [::ffff:10.0.0.1]:81", Some("host 10.0.0.1:81")),
            ("port 5432", Some("port 5432")),
            ("read \"~/my notes\"", Some("read ~/my notes")),
            ("host https://pypi.org", None),
            ("host *", None),
            ("host a*.b", None),
            ("host a.b c.d", None),
            ("host a@b", None),
            ("host a:0", None),
            ("port 65536", None),
            ("'hide \"a b\"'", Some("hide \"a b\"")),
            ("hide .env keys", None),
            ("hide .env # secrets", None),
            ("hide", None),
            ("Accept Weak-Hide", Some("accept weak-hide")),
            ("read a\u{202e}b", None),
        ] {
            assert_eq!(line.parse::<Grant>().ok().map(|grant| grant.to_string()).as_deref(), spelt, "{line}");
        }
    }

    #[test]
    fn a_grant_covers_whole_names_only() {
        for (grant, other, covers) in [
            ("host pkg.example", "host pkg.example:443", true),
            ("host pkg.example", "host pkg.example:22", false),
            ("host pkg.example:443", "host pkg.example", false),
            ("host pkg.example", "host evilpkg.example", false),
            ("host pkg.example", "host a.pkg.example", false),
            ("host *.example", "host *.pkg.example", true),
            ("host *.example", "host example", false),
            ("host *.0.0.1", "host 127.0.0.1", false),
            ("write /a", "read /a/b", true),
            ("read /a", "write /a", false),
            ("read /a", "read /ab", false),
            ("read /a", "read /a/../b", false),
        ] {
            assert_eq!(
                grant.parse::<Grant>().unwrap().covers(&other.parse().unwrap()),
                covers,
                "{grant}, {other}"
            );
        }
    }
}
