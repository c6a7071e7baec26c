//! The files in a project that decide what git runs. Not all of them can be sealed, since a command can
//! make a new repository anywhere. So sessionfs compares them before and after a turn.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use job::{Site, Steering};
use ninep::Result;

use crate::git;
use crate::machine::{Machine, digest};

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

pub fn steering(machine: &Machine, site: Site) -> Result<Steering> {
    let mut found = Steering::new();
    let root = site.place.root();
    site.place.git.iter().for_each(|dir| examine(dir, root, &mut found));
    let mut dirs = vec![root.to_owned()];
    while let Some(dir) = dirs.pop() {
        if dir.join(".git").symlink_metadata().is_ok() {
            examine(&git::pointer(&dir).unwrap_or_else(|| dir.join(".git")), &dir, &mut found);
        }
        // Most file systems count a directory's subdirectories in its links, which saves listing the leaves.
        if dir.symlink_metadata().is_ok_and(|it| it.nlink() != 2) {
            let below: Vec<_> = git::subdirectories(&dir).collect();
            if below.iter().any(|it| it.ends_with("objects")) && dir.join("HEAD").is_file() {
                examine(&dir, &dir, &mut found);
            }
            let is_open = |it: &Path| {
                machine.protected.around(it).is_none()
                    && (dir != root || machine.protected.grant_covers(root, it))
            };
            dirs.extend(below.into_iter().filter(|it| !it.ends_with(".git") && is_open(it)));
        }
    }
    found.retain(|path, _| path.to_str().is_some());
    Ok(found)
}

/// `dir` is the git directory of the work tree `top`.
fn examine(dir: &Path, top: &Path, found: &mut Steering) {
    for name in ["config", "config.worktree"] {
        let config = git::read(&dir.join(name).canonicalize().unwrap_or_default());
        let is_plain = |(key, value): &(String, &str)| {
            let is_remote =
                ["https://", "http://", "ssh://", "git@"].iter().any(|start| value.starts_with(start));
            PLAIN.contains(&key.as_str()) || key == "remote.url" && is_remote
        };
        match config.as_deref().filter(|it| it.len() < 1 << 20).map(git::settings) {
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
    for path in [dir.join("hooks")].into_iter().chain(git::named_by(dir, top)) {
        let entries = fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
        entries
            .chain([path.clone()])
            .filter(|it| it.extension().is_none_or(|end| end != "sample"))
            .for_each(|it| note(&it, found));
    }
    if git::read(&dir.join("commondir"))
        .is_none_or(|it| it.trim() != "../.." || !dir.parent().is_some_and(|it| it.ends_with("worktrees")))
    {
        note(&dir.join("commondir"), found);
    }
    let inner = git::subdirectories(&dir.join("worktrees"))
        .chain(git::submodules(&dir.join("modules"), git::MAX_DEPTH));
    inner.for_each(|dir| examine(&dir, &dir, found));
}

/// Nobody can set a file's ctime back.
fn note(path: &Path, found: &mut Steering) {
    if let Some(file) = fs::metadata(path).ok().filter(|it| !it.is_dir()) {
        found.insert(path.to_owned(), digest((file.ino(), file.len(), file.ctime(), file.ctime_nsec())));
    }
}
