//! Stored files: directories on disk laid over one another and over shipped files, served as one tree.
//! Knows nothing of what the files mean, or of where ollie keeps them.
//!
//! Only the first directory is ever changed. A file from further down is copied into it first, and shows
//! again once the copy is gone. Nothing is cached, so the directories may be edited behind our back.

mod entry;
mod open;
mod read;
mod write;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use ninep::{NodeRef, Qid, Stat};

/// Paths in its functions are relative to the tree's root, which is `.`.
pub struct Overlay {
    name: String,
    /// Where the top directory is. Qids derive from it.
    home: PathBuf,
    /// The top directory, or the one that holds it if there is a `branch`.
    base: Arc<Dir>,
    branch: Option<Branch>,
    lower: Vec<Dir>,
    shipped: BTreeMap<PathBuf, Bytes>,
    reserved: Vec<PathBuf>,
    /// The mtime of shipped files.
    started: u32,
}

/// A top directory that lies inside the lower one, as `AREA/NAME`, beside others of which it must learn nothing.
struct Branch {
    area: &'static str,
    path: PathBuf,
}

impl Overlay {
    /// A tree called `name`. The first of `dirs` is made if need be; any other that is missing is left out.
    /// The name of a shipped file may hold slashes.
    pub fn new(
        name: &str,
        dirs: &[PathBuf],
        shipped: Vec<(&'static str, Cow<'static, [u8]>)>,
    ) -> io::Result<Self> {
        let (home, rest) = dirs.split_first().ok_or_else(|| io::Error::other("no directory to serve"))?;
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(home);
        made.map_err(|error| failure("make", home, error))?;
        let open = |dir: &PathBuf| {
            Dir::open_ambient_dir(dir, ambient_authority()).map_err(|error| failure("open", dir, error))
        };
        let is_there =
            |dir: &io::Result<Dir>| !dir.as_ref().is_err_and(|e| e.kind() == io::ErrorKind::NotFound);
        let file = |(name, content)| match content {
            Cow::Borrowed(content) => (Path::new(".").join(name), Bytes::from_static(content)),
            Cow::Owned(content) => (Path::new(".").join(name), Bytes::from(content)),
        };
        Ok(Self {
            name: name.to_owned(),
            home: home.clone(),
            base: open(home)?.into(),
            branch: None,
            lower: rest.iter().map(open).filter(is_there).collect::<io::Result<_>>()?,
            shipped: shipped.into_iter().map(file).collect(),
            reserved: Vec::new(),
            started: Stat::new(name, Qid::default(), 0).mtime,
        })
    }

    /// Returns a tree that shows this one's top directory, less its entry `area`, and keeps every change in
    /// `area/name` there. That directory is made at the first change.
    pub fn branch(&self, area: &'static str, name: &str) -> io::Result<Self> {
        let path = Path::new(area).join(name);
        let branch = Self {
            name: self.name.clone(),
            home: self.home.join(&path),
            base: self.base.clone(),
            branch: Some(Branch { area, path }),
            lower: vec![self.base.try_clone()?],
            shipped: BTreeMap::new(),
            reserved: Vec::new(),
            started: self.started,
        };
        Ok(branch.reserve(area))
    }

    /// Returns the top directory, unless it is a branch's that does not exist now.
    fn top(&self) -> io::Result<Option<Arc<Dir>>> {
        match self.branch.as_ref().map(|branch| self.base.open_dir(&branch.path)) {
            None => Ok(Some(self.base.clone())),
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Some(opened) => Ok(Some(opened?.into())),
        }
    }

    /// Returns the top directory for a change, and makes it if need be.
    fn top_to_change(&self) -> io::Result<Arc<Dir>> {
        self.branch.iter().try_for_each(|branch| self.base.create_dir_all(&branch.path))?;
        self.top()?.ok_or(io::ErrorKind::NotFound.into())
    }

    /// Returns the lower directories in which `path` may be looked for. No link leads to another branch.
    fn lower(&self, path: &Path) -> impl Iterator<Item = &Dir> {
        let is_closed = self.branch.as_ref().is_some_and(|Branch { area, .. }| {
            path.ancestors().any(|way| self.base.canonicalize(way).is_ok_and(|real| real.starts_with(area)))
        });
        self.lower.iter().filter(move |_| !is_closed)
    }

    /// Keeps `name` in the root for a file that the server adds: it is not listed, and nothing may take it.
    pub fn reserve(mut self, name: &str) -> Self {
        self.reserved.push(Path::new(".").join(name));
        self
    }

    pub fn into_node(self) -> NodeRef {
        Arc::new(self).node()
    }

    /// The tree, for a server that also works on it by path.
    pub fn node(self: Arc<Self>) -> NodeRef {
        entry::Entry::root(self)
    }
}

fn failure(verb: &str, dir: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", dir.display()))
}
