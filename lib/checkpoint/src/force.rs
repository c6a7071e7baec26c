//! `undo force`. What stands in the way joins the record's own change, so that the undo takes it away and a redo brings
//! it back. A plain copy of it is kept as well, in the store's `kept/N`. So is one of whatever
//! an undo replaces that may be a person's edit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, linkat};
use store::order::Crossing;
use store::{Entry, Gap, Id, Record, Records, Side};

use crate::disk;
use crate::git::{self, Part};
use crate::names::sentence;
use crate::plan::{Plan, dir_mode};
use crate::project::Project;

type Found = BTreeMap<PathBuf, Option<Entry>>;

impl Project<'_> {
    /// Returns a record as a restore is to follow it, which is with what `force` has added.
    pub fn with_forced(&self, number: u64) -> Result<Record> {
        let record = self.records.load(number)?;
        Ok(match self.records.find(Records::forced(number))? {
            Some(Record { before, after, .. }) => Record { before, after, ..record },
            None => record,
        })
    }

    /// Clears the way for `crossing`, and alters nothing in the project. Returns a note on where the copies are.
    pub fn force(&mut self, crossing: &Crossing) -> Result<Option<String>> {
        let (record, plan, mut found) = self.plan_force(crossing)?;
        let written = BTreeSet::from_iter(plan.steps.keys().chain(&plan.refs));
        found.retain(|path, entry| {
            written.contains(path) && matches!(entry, Some(Entry::File { .. } | Entry::Link(_)))
        });
        let replaced = plan.successors.iter().chain(&plan.displaced);
        found.extend(replaced.filter_map(|path| Some((path.clone(), plan.steps.get(path)?[0].clone()))));
        self.keep_what_goes(&plan)?;
        let note = self.keep_and_name("kept", &found)?;
        self.save(Records::forced(crossing.number), &record)?;
        Ok(note)
    }

    /// Copies each file outside git's directories that `plan` replaces or removes. Returns a note on where they are.
    pub fn keep_replaced(&self, plan: &Plan) -> Result<Option<String>> {
        let mut found =
            Found::from_iter(plan.steps.iter().map(|(path, [now, _])| (path.clone(), now.clone())));
        found.retain(|path, now| {
            git::part(path).is_none() && matches!(now, Some(Entry::File { .. } | Entry::Link(_)))
        });
        let lead = "a command of that turn went on in the background, and ollie cannot tell its changes from any that \
            you made meanwhile. So it has kept";
        self.keep_and_name(lead, &found)
    }

    /// Copies these files, if there are any, and returns a note about that which starts with `lead`.
    fn keep_and_name(&self, lead: &str, found: &Found) -> Result<Option<String>> {
        if found.is_empty() {
            return Ok(None);
        }
        let dir = self.keep(found).context("cannot keep a copy")?;
        Ok(sentence(&format!("{lead} a copy in {} of", text::escaped(&dir.to_string_lossy())), found.keys()))
    }

    /// Returns the record with what is in the way, its plan, and what was in the way. Fails if force would.
    pub fn plan_force(&self, crossing: &Crossing) -> Result<(Record, Plan, Found)> {
        let crossing = &Crossing { is_forced: true, ..crossing.clone() };
        let mut record = self.with_forced(crossing.number)?;
        let plan = self.draft_plan(&record, crossing)?;
        let target = record.side(crossing.to);
        let start = if crossing.to == Side::Before { &mut record.after } else { &mut record.before };
        let mut found = Found::new();
        for path in plan.conflicts.iter().chain(&plan.passed) {
            *start = self.take_in(path, [*start, target], &mut found)?;
        }
        let plan = self.draft_plan(&record, crossing)?;
        plan.refuse_conflicts(None)?;
        Ok((record, plan, found))
    }

    /// Returns `start` with what is now at `path`, or at the directory above it that is gone.
    fn take_in(&self, path: &Path, [start, target]: [Id; 2], found: &mut Found) -> Result<Id> {
        if let Some((dir, Part::Ref)) = git::part(path)
            && let Some(entry) = self.packed_ref(&dir, path)?
        {
            found.insert(path.into(), Some(entry.clone()));
            return self.objects().edit(start, &[(path.into(), Some(entry))].into());
        }
        let gone = path.ancestors().skip(1).take_while(|dir| self.disk.dir(dir).is_err());
        let path = gone.last().unwrap_or(path);
        let now = self.look_and_store(path)?;
        let wanted = self.objects().entry(target, path)?;
        let must_empty = dir_mode(&wanted).is_none() && (wanted.is_some() || path.ends_with(".git"));
        if dir_mode(&now).is_some() && !must_empty {
            return self.objects().edit(start, &[(path.into(), now)].into());
        }
        let mut below = Found::new();
        let mut waiting = vec![(path.to_owned(), now)];
        while let Some((path, now)) = waiting.pop() {
            if dir_mode(&now).is_some() {
                for name in disk::list(&self.disk.dir(&path)?)? {
                    let inner = path.join(name?);
                    waiting.push((inner.clone(), self.look_and_store(&inner)?));
                }
            }
            below.insert(path, now);
        }
        // A directory keeps what it held through an edit, unless something else takes its place first.
        let emptied =
            self.objects().edit(start, &[(path.into(), Some(Entry::Gap(Gap::default())))].into())?;
        let edited = self.objects().edit(emptied, &below);
        found.extend(below);
        edited
    }

    fn look_and_store(&self, path: &Path) -> Result<Option<Entry>> {
        if (self.hides)(path) {
            return Ok(Some(Entry::Gap(Gap::default())));
        }
        let now = self.disk.look(path)?;
        if matches!(&now, Some(Entry::File { id, .. }) if !self.objects().has(id)) {
            self.objects().add_stream(self.disk.file(path)?)?;
        }
        Ok(now)
    }

    /// Writes these files to a new directory, and returns that.
    fn keep(&self, found: &Found) -> Result<PathBuf> {
        let all = self.scope.store.join("kept");
        fs::create_dir_all(&all)?;
        let mut number = 1;
        let dir = loop {
            let dir = all.join(number.to_string());
            match fs::create_dir(&dir) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                made => break made.map(|()| dir)?,
            }
        };
        for (path, entry) in found {
            let linked = path.strip_prefix(git::LINKED).map(|below| Path::new(".git").join(below));
            let copy = dir.join(linked.as_ref().unwrap_or(path));
            fs::create_dir_all(disk::split(&copy).0)?;
            match entry {
                Some(Entry::File { id, mode, .. }) => {
                    let file =
                        File::options().write(true).create_new(true).mode(mode & 0o777 | 0o400).open(copy)?;
                    self.objects().copy(id, &file)?;
                    file.sync_all()?;
                }
                Some(Entry::Link(target)) => symlink(target, copy)?,
                Some(Entry::Gap(_)) => self.keep_large(path, &copy)?,
                _ => {}
            }
        }
        Ok(dir)
    }

    /// Gives a file that is too large for the store the name `copy` too, or where that cannot be, copies it there.
    fn keep_large(&self, path: &Path, copy: &Path) -> Result<()> {
        let (dir, name) = disk::split(path);
        if linkat(self.disk.dir(dir)?, name, CWD, copy, AtFlags::empty()).is_err() {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(copy)?;
            io::copy(&mut self.disk.file(path)?, &mut file)?;
            file.sync_all()?;
        }
        Ok(())
    }
}
