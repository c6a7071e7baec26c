//! Names: from inodes to nodes, and from stats to what the kernel is told.

use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use fuser::{FileAttr, FileType, INodeNo};
use ninep::{Change, Error, NodeRef, Qid, Result, Stat};
use nix::unistd::{getegid, geteuid};
use parking_lot::Mutex;

use crate::cache::{Cache, TTL};
use crate::inodes::Inodes;

pub(crate) struct Tree {
    pub inodes: Arc<Mutex<Inodes>>,
    pub cache: Arc<Cache>,
    owner: (u32, u32),
}

/// A name's attributes, and how long the kernel may keep each.
pub(crate) struct Entry {
    pub attr: FileAttr,
    pub attr_ttl: Duration,
    pub name_ttl: Duration,
}

/// Makes the kernel look the path up afresh and try again.
fn stale() -> Error {
    Error::new(libc::ESTALE, "")
}

impl Tree {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { inodes: cache.inodes.clone(), cache, owner: (geteuid().as_raw(), getegid().as_raw()) }
    }

    /// A file is found by its name each time, so the kernel's memory of that name cannot mislead.
    pub async fn node(&self, ino: INodeNo) -> Result<NodeRef> {
        let (parent, name, is_dir) = match self.inodes.lock().get(ino) {
            Some(inode) if inode.unlinked => return Err(Error::not_found("")),
            Some(inode) => match &inode.node {
                Some(node) => return Ok(node.clone()),
                None => (inode.parent, inode.stat.name.clone(), inode.stat.is_dir()),
            },
            None => return Err(stale()),
        };
        let node = match Box::pin(self.node(parent)).await?.walk(&name).await {
            Ok(node) if node.qid().is(Qid::DIR) == is_dir => node,
            Err(error) if error.errno != libc::ENOENT => return Err(error),
            _ => return Err(stale()),
        };
        if is_dir && let Some(inode) = self.inodes.lock().get(ino) {
            inode.node = Some(node.clone());
        }
        Ok(node)
    }

    /// A file that is gone but still open keeps its last attributes.
    pub async fn stat(&self, ino: INodeNo) -> Result<Stat> {
        let found = async { self.node(ino).await?.stat().await }.await;
        let mut inodes = self.inodes.lock();
        let inode = inodes.get(ino).ok_or_else(stale)?;
        match found {
            Ok(Stat { mode, length, mtime, .. }) => {
                inode.stat.mode = mode;
                inode.stat.length = length;
                inode.stat.mtime = mtime;
            }
            Err(error) if inode.opens > 0 && matches!(error.errno, libc::ENOENT | libc::ESTALE) => {}
            Err(error) => return Err(error),
        }
        Ok(inode.stat.clone())
    }

    pub async fn attributes(&self, ino: INodeNo) -> Result<(Duration, FileAttr)> {
        let stat = self.stat(ino).await?;
        Ok((if stat.is_dir() { TTL } else { Duration::ZERO }, self.attr(ino, &stat)))
    }

    pub fn attr(&self, ino: INodeNo, stat: &Stat) -> FileAttr {
        let time = UNIX_EPOCH + Duration::from_secs(stat.mtime.into());
        let size = stat.length.min(i64::MAX as u64);
        FileAttr {
            ino,
            size,
            blocks: size.div_ceil(512),
            atime: time,
            mtime: time,
            ctime: time,
            crtime: time,
            kind: if stat.is_dir() { FileType::Directory } else { FileType::RegularFile },
            perm: (stat.mode & 0o777) as u16,
            // For a directory, 1 tells find(1) that the number of subdirectories is unknown.
            nlink: 1,
            uid: self.owner.0,
            gid: self.owner.1,
            rdev: 0,
            flags: 0,
            blksize: 4096,
        }
    }

    /// Counts a lookup, which the kernel will give back.
    pub fn entry(&self, parent: INodeNo, stat: &Stat, node: Option<NodeRef>, asked: Instant) -> Entry {
        let ino = self.inodes.lock().remember(parent, stat, node);
        let (attr_ttl, name_ttl) = if stat.is_dir() {
            let ttl = self.cache.grant(parent, &stat.name, asked);
            (ttl, ttl)
        } else {
            (Duration::ZERO, TTL.saturating_sub(asked.elapsed()))
        };
        Entry { attr: self.attr(ino, stat), attr_ttl, name_ttl }
    }

    pub async fn enter(&self, parent: INodeNo, name: &str, node: NodeRef, asked: Instant) -> Result<Entry> {
        let stat = named(&node, name).await?;
        Ok(self.entry(parent, &stat, Some(node), asked))
    }

    pub async fn qid_of(&self, parent: INodeNo, name: &str) -> Result<Qid> {
        Ok(self.node(parent).await?.walk(name).await?.qid())
    }

    pub async fn remove(&self, parent: INodeNo, name: &str) -> Result<()> {
        let node = self.node(parent).await?.walk(name).await?;
        let qid = node.qid();
        node.remove().await?;
        self.inodes.lock().unlink(parent, qid);
        self.expire_after(qid);
        Ok(())
    }

    pub async fn rename(&self, parent: INodeNo, old: &str, new: &str, may_replace: bool) -> Result<()> {
        let dir = self.node(parent).await?;
        let node = dir.clone().walk(old).await?;
        let replaced = dir.clone().walk(new).await.ok().map(|node| node.qid());
        if replaced.is_some() && !may_replace {
            return Err(Error::exists(new));
        }
        let qid = node.qid();
        node.change(Change { name: Some(new.to_owned()), ..Change::default() }).await?;
        if let Some(replaced) = replaced.filter(|replaced| *replaced != qid) {
            self.inodes.lock().unlink(parent, replaced);
        }
        // The rename has happened, even if the file has gone again since.
        if let Ok(node) = dir.walk(new).await
            && let Ok(stat) = named(&node, new).await
        {
            self.inodes.lock().rename(parent, qid, stat, node);
        }
        self.expire_after(qid);
        Ok(())
    }

    /// A directory that was moved or removed may also be known under another path.
    fn expire_after(&self, changed: Qid) {
        if changed.is(Qid::DIR) {
            self.cache.clone().expire_soon();
        }
    }
}

/// The stat of `node`, under the name and qid by which it was reached.
async fn named(node: &NodeRef, name: &str) -> Result<Stat> {
    Ok(Stat { name: name.to_owned(), qid: node.qid(), ..node.stat().await? })
}
