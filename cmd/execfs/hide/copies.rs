//! The blobs in which git keeps hidden files: in a stash, in an old commit, or dropped from the index.
//!
//! Each blob is judged as it appears, before a command can have seen it. It is a copy if its path is hidden,
//! or if it has none, unless a file in sight has the same content. Its content is never compared with a hidden
//! file's, which would let a command test its guesses. The verdict is kept on the disk, since a command can
//! give the blob another path and remove the first.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use job::{Closed, Site};
use parking_lot::Mutex;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest as hash};
use serde::{Deserialize, Serialize};

use super::objects::{self, LONG_ID, Reader, Store};
use super::{Found, Hidden, walk};
use crate::git;
use crate::machine::{Machine, digest};

/// The largest file that is compared with a blob.
const MAX_COMPARED: u64 = 64 << 20;

/// The loose objects that have been judged since execfs started. Its lock also guards the file of verdicts.
static JUDGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// What is known of a repository. Its workspaces share that, having the same objects.
#[derive(Default, Serialize, Deserialize)]
struct Verdicts {
    /// Each copy's id and its path, which is empty if it has none.
    copies: BTreeSet<(String, String)>,
    /// Where they were found, from the top.
    stores: BTreeSet<PathBuf>,
    /// The packs that have been judged.
    packs: BTreeSet<String>,
}

/// By the top of the repository, or of its original.
type Known = BTreeMap<PathBuf, Verdicts>;

/// Those of one store.
pub struct Copies {
    pub store: Store,
    /// As in [`Known`].
    pub original: PathBuf,
    pub ids: BTreeSet<String>,
}

struct Repository<'a> {
    machine: &'a Machine,
    top: PathBuf,
    dir: PathBuf,
    original: PathBuf,
    /// Of a path from the top.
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
    for top in load(machine, &JUDGED.lock())?.into_keys().map(|it| site.in_workspace(&it)) {
        if top.starts_with(root) || root.starts_with(&top) {
            dirs.entry(top.clone()).or_insert(top.join(".git"));
        }
    }
    let mut all = Vec::new();
    for (top, dir) in dirs {
        let about = format!("hide cannot look into the repository of {}", top.display());
        let repository = Repository::new(machine, site, hidden, found, top, dir)?;
        all.extend(repository.copies().context(about)?);
    }
    Ok(all)
}

fn file(machine: &Machine) -> PathBuf {
    machine.hidden_dir().join("copies")
}

fn load(machine: &Machine, _locked: &BTreeSet<String>) -> Result<Known> {
    match fs::read(file(machine)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Known::new()),
        bytes => serde_json::from_slice(&bytes?).with_context(|| file(machine).display().to_string()),
    }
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
        let hides = Box::new(closed.hides(&top)?);
        Ok(Self { machine, rules: digest((&original, rules)), top, dir, original, hides })
    }

    fn verdicts(&self) -> Result<Verdicts> {
        Ok(load(self.machine, &JUDGED.lock())?.remove(&self.original).unwrap_or_default())
    }

    fn ids(&self, verdicts: &Verdicts) -> BTreeSet<String> {
        let copies =
            verdicts.copies.iter().filter(|(_, path)| path.is_empty() || (self.hides)(path.as_ref()));
        copies.map(|(id, _)| id.clone()).collect()
    }

    fn copies(&self) -> Result<Vec<Copies>> {
        let mut verdicts = self.verdicts()?;
        let known = verdicts.stores.iter().flat_map(|it| self.top.join(it).canonicalize());
        let dirs = BTreeSet::from_iter(objects::stores(&self.dir).into_iter().chain(known));
        let stores = Vec::from_iter(dirs.iter().map(|dir| Store::list(dir)));
        let mark = |name: &String| format!("{}-{name}", self.rules);
        for store in &stores {
            let judged = JUDGED.lock();
            let loose = Vec::from_iter(store.loose.iter().filter(|id| !judged.contains(&mark(id))).cloned());
            let packs = store.packs.iter().filter(|name| !verdicts.packs.contains(&mark(name))).cloned();
            let packs = Vec::from_iter(packs);
            drop(judged);
            if loose.is_empty() && packs.is_empty() {
                continue;
            }
            let copies = self.judge(store, &stores, &loose, &packs, &self.ids(&verdicts))?;
            let mut judged = JUDGED.lock();
            let mut known = load(self.machine, &judged)?;
            if !copies.is_empty() || !packs.is_empty() {
                let verdicts = known.entry(self.original.clone()).or_default();
                let place = store.dir.strip_prefix(&self.top).unwrap_or(&store.dir);
                verdicts.stores.extend((!copies.is_empty()).then(|| place.to_owned()));
                verdicts.copies.extend(copies);
                verdicts.packs.extend(packs.iter().map(mark));
                let mut draft = tempfile::NamedTempFile::new_in(self.machine.hidden_dir())?;
                draft.write_all(&serde_json::to_vec(&known)?)?;
                draft.as_file().sync_data()?;
                draft.persist(file(self.machine))?;
            }
            judged.extend(loose.iter().map(mark));
            verdicts = known.remove(&self.original).unwrap_or_default();
        }
        // Another command's start may have judged what this one passed over.
        let ids = self.ids(&self.verdicts()?);
        let of = |store| Copies { store, original: self.original.clone(), ids: ids.clone() };
        Ok(stores.into_iter().map(of).filter(|it| !it.ids.is_empty()).collect())
    }

    /// The copies among these objects of `store`, apart from those that are `known`.
    fn judge(
        &self,
        store: &Store,
        all: &[Store],
        loose: &[String],
        packs: &[String],
        known: &BTreeSet<String>,
    ) -> Result<HashMap<String, String>> {
        let reader_of = |store| Reader::new(self.machine, store)?.with_objects();
        let reader = reader_of(store)?;
        let new = reader.sort(loose, packs)?;
        let mut suspects = new.blobs;
        suspects.retain(|id, size| *size > 0 && !known.contains(id));
        let mut paths = HashMap::new();
        reader.each_staged(&self.dir, self.sorter(&mut suspects, &mut paths))?;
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
            if (self.hides)(path) {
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
        walk(&self.top, &self.machine.protected, &mut BTreeSet::new(), &mut |path, _| {
            let is_in_sight = path.strip_prefix(&self.top).is_ok_and(|it| !(self.hides)(it));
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
