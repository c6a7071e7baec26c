//! Records what changes in a directory between two moments, shows that as a diff, and takes it back.
//! Knows nothing of 9P, sessions or sandboxes: it uses ordinary files, with its caller's rights.

mod diff;
mod pack;
mod restore;
mod scan;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use pack::{Blob, Pack};
use restore::Restore;
use scan::{Gap, Scan, Seen};
use tree::Tree;

/// Leads every record, so that another release's is never misread.
const FORMAT: u8 = 1;
const INDEX: &str = "index";
/// How many paths a message names.
const NAMED: usize = 20;

/// What can be put back at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Entry {
    Dir { mode: u32 },
    File { mode: u32, blob: Blob },
    Link { target: OsString },
}

#[derive(Default, Serialize, Deserialize)]
struct Changes {
    /// Each path's entry before and after. A directory sorts before all that it holds.
    paths: BTreeMap<OsString, [Option<Entry>; 2]>,
    /// What changed too, but could not be kept.
    missed: Vec<OsString>,
}

/// The latest scan. It spares the next one from reading files that have not changed.
#[derive(Default, Serialize, Deserialize)]
struct Index {
    /// The checkpoint that began with this scan.
    opens: Option<u64>,
    scan: Scan,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Undo,
    Redo,
}

/// The checkpoints of one owner, each known by a number. Only one can be open at a time.
pub struct Store {
    dir: PathBuf,
    pack: Pack,
    tree: Tree,
}

impl Store {
    /// Waits until no other process uses the store in `dir`.
    pub fn open(dir: &Path, project: &Path) -> Result<Self> {
        let pack = Pack::open(&dir.join("pack")).context("cannot open the store")?;
        Ok(Self { dir: dir.to_owned(), pack, tree: Tree::open(project).context("cannot read the cwd")? })
    }

    /// Opens a checkpoint, and says what it leaves out that no ignore file names.
    pub fn begin(&mut self, id: u64) -> Result<Option<String>> {
        // A number comes again if its giver lost its records in a power cut.
        fs::remove_file(self.dir.join(id.to_string())).ok();
        let last: Index = self.load(INDEX).unwrap_or_default();
        let scan = scan::scan(&self.tree, &mut self.pack, &last.scan, false)?;
        let gaps = scan.iter().filter(|(_, seen)| matches!(seen, Seen::Gap(Gap::Unkept(_))));
        let gaps = names(gaps.map(|(path, _)| path));
        self.save(INDEX, &Index { opens: Some(id), scan })?;
        let limit = scan::MAX_FILE >> 20;
        Ok(gaps.map(|gaps| format!("checkpoints leave out what is unreadable or over {limit} MB: {gaps}")))
    }

    /// Closes a checkpoint unless it is closed, and counts the paths that changed.
    pub fn end(&mut self, id: u64) -> Result<usize> {
        let changes = self.changes(id).or_else(|_| self.close(id))?;
        Ok(changes.paths.len() + changes.missed.len())
    }

    fn close(&mut self, id: u64) -> Result<Changes> {
        let before: Index = self.load(INDEX).unwrap_or_default();
        ensure!(before.opens == Some(id), "the start of the checkpoint is lost");
        let scan = scan::scan(&self.tree, &mut self.pack, &before.scan, true)?;
        let changes = compare(&before.scan, &scan);
        if !(changes.paths.is_empty() && changes.missed.is_empty()) {
            self.save(&id.to_string(), &changes)?.sync_data()?;
            self.save(INDEX, &Index { opens: None, scan })?;
        }
        Ok(changes)
    }

    pub fn diff(&self, id: u64, hidden: &[PathBuf]) -> Result<String> {
        let mut changes = self.changes(id)?;
        changes.paths.retain(|path, _| !hidden.iter().any(|dir| Path::new(path).starts_with(dir)));
        diff::unified(&changes, &self.pack)
    }

