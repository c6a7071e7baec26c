//! Scans that look only where the watcher has reported a change, and at the few files that can change without a
//! report. Whenever that may not be enough, they look everywhere.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use rustix::fs::FileType;
use store::Id;
use worktree::{Detail, Feed, Index, Sweeper, Watcher};

use crate::git::{self, Part};
use crate::hints::{Hints, WHOLE};
use crate::rules;
use crate::scan::{Moment, Noticed, Scan, Scanned};
use crate::uncovered::Window;

/// A project with fewer paths is always scanned in full, which takes a few milliseconds.
pub const FEW: usize = 2000;
/// A scan that has failed is not tried again for this many times as long as it took.
const PAUSE: u32 = 20;
/// No more of the reported paths than this are checked for being new hard links.
const MAX_CHECKED: usize = 1000;

pub struct Follower {
    watcher: Watcher,
    feed: Feed,
    sweeper: Option<Sweeper>,
    /// Its walk is what watches the ignored directories.
    index: Arc<Mutex<Index>>,
    few: usize,
    known: Option<Known>,
    /// The last full scan found few paths.
    is_small: bool,
    /// For each owner whose commands are running, what has been reported since they began.
    windows: HashMap<String, Window>,
    /// Why the last scan failed, and until when that stands.
    failure: Option<(String, Instant)>,
}

/// What the last scan left for the next. Each directory of its tree is watched, or is in `unwatched`.
#[derive(Default)]
struct Known {
    tree: Id,
    since: i64,
    basis: Basis,
    unkept: Vec<PathBuf>,
    is_rationed: bool,
    linked: BTreeSet<PathBuf>,
    written: Vec<PathBuf>,
    unwatched: Vec<PathBuf>,
    /// Whether these are covered depends on git's index, and the ignored directories among them on the index's walk.
    marginal: BTreeSet<PathBuf>,
    /// An opening scan may treat these otherwise than the last scans did, although they have not changed.
    provisional: BTreeSet<PathBuf>,
    /// Some ignored directories were not watched.
    was_blind: bool,
}

/// What a scan rests on, besides the project's files.
#[derive(Default, PartialEq)]
struct Basis {
    excludes: Vec<u8>,
    hidden: Vec<PathBuf>,
    repairs: u64,
}

impl Follower {
    /// `index` must use `watcher`. A project with fewer than `few` paths is always scanned in full.
    pub fn new(watcher: Watcher, index: Arc<Mutex<Index>>, few: usize) -> Self {
        let feed = watcher.feed(Detail::Contents);
        Self {
            watcher,
            feed,
            sweeper: None,
            index,
            few,
            known: None,
            is_small: false,
            windows: HashMap::new(),
            failure: None,
        }
    }

    /// Has it also look in the background for the writes that are never reported.
    pub fn sweeping(self) -> Self {
        Self { sweeper: Some(Sweeper::new(self.watcher.clone())), ..self }
    }

    /// Gives what [`Scan::run`] would, and also what has changed in ignored directories. `repairs` is the store's.
    pub fn scan(&mut self, scan: &Scan, repairs: u64) -> Result<Scanned> {
        let start = Instant::now();
        // A closing scan is always tried, since a turn's changes would be lost without it.
        if let Some((cause, until)) = &self.failure
            && start < *until
            && scan.moment == Moment::Opening
        {
            bail!("{cause}");
        }
        let scanned = self.follow(scan, repairs);
        let until = start + start.elapsed() * PAUSE;
        let was_slow = start.elapsed().as_secs() > 0;
        self.failure = scanned.as_ref().err().filter(|_| was_slow).map(|error| (format!("{error:#}"), until));
        scanned
    }

