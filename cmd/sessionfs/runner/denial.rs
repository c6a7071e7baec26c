//! The sandbox refuses with a bare errno, or by leaving a thing out of sight. This tells the model which of
//! its rules a command's output looks like, and what would help. Each note is true whatever the real cause.

use std::path::{Component, Path, PathBuf};

use config::Exec;
use job::{Reach, Survey};
use session::Setup;

use super::situation;

/// What common programs say, in lower case.
const OFFLINE: &[&str] = &[
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "failure resolving",
    "name or service not known",
    "network is unreachable",
    "eai_again",
    "enotfound",
    "enetunreach",
    "dns error",
    "unknownhostexception",
    "dial tcp",
    "dial udp",
    "socket: permission denied",
    "socket: operation not permitted",
];
const UNANSWERED: &[&str] = &[
    "connection refused",
    "econnrefused",
    "couldn't connect to server",
    "could not connect to server",
    "no server running",
];
const REFUSED: &[&str] =
    &["permission denied", "operation not permitted", "read-only file system", "eacces", "erofs"];
const ABSENT: &[&str] = &[
    "no such file",
    "not found",
    "enoent",
    "does not exist",
    "cannot find",
    "cannot connect",
    "nonexistent",
];
const PRIVILEGED: &[&str] = &["sudo:", "no new privileges", "are you root", "superuser", "must be root"];
const GIT_CONFIG: &[&str] = &["could not write config file", "unable to write upstream", "could not set '"];
const OTHERS: &[&str] = &["no such process"];
/// How many of the last lines are looked at.
const LINES: usize = 200;
const SIGSYS: i32 = 128 + libc::SIGSYS;

fn says(line: &str, phrases: &[&str]) -> bool {
    let line = line.to_lowercase();
    phrases.iter().any(|phrase| line.contains(phrase))
}

/// Whether [`explain`] is worth the survey that it needs. Git may fail to save its config and still exit 0.
pub fn may_be_one(output: &str, code: i32) -> bool {
    code != 0 || output.lines().rev().take(LINES).any(|line| says(line, GIT_CONFIG))
}

pub fn explain(output: &str, code: i32, setup: &Setup, survey: &Survey) -> Option<String> {
    let case = Case {
        setup,
        reach: survey.reach.as_ref()?,
        home: survey.env.get("HOME").map_or("/", |it| it).as_ref(),
    };
    let profile = &setup.config().sandbox;
    if code == SIGSYS {
        return Some(format!(
            "the sandbox ({profile}) ends a program of another architecture. To run it, {}",
            case.elevate()
        ));
    }
    let lines = || output.lines().rev().take(LINES);
    let rules = [Case::git, Case::network, Case::privilege, Case::path, Case::loopback, Case::process];
    let (line, rule) =
        rules.iter().find_map(|rule| lines().find_map(|line| Some((line, rule(&case, line)?))))?;
    Some(format!(
        "the sandbox ({profile}) may have refused this: {:?}. {rule}",
        text::abridged(line.trim(), 200)
    ))
}

struct Case<'a> {
    setup: &'a Setup,
    reach: &'a Reach,
    home: &'a Path,
}

impl Case<'_> {
    fn elevate(&self) -> &'static str {
        match self.setup.config().exec {
            Exec::Local => "call shell with elevated: true, which asks the user",
            Exec::Posted(_) => "ask the user",
        }
    }

    fn git(&self, line: &str) -> Option<String> {
        (says(line, GIT_CONFIG) && !self.reach.pinned.is_empty()).then(|| {
            format!(
                "Git's config is read-only, but for the user's name, a branch's upstream and a new remote on the \
                 network. The rest of the command may have worked. Use git -c KEY=VALUE or name the remote in full, or {}",
                self.elevate()
            )
        })
    }

    fn network(&self, line: &str) -> Option<String> {
        (!self.reach.has_network && says(line, OFFLINE)).then(|| {
            format!("The network is off. If you need it, ask the user for sandbox=net, or {}", self.elevate())
        })
    }

    fn loopback(&self, line: &str) -> Option<String> {
        says(line, UNANSWERED).then(|| {
            let detach = "A server ends with the call that started it, unless that sets detach";
            if self.reach.has_network {
                return detach.into();
            }
            format!("{detach}. The user's own services are out of reach; for those, {}", self.elevate())
        })
    }

    fn privilege(&self, line: &str) -> Option<String> {
        says(line, PRIVILEGED)
            .then(|| format!("No command here can gain rights. If you need more, {}", self.elevate()))
    }

    fn process(&self, line: &str) -> Option<String> {
        (self.reach.is_full && says(line, OTHERS)).then(|| "Only your own processes are in sight".into())
    }

    fn path(&self, line: &str) -> Option<String> {
        let is_refused = says(line, REFUSED);
        let is_hidden = self.reach.is_full && says(line, ABSENT);
        if !is_refused && !is_hidden {
            return None;
        }
        let Reach { readable, writable, private, pinned, .. } = self.reach;
        let is_in = |path: &Path, dirs: &[PathBuf]| dirs.iter().any(|dir| path.starts_with(dir));
        // The way to the user's home may lead through a private /tmp.
        let is_private = |path: &Path| {
            private.iter().any(|dir| {
                path.starts_with(dir) && (dir.starts_with(self.home) || !path.starts_with(self.home))
            })
        };
        let is_granted = |path: &Path| {
            is_private(path) || readable.iter().any(|dir| path.starts_with(dir) && !private.contains(dir))
        };
        let only = format!("You may write only in {}", situation::writable(self.reach));
        // A line starts with the program that speaks.
        let mut named = self.paths(line.split_once(": ").map_or(line, |(_, rest)| rest));
        let rule = named.iter().find_map(|path| {
            let shown = text::escaped(&path.to_string_lossy());
            if is_refused && is_in(path, pinned) {
                Some(format!("{shown} is read-only, since it decides what the user's git runs"))
            } else if !is_granted(path)
                && !self.reach.is_full
                && path.starts_with("/tmp")
                && !path.starts_with(self.home)
            {
                Some("/tmp is the user's here, so use $TMPDIR".into())
            } else if !is_granted(path) {
                Some(format!("{shown} is outside the sandbox, whether or not it exists. {only}"))
            } else {
                (is_refused && !is_in(path, writable) && !is_private(path)).then(|| only.clone())
            }
        });
        named.retain(|path| is_in(path, writable));
        let is_unplaced =
            is_refused && named.is_empty() && (!self.setup.writable || says(line, &["read-only", "erofs"]));
        Some(format!("{}. If you need more, {}", rule.or(is_unplaced.then_some(only))?, self.elevate()))
    }

    /// The words of `text` that are paths, made absolute.
    fn paths(&self, text: &str) -> Vec<PathBuf> {
        let words = text.split(|c: char| c.is_whitespace() || "'\"`‘’()[]<>,=".contains(c));
        let words = words.map(|word| word.trim_start_matches("unix://").trim_end_matches([':', '.', ';']));
        let resolve = |word: &str| {
            let mut path = word.strip_prefix("~/").map_or(&*self.setup.place.cwd, |_| self.home).to_owned();
            for part in Path::new(word.trim_start_matches("~/")).components() {
                if part == Component::ParentDir {
                    path.pop();
                } else {
                    path.push(part);
                }
            }
            path
        };
        words
            .filter(|word| word.contains('/') && !word.contains("//") && !word.starts_with("/dev/fd/"))
            .map(resolve)
            .collect()
    }
}
