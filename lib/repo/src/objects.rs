//! The directories in which git keeps objects.

use std::path::{Path, PathBuf};

use store::names_in;

use crate::{GitDir, Hash, files};

/// Git follows a chain of borrowing for this many steps.
const MAX_ALTERNATES: usize = 5;

impl GitDir {
    /// Returns its object stores, free of links: its own, the one that it shares, and those that they borrow from.
    pub(crate) fn stores(&self) -> Vec<PathBuf> {
        self.stores_where(|_, _| true)
    }

    /// The same, but a lender counts only if `admits` says so, given the file that names it and the path named.
    pub(crate) fn stores_where(&self, mut admits: impl FnMut(&Path, &Path) -> bool) -> Vec<PathBuf> {
        let mut level = vec![self.common.join("objects"), self.own.join("objects")];
        let mut all = Vec::new();
        for _ in 0..=MAX_ALTERNATES {
            for store in std::mem::take(&mut level).iter().flat_map(|store| store.canonicalize()) {
                if !all.contains(&store) {
                    let file = store.join("info/alternates");
                    let named =
                        files::read(&file).ok().and_then(|text| gix_odb::alternate::parse(&text).ok());
                    let lenders = named.into_iter().flatten().map(|lender| store.join(lender));
                    level.extend(lenders.filter(|lender| admits(&file, lender)));
                    all.push(store);
                }
            }
        }
        all
    }
}

/// The files of one object store.
pub struct Store {
    pub dir: PathBuf,
    /// The ids of the objects that have a file each.
    pub loose: Vec<String>,
    /// The names of its packs, without their endings.
    pub packs: Vec<String>,
}

impl Store {
    pub fn list(dir: &Path) -> Self {
        let below =
            |start: String| names_in(&dir.join(&start)).into_iter().map(move |rest| start.clone() + &rest);
        let names = names_in(dir).into_iter().filter(|name| name.len() == 2).flat_map(below);
        let loose = names.filter(|name| gix_hash::ObjectId::from_hex(name.as_bytes()).is_ok()).collect();
        let indexes = names_in(&dir.join("pack"));
        let packs = indexes.iter().filter_map(|name| name.strip_suffix(".idx"));
        let packs =
            packs.filter(|name| dir.join(format!("pack/{name}.pack")).exists()).map(Into::into).collect();
        Self { dir: dir.to_owned(), loose, packs }
    }

    pub fn loose_file(&self, id: &str) -> PathBuf {
        self.dir.join(&id[..2]).join(&id[2..])
    }

    pub fn pack_file(&self, pack: &str, ending: &str) -> PathBuf {
        self.dir.join(format!("pack/{pack}.{ending}"))
    }

    /// Tells the hash by the names of the files, since a command may have changed the config.
    pub fn hash(&self) -> Hash {
        let longest = self.loose.iter().chain(&self.packs).max_by_key(|name| name.len());
        longest.map_or(Hash::SHA1, |name| Hash::of(name))
    }
}
