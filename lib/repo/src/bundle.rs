//! Commits as a file that `git fetch` takes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use crate::shadow::{Shadow, lines};
use crate::{Git, GitDir};

/// Bundles the refs `tips`, given by name and id, without what the commits `known` lead to.
pub fn bundle(
    git: &Git,
    dir: &GitDir,
    tips: &BTreeMap<PathBuf, String>,
    known: &BTreeSet<String>,
) -> Result<File> {
    let shadow = Shadow::of(git, dir, &|_| true)?;
    // A commit may have been pruned since it was known.
    let present = lines(shadow.run(&["cat-file", "--batch-check=%(objectname)"], shadow.input(known)?)?)?;
    let old = present.iter().filter(|id| known.contains(*id)).map(|id| format!("^{id}"));
    let wanted = shadow.input(tips.values().cloned().chain(old))?;
    let mut pack =
        shadow.run(&["pack-objects", "-q", "--revs", "--stdout", "--delta-base-offset"], wanted)?;

    // `git bundle` takes only refs that exist, and older stashes and detached heads have none.
    let mut bundle = tempfile::tempfile_in(&shadow.path)?;
    write!(bundle, "# v3 git bundle\n@object-format={}\n", dir.hash().name())?;
    for (name, id) in tips {
        bundle.write_all(&[id.as_bytes(), b" ", name.as_os_str().as_bytes(), b"\n"].concat())?;
    }
    bundle.write_all(b"\n")?;
    io::copy(&mut pack, &mut bundle)?;
    bundle.rewind()?;
    Ok(bundle)
}
