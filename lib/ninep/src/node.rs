//! A file tree. Servers implement these traits, the client implements them for a tree far away, and
//! the connection loop and the FUSE bridge serve whatever implements them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Error, Result};

pub type NodeRef = Arc<dyn Node>;
pub type Opened = Box<dyn Handle>;

/// A file's identity within its server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Qid {
    pub kind: u8,
    pub path: u64,
}

impl Qid {
    pub const FILE: u8 = 0;
    pub const DIR: u8 = 0x80;
    /// QTAPPEND. What is written takes effect at close; see [`Handle::write`].
    pub const MESSAGE: u8 = 0x40;
    /// QTTMP. Offsets mean nothing, and a read may block or consume.
    pub const STREAM: u8 = 0x04;
    /// A bit that 9P2000 leaves free. Each read from offset 0 is as good as a new open.
    pub const STATUS: u8 = 0x01;
    /// Both of those bits. One open takes one query after another, and each starts at the read that follows it.
    pub const REQUEST: u8 = Self::STREAM | Self::STATUS;

    /// A qid whose path is a hash of `identity`, and so is the same after a restart.
    pub fn new(kind: u8, identity: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Self { kind, path: hasher.finish() }
    }

    pub fn is(self, kind: u8) -> bool {
        self.kind & kind != 0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stat {
    pub name: String,
    pub qid: Qid,
    /// The permission bits. The qid tells what kind of file this is.
    pub mode: u32,
    pub length: u64,
    /// Seconds since the epoch.
    pub mtime: u32,
    /// While this stays the same, so does a file's content. A directory's covers its names and the files
    /// directly in it. It is 0 where that cannot be promised.
    pub version: u32,
}

/// Returns the [`Stat::version`] of something whose state is described in full by `state`.
pub fn version_of(state: impl Hash) -> u32 {
    (Qid::new(Qid::FILE, state).path as u32).max(1)
}

/// Returns the version of a directory that holds `entries`. It has none if one of the files has none.
pub fn joint_version<'a>(entries: impl IntoIterator<Item = &'a Stat>) -> u32 {
    let of_file = |entry: &'a Stat| (&entry.name, (!entry.is_dir()).then_some(entry.version));
    let versions = Vec::from_iter(entries.into_iter().map(of_file));
    if versions.iter().any(|(_, version)| *version == Some(0)) { 0 } else { version_of(versions) }
}

impl Stat {
    /// An empty file or directory, modified now.
    pub fn new(name: &str, qid: Qid, mode: u32) -> Self {
        Self { name: name.to_owned(), qid, mode, length: 0, mtime: seconds(SystemTime::now()), version: 0 }
    }

    pub fn is_dir(&self) -> bool {
        self.qid.is(Qid::DIR)
    }
}

/// A time as 9P has it. The very last second is left out, as that means "leave it alone".
pub fn seconds(time: SystemTime) -> u32 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs().min(u64::from(u32::MAX - 1)) as u32)
}

/// What a wstat changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// A new name in the same directory.
    pub name: Option<String>,
    pub mode: Option<u32>,
    pub length: Option<u64>,
    pub mtime: Option<u32>,
}

/// What an open is for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Access {
    pub read: bool,
    pub write: bool,
    pub truncate: bool,
}

impl Access {
    pub const READ: Self = Self { read: true, write: false, truncate: false };
    pub const WRITE: Self = Self { read: false, write: true, truncate: false };
    pub const BOTH: Self = Self { read: true, write: true, truncate: false };

    /// From the flags of open(2).
    pub fn of_flags(flags: i32) -> Self {
        let mode = flags & libc::O_ACCMODE;
        let truncate = flags & libc::O_TRUNC != 0;
        Self { read: mode != libc::O_WRONLY, write: mode != libc::O_RDONLY, truncate }
    }

    /// Whether an open with these open(2) flags must read as empty rather than block or consume.
    /// That is how `grep -r` opens files.
    pub fn only_peeks(flags: i32, qid: Qid) -> bool {
        qid.is(Qid::STREAM) && flags & libc::O_NONBLOCK != 0 && !Self::of_flags(flags).write
    }
}

/// A file or a directory. Any of its futures may be dropped half way, which is how a wait is cancelled.
#[async_trait]
pub trait Node: Send + Sync + 'static {
    fn qid(&self) -> Qid;

    async fn stat(&self) -> Result<Stat>;

    /// `name` is one element, and never `.` or `..`.
    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        Err(Error::new(libc::ENOTDIR, name))
    }

    /// Walks to `first` and on through `rest`. A tree far away does that in one request.
    async fn walk_path(self: Arc<Self>, first: &str, rest: &[&str]) -> Result<NodeRef> {
        let node = self.walk(first).await?;
        match rest.split_first() {
            Some((next, rest)) => node.walk_path(next, rest).await,
            None => Ok(node),
        }
    }

    /// A length that is costly to find out may be given as 0 here.
    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        Err(Error::new(libc::ENOTDIR, ""))
    }

    async fn open(self: Arc<Self>, _access: Access) -> Result<Opened> {
        Err(Error::new(libc::EISDIR, ""))
    }

    /// Makes a file and opens it.
    async fn create(self: Arc<Self>, name: &str, _mode: u32, _access: Access) -> Result<(NodeRef, Opened)> {
        Err(Error::denied(format!("cannot create {name} here")))
    }

    async fn mkdir(self: Arc<Self>, name: &str, _mode: u32) -> Result<NodeRef> {
        Err(Error::denied(format!("cannot create {name} here")))
    }

    /// By default this succeeds and does nothing, so that `rm -r` gets past fixed files.
    async fn remove(&self) -> Result<()> {
        Ok(())
    }

    /// By default truncation, chmod and touch succeed and do nothing.
    async fn change(&self, change: Change) -> Result<()> {
        change.name.map_or(Ok(()), |_| Err(Error::denied("this cannot be renamed")))
    }
}

/// An open file. Dropping it without [`Handle::close`] abandons it, as when a connection dies.
#[async_trait]
pub trait Handle: Send + Sync + 'static {
    /// At most `count` bytes; none at the end of the file.
    async fn read(&self, _offset: u64, _count: usize) -> Result<Bytes> {
        Ok(Bytes::new())
    }

    /// Writes all of `data`. To a [`Qid::MESSAGE`] file, an empty write says that a close may be on
    /// its way, and an empty write at [`ABANDON`] that none will come.
    async fn write(&self, _offset: u64, _data: Bytes) -> Result<()> {
        Err(Error::denied("this file is read-only"))
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }
}

/// See [`Handle::write`]. It lets a relay pass on that its own client died.
pub const ABANDON: u64 = u64::MAX;

/// An open file with nothing in it.
pub struct Empty;

impl Handle for Empty {}

/// An open file whose content is at hand.
pub struct Whole(pub Bytes);

#[async_trait]
impl Handle for Whole {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        let start = self.0.len().min(offset.try_into().unwrap_or(usize::MAX));
        Ok(self.0.slice(start..self.0.len().min(start + count)))
    }
}
