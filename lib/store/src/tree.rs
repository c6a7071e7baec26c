//! Directories as objects: reading them, comparing two, and making one from another.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::objects::{DAMAGED, Id, Objects};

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

impl Objects {
    /// The default id is an empty tree's.
    pub fn tree(&self, id: Id) -> Result<Arc<Tree>> {
        if id == Id::default() {
            return Ok(Arc::default());
        }
        if let Some(tree) = self.trees.lock().get(&id) {
            return Ok(tree.clone());
        }
        let tree: Arc<Tree> = Arc::new(postcard::from_bytes(&self.read(&id)?).context(DAMAGED)?);
        self.trees.lock().insert(id, tree.clone());
        Ok(tree)
    }

    pub fn add_tree(&self, tree: &Tree) -> Result<Id> {
        if tree.is_empty() { Ok(Id::default()) } else { Ok(self.add(&postcard::to_stdvec(tree)?)?) }
    }

    pub fn entry(&self, root: Id, path: &Path) -> Result<Option<Entry>> {
        let mut entry = Some(Entry::Dir { mode: 0o755, id: root, is_ignored: false });
        for name in path {
            let Some(dir) = entry.and_then(|it| it.below()) else { return Ok(None) };
            entry = self.tree(dir)?.get(name).cloned();
        }
        Ok(entry)
    }

    /// Nothing is known of what a gap holds, so nothing below one counts as changed.
    pub fn changes(&self, old: Id, new: Id) -> Result<Changes> {
        let mut changes = Changes::new();
        let mut waiting = vec![(PathBuf::new(), old, new)];
        while let Some((dir, old, new)) = waiting.pop() {
            if old == new {
                continue;
            }
            let trees = [self.tree(old)?, self.tree(new)?];
            for name in BTreeSet::from_iter(trees.iter().flat_map(|tree| tree.keys())) {
                let sides = trees.each_ref().map(|tree| tree.get(name).cloned());
                let [old, new] =
                    sides.each_ref().map(|it| it.as_ref().and_then(Entry::below).unwrap_or_default());
                if old != new && !sides.iter().flatten().any(Entry::is_gap) {
                    waiting.push((dir.join(name), old, new));
                }
                if !is_same(&sides[0], &sides[1]) {
                    changes.insert(dir.join(name), sides);
                }
            }
        }
        Ok(changes)
    }

    /// `root` with these paths set. A directory keeps what it held, and is removed only once it is empty.
    pub fn edit(&self, root: Id, edits: &BTreeMap<PathBuf, Option<Entry>>) -> Result<Id> {
        self.edit_below(root, &Vec::from_iter(edits.iter().map(|(path, entry)| (path.as_path(), entry))))
    }

    fn edit_below(&self, root: Id, edits: &[(&Path, &Option<Entry>)]) -> Result<Id> {
        if edits.is_empty() {
            return Ok(root);
        }
        let mut tree = Tree::clone(&*self.tree(root)?);
        for group in edits.chunk_by(|a, b| a.0.iter().next() == b.0.iter().next()) {
            let name = group[0].0.iter().next().unwrap_or_default();
            let is_set = group[0].0 == name;
            let inner = group[usize::from(is_set)..]
                .iter()
                .filter_map(|(path, it)| Some((path.strip_prefix(name).ok()?, *it)));
            let old = tree.remove(name);
            let id = self.edit_below(
                old.as_ref().and_then(Entry::below).unwrap_or_default(),
                &Vec::from_iter(inner),
            )?;
            let entry = match if is_set { group[0].1.clone() } else { old.clone() } {
                None if id != Id::default() => {
                    old.filter(|it| it.below().is_some()).or(Some(Entry::dir(0o755)))
                }
                entry => entry,
            };
            tree.extend(entry.map(|entry| match entry {
                Entry::Dir { mode, is_ignored, .. } => (name.to_owned(), Entry::Dir { mode, id, is_ignored }),
                entry => (name.to_owned(), entry),
            }));
        }
        self.add_tree(&tree)
    }
}
