//! Directories of links, which are as near to an overlay as a command can come without mounts. A warden
//! makes them once it is confined, so a link that a command has left in their way leads it nowhere new.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io, process};

use crate::plan::Mirror;

/// It appears whole or not at all.
pub fn make(Mirror { from, to, depth }: &Mirror) -> io::Result<()> {
    if to.symlink_metadata().is_ok() {
        return Ok(());
    }
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = to.with_extension(process::id().to_string());
    link(from, &draft, *depth)
        .and_then(|()| fs::rename(&draft, to))
        .inspect_err(|_| drop(fs::remove_dir_all(&draft)))
}

fn link(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    if depth == 0 || !from.is_dir() {
        return symlink(from, to);
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?
        .flatten()
        .try_for_each(|entry| link(&entry.path(), &to.join(entry.file_name()), depth - 1))
}
