//! One extra right, as a line of `grants`, of a profile or of an agent file.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::host::{Host, port};
use crate::login::Login;
use crate::rule::Rule;

const USAGE: &str = "host NAME[:PORT], port N, read PATH, write PATH, hide PATH, login HOST[:PORT][/PATH], \
                     push HOST[:PORT]/PATH BRANCH, env NAME[=VALUE], publish N, sign, mcp NAME, \
                     deny TOOL[(PATTERN)], ask TOOL[(PATTERN)] or accept weak-hide";
const MAX_PATH: usize = 4096;

/// It reads back from what it prints.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub enum Grant {
    Host(Host),
    /// One of the user's own, on loopback.
    Port(u16),
    Read(String),
    Write(String),
    /// A pattern for files that are out of sight.
    Hide(String),
    /// Where the sandbox cannot enforce `hide`, the person accepts that only the file tools refuse.
    WeakHide,
    /// The user's login there, for requests that only read. It includes reaching the host.
    Login(Login),
    /// Fast-forwards of one branch, named without `refs/heads/`, need no question.
    Push(Login, String),
    /// A variable that commands get, with this value or else the user's.
    Env(String, Option<String>),
    /// The user reaches this port of the sandbox at the same number.
    Publish(u16),
    /// Commits and tags in the user's name are signed with the user's key.
    Sign,
    /// The tools of one of the user's MCP servers.
    Mcp(String),
    /// Some calls are refused, or need approval. A denied read also hides the files, where the sandbox can.
    Rule(Rule),
}

impl Grant {
    pub fn widens(&self) -> bool {
        !matches!(self, Self::Hide(_) | Self::Rule(_))
    }

    /// Returns a warning for the person who is asked, if the grant gives more than its line shows.
    pub fn warning(&self) -> Option<String> {
        match self {
            Self::Login(login) if login.path().is_empty() => {
                Some(format!("The agent could read all that you can read at {login}."))
            }
            Self::Sign => Some(
                "Commits and tags that the agent makes in your name would be signed with your key.".into(),
            ),
            Self::Push(..) => Some("The agent could push to this branch without a question.".into()),
            _ => None,
        }
    }

    pub fn rule(&self) -> Option<&Rule> {
        if let Self::Rule(rule) = self { Some(rule) } else { None }
    }

    /// Whether it lets commands connect to something outside the sandbox.
    pub fn reaches_out(&self) -> bool {
        matches!(self, Self::Host(_) | Self::Port(_) | Self::Login(_))
    }

    /// Reads a line of a file of grants, which may end in a comment.
    pub fn from_line(line: &str) -> Result<Self, String> {
        // A `#` between the brackets of a rule belongs to the rule.
        let parse = |start: &str| {
            if start.matches('(').count() > start.matches(')').count() { line.parse() } else { start.parse() }
        };
        parse(text::uncommented_path(line)).or_else(|_| parse(text::uncommented(line)))
    }

    /// Returns the name of the variable, if this is an `env`.
    pub fn variable(&self) -> Option<&str> {
        if let Self::Env(name, _) = self { Some(name) } else { None }
    }

    /// Returns it as a journal may hold it. `env NAME=VALUE` becomes `env NAME=`, and not `env NAME`, which would
    /// give commands the user's own value in place of the one that was granted.
    pub fn without_value(&self) -> Self {
        match self {
            Self::Env(name, Some(_)) => Self::Env(name.clone(), Some(String::new())),
            _ => self.clone(),
        }
    }

    /// Returns the pattern, if this is a `hide`.
    pub fn hidden(&self) -> Option<&str> {
        if let Self::Hide(pattern) = self { Some(pattern) } else { None }
    }

    /// Whether it gives all that `other` does. Paths are compared as they are written.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Host(own), Self::Host(its)) => own.covers(its),
            (Self::Login(own), Self::Host(its)) => own.host().covers(its),
            (Self::Login(own), Self::Login(its)) => own.covers(its),
            (Self::Push(own, branch), Self::Push(its, wanted)) => own.is_same(its) && branch == wanted,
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
            is_visible(rest)
                .then(|| rest.to_owned())
                .ok_or(format!("a path is one line of at most {MAX_PATH} bytes, all of them visible"))
        };
        match verb.to_lowercase().as_str() {
            "host" if !rest.is_empty() => rest.parse().map(Self::Host),
            "port" => port(rest).map(Self::Port),
            "read" if !rest.is_empty() => path().map(Self::Read),
            "write" if !rest.is_empty() => path().map(Self::Write),
            "hide" if typed == rest && rest.contains([' ', ',']) && !rest.contains('{') => {
                Err("give hide one pattern a line, and quote one that holds a space or a comma".into())
            }
            "hide" if !rest.is_empty() => path().map(Self::Hide),
            "login" if !rest.is_empty() => rest.parse().map(Self::Login),
            "push" => push(rest),
            "env" if !rest.is_empty() => variable(rest),
            "publish" => port(rest).map(Self::Publish),
            "sign" if rest.is_empty() => Ok(Self::Sign),
            "mcp" => server(rest),
            "deny" | "ask" if !rest.is_empty() => text::unquote(line).parse().map(Self::Rule),
            "accept" if rest.eq_ignore_ascii_case("weak-hide") => Ok(Self::WeakHide),
            _ => Err(format!("expected {USAGE}, not {:?}", text::abridged(line, 80))),
        }
    }
}

fn is_visible(text: &str) -> bool {
    text.len() <= MAX_PATH && !text.contains(|c: char| c.is_control() || text::is_hidden(c))
}

