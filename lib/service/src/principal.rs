//! Who has attached.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use ninep::Error;

/// What the user name of an attach stands for. It reads back from what it prints.
#[derive(Clone, Debug, PartialEq)]
pub enum Principal {
    /// Any name without `=`.
    Person(String),
    /// `session=KEY`, then ` mcp=NAME,NAME` if it may use those servers, then ` project=NAME` for the project that
    /// it works in.
    Agent { key: String, mcp: BTreeSet<String>, project: Option<String> },
}

impl FromStr for Principal {
    type Err = Error;

    /// A person may do anything, so what only resembles an agent's name must not pass for one.
    fn from_str(name: &str) -> Result<Self, Error> {
        if !name.contains('=') {
            return Ok(Self::Person(name.to_owned()));
        }
        agent(name).ok_or_else(|| {
            let name = text::abridged(name, 200);
            Error::denied(format!(
                "{name:?} is neither a person's name nor session=KEY [mcp=NAME,NAME] [project=NAME]"
            ))
        })
    }
}

fn agent(name: &str) -> Option<Principal> {
    let rest = name.strip_prefix("session=")?;
    let (rest, project) =
        rest.split_once(" project=").map_or((rest, None), |(rest, name)| (rest, Some(name)));
    let (key, mcp) = match rest.split_once(" mcp=") {
        Some((key, servers)) => (key, servers.split(',').map(str::to_owned).collect()),
        None => (rest, BTreeSet::new()),
    };
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    (is_word(key)
        && mcp.iter().all(|name| is_word(name))
        && project.is_none_or(|name| is_word(name) && !name.starts_with('.')))
    .then(|| Principal::Agent { key: key.to_owned(), mcp, project: project.map(Into::into) })
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Person(name) => f.write_str(name),
            Self::Agent { key, mcp, project } => {
                write!(f, "session={key}")?;
                if !mcp.is_empty() {
                    write!(f, " mcp={}", Vec::from_iter(mcp.clone()).join(","))?;
                }
                project.iter().try_for_each(|name| write!(f, " project={name}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Principal;

    #[test]
    fn a_name_is_a_person_or_an_agent_and_reads_back() {
        let names = [
            ("", false),
            ("ann", false),
            ("session", false),
            ("session=1-2", true),
            ("session=1 mcp=a,b_c", true),
            ("session=1 mcp=a project=p.12", true),
        ];
        for (name, is_agent) in names {
            let principal: Principal = name.parse().unwrap();
            assert_eq!(matches!(principal, Principal::Agent { .. }), is_agent, "{name}");
            assert_eq!(principal.to_string(), name);
        }
    }

    #[test]
    fn what_only_resembles_an_agent_is_refused() {
        for name in [
            "session=",
            " session=k",
            "Session=k",
            "session =k",
            "session=k ",
            "session=k\tmcp=a",
            "session=k mcp=",
            "session=k mcp=a mcp=b",
            "session=k other=1",
            "session=../k",
            "session=k project=..",
            "session=k project=a/b",
            "ann session=k",
            "mcp=a",
        ] {
            assert!(name.parse::<Principal>().is_err(), "{name:?}");
        }
    }
}
