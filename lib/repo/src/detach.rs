//! Makes a copy of a git directory stand alone, so that nothing done in the copy reaches its original.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use sandbox::Right;

use crate::objects::Store;
use crate::refs::Target;
use crate::shadow::Shadow;
use crate::{Config, Git, GitDir, files};

/// Finishes `copy`, which has the files of the shared git directory of the work tree `top`. It gets the state of
/// that work tree, and the objects that were only borrowed from outside it.
pub fn detach(git: &Git, top: &Path, copy: &Path) -> Result<()> {
    let original = GitDir::of(top);
    if original.own != original.common && original.own.starts_with(&original.common) {
        take_worktree(git, &original, copy)?;
    }
    for path in ["config", "config.worktree"].map(|name| copy.join(name)) {
        let mut config = Config::read(&path);
        let count = config.0.len();
        // These say where the original's work tree is, or that it has none.
        let is_bare = config.is_true("core.bare");
        config
            .0
            .retain(|setting| setting.name != "core.worktree" && !(is_bare && setting.name == "core.bare"));
        if config.0.len() < count && !path.is_symlink() {
            fs::write(path, config.to_bytes()?)?;
        }
    }
    let is_own = |store: &PathBuf| store.starts_with(top) || store.starts_with(&original.common);
    let stores = original.stores().into_iter().filter(|store| !is_own(store));
    let lenders = Vec::from_iter(stores.filter(|store| store.read_dir().is_ok()));
    for lender in &lenders {
        let store = Store::list(lender);
        let packs =
            store.packs.iter().flat_map(|pack| ["pack", "idx"].map(|ending| store.pack_file(pack, ending)));
        for file in store.loose.iter().map(|id| store.loose_file(id)).chain(packs) {
            files::copy(&file, &copy.join("objects").join(file.strip_prefix(lender)?))?;
        }
    }
    let alternates = copy.join("objects/info/alternates");
    if !lenders.is_empty() && sandbox::reopen(&alternates).is_ok() {
        fs::remove_file(alternates)?;
    }
    Ok(())
}

/// Replaces the state of the main work tree in `copy` with that of the linked worktree `original`.
fn take_worktree(git: &Git, original: &GitDir, copy: &Path) -> Result<()> {
    let own = ["HEAD", "config.worktree", "info/sparse-checkout"].map(String::from);
    for name in original.index_files().into_iter().chain(own) {
        let to = copy.join(&name);
        if original.own.join(&name).exists() {
            files::copy(&original.own.join(&name), &to)?;
        } else if sandbox::reopen(&to).is_ok() {
            fs::remove_file(to)?;
        }
    }
    if original.has_reftable() {
        let shadow =
            Shadow::of(git, &GitDir::at(copy), &|dir| dir.starts_with(copy))?.granting(Right::Write, copy);
        match original.head(git)? {
            Target::Ref(name) => shadow.run(
                &["symbolic-ref", "HEAD", name.to_str().context("the branch is not UTF-8")?],
                Stdio::null(),
            )?,
            Target::Object(id) => shadow.run(&["update-ref", "--no-deref", "HEAD", &id], Stdio::null())?,
        };
    }
    Ok(())
}
