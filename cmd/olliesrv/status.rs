//! How others learn of the supervisor: its lock, its table of processes, and its notes.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::unistd::Pid;
use settings::Settings;

use crate::wait::within;

/// A POSIX lock: it names its holder, ends with it, and is not inherited.
pub struct Lock(File);

const WHOLE: libc::flock =
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };

impl Lock {
    pub fn open(settings: &Settings) -> anyhow::Result<Self> {
        let path = settings.make_runtime_dir()?.join(".lock");
        let file = File::options().append(true).create(true).open(&path);
        file.map(Self).with_context(|| format!("cannot open {}", path.display()))
    }

    /// Whether it was free.
    pub fn take(&self) -> anyhow::Result<bool> {
        match fcntl(&self.0, FcntlArg::F_SETLK(&WHOLE)) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            taken => Ok(taken.map(|_| true)?),
        }
    }

    pub fn holder(&self) -> anyhow::Result<Option<Pid>> {
        let mut found = WHOLE;
        fcntl(&self.0, FcntlArg::F_GETLK(&mut found))?;
        let held = found.l_type != libc::F_UNLCK as libc::c_short;
        anyhow::ensure!(!held || found.l_pid > 0, "ollie is running in another pid namespace");
        Ok(held.then(|| Pid::from_raw(found.l_pid)))
    }
}

pub fn row(name: &str, pid: impl Display, state: &str) -> String {
    format!("{name}\t{pid}\t{state}\n")
}

pub fn path(settings: &Settings) -> PathBuf {
    settings.runtime_dir().join(".status")
}

pub fn write(settings: &Settings, table: &str) -> io::Result<()> {
    let draft = settings.runtime_dir().join(".status.new");
    fs::write(&draft, table)?;
    fs::rename(draft, path(settings))
}

/// The table of the supervisor `pid`, never one that a killed supervisor left.
pub fn read(settings: &Settings, pid: Pid) -> String {
    let table = fs::read_to_string(path(settings)).unwrap_or_default();
    if table.starts_with(&format!("olliesrv\t{pid}\t")) { table } else { row("olliesrv", pid, "starting") }
}

/// Where a server says what the kernel has taken from it, once it has.
pub fn report_path(settings: &Settings, name: &str) -> PathBuf {
    settings.runtime_dir().join(format!(".confined.{name}"))
}

/// `table`, with each process's own report as a last column.
pub fn with_confinement(settings: &Settings, table: &str) -> String {
    let enforced = |row: &str| {
        let mut fields = row.split('\t');
        let path = report_path(settings, fields.next()?);
        let pid = fields.next()?;
        if fields.next()? != "running" {
            return Some("-".to_owned());
        }
        // A server listens a moment before it is confined.
        within(Duration::from_secs(2), || !fs::metadata(&path).is_ok_and(|report| report.len() == 0));
        Some(fs::read_to_string(path).ok()?.strip_prefix(pid)?.strip_prefix('\t')?.trim_end().to_owned())
    };
    table
        .lines()
        .map(|row| format!("{row}\t{}\n", enforced(row).as_deref().unwrap_or("unconfined")))
        .collect()
}

/// Unlike `eprintln!`, this survives a closed terminal or a full disk.
pub fn note(line: &str) {
    writeln!(io::stderr(), "{line}").ok();
}
