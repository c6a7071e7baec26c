//! Brings a session's commits, branches and tags to the project, without replacing any of the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use repo::history::{Blob, Commit, Replayed};
use repo::snapshot::Refs;
use store::is_same;

use super::base::{Base, Edits, Sent};
use super::commits::{Brought, HEAD, NAMED, builds_on, collide, count, is_linear, replay_notes, short};
use super::repository::{Repository, State, Trees};
use crate::names::sentence;
use crate::project::Project;

/// What decides whether commits may go on the user's branch.
pub struct Merging<'a> {
    pub project: &'a Project<'a>,
    pub trees: Trees,
    pub base: &'a Base,
    /// What the merge does to the files.
    pub edits: &'a Edits,
    /// The paths whose change does not arrive.
    pub behind: &'a BTreeSet<PathBuf>,
    /// The session's name.
    pub name: &'a str,
}

impl Repository<'_> {
    /// Plans the arrival of the session's commits, branches and tags in the project.
    pub fn merge(&self, merging: &Merging, sent: &mut Sent) -> Result<Brought> {
        let Some(State { refs: Refs { head, .. }, .. }) = &self.workspace else {
            return Ok(Brought::default());
        };
        let own = self.own_commits(sent)?;
        let label = label(merging.name);
        let mut arrival = Arrival { project: &self.project.refs, label: &label, moves: BTreeMap::new() };
        let (mut notes, mut edits) = (Vec::new(), Edits::new());
        if self.is_elsewhere {
            let branch =
                short(self.workspace.iter().find_map(|state| state.refs.branch.as_deref()).unwrap_or(HEAD));
            notes
                .push(format!("the session is on {branch}, so only its uncommitted work came to your files"));
        } else if let Some(head) = head.as_ref().filter(|_| !own.is_empty()) {
            match self.new_tip(merging, head, &own)? {
                Ok(replayed) => {
                    let branch = self.project.refs.branch.as_deref().unwrap_or(HEAD);
                    let changes = self.history().changes(self.project.refs.head.as_deref(), &replayed.tip)?;
                    self.snapshot.stage(&changes)?;
                    edits = self.missing_files(merging, &changes)?;
                    let new = own.len() - replayed.redundant;
                    notes.extend((new > 0).then(|| format!("{} went on {}", count(new), short(branch))));
                    notes.extend(replay_notes(&replayed));
                    arrival.moves.insert(branch.into(), Some(replayed.tip));
                    sent.commit = Some(head.clone());
                }
                Err(obstacle) => {
                    let (commits, branch) = (count(own.len()), short(&arrival.add(HEAD, head, sent)));
                    notes.push(if arrival.moves.is_empty() {
                        format!("the session's commits are still only on {branch}, since {obstacle}")
                    } else {
                        format!("{commits} went on {branch}, and the change came as files, since {obstacle}")
                    });
                }
            }
        }

        let mut arrived = Vec::new();
        for (name, id) in
            Vec::from_iter(self.own_refs(&sent.clone()).map(|(name, id)| (name.clone(), id.clone())))
        {
            // The workspace's own copy of one of the user's branches is no news if its commits have gone already.
            let taken = [
                sent.commit.as_ref(),
                sent.refs.get(HEAD).map(|(_, id)| id),
                self.user.tips.get(&name),
                self.project.refs.tips.get(&name),
            ];
            let taken = Vec::from_iter(taken.into_iter().flatten().map(String::as_str));
            let is_users = self.user.tips.contains_key(&name) || self.user.branch.as_ref() == Some(&name);
            if is_users && name.starts_with(NAMED[0]) && self.history().range(&id, &taken)?.is_empty() {
                continue;
            }
            let there = arrival.add(&name, &id, sent);
            arrived.push(if there == name {
                short(&name)
            } else {
                format!("{} as {}", short(&name), short(&there))
            });
        }
        notes.extend(sentence("these branches and tags arrived", arrived));
        notes.extend(self.own_stash().map(|_| "the session's stash stays in the workspace".into()));

        if !arrival.moves.is_empty() {
            self.snapshot.set_refs(&arrival.moves, &format!("ollie: merge {label}"))?;
            let tips = Vec::from_iter(arrival.moves.values().flatten().map(String::as_str));
            edits.extend(self.edits(merging.project, merging.trees, &tips)?);
        }
        Ok(Brought { edits, notes: self.placed(notes), is_merging: false })
    }

    /// An earlier merge may have brought a commit's files without it, and the user may have put them away since.
    /// Returns the edits that bring them again, now that the user's branch makes these `changes`.
    fn missing_files(&self, merging: &Merging, changes: &BTreeMap<PathBuf, Option<Blob>>) -> Result<Edits> {
        let Merging { project, trees, base, .. } = merging;
        let mut edits = Edits::new();
        for (inner, blob) in changes {
            let path = self.top.join(inner);
            let [user, last, now, its] = [base.user, base.files, trees.project, trees.workspace]
                .map(|tree| project.objects().entry(tree, &path));
            let (user, last, now, its) = (user?, last?, now?, its?);
            let was_put_away = !is_same(&last, &user) && !is_same(&last, &now) && is_same(&last, &its);
            if was_put_away
                && !merging.edits.contains_key(&path)
                && !self.is_checkout(project, &now, blob.as_ref())?
            {
                edits.insert(path, blob.as_ref().map(|blob| project.checkout(self, blob, &its)).transpose()?);
            }
        }
        Ok(edits)
    }

    /// Returns what the user's branch is to become, or else why it stays as it is.
    fn new_tip(&self, merging: &Merging, head: &str, own: &[Commit]) -> Result<Result<Replayed, String>> {
        let (history, onto) = (self.history(), self.project.refs.head.as_deref());
        let whole = |tip: String| Replayed { tip, unsigned: 0, redundant: 0 };
        if let Some(obstacle) = self.obstacle(merging, &history.touched(own)?)? {
            return Ok(Err(obstacle));
        }
        if builds_on(&history, head, own, onto)? {
            return Ok(Ok(whole(head.into())));
        }
        if !merging.project.scope.git_program().can_merge() {
            return Ok(Err("a replay needs git 2.38 or later".into()));
        }
        let replayed = match onto.filter(|_| !is_linear(own)) {
            Some(onto) => {
                let merged = history.merge(onto, head)?;
                let message = format!("Merge workspace {}", label(merging.name));
                let commit = || history.commit_merge(&merged.tree, [onto, head], &message).map(whole);
                merged.is_clean.then(commit).transpose()?
            }
            None => history.replay(own, onto)?,
        };
        if let Some(replayed) = replayed.as_ref().filter(|replayed| replayed.redundant == 0) {
            return Ok(Ok(replayed.clone()));
        }
        for earlier in self.start().1.into_iter().chain(merging.base.notes.last_sent(&self.top)) {
            if !history.range(earlier, &[head])?.is_empty() {
                return Ok(Err(
                    "the session rewrote commits that you have, and a merge replaces none of yours".into(),
                ));
            }
        }
        Ok(replayed.ok_or_else(|| "one of them conflicts with your commits".into()))
    }

    /// Says why commits that change the paths `touched` may not go on the user's branch.
    fn obstacle(&self, merging: &Merging, touched: &BTreeSet<PathBuf>) -> Result<Option<String>> {
        let Merging { project, trees, base, behind, .. } = merging;
        let State { refs, under_way, .. } = &self.project;
        if let Some(operation) = under_way {
            return Ok(Some(format!("a {operation} is under way in the project")));
        }
        match self.start().0 {
            Some(branch) if refs.branch.as_deref() == Some(branch) => {}
            Some(branch) => return Ok(Some(format!("{} is not checked out", short(branch)))),
            // A submodule is usually on no branch.
            None if self.top != Path::new("") && refs.branch.is_none() => {}
            None => return Ok(Some("the workspace was made from no branch".into())),
        }
        let [given, current] = [&self.user.head, &refs.head].map(|commit| self.files(commit.as_deref()));
        let (given, current, index) = (given?, current?, self.snapshot.index()?);
        let (mut uncommitted, mut lacking) = (Vec::new(), Vec::new());
        for inner in touched {
            let path = self.top.join(inner);
            let [user, last, now] =
                [base.user, base.files, trees.project].map(|tree| project.objects().entry(tree, &path));
            let (user, last, now) = (user?, last?, now?);
            // What an earlier merge has left uncommitted is the session's own.
            let is_own = is_same(&now, &last) && !is_same(&now, &user);
            let is_committed = self.is_checkout(project, &user, given.get(inner))?
                && (is_own || self.is_checkout(project, &now, current.get(inner))?)
                && index.staged(inner).iter().eq(current.get(inner));
            uncommitted.extend((!is_committed).then(|| path.clone()));
            lacking.extend((behind.contains(&path) || (project.hides)(&path)).then_some(path));
        }
        Ok(sentence("you had or have uncommitted changes in these", uncommitted)
            .or(sentence("they hold files that stay behind", lacking)))
    }
}

