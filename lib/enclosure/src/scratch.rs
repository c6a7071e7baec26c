//! Measuring an owner's temporary directories. They are plain directories on a disk, for which the kernel
//! gives an ordinary user no quota.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::census::Process;
use crate::plan::Confinement;

/// An empty file counts as this much, since a disk can also run out of inodes.
const LEAST_SIZE: u64 = 4096;
/// Files are stamped by a clock that lags by up to a tick.
const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Usage {
    pub bytes: u64,
    last_change: Duration,
    /// Only the files that could be met twice.
    inodes: HashSet<u64>,
}

impl Usage {
    /// What the directories hold, and what `processes` keep open on their disk after deleting it.
    pub fn measure(confinement: &Confinement, processes: &[Process]) -> Self {
        let mut usage = Self::default();
        let mut dirs = confinement.temporary.clone();
        while let Some(dir) = dirs.pop() {
            for entry in entries(&dir) {
                let path = entry.path();
                // A project may lie under /tmp, and a mount there may be hung.
                if confinement.mounts.contains_key(&path) {
                    continue;
                }
                let Ok(found) = entry.metadata() else { continue };
                usage.add(&found);
                if found.is_dir() {
                    dirs.push(path);
                }
            }
        }
        let is_deleted_here = |link: &Path| {
            link.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")
                && confinement.temporary.iter().any(|dir| link.starts_with(dir))
        };
        for open in processes.iter().flat_map(|it| entries(&it.dir.join("fd"))).map(|it| it.path()) {
            if open.read_link().is_ok_and(|link| is_deleted_here(&link))
                && let Some(found) = open.metadata().ok().filter(|it| it.nlink() == 0)
            {
                usage.add(&found);
            }
        }
        usage
    }

    pub fn has_changed_since(&self, time: SystemTime) -> bool {
        time.duration_since(UNIX_EPOCH).is_ok_and(|time| self.last_change.saturating_add(TICK) >= time)
    }

    fn add(&mut self, file: &Metadata) {
        if file.is_dir() || file.nlink() == 1 || self.inodes.insert(file.ino()) {
            self.bytes += (file.blocks() * 512).max(LEAST_SIZE);
        }
        // Deleting changes a directory, and must stay possible above the limit.
        if !file.is_dir() {
            let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
            self.last_change = self.last_change.max(changed);
        }
    }
}

/// The bytes that are free on their disk.
pub fn room(confinement: &Confinement) -> Option<u64> {
    let disk = rustix::fs::statvfs(confinement.temporary.first()?).ok()?;
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn entries(dir: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}
