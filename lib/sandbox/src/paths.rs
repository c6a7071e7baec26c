//! Following and refusing symlinks, and the directories that no grant may cover.

use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use settings::Settings;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// Opens a path that was resolved earlier. It fails with ELOOP if any part has become a symlink since.
pub fn reopen(path: &Path) -> io::Result<OwnedFd> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
    Ok(openat2(AT_FDCWD, path, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))?)
}

/// Where a path leads, and the symlinks on the way.
#[derive(Clone, Debug)]
pub struct Route {
    pub target: PathBuf,
    pub links: Vec<PathBuf>,
}

impl Route {
    /// The path need not exist. Only readlink is used, which asks nothing of a FUSE mount's root.
    pub fn of(path: &Path) -> Self {
        let mut route = Self { target: "/".into(), links: Vec::new() };
        route.follow(path);
        route
    }

    fn follow(&mut self, path: &Path) {
        for part in path.components() {
            if part == Component::ParentDir {
                self.target.pop();
            } else if part != Component::CurDir {
                self.target.push(part);
                if self.links.len() < MAX_LINKS
                    && let Ok(next) = fs::read_link(&self.target)
                {
                    self.links.push(self.target.clone());
                    self.target.pop();
                    self.follow(&next);
                }
            }
        }
    }
}

/// Paths that stay out of every grant. A grant covers all below it, so one that would cover these is split.
#[derive(Clone, Debug, Default)]
pub struct Protected {
    closed: Vec<PathBuf>,
    /// These are never granted whole, but what lies below them may be.
    pinned: Vec<PathBuf>,
}

impl Protected {
    /// ollie's mount, configuration, state and sockets, and the home directory as a whole.
    pub fn of(settings: &Settings) -> Self {
        let mut protected = Self { closed: Vec::new(), pinned: vec![Route::of(&settings.home()).target] };
        let dirs =
            [settings.mount_dir(), settings.config_dir(), settings.state_dir(), settings.runtime_dir()];
        let files = [Some(settings.env_file()), settings.path("OLLIE_ELEVATE_SOCKET")];
        dirs.into_iter().chain(files.into_iter().flatten()).for_each(|path| protected.add(&path));
        protected
    }

    /// Whoever could replace a link on the way to `path` could put something else in its place.
    pub fn add(&mut self, path: &Path) {
        let route = Route::of(path);
        self.closed.push(route.target);
        self.pinned.extend(route.links);
    }

    /// Refuses a working directory that is protected.
    pub fn check(&self, cwd: &Path) -> io::Result<()> {
        let Some(dir) = self.around(cwd) else { return Ok(()) };
        let cause = format!("{} is protected from commands; choose a cwd outside it", dir.display());
        Err(io::Error::new(io::ErrorKind::PermissionDenied, cause))
    }

    pub fn around(&self, path: &Path) -> Option<&PathBuf> {
        self.closed.iter().find(|closed| path.starts_with(closed))
    }

    /// Whether a grant on `dir`, split if it has to be, reaches `path`.
    pub fn grant_covers(&self, dir: &Path, path: &Path) -> bool {
        if self.lies_within(dir) && path != dir {
            return self.spared(dir).iter().any(|entry| path.starts_with(entry));
        }
        path.starts_with(dir)
    }

    /// Whether `path` is protected, or holds something that is.
    pub fn lies_within(&self, path: &Path) -> bool {
        self.closed.iter().chain(&self.pinned).any(|protected| protected.starts_with(path))
    }

    /// The entries of `dir` that can be granted in its place.
    pub(crate) fn spared(&self, dir: &Path) -> Vec<PathBuf> {
        let of_the_kernel = |path: &Path| ["/dev", "/proc", "/run", "/sys"].map(Path::new).contains(&path);
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let mut spared: Vec<_> = entries
            .filter(|entry| entry.file_name().to_str().is_some_and(|name| !name.starts_with('.')))
            .filter(|entry| !self.lies_within(&entry.path()) && !of_the_kernel(&entry.path()))
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file()))
            .map(|entry| entry.path())
            .collect();
        spared.sort();
        spared
    }
}
