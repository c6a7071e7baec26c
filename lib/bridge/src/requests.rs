//! The kernel's requests, one method each.

use std::ffi::OsStr;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use fuser::asynchronous::{
    AsyncFilesystem, AttrResponse, DirEntPlusList, DirEntPlusListBuilder, EntryResponse, OpenResponse,
    ReadResponse, RequestContext, Result, SetAttr, WriteData,
};
use fuser::{
    AccessFlags, Errno, FileHandle, FopenFlags, Forget, Generation, INodeNo, InitFlags, KernelConfig,
    LockOwner, Mode, OpenFlags, Owner, RenameFlags, TimeOrNow, WriteFlags,
};
use ninep::{Access, Change, Empty, Error, Opened, Qid, Stat};
use tokio::time::timeout;

use crate::cache::Cache;
use crate::files::{File, Handles, Listing};
use crate::tree::Tree;

/// How long a request may go on after a signal. Any signal interrupts, even a shell's SIGCHLD, and
/// few programs expect EINTR from `stat` or `open`.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Bridge {
    tree: Tree,
    files: Handles<File>,
    listings: Handles<Listing>,
}

fn errno(error: Error) -> Errno {
    Errno::from_i32(error.errno)
}

/// Every wait goes through here or `interruptible`: any other would outlast `kill -9`.
async fn answer<T>(context: &RequestContext, work: impl Future<Output = ninep::Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    match context.interruptible(&mut work).await {
        Ok(outcome) => outcome.map_err(errno),
        Err(interrupted) => timeout(GRACE, work).await.map_err(|_| interrupted)?.map_err(errno),
    }
}

fn utf8(name: &OsStr) -> ninep::Result<&str> {
    name.to_str().ok_or_else(|| Error::invalid("a name must be UTF-8"))
}

fn permissions(mode: Mode) -> u32 {
    u32::from(mode.bits()) & 0o777
}

fn seconds(time: TimeOrNow) -> u32 {
    let time = match time {
        TimeOrNow::SpecificTime(time) => time,
        TimeOrNow::Now => SystemTime::now(),
    };
    // To 9P, the very last second means "leave it alone".
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs().min(u64::from(u32::MAX - 1)) as u32)
}

impl Bridge {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { tree: Tree::new(cache), files: Handles::new(), listings: Handles::new() }
    }

    fn opened(&self, ino: INodeNo, qid: Qid, handle: Opened) -> OpenResponse {
        if let Some(inode) = self.tree.inodes.lock().get(ino) {
            inode.opens += 1;
        }
        let file = File { handle, qid, written: false.into() };
        let (id, flags) = (self.files.reserve(), file.flags());
        self.files.set(id, file);
        OpenResponse::new(id, flags)
    }
}

impl AsyncFilesystem for Bridge {
    async fn init(&self, config: &mut KernelConfig) -> io::Result<()> {
        let needed =
            InitFlags::FUSE_ATOMIC_O_TRUNC | InitFlags::FUSE_PARALLEL_DIROPS | InitFlags::FUSE_DO_READDIRPLUS;
        let lacking = |flags| io::Error::other(format!("this kernel's FUSE lacks {flags:?}"));
        config.add_capabilities(needed).map_err(lacking)?;
        if config.capabilities().contains(InitFlags::FUSE_HAS_EXPIRE_ONLY) {
            self.tree.cache.enable();
        }
        // A release is a background request, and one that queues delays a message.
        let _ = config.set_max_background(u16::MAX);
        Ok(())
    }

    async fn lookup(&self, context: &RequestContext, parent: INodeNo, name: &OsStr) -> Result<EntryResponse> {
        let name = name.to_str().ok_or(Errno::ENOENT)?;
        let (asked, _lookup) = (Instant::now(), self.tree.cache.looking_in(parent));
        answer(context, async {
            let node = self.tree.node(parent).await?.walk(name).await?;
            Ok(self.tree.enter(parent, name, node, asked).await?.1)
        })
        .await
    }

    async fn forget(&self, forgets: &[Forget]) {
        let mut inodes = self.tree.inodes.lock();
        forgets.iter().for_each(|forget| inodes.forget(forget.ino(), forget.nlookup()));
    }

