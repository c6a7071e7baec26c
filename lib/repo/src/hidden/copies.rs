//! The blobs in which git keeps hidden files: in a stash, in an old commit, or dropped from the index.
//!
//! Each blob is judged as it appears, before a command can have seen it. It is a copy if its path is hidden,
//! or if it has none, unless a file in sight has the same content. Its content is never compared with a hidden
//! file's, which would let a command test its guesses.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::reader::Reader;
use super::verdicts::{self, Verdicts};
use crate::objects::Store;
use crate::{Git, GitDir, Hash, digest};

/// The largest file that is compared with a blob.
const MAX_COMPARED: u64 = 64 << 20;

/// The loose objects, and the versions of whole stores, that have been judged since this process started.
static JUDGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A search of one project's repositories.
pub struct Search<'a> {
    /// The directory in which verdicts and covers are kept.
    pub dir: &'a Path,
    pub git: &'a Git,
    /// The directory that commands work in as a whole.
    pub root: &'a Path,
    /// The tops of the repositories in sight, and of the one that holds `root`.
    pub tops: &'a [PathBuf],
    /// For a workspace, the copy and its original.
    pub workspace: Option<&'a [PathBuf; 2]>,
    /// Tells whether an absolute path is hidden, or lies in a hidden directory. The path need not exist.
    pub hides: &'a dyn Fn(&Path) -> bool,
    /// Tells whether commands may read an absolute path, if it is not hidden.
    pub may_read: &'a dyn Fn(&Path) -> bool,
    /// Stands for what is hidden, so that other rules have everything judged again. A workspace shares its original's.
    pub rules: &'a str,
}

/// The copies that a search has found.
#[derive(Default)]
pub struct Copies(pub(super) Vec<StoreCopies>);

/// The copies in one object store.
pub(super) struct StoreCopies {
    pub git: Git,
    /// The directory of covers.
    pub dir: PathBuf,
    pub store: Arc<Store>,
    /// The top of its repository, or of the one that this is a workspace of.
    pub original: PathBuf,
    pub ids: BTreeSet<String>,
}

impl Copies {
    /// Returns the ids of the blobs.
    pub fn ids(&self) -> BTreeSet<String> {
        self.0.iter().flat_map(|copies| copies.ids.clone()).collect()
    }

    /// Returns the object stores that hold any.
    pub fn stores(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|copies| copies.store.dir.as_path())
    }
}

impl Search<'_> {
    /// Judges the objects that are new, and returns all the copies.
    pub fn run(&self) -> Result<Copies> {
        let mut dirs = BTreeMap::new();
        for top in self.tops {
            let dir = GitDir::of(top);
            for (name, module) in dir.submodules() {
                dirs.entry(
                    module.work_tree().filter(|inner| inner.starts_with(top)).unwrap_or(top.join(name)),
                )
                .or_insert(module);
            }
            dirs.insert(top.clone(), dir);
        }
        // A command may have made a repository look like none.
        for top in verdicts::load(self.dir)?.into_keys() {
            let top = self.workspace.map_or(top.clone(), |[copy, original]| moved(&top, original, copy));
            if top.starts_with(self.root) || self.root.starts_with(&top) {
                dirs.entry(top.clone()).or_insert(GitDir::at(&top.join(".git")));
            }
        }
        // A worktree inside the project shares its store.
        let mut all = BTreeMap::new();
        for (top, dir) in dirs {
            let about = format!("hide cannot look into the repository of {}", top.display());
            let original = self.workspace.map_or(top.clone(), |[copy, original]| moved(&top, copy, original));
            let rules = digest((&original, self.rules));
            let repository = Repository { search: self, top, dir, original, rules };
            let (stores, ids) = repository.copies().context(about)?;
            for store in stores.into_iter().filter(|_| !ids.is_empty()) {
                let copies = all.entry(store.dir.clone()).or_insert_with(|| StoreCopies {
                    git: self.git.clone(),
                    dir: self.dir.to_owned(),
                    store,
                    original: repository.original.clone(),
                    ids: BTreeSet::new(),
                });
                copies.ids.extend(ids.clone());
            }
        }
        Ok(Copies(all.into_values().collect()))
    }
}

/// Returns where `path` would be if the directory `from` were at `to`.
fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or(path.into(), |below| to.iter().chain(below).collect())
}

struct Repository<'a> {
    search: &'a Search<'a>,
    top: PathBuf,
    dir: GitDir,
    original: PathBuf,
    /// Marks the objects that have been judged for this repository under the search's rules.
    rules: String,
}

