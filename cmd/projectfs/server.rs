//! What a running projectfs keeps between questions.

use std::path::Path;

use job::projectfs::{Controls, Launch};
use parking_lot::Mutex;
use repo::Git;
use worktree::{Filters, Index};

pub struct Server {
    pub launch: Launch,
    pub git: Git,
    /// The patterns of `hide`.
    pub globs: globset::GlobSet,
    pub index: Mutex<Index>,
}

impl Server {
    pub fn new(launch: Launch) -> anyhow::Result<Self> {
        let globs = rights::hide::globs(&launch.closed.patterns)?;
        let (hidden, closed) = (globs.clone(), launch.closed.hidden.clone());
        let filters = Filters {
            is_hidden: Box::new(move |path| !hidden.is_empty() && hidden.is_match(path)),
            is_marker: Box::new(repo::is_marker),
            is_skipped: Box::new(move |dir| dir.ends_with(".git") || closed.iter().any(|path| path == dir)),
        };
        let index = Mutex::new(Index::new(launch.roots.clone(), filters, usize::MAX));
        let git = Git::new(launch.env.get("PATH").map_or("", String::as_str), &launch.scratch);
        Ok(Self { git, globs, index, launch })
    }

    /// Returns the top of the repository, or else the cwd.
    pub fn top(&self) -> &Path {
        self.launch.place.top.as_ref().unwrap_or(&self.launch.place.cwd)
    }

    /// Tells whether the profile lets commands read `path`, which is free of links.
    pub fn is_granted(&self, path: &Path) -> bool {
        self.launch.readable.iter().any(|dir| path.starts_with(dir))
    }

    /// Tells whether `path` is protected, although a grant covers it.
    pub fn is_protected(&self, path: &Path) -> bool {
        self.launch.closed.hidden.iter().any(|closed| path.starts_with(closed))
    }

    /// Returns the files that decide what the user's git runs. Not all of them can be sealed, since a command can
    /// make a new repository anywhere, so sessionfs compares them before and after a turn.
    pub fn controls(&self) -> Controls {
        let Launch { place, hook_dirs, .. } = &self.launch;
        let mut found = Controls::new();
        let markers = self.index.lock().markers().clone();
        let inner = markers.iter().filter_map(|marker| marker.parent()).filter(|dir| *dir != place.root());
        inner.chain([place.root()]).for_each(|dir| repo::fingerprints(dir, hook_dirs, &mut found));
        place.git.iter().for_each(|dir| repo::fingerprints(dir, &[], &mut found));
        found.into_iter().map(|(path, digest)| (path.to_string_lossy().into_owned().into(), digest)).collect()
    }
}
