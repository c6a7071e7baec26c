//! Learns from inotify which entries of a set of directories have come or gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// The kinds of file system in which only this kernel makes changes, by their magic numbers: ext4, XFS, btrfs,
/// tmpfs, overlayfs, F2FS, ZFS and bcachefs. Others, such as NFS and FUSE, may change without a report.
const REPORTING: [u32; 8] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];

pub struct Watcher {
    inotify: OwnedFd,
    /// It becomes ready when anything is mounted, of which inotify says nothing.
    mounts: File,
    paths: HashMap<i32, PathBuf>,
    watches: BTreeMap<PathBuf, i32>,
    most: usize,
}

impl Watcher {
    /// Returns None if this machine has no inotify instance to spare. It watches at most `most` directories, and
    /// leaves half of the user's limit to their editor.
    pub fn new(most: usize) -> Option<Self> {
        let limit: usize =
            fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?.trim().parse().ok()?;
        Some(Self {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
            mounts: File::open("/proc/self/mounts").ok()?,
            paths: HashMap::new(),
            watches: BTreeMap::new(),
            most: most.min(limit / 2),
        })
    }

    /// Starts to watch the open directory `dir`, which is at `path`. It returns false if changes there would go unreported.
    pub fn watch(&mut self, dir: &OwnedFd, path: &Path) -> bool {
        let is_reporting =
            rustix::fs::fstatfs(dir).is_ok_and(|disk| REPORTING.contains(&(disk.f_type as u32)));
        if !is_reporting || self.watches.len() >= self.most {
            return false;
        }
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let own = WatchFlags::ATTRIB | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        // A directory that is mounted in two places can be watched under only one of its paths.
        let flags = names | own | WatchFlags::MASK_CREATE;
        let Ok(watch) =
            inotify::add_watch(&self.inotify, format!("/proc/self/fd/{}", dir.as_raw_fd()), flags)
        else {
            return false;
        };
        self.paths.insert(watch, path.to_owned());
        self.watches.insert(path.to_owned(), watch);
        true
    }

    /// Stops watching `path` and all below it.
    pub fn forget(&mut self, path: &Path) {
        let below = self.watches.range(path.to_owned()..).take_while(|(dir, _)| dir.starts_with(path));
        for (dir, watch) in Vec::from_iter(below.map(|(dir, watch)| (dir.clone(), *watch))) {
            // This fails if the directory has been removed, which ends the watch too.
            inotify::remove_watch(&self.inotify, watch).ok();
            self.paths.remove(&watch);
            self.watches.remove(&dir);
        }
    }

    /// Returns the paths that have come, gone or changed their mode since the last call. None means that any may have.
    pub fn changes(&mut self) -> Option<BTreeSet<PathBuf>> {
        let mut mounts = [PollFd::new(&self.mounts, PollFlags::PRI)];
        if poll(&mut mounts, Some(&Timespec::default())) != Ok(0) {
            return None;
        }
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut changed = BTreeSet::new();
        loop {
            let event = match events.next() {
                Err(rustix::io::Errno::AGAIN) => return Some(changed),
                event => event.ok().filter(|event| !event.events().contains(ReadFlags::QUEUE_OVERFLOW))?,
            };
            // A file's own mode and times do not change what a directory holds.
            let Some(dir) = self.paths.get(&event.wd()).filter(|_| event.events() != ReadFlags::ATTRIB)
            else {
                continue;
            };
            changed.insert(
                event.file_name().map_or(dir.clone(), |name| dir.join(OsStr::from_bytes(name.to_bytes()))),
            );
        }
    }
}
