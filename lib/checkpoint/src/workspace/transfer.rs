//! Plans a merge or an update, as a record that a restore then carries out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use store::order::{Flow, Report};
use store::{Changes, Entry, Id, Record, is_same};

use super::arrival::Merging;
use super::base::{Base, Edits, Unsettled};
use super::files::{Outcome, PROJECT, Side, WORKSPACE};
use super::renames::Additions;
use super::repository::{Repository, Trees};
use super::{BASE, OFFER};
use crate::merge::MARKS;
use crate::names::{name, sentence};
use crate::project::Project;

/// A merge or an update while it is planned.
struct Transfer<'a> {
    project: &'a Project<'a>,
    trees: Trees,
    old: &'a Base,
    /// What the base becomes.
    new: Base,
    repositories: &'a [Repository<'a>],
    /// The paths at which the workspace has lost the user's work, each with the version that it has instead.
    lost: Edits,
    /// What is to change here.
    edits: Edits,
    /// What has changed on the other side, and cannot come.
    behind: BTreeSet<PathBuf>,
    report: Report,
}

impl Project<'_> {
    /// Returns the record that brings the offer here, and what there is to say about it.
    pub(super) fn plan_transfer(&mut self, flow: &Flow) -> Result<(Record, Report)> {
        let base = self.records.load(BASE)?.before;
        let old = Base::read(self.objects(), base)?;
        let offered = self.records.load(OFFER)?;
        let written = offered.missed.iter().map(PathBuf::from);
        let (asked, ignored): (Vec<_>, Vec<_>) = written.partition(|path| is_asked_for(flow, path));
        let named = &BTreeSet::from_iter(typed(flow).iter().cloned().chain(asked));
        // A file that comes into an ignored directory must not overwrite one that the scan has passed over.
        let (mut arriving, _) = self.carried(old.files, offered.after, named)?;
        arriving.retain(|_, [old, _]| old.is_none());
        let here = self.scan(None, &Vec::from_iter(arriving.into_keys()))?.tree;

        let [workspace, project] =
            if *flow == Flow::Update { [here, offered.after] } else { [offered.after, here] };
        let trees = Trees { user: old.user, workspace, project, here };
        let git = self.scope.git_program();
        let (changes, _) = self.work(old.files, workspace)?;
        let repositories = self.repositories(&git, trees, &changes)?;
        let mut transfer = Transfer {
            project: self,
            trees,
            old: &old,
            new: old.clone(),
            lost: self.lost(&old, &changes, &repositories, named)?,
            repositories: &repositories,
            edits: Edits::new(),
            behind: BTreeSet::new(),
            report: Report::default(),
        };
        if *flow == Flow::Update {
            transfer.update()?;
        } else {
            transfer.merge(flow, named, ignored)?;
        }
        let Transfer { new, edits, behind, report, .. } = transfer;
        let record = Record {
            before: here,
            after: self.objects().edit(here, &edits)?,
            missed: behind.into_iter().filter(|_| *flow != Flow::Update).map(Into::into).collect(),
            bases: Some([base, new.write(self.objects())?]),
            ..Record::default()
        };
        Ok((record, report))
    }
}

