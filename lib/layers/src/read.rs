//! Which layer a path is in, and what it looks like.

use std::collections::BTreeSet;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use ninep::{Error, Qid, Result, Stat, joint_version, seconds, version_of};

use crate::Overlay;

/// A file that changed this few seconds ago could change again and keep its times, since some file systems
/// count in steps of two seconds.
const SETTLING: i64 = 2;

pub(crate) enum Found<'a> {
    Top(Metadata),
    Lower(&'a Dir, Metadata),
    Shipped(&'a Bytes),
    /// A directory that is there because a shipped file is in it.
    ShippedDir,
}

impl Found<'_> {
    pub fn is_dir(&self) -> bool {
        match self {
            Self::Top(found) | Self::Lower(_, found) => found.is_dir(),
            Self::Shipped(_) => false,
            Self::ShippedDir => true,
        }
    }

    /// What lies below the top is writable whatever its own mode, because the write goes to a copy.
    pub fn mode(&self) -> u32 {
        match self {
            Self::Top(found) | Self::Lower(_, found) if found.is_symlink() => 0o600,
            Self::Top(found) => found.mode() & 0o777,
            Self::Lower(_, found) => found.mode() & 0o777 | 0o200,
            Self::Shipped(content) if !content.starts_with(b"#!") => 0o644,
            Self::Shipped(_) | Self::ShippedDir => 0o755,
        }
    }
}

fn version_on_disk(found: &Metadata) -> u32 {
    let is_settled = found.ctime() + SETTLING < seconds(SystemTime::now()).into();
    if is_settled && !found.is_dir() {
        version_of((found.dev(), found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
    } else {
        0
    }
}

/// A link that cannot be followed is still shown, so that it can be removed, and an open can say what is wrong.
fn look(dir: &Dir, path: &Path) -> Result<Option<Metadata>> {
    match dir.metadata(path).or_else(|_| dir.symlink_metadata(path)) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        found => Ok(Some(found?)),
    }
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Overlay {
    pub(crate) fn find(&self, path: &Path) -> Result<Found<'_>> {
        if let Some(top) = self.top()?
            && let Some(found) = look(&top, path)?
        {
            return Ok(Found::Top(found));
        }
        for dir in self.lower(path) {
            if let Some(found) = look(dir, path)? {
                return Ok(Found::Lower(dir, found));
            }
        }
        match self.shipped.get(path) {
            Some(content) => Ok(Found::Shipped(content)),
            None if self.shipped_in(path).next().is_some() => Ok(Found::ShippedDir),
            None => Err(Error::not_found(name_of(path))),
        }
    }

    /// How many layers lie over the one that has `path`, if any has it.
    pub fn depth(&self, path: &Path) -> Option<usize> {
        let has = |dir: &Dir| matches!(look(dir, path), Ok(Some(_)));
        let on_disk = self.top().ok()?.as_deref().into_iter().chain(self.lower(path)).position(has);
        on_disk.or_else(|| self.find(path).ok().map(|_| self.lower.len() + 1))
    }

    /// Whether `path` is a symbolic link that cannot be followed.
    pub fn is_dead_link(&self, path: &Path) -> bool {
        matches!(self.find(path), Ok(Found::Top(found) | Found::Lower(_, found)) if found.is_symlink())
    }

    fn shipped_in(&self, path: &Path) -> impl Iterator<Item = &str> {
        self.shipped.keys().filter_map(move |file| file.strip_prefix(path).ok()?.iter().next()?.to_str())
    }

    /// Whether anything but the top directory has a part in `path`.
    pub(crate) fn is_underlaid(&self, path: &Path) -> bool {
        self.lower(path).any(|dir| dir.exists(path)) || self.shipped.keys().any(|file| file.starts_with(path))
    }

    pub fn qid(&self, path: &Path, is_dir: bool) -> Qid {
        Qid::new(if is_dir { Qid::DIR } else { Qid::FILE }, (&self.home, path))
    }

    pub fn stat(&self, path: &Path) -> Result<Stat> {
        let found = self.find(path)?;
        let (length, mtime) = match &found {
            Found::Top(found) | Found::Lower(_, found) => (
                if found.is_file() { found.len() } else { 0 },
                found.mtime().clamp(0, u32::MAX.into()) as u32,
            ),
            Found::Shipped(content) => (content.len() as u64, self.started),
            Found::ShippedDir => (0, self.started),
        };
        let name = if path == Path::new(".") { self.name.clone() } else { name_of(path) };
        let version = match &found {
            Found::Top(found) | Found::Lower(_, found) => version_on_disk(found),
            Found::Shipped(content) => version_of(content),
            Found::ShippedDir => 0,
        };
        Ok(Stat { name, qid: self.qid(path, found.is_dir()), mode: found.mode(), length, mtime, version })
    }

    /// Returns the version of the root. Shipped files change only with the server, so they are not looked at.
    pub fn version(&self) -> u32 {
        match self.list_with(Path::new("."), BTreeSet::new()).map(|entries| joint_version(&entries)) {
            // Whoever lists the directory instead is told of the error.
            Ok(0) | Err(_) => 0,
            Ok(on_disk) => version_of((on_disk, self.started, std::process::id())),
        }
    }

    /// A name that is not UTF-8 is left out: 9P could not walk to it.
    pub fn list(&self, path: &Path) -> Result<Vec<Stat>> {
        self.list_with(path, self.shipped_in(path).map(str::to_owned).collect())
    }

    /// Lists what is on disk, and `names` besides.
    fn list_with(&self, path: &Path, mut names: BTreeSet<String>) -> Result<Vec<Stat>> {
        let top = self.top()?;
        for dir in top.as_deref().into_iter().chain(self.lower(path)).filter(|dir| dir.is_dir(path)) {
            for entry in dir.read_dir(path)? {
                names.extend(entry?.file_name().into_string());
            }
        }
        let paths = names.iter().map(|name| path.join(name)).filter(|path| !self.reserved.contains(path));
        Ok(paths.filter_map(|path| self.stat(&path).ok()).collect())
    }
}
