//! Reaping children, and killing those that a command has left.

use std::collections::HashSet;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpgrp};

use crate::census;

/// The exit code of a command that was killed.
pub const KILLED: i32 = 128 + libc::SIGKILL;

/// A child that has ended or stopped and its status; pid 0 if none has yet; None if there are none.
pub fn reap(flags: i32) -> Option<(Pid, i32)> {
    let mut status = 0;
    // SAFETY: it writes only `status`. nix's wrapper fails on a death by a real-time signal.
    let pid = unsafe { libc::waitpid(-1, &mut status, flags | libc::__WALL) };
    (pid >= 0).then_some((Pid::from_raw(pid), status))
}

/// Kills generation after generation, since each death hands a subreaper the next.
pub fn kill_descendants() {
    while let Some((reaped, _)) = reap(libc::WNOHANG) {
        if reaped.as_raw() == 0 && !(kill_children(|_| false) && reap(0).is_some()) {
            break;
        }
    }
}

/// Kills every child but those that are `spared`, and says whether there was any. One that has become
/// another user's, through an unconfined sudo, does not count.
pub fn kill_children(is_spared: impl Fn(Pid) -> bool) -> bool {
    let mut killed = HashSet::new();
    // Each death hands over more children. None is reaped meanwhile, so the dead keep their places under
    // the ceiling on processes, and a fork bomb cannot fill them again.
    loop {
        let before = killed.len();
        for child in census::children().into_iter().map(|it| it.pid).filter(|&it| !is_spared(it)) {
            if !killed.contains(&child) && kill_with_group(child) {
                killed.insert(child);
            }
        }
        if killed.len() == before {
            return before > 0;
        }
    }
}

/// A command has a session of its own, so no group in it holds a stranger.
fn kill_with_group(child: Pid) -> bool {
    if let Some(group) = getpgid(Some(child)).ok().filter(|&it| it.as_raw() > 1 && it != getpgrp()) {
        killpg(group, Signal::SIGKILL).ok();
    }
    kill(child, Signal::SIGKILL).is_ok()
}
