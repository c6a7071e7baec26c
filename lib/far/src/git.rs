//! A repository that stands alone on the other machine, and holds no login.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, Result, ensure};

/// These tie a git directory to this machine.
const LOCAL: [&str; 6] = ["hooks", "worktrees", "commondir", "gitdir", "config.worktree", "FETCH_HEAD"];
/// As many as git follows.
const MAX_ALTERNATES: usize = 5;

/// For each path of the copy, named as if it were here, where its content is.
type Sources = BTreeMap<PathBuf, PathBuf>;

/// Adds `dot_git`. For a linked worktree or a submodule, `linked` are the directories that it stands for.
pub fn gather(dot_git: &Path, linked: &[PathBuf], sources: &mut Sources) -> Result<()> {
    let own = [dot_git.to_owned()];
    for dir in if linked.is_empty() { &own } else { linked } {
        add(dot_git, dir, 0, sources).with_context(|| format!("cannot send {}", dir.display()))?;
    }
    Ok(())
}

fn add(path: &Path, source: &Path, borrowings: usize, sources: &mut Sources) -> io::Result<()> {
    if source.ends_with("objects/info/alternates") {
        let [Some(objects), Some(own)] = [path, source].map(|it| it.ancestors().nth(2)) else {
            return Ok(());
        };
        for (_, lender) in text::lines(&fs::read_to_string(source)?).filter(|_| borrowings < MAX_ALTERNATES) {
            add(objects, &own.join(lender).canonicalize()?, borrowings + 1, sources)?;
        }
        return Ok(());
    }
    sources.insert(path.to_owned(), source.to_owned());
    if source.symlink_metadata()?.is_dir() {
        let is_git_dir = source.join("HEAD").is_file();
        for entry in fs::read_dir(source)? {
            let name = entry?.file_name();
            let is_local = is_git_dir && LOCAL.iter().any(|it| name == *it);
            // A command may have written the list of lenders, so nothing but objects is taken from one.
            let is_foreign = borrowings > 0 && path.ends_with("objects") && !holds_objects(&name);
            let is_index = borrowings > 0
                && ["multi-pack-index", "commit-graph", "commit-graphs"].iter().any(|it| name == *it);
            if !is_local && !is_foreign && !is_index {
                add(&path.join(&name), &source.join(&name), borrowings, sources)?;
            }
        }
    }
    Ok(())
}

fn holds_objects(name: &OsStr) -> bool {
    name == "pack" || name == "info" || name.len() == 2 && name.as_bytes().iter().all(u8::is_ascii_hexdigit)
}

/// The files that are committed in spite of an ignore rule. Without git there is no telling, and there are none.
pub fn tracked_but_ignored(top: &Path) -> Result<Vec<PathBuf>> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "-c", "safe.directory=*"]);
    git.args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
    let output = match git.current_dir(top).stdin(Stdio::null()).output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        output => output?,
    };
    ensure!(output.status.success(), "git in {}: {}", top.display(), text::typed(&output.stderr).trim());
    let names = output.stdout.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    // The index may name what is gone, or what a link now leads to outside the project.
    let is_here = |path: &PathBuf| {
        path.symlink_metadata().is_ok()
            && path.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|it| it == dir))
    };
    Ok(names.map(|name| top.join(OsStr::from_bytes(name))).filter(is_here).collect())
}

pub fn is_config(below: &Path, source: &Path) -> bool {
    below.iter().any(|part| part == ".git")
        && below.ends_with("config")
        && source.with_file_name("objects").is_dir()
}

/// What git needs to read the repository, and the author's name. Remotes, headers and helpers may hold a login.
pub fn plain_config(config: &str, is_top: bool) -> String {
    let core = ["repositoryformatversion", "filemode", "symlinks", "ignorecase", "autocrlf", "eol"];
    let mut section = String::new();
    let mut plain = String::new();
    for mut line in config.lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            section = header.to_lowercase();
            line = rest.trim();
        }
        let key = line.split(['=', ' ', '\t']).next().unwrap_or_default().to_lowercase();
        let is_kept = match &*section {
            "core" => core.contains(&&*key) || key == "worktree" && !is_top,
            "extensions" => ["objectformat", "refstorage"].contains(&&*key),
            "user" => ["name", "email"].contains(&&*key),
            _ => false,
        };
        if is_kept {
            plain += &format!("[{section}]\n\t{line}\n");
        }
    }
    plain
}

#[test]
fn a_config_loses_its_logins() {
    let config = "[core]\n\tfileMode = true\n\tworktree = ../x\n\tsshCommand = ssh -i key\n[remote \"origin\"]\n\
                  \turl = https://me:secret@host/x\n[http] extraheader = secret\n[user] name = Me\n";
    assert_eq!(plain_config(config, true), "[core]\n\tfileMode = true\n[user]\n\tname = Me\n");
    assert!(plain_config(config, false).contains("worktree"));
}