impl Transfer<'_> {
    /// Merges the files. `select` may narrow the other side's changes, or refuse them.
    fn merge_files(
        &mut self,
        named: &BTreeSet<PathBuf>,
        select: impl FnOnce(&mut Changes) -> Result<()>,
    ) -> Result<Outcome> {
        let Self { project, trees, .. } = *self;
        let base = project.objects().edit(self.old.files, &self.lost)?;
        let [ours, theirs] = if trees.here == trees.project {
            [(PROJECT, trees.project), (WORKSPACE, trees.workspace)]
        } else {
            [(WORKSPACE, trees.workspace), (PROJECT, trees.project)]
        };
        let (mut coming, behind) = project.carried(base, theirs.1, named)?;
        select(&mut coming)?;
        self.behind.extend(behind.into_iter().filter(|path| named.is_empty() || is_within(path, named)));
        let edits: Edits = coming.iter().map(|(path, [_, new])| (path.clone(), new.clone())).collect();
        let mut outcome = project.merge_trees(
            &project.scope.git_program(),
            base,
            Side { label: ours.0, tree: ours.1, changes: &project.work(base, ours.1)?.0 },
            Side { label: theirs.0, tree: theirs.1, changes: &coming },
        )?;
        for path in outcome.passed.extract_if(.., |path| named.contains(&*path)) {
            outcome.edits.insert(path.clone(), edits[&path].clone());
        }
        self.note(sentence(
            "these ignored files have changed on both sides, and each keeps its own",
            &outcome.passed,
        ));
        self.edits.clone_from(&outcome.edits);

        // Whatever has not come stays a change of its side.
        self.new.files = if named.is_empty() {
            let old = |path: &PathBuf| Ok((path.clone(), project.objects().entry(self.old.files, path)?));
            project.objects().edit(theirs.1, &outcome.passed.iter().map(old).collect::<Result<_>>()?)?
        } else {
            let mut taken = edits;
            outcome.passed.iter().for_each(|path| _ = taken.remove(path));
            self.lost.retain(|path, _| taken.contains_key(path));
            project.objects().edit(self.old.files, &taken)?
        };
        Ok(outcome)
    }

    fn merge(&mut self, flow: &Flow, named: &BTreeSet<PathBuf>, mut ignored: Vec<PathBuf>) -> Result<()> {
        let Self { project, trees, old, repositories, .. } = *self;
        let is_taken = |path: &Path| named.is_empty() || is_within(path, named);
        let Outcome { conflicts, .. } = self.merge_files(named, |changes| {
            old.notes.besides().for_each(|beside| _ = changes.remove(&beside));
            let partners =
                if named.is_empty() { BTreeSet::new() } else { renamed(project, changes, &is_taken) };
            changes.retain(|path, _| is_taken(path) || partners.contains(path));
            let unchanged =
                typed(flow).iter().filter(|dir| !changes.keys().any(|path| path.starts_with(dir)));
            refuse([sentence("the workspace has no change that a merge can carry in these", unchanged)])?;
            require_settled(project, old, trees.workspace, changes, &is_taken)
        })?;
        let is_frozen = |path: &&PathBuf| {
            project.scope.closed.frozen.iter().any(|frozen| project.scope.root.join(path).starts_with(frozen))
        };
        refuse([
            sentence(
                "both sides have changed",
                BTreeSet::from_iter(conflicts.iter().map(|path| without_label(path))),
            )
            .map(|cause| {
                format!(
                    "{cause}. Nothing was merged; {}, and the model settles them",
                    text::advice::ctl("update")
                )
            }),
            sentence("commands may not change these in the project", self.edits.keys().filter(is_frozen)),
        ])?;
        self.new.notes.unsettled.retain(|conflict| !is_taken(conflict.path.as_ref()));
        self.new.user = project.objects().edit(old.user, &self.lost)?;
        let merged = project.objects().edit(trees.project, &self.edits)?;
        let differs = |path: &&PathBuf| {
            let [merged, its] =
                [merged, trees.workspace].map(|tree| project.objects().entry(tree, path).ok().flatten());
            let is_elsewhere =
                |repository: &Repository| repository.is_elsewhere && path.starts_with(&repository.top);
            !is_same(&merged, &its) && !repositories.iter().any(is_elsewhere)
        };
        let kept = project.files_of(old.files, self.lost.keys().filter(differs).cloned());
        self.note(
            sentence("the workspace had lost your own work in these, so that stays as you have it", kept)
                .map(|note| note + ". To take the workspace's version instead, undo, and merge that path"),
        );
        ignored.retain(|path| is_taken(path));
        self.note(
            sentence("these are in ignored directories, so they stay in the workspace", ignored)
                .map(|note| note + ". To take one, merge its path"),
        );
        if named.is_empty() && project.new_repository(old.user, trees.workspace)?.is_some() {
            self.note(Some(
                "the project has no repository, so the session's commits stay in the workspace".into(),
            ));
        }

        for repository in repositories.iter().filter(|_| named.is_empty()) {
            let Some(workspace) = &repository.workspace else { continue };
            let sent = self.new.notes.sent(&repository.top);
            match (flow, workspace.under_way) {
                (Flow::Merge(_), Some(operation)) if workspace.merging.is_none() && !repository.was_busy => {
                    bail!(
                        "a {operation} is under way in the workspace. Have the model finish or abort it, or take only \
                     the files with merge squash"
                    )
                }
                (Flow::Merge(name), _) => {
                    let merging =
                        Merging { project, trees, base: old, edits: &self.edits, behind: &self.behind, name };
                    let brought = repository.merge(&merging, sent).map_err(|error| {
                        error.context(
                            "the commits cannot be brought, though merge squash would take the files",
                        )
                    })?;
                    self.edits.extend(brought.edits);
                    self.report.notes.extend(brought.notes);
                }
                _ => sent.commit.clone_from(&workspace.refs.head),
            }
        }
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        let Self { project, trees, old, repositories, .. } = *self;
        require_settled(
            project,
            old,
            trees.workspace,
            &project.work(old.files, trees.workspace)?.0,
            &|_| true,
        )?;
        let Outcome { conflicts, .. } = self.merge_files(&BTreeSet::new(), |_| Ok(()))?;
        self.new.user = trees.project;
        self.note(sentence("these are too large or unreadable, so they did not come", &self.behind));
        self.edits.extend(old.notes.besides().map(|beside| (beside, None)));
        self.new.notes.unsettled.clear();

        let (mut marked, mut unmarked) = (Vec::new(), Vec::new());
        for path in conflicts {
            let now = project.objects().entry(trees.workspace, &path)?;
            let left = self.edits.get(&path).cloned().unwrap_or(now.clone());
            let theirs = project.objects().entry(trees.project, &path)?;
            if is_marked(project, &left, MARKS[0]) {
                marked.push(path);
            } else if left.is_some() || theirs.is_some() {
                // Git gives a file a new name if a directory is in its place.
                let beside = (now.is_some() || theirs.is_some())
                    .then(|| self.put_beside(&path, theirs))
                    .transpose()?;
                self.new.notes.unsettled.push(Unsettled {
                    path: path.clone().into(),
                    left,
                    beside: beside.map(Into::into),
                });
                unmarked.push(path);
            }
        }
        let mut tasks = Vec::from_iter(sentence(
            "Both sides changed these, so settle them and remove the conflict markers",
            marked,
        ));
        tasks.extend(sentence("These conflict in a way that markers cannot show", unmarked).map(|task| {
            format!(
                "{task}. Make each file what it should be. Where the user's side is beside it, as NAME~{PROJECT}, \
                 delete that too"
            )
        }));
        for repository in repositories {
            let brought = repository.update(project, trees, self.new.notes.sent(&repository.top))?;
            self.edits.extend(brought.edits);
            self.report.notes.extend(brought.notes);
            let place = name(&repository.top.join(".git"));
            tasks.extend(brought.is_merging.then(|| {
                format!("Then finish the merge that is under way in {place}, with git add and git commit")
            }));
        }
        self.report.text = tasks.into_iter().map(|task| task + ".\n").collect();
        Ok(())
    }

    /// Puts the project's version of `path` beside it, or a note if the project has no such file.
    fn put_beside(&mut self, path: &Path, theirs: Option<Entry>) -> Result<PathBuf> {
        let objects = self.project.objects();
        let free = |place: &Path| {
            matches!(objects.entry(self.trees.workspace, place), Ok(None)) && !self.edits.contains_key(place)
        };
        let is_blocked = |above: &&Path| matches!(objects.entry(self.trees.workspace, above), Ok(Some(entry)) if entry.below().is_none());
        let mut beside = path.ancestors().skip(1).find(is_blocked).unwrap_or(path).as_os_str().to_owned();
        loop {
            beside.push(format!("~{PROJECT}"));
            if free(beside.as_ref()) {
                break;
            }
        }
        let entry = match theirs {
            Some(entry @ (Entry::File { .. } | Entry::Link(_))) => entry,
            _ => {
                let note = format!("The user's project has no file {}.\n", name(path));
                Entry::file(0o644, objects.add(note.as_bytes())?, note.len() as u64)
            }
        };
        self.edits.insert(beside.clone().into(), Some(entry));
        Ok(beside.into())
    }

    fn note(&mut self, note: Option<String>) {
        self.report.notes.extend(note);
    }
}

