//! The work in a directory that is about to be thrown away, for a batch's task or on another machine.

use std::path::PathBuf;

use anyhow::Result;
use store::order::{Report, Work};
use store::{Changes, Entry, Record};

use crate::ignored::{Builds, is_cached};
use crate::names::sentence;
use crate::project::Project;
use crate::rest::Rest;
use crate::workspace::BASE;

const MAX_PATCH: usize = 256 << 20;

impl Project<'_> {
    /// Commits still count from the first mark or the copy, since the project has none of the later ones.
    pub fn mark(&mut self) -> Result<Report> {
        let scanned = self.scan(None, &[])?;
        let copied = self.records.find(BASE)?.map_or(scanned.tree, |base| base.after);
        self.save(BASE, &Record { before: scanned.tree, after: copied, ..Record::default() })?;
        self.note_start(scanned.tree, scanned.since).map(|()| Report::default())
    }

    pub fn collect_work(&mut self) -> Result<(Work, Rest)> {
        let base = self.records.load(BASE)?;
        let tree = self.scan(None, &[])?.tree;
        let (changes, mut paths) = self.work(base.before, tree)?;
        // The project's own ignored files may differ from these, and `git apply` takes all or nothing.
        let (ignored, ordinary): (Changes, Changes) =
            changes.into_iter().partition(|(_, sides)| sides.iter().flatten().all(Entry::is_ignored));
        let patch = self.patch(&ordinary, MAX_PATCH)?;
        let (mut commits, tables) = self.commits(base.after, tree)?;
        paths.extend(tables.iter().filter_map(|table| table.parent()).map(PathBuf::from));
        let deleted = Vec::from_iter(commits.iter().flat_map(|it| it.deleted.clone()));
        commits.retain(|it| !it.tips.is_empty() && !paths.iter().any(|whole| it.dir.starts_with(whole)));
        paths.extend(patch.omitted);
        paths.extend(ignored.into_keys().filter(|path| !is_cached(path)));
        paths.extend(self.written_in_gaps(tree, Builds::Skip)?);
        let rest = Rest::of(self.scope, &self.disk, paths, commits)?;
        let lacks = [
            sentence("what is unreadable, or past 4 GB", &rest.left),
            sentence("the deletion of these", rest.gone.iter().chain(&deleted)),
            sentence("changes of mode", patch.modes),
        ];
        let work = Work {
            patch: patch.text,
            rest: rest.edition(),
            is_incomplete: !rest.left.is_empty(),
            lacks: lacks.into_iter().flatten().collect(),
        };
        Ok((work, rest))
    }
}
