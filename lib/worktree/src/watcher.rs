//! Learns from inotify what happens in a set of directories, and passes that on to each of its feeds.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::mem::{MaybeUninit, take};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// The kinds of file system in which only this kernel makes changes, by their magic numbers: ext4, XFS, btrfs,
/// tmpfs, overlayfs, F2FS, ZFS and bcachefs. Others, such as NFS and FUSE, may change without a report.
const REPORTING: [u32; 8] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];
/// A feed that would hold more paths than this says only that anything may have changed.
const MAX_PATHS: usize = 100_000;
/// Reports gather for this long, so that a busy command does not wake a thread for each.
const BATCH: Duration = Duration::from_millis(5);
const MOUNTS: &str = "/proc/self/mountinfo";

/// One inotify instance, which all its clones share. It takes nothing from the system until the first watch.
#[derive(Clone)]
pub struct Watcher(Arc<Mutex<State>>);

/// What a watch or a feed is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Entries that come or go, and the modes of directories.
    Names,
    /// Also what is written to files, and which are held open.
    Contents,
}

/// The changes that one reader has yet to take.
pub struct Feed {
    watcher: Watcher,
    number: usize,
}

struct State {
    most: usize,
    instance: Option<Instance>,
    /// The paths of a feed are None once any path may have changed.
    feeds: Vec<(Detail, Option<HashSet<PathBuf>>)>,
    /// How many times each file has been opened and not yet closed.
    held: HashMap<PathBuf, u32>,
}

struct Instance {
    inotify: Arc<OwnedFd>,
    /// It becomes ready when anything is mounted, of which inotify says nothing.
    mounts: File,
    mount_table: String,
    paths: HashMap<i32, PathBuf>,
    watches: BTreeMap<PathBuf, i32>,
    /// The watches that are about [`Detail::Contents`].
    with_contents: HashSet<i32>,
    most: usize,
    /// Closing this ends the thread that empties the kernel's queue.
    _alive: PipeWriter,
}

impl Watcher {
    /// It watches about `most` directories at most, and leaves much of the user's limit to their editor.
    pub fn new(most: usize) -> Self {
        Self(Arc::new(Mutex::new(State { most, instance: None, feeds: Vec::new(), held: HashMap::new() })))
    }

    pub fn feed(&self, detail: Detail) -> Feed {
        let feeds = &mut self.0.lock().feeds;
        feeds.push((detail, None));
        Feed { watcher: self.clone(), number: feeds.len() - 1 }
    }

    /// Starts to watch the open directory `dir`, which is at `path`. It returns false if changes there would go
    /// unreported. A watch ends when the directory is moved, or when reports are lost.
    pub fn watch(&self, dir: &OwnedFd, path: &Path, detail: Detail) -> bool {
        if !rustix::fs::fstatfs(dir).is_ok_and(|disk| REPORTING.contains(&(disk.f_type as u32))) {
            return false;
        }
        let mut state = self.0.lock();
        if state.instance.is_none() {
            state.instance = Instance::new(state.most, Arc::downgrade(&self.0));
        }
        state.instance.as_mut().is_some_and(|instance| instance.watch(dir, path, detail))
    }

    /// Returns the directories whose contents are watched.
    pub(crate) fn dirs_with_contents(&self) -> Vec<PathBuf> {
        let Some(Instance { with_contents, paths, .. }) = &self.0.lock().instance else { return Vec::new() };
        with_contents.iter().filter_map(|watch| paths.get(watch)).cloned().collect()
    }

    /// Returns the files that a process holds open or mapped, as of the last time that a feed was read. A write
    /// through a mapping is not reported until the mapping ends.
    pub fn held(&self) -> Vec<PathBuf> {
        self.0.lock().held.keys().cloned().collect()
    }
}

impl Feed {
    /// Returns the paths that have changed since the last call. None means that any may have, and that the reader
    /// must set its watches again.
    pub fn take(&mut self) -> Option<BTreeSet<PathBuf>> {
        let mut state = self.watcher.0.lock();
        if state.instance.as_mut().is_some_and(Instance::is_remounted) {
            state.start_over();
        }
        state.read_reports();
        state.feeds[self.number].1.replace(HashSet::new()).map(BTreeSet::from_iter)
    }
}

impl State {
    fn start_over(&mut self) {
        self.instance = None;
        self.feeds.iter_mut().for_each(|(_, paths)| *paths = None);
    }