/// Returns both names of each file that has been renamed from or to a path that `is_taken`.
fn renamed(project: &Project, changes: &Changes, is_taken: &dyn Fn(&Path) -> bool) -> BTreeSet<PathBuf> {
    let [all, taken] = [Additions::of(changes, |_| true), Additions::of(changes, is_taken)];
    let mut names = BTreeSet::new();
    for (path, [old, _]) in changes.iter().filter(|(_, [_, new])| new.is_none()) {
        let successor = if is_taken(path) { &all } else { &taken }.successor(project, old);
        names.extend(successor.into_iter().flat_map(|(new, _)| [path.clone(), new.clone()]));
    }
    names
}

/// Git renames a file that is in a directory's way. This returns the name that people know it by.
fn without_label(path: &Path) -> PathBuf {
    let name = path.to_string_lossy();
    let plain = [PROJECT, WORKSPACE].iter().find_map(|label| name.strip_suffix(label)?.strip_suffix('~'));
    plain.map_or(path.into(), Into::into)
}

/// Returns the paths that a person has given to a merge.
fn typed(flow: &Flow) -> &[PathBuf] {
    if let Flow::Part(paths) = flow { paths } else { &[] }
}

/// Tells whether a merge of paths takes this file, which was written in an ignored directory. The top does not.
pub fn is_asked_for(flow: &Flow, path: &Path) -> bool {
    typed(flow).iter().any(|dir| dir != Path::new("") && path.starts_with(dir))
}

