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
    link_submodules(&original, top, copy)?;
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

/// Points each copied submodule and its copied git directory at each other, wherever the original's was.
fn link_submodules(original: &GitDir, top: &Path, copy: &Path) -> Result<()> {
    let way =
        |from: &Path, to: &Path| from.iter().map(|_| "..").collect::<PathBuf>().join(to).into_os_string();
    let mut waiting = original.submodules();
    while let Some((_, module)) = waiting.pop() {
        waiting.extend(module.submodules());
        let work_tree = module.work_tree();
        let Some(place) = work_tree.as_ref().and_then(|path| path.strip_prefix(top).ok()) else { continue };
        let dir = Path::new(".git").join(module.own.strip_prefix(&original.own)?);
        let in_copy =
            |path: PathBuf| Some(copy.parent()?.join(path)).filter(|path| files::reopen(path).is_ok());
        if let Some(pointer) = in_copy(place.join(".git")) {
            fs::write(pointer, [b"gitdir: ", way(place, &dir).as_encoded_bytes(), b"\n"].concat())?;
        }
        for path in ["config", "config.worktree"].into_iter().filter_map(|name| in_copy(dir.join(name))) {
            let mut config = Config::read(&path);
            if let Some(setting) = config.0.iter_mut().rfind(|setting| setting.name == "core.worktree") {
                setting.value = way(&dir, place).into_encoded_bytes().into();
                fs::write(path, config.to_bytes()?)?;
            }
        }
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
