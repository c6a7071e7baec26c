//! The work in a directory that is about to be thrown away, for a batch's task or on another machine.

use anyhow::Result;
use store::order::{Report, Work};
use store::{Changes, Entry, Record};

use crate::ignored::{Builds, is_cached};
use crate::names::sentence;
use crate::project::Project;
use crate::workspace::BASE;

const MAX_PATCH: usize = 256 << 20;

impl Project<'_> {
    pub fn mark(&mut self) -> Result<Report> {
        let scanned = self.scan(None, &[])?;
        self.save(BASE, &Record { before: scanned.tree, after: scanned.tree, ..Record::default() })?;
        self.note_start(scanned.tree, scanned.since).map(|()| Report::default())
    }

    pub fn collect_work(&mut self) -> Result<Report> {
        let base = self.records.load(BASE)?;
        let tree = self.scan(None, &[])?.tree;
        let (changes, missed) = self.work(base.before, tree)?;
        // The project's own ignored files may differ from these, and `git apply` takes all or nothing.
        let (mut ignored, ordinary): (Changes, Changes) =
            changes.into_iter().partition(|(_, sides)| sides.iter().flatten().all(Entry::is_ignored));
        ignored.retain(|path, _| !is_cached(path));
        let (ignored, ordinary) = (self.patch(&ignored, MAX_PATCH)?, self.patch(&ordinary, MAX_PATCH)?);
        let precious = [
            sentence(
                "what is too large, newly unignored or a repository",
                missed.iter().chain(&ordinary.omitted),
            ),
            sentence("other branches and the stash", self.side_branches(base.after, tree)?),
        ];
        let in_gaps = self.written_in_gaps(tree, Builds::Skip)?;
        let lesser = [
            sentence("ignored files", in_gaps.iter().chain(&ignored.omitted)),
            sentence("changes of mode", ordinary.modes),
        ];
        let work = Work {
            patch: ordinary.text,
            ignored: ignored.text,
            is_incomplete: precious.iter().any(Option::is_some),
            lacks: precious.into_iter().chain(lesser).flatten().collect(),
        };
        Ok(Report { work, ..Report::default() })
    }
}
