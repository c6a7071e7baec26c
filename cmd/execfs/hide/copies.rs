//! The blobs in which git keeps hidden files: in a stash, in an old commit, or dropped from the index.
//!
//! Each blob is judged as it appears, before a command can have seen it. It is a copy if its path is hidden,
//! or if it has none, unless a file in sight has the same content. Its content is never compared with a hidden
//! file's, which would let a command test its guesses.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use job::{Closed, Site};
use parking_lot::Mutex;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest as hash};

use super::objects::{self, LONG_ID, Reader, Store};
use super::verdicts::{self, Verdicts};
use super::{Found, Hidden, walk};
use crate::git;
use crate::machine::{Machine, digest};

/// The largest file that is compared with a blob.
const MAX_COMPARED: u64 = 64 << 20;

/// The loose objects that have been judged since execfs started.
static JUDGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Those of one store.
pub struct Copies {
    pub store: Store,
    /// The top of its repository, or of the one that this is a workspace of.
    pub original: PathBuf,
    pub ids: BTreeSet<String>,
}

struct Repository<'a> {
    machine: &'a Machine,
    top: PathBuf,
    dir: PathBuf,
    original: PathBuf,
    /// The top, or the project's if that is above it.
    sight: PathBuf,
    /// Of a path from there.
    hides: Box<dyn Fn(&Path) -> bool + 'a>,
    /// Stands for what is hidden, so that other rules have everything judged again.
    rules: String,
}

pub fn find(machine: &Machine, site: &Site, hidden: &Hidden, found: &Found) -> Result<Vec<Copies>> {
    let mut dirs = BTreeMap::new();
    for top in found.tops.iter().chain(&site.place.top) {
        let dir = git::pointer(top).unwrap_or_else(|| top.join(".git"));
        let modules = dir.join("modules");
        for module in git::submodules(&modules, git::MAX_DEPTH) {
            dirs.entry(top.join(module.strip_prefix(&modules)?)).or_insert(module);
        }
        dirs.insert(top.clone(), dir);
    }
    // A command may have made a repository look like none.
    let root = site.place.root();
    for top in verdicts::load(machine)?.into_keys().map(|it| site.in_workspace(&it)) {
        if top.starts_with(root) || root.starts_with(&top) {
            dirs.entry(top.clone()).or_insert(top.join(".git"));
        }
    }
    // A worktree inside the project shares its store.
    let mut all = BTreeMap::new();
    for (top, dir) in dirs {
        let about = format!("hide cannot look into the repository of {}", top.display());
        let repository = Repository::new(machine, site, hidden, found, top, dir)?;
        let (stores, ids) = repository.copies().context(about)?;
        for store in stores.into_iter().filter(|_| !ids.is_empty()) {
            let dir = store.dir.clone();
            let none = Copies { store, original: repository.original.clone(), ids: BTreeSet::new() };
            all.entry(dir).or_insert(none).ids.extend(ids.clone());
        }
    }
    Ok(all.into_values().collect())
}

impl<'a> Repository<'a> {
    fn new(
        machine: &'a Machine,
        site: &Site,
        hidden: &Hidden,
        found: &Found,
        top: PathBuf,
        dir: PathBuf,
    ) -> Result<Self> {
        let original = site.in_original(&top);
        let patterns = hidden.patterns.clone();
        let closed = Closed { hidden: found.paths.iter().cloned().collect(), patterns, ..Closed::default() };
        let others = found.paths.iter().filter(|it| !hidden.matches(it)).map(|it| it.to_string_lossy());
        let rules = hidden.patterns.iter().map(Into::into).chain(others);
        let rules = BTreeSet::from_iter(rules.map(|it| site.in_original(Path::new(&*it))));
        let sight = Some(site.place.root()).filter(|root| top.starts_with(root)).unwrap_or(&top).to_owned();
        let hides = Box::new(closed.hides(&sight)?);
        Ok(Self { machine, rules: digest((&original, rules)), top, dir, original, sight, hides })
    }

