//! Which files of the project the `hide` rules mean now, and which of git's objects are copies of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use job::Closed;
use job::projectfs::{Launch, Masks};
use repo::hidden::{Copies, Search};

use crate::server::Server;

/// What is hidden at one moment.
pub struct Hidden<'a> {
    server: &'a Server,
    /// The paths that match, and the other ways to their content.
    pub paths: BTreeSet<PathBuf>,
}

impl<'a> Hidden<'a> {
    pub fn now(server: &'a Server) -> Self {
        let paths = if server.globs.is_empty() { BTreeSet::new() } else { server.index.lock().hidden() };
        Self { server, paths }
    }

    /// Tells whether `path` is hidden or lies in a hidden directory. It need not exist.
    pub fn covers(&self, path: &Path) -> bool {
        let root = self.server.launch.place.root();
        let mut inside = path.ancestors().take_while(|dir| !root.starts_with(dir));
        inside.any(|path| self.paths.contains(path) || self.server.globs.is_match(path))
    }

    /// Returns the hidden files that git tracks, and could not work without.
    pub fn tracked(&self) -> Result<BTreeSet<PathBuf>> {
        if self.paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        let globs = &self.server.globs;
        let top = self.server.top();
        let index = repo::tracked(top)?;
        let is_tracked = |path: &&PathBuf| {
            globs.is_match(path) && path.strip_prefix(top).is_ok_and(|name| index.tracks(name))
        };
        let below = |hidden: &PathBuf| {
            Vec::from_iter(index.paths().map(|name| top.join(name)).filter(|path| path.starts_with(hidden)))
        };
        Ok(self.paths.iter().filter(is_tracked).flat_map(below).collect())
    }

    /// Returns the tracked files that must be hidden, and those that commands may read instead.
    fn tracked_by_need(&self) -> Result<(BTreeSet<PathBuf>, BTreeSet<PathBuf>)> {
        let strict = rights::hide::globs(&self.server.launch.strictly_hidden)?;
        let root = self.server.launch.place.root();
        let is_strict =
            |path: &PathBuf| path.ancestors().take_while(|dir| *dir != root).any(|dir| strict.is_match(dir));
        Ok(self.tracked()?.into_iter().partition(is_strict))
    }

    /// Returns something that a rule covers, but that commands can read, and why they can.
    pub fn readable(&self) -> Result<Option<String>> {
        let Launch { cannot_hide, closed, strictly_hidden, place, workspace, .. } = &self.server.launch;
        let shown =
            |path: &Path| text::escaped(&path.strip_prefix(place.root()).unwrap_or(path).to_string_lossy());
        if let Some((cause, path)) = cannot_hide.as_ref().zip(self.paths.first()) {
            return Ok(strictly_hidden.is_empty().then(|| format!("{} is not hidden: {cause}", shown(path))));
        }
        if let Some(path) = self.tracked_by_need()?.1.first() {
            return Ok(Some(format!("{} cannot be hidden while git tracks it", shown(path))));
        }
        let is_outside = |path: &&Path| {
            !path.starts_with(place.root()) && workspace.iter().flatten().all(|dir| !path.starts_with(dir))
        };
        let mut outside = closed.patterns.iter().map(Path::new).filter(is_outside);
        let open = outside
            .find(|path| self.server.is_granted(path) && !self.server.is_protected(path) && path.exists());
        Ok(open.map(|path| format!("{} cannot be hidden, since it is outside the project", shown(path))))
    }

    /// Returns why the sandbox cannot enforce the rules that it must, if it cannot.
    pub fn unenforced(&self) -> Result<Option<String>> {
        let Launch { cannot_hide, strictly_hidden, .. } = &self.server.launch;
        if strictly_hidden.is_empty() || cannot_hide.is_some() {
            return Ok(cannot_hide.clone().filter(|_| !strictly_hidden.is_empty()));
        }
        Ok(self.tracked_by_need()?.0.first().map(|path| {
            let path = text::escaped(&path.to_string_lossy());
            format!("{path} cannot be hidden while git tracks it. Narrow the pattern, or untrack it with git rm --cached")
        }))
    }

    /// Returns git's copies of the hidden files, apart from those that are `spared`.
    pub fn copies(&self, spared: &BTreeSet<PathBuf>) -> Result<Copies> {
        let Server { launch, git, globs, index, .. } = self.server;
        if globs.is_empty() {
            return Ok(Copies::default());
        }
        let markers = index.lock().markers().clone();
        let inner =
            markers.iter().filter(|marker| marker.ends_with(".git")).filter_map(|marker| marker.parent());
        let tops = Vec::from_iter(inner.map(PathBuf::from).chain(launch.place.top.clone()));
        // A workspace shares the verdicts of its original, so the rules are named as they would be there.
        let in_original = |path: &Path| match &launch.workspace {
            Some([copy, original]) => {
                path.strip_prefix(copy).map_or(path.into(), |below| original.join(below))
            }
            None => path.to_owned(),
        };
        let others =
            self.paths.iter().filter(|path| !globs.is_match(path)).chain(spared).map(PathBuf::as_path);
        let rules =
            BTreeSet::from_iter(launch.closed.patterns.iter().map(Path::new).chain(others).map(in_original));
        let search = Search {
            dir: &launch.scratch,
            git,
            root: launch.place.root(),
            tops: &tops,
            workspace: launch.workspace.as_ref(),
            hides: &|path| self.covers(path) && !spared.contains(path),
            may_read: &|path| !self.server.is_protected(path),
            rules: &format!("{rules:?}"),
        };
        search.run()
    }

    /// Returns the paths in the tree that must be masked.
    pub fn masked(&self) -> Result<Vec<PathBuf>> {
        let (_, spared) = self.tracked_by_need()?;
        let mut masked = Vec::new();
        let mut waiting = Vec::from_iter(self.paths.iter().rev().cloned());
        while let Some(path) = waiting.pop() {
            match spared.range(path.clone()..).next().filter(|file| file.starts_with(&path)) {
                None => masked.push(path),
                Some(file) if *file == path => {}
                // A directory that holds a tracked file stays in sight, but all else in it does not.
                Some(_) => {
                    for entry in path.read_dir()? {
                        let entry = entry?;
                        waiting.extend((!entry.file_type()?.is_symlink()).then(|| entry.path()));
                    }
                }
            }
        }
        Ok(masked)
    }

    pub fn masks(&self) -> Result<Masks> {
        let covers = self.copies(&self.tracked_by_need()?.1)?.covers(&|path| self.server.is_granted(path))?;
        let masked = [self.masked()?, covers.masked].concat();
        if let Some(path) = masked.iter().find(|path| path.to_str().is_none()) {
            anyhow::bail!("hide cannot cover {}, whose path is not UTF-8; rename it", path.display());
        }
        Ok(Masks { masked, covered: covers.covered })
    }

    /// Like [`Self::closed`], but spares the tracked files that only a `deny` rule covers. Commands can change those,
    /// and git would take them for deleted in a workspace that lacked them.
    pub fn closed_to_checkpoints(&self) -> Result<Closed> {
        if self.server.launch.accepts_weak_hide {
            return Ok(self.closed());
        }
        Ok(Closed { spared: self.tracked_by_need()?.1, ..self.closed() })
    }

    /// Returns what commands cannot see or change, for code that is not under their mounts.
    pub fn closed(&self) -> Closed {
        let Launch { closed, .. } = &self.server.launch;
        Closed { hidden: closed.hidden.iter().chain(&self.paths).cloned().collect(), ..closed.clone() }
    }
}
