//! Runs the git program.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// A command can put a pipe where git expects a file, and git would then wait for ever.
const PATIENCE: Timespec = Timespec { tv_sec: 600, tv_nsec: 0 };

/// The git program of this machine.
#[derive(Clone)]
pub struct Git {
    search_path: String,
    pub(crate) scratch: PathBuf,
}

impl Git {
    /// Git is looked for on `search_path`, and works in temporary directories below `scratch`. No command may be
    /// able to write to any of them.
    pub fn new(search_path: &str, scratch: &Path) -> Self {
        Self { search_path: format!("{search_path}:/usr/bin"), scratch: scratch.to_owned() }
    }

    /// Runs git in the git directory `dir`. Its output goes to a file, as a repository may have millions of objects.
    pub(crate) fn run(&self, dir: &Path, args: &[&str], input: impl Into<Stdio>) -> Result<BufReader<File>> {
        let mut printed = tempfile::tempfile_in(dir)?;
        let mut complaints = tempfile::tempfile_in(dir)?;
        let mut git = Command::new("git");
        git.args(args).current_dir(dir).env_clear().env("PATH", &self.search_path);
        git.envs([("GIT_DIR", "."), ("GIT_CONFIG_NOSYSTEM", "1"), ("LC_ALL", "C")]);
        git.stdin(input).stdout(printed.try_clone()?).stderr(complaints.try_clone()?);
        let mut child = git.spawn().context("cannot run git")?;
        let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        if retry_on_intr(|| poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&PATIENCE)))? == 0 {
            child.kill().and_then(|()| child.wait())?;
            bail!("git took over {} s", PATIENCE.tv_sec);
        }
        complaints.rewind()?;
        let said = text::abridged(io::read_to_string(complaints).unwrap_or_default().trim(), 400);
        ensure!(child.wait()?.success(), "git {}: {}", args[0], text::escaped(&said));
        printed.rewind()?;
        Ok(BufReader::new(printed))
    }
}
