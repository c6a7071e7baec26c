//! The files that decide which programs git runs when the user runs it, outside any sandbox.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use settings::Settings;

use crate::{digest, layout};

/// The entries of a git directory that decide which programs git runs.
const ENTRIES: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];

/// The keys that git itself writes in everyday use, and that name no program.
const PLAIN: [&str; 21] = [
    "core.repositoryformatversion",
    "core.filemode",
    "core.bare",
    "core.logallrefupdates",
    "core.ignorecase",
    "core.symlinks",
    "core.autocrlf",
    "core.worktree",
    "extensions.objectformat",
    "user.name",
    "user.email",
    "branch.remote",
    "branch.merge",
    "branch.rebase",
    "remote.fetch",
    "pull.rebase",
    "pull.ff",
    "push.autosetupremote",
    "submodule.active",
    "submodule.url",
    "init.defaultbranch",
];

/// What a sandbox must keep commands from changing in one repository.
#[derive(Debug, Default)]
pub struct Controls {
    /// The configs, hook directories and links between git directories. Some may not exist.
    pub paths: Vec<PathBuf>,
    /// Each directory of hooks that a config names, whether or not it exists.
    pub hook_dirs: Vec<PathBuf>,
    /// The `.git` of each linked worktree. One that commands cannot see looks deleted to `git worktree prune`.
    pub worktrees: Vec<PathBuf>,
}

/// Lists the controls of the work tree `top`. `outside` are its git directories elsewhere, as [`crate::locate`]
/// gave them, and `settings` tell where the user's own config is. This runs no program.
pub fn controls(top: &Path, outside: &[PathBuf], _settings: &Settings) -> Controls {
    let mut controls = Controls::default();
    [top.join(".git")].iter().chain(outside).for_each(|dir| controls.add(dir, top));
    controls
}

impl Controls {
    fn add(&mut self, dir: &Path, top: &Path) {
        if !dir.is_dir() {
            return self.paths.push(dir.to_owned());
        }
        self.paths.extend(ENTRIES.map(|name| dir.join(name)));
        self.paths.extend(layout::named_by(dir, top));
        for other in layout::subdirectories(&dir.join("worktrees")) {
            self.paths.extend(ENTRIES.map(|name| other.join(name)));
            self.worktrees.extend(layout::read(&other.join("gitdir")).map(|path| path.trim().into()));
        }
        layout::submodules(&dir.join("modules"), layout::MAX_DEPTH).iter().for_each(|dir| self.add(dir, dir));
    }
}

/// Tells whether a directory with an entry of this name may be a repository, with a work tree or bare.
pub fn is_marker(name: &OsStr) -> bool {
    name == ".git" || name == "HEAD"
}

/// Adds a digest of each file that could make git run a program in the repository at `dir`, if there is one.
/// `hook_dirs` are further directories of hooks, as [`controls`] gave them.
pub fn fingerprints(dir: &Path, hook_dirs: &[PathBuf], found: &mut BTreeMap<PathBuf, String>) {
    if dir.join(".git").symlink_metadata().is_ok() {
        examine(&layout::git_dir(dir), dir, found);
        layout::linked_dirs(dir).iter().flatten().for_each(|shared| examine(shared, dir, found));
    }
    if dir.join("HEAD").is_file() && dir.join("objects").is_dir() {
        examine(dir, dir, found);
    }
    let hooks = hook_dirs.iter().flat_map(|hooks| fs::read_dir(dir.join(hooks))).flatten().flatten();
    hooks.for_each(|hook| note(&hook.path(), found));
}

/// `dir` is the git directory of the work tree `top`.
fn examine(dir: &Path, top: &Path, found: &mut BTreeMap<PathBuf, String>) {
    for name in ["config", "config.worktree"] {
        let config = layout::read(&dir.join(name).canonicalize().unwrap_or_default());
        let is_plain = |(key, value): &(String, &str)| {
            let is_remote =
                ["https://", "http://", "ssh://", "git@"].iter().any(|start| value.starts_with(start));
            PLAIN.contains(&key.as_str()) || key == "remote.url" && is_remote
        };
        match config.as_deref().filter(|it| it.len() < 1 << 20).map(layout::settings) {
            Some(settings) if settings.iter().all(is_plain) => {}
            Some(settings) => {
                drop(found.insert(
                    dir.join(name),
                    digest(Vec::from_iter(settings.iter().filter(|it| !is_plain(it)))),
                ))
            }
            None => note(&dir.join(name), found),
        }
    }
    for path in [dir.join("hooks")].into_iter().chain(layout::named_by(dir, top)) {
        let entries = fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
        entries
            .chain([path.clone()])
            .filter(|it| it.extension().is_none_or(|end| end != "sample"))
            .for_each(|it| note(&it, found));
    }
    if layout::read(&dir.join("commondir"))
        .is_none_or(|it| it.trim() != "../.." || !dir.parent().is_some_and(|it| it.ends_with("worktrees")))
    {
        note(&dir.join("commondir"), found);
    }
    let inner = layout::subdirectories(&dir.join("worktrees"))
        .chain(layout::submodules(&dir.join("modules"), layout::MAX_DEPTH));
    inner.for_each(|dir| examine(&dir, &dir, found));
}

/// Nobody can set a file's ctime back.
fn note(path: &Path, found: &mut BTreeMap<PathBuf, String>) {
    if let Some(file) = fs::metadata(path).ok().filter(|it| !it.is_dir()) {
        found.insert(path.to_owned(), digest((file.ino(), file.len(), file.ctime(), file.ctime_nsec())));
    }
}
