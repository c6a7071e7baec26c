//! A request for the user's ssh, from the arguments that git gives in a sandbox to those that ssh gets outside.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

/// One of git's two services, on a host as the user's ssh names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ssh {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
    pub path: String,
    /// It is `git-receive-pack`, and not `git-upload-pack`.
    pub is_push: bool,
}

impl Ssh {
    /// Reads the arguments that git gives OpenSSH.
    pub fn parse(words: &[String]) -> Result<Self> {
        let [options @ .., destination, command] = words else {
            bail!("usage: ollie-tool ssh [-p PORT] [USER@]HOST COMMAND");
        };
        let (mut options, mut port) = (options.iter().map(String::as_str), None);
        while let Some(option) = options.next() {
            match option {
                "-p" => {
                    port = Some(options.next().and_then(|port| port.parse().ok()).context("-p needs a port")?)
                }
                // A server that is not told of a newer protocol speaks the first, which git also knows.
                "-o" if options.next() == Some("SendEnv=GIT_PROTOCOL") => {}
                _ => bail!("the user's ssh takes no option from a command but -p, so not {option}"),
            }
        }
        let (is_push, path) = match shlex::split(command).as_deref() {
            Some([service, path]) if service == "git-upload-pack" => (false, path.clone()),
            Some([service, path]) if service == "git-receive-pack" => (true, path.clone()),
            _ => bail!("a login runs only git-upload-pack and git-receive-pack over ssh, so not {command:?}"),
        };
        let (user, host) =
            destination.rsplit_once('@').map_or((None, &**destination), |(user, host)| (Some(user), host));
        Ok(Self { user: user.map(String::from), host: host.into(), port, path, is_push })
    }

    /// Returns the arguments that name the server and the service. ssh may put the user and the host into a shell
    /// command of the user's config, so they must be plain names.
    pub fn arguments(&self) -> Result<Vec<String>> {
        let Self { user, host, port, path, is_push } = self;
        for name in user.iter().chain([host]) {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@+".contains(c));
            ensure!(
                is_plain && !name.is_empty() && !name.starts_with('-'),
                "{name:?} is no user or host for ssh"
            );
        }
        // Not every shell takes a backslash or an exclamation mark between quotes as text.
        let is_plain = !path.contains(|c: char| c.is_control() || "'\\!".contains(c));
        ensure!(is_plain && !path.starts_with('-'), "{path:?} is no path of a repository");
        let port = port.iter().flat_map(|port| ["-p".into(), port.to_string()]);
        let destination = user.as_ref().map_or(host.clone(), |user| format!("{user}@{host}"));
        let service = if *is_push { "git-receive-pack" } else { "git-upload-pack" };
        Ok(port.chain([destination, format!("{service} '{path}'")]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_or_path_becomes_an_option_or_a_command() {
        let target = |user: &str, host: &str, path: &str| {
            let (user, host, path) = (Some(user.into()), host.into(), path.into());
            Ssh { user, host, port: Some(2222), path, is_push: true }
                .arguments()
                .ok()
                .map(|words| words.join("|"))
        };
        assert_eq!(target("git", "work", "a b.git").unwrap(), "-p|2222|git@work|git-receive-pack 'a b.git'");
        for bad in ["-oProxyCommand=x", "a'b", "a\nb", "a\\"] {
            assert_eq!(
                [target(bad, "a", "a"), target("a", bad, "a"), target("a", "a", bad)],
                [None, None, None]
            );
        }
        assert_eq!(
            [target("$(x)", "a", "a"), target("a", "`x`", "a"), target("", "a", "a")],
            [None, None, None]
        );
    }
}