/// The refs that a merge sets in the project.
struct Arrival<'a> {
    project: &'a Refs,
    label: &'a str,
    moves: BTreeMap<String, Option<String>>,
}

impl Arrival<'_> {
    /// Gives the workspace's ref `name` a name that replaces nothing of the user's, and returns that.
    fn add(&mut self, name: &str, id: &str, sent: &mut Sent) -> String {
        let Refs { tips, in_use, .. } = self.project;
        let stem = match NAMED.iter().find_map(|start| Some((start, name.strip_prefix(start)?))) {
            Some((start, rest)) => format!("{start}ollie/{}-{}", self.label, rest.replace('/', "-")),
            None => format!("refs/heads/ollie/{}", self.label),
        };
        // A branch that is called `ollie` leaves no room for any below it.
        let has_room = !tips.keys().any(|other| stem.starts_with(&format!("{other}/")));
        let stem = if has_room { stem } else { stem.replacen("/ollie/", "/ollie-", 1) };
        let is_free = |there: &String| {
            tips.get(there).is_some_and(|tip| tip == id)
                || !tips
                    .keys()
                    .chain(self.moves.keys())
                    .chain(&self.project.branch)
                    .any(|other| collide(other, there))
        };
        let earlier = sent
            .refs
            .get(name)
            .filter(|(there, was)| tips.get(there) == Some(was) && !in_use.contains(there));
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut names =
            (name != HEAD).then(|| name.to_owned()).into_iter().chain([stem.clone()]).chain(numbered);
        let there =
            earlier.map(|(there, _)| there.clone()).or_else(|| names.find(is_free)).unwrap_or_default();
        if tips.get(&there).is_none_or(|tip| tip != id) {
            self.moves.insert(there.clone(), Some(id.into()));
        }
        sent.refs.insert(name.into(), (there.clone(), id.into()));
        there
    }
}

/// Returns a session's name as a part of a ref's.
fn label(name: &str) -> String {
    name.chars().map(|letter| if letter.is_alphanumeric() || letter == '_' { letter } else { '-' }).collect()
}