    fn follow(&mut self, scan: &Scan, repairs: u64) -> Result<Scanned> {
        let root = &scan.scope.root;
        let reported = self.feed.take().map(|paths| within(root, &paths));
        self.windows.values_mut().for_each(|window| window.note(reported.as_deref()));
        let is_blind = {
            let mut index = self.index.lock();
            index.refresh();
            index.pending().chain(index.unwatched()).any(|dir| dir.starts_with(root))
        };
        let basis =
            Basis { excludes: scan.excludes.clone(), hidden: scan.scope.closed.hidden.clone(), repairs };
        let held = within(root, &self.watcher.held());
        let suspects = reported.iter().flatten().chain(&held).filter(|path| !git::is_object(path));
        let suspects = HashSet::from_iter(suspects.cloned());
        let mut known = self.known.take().filter(|known| known.basis == basis);
        // What a sweep has found may be older than the open record, and must not count as its change.
        let sweeper = self.sweeper.as_ref().filter(|_| scan.moment == Moment::Opening);
        let swept = within(root, &sweeper.map(Sweeper::take).unwrap_or_default());
        let reported = reported.map(|reported| [reported, swept].concat());
        let hints =
            known.as_mut().zip(reported).and_then(|(known, reported)| known.hints(scan, &reported, &held));
        let watcher = Some(&self.watcher).filter(|_| !self.is_small);
        let partial = match known.zip(hints) {
            Some((known, hints)) => Some((scan.measure(&hints, watcher, &suspects)?, known, hints)),
            None => None,
        };
        // A file that has gained a name may have been written through it, and its other name could be anywhere.
        let partial = partial.filter(|(measured, known, _)| {
            measured.noticed.linked.iter().all(|path| known.linked.contains(path))
        });
        let (measured, mut known) = match partial {
            Some((measured, mut known, hints)) => {
                known.unkept.retain(|path| !hints.reaches(path));
                (measured, known)
            }
            None => {
                let measured = scan.measure(&WHOLE, watcher, &suspects)?;
                self.is_small = measured.noticed.count < self.few;
                (measured, Known::default())
            }
        };
        let (mut scanned, noticed) = scan.store(measured)?;
        known.update(scan, &mut scanned, noticed);
        match scan.moment {
            Moment::Opening => {
                let index = self.index.lock();
                let (pending, unwatched) = (within(root, index.pending()), within(root, index.unwatched()));
                self.windows.insert(scan.scope.owner.clone(), Window::open(&scanned, pending, unwatched));
            }
            Moment::Closing => {
                let window =
                    self.windows.remove(&scan.scope.owner).filter(|window| window.tree == scan.guide);
                let window = window.or_else(|| Some(Window::unseen(scan.guide, scan.opened_at?)));
                scanned.uncovered =
                    window.map(|window| window.close(scan, &known.marginal)).unwrap_or_default();
            }
        }
        self.known =
            (watcher.is_some() && !self.is_small).then_some(Known { basis, was_blind: is_blind, ..known });
        self.sweeper.iter().filter(|_| self.known.is_some()).for_each(|sweeper| sweeper.start(scanned.since));
        Ok(scanned)
    }
}

impl Known {
    /// Returns where the next scan must look, or None if that is everywhere.
    fn hints(&mut self, scan: &Scan, reported: &[PathBuf], held: &[PathBuf]) -> Option<Hints> {
        if reported.iter().take(MAX_CHECKED).any(|path| self.is_new_link(scan, path)) {
            return None;
        }
        let mut hints = Hints::default();
        // This fails if the store has freed our tree, since others have scanned.
        let foreign = scan.objects.changes(self.tree, scan.guide).ok()?;
        hints.add_differences(scan.objects, self.tree, scan.guide).ok()?;
        for path in reported.iter().chain(&self.unwatched) {
            hints.add_whole(path);
        }
        // Each of these may have changed. Rules that have changed may apply to any path below them.
        let changed = || reported.iter().chain(&self.unwatched).chain(&self.linked).chain(foreign.keys());
        changed().filter_map(|path| rules::governed_by(path)).for_each(|dir| hints.add_whole(dir));
        let is_index = |path: &PathBuf| matches!(git::part(path), Some((_, Part::Index)));
        let is_doubtful = self.was_blind || changed().any(is_index);
        let marginal = is_doubtful.then(|| std::mem::take(&mut self.marginal));
        let provisional = (scan.moment == Moment::Opening).then(|| std::mem::take(&mut self.provisional));
        let doubtful = marginal.iter().chain(&provisional).flatten();
        for path in doubtful.chain(&self.linked).chain(&self.written).chain(held).chain(scan.named) {
            hints.add(path);
        }
        Some(hints).filter(|hints| !hints.is_whole)
    }

    /// Tells whether `path` is a new name of a file that the last scan may have seen under another.
    fn is_new_link(&self, scan: &Scan, path: &Path) -> bool {
        !self.linked.contains(path)
            && !git::is_object(path)
            && scan.disk.stat(path).is_ok_and(|stat| {
                stat.kind != FileType::Directory && stat.links > 1 && stat.born() <= self.since
            })
    }

    /// Takes in a scan, and adds to it what is known of the paths that it has not looked at.
    fn update(&mut self, scan: &Scan, scanned: &mut Scanned, noticed: Noticed) {
        (self.tree, self.since) = (scanned.tree, scanned.since);
        scanned.is_rationed |= self.is_rationed && !self.unkept.is_empty();
        self.is_rationed = scanned.is_rationed;
        scanned.unkept.append(&mut self.unkept);
        scanned.unkept.sort();
        self.unkept = scanned.unkept.clone();
        self.linked = noticed.linked.into_iter().collect();
        self.written = noticed.written;
        self.unwatched = noticed.unwatched;
        self.provisional.extend(scan.named.iter().cloned());
        if scan.moment == Moment::Closing {
            self.provisional.extend(noticed.marginal.iter().cloned());
        }
        self.marginal.extend(noticed.marginal);
    }
}

/// Returns those of `paths` that are below `root`, relative to it.
fn within<'a>(root: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    paths.into_iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned())).collect()
}
