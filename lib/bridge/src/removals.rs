//! `mv` from another file system removes its target, and then creates it exclusively. But removing a
//! name may uncover another file, such as a shipped one, or leave a fixed file in place. So whoever has
//! just removed a name finds it free once, and a create that follows replaces what is there.

use std::collections::HashMap;
use std::time::Instant;

use fuser::INodeNo;
use parking_lot::Mutex;

use crate::cache::TTL;

/// Each thread's last removal.
#[derive(Default)]
pub(crate) struct Removals(Mutex<HashMap<u32, Removal>>);

struct Removal {
    parent: INodeNo,
    name: String,
    at: Instant,
    was_hidden: bool,
}

impl Removal {
    fn is_of(&self, parent: INodeNo, name: &str) -> bool {
        self.parent == parent && self.name == name && self.at.elapsed() < TTL
    }
}

impl Removals {
    pub fn note(&self, thread: u32, parent: INodeNo, name: String) {
        let mut removals = self.0.lock();
        removals.retain(|_, removal| removal.at.elapsed() < TTL);
        // Every thread of another pid namespace has the number 0.
        if thread != 0 {
            removals.insert(thread, Removal { parent, name, at: Instant::now(), was_hidden: false });
        }
    }

    /// Whether this lookup is to find nothing.
    pub fn hides(&self, thread: u32, parent: INodeNo, name: &str) -> bool {
        let mut removals = self.0.lock();
        let removal = removals.get_mut(&thread).filter(|removal| removal.is_of(parent, name));
        removal.is_some_and(|removal| !std::mem::replace(&mut removal.was_hidden, true))
    }

    /// Whether this create is of a name that its thread has just removed.
    pub fn take(&self, thread: u32, parent: INodeNo, name: &str) -> bool {
        self.0.lock().remove(&thread).is_some_and(|removal| removal.is_of(parent, name))
    }
}
