//! `ollie-tool checkpoint OWNER [GIT_DIR...]`: one order about the current directory, from standard input.
//! sessionfs runs it through execfs, which grants the store and names it in `OLLIE_CHECKPOINTS`.
//! `ollie-tool rest` takes the same arguments, and prints the archive of the owner's work.

use std::io::{self, Write};
use std::path::PathBuf;

use ::checkpoint::Scope;
use anyhow::{Context, Result};
use store::order::Order;

use crate::disk;

fn scope(words: &[String]) -> Result<Scope> {
    let (owner, git) = words.split_first().context("usage: ollie-tool checkpoint OWNER [GIT_DIR...]")?;
    let store = PathBuf::from(
        std::env::var_os("OLLIE_CHECKPOINTS").context("OLLIE_CHECKPOINTS must name the store")?,
    );
    Ok(Scope {
        old_store: Some(store.with_file_name(owner)).filter(|dir| dir.exists()),
        store,
        owner: owner.clone(),
        root: std::env::current_dir()?,
        git: git.iter().map(Into::into).collect(),
        closed: serde_json::from_str(&std::env::var("OLLIE_CLOSED").unwrap_or("{}".into()))?,
    })
}

pub fn run(words: &[String]) -> Result<()> {
    let scope = scope(words)?;
    let mut order = serde_json::from_slice(&crate::input()?)?;
    if let Order::Begin { cwd, path, .. } = &mut order {
        *path = path.as_ref().and_then(|path| Some(cwd.join(disk::expand(path).ok()?)));
    }
    Ok(io::stdout().write_all(&serde_json::to_vec(&::checkpoint::obey(&scope, order)?)?)?)
}

pub fn rest(words: &[String]) -> Result<()> {
    ::checkpoint::write_rest(&scope(words)?, io::stdout())
}
