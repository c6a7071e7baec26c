//! The sandbox refuses with a bare errno, or by leaving a thing out of sight. This tells the model which of
//! its rules a command's output looks like, and what would help. Each note is true whatever the real cause.

use std::path::{Path, PathBuf};

use config::Exec;
use job::{Extent, Reach, Survey};
use session::Setup;

use super::directories::normal;
use super::{named_paths, situation};

/// What common programs say, in lower case. A phrase must be specific enough that no unrelated error has it.
const OFFLINE: &[&str] = &[
    "could not resolve host",
    "could not resolve hostname",
    "couldn't resolve host",
    "failure in name resolution",
    "temporary failure resolving",
    "name or service not known",
    "network is unreachable",
    "eai_again",
    "enotfound",
    "enetunreach",
    "dns error",
    "unknownhostexception",
    "dial tcp: lookup",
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
const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
const ABSENT: &[&str] = &[
    "no such file",
    "not found",
    "enoent",
    "does not exist",
    "cannot find",
    "cannot connect",
    "directory nonexistent",
];
const PRIVILEGED: &[&str] = &[
    "sudo:",
    "no new privileges",
    "are you root",
    "superuser privilege",
    "superuser privileges",
    "superuser to use mount",
    "must be root",
];
const GIT_CONFIG: &[&str] = &["could not write config file", "unable to write upstream", "could not set '"];
const GIT_OBJECT: &[&str] = &["bad object", "loose object", "corrupt or missing"];
/// Git follows this with the id of an object. Other programs say it of anything.
const UNREAD: &[&str] = &["unable to read"];
const GIT_CHECKOUT: &[&str] = &["unable to unlink old"];
/// Git follows these with the path of a directory that the repository needs.
const GIT_DIR: &[&str] = &["not a git repository:"];
const GIT_LENDER: &[&str] = &["unable to normalize alternate object path:"];
const OTHERS: &[&str] = &["no such process"];
const KILLERS: &[&str] = &["kill", "pkill", "killall"];
/// A line with one of these reports a server's answer, whatever else it says.
const ANSWERED: &[&str] = &["404 not found", "not found (404)", "not found: 404", "publickey"];
/// Bash ends a line with this.
const NO_COMMAND: &str = ": command not found";
/// People install programs in these, below their home, and may not have them on `PATH`.
const PROGRAM_DIRS: [&str; 4] = [".local/bin", "bin", ".cargo/bin", "go/bin"];
/// These hold logins, below the user's home.
const LOGIN_FILES: [&str; 4] =
    [".git-credentials", ".netrc", ".config/gh/hosts.yml", ".cargo/credentials.toml"];
/// How many of the last lines are looked at.
const LINES: usize = 200;
const SIGSYS: i32 = 128 + libc::SIGSYS;

/// Whether `line` has one of `phrases` as whole words, so that `FileNotFoundError` does not say `enotfound`.
fn says(line: &str, phrases: &[&str]) -> bool {
    let line = text::plain(line).to_lowercase();
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let splits_word = |at: usize| line[..at].ends_with(is_in_word) && line[at..].starts_with(is_in_word);
    let mut matches = phrases.iter().flat_map(|phrase| line.match_indices(phrase));
    matches.any(|(at, phrase)| !splits_word(at) && !splits_word(at + phrase.len()))
}

fn names_git_object(line: &str) -> bool {
    line.split(|c: char| !c.is_ascii_hexdigit()).any(|word| [40, 64].contains(&word.len()))
}

/// A command that has ended.
#[derive(Clone, Copy)]
pub struct Ended<'a> {
    /// Its text, if it was a shell command.
    pub command: Option<&'a str>,
    pub output: &'a str,
    pub code: i32,
}

impl<'a> Ended<'a> {
    fn lines(self) -> impl Iterator<Item = &'a str> {
        self.output.lines().rev().take(LINES)
    }

    /// Returns the lines that may tell of a refusal. A command may fail in part, and still exit 0.
    fn complaints(self, home: &'a str) -> impl Iterator<Item = &'a str> {
        let is_partial = move |line: &str| {
            let misses_a_path = || {
                (says(line, ABSENT) || says(line, REFUSED))
                    && named_paths::in_line(line).iter().any(|path| named_paths::leads_out(path, home))
            };
            [GIT_CONFIG, GIT_CHECKOUT, GIT_LENDER].iter().any(|phrases| says(line, phrases))
                || self.command.is_some()
                    && (line.ends_with(NO_COMMAND) || line.contains('/') && misses_a_path())
        };
        self.lines().filter(move |line| (self.code != 0 || is_partial(line)) && !says(line, ANSWERED))
    }

    /// Tells whether [`explain`] is worth the survey that it needs.
    pub fn may_be_refused(self, setup: &Setup, home: &Path) -> bool {
        let home = &*home.to_string_lossy();
        let is_outside = |word: &String| !setup.real(word.as_ref()).starts_with(setup.bound.root());
        self.code != 0
            || self.complaints(home).next().is_some()
            || named_paths::in_command(self.command.unwrap_or_default(), home).iter().any(is_outside)
    }
}

