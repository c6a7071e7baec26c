//! Carries out a plan. A path that is there already is passed over, and each step leaves a state that the
//! next attempt knows, so it can be cut short anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Seek;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags, XattrFlags};
use rustix::io::Errno;
use store::order::Report;
use store::{Entry, Id, Identity, Record, Side, is_same};

use crate::disk::{self, DRAFT, Stat};
use crate::git;
use crate::names::{name, sentence};
use crate::plan::{Plan, changes_kind, dir_mode};
use crate::project::Project;
use crate::turn::ALL;

type Step = [Option<Entry>; 2];

const ACL: &str = "system.posix_acl_access";

impl Project<'_> {
    pub fn check(&self, number: u64, to: Side) -> Result<Report> {
        self.plan(&self.records.load(number)?, to).map(|_| Report::default())
    }

    pub fn restore(&mut self, number: u64, to: Side) -> Result<Report> {
        let record = self.records.load(number)?;
        let plan = self.plan(&record, to)?;
        self.keep_what_goes(&plan)?;
        self.save(number, &Record { is_unfinished: true, ..record.clone() })?;
        self.apply(&plan)?;
        let edits = plan.steps.iter().map(|(path, [_, to])| (path.clone(), to.clone())).collect();
        // What has come back is as much in cover as it was.
        self.amend_scan(&edits).ok();
        match record.bases {
            Some([old, new]) => {
                self.move_base(if to == Side::After { [old, new] } else { [new, old] }, &record.missed)?
            }
            None => self.follow(&edits),
        }
        self.save(number, &Record { is_unfinished: false, is_undone: to == Side::Before, ..record.clone() })?;
        let is_file = |(path, step): &(&PathBuf, &Step)| {
            git::part(path).is_none() && step.iter().flatten().any(|it| it.below().is_none())
        };
        let written = plan
            .steps
            .iter()
            .filter(is_file)
            .map(|(path, _)| path)
            .chain(plan.moves.keys())
            .chain(&plan.refs);
        let lead = match to {
            Side::Before => "taking back",
            Side::After if record.bases.is_some() => "bringing in",
            Side::After => "doing again",
        };
        let notes = [
            sentence(lead, written),
            sentence("left as they are, having no checkpoint", &plan.missed),
            sentence("left as they are, being ignored and changed since", &plan.passed),
            (record.bases.is_none() && self.lacks_git())
                .then(|| "left as they are, being outside the project: git's commits, refs and index".into()),
        ];
        let paths = (plan.steps.iter().filter(is_file).count() + plan.moves.len()) as u64;
        Ok(Report { notes: notes.into_iter().flatten().collect(), paths, ..Report::default() })
    }

    /// Stores what is about to be overwritten, if the store has lost it.
    fn keep_what_goes(&self, plan: &Plan) -> Result<()> {
        for (path, [from, _]) in &plan.steps {
            if matches!(from, Some(Entry::File { id, .. }) if !self.objects().has(id))
                && let Ok(file) = self.disk.file(path)
            {
                self.objects().add_stream(file)?;
            }
        }
        Ok(())
    }

    /// Keeps the record of all that the owner has done in step. It serves only `changes`.
    fn follow(&mut self, edits: &BTreeMap<PathBuf, Option<Entry>>) {
        let all = self
            .records
            .load(ALL)
            .and_then(|all| Ok(Record { after: self.objects().edit(all.after, edits)?, ..all }));
        all.and_then(|all| self.save(ALL, &all)).ok();
    }

    fn apply(&self, plan: &Plan) -> Result<()> {
        let each = |act: fn(&Self, &Path, &Step) -> Result<()>| {
            move |(path, step): (&PathBuf, &Step)| act(self, path, step).with_context(|| name(path))
        };
        let parents = plan.steps.keys().chain(plan.moves.keys()).map(|path| disk::split(path).0);
        let dirs: BTreeSet<_> = parents.chain(plan.steps.keys().map(|it| it.as_path())).collect();
        let opened: Vec<_> = dirs.into_iter().filter_map(|dir| Some((dir, self.open_up(dir)?))).collect();
        plan.steps.iter().rev().try_for_each(each(Self::remove))?;
        plan.steps.iter().filter(|(path, _)| !plan.is_vacated(path)).try_for_each(each(Self::put))?;
        for (to, (from, identity)) in &plan.moves {
            self.move_gap(from, to, *identity).with_context(|| name(to))?;
        }
        if !plan.moves.is_empty() {
            plan.steps.iter().filter(|(path, _)| plan.is_vacated(path)).try_for_each(each(Self::put))?;
            plan.steps.iter().rev().filter(|(_, [_, to])| to.is_none()).try_for_each(each(Self::remove))?;
        }
        let wanted = plan.steps.iter().filter_map(|(path, [_, to])| Some((path.as_path(), dir_mode(to)?)));
        for (path, mode) in BTreeMap::from_iter(opened.into_iter().chain(wanted)).into_iter().rev() {
            if let Ok(dir) = self.disk.dir(path) {
                fs::fchmod(dir, Mode::from_raw_mode(mode)).with_context(|| name(path))?;
            }
        }
        Ok(())
    }

    /// Clears away an earlier attempt's draft. Gives the mode of a directory that was read-only until now.
    fn open_up(&self, path: &Path) -> Option<u32> {
        let dir = self.disk.dir(path).ok()?;
        let mode = Stat::of(&dir, "".as_ref()).ok()?.mode;
        let is_opened = mode & 0o200 == 0 && fs::fchmod(&dir, Mode::from_raw_mode(mode | 0o200)).is_ok();
        fs::unlinkat(&dir, DRAFT, AtFlags::empty()).ok();
        is_opened.then_some(mode)
    }

    fn remove(&self, path: &Path, step: &Step) -> Result<()> {
        let [from, to] = step;
        if from.is_none() || to.is_some() && !changes_kind(step) {
            return Ok(());
        }
        let (parent, name) = disk::split(path);
        match (self.disk.look(path)?, dir_mode(from)) {
            (Some(Entry::Dir { .. }), Some(_)) => {
                match fs::unlinkat(self.disk.dir(parent)?, name, AtFlags::REMOVEDIR) {
                    // It holds files that are ignored, or someone else's.
                    Err(Errno::NOTEMPTY) if to.is_none() => Ok(()),
                    removed => Ok(removed?),
                }
            }
            (now, _) if is_same(&now, from) => {
                Ok(fs::unlinkat(self.disk.dir(parent)?, name, AtFlags::empty())?)
            }
            _ => Ok(()),
        }
    }

    fn put(&self, path: &Path, [from, to]: &Step) -> Result<()> {
        let Some(entry) = to else { return Ok(()) };
        let now = self.disk.look(path)?;
        if is_same(&now, to) || dir_mode(&now).and(dir_mode(to)).is_some() {
            return Ok(());
        }
        ensure!(now.is_none() || is_same(&now, from), "it changed meanwhile");
        let (parent, name) = disk::split(path);
        let dir = self.disk.dir(parent)?;
        match (entry, now) {
            (Entry::File { mode, id, inode, .. }, Some(Entry::File { id: held, inode: own, .. })) => {
                let old = self.disk.file(path)?;
                // A turn that wrote in place changed the file under each of its names, and so does this.
                let is_shared = *inode == own && self.disk.stat(path)?.links > 1;
                if is_shared && *id != held {
                    fs::fchmod(&old, Mode::from_raw_mode(mode | 0o200))?;
                    let mut file = File::from(self.disk.reach(path, OFlags::WRONLY)?);
                    self.objects().copy(id, &file)?;
                    let length = file.stream_position()?;
                    file.set_len(length)?;
                }
                if is_shared || *id == held {
                    return Ok(fs::fchmod(old, Mode::from_raw_mode(*mode))?);
                }
                self.draft(&dir, id, *mode, Some(&old))?
            }
            (Entry::File { mode, id, .. }, _) => self.draft(&dir, id, *mode, None)?,
            (Entry::Link(target), _) => fs::symlinkat(target, &dir, DRAFT)?,
            _ => return Ok(fs::mkdirat(&dir, name, Mode::RWXU)?),
        }
        Ok(fs::renameat(&dir, DRAFT, &dir, name)?)
    }

    /// Without the ACL of the `old` file, its mask would become the group's rights.
    fn draft(&self, dir: &OwnedFd, id: &Id, mode: u32, old: Option<&File>) -> Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(fs::openat(dir, DRAFT, flags, Mode::RUSR | Mode::WUSR)?);
        self.objects().copy(id, &file)?;
        let mut acl = [0; 4096];
        if let Some(length) = old.and_then(|old| fs::fgetxattr(old, ACL, &mut acl[..]).ok()) {
            fs::fsetxattr(&file, ACL, &acl[..length], XattrFlags::empty())?;
        }
        Ok(fs::fchmod(file, Mode::from_raw_mode(mode))?)
    }

    fn move_gap(&self, from: &Path, to: &Path, identity: Identity) -> Result<()> {
        let is_at = |path| self.disk.stat(path).is_ok_and(|it| it.identity == identity);
        if is_at(to) {
            return Ok(());
        }
        ensure!(is_at(from), "it is gone");
        let [(from_dir, from), (to_dir, to)] = [from, to].map(disk::split);
        Ok(fs::renameat_with(
            self.disk.dir(from_dir)?,
            from,
            self.disk.dir(to_dir)?,
            to,
            RenameFlags::NOREPLACE,
        )?)
    }
}
