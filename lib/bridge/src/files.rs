//! Open files.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use fuser::{FileHandle, FopenFlags, INodeNo};
use ninep::{Access, Empty, Handle, Opened, Qid, Result};
use parking_lot::Mutex;

use crate::cache::TTL;
use crate::handles::Handles;
use crate::tree::Tree;

/// How long a close waits for the server to hear that a message is ending.
const WARNING_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct OpenFiles {
    pub tree: Tree,
    pub open: Handles<File>,
    /// A status is made afresh by each read from its start, so an open that one reader has finished with
    /// will do for the next. Someone who polls `state` then costs its server one message a time, not four.
    spares: Mutex<HashMap<INodeNo, Link>>,
}

pub(crate) struct File {
    pub qid: Qid,
    link: Mutex<Link>,
    written: AtomicBool,
}

/// An open on the server.
#[derive(Clone)]
struct Link {
    handle: Arc<dyn Handle>,
    /// For a status that is only read: when its name was looked up.
    found: Option<Instant>,
    /// It was another reader's, and this one has had no snapshot of its own yet.
    is_inherited: bool,
}

impl File {
    fn handle(&self) -> Arc<dyn Handle> {
        self.link.lock().handle.clone()
    }
}

impl OpenFiles {
    pub fn new(tree: Tree) -> Self {
        Self { tree, open: Handles::new(), spares: Mutex::default() }
    }

    /// For a file that has just been made.
    pub fn adopt(&self, ino: INodeNo, qid: Qid, handle: Opened) -> (FileHandle, FopenFlags) {
        self.admit(ino, qid, Link { handle: handle.into(), found: None, is_inherited: false })
    }

    /// Nothing goes through the page cache: content changes behind the kernel's back.
    fn admit(&self, ino: INodeNo, qid: Qid, link: Link) -> (FileHandle, FopenFlags) {
        if let Some(inode) = self.tree.inodes.lock().get(ino) {
            inode.opens += 1;
        }
        let id = self.open.reserve();
        let mut flags = FopenFlags::FOPEN_DIRECT_IO;
        flags.set(FopenFlags::FOPEN_STREAM, qid.is(Qid::STREAM));
        flags.set(FopenFlags::FOPEN_NOFLUSH, !qid.is(Qid::MESSAGE));
        self.open.set(id, File { qid, link: Mutex::new(link), written: false.into() });
        (id, flags)
    }

    pub async fn open(self: Arc<Self>, ino: INodeNo, flags: i32) -> Result<(FileHandle, FopenFlags)> {
        let spare = (Access::of_flags(flags) == Access::READ).then(|| self.spares.lock().remove(&ino));
        let (qid, link) = match spare.flatten().filter(|link| self.is_fresh(link)) {
            Some(link) => (Qid { kind: Qid::STATUS, path: 0 }, Link { is_inherited: true, ..link }),
            None => Box::pin(self.clone().link(ino, flags)).await?,
        };
        Ok(self.admit(ino, qid, link))
    }

    fn is_fresh(&self, link: &Link) -> bool {
        link.found.is_some_and(|found| self.tree.cache.still_holds(found))
    }

    async fn link(self: Arc<Self>, ino: INodeNo, flags: i32) -> Result<(Qid, Link)> {
        let asked = Instant::now();
        let access = Access::of_flags(flags);
        let node = self.tree.node(ino).await?;
        let qid = node.qid();
        let handle = if Access::only_peeks(flags, qid) { Box::new(Empty) } else { node.open(access).await? };
        let found = (qid.kind == Qid::STATUS && access == Access::READ).then_some(asked);
        if found.is_some() {
            tokio::spawn(self.drop_spare(ino));
        }
        Ok((qid, Link { handle: handle.into(), found, is_inherited: false }))
    }

    async fn drop_spare(self: Arc<Self>, ino: INodeNo) {
        tokio::time::sleep(TTL).await;
        self.spares.lock().remove(&ino);
    }

    pub async fn read(
        self: Arc<Self>,
        ino: INodeNo,
        file: Arc<File>,
        offset: u64,
        count: usize,
    ) -> Result<Bytes> {
        let link = file.link.lock().clone();
        if !link.is_inherited {
            return link.handle.read(offset, count).await;
        }
        if offset == 0
            && let Ok(data) = link.handle.read(0, count).await
        {
            file.link.lock().is_inherited = false;
            return Ok(data);
        }
        // Its snapshot is the last reader's, or its server may have been restarted.
        let (_, link) = Box::pin(self.link(ino, libc::O_RDONLY)).await?;
        *file.link.lock() = link;
        file.handle().read(offset, count).await
    }

    pub async fn write(
        &self,
        ino: INodeNo,
        id: FileHandle,
        offset: u64,
        data: Bytes,
        flags: i32,
    ) -> Result<()> {
        let file = self.open.get(id)?;
        file.written.store(true, Relaxed);
        // The kernel appends at the size that it last saw.
        let appends = !file.qid.is(Qid::MESSAGE | Qid::STREAM) && flags & libc::O_APPEND != 0;
        let offset = if appends { self.tree.stat(ino).await?.length } else { offset };
        let end = offset.saturating_add(data.len() as u64);
        let outcome = file.handle().write(offset, data).await;
        if let Some(inode) = self.tree.inodes.lock().get(ino).filter(|_| outcome.is_ok()) {
            inode.stat.length = inode.stat.length.max(end);
        }
        // A command may have renamed or removed a directory, and a refusal may have undone one.
        if !file.qid.is(Qid::MESSAGE) {
            self.tree.cache.clone().expire().await;
        }
        outcome
    }

    /// The release that ends a message comes after `close` has returned, so warn the server of it.
    pub async fn flush(&self, id: FileHandle) -> Result<()> {
        let file = self.open.get(id)?;
        if file.qid.is(Qid::MESSAGE) && file.written.load(Relaxed) {
            // No signal can end this wait, and any refusal has been seen at a write.
            tokio::time::timeout(WARNING_WAIT, file.handle().write(0, Bytes::new())).await.ok();
        }
        Ok(())
    }

    pub async fn release(self: Arc<Self>, ino: INodeNo, id: FileHandle) {
        let Some(file) = self.open.remove(id) else { return };
        if let Some(inode) = self.tree.inodes.lock().get(ino) {
            inode.opens = inode.opens.saturating_sub(1);
        }
        let link = file.link.lock().clone();
        if self.is_fresh(&link) {
            self.spares.lock().insert(ino, link);
        } else {
            link.handle.close().await.ok();
        }
    }
}
