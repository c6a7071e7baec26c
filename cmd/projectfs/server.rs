//! What a running projectfs keeps between questions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use checkpoint::Resident;
use job::projectfs::{Controls, Launch};
use memo::Memo;
use parking_lot::{Mutex, MutexGuard, Once};
use project::Project;
use repo::Git;
use worktree::{Filters, Index, Watcher};

use crate::controls::Sightings;

/// How many entries the background walk reads before it lets others have the index.
const STEP: usize = 200;

/// How many a turn's first command waits for. That covers the dependencies of most projects.
const AWAITED: usize = 100_000;

pub struct Server {
    pub launch: Launch,
    pub git: Git,
    /// The patterns of `hide`.
    pub globs: globset::GlobSet,
    pub index: Arc<Mutex<Index>>,
    pub checkpoints: Mutex<Resident>,
    /// The project as it was last read, by the paths that were hidden then.
    pub authored: Memo<BTreeSet<PathBuf>, Project>,
    /// The branch that is checked out, by the top of its work tree.
    pub branches: Memo<PathBuf, Option<String>>,
    sightings: Mutex<Sightings>,
    walker: Once,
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
        let watcher = Watcher::new(usize::MAX);
        let index = Arc::new(Mutex::new(Index::new(launch.roots.clone(), filters, watcher.clone())));
        let checkpoints = Mutex::new(Resident::new(watcher, index.clone()));
        let git = Git::new(launch.env.get("PATH").map_or("", String::as_str), &launch.scratch);
        Ok(Self {
            git,
            globs,
            index,
            checkpoints,
            authored: Memo::default(),
            branches: Memo::default(),
            sightings: Sightings::starting_now().into(),
            walker: Once::new(),
            launch,
        })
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
        let found = self.sightings.lock().controls(&self.launch, &self.index);
        self.start_walk();
        found.into_iter().map(|(path, digest)| (path.to_string_lossy().into_owned().into(), digest)).collect()
    }

    /// Walks on before a command runs, since only a directory that is watched by then gives the names of what changes.
    /// A process that was started for a project's first checkpoint has had no time to walk in the background.
    pub fn hasten_walk(&self) {
        self.start_walk();
        let mut index = self.index.lock();
        index.refresh();
        index.advance(AWAITED);
    }

    /// Has the index make its first walk in the background, in steps that keep no question waiting for long.
    pub fn start_walk(&self) {
        self.walker.call_once(|| {
            let index = self.index.clone();
            std::thread::spawn(move || {
                let mut index = index.lock();
                index.refresh();
                while index.advance(STEP) {
                    MutexGuard::bump(&mut index);
                }
            });
        });
    }
}
