//! The project's files, reached without following any symlink.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use crate::scan::MAX_FILE;

pub struct Tree(OwnedFd);

/// A path's directory, which is empty at the top, and its name there.
pub fn split(path: &OsStr) -> (&OsStr, &OsStr) {
    let path = Path::new(path);
    (path.parent().unwrap_or(path).as_os_str(), path.file_name().unwrap_or_default())
}

pub fn join(dir: &OsStr, name: impl AsRef<Path>) -> OsString {
    Path::new(dir).join(name).into()
}

pub fn permissions(stat: &Stat) -> u32 {
    stat.st_mode & 0o7777
}

pub fn stat(dir: &OwnedFd, name: &OsStr) -> Result<Stat, Errno> {
    fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)
}

pub fn target(dir: &OwnedFd, name: &OsStr) -> Result<OsString, Errno> {
    Ok(OsString::from_vec(fs::readlinkat(dir, name, [])?.into_bytes()))
}

pub fn list(dir: &OwnedFd) -> Result<impl Iterator<Item = Result<OsString, Errno>> + use<>, Errno> {
    let names = Dir::read_from(dir)?.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).into()));
    Ok(names.filter(|name: &Result<OsString, _>| !name.as_ref().is_ok_and(|it| it == "." || it == "..")))
}

impl Tree {
    pub fn open(top: &Path) -> io::Result<Self> {
        Ok(Self(File::open(top)?.into()))
    }

    pub fn dir(&self, path: &OsStr) -> Result<OwnedFd, Errno> {
        self.reach(if path.is_empty() { ".".as_ref() } else { path }, OFlags::DIRECTORY)
    }

    pub fn reach(&self, path: &OsStr, flags: OFlags) -> Result<OwnedFd, Errno> {
        let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        fs::openat2(&self.0, path, flags, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS)
    }

    /// The whole of a regular file that is small enough to keep.
    pub fn read(&self, path: &OsStr) -> io::Result<Vec<u8>> {
        let file = File::from(self.reach(path, OFlags::RDONLY)?);
        let found = file.metadata()?;
        if found.is_file() && found.len() <= MAX_FILE {
            let mut content = Vec::with_capacity(found.len() as usize + 1);
            if file.take(MAX_FILE + 1).read_to_end(&mut content)? as u64 <= MAX_FILE {
                return Ok(content);
            }
        }
        Err(io::ErrorKind::FileTooLarge.into())
    }
}
