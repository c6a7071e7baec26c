//! What taking the project to one side of a record would do, and whether anything forbids it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rustix::fs::FileType;
use rustix::io::Errno;
use store::order::Crossing;
use store::{Changes, Entry, Identity, Record, Side, is_same};

use crate::disk::{self, DRAFT};
use crate::git::{self, Part};
use crate::names::{listed, name};
use crate::project::Project;
use crate::spread;

#[derive(Default)]
pub struct Plan {
    /// From what is there to what should be. Neither is a gap.
    pub steps: Changes,
    /// For each place that a gap is to go back to: where it is, and what.
    pub moves: BTreeMap<PathBuf, (PathBuf, Identity)>,
    /// What there is no copy of.
    pub missed: BTreeSet<PathBuf>,
    /// Ignored files that have changed since, as a log does. They are not worth a refusal.
    pub passed: Vec<PathBuf>,
    /// The refs that it moves.
    pub refs: Vec<PathBuf>,
    /// The files of a database that stay, because another of its files does.
    pub attached: Vec<PathBuf>,
    /// What has changed since, and so forbids it.
    pub conflicts: BTreeSet<PathBuf>,
    /// What the turn removed or overwrote and cannot come back, and the files that it made, which may hold that now.
    pub lost: Vec<PathBuf>,
    pub successors: Vec<PathBuf>,
    /// The files whose old content is stored, but in whose place is something that is not. Only force restores them.
    pub displaced: Vec<PathBuf>,
    /// The sentences that say which other branch is checked out now, and the paths that stay for that reason.
    pub switched: Option<String>,
    pub checked_out: Vec<PathBuf>,
    /// The files that are written in place, and so under each of their names.
    pub shared: BTreeSet<PathBuf>,
}

/// The plan of a crossing that has just been found possible. It serves only if that crossing is the very next order.
pub struct Prepared {
    pub owner: String,
    pub crossing: Crossing,
    pub plan: Plan,
}

pub fn dir_mode(entry: &Option<Entry>) -> Option<u32> {
    if let Some(Entry::Dir { mode, .. }) = entry { Some(*mode) } else { None }
}

/// No rename does this, so the path is empty in between.
pub fn changes_kind([from, to]: &[Option<Entry>; 2]) -> bool {
    dir_mode(from).is_some() != dir_mode(to).is_some()
}

/// Tells whether `crossing` restores `path`. A git directory goes as a whole.
pub fn selects(Crossing { undone, .. }: &Crossing, path: &Path) -> bool {
    let top = git::top(path);
    let path =
        top.as_deref().map_or(path, |top| if top == Path::new(git::LINKED) { ".git".as_ref() } else { top });
    undone[0].has(path) != undone[1].has(path)
}

/// Keeps the changes that `crossing` selects, and those of the directories above them.
pub fn select(crossing: &Crossing, changes: &mut Changes) {
    let selected = changes.keys().filter(|path| selects(crossing, path));
    let above: BTreeSet<_> = selected.flat_map(|path| path.ancestors().skip(1)).collect();
    let above: BTreeSet<_> = above.into_iter().map(Path::to_owned).collect();
    changes.retain(|path, sides| {
        let comes_or_goes = changes_kind(sides) && sides.contains(&None);
        selects(crossing, path) || comes_or_goes && above.contains(path)
    });
}

