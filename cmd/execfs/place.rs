//! Turns a path into a working directory and its git directories.

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use job::{Place, Resolve};
use ninep::{Error, Result};
use sandbox::Pin;

use crate::machine::Machine;

pub fn resolve(machine: &Machine, query: Resolve) -> Result<Place> {
    let path = if query.cwd.is_empty() {
        let dir = machine.own_dir(&query.owner)?;
        settings::make_private_dir(&dir)?;
        dir
    } else {
        machine.settings.expand(&query.cwd)
    };
    machine.revive(&path);
    let cwd = directory(&path).map_err(|error| error.about(naming(&path)))?;
    machine.protected.check(&cwd)?;
    let mut repository = repository_around(machine, &cwd).unwrap_or_default();
    let Some(outer) = query.within else {
        return Ok(Place { git: worktree_dirs(&cwd).unwrap_or_default(), repository, cwd });
    };
    // An empty cwd is the owner's own directory, which no agent chose.
    let is_granted = |path: &Path| machine.protected.grant_covers(&outer.cwd, path);
    if query.cwd.is_empty() || (is_granted(&cwd) && cwd.strip_prefix(&outer.cwd).is_ok_and(avoids_git)) {
        repository.retain(|dir| is_granted(dir) || outer.repository.contains(dir));
        return Ok(Place { cwd, git: outer.git, repository });
    }
    let cwd = naming(&cwd);
    let outer = outer.cwd.display();
    Err(Error::denied(format!("{cwd} must be inside {outer}, where commands may go, and outside its .git")))
}

/// What git reads when it is run below the top of a repository. One that spans the home directory does
/// not count, as its history would show the files that the sandbox hides.
fn repository_around(machine: &Machine, cwd: &Path) -> Option<Vec<PathBuf>> {
    let mut dirs = cwd.ancestors().take_while(|dir| !machine.protected.lies_within(dir));
    let top = dirs.find(|dir| dir.join(".git").symlink_metadata().is_ok()).filter(|top| *top != cwd)?;
    Some([top.join(".git")].into_iter().chain(worktree_dirs(top).unwrap_or_default()).collect())
}

pub fn naming(cwd: &Path) -> String {
    format!("cwd {:?}", text::abridged(&cwd.to_string_lossy(), 400))
}

/// From inside `.git`, its hooks would be ordinary files of the cwd.
fn avoids_git(below: &Path) -> bool {
    below.iter().all(|part| part != ".git")
}

fn directory(path: &Path) -> Result<PathBuf> {
    if !path.is_absolute() {
        return Err(Error::invalid("must start with / or ~"));
    }
    let path = path.canonicalize()?;
    if path.is_dir() { Ok(path) } else { Err(Error::new(libc::ENOTDIR, "")) }
}

/// A linked worktree's own git directory and the shared one. An agent may have written `.git`, so it counts
/// only if it names a place in a repository that the agent could not write, and which points back.
fn worktree_dirs(cwd: &Path) -> Option<Vec<PathBuf>> {
    let link = cwd.join(".git");
    let own = cwd.join(first_line(&link)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let shared = own.parent().filter(|dir| dir.ends_with("worktrees"))?.parent()?.to_owned();
    let points_back = own.join(first_line(&own.join("gitdir"))?).canonicalize().ok()? == link;
    let is_repository = shared.join("HEAD").is_file() && shared.join("objects").is_dir();
    (points_back && is_repository && !own.starts_with(cwd)).then(|| vec![shared, own])
}

fn first_line(path: &Path) -> Option<String> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    let mut text = String::new();
    file.ok()?.take(libc::PATH_MAX as u64).read_to_string(&mut text).ok()?;
    text.lines().next().map(String::from)
}

/// What in a place decides which programs git runs when its owner uses it later, outside any sandbox.
pub fn git_pins(place: &Place) -> Vec<Pin> {
    let dot_git = place.cwd.join(".git");
    let mut pins = Vec::new();
    for dir in [&dot_git].into_iter().chain(&place.git) {
        let Ok(found) = dir.symlink_metadata() else { continue };
        pins.push(Pin { path: dir.clone(), writable: found.is_dir() });
        let steering = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
        pins.extend(steering.map(|name| Pin { path: dir.join(name), writable: false }));
    }
    pins.retain(|pin| sandbox::reopen(&pin.path).is_ok());
    pins
}
