//! One look at the whole project. It measures first and reads after, so a tree past the limits costs little.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use repo::Preferences;
use rustix::fs::FileType;
use rustix::io::Errno;
use settings::Settings;
use store::{Entry, Gap, Id, Objects, Tree};

use crate::disk::{self, DRAFT, Disk, MAX_FILE, Stat};
use crate::rules::{IGNORE_FILES, Rules};
use crate::spread;
use crate::{Scope, git};

const MAX_BYTES: u64 = 1 << 30;
const MAX_PATHS: u64 = 200_000;
/// For each directory in a git directory, such as its objects.
const MAX_GIT: u64 = 4 << 30;
/// An ignored file up to this size is covered.
const SMALL: u64 = 1 << 20;
const SECOND: i64 = 1_000_000_000;
const ADVICE: &str = "name what can be left out in .gitignore or .ignore, or set checkpoints=off";

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Opening,
    /// Each path of the opening scan stays in or out, whatever the ignore files say now. Otherwise a file
    /// would seem made or deleted because a rule was.
    Closing,
}

pub struct Scan<'a> {
    pub disk: &'a Disk,
    pub objects: &'a Objects,
    pub hides: &'a (dyn Fn(&Path) -> bool + Send + Sync),
    pub scope: &'a Scope,
    /// These are covered, whatever the ignore files say.
    pub named: &'a [PathBuf],
    pub moment: Moment,
}

pub struct Scanned {
    pub tree: Id,
    pub since: i64,
    /// What is too large or unreadable, and what the last scan covered and this one ignores.
    pub unkept: Vec<PathBuf>,
    pub dropped: Vec<PathBuf>,
}

enum Found {
    Known(Entry),
    Unread(Stat, Flags),
    Dir(Stat, Flags, Vec<(OsString, Found)>),
}

#[derive(Clone, Copy, Default)]
struct Flags {
    is_ignored: bool,
    is_git: bool,
    /// What the last scan covered stays covered. Only a person's edit of an ignore file ends that, so a
    /// command cannot take files out of cover.
    is_sticky: bool,
}

struct Walk<'a> {
    scan: &'a Scan<'a>,
    since: i64,
    /// The whole was past the limits. An opening scan then covers only what the ignore files ask for, and a
    /// closing one no directory that is new.
    is_sparing: bool,
    paths: AtomicU64,
    bytes: AtomicU64,
    unkept: Mutex<Vec<PathBuf>>,
    dropped: Mutex<Vec<PathBuf>>,
}

impl Scan<'_> {
    /// `guide` is the scan before.
    pub fn run(&self, guide: Id) -> Result<Scanned> {
        // If the user's config cannot be read, less is ignored and so more is kept.
        let preferences = Preferences::of(&Settings::of_environment(), &self.scope.root).unwrap_or_default();
        let rules = Rules::global(&preferences);
        let measure = |is_sparing| -> Result<_> {
            let [paths, bytes] = Default::default();
            let [unkept, dropped] = Default::default();
            let walk = Walk { scan: self, since: disk::now(), is_sparing, paths, bytes, unkept, dropped };
            let flags = Flags { is_sticky: !is_sparing, ..Flags::default() };
            let found = walk.dir("".as_ref(), guide, flags, &rules)?.context("cannot read the cwd")?;
            Ok((walk, found))
        };
        let (walk, found) = measure(false).or_else(|_| measure(true))?;
        let tree = walk.store("".as_ref(), found).context("cannot write to the store")?;
        let [unkept, dropped] = [walk.unkept, walk.dropped].map(|paths| {
            let mut paths = paths.into_inner();
            paths.sort();
            paths
        });
        Ok(Scanned { tree, since: walk.since, unkept, dropped })
    }
}

impl Found {
    fn size(&self) -> u64 {
        match self {
            Self::Known(Entry::File { size, .. }) | Self::Unread(Stat { size, .. }, _) => *size,
            Self::Known(_) => 0,
            Self::Dir(.., below) => below.iter().map(|(_, found)| found.size()).sum(),
        }
    }
}

