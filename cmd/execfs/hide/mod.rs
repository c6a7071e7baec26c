//! Which files of a project the `hide` rules mean now.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use globset::GlobSet;
use job::{Closed, Grant, Place, Site};
use ninep::{Error, Result};
use parking_lot::Mutex;
use repo::hidden::{Copies, Search};
use sandbox::{Policy, Protected, Route};
use settings::Settings;

use crate::machine::{Machine, digest};

/// For each project, the hidden files that had a second name when it was last walked. A command may have
/// closed the directory of the first since.
static LINKED: Mutex<BTreeMap<PathBuf, HashSet<u64>>> = Mutex::new(BTreeMap::new());

/// A pattern with no slash is a name, at any depth.
pub fn is_name(pattern: &str) -> bool {
    !pattern.trim_end_matches('/').contains('/')
}

/// `pattern`, so that it means the same wherever the cwd moves. Any but a name starts at the cwd.
pub fn anchored(pattern: &str, place: &Place, settings: &Settings) -> String {
    let pattern = pattern.trim_end_matches('/');
    let escaped = |dir: &Path| globset::escape(&dir.to_string_lossy());
    let starts = [
        ("~/", Route::of(&settings.home()).target),
        ("$CWD/", place.cwd.clone()),
        ("$PROJECT/", place.root().into()),
    ];
    match starts.iter().find_map(|(start, dir)| Some((dir, pattern.strip_prefix(start)?))) {
        Some((dir, rest)) => format!("{}/{rest}", escaped(dir)),
        None if is_name(pattern) || pattern.starts_with('/') => pattern.into(),
        None => {
            let mut dir = place.cwd.as_path();
            let mut rest = pattern.trim_start_matches("./");
            while let Some(after) = rest.strip_prefix("../") {
                dir = dir.parent().unwrap_or(dir);
                rest = after;
            }
            format!("{}/{rest}", escaped(dir))
        }
    }
}

/// A pattern that starts in the directory `from`, as it is for `to`.
pub fn moved(pattern: &str, from: &Path, to: &Path) -> String {
    let [from, to] = [from, to].map(|dir| globset::escape(&dir.to_string_lossy()) + "/");
    pattern.strip_prefix(&from).map_or(pattern.into(), |rest| to + rest)
}

pub struct Hidden {
    /// Each matches whole paths.
    pub patterns: Vec<String>,
    globs: GlobSet,
}

#[derive(Default)]
pub struct Found {
    pub paths: BTreeSet<PathBuf>,
    /// The directories in sight that have a `.git`.
    tops: Vec<PathBuf>,
    pub copies: Copies,
}

impl Hidden {
    /// None if no rule hides anything. A pattern from a file is not anchored yet, and an agent can move its
    /// cwd, so it counts from each directory that it may mean.
    pub fn new(grants: &[Grant], site: &Site, settings: &Settings) -> Result<Option<Self>> {
        let dirs = site.given.iter().chain(&site.place.top).chain([&site.place.cwd]);
        let places: Vec<_> = dirs.map(|dir| Place { cwd: dir.clone(), ..site.place.clone() }).collect();
        let mut patterns = BTreeSet::new();
        for grant in grants {
            let Grant::Hide(pattern) = grant else { continue };
            let as_in_gitignore = pattern.starts_with('/').then(|| format!(".{pattern}"));
            for pattern in as_in_gitignore.iter().chain([pattern]) {
                let whole = |it: String| if is_name(&it) { format!("**/{it}") } else { it };
                patterns.extend(places.iter().map(|place| whole(anchored(pattern, place, settings))));
            }
        }
        // It holds in a workspace as in the project.
        if let Some([copy, original]) = &site.workspace {
            let both = |it: &String| [moved(it, copy, original), moved(it, original, copy)];
            patterns = patterns.iter().flat_map(both).collect();
        }
        let patterns = Vec::from_iter(patterns);
        let globs = Closed::globs(&patterns).map_err(Error::invalid)?;
        Ok((!patterns.is_empty()).then_some(Self { patterns, globs }))
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.globs.is_match(path)
    }

    /// This walks the whole project, and has git look at whatever is new in its repositories.
    pub fn find(&self, machine: &Machine, site: &Site, policy: &Policy) -> Result<Found> {
        let mut found = Found::default();
        for root in roots(site, policy) {
            let Found { paths, tops, .. } = self.find_files(root, policy.protected());
            found.paths.extend(paths);
            found.tops.extend(tops);
        }
        found.tops.extend(site.place.top.clone());
        let root = site.place.root();
        let hides = |path: &Path| {
            let mut inside = path.ancestors().take_while(|dir| !root.starts_with(dir));
            inside.any(|path| found.paths.contains(path) || self.matches(path))
        };
        let others = found.paths.iter().filter(|path| !self.matches(path)).map(PathBuf::as_path);
        let rules = self.patterns.iter().map(Path::new).chain(others).map(|rule| site.in_original(rule));
        let search = Search {
            dir: &machine.hidden_dir(),
            git: &machine.git(),
            root,
            tops: &found.tops,
            workspace: site.workspace.as_ref(),
            hides: &hides,
            may_read: &|path| policy.protected().around(path).is_none(),
            rules: &digest(BTreeSet::from_iter(rules)),
        };
        let copies = search.run().map_err(failure)?;
        Ok(Found { copies, ..found })
    }

