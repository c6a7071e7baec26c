//! What execfs needs to know of git's directories. A command may have written any of them.

use std::fs::{self, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub use crate::files::subdirectories;

const MAX_READ: u64 = 1 << 20;
/// How many directories below `modules` a submodule's is looked for.
pub const MAX_DEPTH: usize = 8;

/// Where a repository is.
#[derive(Debug, PartialEq)]
pub struct Location {
    pub top: PathBuf,
    /// Its git directories outside `top`. A linked worktree has the shared one, and then its own.
    pub git: Vec<PathBuf>,
}

/// Finds the repository that holds `cwd`, going up for as long as `may_enter` allows. Another user's does not count.
pub fn locate(cwd: &Path, may_enter: impl Fn(&Path) -> bool) -> Option<Location> {
    let mut dirs = cwd.ancestors().take_while(|dir| may_enter(dir));
    let (top, found) = dirs.find_map(|dir| Some((dir, dir.join(".git").symlink_metadata().ok()?)))?;
    let is_repository = top.join(".git/HEAD").is_file() || pointer(top).is_some();
    (is_repository && (top == cwd || found.uid() == fs::metadata(cwd).ok()?.uid()))
        .then(|| Location { top: top.to_owned(), git: linked_dirs(top).unwrap_or_default() })
}

/// A git directory.
pub struct GitDir {
    pub own: PathBuf,
}

impl GitDir {
    pub fn of(top: &Path) -> Self {
        Self { own: git_dir(top) }
    }

    pub fn hash(&self) -> (gix_hash::Kind,) {
        let common = crate::files::path_in(&self.own, "commondir").unwrap_or(self.own.clone());
        let config = read(&common.join("config")).unwrap_or_default();
        let is_long = settings(&config).contains(&("extensions.objectformat".into(), "sha256"));
        (if is_long { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 },)
    }
}

/// Returns the git directory of the work tree `top`.
pub fn git_dir(top: &Path) -> PathBuf {
    pointer(top).unwrap_or_else(|| top.join(".git"))
}

/// Where the file `.git` leads.
pub fn pointer(top: &Path) -> Option<PathBuf> {
    top.join(read(&top.join(".git"))?.lines().next()?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()
}

/// The git directories that lie outside a linked worktree or a submodule. `.git` counts only if it names a
/// place that a command here could not write, and which points back.
pub fn linked_dirs(top: &Path) -> Option<Vec<PathBuf>> {
    let own = pointer(top).filter(|own| !own.starts_with(top))?;
    let leads_to =
        |path: &str, target: &Path| own.join(path.trim()).canonicalize().is_ok_and(|it| it == target);
    let is_repository = |dir: &Path| dir.join("HEAD").is_file() && dir.join("objects").is_dir();
    if is_repository(&own) {
        let config = read(&own.join("config"))?;
        let worktree = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        return leads_to(text::unquote(worktree), top).then(|| vec![own]);
    }
    let shared = own.parent().filter(|dir| dir.ends_with("worktrees"))?.parent()?.to_owned();
    (leads_to(&read(&own.join("gitdir"))?, &top.join(".git")) && is_repository(&shared))
        .then(|| vec![shared, own])
}

pub fn read(path: &Path) -> Option<String> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    std::io::read_to_string(file.ok()?.take(MAX_READ)).ok()
}

/// Returns the branch that is checked out in `top`, fit to be shown.
pub fn branch(top: &Path, _git: &crate::Git) -> Option<String> {
    let dirs = [top.join(".git")].into_iter().chain(linked_dirs(top).and_then(|mut dirs| dirs.pop()));
    let head = dirs.map(|dir| dir.join("HEAD"));
    let head = head.filter(|head| sandbox::reopen(head).is_ok()).find_map(|head| read(&head))?;
    Some(text::abridged(&text::escaped(head.strip_prefix("ref: refs/heads/")?.trim()), 200))
}

/// Each key of a config in lower case, as `section.key`, with its value.
pub fn settings(config: &str) -> Vec<(String, &str)> {
    let mut section = String::new();
    let mut found = Vec::new();
    for mut line in config.lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            section = header.split([' ', '.', '"']).next().unwrap_or_default().to_lowercase();
            line = rest.trim();
        }
        if !line.is_empty() && !line.starts_with(['#', ';']) {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            found.push((format!("{section}.{}", key.trim().to_lowercase()), text::unquote(value)));
        }
    }
    found
}

/// The directories of hooks and the further configs that the config in `dir` names, for the work tree `top`.
pub fn named_by(dir: &Path, top: &Path) -> Vec<PathBuf> {
    let config = read(&dir.join("config")).unwrap_or_default();
    let named = |(key, value): (String, &str)| match key.as_str() {
        "core.hookspath" => Some(top.join(value)),
        "include.path" | "includeif.path" => Some(dir.join(value)),
        _ => None,
    };
    settings(&config).into_iter().filter_map(named).collect()
}

/// The git directories below `modules`.
pub fn submodules(dir: &Path, depth: usize) -> Vec<PathBuf> {
    let below = subdirectories(dir).filter(|_| depth > 0);
    below
        .flat_map(|it| if it.join("HEAD").exists() { vec![it] } else { submodules(&it, depth - 1) })
        .collect()
}
