//! Masks more paths in the root of a command that is running. A warden has given up the right to mount, so a short-lived
//! process joins its namespaces to do that.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, setns};
use nix::unistd::geteuid;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, StatxAttributes, StatxFlags, openat, statx};
use sandbox::reopen;

use crate::detached::{attach, bind, new_mount, restrict};
use crate::{executable, namespaces};

/// The first argument with which the holder's program masks. The paths follow, and its standard input is the warden.
pub(crate) const MASK: &str = "mask";
/// So many paths fit in one command line, however long they are.
const AT_ONCE: usize = 256;

/// It holds the pidfd of one warden, which must have a root of its own.
pub struct Masker(pub(crate) OwnedFd);

impl Masker {
    /// Covers each of `paths` as [`crate::Mount::Mask`] does, unless it is missing or covered already.
    pub(crate) async fn mask(&self, paths: &[PathBuf]) -> io::Result<()> {
        for paths in paths.chunks(AT_ONCE) {
            let mut command = tokio::process::Command::from(executable::holder());
            let ended = command.arg(MASK).args(paths).stdin(self.0.try_clone()?).output().await?;
            if !ended.status.success() {
                return Err(io::Error::other(String::from_utf8_lossy(&ended.stderr).trim()));
            }
        }
        Ok(())
    }
}

/// The calling process must have one thread.
pub(crate) fn run(paths: &[OsString]) -> io::Result<()> {
    let warden = io::stdin();
    if !geteuid().is_root() {
        setns(&warden, CloneFlags::CLONE_NEWUSER)?;
    }
    // A file can be bound only from a mount of the caller's namespace, so the empty one gets a namespace to itself.
    namespaces::own_mounts()?;
    let own = File::open("/proc/self/ns/mnt")?;
    let scratch = new_mount("tmpfs", &[])?;
    attach(&scratch, &reopen("/".as_ref())?)?;
    let empty = openat(&scratch, "empty", OFlags::CREATE | OFlags::CLOEXEC, Mode::empty())?;
    let mask = |path: &Path| {
        setns(&own, CloneFlags::CLONE_NEWNS)?;
        let file = bind(empty.try_clone()?, false)?;
        setns(&warden, CloneFlags::CLONE_NEWNS)?;
        cover(path, file)
            .map_err(|error| io::Error::other(format!("cannot mount {}: {error}", path.display())))
    };
    // A path that cannot be masked must not leave the others in sight.
    Vec::from_iter(paths.iter().map(Path::new).map(mask)).into_iter().collect()
}

/// Covers `path` with `file`, or with an empty directory if it is one.
fn cover(path: &Path, file: OwnedFd) -> io::Result<()> {
    let place = match reopen(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        place => place?,
    };
    let found = statx(&place, "", AtFlags::EMPTY_PATH, StatxFlags::TYPE)?;
    if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
        return Ok(());
    }
    let is_dir = FileType::from_raw_mode(found.stx_mode.into()) == FileType::Directory;
    let mask = if is_dir { new_mount("tmpfs", &[("mode", "755")])? } else { file };
    restrict(&mask, true, 0)?;
    attach(&mask, &place)
}