    /// A file that matches and is in the index of the project's repository.
    pub fn tracked(&self, site: &Site) -> Result<Option<PathBuf>> {
        let place = &site.place;
        let top = place.top.as_ref().unwrap_or(&place.cwd);
        let index = repo::tracked(top).map_err(failure)?;
        let names = index.paths().flat_map(Path::ancestors).filter(|name| name.file_name().is_some());
        Ok(names
            .map(|name| top.join(name))
            .find(|path| self.matches(path) && path.symlink_metadata().is_ok()))
    }

    /// What matches below `root`, what such a link leads to, and every other name of such a file. A
    /// directory that cannot be searched is hidden whole, since a command can make one so and then open it.
    fn find_files(&self, root: &Path, protected: &Protected) -> Found {
        let mut found = BTreeSet::new();
        let mut tops = Vec::new();
        let mut unlisted = BTreeSet::new();
        walk(root, protected, &mut unlisted, &mut |path, _| {
            let is_match = self.matches(path);
            found.extend(is_match.then(|| Route::of(path).target));
            tops.extend(path.parent().filter(|_| path.ends_with(".git")).map(Path::to_owned));
            !is_match
        });
        let mut linked = HashSet::new();
        let mut note = |path: &Path, _| {
            let file = fs::symlink_metadata(path).ok().filter(|it| it.is_file() && it.nlink() > 1);
            linked.extend(file.map(|it| it.ino()));
            true
        };
        for path in &found {
            note(path, 0);
            walk(path, protected, &mut BTreeSet::new(), &mut note);
        }
        let mut known = LINKED.lock();
        if !unlisted.is_empty() {
            linked.extend(known.remove(root).unwrap_or_default());
        }
        known.insert(root.to_owned(), linked.clone());
        drop(known);
        if !linked.is_empty() {
            walk(root, protected, &mut unlisted, &mut |path, inode| {
                found.extend(linked.contains(&inode).then(|| path.to_owned()));
                true
            });
        }
        found.extend(unlisted);
        found.retain(|path| !root.starts_with(path));
        Found { paths: found, tops, copies: Copies::default() }
    }
}

/// Where it works, and the projects that it has come from, if a grant leads back into them.
fn roots<'a>(site: &'a Site, policy: &Policy) -> Vec<&'a Path> {
    let given = site.given.iter().map(|dir| {
        let found = repo::locate(dir, |dir| !policy.protected().spans_home(dir));
        dir.ancestors().find(|top| found.as_ref().is_some_and(|found| found.top == *top)).unwrap_or(dir)
    });
    let original = site.workspace.iter().map(|[_, original]| original.as_path());
    let is_reached = |root: &&Path| {
        let is_inside = |dir: &PathBuf| {
            dir.starts_with(root)
                && !dir.starts_with(site.place.root())
                && !site.place.repository.contains(dir)
        };
        policy.reads(root) || policy.grants.iter().any(|(_, dir)| is_inside(dir))
    };
    let all = BTreeSet::from_iter(given.chain(original).filter(is_reached).chain([site.place.root()]));
    let mut roots = Vec::from_iter(all);
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    roots
}

pub fn failure(error: anyhow::Error) -> Error {
    Error::failed(format!("{error:#}"))
}

/// Calls `enters` with each path and its inode, and goes into a directory if it says so.
fn walk(
    root: &Path,
    protected: &Protected,
    unlisted: &mut BTreeSet<PathBuf>,
    enters: &mut dyn FnMut(&Path, u64) -> bool,
) {
    let mut dirs = vec![root.to_owned()];
    while let Some(dir) = dirs.pop() {
        // The dot needs the right to search it.
        let Ok(entries) = fs::read_dir(dir.join(".")) else {
            unlisted.insert(dir);
            continue;
        };
        for entry in entries.flatten() {
            let path = dir.join(entry.file_name());
            let is_dir = enters(&path, entry.ino()) && entry.file_type().is_ok_and(|it| it.is_dir());
            if is_dir && !path.ends_with(".git") && protected.around(&path).is_none() {
                dirs.push(path);
            }
        }
    }
}
