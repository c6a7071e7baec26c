//! Open directories.

use std::time::{Duration, Instant};

use fuser::{Generation, INodeNo, ReplyDirectoryPlus};
use ninep::{Qid, Result, Stat};

use crate::tree::{Entry, Tree};

/// A directory as it was when its reader began, so that each name comes once.
pub(crate) struct Listing {
    dir: INodeNo,
    asked: Instant,
    entries: Vec<Stat>,
}

impl Listing {
    /// One name that cannot be a file's would make the kernel refuse the whole listing.
    pub async fn of(tree: &Tree, dir: INodeNo) -> Result<Self> {
        let asked = Instant::now();
        let mut entries = tree.node(dir).await?.list().await?;
        entries.retain(|Stat { name, .. }| {
            !matches!(name.as_str(), "" | "." | "..") && !name.contains(['/', '\0']) && name.len() <= 1024
        });
        Ok(Self { dir, asked, entries })
    }

    /// Adds as many entries as fit, after the first `offset`.
    pub fn fill(&self, tree: &Tree, offset: usize, reply: &mut ReplyDirectoryPlus) {
        let mut overflows = |next, name: &str, Entry { attr, attr_ttl, name_ttl }: &Entry| {
            reply.add_with_ttls(attr.ino, next, name, attr_ttl, name_ttl, attr, Generation(0))
        };
        let parent = tree.inodes.lock().get(self.dir).map_or(self.dir, |inode| inode.parent);
        for (next, name, ino) in [(1, ".", self.dir), (2, "..", parent)].into_iter().skip(offset) {
            let attr = tree.attr(ino, &Stat::new(name, Qid::new(Qid::DIR, ()), 0o755));
            if overflows(next, name, &Entry { attr, attr_ttl: Duration::ZERO, name_ttl: Duration::ZERO }) {
                return;
            }
        }
        for (index, stat) in self.entries.iter().enumerate().skip(offset.saturating_sub(2)) {
            let entry = tree.entry(self.dir, stat, None, self.asked);
            if overflows(index as u64 + 3, &stat.name, &entry) {
                return tree.inodes.lock().forget(entry.attr.ino, 1);
            }
        }
    }
}
