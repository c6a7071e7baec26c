//! What a profile means on this machine, now.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use settings::Settings;

use crate::paths::{Protected, Route};
use crate::profile::{Allowed, Pattern, Profile, Right};

const MOUNT_WAIT: Duration = Duration::from_secs(2);

pub type Grant = (Right, PathBuf);

/// What a profile is applied to.
#[derive(Default)]
pub struct Scene {
    /// The caller's variables, which hide those of the settings. Their paths are already resolved, so
    /// no symlink in them or below them is followed.
    pub variables: BTreeMap<&'static str, Vec<PathBuf>>,
    pub protected: Protected,
    /// Directories that may be granted although a protected one holds them.
    pub exempt: Vec<PathBuf>,
}

/// Its paths are free of symlinks.
#[derive(Default)]
pub struct Policy {
    pub grants: Vec<Grant>,
    pub allowed: Allowed,
    /// The symlinks by which the profile reaches its paths.
    pub links: BTreeSet<PathBuf>,
    /// As in the profile, each with the variable that named it.
    pub private: Vec<(PathBuf, Option<String>)>,
    pub caches: Vec<(PathBuf, Option<usize>)>,
    /// These are as the profile names them.
    pub redacted: Vec<PathBuf>,
    protected: Protected,
    split: Vec<Grant>,
}

impl Policy {
    pub fn new(profile: &Profile, scene: &Scene, settings: &Settings) -> Self {
        let mut policy =
            Self { allowed: profile.allowed, protected: scene.protected.clone(), ..Self::default() };
        let expand = |pattern| scene.expand(pattern, &profile.defaults, settings);
        for path in profile.protected.iter().flat_map(expand) {
            policy.protected.add(&path);
        }
        let mut wanted = Vec::new();
        for (right, pattern) in &profile.grants {
            for path in expand(pattern) {
                if scene.defines(pattern).is_some() {
                    wanted.push((*right, Route { target: path, links: Vec::new() }));
                } else if path.exists() {
                    wanted.push((*right, Route::of(&path)));
                }
            }
        }
        // A link is judged by what can be written, so those grants come first.
        wanted.sort_by_key(|(right, route)| (!route.links.is_empty(), *right));
        for (right, route) in wanted {
            if scene.exempt.iter().any(|dir| route.target.starts_with(dir)) && route.links.is_empty() {
                policy.push(right, route.target);
            } else if let Some(path) = policy.follow(route) {
                policy.push_around_protected(right, path);
            }
        }
        for pattern in &profile.private {
            let variable = pattern.variable.clone().filter(|_| pattern.rest.is_empty());
            for path in expand(pattern) {
                let path = policy.outside(&path).filter(|path| !settings.home().starts_with(path));
                policy.private.extend(path.map(|path| (path, variable.clone())));
            }
        }
        for (pattern, depth) in &profile.caches {
            for path in expand(pattern) {
                let path = policy.outside(&path).filter(|path| !policy.protected.lies_within(path));
                policy.caches.extend(path.map(|path| (path, *depth)));
            }
        }
        policy.redacted = profile.redacted.iter().flat_map(expand).collect();
        policy
    }

    /// Where `path` leads, if no command could have decided that, and it is neither protected nor writable.
    pub fn outside(&mut self, path: &Path) -> Option<PathBuf> {
        self.follow(Route::of(path))
            .filter(|target| self.protected.around(target).is_none() && !self.writes(target))
    }

    /// Lets commands read `path` if it exists, and can be granted whole.
    pub fn share(&mut self, path: &Path) {
        let path = self.outside(path).filter(|path| !self.protected.lies_within(path) && path.exists());
        self.grants.extend(path.filter(|path| !self.reads(path)).map(|path| (Right::Read, path)));
    }

    /// Grants `path` if it exists, even inside a protected directory.
    pub fn grant(&mut self, right: Right, path: &Path) {
        if let Some(path) = self.follow(Route::of(path)).filter(|path| path.exists()) {
            self.push(right, path);
        }
    }

    /// The same for a path in a FUSE mount, which is left out if its server has hung.
    pub fn grant_mounted(&mut self, right: Right, path: &Path) {
        let (sender, answer) = mpsc::channel();
        let asked = path.to_owned();
        let probe = thread::Builder::new().spawn(move || sender.send(asked.exists()));
        if probe.is_ok() && answer.recv_timeout(MOUNT_WAIT) == Ok(true) {
            self.grant(right, path);
        }
    }

    /// With the profile's own additions.
    pub fn protected(&self) -> &Protected {
        &self.protected
    }

    /// Whether `path`, or at least some entries of it, can be changed.
    pub fn may_change(&self, path: &Path) -> bool {
        self.writes(path) || self.split.iter().any(|(right, dir)| *right == Right::Write && dir == path)
    }

    /// The directories that are granted only in part, because they hold protected ones.
    pub fn split(&self) -> impl Iterator<Item = &Path> {
        self.split.iter().map(|(_, dir)| dir.as_path())
    }

    pub(crate) fn gives(&self, right: Right) -> bool {
        self.grants.iter().any(|(given, _)| *given == right)
    }

    pub fn reads(&self, path: &Path) -> bool {
        self.grants.iter().any(|(right, dir)| *right != Right::Connect && path.starts_with(dir))
    }

    pub fn writes(&self, path: &Path) -> bool {
        self.grants.iter().any(|(right, dir)| *right <= Right::Blind && path.starts_with(dir))
    }

    /// A link that the confined process could have planted must not decide a grant.
    fn follow(&mut self, route: Route) -> Option<PathBuf> {
        if route.links.iter().any(|link| self.writes(link)) || route.target.to_str().is_none() {
            return None;
        }
        self.links.extend(route.links);
        Some(route.target)
    }

    fn push_around_protected(&mut self, right: Right, path: PathBuf) {
        if self.protected.around(&path).is_some() {
            return;
        }
        if self.protected.lies_within(&path) {
            self.grants.extend(self.protected.spared(&path).into_iter().map(|entry| (right, entry)));
            self.split.push((right, path));
        } else {
            self.push(right, path);
        }
    }

    fn push(&mut self, right: Right, path: PathBuf) {
        if !self.grants.iter().any(|(given, dir)| *given == right && *dir == path) {
            self.grants.push((right, path));
        }
    }
}

impl Scene {
    fn defines(&self, pattern: &Pattern) -> Option<&Vec<PathBuf>> {
        self.variables.get(pattern.variable.as_deref()?)
    }

    /// A default may use those before it.
    fn expand(&self, pattern: &Pattern, defaults: &[(String, Pattern)], settings: &Settings) -> Vec<PathBuf> {
        let starts = match (self.defines(pattern), pattern.variable.as_deref()) {
            (Some(paths), _) => paths.clone(),
            (None, None) => vec!["/".into()],
            (None, Some(name)) => match (settings.get(name), defaults.iter().rposition(|it| it.0 == name)) {
                (Some(list), _) if name.ends_with("PATH") => list
                    .split(':')
                    .map(|path| settings.expand(path))
                    .filter(|path| path.is_absolute())
                    .collect(),
                (None, Some(at)) => self.expand(&defaults[at].1, &defaults[..at], settings),
                _ => settings.path(name).into_iter().collect(),
            },
        };
        starts.into_iter().map(|start| start.join(&pattern.rest).components().collect()).collect()
    }
}
