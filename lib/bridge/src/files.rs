//! Open files and directories.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use fuser::{FileHandle, FopenFlags};
use ninep::{Error, Opened, Qid, Result, Stat};
use parking_lot::Mutex;

pub(crate) struct File {
    pub handle: Opened,
    pub qid: Qid,
    pub written: AtomicBool,
}

impl File {
    pub fn is_plain(&self) -> bool {
        !self.qid.is(Qid::MESSAGE | Qid::STREAM)
    }

    /// Nothing goes through the page cache: content changes behind the kernel's back.
    pub fn flags(&self) -> FopenFlags {
        let mut flags = FopenFlags::FOPEN_DIRECT_IO;
        flags.set(FopenFlags::FOPEN_STREAM, self.qid.is(Qid::STREAM));
        flags.set(FopenFlags::FOPEN_NOFLUSH, !self.qid.is(Qid::MESSAGE));
        flags
    }
}

/// A directory as it was when its reader began, so that each name comes once.
pub(crate) struct Listing {
    pub asked: Instant,
    pub entries: Vec<Stat>,
}

impl Listing {
    /// One name that cannot be a file's would make the kernel refuse the whole listing.
    pub fn new(asked: Instant, mut entries: Vec<Stat>) -> Self {
        entries.retain(|Stat { name, .. }| {
            !matches!(name.as_str(), "" | "." | "..") && !name.contains(['/', '\0']) && name.len() <= 1024
        });
        Self { asked, entries }
    }
}

/// What the kernel's file handles stand for.
pub(crate) struct Handles<T> {
    last: AtomicU64,
    open: Mutex<HashMap<u64, Arc<T>>>,
}

impl<T> Handles<T> {
    pub fn new() -> Self {
        Self { last: AtomicU64::new(0), open: Mutex::default() }
    }

    pub fn reserve(&self) -> FileHandle {
        FileHandle(self.last.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub fn set(&self, handle: FileHandle, value: T) {
        self.open.lock().insert(handle.0, Arc::new(value));
    }

    pub fn get(&self, handle: FileHandle) -> Result<Arc<T>> {
        self.open.lock().get(&handle.0).cloned().ok_or_else(|| Error::new(libc::EBADF, ""))
    }

    pub fn remove(&self, handle: FileHandle) -> Option<Arc<T>> {
        self.open.lock().remove(&handle.0)
    }
}
