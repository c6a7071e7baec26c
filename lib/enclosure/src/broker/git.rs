//! Harmless changes to a repository's config, which is otherwise read-only because git runs what it names.
//!
//! Git saves it by renaming a new file onto it. The warden reads that file, and if it differs from the old
//! one in harmless lines alone, writes those very bytes in place.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::errno::Errno;

use super::call::{Answer, Call};
use super::unix::by_descriptor;

const MAX_CONFIG: u64 = 1 << 20;

/// They are opened before they are mounted read-only.
pub struct GitConfigs(Vec<(PathBuf, File)>);

impl GitConfigs {
    pub fn open(paths: &[PathBuf]) -> Self {
        let open = |path: &PathBuf| {
            let found = sandbox::reopen(path).ok()?;
            let file = OpenOptions::new()
                .read(true)
                .write(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(by_descriptor(&found));
            Some((path.clone(), file.ok()?))
        };
        Self(paths.iter().filter_map(open).collect())
    }

    /// None for a rename onto any other file.
    pub fn rename(&self, call: &Call) -> Option<io::Result<Answer>> {
        let to = call.path(1).ok().filter(|to| to.ends_with("config"))?.canonicalize().ok()?;
        let (_, config) = self.0.iter().find(|(path, _)| *path == to)?;
        let save = || {
            let from = call.path(0)?;
            let new = read(&OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(&from)?)?;
            if !is_harmless(&read(config)?, &new) {
                return Err(Errno::EBUSY.into());
            }
            config.write_all_at(new.as_bytes(), 0)?;
            config.set_len(new.len() as u64)?;
            fs::remove_file(from).map(|()| Answer::Done)
        };
        Some(save())
    }
}

fn read(mut file: &File) -> io::Result<String> {
    if !file.metadata().is_ok_and(|found| found.is_file() && found.len() < MAX_CONFIG) {
        return Err(Errno::EBUSY.into());
    }
    file.rewind()?;
    io::read_to_string(file.take(MAX_CONFIG))
}

/// With no quote, backslash, bracket or space, a word means the same to git as it does here.
fn is_word(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && word.chars().all(|c| c.is_alphanumeric() || "+-_./:@*~%".contains(c))
}

/// The section and the subsection of a header as git writes one.
fn section(header: &str) -> Option<(&str, &str)> {
    let inside = header.strip_prefix('[')?.strip_suffix(']')?;
    let Some((section, name)) = inside.split_once(" \"") else {
        return Some((inside, "")).filter(|it| is_word(it.0));
    };
    Some((section, name.strip_suffix('"')?)).filter(|(section, name)| is_word(section) && is_word(name))
}

/// Each line that is more than a plain header, with the header that it stands under.
fn entries(config: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut header = "";
    config.split('\n').filter_map(move |line| {
        // Git also takes a header after blanks, or before a key on its line.
        if line.trim_start_matches(|c: char| !c.is_ascii_graphic()).starts_with('[') {
            header = line;
        }
        (!line.is_empty() && section(line).is_none()).then_some((header, line))
    })
}

fn remotes(config: &str) -> BTreeSet<&str> {
    let remote = |(header, line): (_, &str)| {
        section(header).filter(|it| it.0 == "remote" && line.starts_with("\turl = "))
    };
    entries(config).filter_map(remote).map(|(_, name)| name).collect()
}

/// A push to a directory runs that repository's hooks, so only a remote on the network is harmless.
fn is_on_the_network(url: &str) -> bool {
    let host = ["https://", "http://", "ssh://", "git@"].iter().find_map(|start| url.strip_prefix(start));
    let is_url = !url.starts_with("git@") || url.split('/').next().is_some_and(|start| start.contains(':'));
    is_url && !url.contains("::") && host.is_some_and(|host| host.starts_with(char::is_alphanumeric))
}

fn is_harmless(old: &str, new: &str) -> bool {
    let old_remotes = remotes(old);
    let new_remotes = remotes(new);
    let is_free = |&(header, line): &(&str, &str)| {
        let (Some((section, name)), Some((key, value))) =
            (section(header), line.strip_prefix('\t').and_then(|it| it.split_once(" = ")))
        else {
            return false;
        };
        match (section, key) {
            ("user", "name" | "email") => value.split(' ').all(is_word),
            ("branch", "merge" | "rebase") | ("pull", "rebase" | "ff") | ("push", "autoSetupRemote") => {
                is_word(value)
            }
            // Any other word would be taken for a path.
            ("branch", "remote") => value == "." || new_remotes.contains(value),
            ("remote", "url") => !old_remotes.contains(name) && is_word(value) && is_on_the_network(value),
            ("remote", "fetch") => value == format!("+refs/heads/*:refs/remotes/{name}/*"),
            _ => false,
        }
    };
    // After a backslash, what looks like a line of its own is not.
    let is_plain = |config: &str| !config.contains("\\\n") && !config.contains("\\\r");
    is_plain(old)
        && is_plain(new)
        && entries(old).filter(|it| !is_free(it)).eq(entries(new).filter(|it| !is_free(it)))
}

#[cfg(test)]
mod tests {
    use super::is_harmless;

    const OLD: &str = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = /srv/one\n";

    #[test]
    fn only_keys_that_run_nothing_and_redirect_nothing_may_change() {
        for (added, expected) in [
            ("", true),
            ("[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a/b\n", true),
            (
                "[remote \"up\"]\n\turl = https://example.com/r.git\n\tfetch = +refs/heads/*:refs/remotes/up/*\n",
                true,
            ),
            ("[remote \"up\"]\n\turl = git@example.com:r.git\n", true),
            ("[user]\n\tname = A Name\n\temail = a@example.com\n", true),
            ("[core]\n\thooksPath = hooks\n", false),
            ("\turl = https://example.com/r.git\n", false),
            ("\tpushurl = https://example.com/r.git\n", false),
            ("[remote \"up\"]\n\turl = ./planted\n", false),
            ("[remote \"up\"]\n\turl = git@planted/x:y\n", false),
            ("[remote \"up\"]\n\turl = ext::sh\n", false),
            ("[remote \"up\"]\n\turl = ssh://-oProxyCommand\n", false),
            ("[branch \"a\"]\n\tremote = planted\n", false),
            ("[user] [core] pager = x\n", false),
            ("[user]\n\tname = a\\\n", false),
            ("[include]\n\tpath = more\n", false),
        ] {
            assert_eq!(is_harmless(OLD, &format!("{OLD}{added}")), expected, "{added:?}");
        }
        assert!(!is_harmless(OLD, &OLD.replace("[core]\n", "[core]\n[user]\n")));
        assert!(!is_harmless(OLD, "[core]\n\tbare = false\n"));
    }
}
