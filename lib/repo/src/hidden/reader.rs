//! Has git read one object store.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::objects::Store;
use crate::shadow::Shadow;
use crate::{Git, files};

pub struct Reader<'a> {
    store: &'a Store,
    shadow: Shadow<'a>,
}

/// Objects by their kind: commits, and blobs with their sizes.
#[derive(Default)]
pub struct Sorted {
    pub commits: Vec<String>,
    pub blobs: HashMap<String, u64>,
}

fn word(line: &[u8], index: usize) -> String {
    String::from_utf8_lossy(line.split(|&byte| byte == b' ').nth(index).unwrap_or_default()).into()
}

fn lines(printed: File) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    BufReader::new(printed).split(b'\n')
}

impl<'a> Reader<'a> {
    /// Git can read the objects of `borrowed`, and no others.
    pub fn new(git: &'a Git, store: &'a Store, borrowed: &[PathBuf]) -> Result<Self> {
        Ok(Self { store, shadow: Shadow::of_stores(git, store.hash(), borrowed)? })
    }

    pub fn ids_in(&self, pack: &str) -> Result<Vec<String>> {
        let index = files::open(&self.store.pack_file(pack, "idx"))?;
        lines(self.shadow.run(&["show-index"], index)?).map(|line| Ok(word(&line?, 1))).collect()
    }

    /// Sorts these loose objects, and those in these packs.
    pub fn sort(&self, loose: &[String], packs: &[String]) -> Result<Sorted> {
        let packed = packs.iter().map(|pack| self.ids_in(pack)).collect::<Result<Vec<_>>>()?;
        let ids = self.shadow.input(loose.iter().chain(packed.iter().flatten()))?;
        let mut sorted = Sorted::default();
        for line in lines(self.shadow.run(&["cat-file", "--batch-check", "--buffer"], ids)?) {
            let line = line?;
            match &*word(&line, 1) {
                "commit" => sorted.commits.push(word(&line, 0)),
                "blob" => drop(sorted.blobs.insert(word(&line, 0), word(&line, 2).parse()?)),
                _ => {}
            }
        }
        Ok(sorted)
    }

    /// Calls `take` with the id of each object in these commits, and one of its paths.
    pub fn each_committed(&self, commits: &[String], mut take: impl FnMut(String, &Path)) -> Result<()> {
        let list = ["rev-list", "--objects", "--no-walk", "--missing=allow-any", "--stdin"];
        for line in lines(self.shadow.run(&list, self.shadow.input(commits)?)?) {
            let line = line?;
            let path = line.splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default();
            take(word(&line, 0), OsStr::from_bytes(path).as_ref());
        }
        Ok(())
    }

    /// Makes the directory `to`, with a `pack` and an `idx` that hold only what `keeps`. The reader must have borrowed
    /// no store, or a forged index could have it fetch from there. `may_read` is asked of the pack's files.
    pub fn repack(
        self,
        pack: &str,
        keeps: impl Fn(&String) -> bool,
        may_read: impl Fn(&Path) -> bool,
        to: &Path,
    ) -> Result<()> {
        let dir = &self.shadow.path;
        for ending in ["pack", "idx"] {
            let path = self.store.pack_file(pack, ending).canonicalize()?;
            ensure!(may_read(&path), "{} is out of the sandbox", path.display());
            files::copy(&path, &dir.join(format!("objects/pack/old.{ending}")))?;
        }
        let kept = self.shadow.input(self.ids_in(pack)?.into_iter().filter(keeps))?;
        let write = ["pack-objects", "--quiet", "--window=0", "--delta-base-offset", "new"];
        let hash = io::read_to_string(self.shadow.run(&write, kept)?)?;
        let made = dir.join("made");
        fs::create_dir(&made)?;
        for ending in ["pack", "idx"] {
            fs::rename(dir.join(format!("new-{}.{ending}", hash.trim())), made.join(ending))?;
            File::open(made.join(ending))?.sync_all()?;
        }
        // Another process may have made it meanwhile.
        Ok(fs::rename(made, to).or_else(|error| if to.exists() { Ok(()) } else { Err(error) })?)
    }
}
