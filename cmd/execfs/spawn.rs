//! Starts a job: one fork for its warden, one for its command, and a single exec.

use std::fs::File;
use std::io::{self, PipeWriter, Seek, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::process::Stdio;

use job::Job;
use ninep::{Error, Result};
use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::fchdir;
use sandbox::{Cage, Pin};
use tokio::process::{Child, Command};

use crate::machine::Machine;
use crate::site::Confinement;
use crate::warden;

/// Where the interpreter finds its script. execfs holds this number from its start, so nothing that a
/// spawn needs can be there.
const SCRIPT: RawFd = 3;

pub struct Spawned {
    /// Its streams and its exit status are the command's.
    pub warden: Child,
    /// Closing this, or dying, tells the warden to kill the job.
    pub lifeline: PipeWriter,
}

/// Blocks, perhaps on the mount, so it must run off the event loop.
pub fn spawn(machine: &Machine, job: &Job) -> Result<Spawned> {
    let confinement = Confinement::new(machine, &job.site)?;
    let mut cage = confinement.cage()?;
    let pins = confinement.pins();
    let first_line = text::typed(job.script.lines().next().unwrap_or_default().as_bytes());
    let (program, option) = interpreter(&first_line);
    let stdin = match job.stdin.as_str() {
        _ if job.interactive => Stdio::piped(),
        "" => Stdio::null(),
        text => in_memory(text)?.into(),
    };
    let mut command = Command::new(program);
    command.args(option).arg(format!("/dev/fd/{SCRIPT}")).args(&job.args).env_clear().envs(&confinement.env);
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());

    let (watched, lifeline) = io::pipe()?;
    let script = in_memory(&job.script)?;
    let cwd = confinement.cwd;
    let (soft, hard) = machine.file_limit;
    let prepare = move || {
        warden::fork(&watched)?;
        fchdir(&cwd)?;
        Pin::apply(&pins)?;
        cage.take().map(Cage::enter).transpose()?;
        pass_only(&script)?;
        Ok(setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?)
    };
    // SAFETY: the closure takes no lock but the allocator's, which libc resets across a fork.
    let warden = unsafe { command.pre_exec(prepare) }.spawn().map_err(|error| refusal(program, error))?;
    Ok(Spawned { warden, lifeline })
}

/// As the kernel reads a `#!` line. Doing it here works where memory may not be executed.
fn interpreter(first_line: &str) -> (&str, Option<&str>) {
    let line = first_line.strip_prefix("#!");
    match text::first_word(line.unwrap_or_default()) {
        ("", _) => ("/bin/sh", None),
        (program, "") => (program, None),
        (program, option) => (program, Some(option)),
    }
}

fn in_memory(text: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create("job", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

/// Leaves the standard streams and the script open across exec, and nothing else.
fn pass_only(script: &File) -> io::Result<()> {
    // SAFETY: exec comes next, so whatever owned these numbers will not use them again.
    unsafe {
        Errno::result(libc::dup2(script.as_raw_fd(), SCRIPT))?;
        Errno::result(libc::syscall(libc::SYS_close_range, SCRIPT + 1, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
    }
    Ok(())
}

fn refusal(program: &str, error: io::Error) -> Error {
    match error.raw_os_error() {
        Some(libc::E2BIG) => {
            Error::too_large("Linux takes at most 128 KB in one argument; use a file or stdin")
        }
        None => Error::invalid("an argument or a variable holds a NUL character"),
        _ => Error::from(error).about(format!("cannot run {:?}", text::abridged(program, 200))),
    }
}
