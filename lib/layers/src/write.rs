//! Changes, which all land in the top directory.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use cap_std::fs::{DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt, Permissions};
use ninep::{Change, Error, Opened, Result};

use crate::Overlay;
use crate::open::{OnDisk, regular};
use crate::read::{Found, name_of};

impl Overlay {
    /// Makes sure that `path` is in the top directory. A directory comes up without what it holds.
    pub(crate) fn copy_up(&self, path: &Path) -> Result<()> {
        match self.find(path)? {
            Found::Top(_) => Ok(()),
            found if found.is_dir() => Ok(self.top_to_change()?.create_dir_all(path)?),
            found => self.copy(path, found, path),
        }
    }

    /// Copies a file from below the top.
    fn copy(&self, from: &Path, found: Found, to: &Path) -> Result<()> {
        let source: Box<dyn Read> = match found {
            Found::Lower(dir, _) => Box::new(regular(dir, from, OpenOptions::new().read(true))?),
            Found::Shipped(content) => Box::new(&content[..]),
            Found::Top(_) | Found::ShippedDir => return Err(Error::invalid(name_of(from))),
        };
        self.make_parent(to)?;
        self.replace(to, found.mode(), source)
    }

    /// Puts an empty file in the place of `path` if somebody is reading that on the disk. It may be a `cp` that cannot
    /// tell that its source is also its target, and that would have nothing to copy once the target was truncated.
    pub(crate) fn spare_readers(&self, path: &Path) -> Result<()> {
        let top = self.top_to_change()?;
        // Nobody is copying a file that cannot be read, and the open that follows reports any other fault.
        let Ok(file) = regular(&top, path, OpenOptions::new().read(true)) else { return Ok(()) };
        let mode = file.metadata()?.permissions().mode();
        if mode & 0o200 != 0 && sandbox::has_only_readers(&file) {
            self.replace(&top.canonicalize(path)?, mode, io::empty())?;
            top.set_permissions(path, Permissions::from_std(file.metadata()?.permissions()))?;
        }
        Ok(())
    }

    /// Makes `to` a new file in the top directory, which appears whole or not at all.
    fn replace(&self, to: &Path, mode: u32, mut source: impl Read) -> Result<()> {
        let top = self.top_to_change()?;
        let draft = to.with_file_name(format!(".copy-{}", std::process::id()));
        let mut options = OpenOptions::new();
        let mut file = regular(&top, &draft, options.write(true).create_new(true).mode(mode & 0o777))?;
        let copied = io::copy(&mut source, &mut file).and_then(|_| top.rename(&draft, &top, to));
        if copied.is_err() {
            top.remove_file(&draft).ok();
        }
        Ok(copied?)
    }

    fn make_parent(&self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), |parent| self.copy_up(parent))
    }

    /// Readies the top directory for something new at `path`.
    fn make_room(&self, path: &Path) -> Result<()> {
        if self.reserved.iter().any(|taken| taken == path) || self.find(path).is_ok() {
            return Err(Error::exists(name_of(path)));
        }
        self.make_parent(path)
    }

    pub fn create(&self, path: &Path, mode: u32) -> Result<Opened> {
        self.make_room(path)?;
        let mut options = OpenOptions::new();
        let file = regular(
            &*self.top_to_change()?,
            path,
            options.read(true).write(true).create_new(true).mode(mode & 0o777),
        )?;
        Ok(Box::new(OnDisk(file)))
    }

    pub fn mkdir(&self, path: &Path, mode: u32) -> Result<()> {
        self.make_room(path)?;
        Ok(self.top_to_change()?.create_dir_with(path, DirBuilder::new().mode(mode & 0o777))?)
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        let Found::Top(_) = self.find(path)? else {
            let cause = "is shipped or shared; only your own copy can be removed";
            return Err(Error::denied(format!("{} {cause}", name_of(path))));
        };
        let top = self.top_to_change()?;
        Ok(if top.symlink_metadata(path)?.is_dir() { top.remove_dir(path) } else { top.remove_file(path) }?)
    }

    /// Removes a directory that holds nothing. Anything else stays, a link to a directory too.
    pub fn remove_if_empty(&self, dir: &Path) {
        self.top_to_change().and_then(|top| top.remove_dir(dir)).ok();
    }

    /// A file from below the top is copied and stays, which suits an editor that moves a file aside to save it.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let found = self.find(from)?;
        if from == to {
            return Ok(());
        }
        if self.reserved.iter().any(|taken| taken == to) {
            return Err(Error::denied(format!("the name {} is reserved", name_of(to))));
        }
        if found.is_dir() && (self.is_underlaid(from) || self.is_underlaid(to)) {
            return Err(Error::denied("a shipped or shared directory cannot be renamed or replaced"));
        }
        if !found.is_dir() && self.find(to).is_ok_and(|target| target.is_dir()) {
            return Err(Error::new(libc::EISDIR, name_of(to)));
        }
        let top = self.top_to_change()?;
        match found {
            Found::Top(_) => self.make_parent(to).and_then(|()| Ok(top.rename(from, &top, to)?)),
            found => self.copy(from, found, to),
        }
    }

    /// Everything in `change` but the name.
    pub fn alter(&self, path: &Path, change: &Change) -> Result<()> {
        if let Some(length) = change.length {
            self.copy_up(path)?;
            regular(&*self.top_to_change()?, path, OpenOptions::new().write(true))?.set_len(length)?;
        }
        if let Some(mtime) = change.mtime {
            self.copy_up(path)?;
            let mut options = OpenOptions::new();
            let file =
                self.top_to_change()?.open_with(path, options.read(true).custom_flags(libc::O_NONBLOCK))?;
            file.into_std().set_modified(UNIX_EPOCH + Duration::from_secs(mtime.into()))?;
        }
        if let Some(mode) = change.mode {
            self.copy_up(path)?;
            let permissions = Permissions::from_std(std::fs::Permissions::from_mode(mode & 0o777));
            self.top_to_change()?.set_permissions(path, permissions)?;
        }
        Ok(())
    }
}
