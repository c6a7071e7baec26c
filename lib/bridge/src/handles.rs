//! What the kernel's file handles stand for.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fuser::FileHandle;
use ninep::{Error, Result};
use parking_lot::Mutex;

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
