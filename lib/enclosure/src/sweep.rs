//! Reaping children, and killing those that a command has left.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The exit code of a command that was killed.
pub const KILLED: i32 = 128 + libc::SIGKILL;

/// A child that has ended or stopped and its status; pid 0 if none has yet; None if there are none.
pub fn reap(flags: i32) -> Option<(Pid, i32)> {
    let mut status = 0;
    // SAFETY: it writes only `status`. nix's wrapper fails on a death by a real-time signal.
    let pid = unsafe { libc::waitpid(-1, &mut status, flags | libc::__WALL) };
    (pid >= 0).then_some((Pid::from_raw(pid), status))
}

/// Kills every child but those that are `spared`, and says whether there was any. One that has become
/// another user's, through an unconfined sudo, does not count.
pub fn kill_children(is_spared: impl Fn(Pid) -> bool) -> bool {
    children().into_iter().filter(|&child| !is_spared(child) && kill(child, Signal::SIGKILL).is_ok()).count()
        > 0
}

/// Not every kernel has `/proc/PID/task/TID/children`, and most jobs leave nothing to look for. This
/// `/proc` may be that of an outer namespace, where processes have other numbers.
fn children() -> Vec<Pid> {
    let numbers = |status: &str, field: &str| -> Vec<i32> {
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap_or_default();
        line.split_whitespace().filter_map(|number| number.parse().ok()).collect()
    };
    // A process chooses its own name, which need not be UTF-8.
    let read = |dir: &std::path::Path| {
        String::from_utf8_lossy(&fs::read(dir.join("status")).unwrap_or_default()).into_owned()
    };
    let own = numbers(&read("/proc/self".as_ref()), "NSpid:");
    let child = |entry: fs::DirEntry| {
        entry.file_name().to_str()?.parse::<u32>().ok()?;
        let status = read(&entry.path());
        (numbers(&status, "PPid:").first()? == own.first()?)
            .then(|| numbers(&status, "NSpid:").get(own.len() - 1).copied())?
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).map(Pid::from_raw).collect()
}
