//! Finds a repository, and the directories outside its work tree that git needs. Commands are granted those, so a
//! file that a command could have written is never enough to name one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::GitDir;
use crate::git_dir::{is_repository, pointer};

/// Where a repository is. Every path is free of links.
#[derive(Debug, Default, PartialEq)]
pub struct Location {
    pub top: PathBuf,
    /// Its git directories outside `top`. A linked worktree has the shared one, and then its own.
    pub git: Vec<PathBuf>,
    /// The object stores elsewhere that it borrows from, as after `git clone --shared`.
    pub lenders: Vec<PathBuf>,
}

/// Finds the repository that holds `cwd`, going up for as long as `may_enter` allows. Another user's does not count.
/// A git directory elsewhere is given only if it points back, as a linked worktree's or a submodule's does.
pub fn locate(cwd: &Path, may_enter: impl Fn(&Path) -> bool) -> Option<Location> {
    let mut dirs = cwd.ancestors().take_while(|dir| may_enter(dir));
    let (top, found) = dirs.find_map(|dir| Some((dir, dir.join(".git").symlink_metadata().ok()?)))?;
    let is_repository = top.join(".git/HEAD").is_file() || pointer(top).is_some_and(|dir| dir.exists());
    (is_repository && (top == cwd || found.uid() == fs::metadata(cwd).ok()?.uid())).then(|| Location::at(top))
}

impl Location {
    /// Returns the location of the work tree or bare repository `top`.
    pub(crate) fn at(top: &Path) -> Self {
        let dir = GitDir::of(top);
        let GitDir { own, common } = &dir;
        let is_linked = own.parent() == Some(&common.join("worktrees"));
        let points_back = !own.starts_with(top)
            && (own == common || is_linked)
            && is_repository(common)
            && dir.work_tree().is_some_and(|back| back == top);
        let mut git = if points_back { vec![common.clone(), own.clone()] } else { Vec::new() };
        git.dedup();
        Self { top: top.to_owned(), git, lenders: Vec::new() }
    }

    /// Adds what does not point back: a git directory that `--separate-git-dir` made, and the lenders. `vouches` is
    /// given each file that names one, and the path that it names, and must say that no command wrote that.
    pub fn with_vouched(mut self, mut vouches: impl FnMut(&Path, &Path) -> bool) -> Self {
        let dir = GitDir::of_any(&self.top);
        if let Some(named) = pointer(&self.top)
            && !self.holds(&dir.own)
            && is_separate(&dir)
            && vouches(&self.top.join(".git"), &named)
        {
            self.git.push(dir.own.clone());
        }
        if dir.common.join("objects").canonicalize().is_ok_and(|store| self.holds(&store)) {
            let is_store = |lender: &Path| lender.join("pack").is_dir() && lender.join("info").is_dir();
            let stores = dir.stores_where(|file, lender| is_store(lender) && vouches(file, lender));
            let own = dir.own.join("objects").canonicalize().ok();
            self.lenders = stores
                .into_iter()
                .filter(|store| !self.holds(store) && Some(store) != own.as_ref())
                .collect();
        }
        self
    }

    /// Tells whether `path` is in one of its directories.
    pub fn holds(&self, path: &Path) -> bool {
        self.git.iter().chain(&self.lenders).chain([&self.top]).any(|dir| path.starts_with(dir))
    }
}

/// Tells whether no other work tree claims `dir`. An archive from a stranger may hold a `.git` that names any path.
fn is_separate(dir: &GitDir) -> bool {
    let has_neighbours = || dir.own.parent().is_some_and(|parent| store::names_in(parent).len() != 1);
    let is_claimed = dir.work_tree().is_some() || dir.own.ends_with(".git") && has_neighbours();
    dir.own == dir.common && is_repository(&dir.own) && !dir.config().is_true("core.bare") && !is_claimed
}