fn is_within(path: &Path, named: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().any(|dir| named.contains(dir))
}

/// Fails with the first of these causes that there is.
fn refuse<const N: usize>(causes: [Option<String>; N]) -> Result<()> {
    causes.into_iter().flatten().next().map_or(Ok(()), |cause| bail!(cause))
}

fn is_marked(project: &Project, entry: &Option<Entry>, marker: &str) -> bool {
    let content = project.content(entry).unwrap_or_default();
    content.split(|byte| *byte == b'\n').any(|line| line.starts_with(marker.as_bytes()))
}

/// Fails if a conflict that an update has left in the `workspace` is still there, at a path that `counts`.
fn require_settled(
    project: &Project,
    base: &Base,
    workspace: Id,
    changes: &Changes,
    counts: &dyn Fn(&Path) -> bool,
) -> Result<()> {
    let objects = project.objects();
    let mut unsettled = Vec::new();
    for Unsettled { path, left, beside } in
        base.notes.unsettled.iter().filter(|conflict| counts(conflict.path.as_ref()))
    {
        let is_beside = beside.as_ref().map_or(Ok(true), |beside| {
            objects.entry(workspace, beside.as_ref()).map(|entry| entry.is_some())
        })?;
        unsettled
            .extend((is_beside && is_same(&objects.entry(workspace, path.as_ref())?, left)).then_some(path));
    }
    // A file may be about conflicts, so git's own markers count only while git too calls it conflicted.
    let marked = changes.iter().filter(|(path, [old, new])| {
        let is_new = |marker| is_marked(project, new, marker) && !is_marked(project, old, marker);
        is_new("<<<<<<< ") && project.is_conflicted(workspace, path) || is_new(MARKS[0])
    });
    refuse([
        sentence("these still hold conflict markers", marked.map(|(path, _)| path)),
        sentence("nobody has chosen a version of these", unsettled).map(|cause| {
            format!("{cause}. Change each, or delete the NAME~{PROJECT} beside it to keep it as it is")
        }),
    ])
}
