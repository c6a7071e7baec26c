//! One look at the whole project. It measures first and reads after, so a tree past the limits costs little.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Entry;
use crate::pack::{Blob, Hash, Pack};
use crate::tree::{self, Tree};

pub const MAX_FILE: u64 = 64 << 20;
const MAX_BYTES: u64 = 1 << 30;
const MAX_PATHS: usize = 200_000;
/// The coarsest tick of a filesystem's clock. A file changed this lately could change again unnoticed.
const TICK_SECONDS: i64 = 2;
/// A later one overrules an earlier one.
const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
const ADVICE: &str = "name what can be left out in .gitignore or .ignore, or set checkpoints=off";

pub type Scan = BTreeMap<OsString, Seen>;

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Seen {
    /// A file has a stamp if any later change is sure to alter it.
    Kept(Entry, Option<Stamp>),
    /// Something is there, and nothing is known of it or of what it holds.
    Gap(Gap),
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Gap {
    Ignored,
    /// Too large, or unreadable.
    Unkept(Stamp),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: i64,
    modified: (i64, u64),
    changed: (i64, u64),
}

impl Seen {
    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Kept(entry, _) => Some(entry),
            Self::Gap(_) => None,
        }
    }

    fn unkept(stat: &Stat) -> Self {
        Self::Gap(Gap::Unkept(Stamp::of(stat)))
    }
}

impl Stamp {
    fn of(stat: &Stat) -> Self {
        let modified = (stat.st_mtime, stat.st_mtime_nsec as _);
        let changed = (stat.st_ctime, stat.st_ctime_nsec as _);
        Self { inode: stat.st_ino, size: stat.st_size, modified, changed }
    }
}

/// If this scan `closes` the checkpoint that `last` opened, each path of that one stays in or out, whatever
/// the ignore files say now. Otherwise a file would seem made or deleted because a rule was.
pub fn scan(tree: &Tree, pack: &mut Pack, last: &Scan, closes: bool) -> Result<Scan> {
    let settled = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() as i64 - TICK_SECONDS;
    let rules = vec![GitignoreBuilder::new("").build_global().0];
    let mut walk = Walk {
        tree,
        last,
        closes,
        rules,
        seen: Default::default(),
        unread: Default::default(),
        paths: 0,
        bytes: 0,
    };
    walk.dir(OsStr::new(""), false)?.context("cannot read the cwd")?;

    let Walk { mut seen, unread, .. } = walk;
    let blob = |seen: &Seen| match seen.entry()? {
        Entry::File { blob, .. } => Some((blob.hash, *blob)),
        _ => None,
    };
    let mut stored: HashMap<Hash, Blob> = last.values().filter_map(blob).collect();
    for (path, mode, stamp) in unread {
        let found = match tree.read(&path) {
            Ok(content) => {
                let new = Blob::unstored(&content);
                let blob = stored.get(&new.hash).copied().map_or_else(|| pack.add(new, &content), Ok)?;
                stored.insert(blob.hash, blob);
                Seen::Kept(Entry::File { mode, blob }, (stamp.changed.0 < settled).then_some(stamp))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(_) => Seen::Gap(Gap::Unkept(stamp)),
        };
        seen.push((path, found));
    }
    pack.commit().context("cannot write to the store")?;
    Ok(seen.into_iter().collect())
}

struct Walk<'a> {
    tree: &'a Tree,
    last: &'a Scan,
    closes: bool,
    /// Those of the directories above, the nearest last.
    rules: Vec<Gitignore>,
    seen: Vec<(OsString, Seen)>,
    /// The files whose content is not known, with their modes.
    unread: Vec<(OsString, u32, Stamp)>,
    paths: usize,
    bytes: u64,
}

impl Walk<'_> {
    /// The outer error ends the scan. The inner one says that this directory cannot be read.
    fn dir(&mut self, path: &OsStr, is_ignored: bool) -> Result<Result<(), Errno>> {
        let entries = match self.entries(path) {
            Ok(entries) => entries,
            Err(error) => return Ok(Err(error)),
        };
        self.paths += entries.len();
        ensure!(self.paths <= MAX_PATHS, "the cwd holds more than {MAX_PATHS} files; {ADVICE}");
        let outer = self.rules.len();
        let has = |file: &str| entries.iter().any(|(name, _)| file.split('/').next() == name.to_str());
        let files = IGNORE_FILES.into_iter().filter(|file| has(file));
        self.rules.extend(files.filter_map(|file| rules(self.tree, path, file)));
        for (name, stat) in entries {
            self.visit(tree::join(path, name), &stat, is_ignored)?;
        }
        self.rules.truncate(outer);
        Ok(Ok(()))
    }

    fn entries(&self, path: &OsStr) -> Result<Vec<(OsString, Stat)>, Errno> {
        let dir = self.tree.dir(path)?;
        let mut entries = Vec::new();
        for name in tree::list(&dir)?.take(MAX_PATHS + 1) {
            let name = name?;
            match tree::stat(&dir, &name) {
                Err(Errno::NOENT) => {}
                stat => entries.push((name, stat?)),
            }
        }
        Ok(entries)
    }

    fn visit(&mut self, path: OsString, stat: &Stat, in_ignored: bool) -> Result<()> {
        let kind = FileType::from_raw_mode(stat.st_mode);
        let mode = tree::permissions(stat);
        let (parent, name) = tree::split(&path);
        let last = self.last.get(&path);
        let is_ignored = in_ignored || name == ".git" || self.ignores(&path, kind.is_dir());
        let is_out = last.filter(|_| self.closes).map_or(is_ignored, |it| *it == Seen::Gap(Gap::Ignored));
        let seen = match kind {
            _ if is_out => Seen::Gap(Gap::Ignored),
            FileType::Directory => match self.dir(&path, is_ignored)? {
                Ok(()) => Seen::Kept(Entry::Dir { mode }, None),
                Err(_) => Seen::unkept(stat),
            },
            FileType::Symlink => match self.tree.dir(parent).and_then(|dir| tree::target(&dir, name)) {
                Ok(target) => Seen::Kept(Entry::Link { target }, None),
                Err(_) => Seen::unkept(stat),
            },
            FileType::RegularFile if stat.st_size as u64 > MAX_FILE => Seen::unkept(stat),
            FileType::RegularFile => {
                self.bytes += stat.st_size as u64;
                ensure!(self.bytes <= MAX_BYTES, "the cwd holds more than {} GB; {ADVICE}", MAX_BYTES >> 30);
                match (last, Stamp::of(stat)) {
                    (Some(Seen::Kept(entry, Some(old))), new) if *old == new => {
                        Seen::Kept(entry.clone(), Some(new))
                    }
                    (_, stamp) => {
                        self.unread.push((path, mode, stamp));
                        return Ok(());
                    }
                }
            }
            _ => Seen::Gap(Gap::Ignored),
        };
        self.seen.push((path, seen));
        Ok(())
    }

    fn ignores(&self, path: &OsStr, is_dir: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().map(|rules| rules.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// As in git, a malformed line costs only itself.
fn rules(tree: &Tree, dir: &OsStr, file: &str) -> Option<Gitignore> {
    let mut rules = GitignoreBuilder::new(dir);
    for line in text::typed(&tree.read(&tree::join(dir, file)).ok()?).lines() {
        rules.add_line(None, line).ok();
    }
    rules.build().ok()
}