impl Repository<'_> {
    /// Tells whether a path from the top is hidden.
    fn hides(&self, path: &Path) -> bool {
        path.file_name().is_some() && (self.search.hides)(&self.top.join(path))
    }

    /// Returns the ids of the copies that are hidden under the present rules.
    fn ids(&self, verdicts: &Verdicts) -> BTreeSet<String> {
        let copies = verdicts.copies.iter().filter(|(_, path)| path.is_empty() || self.hides(path.as_ref()));
        copies.map(|(id, _)| id.clone()).collect()
    }

    /// Judges what is new. Returns the repository's stores, and the ids of the copies in any of them.
    fn copies(&self) -> Result<(Vec<Arc<Store>>, BTreeSet<String>)> {
        let verdicts =
            || anyhow::Ok(verdicts::load(self.search.dir)?.remove(&self.original).unwrap_or_default());
        let earlier = verdicts()?;
        let known = earlier.stores.iter().flat_map(|store| self.top.join(store).canonicalize());
        let dirs = BTreeSet::from_iter(self.dir.stores().into_iter().chain(known));
        let stores = Vec::from_iter(dirs.iter().map(|dir| Store::list(dir)));
        let mark = |name: &String| format!("{}-{name}", self.rules);
        for store in &stores {
            let judged = JUDGED.lock();
            if store.version.as_ref().is_some_and(|version| judged.contains(&mark(version))) {
                continue;
            }
            let loose = Vec::from_iter(store.loose.iter().filter(|id| !judged.contains(&mark(id))).cloned());
            drop(judged);
            let packs = Vec::from_iter(
                store.packs.iter().filter(|pack| !earlier.packs.contains(&mark(pack))).cloned(),
            );
            if !loose.is_empty() || !packs.is_empty() {
                let copies = self.judge(store, &stores, &loose, &packs, &self.ids(&earlier))?;
                let place = store.dir.strip_prefix(&self.top).unwrap_or(&store.dir);
                let news = Verdicts {
                    stores: (!copies.is_empty()).then(|| place.to_owned()).into_iter().collect(),
                    copies,
                    packs: packs.iter().map(mark).collect(),
                };
                verdicts::add(self.search.dir, &self.original, news)?;
            }
            JUDGED.lock().extend(loose.iter().chain(&store.version).map(mark));
        }
        // Another process may have judged what this one passed over.
        Ok((stores, self.ids(&verdicts()?)))
    }

    /// Returns the id and path of each copy among these objects of `store`, apart from those that are `known`.
    fn judge(
        &self,
        store: &Store,
        all: &[Arc<Store>],
        loose: &[String],
        packs: &[String],
        known: &BTreeSet<String>,
    ) -> Result<BTreeSet<(String, String)>> {
        let borrowed = Vec::from_iter(all.iter().map(|store| store.dir.clone()));
        let reader_of = |store| Reader::new(self.search.git, store, &borrowed);
        let reader = reader_of(store)?;
        let new = reader.sort(loose, packs)?;
        let mut suspects = new.blobs;
        suspects.retain(|id, size| *size > 0 && !known.contains(id));
        let mut paths = HashMap::new();
        let main = GitDir { own: self.dir.common.clone(), ..self.dir.clone() };
        for dir in self.dir.worktrees().iter().chain([&main, &self.dir]) {
            let mut sort = self.sorter(&mut suspects, &mut paths);
            dir.index()?.objects().for_each(|(path, id)| sort(id, path));
        }
        reader.each_committed(&new.commits, self.sorter(&mut suspects, &mut paths))?;
        self.pass_those_in_sight(&mut suspects);
        // A blob can come after its commit, as in a partial clone.
        for store in all {
            if suspects.keys().any(|id| !paths.contains_key(id)) {
                let reader = reader_of(store)?;
                let commits = reader.sort(&store.loose, &store.packs)?.commits;
                reader.each_committed(&commits, self.sorter(&mut suspects, &mut paths))?;
            }
        }
        Ok(suspects.into_keys().map(|id| (id.clone(), paths.remove(&id).unwrap_or_default())).collect())
    }

    /// Returns a function that takes a blob and its path. The first path of a suspect clears it, or is noted if hidden.
    fn sorter(
        &self,
        suspects: &mut HashMap<String, u64>,
        paths: &mut HashMap<String, String>,
    ) -> impl FnMut(String, &Path) {
        |id, path| {
            if !suspects.contains_key(&id) || paths.contains_key(&id) {
                return;
            }
            if self.hides(path) {
                paths.insert(id, path.to_string_lossy().into_owned());
            } else {
                suspects.remove(&id);
            }
        }
    }

    /// Clears the suspects that have the content of a file in sight. `.env` may start as a copy of `.env.example`, and
    /// a file that was staged and unstaged may be staged again.
    fn pass_those_in_sight(&self, suspects: &mut HashMap<String, u64>) {
        let sizes: HashSet<_> = suspects.values().copied().filter(|size| *size <= MAX_COMPARED).collect();
        let Some(id) = suspects.keys().next() else { return };
        let hash = Hash::of(id);
        let Search { root, hides, may_read, .. } = self.search;
        let mut dirs = vec![if self.top.starts_with(root) { root.to_path_buf() } else { self.top.clone() }];
        while let Some(dir) = dirs.pop() {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                let path = entry.path();
                let Ok(found) = entry.metadata() else { continue };
                if path.ends_with(".git") || hides(&path) || !may_read(&path) {
                    continue;
                }
                if found.is_dir() {
                    dirs.push(path);
                } else if found.is_file()
                    && sizes.contains(&found.len())
                    && let Ok(content) = fs::read(path)
                    && let Ok(id) = hash.blob_id(&content)
                {
                    suspects.remove(&id);
                }
            }
        }
    }
}