impl Walk<'_> {
    /// The outer error ends the scan. The inner one says that this directory cannot be read.
    fn dir(
        &self,
        path: &Path,
        guide: Id,
        mut flags: Flags,
        outer: &Rules,
    ) -> Result<Result<Vec<(OsString, Found)>, Errno>> {
        let Scan { disk, objects, .. } = self.scan;
        let most = if flags.is_git { usize::MAX } else { MAX_PATHS as usize + 1 };
        let listed = disk
            .dir(path)
            .and_then(|dir| Ok((disk::list(&dir)?.take(most).collect::<Result<Vec<_>, _>>()?, dir)));
        let (mut names, dir) = match listed {
            Ok(listed) => listed,
            Err(error) => return Ok(Err(error)),
        };
        names.retain(|name| name != DRAFT);
        names.extend((path == Path::new("") && disk.has_linked()).then(|| git::LINKED.into()));
        let mut rules = outer.clone();
        if !flags.is_git {
            let count = names.len() as u64;
            ensure!(
                self.paths.fetch_add(count, Relaxed) + count <= MAX_PATHS,
                "the cwd holds more than {MAX_PATHS} files; {ADVICE}"
            );
            flags.is_sticky &= self.read_rules(path, &names, guide, &mut rules);
        }
        let guide = objects.tree(guide).unwrap_or_default();
        let visit = |name: OsString| {
            let found = self.visit(&dir, &path.join(&name), guide.get(&name), flags, &rules);
            found.map(|found| found.map(|found| (name, found)))
        };
        spread::filter_map(names, visit).map(Ok)
    }

    /// Says whether they are as the last scan found them.
    fn read_rules(&self, dir: &Path, names: &[OsString], guide: Id, rules: &mut Rules) -> bool {
        let Scan { disk, objects, scope, .. } = self.scan;
        let has = |file: &str| names.iter().any(|name| file.split('/').next() == name.to_str());
        if has(".git") || has(git::LINKED) {
            rules.enter_repository(&scope.root, dir);
        }
        if has(git::LINKED) {
            rules.add(dir, &disk.read(&Path::new(git::LINKED).join("info/exclude"), 0).unwrap_or_default());
        }
        let mut are_known = true;
        for file in IGNORE_FILES.into_iter().filter(|file| has(file)) {
            let Ok(content) = disk.read(&dir.join(file), 0) else { continue };
            rules.add(dir, &content);
            are_known &= matches!(objects.entry(guide, file.as_ref()), Ok(Some(Entry::File { id, .. })) if id == Id::of(&content));
        }
        are_known
    }

    fn visit(
        &self,
        dir: &OwnedFd,
        path: &Path,
        last: Option<&Entry>,
        outer: Flags,
        rules: &Rules,
    ) -> Result<Option<Found>> {
        let Scan { disk, hides, moment, .. } = self.scan;
        if hides(path) {
            return Ok(Some(Found::Known(Entry::Gap(Gap { is_ignored: true, ..Gap::default() }))));
        }
        let name: &OsStr = disk::split(path).1;
        let stat = match if name == git::LINKED { disk.stat(path) } else { Stat::of(dir, name) } {
            Err(Errno::NOENT) => return Ok(None),
            Err(_) => return Ok(Some(self.unkept(path, Entry::Gap(Gap::default())))),
            Ok(stat) => stat,
        };
        let is_git = outer.is_git || name == ".git" || name == git::LINKED;
        let is_dir = stat.kind == FileType::Directory;
        let was_covered = last.is_some_and(|it| !it.is_ignored() && !it.is_gap());
        let is_matched = !is_git && (outer.is_ignored || rules.ignores(path, is_dir));
        let is_held = was_covered && (outer.is_sticky || *moment == Moment::Closing);
        let is_ignored = is_matched && !is_held && (is_dir || !rules.tracks(path));
        let is_small = !is_dir && stat.size <= SMALL && !self.is_sparing;
        let is_wanted = || {
            !is_ignored
                || is_small
                || self.scan.named.iter().any(|it| it.starts_with(path))
                || rules.tracks(path)
        };
        match (moment, last) {
            (Moment::Closing, Some(Entry::Gap(gap))) if stat.kind != FileType::Symlink => {
                return Ok(Some(Found::Known(stat.gap(gap.is_ignored))));
            }
            (Moment::Closing, Some(_)) => {}
            _ if !is_wanted() => {
                self.dropped.lock().extend(was_covered.then(|| path.to_owned()));
                return Ok(Some(Found::Known(stat.gap(true))));
            }
            (Moment::Closing, None) if self.is_sparing && !is_git && (is_dir || stat.size > SMALL) => {
                return Ok(Some(self.unkept(path, stat.gap(false))));
            }
            _ => {}
        }
        let flags = Flags { is_ignored, is_git, ..outer };
        Ok(Some(
            match stat.kind {
                FileType::Directory => {
                    match self.dir(path, last.and_then(Entry::below).unwrap_or_default(), flags, rules)? {
                        Ok(below) => Some(Found::Dir(stat, flags, below))
                            .filter(|it| !outer.is_git || it.size() <= MAX_GIT),
                        Err(_) => None,
                    }
                }
                FileType::Symlink => {
                    disk::target(dir, name).ok().map(|target| Found::Known(Entry::Link(target)))
                }
                FileType::RegularFile if is_git => Some(self.file(stat, flags, last)),
                FileType::RegularFile if stat.size <= MAX_FILE => {
                    let bytes = self.bytes.fetch_add(stat.size, Relaxed) + stat.size;
                    ensure!(bytes <= MAX_BYTES, "the cwd holds more than {} GB; {ADVICE}", MAX_BYTES >> 30);
                    Some(self.file(stat, flags, last))
                }
                FileType::RegularFile => None,
                _ => Some(Found::Known(stat.gap(true))),
            }
            .unwrap_or_else(|| self.unkept(path, stat.gap(false))),
        ))
    }

    fn unkept(&self, path: &Path, gap: Entry) -> Found {
        self.unkept.lock().push(path.to_owned());
        Found::Known(gap)
    }

    fn file(&self, stat: Stat, flags: Flags, last: Option<&Entry>) -> Found {
        match last {
            Some(&Entry::File { id, size, inode, stamp, .. })
                if (size, inode, stamp) == (stat.size, stat.identity.inode, Some(stat.changed))
                    && self.scan.objects.has(&id) =>
            {
                Found::Known(self.entry(stat, flags, (id, size)))
            }
            _ => Found::Unread(stat, flags),
        }
    }

    fn entry(&self, stat: Stat, Flags { is_ignored, .. }: Flags, (id, size): (Id, u64)) -> Entry {
        // A file that changed within a tick of its file system's clock could change again unnoticed.
        let tick = if stat.changed % (SECOND / 100) == 0 { 2 * SECOND } else { SECOND / 50 };
        let stamp = (stat.changed < self.since - tick).then_some(stat.changed);
        Entry::File { mode: stat.mode, id, size, is_ignored, inode: stat.identity.inode, stamp }
    }

    fn store(&self, dir: &Path, found: Vec<(OsString, Found)>) -> Result<Id> {
        let entry = |(name, found): (OsString, Found)| {
            let entry = match found {
                Found::Known(entry) => Ok(Some(entry)),
                Found::Unread(stat, flags) => self.read(&dir.join(&name), stat, flags),
                Found::Dir(Stat { mode, .. }, Flags { is_ignored, .. }, below) => {
                    self.store(&dir.join(&name), below).map(|id| Some(Entry::Dir { mode, id, is_ignored }))
                }
            };
            entry.map(|entry| entry.map(|entry| (name, entry)))
        };
        self.scan.objects.add_tree(&Tree::from_iter(spread::filter_map(found, entry)?))
    }

    /// Only a failure to store it is an error.
    fn read(&self, path: &Path, stat: Stat, flags: Flags) -> Result<Option<Entry>> {
        let Scan { disk, objects, .. } = self.scan;
        let stored = if stat.size <= SMALL {
            disk.read(path, stat.size)
                .map(|content| objects.add(&content).map(|id| (id, content.len() as u64)))
        } else {
            disk.file(path).and_then(|mut file| -> io::Result<_> {
                let found = Id::of_stream(&file, |_| Ok(()))?;
                file.rewind()?;
                Ok(if objects.has(&found.0) { Ok(found) } else { objects.add_stream(file) })
            })
        };
        match stored {
            Ok(stored) => Ok(Some(self.entry(stat, flags, stored.map_err(|error| anyhow!(error))?))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(_) => {
                self.unkept.lock().push(path.to_owned());
                Ok(Some(stat.gap(false)))
            }
        }
    }
}
