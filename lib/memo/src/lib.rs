//! Keeps what was worked out from files for as long as those files are unchanged.
//!
//! Code that reads files passes each path through [`entry`], [`file()`] or [`listing`] just before it uses it. While
//! a value is being made for a [`Memo`] on the same thread, that records what the value rests on. At other times it
//! does nothing.

mod evidence;
mod mounts;
mod stamp;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::convert::Infallible;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::FileType;

use crate::evidence::Evidence;
pub use crate::stamp::{SETTLING, Stamp};

thread_local! {
    /// The evidence for the value that this thread is making.
    static RECORDING: RefCell<Option<Evidence>> = const { RefCell::new(None) };
}

fn record(add: impl FnOnce(&mut Evidence)) {
    RECORDING.with_borrow_mut(|evidence| evidence.as_mut().map(add));
}

/// Notes that the value depends on where `path` leads, by which links, and on whether anything is there.
pub fn entry<P: AsRef<Path>>(path: P) -> P {
    record(|evidence| drop(evidence.add_route(path.as_ref())));
    path
}

/// Like [`entry`], but if a file is there, the value also depends on its bytes and its mode.
pub fn file<P: AsRef<Path>>(path: P) -> P {
    record(|evidence| evidence.add_content(path.as_ref(), FileType::RegularFile));
    path
}

/// Like [`entry`], but if a directory is there, the value also depends on the names in it and on its mode.
pub fn listing<P: AsRef<Path>>(path: P) -> P {
    record(|evidence| evidence.add_content(path.as_ref(), FileType::Directory));
    path
}

/// Notes that the value depends on these very bytes being in a [`file()`] that has been noted. They are read
/// again at each use, because a write through a memory map can leave a file's times as they were.
pub fn bytes(path: &Path, bytes: &[u8]) {
    record(|evidence| evidence.add_bytes(path, bytes));
}

/// Notes that the value is good only while `holds` returns true.
pub fn rests_on(holds: impl Fn() -> bool + Send + 'static) {
    record(|evidence| evidence.add_condition(Box::new(holds)));
}

/// A value, with what it rests on. A change to the machine's mounts outdates every value.
pub struct Tracked<V> {
    value: V,
    evidence: Arc<Mutex<Evidence>>,
}

impl<V> Tracked<V> {
    pub fn new<E>(make: impl FnOnce() -> Result<V, E>) -> Result<Self, E> {
        /// Resumes the recording that this one interrupts, even after a panic.
        struct Outer(Option<Evidence>);
        impl Drop for Outer {
            fn drop(&mut self) {
                RECORDING.set(self.0.take());
            }
        }
        let _outer = Outer(RECORDING.replace(Some(Evidence::new())));
        let value = make()?;
        let evidence = RECORDING.take().expect("only this function ends a recording");
        Ok(Self { value, evidence: Arc::new(evidence.into()) })
    }

    /// Tells whether making the value again would give the same. This blocks.
    pub fn is_current(&self) -> bool {
        self.evidence.lock().holds()
    }
}

impl<V> Deref for Tracked<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

/// The values that were used last, by their keys. A key must hold all that its value depends on apart from files.
pub struct Memo<K, V>(Mutex<Vec<(K, Arc<Tracked<V>>)>>);

/// How many values a memo keeps.
const CAPACITY: usize = 16;

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V> Memo<K, V> {
    /// Returns the value for `key`, and makes it first unless a current one is kept. This blocks.
    pub fn get(&self, key: K, make: impl FnOnce(&K) -> V) -> Arc<Tracked<V>> {
        let Ok(value) = self.try_get(key, |key| Ok::<_, Infallible>(make(key)));
        value
    }

    /// Like [`Self::get`]. A failure is not kept.
    pub fn try_get<E>(&self, key: K, make: impl FnOnce(&K) -> Result<V, E>) -> Result<Arc<Tracked<V>>, E> {
        let known = self.0.lock().iter().find(|(known, _)| *known == key).map(|(_, value)| value.clone());
        // The lock is not held meanwhile, so that a filesystem which hangs holds up no other key.
        let value = match known.filter(|value| value.is_current()) {
            Some(value) => value,
            None => Tracked::new(|| make(&key)).inspect_err(|_| rests_on(|| false))?.into(),
        };
        // A value that is made from this one rests on all that this one does.
        let evidence = value.evidence.clone();
        rests_on(move || evidence.lock().holds());
        let mut kept = self.0.lock();
        kept.retain(|(known, _)| *known != key);
        kept.insert(0, (key, value.clone()));
        kept.truncate(CAPACITY);
        Ok(value)
    }
}
