//! Read-only islands in a writable tree. Landlock cannot make them, so they are mounts in a private namespace.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{fs, io};

use libc::{AT_EMPTY_PATH, AT_RECURSIVE, syscall};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use crate::reopen;

/// A path that cannot be renamed, replaced or removed, nor changed at all unless it is `writable`.
pub struct Pin {
    pub path: PathBuf,
    pub writable: bool,
}

impl Pin {
    /// Whether this machine lets us make the namespaces. Some allow making one and refuse to mount in it.
    pub fn is_possible() -> bool {
        static POSSIBLE: LazyLock<bool> = LazyLock::new(|| {
            let mut trial = Command::new("/");
            let attempt = || {
                let failed = Pin::apply(&[Pin { path: "/etc".into(), writable: false }]).is_err();
                // SAFETY: this ends the forked child, which has nothing to flush.
                unsafe { libc::_exit(failed.into()) }
            };
            // SAFETY: the closure takes no lock but the allocator's, which libc resets across a fork.
            unsafe { trial.pre_exec(attempt) }.status().is_ok_and(|status| status.success())
        });
        *POSSIBLE
    }

    /// Holds for the calling process, which must have one thread. A directory goes before what it holds.
    pub fn apply(pins: &[Self]) -> io::Result<()> {
        if pins.is_empty() {
            return Ok(());
        }
        let uid = geteuid();
        let gid = getegid();
        // Root needs no user namespace, and in one would lose sight of other users' files.
        if !uid.is_root() {
            unshare(CloneFlags::CLONE_NEWUSER)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
            fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
        }
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)?;
        pins.iter().try_for_each(Self::bind)
    }

    /// By descriptor, so that no symlink can redirect it.
    fn bind(&self) -> io::Result<()> {
        const CLONE: libc::c_int = 1;
        const READ_ONLY: u64 = 1;
        const BOTH_PATHS_EMPTY: libc::c_int = 0x44;
        let place = reopen(&self.path)?;
        let at = place.as_raw_fd();
        let here = c"".as_ptr();
        let whole = AT_EMPTY_PATH | AT_RECURSIVE;
        let attributes = [if self.writable { 0 } else { READ_ONLY }, 0, 0, 0];
        // SAFETY: `attributes` has the layout of struct mount_attr, and open_tree's result is ours alone.
        unsafe {
            let copy =
                Errno::result(syscall(libc::SYS_open_tree, at, here, whole | CLONE | libc::O_CLOEXEC))?;
            let copy = OwnedFd::from_raw_fd(copy as i32);
            let copy = copy.as_raw_fd();
            let size = size_of_val(&attributes);
            Errno::result(syscall(libc::SYS_mount_setattr, copy, here, whole, attributes.as_ptr(), size))?;
            Errno::result(syscall(libc::SYS_move_mount, copy, here, at, here, BOTH_PATHS_EMPTY))?;
        }
        Ok(())
    }
}
