//! `ollie-tool checkpoint VERB NUMBER`: the checkpoints of the current directory. sessionfs runs it through
//! execfs, which grants the store and names it in `OLLIE_CHECKPOINTS`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use checkpoint::{Direction, Store};

const USAGE: &str = "usage: ollie-tool checkpoint begin|end|diff|check-undo|check-redo|undo|redo NUMBER";

pub fn run(words: &[String]) -> Result<()> {
    let [verb, id] = words else { bail!(USAGE) };
    let id = id.parse().ok().context(USAGE)?;
    let dir = std::env::var_os("OLLIE_CHECKPOINTS").context("OLLIE_CHECKPOINTS must name the store")?;
    let mut store = Store::open(Path::new(&dir), Path::new("."))?;
    let said = match verb.as_str() {
        "begin" => store.begin(id)?,
        "end" => Some(store.end(id)?.to_string()),
        "diff" => Some(store.diff(id, &hidden()?)?),
        "check-undo" => store.check(id, Direction::Undo).map(|()| None)?,
        "check-redo" => store.check(id, Direction::Redo).map(|()| None)?,
        "undo" => store.restore(id, Direction::Undo)?,
        "redo" => store.restore(id, Direction::Redo)?,
        _ => bail!(USAGE),
    };
    Ok(io::stdout().write_all(said.unwrap_or_default().as_bytes())?)
}

/// What the session's commands do not see, relative to the current directory.
fn hidden() -> Result<Vec<PathBuf>> {
    let paths: Vec<PathBuf> = serde_json::from_str(&std::env::var("OLLIE_HIDDEN").unwrap_or("[]".into()))?;
    let here = std::env::current_dir()?;
    Ok(paths.iter().filter_map(|path| Some(path.strip_prefix(&here).ok()?.to_owned())).collect())
}