fn push(words: &str) -> Result<Grant, String> {
    let (repository, branch) = text::first_word(words);
    let branch = branch.strip_prefix("refs/heads/").unwrap_or(branch);
    let is_branch =
        is_visible(branch) && !branch.contains(|c: char| c.is_whitespace() || "*?[:\\".contains(c));
    if branch.is_empty() || !is_branch || branch.starts_with("refs/heads/") {
        return Err("name one repository and one branch, as in: push git.example.com/team/app main".into());
    }
    Ok(Grant::Push(repository.parse()?, branch.into()))
}

fn server(name: &str) -> Result<Grant, String> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err("name one MCP server, by its letters, digits, _ and -, as in: mcp wiki".into());
    }
    Ok(Grant::Mcp(name.into()))
}

fn variable(words: &str) -> Result<Grant, String> {
    let (name, value) = match words.split_once('=') {
        Some((name, value)) => (name, Some(text::unquote(value))),
        None => (words, None),
    };
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name {
        return Err(format!(
            "{:?} is not a variable's name, which has letters, digits and _. Grant one variable a line",
            text::abridged(name, 80)
        ));
    }
    if !value.is_none_or(is_visible) {
        return Err(format!("the value of {name} must be one line of at most {MAX_PATH} visible bytes"));
    }
    Ok(Grant::Env(name.into(), value.map(String::from)))
}

/// Tells whether a value reads back without quotes around it.
fn is_bare(value: &str) -> bool {
    text::unquote(value) == value && text::uncommented_path(&format!(" {value}")).len() > value.len()
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (lead, value) = match self {
            Self::Host(host) => return write!(f, "host {host}"),
            Self::Port(port) => return write!(f, "port {port}"),
            Self::WeakHide => return f.write_str("accept weak-hide"),
            Self::Login(login) => return write!(f, "login {login}"),
            Self::Push(repository, branch) => return write!(f, "push {repository} {branch}"),
            Self::Env(name, None) => return write!(f, "env {name}"),
            Self::Env(name, Some(value)) => (format!("env {name}="), value),
            Self::Publish(port) => return write!(f, "publish {port}"),
            Self::Sign => return f.write_str("sign"),
            Self::Mcp(name) => return write!(f, "mcp {name}"),
            Self::Rule(rule) => return rule.fmt(f),
            Self::Read(path) => ("read ".into(), path),
            Self::Write(path) => ("write ".into(), path),
            Self::Hide(path) => ("hide ".into(), path),
        };
        let may_be_bare = is_bare(value) && (self.widens() || !value.contains([' ', ',']));
        let line = |quote: &str| format!("{lead}{quote}{value}{quote}");
        let usual = if may_be_bare { "" } else { "\"" };
        // A quote in the value may end the one around it, and so turn a `#` after it into a comment.
        let reads_back = |line: &String| !value.contains('#') || Self::from_line(line).as_ref() == Ok(self);
        let fitting = [usual, "\"", "'", "`"].into_iter().map(line).find(reads_back);
        f.write_str(&fitting.unwrap_or_else(|| line(usual)))
    }
}

#[cfg(test)]
mod tests {
    use super::Grant;

    #[test]
    fn a_line_has_one_spelling_or_is_refused() {
        for (line, spelt) in [
            ("HOST  Pkg.Example.com.", Some("host pkg.example.com")),
            ("host '*.example.com:8443'", Some("host *.example.com:8443")),
            ("host ::1", Some("host [::1]")),
            ("host [::ffff:10.0.0.1]:81", Some("host 10.0.0.1:81")),
            ("port 5432", Some("port 5432")),
            ("read \"~/my notes\"", Some("read ~/my notes")),
            ("host https://pkg.example.com", None),
            ("host *", None),
            ("host a*.b", None),
            ("host a.b c.d", None),
            ("host a@b", None),
            ("host a:0", None),
            ("port 65536", None),
            ("Login Git.Example:8443/team/app.git/", Some("login git.example:8443/team/app.git")),
            ("login *.example", None),
            ("login https://git.example", None),
            ("login me:secret@git.example", None),
            ("login git.example/a/../b", None),
            ("push git.example/app refs/heads/fix/a", Some("push git.example/app fix/a")),
            ("push git.example/app", None),
            ("env MODE='a b'", Some("env MODE=a b")),
            ("env MODE=' a'", Some("env MODE=\" a\"")),
            ("env A='\" # c'", Some("env A='\" # c'")),
            ("env MODE=", Some("env MODE=")),
            ("env A B", None),
            ("publish 3000", Some("publish 3000")),
            ("Sign", Some("sign")),
            ("'hide \"a b\"'", Some("hide \"a b\"")),
            ("hide .env keys", None),
            ("hide .env # secrets", None),
            ("hide", None),
            ("MCP wiki", Some("mcp wiki")),
            ("mcp a b", None),
            ("Deny Bash(git push *)", Some("deny shell(git push *)")),
            ("ask 'Edit'", Some("ask file_edit")),
            ("deny mcp__wiki", Some("deny wiki__*")),
            ("deny git push", None),
            ("deny shel(rm *)", None),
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
            ("login git.example/a", "host git.example", true),
            ("login git.example", "login git.example/a", true),
            ("login git.example/a", "login git.example", false),
            ("login git.example/a", "login git.example/a.git", true),
            ("login git.example", "push git.example/a main", false),
            ("push git.example/a.git main", "push git.example/a main", true),
            ("push git.example/a main", "push git.example/a/b main", false),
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
