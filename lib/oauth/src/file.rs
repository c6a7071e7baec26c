//! A file of tokens. Its next version is written to a draft, which counts as soon as it is whole, because the
//! tokens that it replaces may be spent already. The caller lets only one change run at a time.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("new")
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    // The parser's own words may quote a token.
    let damaged = |_| io::Error::new(ErrorKind::InvalidData, "the file is damaged");
    serde_json::from_slice(&bytes).map(Some).map_err(damaged)
}

/// Reads a file of tokens, if there is one.
pub fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    // A draft that cannot be read was cut short, or is being written.
    read(&draft_of(path)).ok().flatten().map_or_else(|| read(path), |tokens| Ok(Some(tokens)))
}

/// Finishes a save that a crash interrupted, or removes what is left of it.
fn recover(path: &Path) -> io::Result<()> {
    let draft = draft_of(path);
    match read::<IgnoredAny>(&draft) {
        Ok(None) => Ok(()),
        Ok(Some(_)) => settle(&File::open(&draft)?, path),
        Err(error) if error.kind() == ErrorKind::InvalidData => fs::remove_file(draft),
        Err(error) => Err(error),
    }
}

fn settle(draft: &File, path: &Path) -> io::Result<()> {
    draft.sync_all()?;
    fs::rename(draft_of(path), path)?;
    File::open(path.with_file_name(""))?.sync_all()
}

/// Replaces a file of tokens whole, so that a crash leaves the old or the new. It has mode 0600 from the start.
pub fn save(path: &Path, tokens: &impl Serialize) -> io::Result<()> {
    recover(path)?;
    let mut draft = File::options().write(true).create_new(true).mode(0o600).open(draft_of(path))?;
    draft.write_all(&serde_json::to_vec(tokens)?)?;
    settle(&draft, path)
}

/// Removes a file of tokens, with any draft of it.
pub fn remove(path: &Path) -> io::Result<()> {
    recover(path)?;
    fs::remove_file(path)
}
