//! The inodes that the kernel knows. One is identified by its parent and its qid, so a directory
//! keeps its inode through a rename, and one seen at two places has two.

use std::collections::HashMap;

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
}

pub(crate) struct Inodes {
    all: HashMap<INodeNo, Inode>,
    by_key: HashMap<(INodeNo, Qid), INodeNo>,
    last: u64,
}

impl Inode {
    fn new(parent: INodeNo, stat: Stat, node: Option<NodeRef>) -> Self {
        Self { parent, stat, node, unlinked: false, opens: 0, lookups: 0 }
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
        if inode.lookups == 0 {
            if !inode.unlinked {
                self.by_key.remove(&(inode.parent, inode.stat.qid));
            }
            self.all.remove(&ino);
        }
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