pub fn explain(ended: Ended, setup: &Setup, survey: &Survey) -> Option<String> {
    let case = Case {
        setup,
        reach: survey.reach.as_ref()?,
        extent: survey.outline.extent.as_ref()?,
        is_at_project: survey.outline.is_at_project,
        has_moved: ended.command.is_some_and(named_paths::moves),
        view: survey.env.get("OLLIE").map(Path::new),
        home: survey.env.get("HOME").map_or("/", |home| home).as_ref(),
    };
    let profile = &setup.config().sandbox;
    if ended.code == SIGSYS {
        return Some(format!(
            "the sandbox ({profile}) ends a program of another architecture. To run it, {}",
            case.elevate()
        ));
    }
    let home = &*case.home.to_string_lossy();
    let rules = [
        Case::git,
        Case::git_elsewhere,
        Case::hidden_in_git,
        Case::network,
        Case::privilege,
        Case::process,
        Case::program,
        Case::path,
        Case::loopback,
    ];
    let found = rules
        .iter()
        .find_map(|rule| ended.complaints(home).find_map(|line| Some((line, rule(&case, line)?))));
    if let Some((line, rule)) = found {
        let line = text::abridged(line.trim(), 200);
        return Some(format!("the sandbox ({profile}) may have refused this: {line:?}. {rule}"));
    }
    // A command can look for a path and say nothing, as `test` does.
    let named = named_paths::in_command(ended.command?, home);
    let rule = named.iter().find_map(|word| case.out_of_sight(&setup.real(&case.absolute(word))))?;
    Some(format!("the sandbox ({profile}) keeps the user's other files from commands. {rule}"))
}