    async fn getattr(
        &self,
        context: &RequestContext,
        ino: INodeNo,
        _: Option<FileHandle>,
    ) -> Result<AttrResponse> {
        answer(context, self.tree.attributes(ino)).await
    }

    async fn setattr(
        &self,
        context: &RequestContext,
        ino: INodeNo,
        set: SetAttr,
        _: Option<FileHandle>,
        _: bool,
    ) -> Result<AttrResponse> {
        let (mode, mtime) = (set.mode.map(permissions), set.mtime.map(seconds));
        let change = Change { name: None, mode, length: set.size, mtime };
        answer(context, async {
            if change != Change::default() {
                self.tree.node(ino).await?.change(change).await?;
            }
            self.tree.attributes(ino).await
        })
        .await
    }

    /// Says yes to reading and writing, or `rm -r` would ask about each read-only file. Open decides.
    async fn access(&self, context: &RequestContext, ino: INodeNo, mask: AccessFlags) -> Result<()> {
        let stat = answer(context, self.tree.stat(ino)).await?;
        let runs = stat.is_dir() || stat.mode & 0o111 != 0;
        if mask.contains(AccessFlags::X_OK) && !runs { Err(Errno::EACCES) } else { Ok(()) }
    }

    async fn mkdir(
        &self,
        context: &RequestContext,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        _: Owner,
    ) -> Result<EntryResponse> {
        answer(context, async {
            let (name, asked) = (utf8(name)?, Instant::now());
            let node = self.tree.node(parent).await?.mkdir(name, permissions(mode)).await?;
            Ok(self.tree.enter(parent, name, node, asked).await?.1)
        })
        .await
    }

    async fn create(
        &self,
        context: &RequestContext,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        _: Mode,
        flags: OpenFlags,
        _: bool,
        _: Owner,
    ) -> Result<(EntryResponse, OpenResponse)> {
        answer(context, async {
            let (name, asked) = (utf8(name)?, Instant::now());
            let dir = self.tree.node(parent).await?;
            let (node, handle) = dir.create(name, permissions(mode), Access::of_flags(flags.0)).await?;
            let qid = node.qid();
            let (ino, entry) = self.tree.enter(parent, name, node, asked).await?;
            Ok((entry, self.opened(ino, qid, handle)))
        })
        .await
    }

    async fn unlink(&self, context: &RequestContext, parent: INodeNo, name: &OsStr) -> Result<()> {
        answer(context, async { self.tree.remove(parent, utf8(name)?).await }).await
    }

    async fn rmdir(&self, context: &RequestContext, parent: INodeNo, name: &OsStr) -> Result<()> {
        self.unlink(context, parent, name).await
    }

    async fn rename(
        &self,
        context: &RequestContext,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
    ) -> Result<()> {
        if !RenameFlags::RENAME_NOREPLACE.contains(flags) {
            return Err(Errno::EINVAL);
        }
        // 9P renames only within a directory. On EXDEV, mv removes the target, copies and removes the
        // source, which would destroy a file that the namespace shows at both places.
        if parent != new_parent {
            let qid =
                async |dir, name| self.tree.node(dir).await?.walk(utf8(name)?).await.map(|node| node.qid());
            let is_same =
                async { Ok(Some(qid(parent, name).await?) == qid(new_parent, new_name).await.ok()) };
            return Err(if answer(context, is_same).await? { Errno::EINVAL } else { Errno::EXDEV });
        }
        let rename = async { self.tree.rename(parent, utf8(name)?, utf8(new_name)?, flags.is_empty()).await };
        answer(context, rename).await
    }

    async fn open(
        &self,
        context: &RequestContext,
        ino: INodeNo,
        flags: OpenFlags,
        _: bool,
    ) -> Result<OpenResponse> {
        answer(context, async {
            let node = self.tree.node(ino).await?;
            let qid = node.qid();
            let handle = if Access::only_peeks(flags.0, qid) {
                Box::new(Empty)
            } else {
                node.open(Access::of_flags(flags.0)).await?
            };
            Ok(self.opened(ino, qid, handle))
        })
        .await
    }

