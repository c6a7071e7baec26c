//! The directory that a task's workspace is copied from.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::{Rc, Weak};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;
use tokio::sync::Mutex;

use super::ledger::digest;
use super::task::Source;

pub struct Sources {
    /// Holds a clone of each remote repository, for this batch and its next runs.
    clones: PathBuf,
    /// One task at a time fetches into a clone.
    fetching: RefCell<HashMap<String, Weak<Mutex<()>>>>,
}

async fn git(dir: &Path, args: &[&str]) -> Result<String> {
    let mut git = Command::new("git");
    git.arg("-C").arg(dir).args(args).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null()).kill_on_drop(true);
    // Ctrl-C is for ollie, which must not take git's end for a fault.
    let output = git.process_group(0).output().await.context("cannot run git")?;
    ensure!(output.status.success(), "git {}: {}", args[0], text::typed(&output.stderr).trim());
    Ok(text::typed(&output.stdout).trim().to_owned())
}

impl Sources {
    pub fn new(clones: PathBuf) -> Self {
        Self { clones, fetching: RefCell::default() }
    }

    /// A source that is no directory yet is made into one below `scratch`.
    pub async fn stage(&self, source: &Source, scratch: &Path) -> Result<PathBuf> {
        match source {
            Source::Cwd(dir) => Ok(dir.clone()),
            Source::Alone(dir) => {
                fs::create_dir_all(scratch)?;
                let to = scratch.join(dir.file_name().unwrap_or("project".as_ref()));
                let copied = Command::new("cp")
                    .arg("-a")
                    .arg(dir)
                    .arg(&to)
                    .process_group(0)
                    .kill_on_drop(true)
                    .output()
                    .await?;
                ensure!(copied.status.success(), "{}", text::typed(&copied.stderr).trim());
                Ok(to)
            }
            Source::Commit { repo, commit } => {
                let name = repo.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next();
                let to = scratch
                    .join(name.filter(|it| !it.is_empty() && !it.starts_with('.')).unwrap_or("project"));
                fs::create_dir_all(&to)?;
                let (from, hash) = self.find(repo, commit).await?;
                // Only the commit and its past are fetched, since a later one may hold the solution.
                git(&to, &["init", "-q", "--initial-branch=main"]).await?;
                git(
                    &to,
                    &[
                        "fetch",
                        "-q",
                        "--update-head-ok",
                        "--update-shallow",
                        &from.to_string_lossy(),
                        &format!("{hash}:refs/heads/main"),
                    ],
                )
                .await?;
                git(&to, &["reset", "-q", "--hard"]).await?;
                Ok(to)
            }
        }
    }

    /// A repository on this machine that has the commit, and the commit's hash.
    async fn find(&self, repo: &str, commit: &str) -> Result<(PathBuf, String)> {
        let wanted = format!("{commit}^{{commit}}");
        let hash = async |dir: &Path| git(dir, &["rev-parse", "--verify", "-q", &wanted]).await;
        let missing = || format!("{repo} has no commit {commit}");
        if Path::new(repo).is_dir() {
            return Ok((repo.into(), hash(repo.as_ref()).await.ok().with_context(missing)?));
        }
        let turn = self.turn_at(repo);
        let _alone = turn.lock().await;
        let clone = self.clones.join(digest(repo));
        fs::create_dir_all(&clone)?;
        git(&clone, &["init", "-q", "--bare"]).await?;
        if hash(&clone).await.is_err() {
            git(
                &clone,
                &[
                    "fetch",
                    "-q",
                    "--",
                    repo,
                    "+refs/heads/*:refs/heads/*",
                    "+refs/tags/*:refs/tags/*",
                    "+HEAD:refs/remote-head",
                ],
            )
            .await?;
            git(&clone, &["update-ref", "--no-deref", "HEAD", "refs/remote-head"]).await?;
        }
        if hash(&clone).await.is_err() {
            // One that no branch leads to.
            git(&clone, &["fetch", "-q", "--", repo, commit]).await.with_context(missing)?;
        }
        let found = hash(&clone).await.ok().with_context(missing)?;
        Ok((clone, found))
    }

    fn turn_at(&self, repo: &str) -> Rc<Mutex<()>> {
        let mut fetching = self.fetching.borrow_mut();
        fetching.retain(|_, turn| turn.strong_count() > 0);
        let turn = fetching.get(repo).and_then(Weak::upgrade).unwrap_or_default();
        fetching.insert(repo.to_owned(), Rc::downgrade(&turn));
        turn
    }
}

pub fn remove(scratch: &Path) -> io::Result<()> {
    if scratch.exists() { fs::remove_dir_all(scratch) } else { Ok(()) }
}
