//! Branches, tags and other refs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix_ref::file::{log, loose};
use parking_lot::Mutex;

use crate::shadow::Shadow;
use crate::{Git, GitDir, Hash, files};

/// The `HEAD` that git last gave for each git directory with a reftable, and the fingerprint of its list of tables.
static LAST_ASKED: Mutex<BTreeMap<PathBuf, (Option<String>, Target)>> = Mutex::new(BTreeMap::new());

/// What a ref leads to.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// An object, by its id.
    Object(String),
    /// Another ref, by its full name.
    Ref(PathBuf),
}

/// Parses the file of one ref, such as `HEAD`.
pub fn loose(content: &[u8]) -> Option<Target> {
    let parse = |hash: Hash| loose::Reference::try_from_path("HEAD".try_into().ok()?, content, hash.0).ok();
    Some(match parse(Hash::SHA256).or_else(|| parse(Hash::SHA1))?.target {
        gix_ref::Target::Object(id) => Target::Object(id.to_string()),
        gix_ref::Target::Symbolic(name) => Target::Ref(OsStr::from_bytes(name.as_bstr()).into()),
    })
}

/// Parses `packed-refs` into names and ids. A malformed line leads nowhere, and is left out.
pub fn packed(content: &[u8]) -> BTreeMap<PathBuf, String> {
    let parses = [Hash::SHA256, Hash::SHA1].map(|hash| gix_ref::packed::Iter::new(content, hash.0));
    let refs = parses.into_iter().flatten().flatten().flatten();
    refs.map(|packed| (OsStr::from_bytes(packed.name.as_bstr()).into(), packed.target.to_string())).collect()
}

/// Returns `packed-refs` without the refs of these names.
pub fn without(content: &[u8], names: &BTreeSet<PathBuf>) -> Vec<u8> {
    let mut is_kept = true;
    let lines = content.split_inclusive(|&byte| byte == b'\n').filter(|line| {
        // A line that starts with a caret belongs to the tag before it.
        if !line.starts_with(b"^") {
            is_kept = !packed(line).keys().any(|name| names.contains(name));
        }
        is_kept
    });
    lines.flatten().copied().collect()
}

/// Parses a reflog into the ids that its ref has had, the oldest first.
pub fn logged(content: &[u8]) -> Vec<String> {
    log::iter::forward(content).flatten().map(|line| line.new_oid.to_string()).collect()
}

/// Returns the branch that is checked out in `top`, or words that say that `HEAD` is detached, fit to be shown.
/// There is none if `HEAD` cannot be read.
pub fn branch(top: &Path, git: &Git) -> Option<String> {
    let Target::Ref(name) = GitDir::of(top).head(git).ok()? else {
        return Some("none, as HEAD is detached".into());
    };
    Some(text::abridged(&text::escaped(&name.strip_prefix("refs/heads").ok()?.to_string_lossy()), 200))
}

impl GitDir {
    /// Fails unless it has the object `id`.
    pub fn find_object(&self, git: &Git, id: &str) -> Result<()> {
        Shadow::of_stores(git, self.hash(), &self.stores())?.ask(&["cat-file", "-t", id]).map(drop)
    }

    /// Returns what is checked out. Gitoxide cannot read a reftable, so git is asked whenever that has changed.
    pub(crate) fn head(&self, git: &Git) -> Result<Target> {
        if !self.has_reftable() {
            return loose(&files::read(&self.own.join("HEAD"))?).context("HEAD is malformed");
        }
        let version = files::fingerprint(&self.own.join("reftable/tables.list"));
        if let Some((_, head)) = LAST_ASKED.lock().get(&self.own).filter(|(known, _)| *known == version) {
            return Ok(head.clone());
        }
        let shadow = Shadow::of(git, self, &|dir| dir == self.own || dir == self.common)?;
        let symbolic =
            shadow.ask(&["symbolic-ref", "--quiet", "HEAD"]).map(|name| [b"ref: ", &*name].concat());
        let printed = symbolic.or_else(|_| shadow.ask(&["rev-parse", "HEAD"]))?;
        let head = loose(&printed).context("HEAD is malformed")?;
        LAST_ASKED.lock().insert(self.own.clone(), (version, head.clone()));
        Ok(head)
    }
}
