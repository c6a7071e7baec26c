//! The inodes that the kernel knows. One is identified by its parent and its qid, so a directory
//! keeps its inode through a rename, and one seen at two places has two.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use fuser::INodeNo;
use ninep::{NodeRef, Qid, Stat};

pub(crate) struct Inode {
    pub parent: INodeNo,
    /// As last seen.
    pub stat: Stat,
    /// Only a directory keeps its node. A node may hold a fid, and files are many.
    pub node: Option<NodeRef>,
    pub unlinked: bool,
    pub opens: usize,
    lookups: u64,
    /// The kernel can hold an inode and forget its parent, as it does for a Landlock rule. The parent is
    /// kept here, or the child would come back under another number.
    children: usize,
}

/// A directory that the kernel knows, and the way to it.
pub(crate) struct KnownDir {
    pub parent: INodeNo,
    pub parent_node: NodeRef,
    pub name: String,
    pub node: Option<NodeRef>,
}

pub(crate) struct Inodes {
    all: HashMap<INodeNo, Inode>,
    by_key: HashMap<(INodeNo, Qid), INodeNo>,
    last: u64,
}

impl Inode {
    fn new(parent: INodeNo, stat: Stat, node: Option<NodeRef>) -> Self {
        Self { parent, stat, node, unlinked: false, opens: 0, lookups: 0, children: 0 }
    }
}

impl Inodes {
    pub fn new(root: NodeRef) -> Self {
        let root = Inode::new(INodeNo::ROOT, Stat::new("/", Qid::new(Qid::DIR, ()), 0o755), Some(root));
        Self { all: HashMap::from([(INodeNo::ROOT, root)]), by_key: HashMap::new(), last: INodeNo::ROOT.0 }
    }

    pub fn get(&mut self, ino: INodeNo) -> Option<&mut Inode> {
        self.all.get_mut(&ino)
    }

    /// Counts one more lookup of the entry that `stat` describes.
    pub fn remember(&mut self, parent: INodeNo, stat: &Stat, node: Option<NodeRef>) -> INodeNo {
        let ino = *self.by_key.entry((parent, stat.qid)).or_insert_with(|| {
            self.all.entry(parent).and_modify(|parent| parent.children += 1);
            self.last += 1;
            INodeNo(self.last)
        });
        let inode = self.all.entry(ino).or_insert_with(|| Inode::new(parent, Stat::default(), None));
        inode.lookups += 1;
        inode.stat = stat.clone();
        if stat.is_dir() && node.is_some() {
            inode.node = node;
        }
        ino
    }

    pub fn forget(&mut self, ino: INodeNo, lookups: u64) {
        let Some(inode) = self.all.get_mut(&ino).filter(|_| ino != INodeNo::ROOT) else { return };
        inode.lookups = inode.lookups.saturating_sub(lookups);
        self.prune(ino);
    }

    /// Drops `ino` if nothing needs it, and then likewise its parent.
    fn prune(&mut self, mut ino: INodeNo) {
        while let Entry::Occupied(entry) = self.all.entry(ino)
            && ino != INodeNo::ROOT
            && (entry.get().lookups, entry.get().children) == (0, 0)
        {
            let inode = entry.remove();
            if !inode.unlinked {
                self.by_key.remove(&(inode.parent, inode.stat.qid));
            }
            ino = inode.parent;
            self.all.entry(ino).and_modify(|parent| parent.children = parent.children.saturating_sub(1));
        }
    }

    pub fn directories(&self) -> Vec<KnownDir> {
        let known = |(ino, inode): (&INodeNo, &Inode)| {
            let parent = self.all.get(&inode.parent).filter(|_| *ino != INodeNo::ROOT)?;
            let parent_node = parent.node.clone().filter(|_| inode.stat.is_dir() && !inode.unlinked)?;
            Some(KnownDir {
                parent: inode.parent,
                parent_node,
                name: inode.stat.name.clone(),
                node: inode.node.clone(),
            })
        };
        self.all.iter().filter_map(known).collect()
    }

    pub fn find(&self, parent: INodeNo, qid: Qid) -> Option<INodeNo> {
        self.by_key.get(&(parent, qid)).copied()
    }

    /// Whatever next has this qid is another file.
    pub fn unlink(&mut self, parent: INodeNo, qid: Qid) {
        if let Some(inode) = self.by_key.remove(&(parent, qid)).and_then(|ino| self.all.get_mut(&ino)) {
            inode.unlinked = true;
            inode.node = None;
        }
    }

    /// A server may derive qids from paths, so a rename can change one.
    pub fn rename(&mut self, parent: INodeNo, old: Qid, new: Stat, node: NodeRef) {
        let Some(ino) = self.by_key.remove(&(parent, old)) else { return };
        self.unlink(parent, new.qid);
        self.by_key.insert((parent, new.qid), ino);
        if new.is_dir() && new.qid != old {
            self.drop_nodes_below(ino);
        }
        if let Some(inode) = self.all.get_mut(&ino) {
            inode.node = new.is_dir().then_some(node);
            inode.stat = new;
        }
    }

    fn drop_nodes_below(&mut self, top: INodeNo) {
        let mut level = vec![top];
        while !level.is_empty() {
            let children = self.all.iter_mut().filter(|(_, inode)| level.contains(&inode.parent));
            level = children.filter_map(|(ino, inode)| inode.node.take().map(|_| *ino)).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use ninep::{Directory, Row};

    use super::*;

    struct Bare;

    impl Directory for Bare {
        fn rows() -> &'static [Row<Self>] {
            &[]
        }

        fn name(&self) -> String {
            "/".into()
        }
    }

    #[test]
    fn a_held_inode_keeps_its_number_when_its_parent_is_forgotten() {
        let mut inodes = Inodes::new(std::sync::Arc::new(Bare).into_node());
        let look_up = |inodes: &mut Inodes| {
            let dir = |name| Stat::new(name, Qid::new(Qid::DIR, name), 0o755);
            let parent = inodes.remember(INodeNo::ROOT, &dir("parent"), None);
            let child = inodes.remember(parent, &dir("child"), None);
            inodes.forget(parent, 1);
            child
        };
        let child = look_up(&mut inodes);
        assert_eq!(look_up(&mut inodes), child);
        inodes.forget(child, 2);
        assert_eq!((inodes.all.len(), inodes.by_key.len()), (1, 0));
    }
}
