//! What the ignore files and the repositories above a directory say of the paths in it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::disk::Disk;
use crate::git;

/// A later one overrules an earlier one.
pub const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];

#[derive(Clone)]
pub struct Rules {
    /// The nearest last.
    ignores: Vec<Arc<Gitignore>>,
    repository: Option<Arc<Repository>>,
}

struct Repository {
    top: PathBuf,
    index: PathBuf,
    /// Sorted. Few scans need them.
    tracked: OnceLock<Vec<Vec<u8>>>,
}

impl Rules {
    pub fn global() -> Self {
        Self { ignores: vec![Arc::new(GitignoreBuilder::new("").build_global().0)], repository: None }
    }

    /// As in git, a malformed line costs only itself.
    pub fn add(&mut self, dir: &Path, content: &[u8]) {
        let mut rules = GitignoreBuilder::new(dir);
        text::typed(content).lines().for_each(|line| drop(rules.add_line(None, line)));
        self.ignores.extend(rules.build().map(Arc::new));
    }

    pub fn enter_repository(&mut self, top: &Path, index: PathBuf) {
        self.repository = Some(Arc::new(Repository { top: top.to_owned(), index, tracked: OnceLock::new() }));
    }

    pub fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.ignores.iter().rev().map(|rules| rules.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// Whether git tracks `path`, or anything below it.
    pub fn tracks(&self, disk: &Disk, path: &Path) -> bool {
        let Some(Repository { top, index, tracked }) = self.repository.as_deref() else { return false };
        let tracked = tracked.get_or_init(|| {
            let index = disk.read(index, 0).unwrap_or_default();
            git::index(&index).into_iter().flatten().map(|staged| staged.path).collect()
        });
        let name = path.strip_prefix(top).unwrap_or(path).as_os_str().as_bytes().to_vec();
        let below = [&name[..], b"/"].concat();
        tracked.binary_search(&name).is_ok()
            || tracked.get(tracked.partition_point(|it| *it < below)).is_some_and(|it| it.starts_with(&below))
    }
}