    /// Of a path from the top.
    fn hides(&self, path: &Path) -> bool {
        self.top.join(path).strip_prefix(&self.sight).is_ok_and(&self.hides)
    }

    fn ids(&self, verdicts: &Verdicts) -> BTreeSet<String> {
        let copies = verdicts.copies.iter().filter(|(_, path)| path.is_empty() || self.hides(path.as_ref()));
        copies.map(|(id, _)| id.clone()).collect()
    }

    /// Its stores, and the copies in any of them.
    fn copies(&self) -> Result<(Vec<Store>, BTreeSet<String>)> {
        let verdicts =
            || anyhow::Ok(verdicts::load(self.machine)?.remove(&self.original).unwrap_or_default());
        let earlier = verdicts()?;
        let known = earlier.stores.iter().flat_map(|it| self.top.join(it).canonicalize());
        let dirs = BTreeSet::from_iter(objects::stores(&self.dir).into_iter().chain(known));
        let stores = Vec::from_iter(dirs.iter().map(|dir| Store::list(dir)));
        let mark = |name: &String| format!("{}-{name}", self.rules);
        for store in &stores {
            let judged = JUDGED.lock();
            let loose = Vec::from_iter(store.loose.iter().filter(|id| !judged.contains(&mark(id))).cloned());
            drop(judged);
            let packs =
                Vec::from_iter(store.packs.iter().filter(|it| !earlier.packs.contains(&mark(it))).cloned());
            if loose.is_empty() && packs.is_empty() {
                continue;
            }
            let copies = self.judge(store, &stores, &loose, &packs, &self.ids(&earlier))?;
            let place = store.dir.strip_prefix(&self.top).unwrap_or(&store.dir);
            let news = Verdicts {
                stores: (!copies.is_empty()).then(|| place.to_owned()).into_iter().collect(),
                copies,
                packs: packs.iter().map(mark).collect(),
            };
            verdicts::add(self.machine, &self.original, news)?;
            JUDGED.lock().extend(loose.iter().map(mark));
        }
        // Another command's start may have judged what this one passed over.
        Ok((stores, self.ids(&verdicts()?)))
    }

    /// The copies among these objects of `store`, apart from those that are `known`.
    fn judge(
        &self,
        store: &Store,
        all: &[Store],
        loose: &[String],
        packs: &[String],
        known: &BTreeSet<String>,
    ) -> Result<BTreeSet<(String, String)>> {
        let reader_of = |store| Reader::new(self.machine, store)?.with_objects();
        let reader = reader_of(store)?;
        let new = reader.sort(loose, packs)?;
        let mut suspects = new.blobs;
        suspects.retain(|id, size| *size > 0 && !known.contains(id));
        let mut paths = HashMap::new();
        for dir in objects::worktrees(&self.dir) {
            reader.each_staged(&dir, self.sorter(&mut suspects, &mut paths))?;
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

    /// Takes a blob's path. If that is its first, the blob is cleared or the path is noted.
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

    /// `.env` may start as a copy of `.env.example`, and what was staged and unstaged is staged again.
    fn pass_those_in_sight(&self, suspects: &mut HashMap<String, u64>) {
        let sizes: HashSet<_> = suspects.values().copied().filter(|size| *size <= MAX_COMPARED).collect();
        let Some(id) = suspects.keys().next() else { return };
        let algorithm = if id.len() == LONG_ID { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY };
        walk(&self.sight, &self.machine.protected, &mut BTreeSet::new(), &mut |path, _| {
            let is_in_sight = !self.hides(path);
            let may_be_one =
                path.symlink_metadata().is_ok_and(|it| it.is_file() && sizes.contains(&it.len()));
            if let Some(Ok(content)) = (is_in_sight && may_be_one).then(|| fs::read(path)) {
                let blob = [format!("blob {}\0", content.len()).as_bytes(), &content].concat();
                let id: String =
                    hash(algorithm, &blob).as_ref().iter().map(|it| format!("{it:02x}")).collect();
                suspects.remove(&id);
            }
            is_in_sight
        });
    }
}
