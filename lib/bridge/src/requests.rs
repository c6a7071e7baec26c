//! The kernel's requests, one method each.

use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileHandle, Filesystem, FopenFlags, INodeNo, InitFlags, KernelConfig,
    LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, Request, RequestId, TimeOrNow, WriteFlags,
};
use ninep::{Access, Change, Error, Qid, Result};
use tokio::runtime::Handle;

use crate::cache::Cache;
use crate::files::OpenFiles;
use crate::handles::Handles;
use crate::listing::Listing;
use crate::removals::Removals;
use crate::replies::Reply;
use crate::tasks::Tasks;
use crate::tree::Tree;

/// How long a request may go on after a signal. Any signal interrupts, even a shell's SIGCHLD, and
/// few programs expect EINTR from `stat` or `open`.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Bridge {
    files: Arc<OpenFiles>,
    listings: Arc<Handles<Listing>>,
    removals: Arc<Removals>,
    tasks: Tasks,
}

fn utf8(name: OsString) -> Result<String> {
    name.into_string().map_err(|_| Error::invalid("a name must be UTF-8"))
}

fn seconds(time: TimeOrNow) -> u32 {
    ninep::seconds(match time {
        TimeOrNow::SpecificTime(time) => time,
        TimeOrNow::Now => SystemTime::now(),
    })
}

impl Bridge {
    pub fn new(cache: Arc<Cache>, runtime: Handle) -> Self {
        let files = Arc::new(OpenFiles::new(Tree::new(cache)));
        Self {
            files,
            listings: Arc::new(Handles::new()),
            removals: Arc::default(),
            tasks: Tasks::new(runtime),
        }
    }

    fn answer<R: Reply, F>(&self, request: &Request, reply: R, work: impl FnOnce(Arc<OpenFiles>) -> F)
    where
        F: Future<Output = Result<R::Value>> + Send + 'static,
    {
        self.tasks
            .answer(request.request_id(), GRACE, work(self.files.clone()), |outcome| reply.send(outcome));
    }
}

