//! Carries out a plan. A path that is there already is passed over, and each step leaves a state that the
//! next attempt knows, so it can be cut short anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Seek;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags, XattrFlags};
use rustix::io::Errno;
use store::order::{Crossing, Report};
use store::{Entry, Id, Identity, Parts, Record, Side, is_same};

use crate::disk::{self, DRAFT, Stat};
use crate::failpoint;
use crate::git::{self, Part};
use crate::names::{listed, name, sentence};
use crate::plan::{Plan, Prepared, changes_kind, dir_mode, select};
use crate::project::Project;
use crate::spread;
use crate::turn::ALL;

type Step = [Option<Entry>; 2];

const ACL: &str = "system.posix_acl_access";

impl Project<'_> {
    pub fn check(&self, number: u64, to: Side) -> Result<Report> {
        self.plan(&self.records.load(number)?, to).map(|_| Report::default())
    }

    /// Checks that `crossing` is possible, and leaves its plan in `prepared` if the next order can use that.
    pub fn prepare(&mut self, crossing: &Crossing, prepared: &mut Option<Prepared>) -> Result<Report> {
        if !crossing.named.is_empty() {
            let record = self.records.load(crossing.number)?;
            let target = record.side(crossing.to);
            let mut changes = self.changes(record.before, record.after)?;
            changes.extend(record.missed.iter().map(|path| (path.into(), [None, None])));
            let companions = self.companions(crossing, &changes, target);
            if !companions.is_empty() {
                return Ok(Report { companions, ..Report::default() });
            }
            select(crossing, &mut changes);
            let is_changed = |named: &&PathBuf| {
                let is_linked = |path: &Path| path.starts_with(git::LINKED) && *named == Path::new(".git");
                let whole = self.whole_database(named, &changes, target);
                changes.keys().any(|path| whole.iter().any(|part| path.starts_with(part)) || is_linked(path))
            };
            let (changed, others): (Vec<_>, Vec<_>) = crossing.named.iter().partition(is_changed);
            match (listed(changed), listed(others)) {
                (None, _) => return Ok(Report::default()),
                (Some(changed), Some(others)) => {
                    bail!("what last changed {changed} did not change {others}; name them one at a time")
                }
                (Some(_), None) => {}
            }
        }
        let note = if crossing.is_forced { self.force(crossing)? } else { None };
        let record = self.with_forced(crossing.number)?;
        let plan = self.allowed_plan(&record, crossing)?;
        let is_idle = plan.moves.is_empty()
            && plan.steps.values().flatten().flatten().all(|entry| entry.below().is_some());
        let reasons = self.what_stays(&plan, &record);
        if is_idle && !crossing.named.is_empty() && !reasons.is_empty() {
            bail!("nothing of that can be restored; {}", reasons.join("; "));
        }
        let copies = if crossing.keeps_copies { self.keep_replaced(&plan)? } else { None };
        // A plan may rest on content that planning has made, such as `packed-refs` without one ref.
        if !self.objects().has_uncommitted() {
            *prepared = Some(Prepared { owner: self.scope.owner.clone(), crossing: crossing.clone(), plan });
        }
        Ok(Report { has_more: true, notes: note.into_iter().chain(copies).collect(), ..Report::default() })
    }

    fn allowed_plan(&self, record: &Record, crossing: &Crossing) -> Result<Plan> {
        let plan = self.draft_plan(record, crossing)?;
        let [what, verb] = match (crossing.to, record.bases) {
            (Side::Before, None) => ["turn", "undo"],
            (Side::Before, Some(_)) => ["merge", "undo"],
            (Side::After, _) => ["undo", "redo"],
        };
        let is_new_merge = record.bases.is_some() && crossing.undone[0].is_all() && !record.is_undone;
        let unforced = if crossing.is_forced { Ok(()) } else { plan.refuse_unforced(verb) };
        let allowed = plan.refuse_conflicts((!is_new_merge).then_some([what, verb])).and(unforced);
        if allowed.is_err() && !crossing.is_forced && !is_new_merge {
            // Each of those refusals advises force, so one that force would meet too comes first.
            self.plan_force(crossing)?;
        }
        allowed.map(|()| plan)
    }

    pub fn restore(&mut self, crossing: &Crossing, prepared: Option<Prepared>) -> Result<Report> {
        let &Crossing { number, to, .. } = crossing;
        let record = self.records.load(number)?;
        let is_for_this =
            |prepared: &Prepared| prepared.owner == self.scope.owner && prepared.crossing == *crossing;
        let plan = match prepared.filter(is_for_this) {
            Some(prepared) => prepared.plan,
            None => self.allowed_plan(&self.with_forced(number)?, crossing)?,
        };
        self.keep_what_goes(&plan)?;
        self.announce(&plan.steps, &crossing.elders)?;
        failpoint::pass()?;
        self.save(number, &Record { is_unfinished: true, ..record.clone() })?;
        self.apply(&plan)?;
        failpoint::pass()?;
        let edits = plan.steps.iter().map(|(path, [_, to])| (path.clone(), to.clone())).collect();
        // What has come back is as much in cover as it was.
        self.amend_scan(&edits).ok();
        match record.bases {
            Some(bases) => {
                let [from, to] = crossing.undone.each_ref().map(|undone| self.base_without(bases, undone));
                let unmerged = record.missed.iter().cloned().chain(plan.attached.iter().map(Into::into));
                self.move_base([from?, to?], &unmerged.collect())?
            }
            None => self.follow(&plan, record.side(to)),
        }
        let is_undone = crossing.undone[1].is_all();
        self.save(number, &Record { is_unfinished: false, is_undone, ..record.clone() })?;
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
            // Only the record of a revert is brought about without having been undone.
            Side::After if crossing.undone[0].is_all() && !record.is_undone => "taking back",
            Side::After => "doing again",
        };
        let stays = self.what_stays(&plan, &record);
        let text = stays.join("\n");
        let outside = (record.bases.is_none() && self.lacks_git())
            .then(|| "left as they are, being outside the project: git's commits, refs and index".into());
        let notes = sentence(lead, written).into_iter().chain(stays).chain(outside).collect();
        let paths = (plan.steps.iter().filter(is_file).count() + plan.moves.len()) as u64;
        Ok(Report { notes, text, paths, ..Report::default() })
    }

    /// Returns the sentences that name what `plan` does not restore. No path is in two of them.
    fn what_stays(&self, plan: &Plan, record: &Record) -> Vec<String> {
        let [mut partial, mut gone, mut left, mut refs] = [const { BTreeSet::new() }; 4];
        for path in &plan.missed {
            match git::part(path) {
                _ if plan.steps.contains_key(path) || plan.moves.contains_key(path) => {
                    partial.insert(path.clone())
                }
                Some((_, Part::Ref)) if record.bases.is_none() => refs.insert(path.clone()),
                Some((dir, Part::Object)) => left.insert(dir.join("objects")),
                None if record.bases.is_none() && self.disk.stat(path).is_err() => gone.insert(path.clone()),
                _ => left.insert(path.clone()),
            };
        }
        let attached = plan.attached.iter().filter(|path| !plan.missed.contains(*path));
        let sentences = [
            sentence("these keep some changes to their content, of which there is no copy", partial),
            sentence("not brought back, having no checkpoint", gone),
            sentence("left as they are, having no checkpoint", left),
            sentence("left as they are, since somebody else may have moved them", refs),
            sentence("left as they are, being ignored and changed since", &plan.passed),
            sentence("left as they are, to match the rest of their database", attached),
            sentence("left as they are, since another branch is checked out", &plan.checked_out),
        ];
        sentences.into_iter().flatten().collect()
    }

    /// Returns the workspace's base for a merge between these `bases`, once `undone` is taken back.
    fn base_without(&self, [old, new]: [Id; 2], undone: &Parts) -> Result<Id> {
        if undone.is_all() || undone.is_empty() {
            return Ok(if undone.is_empty() { new } else { old });
        }
        let changes = self.objects().changes(old, new)?.into_iter().filter(|(path, _)| undone.has(path));
        self.objects().edit(new, &changes.map(|(path, [old, _])| (path, old)).collect())
    }

    /// Stores what is about to be overwritten, if the store has lost it.
    pub fn keep_what_goes(&self, plan: &Plan) -> Result<()> {
        for (path, [from, _]) in &plan.steps {
            if matches!(from, Some(Entry::File { id, .. }) if !self.objects().has(id))
                && let Ok(file) = self.disk.file(path)
            {
                self.objects().add_stream(file)?;
            }
        }
        Ok(())
    }

    /// Keeps the record of all that the owner has done in step with a restore to `target`. It serves only `changes`.
    fn follow(&mut self, plan: &Plan, target: Id) {
        let all = self.records.load(ALL).and_then(|all| {
            let edit = |path: &PathBuf| Ok((path.clone(), self.objects().entry(target, path)?));
            let edits = plan.steps.keys().map(edit).collect::<Result<_>>()?;
            Ok(Record { after: self.objects().edit(all.after, &edits)?, ..all })
        });
        all.and_then(|all| self.save(ALL, &all)).ok();
    }

    fn apply(&self, plan: &Plan) -> Result<()> {
        let each = |act: fn(&Self, &Plan, &Path, &Step) -> Result<()>| {
            move |(path, step): (&PathBuf, &Step)| {
                failpoint::pass().and_then(|()| act(self, plan, path, step)).with_context(|| name(path))
            }
        };
        let parents = plan.steps.keys().chain(plan.moves.keys()).map(|path| disk::split(path).0);
        let own = plan.steps.iter().filter(|(_, step)| step.iter().any(|side| dir_mode(side).is_some()));
        let dirs: BTreeSet<_> = parents.chain(own.map(|(path, _)| path.as_path())).collect();
        let opened: Vec<_> = dirs.into_iter().filter_map(|dir| Some((dir, self.open_up(dir)?))).collect();
        plan.steps.iter().rev().try_for_each(each(|project, _, path, step| project.remove(path, step)))?;
        // Git must find each object that an index or a ref names, wherever this is cut short.
        let [mut made, mut early, mut last] = [const { Vec::new() }; 3];
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for put @ (path, [_, to]) in plan.steps.iter().filter(|(path, _)| !plan.is_vacated(path)) {
            match git::part(path) {
                _ if dir_mode(to).is_some() => made.push(put),
                Some((_, Part::Object)) => early.push(put),
                // A file that is written in place may have another name in any directory.
                None if plan.shared.contains(path) => early.push(put),
                None => files.entry(disk::split(path).0.as_os_str()).or_default().push(put),
                Some(_) => last.push(put),
            }
        }
        made.into_iter().chain(early).try_for_each(each(Self::put))?;
        // A directory has one draft at a time, so each is one thread's work.
        spread::each(files.into_values().collect(), |puts| puts.into_iter().try_for_each(each(Self::put)))?;
        last.into_iter().try_for_each(each(Self::put))?;
        for (to, (from, identity)) in &plan.moves {
            self.move_gap(from, to, *identity).with_context(|| name(to))?;
        }
        if !plan.moves.is_empty() {
            plan.steps.iter().filter(|(path, _)| plan.is_vacated(path)).try_for_each(each(Self::put))?;
            plan.steps
                .iter()
                .rev()
                .filter(|(_, [_, to])| to.is_none())
                .try_for_each(each(|project, _, path, step| project.remove(path, step)))?;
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

    fn put(&self, plan: &Plan, path: &Path, [from, to]: &Step) -> Result<()> {
        let Some(entry) = to else { return Ok(()) };
        let (now, old) = self.disk.look_and_open(path)?.unzip();
        if is_same(&now, to) || dir_mode(&now).and(dir_mode(to)).is_some() {
            return Ok(());
        }
        ensure!(now.is_none() || is_same(&now, from), "it changed meanwhile");
        let (parent, name) = disk::split(path);
        let dir = self.disk.dir(parent)?;
        match (entry, now.zip(old.flatten())) {
            (Entry::File { mode, id, .. }, Some((Entry::File { id: held, .. }, old))) => {
                let is_shared = plan.shared.contains(path);
                if is_shared && *id != held {
                    fs::fchmod(&old, Mode::from_raw_mode(mode | 0o200))?;
                    let mut file = File::from(self.disk.reach(path, OFlags::WRONLY)?);
                    self.objects().copy(id, &file)?;
                    let length = file.stream_position()?;
                    file.set_len(length)?;
                }
                if is_shared || *id == held && self.disk.stat(path)?.links == 1 {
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
