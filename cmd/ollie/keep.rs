//! Writing a file whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use ninep::Flow;

/// Replaces a file with what `fill` writes.
pub fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let write = || {
        let mut file = BufWriter::new(File::create(draft(path))?);
        fill(&mut file)?;
        settle(file.into_inner()?, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The same for an archive, which only its owner may read, since ignored files are where secrets are kept.
pub async fn archive(path: &Path, mut content: Flow) -> Result<()> {
    let write = async {
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(draft(path))?;
        while let Some(piece) = content.try_next().await? {
            file.write_all(&piece)?;
        }
        settle(file, path)
    };
    let written = write.await.inspect_err(|_| drop(fs::remove_file(draft(path))));
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn draft(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.new", path.file_name().unwrap_or_default().display()))
}

fn settle(file: File, path: &Path) -> Result<()> {
    file.sync_data()?;
    Ok(fs::rename(draft(path), path)?)
}