    fn read_reports(&mut self) {
        let Some(inotify) = self.instance.as_ref().map(|instance| instance.inotify.clone()) else { return };
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut events = inotify::Reader::new(&*inotify, &mut buffer);
        let mut moving = None;
        loop {
            match events.next() {
                Err(Errno::AGAIN) => return,
                Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    self.note(&event, &mut moving)
                }
                _ => return self.start_over(),
            }
        }
    }

    /// `moving` carries the count of a held file from its old name to its new one.
    fn note(&mut self, event: &inotify::Event, moving: &mut Option<u32>) {
        let Self { instance: Some(instance), feeds, held, .. } = self else { return };
        let is = |flags| event.events().intersects(flags);
        let is_use = is(ReadFlags::OPEN | ReadFlags::CLOSE_NOWRITE);
        let Some(dir) = instance.paths.get(&event.wd()).filter(|_| !(is_use && is(ReadFlags::ISDIR))) else {
            return;
        };
        let path = event
            .file_name()
            .map_or_else(|| dir.clone(), |name| dir.join(OsStr::from_bytes(name.to_bytes())));
        if is(ReadFlags::OPEN) {
            return *held.entry(path).or_default() += 1;
        }
        if is(ReadFlags::CLOSE_WRITE | ReadFlags::CLOSE_NOWRITE) {
            let others = held.remove(&path).map(|count| count - 1).filter(|count| *count > 0);
            held.extend(others.map(|count| (path.clone(), count)));
        } else if is(ReadFlags::MOVED_FROM | ReadFlags::DELETE) {
            *moving = held.remove(&path).filter(|_| is(ReadFlags::MOVED_FROM));
        } else if is(ReadFlags::MOVED_TO) {
            held.extend(moving.take().map(|count| (path.clone(), count)));
        }
        if is_use {
            return;
        }
        if is(ReadFlags::MOVED_FROM) && is(ReadFlags::ISDIR) || is(ReadFlags::MOVE_SELF | ReadFlags::IGNORED)
        {
            instance.forget(&path);
        }
        let is_content =
            !is(ReadFlags::ISDIR) && is(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE | ReadFlags::ATTRIB);
        for (_, paths) in feeds.iter_mut().filter(|(detail, _)| *detail == Detail::Contents || !is_content) {
            paths.take_if(|paths| paths.insert(path.clone()) && paths.len() > MAX_PATHS);
        }
    }
}

impl Instance {
    /// Returns None if this machine has no inotify instance to spare.
    fn new(most: usize, state: Weak<Mutex<State>>) -> Option<Self> {
        let limit: usize =
            fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?.trim().parse().ok()?;
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?);
        let mounts = File::open(MOUNTS).ok()?;
        let (ended, alive) = io::pipe().ok()?;
        let queue = inotify.clone();
        thread::Builder::new().spawn(move || keep_reading(&queue, &ended, &state)).ok()?;
        Some(Self {
            inotify,
            mounts,
            mount_table: mount_table()?,
            paths: HashMap::new(),
            watches: BTreeMap::new(),
            with_contents: HashSet::new(),
            most: most.min(limit / 2),
            _alive: alive,
        })
    }

    fn watch(&mut self, dir: &OwnedFd, path: &Path, detail: Detail) -> bool {
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let writes = WatchFlags::ATTRIB | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        // Some watches are kept for contents, so that a huge directory of dependencies cannot take them all.
        let (opens, most) = match detail {
            Detail::Names => (WatchFlags::empty(), self.most),
            Detail::Contents => (WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE, self.most + self.most / 4),
        };
        if self.watches.len() >= most && !self.watches.contains_key(path) {
            return false;
        }
        let flags = names | writes | opens | WatchFlags::MASK_ADD | WatchFlags::EXCL_UNLINK;
        let Ok(watch) =
            inotify::add_watch(&*self.inotify, format!("/proc/self/fd/{}", dir.as_raw_fd()), flags)
        else {
            return false;
        };
        // A directory that is mounted in two places can be watched under only one of its paths.
        if self.paths.entry(watch).or_insert_with(|| path.to_owned()) != path {
            return false;
        }
        if let Some(replaced) = self.watches.insert(path.to_owned(), watch).filter(|old| *old != watch) {
            self.end(replaced);
        }
        self.with_contents.extend((detail == Detail::Contents).then_some(watch));
        true
    }

    /// Stops watching `path` and all below it.
    fn forget(&mut self, path: &Path) {
        let below = self.watches.range(path.to_owned()..).take_while(|(dir, _)| dir.starts_with(path));
        for (dir, watch) in Vec::from_iter(below.map(|(dir, watch)| (dir.clone(), *watch))) {
            self.watches.remove(&dir);
            self.end(watch);
        }
    }

    fn end(&mut self, watch: i32) {
        // This fails if the directory has been removed, which ends the watch too.
        inotify::remove_watch(&*self.inotify, watch).ok();
        self.paths.remove(&watch);
        self.with_contents.remove(&watch);
    }

    /// Tells whether something has been mounted or unmounted in or above a watched directory since the last call.
    fn is_remounted(&mut self) -> bool {
        if poll(&mut [PollFd::new(&self.mounts, PollFlags::PRI)], Some(&Timespec::default())) == Ok(0) {
            return false;
        }
        let Some(table) = mount_table() else { return true };
        let earlier = take(&mut self.mount_table);
        let [old, new] = [&earlier, &table].map(|table| HashSet::<&str>::from_iter(table.lines()));
        let matters = |line: &&str| {
            let place = line.split(' ').nth(4).unwrap_or("/");
            let path = Path::new(place);
            // A place that is spelt with escapes could be any.
            place.contains(['\\', char::REPLACEMENT_CHARACTER])
                || path.parent().is_some_and(|parent| self.watches.contains_key(parent))
                || self.watches.range(path.to_owned()..).next().is_some_and(|(dir, _)| dir.starts_with(path))
        };
        let is_remounted = old.symmetric_difference(&new).any(matters);
        self.mount_table = table;
        is_remounted
    }
}

fn mount_table() -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(MOUNTS).ok()?).into_owned())
}

/// Empties the kernel's queue as it fills, since one build can make more reports than it holds.
fn keep_reading(inotify: &OwnedFd, ended: &PipeReader, state: &Weak<Mutex<State>>) {
    loop {
        let mut files = [PollFd::new(inotify, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
        if !matches!(poll(&mut files, None), Ok(_) | Err(Errno::INTR)) || !files[1].revents().is_empty() {
            return;
        }
        thread::sleep(BATCH);
        let Some(state) = state.upgrade() else { return };
        state.lock().read_reports();
    }
}
