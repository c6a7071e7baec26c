//! What a profile means on this machine, now.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use settings::Settings;

use crate::paths::{Protected, Route};
use crate::profile::{Allowed, Pattern, Profile, Right};

const MOUNT_WAIT: Duration = Duration::from_secs(2);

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

pub struct Policy {
    pub(crate) grants: Vec<(Right, PathBuf)>,
    pub(crate) allowed: Allowed,
    protected: Protected,
    split: Vec<(Right, PathBuf)>,
}

impl Policy {
    pub fn new(profile: &Profile, scene: &Scene, settings: &Settings) -> Self {
        let protected = scene.protected.clone();
        let mut policy = Self { grants: Vec::new(), allowed: profile.allowed, protected, split: Vec::new() };
        for path in profile.protected.iter().flat_map(|pattern| scene.expand(pattern, settings)) {
            policy.protected.add(&path);
        }
        let mut wanted = Vec::new();
        for (right, pattern) in &profile.grants {
            for path in scene.expand(pattern, settings) {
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
            } else if policy.trusts(&route) {
                policy.push_around_protected(right, route.target);
            }
        }
        policy
    }

    /// Grants `path` if it exists, even inside a protected directory.
    pub fn grant(&mut self, right: Right, path: &Path) {
        let route = Route::of(path);
        if self.trusts(&route) && route.target.exists() {
            self.push(right, route.target);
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

    /// The grants, a line each.
    pub fn describe(&self) -> String {
        let mut grants: Vec<_> = self.grants.iter().collect();
        grants.sort();
        let line = |(right, path): &(Right, PathBuf)| {
            format!("{} {}\n", right.verb(), text::escaped(&path.to_string_lossy()))
        };
        grants.into_iter().map(line).collect()
    }

    pub(crate) fn gives(&self, right: Right) -> bool {
        self.grants.iter().any(|(given, _)| *given == right)
    }

    fn writes(&self, path: &Path) -> bool {
        self.grants.iter().any(|(right, dir)| *right <= Right::Blind && path.starts_with(dir))
    }

    /// A link that the confined process could have planted must not decide a grant.
    fn trusts(&self, route: &Route) -> bool {
        !route.links.iter().any(|link| self.writes(link))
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

    fn expand(&self, pattern: &Pattern, settings: &Settings) -> Vec<PathBuf> {
        let starts = match (self.defines(pattern), &pattern.variable) {
            (Some(paths), _) => paths.clone(),
            (None, Some(name)) => settings.path(name).into_iter().collect(),
            (None, None) => vec!["/".into()],
        };
        starts.into_iter().map(|start| start.join(&pattern.rest).components().collect()).collect()
    }
}
