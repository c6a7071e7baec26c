//! What keeps commands from git's copies of hidden files. A loose one is masked. A pack that holds one is
//! covered by a pack of everything else, so git works until it needs that very blob.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use store::names_in;

use super::copies::{Copies, StoreCopies};
use super::reader::Reader;
use crate::digest;

/// No more loose copies than this are masked, since each is a mount.
const MAX_LOOSE: usize = 2000;
/// How long a cover is kept after its last use.
const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

/// The covers that turned out to be needless.
static NEEDLESS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The mounts that keep commands from the copies. Each path is free of links.
#[derive(Debug, Default)]
pub struct Covers {
    pub masked: Vec<PathBuf>,
    /// Each of these files is to be replaced by the second of its pair.
    pub covered: Vec<(PathBuf, PathBuf)>,
}

impl Copies {
    /// Makes the covers that are missing. Paths that commands may not read anyway are left out.
    pub fn covers(&self, may_read: &dyn Fn(&Path) -> bool) -> Result<Covers> {
        let mut covers = Covers::default();
        for copies in &self.0 {
            for (path, cover) in copies.mounts(may_read)? {
                match cover {
                    Some(cover) => covers.covered.push((path, cover)),
                    None => covers.masked.push(path),
                }
            }
        }
        Ok(covers)
    }
}

impl StoreCopies {
    /// Returns each path with its cover, or with none if it is to be masked.
    fn mounts(&self, may_read: &dyn Fn(&Path) -> bool) -> Result<Vec<(PathBuf, Option<PathBuf>)>> {
        let Self { store, ids, .. } = self;
        let loose = store.loose.iter().filter(|id| ids.contains(*id));
        let mut mounts = Vec::from_iter(loose.map(|id| (store.loose_file(id), None)));
        let dir = store.dir.display();
        ensure!(mounts.len() <= MAX_LOOSE, "hide would cover over {MAX_LOOSE} files in {dir}; run git gc");
        // The rest describes the packs as they really are, or is what an interrupted git has left of one.
        let packs = store.dir.join("pack");
        let mut rest = BTreeSet::from_iter(names_in(&packs).into_iter().map(|name| packs.join(name)));
        for pack in &store.packs {
            let is_in_sight = store.pack_file(pack, "pack").canonicalize().is_ok_and(|path| may_read(&path));
            let cover = is_in_sight.then(|| self.cover(may_read, pack)).transpose();
            let Some(cover) = cover.with_context(|| format!("hide cannot cover {pack} in {dir}"))?.flatten()
            else {
                rest.retain(|path| path.file_stem() != Some(pack.as_ref()));
                continue;
            };
            for ending in ["pack", "idx"] {
                rest.remove(&store.pack_file(pack, ending));
                mounts.push((store.pack_file(pack, ending), Some(cover.join(ending))));
            }
        }
        mounts.extend(rest.into_iter().map(|path| (path, None)));
        let real = mounts.into_iter().filter_map(|(path, mount)| Some((path.canonicalize().ok()?, mount)));
        Ok(real.filter(|(path, _)| may_read(path)).collect())
    }

    /// Returns the directory of the cover for `pack`, or none if the pack holds no copy.
    fn cover(&self, may_read: &dyn Fn(&Path) -> bool, pack: &str) -> Result<Option<PathBuf>> {
        let dir = &self.dir;
        let path_for = |ids: &BTreeSet<String>| dir.join(digest((&self.original, pack, ids)));
        let cover = path_for(&self.ids);
        if NEEDLESS.lock().contains(&cover) {
            return Ok(None);
        }
        if !cover.exists() {
            let reader = Reader::new(&self.git, &self.store, &[])?;
            let held =
                BTreeSet::from_iter(reader.ids_in(pack)?.into_iter().filter(|id| self.ids.contains(id)));
            if held.is_empty() {
                NEEDLESS.lock().insert(cover);
                return Ok(None);
            }
            // A copy elsewhere in the store is no reason to make this pack again.
            let made = path_for(&held);
            if !made.exists() {
                reader.repack(pack, |id| !held.contains(id), may_read, &made)?;
            }
            if made != cover {
                fs::remove_file(&cover).ok();
                std::os::unix::fs::symlink(made, &cover).ok();
            }
        }
        File::open(&cover)?.set_modified(SystemTime::now())?;
        Ok(Some(cover.canonicalize()?))
    }
}

/// Removes the covers in `dir` that are no longer used, and the links to them.
pub fn sweep(dir: &Path) {
    for path in names_in(dir).into_iter().map(|name| dir.join(name)).filter(|path| !path.is_file()) {
        let age =
            path.metadata().and_then(|found| found.modified()).map(|time| time.elapsed().unwrap_or_default());
        if !age.is_ok_and(|age| age < KEPT) {
            fs::remove_dir_all(&path).ok();
        }
    }
}
