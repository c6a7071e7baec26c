//! What has been found in each repository. It is kept on the disk, since a command can give a copy another path
//! and remove the first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::machine::Machine;

static WRITING: Mutex<()> = Mutex::new(());

/// Of one repository. Its workspaces share them, having the same objects.
#[derive(Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// Each copy's id and its path, which is empty if it has none.
    pub copies: BTreeSet<(String, String)>,
    /// Where they were found, from the top.
    pub stores: BTreeSet<PathBuf>,
    /// The packs that have been judged.
    pub packs: BTreeSet<String>,
}

fn file(machine: &Machine) -> PathBuf {
    machine.hidden_dir().join("verdicts")
}

/// By the top of each repository.
pub fn load(machine: &Machine) -> Result<BTreeMap<PathBuf, Verdicts>> {
    match fs::read(file(machine)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
        bytes => serde_json::from_slice(&bytes?).with_context(|| file(machine).display().to_string()),
    }
}

pub fn add(machine: &Machine, top: &Path, news: Verdicts) -> Result<()> {
    if news.copies.is_empty() && news.packs.is_empty() {
        return Ok(());
    }
    let _alone = WRITING.lock();
    let mut all = load(machine)?;
    // A workspace may outlive its original, and so need the copies.
    all.retain(|top, it| !it.copies.is_empty() || top.exists());
    let verdicts = all.entry(top.to_owned()).or_default();
    verdicts.copies.extend(news.copies);
    verdicts.stores.extend(news.stores);
    verdicts.packs.extend(news.packs);
    let mut draft = tempfile::NamedTempFile::new_in(machine.hidden_dir())?;
    draft.write_all(&serde_json::to_vec(&all)?)?;
    draft.as_file().sync_data()?;
    draft.persist(file(machine))?;
    Ok(())
}
