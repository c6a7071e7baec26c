//! Commits that are in no file of a copy, since they are not checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use store::Id;

use crate::git::{self, Part};
use crate::project::Project;

impl Project<'_> {
    /// The branches and stashes of `tree` whose commit is new since `copied`, in any of its repositories. Refs in
    /// a reftable cannot be told apart, so one that has changed is named whole.
    pub fn side_branches(&self, copied: Id, tree: Id) -> Result<Vec<PathBuf>> {
        let mut sides = BTreeSet::new();
        let mut dirs = BTreeSet::new();
        for path in self.changes(copied, tree)?.keys() {
            let Some((dir, part)) = git::part(path) else { continue };
            sides.extend(Some(dir.join(git::REFTABLE)).filter(|table| path.starts_with(table)));
            dirs.extend((part == Part::Ref).then_some(dir));
        }
        for dir in dirs {
            let mut known = BTreeSet::from_iter(self.refs(copied, &dir)?.into_values());
            if let Ok(below) = dir.strip_prefix(".git") {
                known.extend(self.refs(copied, &Path::new(git::LINKED).join(below))?.into_values());
            }
            let refs = self.refs(tree, &dir)?;
            let head = self.line(tree, &dir.join("HEAD")).unwrap_or_default();
            let current = head.strip_prefix("ref: ").map_or(Some(&head), |name| refs.get(Path::new(name)));
            let is_side = |(name, commit): &(&PathBuf, &String)| {
                let is_local = name.starts_with("refs/heads") || name.ends_with("refs/stash");
                is_local && !known.contains(*commit) && current != Some(commit)
            };
            sides.extend(refs.iter().filter(is_side).map(|(name, _)| dir.join(name)));
        }
        Ok(sides.into_iter().collect())
    }

    /// Of the git directory `dir`, packed or loose.
    fn refs(&self, tree: Id, dir: &Path) -> Result<BTreeMap<PathBuf, String>> {
        let entry = |name| self.objects().entry(tree, &dir.join(name));
        let mut refs = git::packed_refs(&self.content(&entry("packed-refs")?).unwrap_or_default());
        let loose = entry("refs")?.and_then(|it| it.below()).unwrap_or_default();
        for name in self.objects().changes(Id::default(), loose)?.keys().map(|it| Path::new("refs").join(it))
        {
            refs.extend(self.line(tree, &dir.join(&name)).map(|commit| (name, commit)));
        }
        Ok(refs)
    }

    fn line(&self, tree: Id, path: &Path) -> Option<String> {
        Some(String::from_utf8_lossy(&self.content(&self.objects().entry(tree, path).ok()?)?).trim().into())
    }
}
