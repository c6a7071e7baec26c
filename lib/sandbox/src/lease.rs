//! Asks the kernel whether anybody else has a file open.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// The libc crate lacks this command of `fcntl`, which is the same on every architecture that ollie runs on.
const F_SETSIG: libc::c_int = 10;

/// Tells whether some process has `file` open for writing, or has mapped it from such a descriptor. The kernel refuses
/// a read lease just then. The answer is no where it cannot be had, as for another user's file.
pub fn has_writer(file: &File) -> bool {
    is_lease_refused(file, libc::F_RDLCK)
}

/// Tells whether `file`, which is open only for reading, is open elsewhere too, but nowhere for writing.
pub fn has_only_readers(file: &File) -> bool {
    is_lease_refused(file, libc::F_WRLCK) && !has_writer(file)
}

fn is_lease_refused(file: &File, kind: libc::c_int) -> bool {
    // SAFETY: the descriptor is open, and each of these commands takes an integer and touches no memory.
    let control = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } == 0;
    // An open that comes during the lease raises a signal. SIGURG is ignored, whereas SIGIO would end this process.
    if !control(F_SETSIG, libc::SIGURG) {
        return false;
    }
    if !control(libc::F_SETLEASE, kind) {
        return io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN);
    }
    // If this fails, closing the file ends the lease.
    control(libc::F_SETLEASE, libc::F_UNLCK);
    false
}
