//! What the ignore files and the repositories above a directory say of the paths in it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use repo::{Index, Preferences};

/// A later one overrules an earlier one.
pub const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];

#[derive(Clone)]
pub struct Rules {
    /// The nearest last.
    ignores: Vec<Arc<Gitignore>>,
    repository: Option<Arc<Repository>>,
}

struct Repository {
    /// Its place in the scan, and its absolute path.
    dir: PathBuf,
    top: PathBuf,
    /// Few scans need it.
    index: OnceLock<Option<Arc<Index>>>,
}

impl Rules {
    /// Returns the rules that the user's git applies everywhere.
    pub fn global(preferences: &Preferences) -> Self {
        let mut rules = Self { ignores: Vec::new(), repository: None };
        rules.add("".as_ref(), &preferences.excludes);
        rules
    }

    /// As in git, a malformed line costs only itself.
    pub fn add(&mut self, dir: &Path, content: &[u8]) {
        let mut rules = GitignoreBuilder::new(dir);
        text::typed(content).lines().for_each(|line| drop(rules.add_line(None, line)));
        self.ignores.extend(rules.build().map(Arc::new));
    }

    pub fn enter_repository(&mut self, root: &Path, dir: &Path) {
        self.repository =
            Some(Arc::new(Repository { dir: dir.to_owned(), top: root.join(dir), index: OnceLock::new() }));
    }

    pub fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.ignores.iter().rev().map(|rules| rules.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// Tells whether git tracks `path`, or anything below it. Git tracks nothing by an index that it cannot read.
    pub fn tracks(&self, path: &Path) -> bool {
        let Some(Repository { dir, top, index }) = self.repository.as_deref() else { return false };
        let index = index.get_or_init(|| repo::tracked(top).ok());
        index.as_ref().is_some_and(|index| index.tracks(path.strip_prefix(dir).unwrap_or(path)))
    }
}
