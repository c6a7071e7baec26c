//! What a tree records of each name in a directory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::id::Id;

pub type Tree = BTreeMap<OsString, Entry>;

/// What is at each path on two sides. A directory sorts before all that it holds.
pub type Changes = BTreeMap<PathBuf, [Option<Entry>; 2]>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    File {
        mode: u32,
        id: Id,
        size: u64,
        is_ignored: bool,
        inode: u64,
        /// Its ctime in nanoseconds, if any later change is sure to alter that. It spares reading it again.
        stamp: Option<i64>,
    },
    Dir {
        mode: u32,
        id: Id,
        is_ignored: bool,
    },
    Link(OsString),
    Gap(Gap),
}

/// Something of which there is no copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// It is left out by choice, and not because it is too large or unreadable.
    pub is_ignored: bool,
    pub identity: Identity,
    pub size: u64,
    pub modified: i64,
}

/// What a rename keeps. An inode alone may be given out again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    pub born: Option<i64>,
}

/// Whether a path is the same on two sides, apart from what a directory there holds.
pub fn is_same(one: &Option<Entry>, other: &Option<Entry>) -> bool {
    use Entry::*;
    match (one, other) {
        (Some(File { mode, id, .. }), Some(File { mode: its_mode, id: its_id, .. })) => {
            mode == its_mode && id == its_id
        }
        (Some(Dir { mode, .. }), Some(Dir { mode: its_mode, .. })) => mode == its_mode,
        _ => one == other,
    }
}

impl Entry {
    /// One whose content is not known yet.
    pub fn dir(mode: u32) -> Self {
        Self::Dir { mode, id: Id::default(), is_ignored: false }
    }

    pub fn file(mode: u32, id: Id, size: u64) -> Self {
        Self::File { mode, id, size, is_ignored: false, inode: 0, stamp: None }
    }

    /// Its tree, if it is a directory.
    pub fn below(&self) -> Option<Id> {
        if let Self::Dir { id, .. } = self { Some(*id) } else { None }
    }

    pub fn is_gap(&self) -> bool {
        matches!(self, Self::Gap(_))
    }

    pub fn is_ignored(&self) -> bool {
        matches!(
            self,
            Self::File { is_ignored: true, .. }
                | Self::Dir { is_ignored: true, .. }
                | Self::Gap(Gap { is_ignored: true, .. })
        )
    }
}
