//! The project's files, reached without following any symlink.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, StatxFlags, StatxTimestamp};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
use store::{Entry, Gap, Id, Identity};

use crate::git;

/// The largest file that is kept, outside a git directory.
pub const MAX_FILE: u64 = 64 << 20;
/// What a file is called until it is whole.
pub const DRAFT: &str = ".ollie-restoring";

pub struct Disk {
    top: OwnedFd,
    /// What [`git::LINKED`] leads to.
    linked: Option<OwnedFd>,
}

/// Times are in nanoseconds.
#[derive(Clone, Copy)]
pub struct Stat {
    pub kind: FileType,
    pub mode: u32,
    pub size: u64,
    pub links: u32,
    pub identity: Identity,
    pub modified: i64,
    pub changed: i64,
}

impl Stat {
    pub fn of(dir: &OwnedFd, name: &OsStr) -> Result<Self, Errno> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let found = fs::statx(dir, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let time = |time: StatxTimestamp| nanoseconds(time.tv_sec, time.tv_nsec.into());
        let born = (found.stx_mask & StatxFlags::BTIME.bits() != 0).then(|| time(found.stx_btime));
        Ok(Self {
            kind: FileType::from_raw_mode(found.stx_mode.into()),
            mode: u32::from(found.stx_mode) & 0o7777,
            size: found.stx_size,
            links: found.stx_nlink,
            identity: Identity { inode: found.stx_ino, born },
            modified: time(found.stx_mtime),
            changed: time(found.stx_ctime),
        })
    }

    pub fn gap(&self, is_ignored: bool) -> Entry {
        Entry::Gap(Gap { is_ignored, identity: self.identity, size: self.size, modified: self.modified })
    }

    /// When it was made, or where that is not kept, a time that is no earlier unless someone has set it.
    pub fn born(&self) -> i64 {
        self.identity.born.unwrap_or(self.modified)
    }
}

fn nanoseconds(seconds: i64, rest: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(rest)
}

/// By the clock that stamps files.
pub fn now() -> i64 {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    nanoseconds(now.tv_sec, now.tv_nsec)
}

/// A path's directory, which is empty at the top, and its name there.
pub fn split(path: &Path) -> (&Path, &OsStr) {
    (path.parent().unwrap_or(path), path.file_name().unwrap_or_default())
}

pub fn target(dir: &OwnedFd, name: &OsStr) -> Result<OsString, Errno> {
    Ok(OsString::from_vec(fs::readlinkat(dir, name, [])?.into_bytes()))
}

pub fn list(dir: &OwnedFd) -> Result<impl Iterator<Item = Result<OsString, Errno>> + use<>, Errno> {
    let names = Dir::read_from(dir)?.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).into()));
    Ok(names
        .filter(|name: &Result<OsString, _>| !name.as_ref().is_ok_and(|name| name == "." || name == "..")))
}

/// Returns all of `file`, unless it is too large to keep. `size` is a guess.
pub fn read_whole(file: File, size: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(size.min(MAX_FILE) as usize + 1);
    match file.take(MAX_FILE + 1).read_to_end(&mut content)? as u64 {
        ..=MAX_FILE => Ok(content),
        _ => Err(io::ErrorKind::FileTooLarge.into()),
    }
}

impl Disk {
    pub fn open(top: &Path, linked: Option<&PathBuf>) -> io::Result<Self> {
        let linked = linked.filter(|dir| !dir.starts_with(top)).and_then(|dir| File::open(dir).ok());
        Ok(Self { top: File::open(top)?.into(), linked: linked.map(Into::into) })
    }

    pub fn has_linked(&self) -> bool {
        self.linked.is_some()
    }

    pub fn dir(&self, path: &Path) -> Result<OwnedFd, Errno> {
        self.reach(path, OFlags::DIRECTORY)
    }

    pub fn reach(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let (top, path) = match path.strip_prefix(git::LINKED) {
            Ok(rest) => (self.linked.as_ref().ok_or(Errno::NOENT)?, rest),
            Err(_) => (&self.top, path),
        };
        let path = if path.as_os_str().is_empty() { ".".as_ref() } else { path };
        let flags =
            if flags.contains(OFlags::PATH) { flags } else { flags | OFlags::NONBLOCK | OFlags::NOCTTY };
        fs::openat2(
            top,
            path,
            flags | OFlags::CLOEXEC,
            Mode::empty(),
            ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
        )
    }

    pub fn stat(&self, path: &Path) -> Result<Stat, Errno> {
        Stat::of(&self.reach(path, OFlags::PATH | OFlags::NOFOLLOW)?, "".as_ref())
    }

    pub fn file(&self, path: &Path) -> io::Result<File> {
        Ok(self.reach(path, OFlags::RDONLY)?.into())
    }

    /// The whole of a file that is small enough to keep. `size` is a guess.
    pub fn read(&self, path: &Path, size: u64) -> io::Result<Vec<u8>> {
        read_whole(self.file(path)?, size)
    }

    /// What is at `path` now. Nothing lies beyond a symlink. The content is hashed, and not stored.
    pub fn look(&self, path: &Path) -> Result<Option<Entry>> {
        Ok(self.look_and_open(path)?.map(|(entry, _)| entry))
    }

    /// The same, with the file that was hashed.
    pub fn look_and_open(&self, path: &Path) -> Result<Option<(Entry, Option<File>)>> {
        let stat = match self.stat(path) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
            found => found?,
        };
        let (parent, name) = split(path);
        let mut opened = None;
        let entry = match stat.kind {
            FileType::Directory => Entry::dir(stat.mode),
            FileType::Symlink => Entry::Link(target(&self.dir(parent)?, name)?),
            FileType::RegularFile if stat.size <= MAX_FILE || git::part(path).is_some() => {
                let (id, size) = Id::of_stream(opened.insert(self.file(path)?), |_| Ok(()))?;
                Entry::File {
                    mode: stat.mode,
                    id,
                    size,
                    is_ignored: false,
                    inode: stat.identity.inode,
                    stamp: None,
                }
            }
            _ => stat.gap(false),
        };
        Ok(Some((entry, opened)))
    }
}
