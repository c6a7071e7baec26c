//! Turns a path into a working directory and its git directories.

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use job::{Place, Resolve};
use ninep::{Error, Result};
use sandbox::Pin;

use crate::host::Host;

pub fn resolve(host: &Host, query: Resolve) -> Result<Place> {
    let path = if query.cwd.is_empty() {
        let dir = host.own_dir(&query.owner)?;
        settings::make_private_dir(&dir)?;
        dir
    } else {
        host.settings.expand(&query.cwd)
    };
    let cwd = directory(&path).map_err(|error| error.about(naming(&path)))?;
    host.protected.check(&cwd)?;
    let Some(outer) = query.within else {
        return Ok(Place { git: worktree_dirs(&cwd).unwrap_or_default(), cwd });
    };
    // An empty cwd is the owner's own directory, which no agent chose.
    if query.cwd.is_empty() || cwd.strip_prefix(&outer.cwd).is_ok_and(avoids_git) {
        return Ok(Place { cwd, git: outer.git });
    }
    let outer = outer.cwd.display();
    Err(Error::denied(format!("{} must be inside {outer}, and outside its .git", naming(&cwd))))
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