    async fn read(
        &self,
        context: &RequestContext,
        _: INodeNo,
        id: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
    ) -> Result<ReadResponse> {
        let file = self.files.get(id).map_err(errno)?;
        let read = file.handle.read(offset, size as usize);
        let data = if file.qid.is(Qid::STREAM) {
            context.interruptible(read).await?.map_err(errno)?
        } else {
            answer(context, read).await?
        };
        Ok(ReadResponse::new(data))
    }

    async fn write(
        &self,
        context: &RequestContext,
        ino: INodeNo,
        id: FileHandle,
        offset: u64,
        data: WriteData,
        _: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
    ) -> Result<u32> {
        let file = self.files.get(id).map_err(errno)?;
        file.written.store(true, Ordering::Relaxed);
        let outcome = answer(context, async {
            // The kernel appends at the size that it last saw.
            let appends = file.is_plain() && flags.0 & libc::O_APPEND != 0;
            let offset = if appends { self.tree.stat(ino).await?.length } else { offset };
            file.handle.write(offset, Bytes::copy_from_slice(&data)).await?;
            if let Some(inode) = self.tree.inodes.lock().get(ino) {
                inode.stat.length = inode.stat.length.max(offset.saturating_add(data.len() as u64));
            }
            Ok(data.len() as u32)
        })
        .await;
        // A command may have renamed or removed a directory, and a refusal may have undone one.
        if !file.qid.is(Qid::MESSAGE) {
            self.tree.cache.clone().expire().await;
        }
        outcome
    }

    /// The release that ends a message comes after `close` has returned, so warn the server of it.
    async fn flush(&self, _: &RequestContext, _: INodeNo, id: FileHandle, _: LockOwner) -> Result<()> {
        let file = self.files.get(id).map_err(errno)?;
        if file.qid.is(Qid::MESSAGE) && file.written.load(Ordering::Relaxed) {
            // No signal can end this wait, and any refusal has been seen at a write.
            let _ = timeout(GRACE, file.handle.write(0, Bytes::new())).await;
        }
        Ok(())
    }

    async fn release(
        &self,
        ino: INodeNo,
        id: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
    ) -> Result<()> {
        let file = self.files.remove(id).ok_or(Errno::EBADF)?;
        if let Some(inode) = self.tree.inodes.lock().get(ino) {
            inode.opens = inode.opens.saturating_sub(1);
        }
        // Nobody hears the outcome, and a stalled server must not use up the kernel's background slots.
        tokio::spawn(async move { file.handle.close().await });
        Ok(())
    }

    async fn opendir(&self, _: &RequestContext, _: INodeNo, _: OpenFlags) -> Result<OpenResponse> {
        Ok(OpenResponse::new(self.listings.reserve(), FopenFlags::empty()))
    }

    async fn readdirplus(
        &self,
        context: &RequestContext,
        dir: INodeNo,
        id: FileHandle,
        offset: u64,
        mut reply: DirEntPlusListBuilder,
    ) -> Result<DirEntPlusList> {
        if offset == 0 || self.listings.get(id).is_err() {
            let asked = Instant::now();
            let entries = answer(context, async { self.tree.node(dir).await?.list().await }).await?;
            self.listings.set(id, Listing::new(asked, entries));
        }
        let listing = self.listings.get(id).map_err(errno)?;
        let parent = self.tree.inodes.lock().get(dir).map_or(dir, |inode| inode.parent);
        let offset = offset as usize;
        for (next, name, ino) in [(1, ".", dir), (2, "..", parent)].into_iter().skip(offset) {
            let attr = self.tree.attr(ino, &Stat::new(name, Qid::new(Qid::DIR, ()), 0o755));
            let entry = EntryResponse::new(Duration::ZERO, Duration::ZERO, attr, Generation(0));
            if reply.add(next, name, &entry).is_err() {
                return Ok(reply.build());
            }
        }
        for (next, stat) in (3..).zip(&listing.entries).skip(offset.saturating_sub(2)) {
            let (ino, entry) = self.tree.entry(dir, stat, None, listing.asked);
            if reply.add(next, &stat.name, &entry).is_err() {
                self.tree.inodes.lock().forget(ino, 1);
                break;
            }
        }
        Ok(reply.build())
    }

    async fn releasedir(&self, _: INodeNo, id: FileHandle, _: OpenFlags) -> Result<()> {
        self.listings.remove(id);
        Ok(())
    }
}
