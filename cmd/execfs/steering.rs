//! The files in a project that decide what git runs. Not all of them can be sealed, since a command can
//! make a new repository anywhere. So sessionfs compares them before and after a turn.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use job::{Site, Steering};
use ninep::Result;

use crate::machine::Machine;

pub fn steering(machine: &Machine, site: Site) -> Result<Steering> {
    let mut found = Steering::new();
    let root = site.place.root();
    let hook_dirs = repo::controls(root, &site.place.git, &machine.settings).hook_dirs;
    site.place.git.iter().for_each(|dir| repo::fingerprints(dir, &[], &mut found));
    let mut dirs = vec![root.to_owned()];
    while let Some(dir) = dirs.pop() {
        repo::fingerprints(&dir, &hook_dirs, &mut found);
        // Most file systems count a directory's subdirectories in its links, which saves listing the leaves.
        if dir.symlink_metadata().is_ok_and(|it| it.nlink() != 2) {
            let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            let is_open = |it: &Path| {
                machine.protected.around(it).is_none()
                    && (dir != root || machine.protected.grant_covers(root, it))
            };
            dirs.extend(below.map(|entry| entry.path()).filter(|it| !it.ends_with(".git") && is_open(it)));
        }
    }
    found.retain(|path, _| path.to_str().is_some());
    Ok(found)
}
