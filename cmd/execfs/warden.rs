//! The process between execfs and a command. All that the command starts stays below it, whatever forks
//! or setsid it tries, and is killed when the command exits or execfs lets go.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::{fs, process};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, setsid};

const KILLED: i32 = 128 + libc::SIGKILL;

/// Makes the calling process, a fresh fork of execfs, a warden. Only its child, the command, returns.
pub fn fork(lifeline: &PipeReader) -> io::Result<()> {
    // A signal to execfs's process group must leave the warden to clean up.
    setsid()?;
    prctl::set_child_subreaper(true)?;
    SigSet::all().thread_set_mask()?;
    let heeded = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    let signals = SignalFd::with_flags(&heeded, SfdFlags::SFD_CLOEXEC)?;
    // SAFETY: a fresh fork has one thread.
    let ForkResult::Parent { child } = unsafe { nix::unistd::fork() }? else {
        setsid()?;
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        return Ok(SigSet::empty().thread_set_mask()?);
    };
    keep_only([lifeline.as_raw_fd(), signals.as_fd().as_raw_fd()]);
    prctl::set_name(c"ollie-warden").ok();
    let code = watch(child, lifeline, &signals).unwrap_or_else(|| {
        killpg(child, Signal::SIGKILL).ok();
        KILLED
    });
    sweep();
    // SAFETY: this skips the exit handlers, which are execfs's.
    unsafe { libc::_exit(code) }
}

/// The others are execfs's: its sockets, and the pipes and lifelines of every job.
fn keep_only(mut kept: [RawFd; 2]) {
    kept.sort();
    for (first, last) in [(0, kept[0] - 1), (kept[0] + 1, kept[1] - 1), (kept[1] + 1, RawFd::MAX)] {
        // SAFETY: the warden never returns to the code that owns them. An empty range is refused harmlessly.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
}

/// The command's exit code, or None if it is to be killed.
fn watch(command: Pid, lifeline: &PipeReader, signals: &SignalFd) -> Option<i32> {
    loop {
        let mut events = [lifeline.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut events, PollTimeout::NONE).ok()?;
        if events[0].any()? || signals.read_signal().ok()??.ssi_signo != libc::SIGCHLD as u32 {
            return None;
        }
        while let Some((pid @ 1.., code)) = reap(libc::WNOHANG) {
            if pid == command.as_raw() {
                return Some(code);
            }
        }
    }
}

/// Kills generation after generation: each death hands the warden the next.
fn sweep() {
    while let Some((reaped, _)) = reap(libc::WNOHANG) {
        if reaped == 0 {
            if children().filter(|&child| kill(child, Signal::SIGKILL).is_ok()).count() == 0 {
                // What is left has become another user's, through an unconfined sudo.
                return;
            }
            reap(0);
        }
    }
}

/// A child that has ended and its code as a shell gives it; pid 0 if none has yet; None if there are none.
fn reap(flags: i32) -> Option<(i32, i32)> {
    let mut status = 0;
    // SAFETY: it writes only `status`. nix's wrapper fails on a death by a real-time signal.
    let pid = unsafe { libc::waitpid(-1, &mut status, flags | libc::__WALL) };
    let code =
        if libc::WIFSIGNALED(status) { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) };
    (pid >= 0).then_some((pid, code))
}

/// Not every kernel has `/proc/PID/task/TID/children`, and most jobs leave nothing to look for.
fn children() -> impl Iterator<Item = Pid> {
    let warden = process::id().to_string();
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name before the last `)` is the process's to choose.
        let parent = stat.rsplit(|&byte| byte == b')').next()?.split(|&byte| byte == b' ').nth(2)?;
        (parent == warden.as_bytes()).then(|| Pid::from_raw(pid))
    })
}