struct Case<'a> {
    setup: &'a Setup,
    reach: &'a Reach,
    extent: &'a Extent,
    is_at_project: bool,
    /// The command changes its directory.
    has_moved: bool,
    view: Option<&'a Path>,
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
                "Git's config is read-only, but for the user's name, a branch's upstream, submodules and a new remote \
                 on the network. The rest of the command may have worked. Use git -c KEY=VALUE or name the remote in full, or {}",
                self.elevate()
            )
        })
    }

    fn git_elsewhere(&self, line: &str) -> Option<String> {
        let (verb, _) = [("write", GIT_DIR), ("read", GIT_LENDER)]
            .into_iter()
            .find(|(_, phrases)| says(line, phrases))?;
        let named = normal(&self.setup.place.cwd.join(line.splitn(3, ": ").nth(2)?.trim()));
        // A linked worktree needs the directory that all worktrees share.
        let dir =
            named.parent().filter(|dir| dir.ends_with("worktrees")).and_then(Path::parent).unwrap_or(&named);
        let Reach { readable, private, .. } = self.reach;
        let shown = text::escaped(&dir.to_string_lossy());
        (!readable.iter().any(|granted| dir.starts_with(granted) && !private.contains(granted))).then(|| {
            format!("Git needs a directory outside the sandbox, so call ask with the grant: {verb} {shown}")
        })
    }

    fn hidden_in_git(&self, line: &str) -> Option<String> {
        let rule = match line {
            _ if self.reach.hidden.is_empty() => return None,
            _ if says(line, GIT_CHECKOUT) => {
                "That commit has a file that the user has hidden, so it is only partly checked out. Go back with \
                 git checkout -f, or the user's next checkout may remove the file"
            }
            _ if says(line, GIT_OBJECT) || says(line, UNREAD) && names_git_object(line) => {
                "The user has hidden some files, with git's copies of them. The repository need not be damaged, so do \
                 not repair it"
            }
            _ => return None,
        };
        Some(rule.into())
    }

    fn network(&self, line: &str) -> Option<String> {
        (!self.extent.has_network && says(line, OFFLINE)).then(|| {
            format!(
                "The only way out is the proxy in $HTTPS_PROXY, for the hosts that the user grants, so use a program \
                 and a URL that go through it. If none can, {}",
                self.elevate()
            )
        })
    }

    fn loopback(&self, line: &str) -> Option<String> {
        says(line, UNANSWERED).then(|| {
            let detach = "A server ends with the call that started it, unless that sets detach";
            if self.extent.has_network {
                return detach.into();
            }
            let after_port = line
                .split_once(" port ")
                .map(|(_, rest)| text::first_word(rest).0.trim_end_matches([':', ',']));
            let port = after_port.filter(|word| word.parse::<u16>().is_ok()).unwrap_or("N");
            format!("{detach}. For a service of the user's own, call ask with the grant: port {port}")
        })
    }

    fn privilege(&self, line: &str) -> Option<String> {
        says(line, PRIVILEGED)
            .then(|| format!("No command here can gain rights. If you need more, {}", self.elevate()))
    }

    fn process(&self, line: &str) -> Option<String> {
        let rule = match self.reach.is_full {
            true if says(line, OTHERS) => "Only your own processes are in sight",
            false if says(line, KILLERS) && says(line, REFUSED) => {
                "A command can signal only what it started. End a detached one through its proc/N/ctl"
            }
            _ => return None,
        };
        Some(rule.into())
    }

    fn path(&self, line: &str) -> Option<String> {
        let is_refused = says(line, REFUSED);
        let is_hidden = self.reach.is_full && says(line, ABSENT);
        if !is_refused && !is_hidden {
            return None;
        }
        let (writable, pinned) = (&self.extent.writable, &self.reach.pinned);
        let is_in = |path: &Path, dirs: &[PathBuf]| dirs.iter().any(|dir| path.starts_with(dir));
        let is_private = |path: &Path| self.private_dir(path).is_some();
        let is_granted = |path: &Path| is_private(path) || self.is_readable(path);
        // In the full mode, a write that the sandbox refuses is never merely denied.
        let is_unwritten = says(line, READ_ONLY) || is_refused && !self.reach.is_full;
        let only = self.only();
        let named = self.paths(line);
        let rule = named.iter().filter(|path| self.view.is_none_or(|view| !path.starts_with(view))).find_map(|named| {
            let path = &self.setup.real(named);
            let shown = text::escaped(&self.setup.seen(path, self.is_at_project).to_string_lossy());
            let ask = |verb| format!("If you need it, call ask with the grant: {verb} {shown}");
            if path != named && !self.is_at_project {
                Some(format!("That path is the user's original. In your copy it is {shown}"))
            } else if is_refused && self.is_hidden(path) {
                Some(format!("The user has hidden {shown} from you"))
            } else if is_refused && is_in(path, pinned) {
                Some(format!("{shown} is read-only, since it decides what the user's git or ollie runs. If you must change it, {}", self.elevate()))
            } else if !is_granted(path) && !self.reach.is_full && path.starts_with("/tmp") && !path.starts_with(self.home) {
                Some("/tmp is the user's here, so use $TMPDIR".into())
            } else if !is_granted(path) && says(line, READ_ONLY) {
                Some(format!("{only}. {}, or that of its directory if it is new", ask("write")))
            } else if !is_granted(path) || is_hidden {
                self.out_of_sight(path)
            } else {
                (is_unwritten && !is_in(path, writable) && !is_private(path)).then(|| format!("{only}. {}, or as a last resort {}", ask("write"), self.elevate()))
            }
        });
        let is_unplaced =
            says(line, READ_ONLY) || is_unwritten && named.is_empty() && !self.setup.rights.is_writable;
        rule.or(is_unplaced.then(|| format!("{only}. If you need more, call ask with the grant: write PATH")))
    }

    fn is_hidden(&self, path: &Path) -> bool {
        rights::hide::globs(&self.reach.hidden).is_ok_and(|globs| globs.is_match(path))
    }

    /// Explains a program that the user has installed where `PATH` does not lead.
    fn program(&self, line: &str) -> Option<String> {
        let name = line.strip_suffix(NO_COMMAND)?.rsplit(": ").next().filter(|name| !name.contains('/'))?;
        let places = PROGRAM_DIRS.map(|dir| self.home.join(dir).join(name));
        let program = places.iter().find(|path| self.setup.config().exec == Exec::Local && path.is_file())?;
        let shown = text::escaped(&program.to_string_lossy());
        let needs = self.out_of_sight(program).map(|rule| format!(". {rule}")).unwrap_or_default();
        Some(format!("The user has {shown}, which is not on PATH{needs}"))
    }

    /// Returns what must be granted for `path` to work, if it is a link of the user's that leads out of sight.
    /// Installers such as pipx link a program to an installation of its own.
    fn target(&self, path: &Path) -> Option<PathBuf> {
        // Any other path could lie in the mount, which a server must not touch.
        let is_program = PROGRAM_DIRS.iter().any(|dir| path.parent() == Some(&self.home.join(dir)));
        let target =
            (is_program && self.setup.config().exec == Exec::Local).then(|| path.read_link().ok())??;
        let target = normal(&path.with_file_name(target));
        let installation = target.parent().filter(|dir| dir.ends_with("bin")).and_then(Path::parent);
        Some(installation.unwrap_or(&target).to_owned()).filter(|_| !self.is_readable(&target))
    }

    /// Explains a path at which commands do not find what the user has there.
    fn out_of_sight(&self, path: &Path) -> Option<String> {
        let target = self.is_readable(path).then(|| self.target(path)).flatten();
        let path = target.as_deref().unwrap_or(path);
        if self.is_readable(path) || self.view.is_some_and(|view| path.starts_with(view)) {
            return None;
        }
        if LOGIN_FILES.iter().any(|name| path == self.home.join(name)) {
            return Some(
                "The user's secrets stay outside. To use one unseen, call ask with the grant: login HOST"
                    .into(),
            );
        }
        let shown = text::escaped(&self.setup.seen(path, self.is_at_project).to_string_lossy());
        let ask = format!("If you need it, call ask with the grant: read {shown}");
        match self.private_dir(path) {
            Some(dir) if dir.starts_with(self.home) => {
                let dir = text::escaped(&dir.to_string_lossy());
                Some(format!("{dir} is your own, so what the user has at {shown} is not in it. {ask}"))
            }
            Some(_) => None,
            None => Some(format!(
                "{shown} is outside the sandbox, whether or not it exists. {}. {ask}, or write for a directory",
                self.only()
            )),
        }
    }

    fn only(&self) -> String {
        format!("You may write only in {}", situation::writable(self.setup, self.extent, self.is_at_project))
    }

    /// Tells whether commands find the user's own file at `path`.
    fn is_readable(&self, path: &Path) -> bool {
        let Reach { readable, private, caches, .. } = self.reach;
        let mut shared = readable.iter().filter(|dir| !private.contains(dir)).chain(caches);
        shared.any(|dir| path.starts_with(dir))
    }

    /// Returns the private directory that holds `path`. The way to the user's home may lead through a private `/tmp`.
    fn private_dir(&self, path: &Path) -> Option<&PathBuf> {
        let holds = |dir: &&PathBuf| {
            path.starts_with(dir) && (dir.starts_with(self.home) || !path.starts_with(self.home))
        };
        self.reach.private.iter().find(holds)
    }

    fn absolute(&self, word: &str) -> PathBuf {
        let below = ["~", "$HOME", "${HOME}"].iter().find_map(|name| Path::new(word).strip_prefix(name).ok());
        let cwd = self.setup.seen(&self.setup.place.cwd, self.is_at_project);
        normal(&below.map_or_else(|| cwd.join(word), |below| self.home.join(below)))
    }

    /// Returns the paths that `line` names, made absolute.
    fn paths(&self, line: &str) -> Vec<PathBuf> {
        let is_path = |word: &&str| {
            let is_known = self.is_hidden(word.as_ref())
                || self.reach.pinned.contains(&self.setup.real(&self.absolute(word)));
            (word.contains('/') || is_known)
                && !word.contains("//")
                && !word.starts_with("/dev/fd/")
                && !(self.has_moved && word.starts_with(".."))
        };
        named_paths::in_line(line)
            .into_iter()
            .filter(is_path)
            .map(|word| self.absolute(named_paths::without_pattern(word)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_counts_only_as_whole_words_of_the_error_that_it_stands_for() {
        for (line, phrases, is_said) in [
            ("Error: getaddrinfo ENOTFOUND example.org", OFFLINE, true),
            ("  code: \x1b[32m'ENOTFOUND'\x1b[39m,", OFFLINE, true),
            ("curl: (6) Could not resolve host: example.org", OFFLINE, true),
            ("ssh: Could not resolve hostname example.org", OFFLINE, true),
            ("dial tcp: lookup example.org: no such host", OFFLINE, true),
            ("FileNotFoundError: [Errno 2] No such file or directory: 'x'", OFFLINE, false),
            ("ModuleNotFoundError: No module named 'x'", OFFLINE, false),
            ("npm error Could not resolve dependency:", OFFLINE, false),
            ("[ERROR] Could not resolve \"./app\"", OFFLINE, false),
            ("dial tcp 127.0.0.1:5432: connect: connection refused", OFFLINE, false),
            ("EACCES: open '/x'", REFUSED, true),
            ("FileAccessError in /srv/x", REFUSED, false),
            ("numberOfSteps is undefined", READ_ONLY, false),
            ("expected oneNoEntry in /srv/x", ABSENT, false),
            ("FAILED test /nonexistent/x", ABSENT, false),
            ("sudo: a password is required", PRIVILEGED, true),
            ("ERROR: must be superuser to create this extension", PRIVILEGED, false),
            ("Run createsuperuser first", PRIVILEGED, false),
            ("bash: kill: (1) - Operation not permitted", KILLERS, true),
            ("cat: skills/x: Permission denied", KILLERS, false),
            ("GET /api/users 404 Not Found", ANSWERED, true),
        ] {
            assert_eq!(says(line, phrases), is_said, "{line}");
        }
    }
}
