//! The index of a tree. It is walked once, and after that only where inotify reports a change. Whatever cannot be
//! watched is walked again at each refresh, and so is everything once reports are lost.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Dir, FileType, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use crate::watcher::Watcher;

type Filter<T> = Box<dyn Fn(&T) -> bool + Send>;

/// What an index looks for.
pub struct Filters {
    /// Tells whether a path is hidden. The walk does not go into such a directory.
    pub is_hidden: Filter<Path>,
    /// Tells whether an entry of this name should be noted.
    pub is_marker: Filter<OsStr>,
    /// Tells whether the walk should stay out of a directory.
    pub is_skipped: Filter<Path>,
}

pub struct Index {
    pub(crate) roots: Vec<PathBuf>,
    filters: Filters,
    /// The most directories to watch.
    most_watches: usize,
    watcher: Option<Watcher>,
    pub(crate) found: Found,
    /// The inodes of the hidden files that have more than one name.
    pub(crate) linked: HashSet<u64>,
    /// Nothing has come or gone since `linked` was worked out.
    pub(crate) are_links_known: bool,
}

#[derive(Default)]
pub(crate) struct Found {
    pub hidden: BTreeSet<PathBuf>,
    /// The entries whose inodes are in [`Index::linked`].
    pub other_names: BTreeSet<PathBuf>,
    /// The directories that cannot be listed and searched.
    pub unlisted: BTreeSet<PathBuf>,
    markers: BTreeSet<PathBuf>,
    unwatched: BTreeSet<PathBuf>,
}

impl Index {
    /// Nothing is read until the first question. No root may lie inside another.
    pub fn new(roots: Vec<PathBuf>, filters: Filters, most_watches: usize) -> Self {
        let (found, linked) = Default::default();
        Self { roots, filters, most_watches, watcher: None, found, linked, are_links_known: false }
    }

    /// Returns the entries that are markers, as of now.
    pub fn markers(&mut self) -> &BTreeSet<PathBuf> {
        self.refresh();
        &self.found.markers
    }

    pub(crate) fn refresh(&mut self) {
        let Some(mut changed) = self.watcher.as_mut().and_then(Watcher::changes) else {
            return self.rebuild();
        };
        changed.extend(self.found.unwatched.iter().cloned());
        let mut changed = Vec::from_iter(changed);
        changed.dedup_by(|inner, outer| inner.starts_with(outer));
        self.are_links_known &= changed.is_empty();
        // A directory that has moved must lose its old watch before it can get a new one.
        changed.iter().for_each(|path| self.forget(path));
        changed.into_iter().for_each(|path| self.add(path));
    }

    pub(crate) fn rebuild(&mut self) {
        // The old watches go first, since they count toward the limit.
        self.watcher = None;
        self.watcher = Watcher::new(self.most_watches);
        self.found = Found::default();
        self.are_links_known = false;
        self.roots.clone().into_iter().for_each(|root| self.add(root));
    }

    fn forget(&mut self, path: &Path) {
        let Found { hidden, other_names, unlisted, markers, unwatched } = &mut self.found;
        for paths in [hidden, other_names, unlisted, markers, unwatched] {
            let below = paths.range(path.to_owned()..).take_while(|known| known.starts_with(path));
            Vec::from_iter(below.cloned()).iter().for_each(|known| _ = paths.remove(known));
        }
        self.watcher.iter_mut().for_each(|watcher| watcher.forget(path));
    }

    /// Notes `path`, if it is there, and all below it.
    fn add(&mut self, path: PathBuf) {
        let about = fs::symlink_metadata(&path).ok();
        // No watch reports on a root that is missing or is a file.
        if self.roots.contains(&path) && about.as_ref().is_none_or(|about| !about.is_dir()) {
            self.found.unwatched.insert(path.clone());
        }
        let Some(about) = about else { return };
        let is_root_dir = about.is_dir() && self.roots.contains(&path);
        let mut waiting = Vec::from_iter(if is_root_dir {
            Some(path)
        } else {
            self.note(path, about.ino(), about.is_dir())
        });
        while let Some(dir) = waiting.pop() {
            match self.list(&dir, &mut waiting) {
                Ok(true) => {}
                Ok(false) | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                    _ = self.found.unwatched.insert(dir)
                }
                Err(_) => {
                    self.found.unlisted.insert(dir.clone());
                    self.found.unwatched.insert(dir);
                }
            }
        }
    }

    /// Notes each entry of `dir`, and adds its subdirectories to `waiting`. It returns whether `dir` is watched.
    fn list(&mut self, dir: &Path, waiting: &mut Vec<PathBuf>) -> Result<bool, Errno> {
        let open = open_dir(dir)?;
        // The watch comes first, so that an entry which is made meanwhile is either listed or reported.
        let is_watched = self.watcher.as_mut().is_some_and(|watcher| watcher.watch(&open, dir));
        for entry in Dir::new(open)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                let path = dir.join(name);
                let is_dir = match entry.file_type() {
                    FileType::Unknown => path.symlink_metadata().is_ok_and(|about| about.is_dir()),
                    kind => kind == FileType::Directory,
                };
                waiting.extend(self.note(path, entry.ino(), is_dir));
            }
        }
        Ok(is_watched)
    }

    /// Notes one entry, and returns it if it is a directory to go into.
    fn note(&mut self, path: PathBuf, inode: u64, is_dir: bool) -> Option<PathBuf> {
        if (self.filters.is_hidden)(&path) {
            self.found.hidden.insert(path);
            return None;
        }
        if !is_dir && self.linked.contains(&inode) {
            self.found.other_names.insert(path.clone());
        }
        if path.file_name().is_some_and(&self.filters.is_marker) {
            self.found.markers.insert(path.clone());
        }
        (is_dir && !(self.filters.is_skipped)(&path)).then_some(path)
    }
}

/// Opens a directory without following any link. The dot makes that fail unless it can also be searched.
fn open_dir(dir: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    openat2(CWD, dir.join("."), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}
