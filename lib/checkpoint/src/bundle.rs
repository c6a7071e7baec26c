//! New commits as a file that `git fetch` takes. A command may have configured their repository, so git packs
//! them in an empty one that only borrows the objects.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::Scope;
use crate::branches::Commits;

/// The length of an object's id under SHA-256.
const LONG_ID: usize = 64;

pub fn bundle(scope: &Scope, Commits { dir, tips, known, .. }: &Commits) -> Result<File> {
    // No command can write there.
    let own = tempfile::tempdir_in(&scope.store)?;
    let git = |args: &[&str], input: String, output: &mut File| {
        fs::write(own.path().join("input"), input)?;
        let mut git = Command::new("git");
        git.args(args).current_dir(&own).env("GIT_DIR", ".").env("GIT_CONFIG_GLOBAL", "/dev/null");
        let ended = git.stdin(File::open(own.path().join("input"))?).stdout(output.try_clone()?).output()?;
        ensure!(ended.status.success(), "git {} failed", args[0]);
        Ok(output.rewind()?)
    };
    let hash = if tips.values().any(|id| id.len() == LONG_ID) { "sha256" } else { "sha1" };
    let mut printed = tempfile::tempfile_in(&own)?;
    git(&["init", "-q", "--bare", "--template=", "--object-format", hash], String::new(), &mut printed)?;
    symlink(scope.root.join(dir).join("objects"), own.path().join("lender"))?;
    fs::write(own.path().join("objects/info/alternates"), "../lender\n")?;
    fs::copy(scope.root.join(dir).join("shallow"), own.path().join("shallow")).ok();

    // A commit may have been pruned since it was known.
    let asked = known.iter().map(|id| format!("{id}\n")).collect();
    git(&["cat-file", "--batch-check=%(objectname)"], asked, &mut printed)?;
    let printed = io::read_to_string(printed)?;
    let old = printed.lines().filter(|line| known.contains(*line)).map(|id| format!("^{id}\n"));
    let wanted = tips.values().map(|id| format!("{id}\n")).chain(old).collect();

    let mut bundle = tempfile::tempfile_in(&own)?;
    write!(bundle, "# v3 git bundle\n@object-format={hash}\n")?;
    for (name, id) in tips {
        bundle.write_all(&[id.as_bytes(), b" ", name.as_os_str().as_bytes(), b"\n"].concat())?;
    }
    bundle.write_all(b"\n")?;
    git(&["pack-objects", "-q", "--revs", "--stdout", "--delta-base-offset"], wanted, &mut bundle)?;
    Ok(bundle)
}
