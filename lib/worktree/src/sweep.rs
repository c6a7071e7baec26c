//! Finds the writes that inotify does not report, by looking at the times of files in the background. Those are
//! writes through a hard link in another directory, and through a mapping that is older than the watch.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, Once};
use rustix::time::{ClockId, clock_gettime};

use crate::watcher::Watcher;

/// The pause after a sweep is this many times as long as the sweep, so sweeping takes a hundredth of one processor.
const PAUSES: u32 = 100;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const SECOND: i64 = 1_000_000_000;

/// It sweeps the directories whose contents are watched, from its start until it is dropped.
pub struct Sweeper {
    watcher: Watcher,
    found: Arc<Mutex<BTreeSet<PathBuf>>>,
    started: Once,
}

impl Sweeper {
    pub fn new(watcher: Watcher) -> Self {
        Self { watcher, found: Arc::default(), started: Once::new() }
    }

    /// Starts to look for files that have changed since that time, in nanoseconds. A second call does nothing.
    pub fn start(&self, mut since: i64) {
        self.started.call_once(|| {
            let (watcher, found) = (self.watcher.clone(), Arc::downgrade(&self.found));
            thread::spawn(move || {
                thread::sleep(SHORTEST_PAUSE);
                while let Some(found) = found.upgrade() {
                    let (began, clock) = (Instant::now(), clock_gettime(ClockId::RealtimeCoarse));
                    for dir in watcher.dirs_with_contents() {
                        let changed = changed_in(&dir, since);
                        found.lock().extend(changed);
                    }
                    since = clock.tv_sec * SECOND + clock.tv_nsec;
                    drop(found);
                    thread::sleep(SHORTEST_PAUSE.max(began.elapsed() * PAUSES));
                }
            });
        });
    }

    /// Returns the files that have been found since the last call. Most of them have been reported too.
    pub fn take(&self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.found.lock())
    }
}

/// What cannot be read has been removed or closed, and inotify does report that.
fn changed_in(dir: &Path, since: i64) -> Vec<PathBuf> {
    let has_changed = |about: fs::Metadata| {
        // Some file systems keep only whole seconds.
        let within_second = if about.ctime_nsec() == 0 { SECOND } else { about.ctime_nsec() };
        about.is_file() && about.ctime().saturating_mul(SECOND).saturating_add(within_second) >= since
    };
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.metadata().is_ok_and(has_changed)).map(|entry| entry.path()).collect()
}