impl Filesystem for Bridge {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let needed =
            InitFlags::FUSE_ATOMIC_O_TRUNC | InitFlags::FUSE_PARALLEL_DIROPS | InitFlags::FUSE_DO_READDIRPLUS;
        let lacking = |flags| io::Error::other(format!("this kernel's FUSE lacks {flags:?}"));
        config.add_capabilities(needed).map_err(lacking)?;
        if config.capabilities().contains(InitFlags::FUSE_HAS_EXPIRE_ONLY) {
            self.files.tree.cache.enable();
        }
        // A release is a background request, and one that queues delays a message.
        let _ = config.set_max_background(u16::MAX);
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        self.tasks.interrupt(request);
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let Ok(name) = utf8(name.into()) else { return reply.error(Errno::ENOENT) };
        if self.removals.hides(request.pid(), parent, &name) {
            return reply.error(Errno::ENOENT);
        }
        self.answer(request, reply, |files| async move {
            let asked = Instant::now();
            let _lookup = files.tree.cache.looking_in(parent);
            let node = files.tree.node(parent).await?.walk(&name).await?;
            files.tree.enter(parent, &name, node, asked).await
        });
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.files.tree.inodes.lock().forget(ino, lookups);
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.answer(request, reply, |files| async move { files.tree.attributes(ino).await });
    }

    fn setattr(
        &self,
        request: &Request,
        ino: INodeNo,
        mode: Option<u32>,
        _uid: Option<u32>,
        _gid: Option<u32>,
        length: Option<u64>,
        _atime: Option<TimeOrNow>,
        mtime: Option<TimeOrNow>,
        _ctime: Option<SystemTime>,
        _: Option<FileHandle>,
        _crtime: Option<SystemTime>,
        _chgtime: Option<SystemTime>,
        _bkuptime: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _kill_suid_gid: bool,
        reply: ReplyAttr,
    ) {
        let change =
            Change { name: None, mode: mode.map(|mode| mode & 0o777), length, mtime: mtime.map(seconds) };
        self.answer(request, reply, |files| async move {
            if change != Change::default() {
                files.tree.node(ino).await?.change(change).await?;
            }
            files.tree.attributes(ino).await
        });
    }

    /// Says yes to reading and writing, or `rm -r` would ask about each read-only file. Open decides.
    fn access(&self, request: &Request, ino: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        self.answer(request, reply, |files| async move {
            let stat = files.tree.stat(ino).await?;
            let runs = stat.is_dir() || stat.mode & 0o111 != 0;
            if mask.contains(AccessFlags::X_OK) && !runs { Err(Error::new(libc::EACCES, "")) } else { Ok(()) }
        });
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let name = utf8(name.into());
        self.answer(request, reply, |files| async move {
            let name = name?;
            let asked = Instant::now();
            let node = files.tree.node(parent).await?.mkdir(&name, mode & 0o777).await?;
            files.tree.enter(parent, &name, node, asked).await
        });
    }

    fn create(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        flags: i32,
        _kill_suid_gid: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let name = utf8(name.into());
        let replaces = name.as_ref().is_ok_and(|name| self.removals.take(request.pid(), parent, name));
        self.answer(request, reply, |files| async move {
            let name = name?;
            let asked = Instant::now();
            let dir = files.tree.node(parent).await?;
            let access = Access::of_flags(flags);
            let (node, handle) = match dir.clone().create(&name, mode & 0o777, access).await {
                Err(error) if replaces && matches!(error.errno, libc::EEXIST | libc::EACCES) => {
                    let node = dir.walk(&name).await.map_err(|_| error)?;
                    (node.clone(), node.open(Access { truncate: true, ..access }).await?)
                }
                created => created?,
            };
            let qid = node.qid();
            let entry = files.tree.enter(parent, &name, node, asked).await?;
            let opened = files.adopt(entry.attr.ino, qid, handle);
            Ok((entry, opened))
        });
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = utf8(name.into());
        let removals = self.removals.clone();
        let thread = request.pid();
        self.answer(request, reply, |files| async move {
            let name = name?;
            files.tree.remove(parent, &name).await?;
            removals.note(thread, parent, name);
            Ok(())
        });
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = utf8(name.into());
        self.answer(request, reply, |files| async move { files.tree.remove(parent, &name?).await });
    }

    fn rename(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        if !RenameFlags::RENAME_NOREPLACE.contains(flags) {
            return reply.error(Errno::EINVAL);
        }
        let old = utf8(name.into());
        let new = utf8(new_name.into());
        self.answer(request, reply, |files| async move {
            if parent == new_parent {
                return files.tree.rename(parent, &old?, &new?, flags.is_empty()).await;
            }
            // 9P renames only within a directory. On EXDEV, mv removes the target, copies and removes the
            // source, which would destroy a file that the namespace shows at both places.
            let source = files.tree.qid_of(parent, &old?).await?;
            let is_same = files.tree.qid_of(new_parent, &new?).await == Ok(source);
            Err(Error::new(if is_same { libc::EINVAL } else { libc::EXDEV }, ""))
        });
    }

    fn open(&self, request: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        self.answer(request, reply, |files| files.open(ino, flags.0));
    }

    fn read(
        &self,
        request: &Request,
        ino: INodeNo,
        id: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let Ok(file) = self.files.open.get(id) else { return reply.error(Errno::EBADF) };
        let grace = if file.qid.is(Qid::STREAM) { Duration::ZERO } else { GRACE };
        let read = self.files.clone().read(ino, file, offset, size as usize);
        self.tasks.answer(request.request_id(), grace, read, |outcome| reply.send(outcome));
    }

    fn write(
        &self,
        request: &Request,
        ino: INodeNo,
        id: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let count = data.len() as u32;
        let data = Bytes::copy_from_slice(data);
        self.answer(request, reply, |files| async move {
            files.write(ino, id, offset, data, flags.0).await.map(|()| count)
        });
    }

    fn flush(&self, request: &Request, _: INodeNo, id: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        self.answer(request, reply, |files| async move { files.flush(id).await });
    }

    /// Nobody hears the outcome, and a stalled server must not use up the kernel's background slots.
    fn release(
        &self,
        _: &Request,
        ino: INodeNo,
        id: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.tasks.start(self.files.clone().release(ino, id));
        reply.ok();
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.opened(self.listings.reserve(), FopenFlags::empty());
    }

    fn readdirplus(
        &self,
        request: &Request,
        dir: INodeNo,
        id: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        let files = self.files.clone();
        let listings = self.listings.clone();
        let list = async move {
            if offset == 0 || listings.get(id).is_err() {
                listings.set(id, Listing::of(&files.tree, dir).await?);
            }
            Ok((listings.get(id)?, files))
        };
        self.tasks.answer(request.request_id(), GRACE, list, move |outcome| match outcome {
            Ok((listing, files)) => {
                listing.fill(&files.tree, offset as usize, &mut reply);
                reply.ok();
            }
            Err(errno) => reply.error(errno),
        });
    }

    fn releasedir(&self, _: &Request, _: INodeNo, id: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.listings.remove(id);
        reply.ok();
    }
}
