//! Takes the changed paths from one side of a checkpoint to the other. A path that is there already is
//! passed over, and each step leaves a state that the next attempt knows, so it can be cut short anywhere.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::pack::{Blob, Pack};
use crate::tree::{self, Tree};
use crate::{Changes, Direction, Entry, name, names};

pub struct Restore<'a> {
    pub tree: &'a Tree,
    pub pack: &'a Pack,
    pub changes: &'a Changes,
    pub direction: Direction,
    /// An earlier attempt was cut short.
    pub resumed: bool,
    /// What a file is called until it is whole.
    pub draft: String,
}

struct Step<'a> {
    path: &'a OsString,
    from: &'a Option<Entry>,
    to: &'a Option<Entry>,
}

fn dir_mode(entry: &Option<Entry>) -> Option<u32> {
    match entry {
        Some(Entry::Dir { mode }) => Some(*mode),
        _ => None,
    }
}

impl Step<'_> {
    /// No rename does this, so the path is empty in between.
    fn changes_kind(&self) -> bool {
        dir_mode(self.from).is_some() != dir_mode(self.to).is_some()
    }
}

impl Restore<'_> {
    fn steps(&self) -> impl DoubleEndedIterator<Item = Step<'_>> {
        self.changes.paths.iter().map(|(path, [before, after])| match self.direction {
            Direction::Undo => Step { path, from: after, to: before },
            Direction::Redo => Step { path, from: before, to: after },
        })
    }

    pub fn check(&self) -> Result<()> {
        if let Some(paths) = names(self.steps().filter(|step| !self.fits(step)).map(|step| step.path)) {
            bail!("changed since: {paths}");
        }
        self.steps().try_for_each(|step| match step.to {
            Some(Entry::File { blob, .. }) => self.pack.read(blob).map(drop),
            _ => Ok(()),
        })
    }

    fn fits(&self, step: &Step) -> bool {
        let Ok(now) = self.look(step.path) else { return false };
        let parent = tree::split(step.path).0;
        let has_place = self.changes.paths.contains_key(parent)
            || self.tree.dir(parent).map_or_else(|it| it == Errno::NOENT && step.to.is_none(), |_| true);
        let is_midway = match now {
            None => step.changes_kind(),
            Some(Entry::Dir { .. }) => dir_mode(step.from).or(dir_mode(step.to)).is_some(),
            Some(_) => false,
        };
        let must_empty = dir_mode(&now).is_some() && step.to.is_some() && dir_mode(step.to).is_none();
        has_place
            && (now == *step.from || now == *step.to || self.resumed && is_midway)
            && (!must_empty || self.holds_only_changes(step.path))
    }

    fn holds_only_changes(&self, dir: &OsStr) -> bool {
        let is_ours = |name: OsString| {
            let path = tree::join(dir, &name);
            name == *self.draft || self.changes.paths.contains_key(&path) && self.holds_only_changes(&path)
        };
        match self.tree.dir(dir).and_then(|dir| tree::list(&dir)) {
            Ok(mut names) => names.all(|name| name.is_ok_and(is_ours)),
            Err(error) => matches!(error, Errno::NOTDIR | Errno::LOOP),
        }
    }

    /// What is at `path` now. Nothing lies beyond a symlink.
    fn look(&self, path: &OsStr) -> Result<Option<Entry>> {
        let (parent, name) = tree::split(path);
        let (stat, dir) = match self.tree.dir(parent).and_then(|dir| Ok((tree::stat(&dir, name)?, dir))) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
            found => found?,
        };
        let mode = tree::permissions(&stat);
        Ok(Some(match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Entry::Dir { mode },
            FileType::Symlink => Entry::Link { target: tree::target(&dir, name)? },
            _ => Entry::File { mode, blob: Blob::unstored(&self.tree.read(path)?) },
        }))
    }

    pub fn apply(&self) -> Result<()> {
        let each = |act: fn(&Self, &Step) -> Result<()>| {
            move |step: Step| act(self, &step).with_context(|| name(step.path))
        };
        self.steps().try_for_each(each(Self::prepare))?;
        self.steps().rev().try_for_each(each(Self::remove))?;
        self.steps().try_for_each(each(Self::put))?;
        self.steps().rev().try_for_each(each(Self::seal))
    }

    /// Opens up a read-only directory, and clears away an earlier attempt's draft.
    fn prepare(&self, step: &Step) -> Result<()> {
        if let Ok(dir) = self.tree.dir(step.path) {
            let mode = tree::permissions(&fs::fstat(&dir)?);
            if mode & 0o200 == 0 {
                fs::fchmod(&dir, Mode::from_raw_mode(mode | 0o200))?;
            }
        }
        if self.resumed
            && let Ok(parent) = self.tree.dir(tree::split(step.path).0)
        {
            fs::unlinkat(parent, &self.draft, AtFlags::empty()).ok();
        }
        Ok(())
    }

    fn remove(&self, step: &Step) -> Result<()> {
        if step.from.is_none() || step.to.is_some() && !step.changes_kind() {
            return Ok(());
        }
        let (parent, name) = tree::split(step.path);
        match (self.look(step.path)?, dir_mode(step.from)) {
            (Some(Entry::Dir { .. }), Some(_)) => {
                match fs::unlinkat(self.tree.dir(parent)?, name, AtFlags::REMOVEDIR) {
                    // It holds files that are ignored, or someone else's.
                    Err(Errno::NOTEMPTY) if step.to.is_none() => Ok(()),
                    removed => Ok(removed?),
                }
            }
            (now, _) if now == *step.from => {
                Ok(fs::unlinkat(self.tree.dir(parent)?, name, AtFlags::empty())?)
            }
            _ => Ok(()),
        }
    }

    fn put(&self, step: &Step) -> Result<()> {
        let Some(entry) = step.to else { return Ok(()) };
        let now = self.look(step.path)?;
        if now == *step.to || dir_mode(&now).and(dir_mode(step.to)).is_some() {
            return Ok(());
        }
        ensure!(now.is_none() || now == *step.from, "it changed meanwhile");
        let (parent, name) = tree::split(step.path);
        let dir = self.tree.dir(parent)?;
        match (entry, now) {
            (Entry::Dir { .. }, _) => return Ok(fs::mkdirat(&dir, name, Mode::RWXU)?),
            (Entry::File { mode, blob }, Some(Entry::File { blob: held, .. })) if *blob == held => {
                let file = self.tree.reach(step.path, OFlags::RDONLY)?;
                return Ok(fs::fchmod(file, Mode::from_raw_mode(*mode))?);
            }
            (Entry::File { mode, blob }, _) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(fs::openat(&dir, &self.draft, flags, Mode::RUSR | Mode::WUSR)?);
                file.write_all(&self.pack.read(blob)?)?;
                fs::fchmod(file, Mode::from_raw_mode(*mode))?;
            }
            (Entry::Link { target }, _) => fs::symlinkat(target, &dir, &self.draft)?,
        }
        Ok(fs::renameat(&dir, &self.draft, &dir, name)?)
    }

    /// Gives a directory its mode, now that its contents are in place.
    fn seal(&self, step: &Step) -> Result<()> {
        if let (Some(mode), Ok(dir)) = (dir_mode(step.to).or(dir_mode(step.from)), self.tree.dir(step.path)) {
            fs::fchmod(dir, Mode::from_raw_mode(mode))?;
        }
        Ok(())
    }
}
