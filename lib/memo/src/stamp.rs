//! What one `statx` tells of a path.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, FileType, Statx, StatxFlags, statfs, statx};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

/// A file that has changed within this time may change again and keep its ctime, since the kernel's clock is coarse.
pub const SETTLING: Duration = Duration::from_millis(20);
/// The same on a filesystem that keeps only whole seconds.
const SETTLING_IN_SECONDS: Duration = Duration::from_secs(2);

/// The types of filesystem on which every change shows in a ctime at once: ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS,
/// F2FS, bcachefs, SquashFS and EROFS. One on a network may answer from a cache, and `/proc` keeps no times.
const LOCAL: [u32; 10] = [
    0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0x2fc12fc1, 0xf2f52010, 0xca451a4e, 0x73717368,
    0xe0f5e1e2,
];

type Device = (u32, u32);

/// What a name in a directory stands for.
#[derive(Clone, PartialEq)]
pub enum Entry {
    Absent(Errno),
    Link(PathBuf),
    File(Device, u64, FileType),
}

/// This changes whenever a file is written, or a directory gains or loses an entry.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    device: Device,
    inode: u64,
    size: u64,
    changed: Duration,
}

/// This asks nothing of a FUSE server whose root `path` is.
fn look(path: &Path, flags: AtFlags) -> Result<Statx, Errno> {
    let flags = flags | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
    statx(CWD, path, flags, StatxFlags::TYPE | StatxFlags::INO | StatxFlags::SIZE | StatxFlags::CTIME)
}

impl Entry {
    pub fn at(path: &Path) -> Self {
        look(path, AtFlags::SYMLINK_NOFOLLOW).map_or_else(
            Self::Absent,
            |found| match FileType::from_raw_mode(found.stx_mode.into()) {
                FileType::Symlink => path.read_link().map_or(Self::Absent(Errno::NOLINK), Self::Link),
                kind => Self::File((found.stx_dev_major, found.stx_dev_minor), found.stx_ino, kind),
            },
        )
    }
}

impl Stamp {
    /// Returns the stamp of what `path` leads to, if anything is there.
    pub fn of_target(path: &Path) -> Option<Self> {
        Self::new(look(path, AtFlags::empty()).ok()?)
    }

    /// The same for a path that should be free of links, and so is not followed if it has become one.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        Self::new(look(path, AtFlags::SYMLINK_NOFOLLOW).ok()?)
    }

    /// Returns a stamp that changes only when `path` comes to lead to another file.
    pub fn of_identity(path: &Path) -> Option<Self> {
        Some(Self { size: 0, changed: Duration::ZERO, ..Self::of_target(path)? })
    }

    fn new(found: Statx) -> Option<Self> {
        Some(Self {
            device: (found.stx_dev_major, found.stx_dev_minor),
            inode: found.stx_ino,
            size: found.stx_size,
            changed: Duration::new(found.stx_ctime.tv_sec.try_into().ok()?, found.stx_ctime.tv_nsec),
        })
    }

    /// Tells whether any change from now on would give another stamp.
    fn has_settled(&self) -> bool {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        let settling = if self.changed.subsec_nanos() == 0 { SETTLING_IN_SECONDS } else { SETTLING };
        Duration::try_from(now).is_ok_and(|now| now.saturating_sub(self.changed) > settling)
    }
}

/// The devices that have been met, each with whether it is local.
#[derive(Default)]
pub struct Devices(Vec<(Device, bool)>);

impl Devices {
    /// Tells whether `stamp`, which `path` has just given, can be trusted to show the next change.
    pub fn trusts(&mut self, path: &Path, stamp: &Stamp) -> bool {
        let known = self.0.iter().find(|(device, _)| *device == stamp.device).map(|(_, is_local)| *is_local);
        let is_local = known.unwrap_or_else(|| {
            let is_local = statfs(path).is_ok_and(|found| LOCAL.contains(&(found.f_type as u32)));
            self.0.push((stamp.device, is_local));
            is_local
        });
        is_local && stamp.has_settled()
    }
}