impl Project<'_> {
    /// Fails if the project has changed since, or if the store lacks what it needs.
    pub fn plan(&self, record: &Record, to: Side) -> Result<Plan> {
        let plan = self.draft_plan(record, &Crossing::whole(0, to))?;
        plan.refuse_conflicts(None).map(|()| plan)
    }

    /// Returns the plan with its conflicts. Fails if the store lacks what it needs, or if no force could help.
    pub fn draft_plan(&self, record: &Record, crossing: &Crossing) -> Result<Plan> {
        let to = crossing.to;
        let trees =
            if to == Side::Before { [record.after, record.before] } else { [record.before, record.after] };
        let mut plan = self.moves(&self.objects().changes(trees[0], trees[1])?);
        // The rest is planned as if what is to move were on neither side.
        let sources = plan.moves.values().map(|(from, _)| (from.clone(), None)).collect();
        let targets = plan.moves.keys().map(|to| (to.clone(), None)).collect();
        let trees = [self.objects().edit(trees[0], &sources)?, self.objects().edit(trees[1], &targets)?];
        let mut changes = self.objects().changes(trees[0], trees[1])?;
        if to == Side::Before && record.bases.is_none() {
            self.settle_displaced(&mut changes, crossing, &mut plan);
        }
        let gaps: Changes = changes
            .extract_if(.., |path, sides| {
                sides.iter().flatten().any(Entry::is_gap) && !plan.displaced.contains(path)
            })
            .collect();
        plan.missed.extend(gaps.keys().cloned().chain(record.missed.iter().map(PathBuf::from)));
        select(crossing, &mut changes);
        plan.moves.retain(|to, (from, _)| selects(crossing, to) || selects(crossing, from));
        let mut conflicts = self.settle_refs(&mut changes, trees, &mut plan.refs)?;
        // A file outside git is judged by itself, so many can be read at once.
        let files = Vec::from_iter(changes.iter().filter(|(path, _)| git::part(path).is_none()));
        let misfits = BTreeSet::from_iter(spread::filter_map(files, |(path, step)| {
            Ok((!self.fits(path, step, &changes, record.is_unfinished)).then_some(path))
        })?);
        for (path, [from, to]) in &changes {
            let git = git::part(path);
            let part = git.as_ref().map(|it| it.1);
            let stays = || {
                git.as_ref()
                    .is_some_and(|(dir, _)| matches!(self.objects().entry(trees[1], dir), Ok(Some(_))))
            };
            if part == Some(Part::Object) && to.is_none() && stays() {
                continue;
            }
            let mut step = [from.clone(), to.clone()];
            if part == Some(Part::Index) && !self.settle_index(path, &mut step) {
                continue;
            }
            let is_ignored = step.iter().flatten().all(|it| it.is_ignored() && it.below().is_none());
            match part {
                _ if plan.is_vacated(path) || self.is_arrived(&plan, path) => {
                    drop(plan.steps.insert(path.clone(), step))
                }
                _ if plan.displaced.contains(path) && !crossing.is_forced => {}
                None if !misfits.contains(path) => drop(plan.steps.insert(path.clone(), step)),
                Some(_) if self.fits(path, &step, &changes, record.is_unfinished) => {
                    drop(plan.steps.insert(path.clone(), step))
                }
                Some(Part::Object | Part::Scratch)
                    if to.is_some() || path.file_name() != Some(".git".as_ref()) => {}
                None if is_ignored => plan.passed.push(path.clone()),
                _ => drop(conflicts.insert(path.clone())),
            }
        }
        if conflicts.iter().any(|path| matches!(git::part(path), Some((_, Part::Reftable)))) {
            bail!(
                "git has rewritten its reftable since that turn, and ollie cannot take single refs back in that \
                 format. Use git reflog and git reset for the commits, and turn/N/before for the files"
            );
        }
        let locks =
            plan.steps.keys().filter(|path| matches!(git::part(path), Some((_, Part::Ref | Part::Index))));
        if let Some(lock) =
            locks.map(|path| path.with_added_extension("lock")).find(|lock| self.disk.stat(lock).is_ok())
        {
            bail!("git holds {}. Wait for it to end, or remove that file if no git is running", name(&lock));
        }
        if record.bases.is_none() {
            self.refuse_checked_out(&plan.refs, trees[0])?;
        }
        plan.conflicts = conflicts;
        if record.bases.is_none() || to == Side::Before {
            self.spare_switched(&mut plan, &changes, trees)?;
        }
        self.keep_databases_whole(&mut plan, trees[1])?;
        plan.missed.retain(|path| selects(crossing, path));
        if to == Side::Before && record.bases.is_none() && !record.is_unfinished {
            self.find_successors(&mut plan, &gaps, record, crossing.number)?;
        }
        plan.shared = self.shared(crossing.number, &plan.steps);
        spread::each(plan.steps.values().collect(), |[_, to]| match to {
            Some(Entry::File { id, .. }) => self.objects().copy(id, io::sink()),
            _ => Ok(()),
        })?;
        Ok(plan)
    }

    /// Finds the stored files that a gap has replaced, and makes their `changes` start from what is there now.
    fn settle_displaced(&self, changes: &mut Changes, crossing: &Crossing, plan: &mut Plan) {
        for (path, [from, to]) in changes {
            let (Some(Entry::Gap(_)), Some(old @ (Entry::File { .. } | Entry::Link(_)))) = (&from, &to)
            else {
                continue;
            };
            // An ignored file, such as a log, is not worth a refusal.
            let is_wanted = selects(crossing, path) && (crossing.is_forced || !old.is_ignored());
            let can_keep = self.disk.stat(path).map_or(true, |now| now.kind == FileType::RegularFile);
            if !is_wanted || !can_keep || git::part(path).is_some() || (self.hides)(path) {
                continue;
            }
            match self.disk.look(path) {
                Ok(now) if now.is_none() || is_same(&now, to) => *from = now,
                Ok(now) => {
                    plan.displaced.push(path.clone());
                    // A smaller file stays a conflict, which force takes into the store.
                    if now.as_ref().is_some_and(Entry::is_gap) {
                        *from = now;
                    }
                }
                // What cannot be read cannot be kept, so it stays a gap and is named.
                Err(_) => {}
            }
        }
    }

    /// A gap that was only moved can be moved back, if it is still there and its old place can be cleared.
    fn moves(&self, changes: &Changes) -> Plan {
        let gap = |entry: &Option<Entry>| match entry {
            Some(Entry::Gap(gap)) if gap.identity != Identity::default() => Some(*gap),
            _ => None,
        };
        let places: HashMap<_, _> = changes
            .iter()
            .filter_map(|(path, [from, _])| Some((gap(from)?.identity, (path, gap(from)?))))
            .collect();
        let mut plan = Plan::default();
        for (path, [from, to]) in changes {
            let Some((old, &(place, new))) = gap(to).and_then(|it| Some((it, places.get(&it.identity)?)))
            else {
                continue;
            };
            let is_at = |path| self.disk.stat(path).is_ok_and(|it| it.identity == old.identity);
            let is_clear = || {
                gap(from).is_none()
                    && self.disk.look(path).is_ok_and(|now| now.is_none() || is_same(&now, from))
            };
            if place != path && (is_at(path) || is_at(place) && is_clear()) {
                plan.moves.insert(path.clone(), (place.clone(), old.identity));
                plan.missed
                    .extend(((old.size, old.modified) != (new.size, new.modified)).then(|| path.clone()));
            }
        }
        plan
    }

    /// Whether an earlier attempt has moved a gap to `path`.
    fn is_arrived(&self, plan: &Plan, path: &Path) -> bool {
        plan.moves
            .get(path)
            .is_some_and(|(_, identity)| self.disk.stat(path).is_ok_and(|it| it.identity == *identity))
    }

    /// `git status` rewrites an index without changing what it stages. Says whether there is anything to do.
    fn settle_index(&self, path: &Path, [from, to]: &mut [Option<Entry>; 2]) -> bool {
        let now = self.disk.read(path, 0).ok();
        let stages = |entry| {
            now.as_ref()
                .zip(self.content(entry))
                .is_some_and(|(now, then)| self.scope.stage_alike(path, now, &then))
        };
        if self.stage_alike(path, from, to) || stages(to) {
            return false;
        }
        if stages(from) {
            *from = self.disk.look(path).ok().flatten();
        }
        true
    }

    /// `is_resumed` says that an earlier attempt was cut short.
    fn fits(&self, path: &Path, step: &[Option<Entry>; 2], changes: &Changes, is_resumed: bool) -> bool {
        let [from, to] = step;
        let Ok(now) = self.disk.look(path) else { return false };
        let parent = disk::split(path).0;
        let has_place = changes.contains_key(parent)
            || self.disk.dir(parent).map_or_else(|it| it == Errno::NOENT && to.is_none(), |_| true);
        let is_midway = match now {
            None => changes_kind(step),
            Some(Entry::Dir { .. }) => dir_mode(from).or(dir_mode(to)).is_some(),
            Some(_) => false,
        };
        let must_empty = dir_mode(&now).is_some() && dir_mode(to).is_none();
        // A repository goes whole or not at all, and a ref that is new would be left behind.
        let crowded = if to.is_some() {
            Some(path.to_owned())
        } else {
            path.ends_with(".git").then(|| path.join("refs"))
        };
        has_place
            && (is_same(&now, from) || is_same(&now, to) || is_resumed && is_midway)
            && crowded.filter(|_| must_empty).is_none_or(|dir| self.holds_only(&dir, changes))
    }

    fn holds_only(&self, dir: &Path, changes: &Changes) -> bool {
        let is_ours = |name: OsString| {
            let path = dir.join(&name);
            name == DRAFT || changes.contains_key(&path) && self.holds_only(&path, changes)
        };
        match self.disk.dir(dir).and_then(|dir| disk::list(&dir)) {
            Ok(mut names) => names.all(|name| name.is_ok_and(is_ours)),
            Err(error) => matches!(error, Errno::NOTDIR | Errno::LOOP | Errno::NOENT),
        }
    }
}