    /// Fails as [`Store::restore`] would for a conflict or a damaged store, and alters nothing.
    pub fn check(&self, id: u64, direction: Direction) -> Result<()> {
        self.plan(id, &self.changes(id)?, direction).check()
    }

    /// Says what it had to leave as it is. If it is cut short, calling it again finishes it.
    pub fn restore(&self, id: u64, direction: Direction) -> Result<Option<String>> {
        let changes = self.changes(id)?;
        let restore = self.plan(id, &changes, direction);
        restore.check()?;
        File::create(self.unfinished(id))?;
        restore.apply()?;
        fs::remove_file(self.unfinished(id))?;
        Ok(names(&changes.missed).map(|missed| format!("left as they are, having no checkpoint: {missed}")))
    }

    fn plan<'a>(&'a self, id: u64, changes: &'a Changes, direction: Direction) -> Restore<'a> {
        let tree = &self.tree;
        let pack = &self.pack;
        let resumed = self.unfinished(id).exists();
        Restore { tree, pack, changes, direction, resumed, draft: format!(".ollie-restoring-{id}") }
    }

    fn unfinished(&self, id: u64) -> PathBuf {
        self.dir.join(format!("{id}.unfinished"))
    }

    fn changes(&self, id: u64) -> Result<Changes> {
        self.load(&id.to_string()).context("the checkpoint is lost")
    }

    fn load<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let bytes = fs::read(self.dir.join(name))?;
        Ok(postcard::from_bytes(bytes.strip_prefix(&[FORMAT]).context("its format is unknown")?)?)
    }

    fn save(&self, name: &str, record: &impl Serialize) -> Result<File> {
        let draft = self.dir.join("draft");
        let mut file = File::create(&draft)?;
        file.write_all(&postcard::to_extend(record, vec![FORMAT])?).context("cannot write to the store")?;
        fs::rename(draft, self.dir.join(name))?;
        Ok(file)
    }
}

/// A path counts only if both scans know what was there.
fn compare(before: &Scan, after: &Scan) -> Changes {
    let is_gap = |path: &OsStr| [before, after].iter().any(|it| matches!(it.get(path), Some(Seen::Gap(_))));
    let entries = |path: &OsStr| [before, after].map(|scan| scan.get(path).and_then(Seen::entry).cloned());
    let mut changes = Changes::default();
    let gone = before.keys().filter(|path| !after.contains_key(*path));
    for path in after.iter().filter(|(path, seen)| before.get(*path) != Some(seen)).map(|it| it.0).chain(gone)
    {
        let [old, new] = entries(path);
        if Path::new(path).ancestors().any(|above| is_gap(above.as_os_str())) {
            let is_ignored = |scan: &Scan| scan.get(path).is_none_or(|it| *it == Seen::Gap(Gap::Ignored));
            if is_gap(path) && !(is_ignored(before) && is_ignored(after)) {
                changes.missed.push(path.clone());
            }
        } else if old != new {
            changes.paths.insert(path.clone(), [old, new]);
        }
    }
    // A restore must open up a read-only directory for a while, and so must know its mode.
    let parents: BTreeSet<_> = changes.paths.keys().map(|path| tree::split(path).0.to_owned()).collect();
    for parent in parents {
        if let pair @ [Some(Entry::Dir { mode }), _] = entries(&parent)
            && mode & 0o200 == 0
        {
            changes.paths.insert(parent, pair);
        }
    }
    changes
}

fn name(path: &OsStr) -> String {
    text::escaped(&text::abridged(&path.to_string_lossy(), 300))
}

fn names<'a>(paths: impl IntoIterator<Item = &'a OsString>) -> Option<String> {
    let mut paths = paths.into_iter();
    let mut named: Vec<_> = paths.by_ref().take(NAMED).map(|path| name(path)).collect();
    named.extend(paths.next().map(|_| "and more".into()));
    (!named.is_empty()).then(|| named.join(", "))
}
