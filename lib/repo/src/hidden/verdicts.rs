//! What has been found in each repository. It is kept on the disk, since a command can give a copy another path
//! and remove the first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The verdicts on one repository. Its workspaces share them, having the same objects.
#[derive(Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// Each copy's id and its path, which is empty if it has none.
    pub copies: BTreeSet<(String, String)>,
    /// Where they were found, from the top.
    pub stores: BTreeSet<PathBuf>,
    /// The packs that have been judged.
    pub packs: BTreeSet<String>,
}

fn file(dir: &Path) -> PathBuf {
    dir.join("verdicts")
}

/// Reads the verdicts that are kept in `dir`, by the top of each repository.
pub fn load(dir: &Path) -> Result<BTreeMap<PathBuf, Verdicts>> {
    match fs::read(file(dir)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
        bytes => serde_json::from_slice(&bytes?).with_context(|| file(dir).display().to_string()),
    }
}

pub fn add(dir: &Path, top: &Path, news: Verdicts) -> Result<()> {
    if news.copies.is_empty() && news.packs.is_empty() {
        return Ok(());
    }
    // Several processes may add to the file at once.
    let lock = fs::File::open(dir)?;
    lock.lock()?;
    let mut all = load(dir)?;
    // A workspace may outlive its original, and so need the copies.
    all.retain(|top, verdicts| !verdicts.copies.is_empty() || top.exists());
    let verdicts = all.entry(top.to_owned()).or_default();
    verdicts.copies.extend(news.copies);
    verdicts.stores.extend(news.stores);
    verdicts.packs.extend(news.packs);
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(&serde_json::to_vec(&all)?)?;
    draft.as_file().sync_data()?;
    draft.persist(file(dir))?;
    Ok(())
}