impl Plan {
    /// Fails if anything has changed since. `advice` has what the record is of, and the verb that could be forced.
    pub fn refuse_conflicts(&self, advice: Option<[&str; 2]>) -> Result<()> {
        let Some(paths) = listed(&self.conflicts) else { return Ok(()) };
        let [has, them] = if self.conflicts.len() == 1 { ["has", "it"] } else { ["have", "them"] };
        let Some([what, verb]) = advice else {
            bail!("{paths} {has} changed since, and cannot be overwritten")
        };
        bail!("{paths} {has} changed since that {what}. `{verb} force` overwrites {them} and keeps a copy")
    }

    /// Fails if it would do what takes force, apart from overwriting later changes. `verb` is that of the command.
    pub fn refuse_unforced(&self, verb: &str) -> Result<()> {
        if let Some(switched) = &self.switched {
            bail!("{switched}. `{verb} force` moves only the refs, and leaves the files and the index alone");
        }
        if let Some(paths) = listed(&self.displaced) {
            bail!(
                "no checkpoint holds what is now in {paths}, as it is too large or was moved in from an ignored \
                 place. `undo force` restores the old content and keeps a copy of the new"
            );
        }
        let Some((lost, made)) = listed(&self.lost).zip(listed(&self.successors)) else { return Ok(()) };
        let them = if self.successors.len() == 1 { "it" } else { "them" };
        bail!(
            "no checkpoint can bring back {lost}, and what that turn made may be all that is left: {made}. \
             `undo force` takes {them} back and keeps a copy"
        )
    }

    pub fn is_moved(&self, path: &Path) -> bool {
        self.is_vacated(path) || self.moves.keys().any(|to| path.starts_with(to))
    }

    /// Whether `path` is free only once the moves are made.
    pub fn is_vacated(&self, path: &Path) -> bool {
        self.moves.values().any(|(from, _)| path.starts_with(from))
    }
}
