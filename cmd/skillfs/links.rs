//! Skills that are linked in from elsewhere, one by one, as installers do. They are read-only.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use layers::Overlay;

pub const INSTRUCTIONS: &str = "SKILL.md";

pub struct Links {
    dirs: Vec<PathBuf>,
    /// Where each led at the start, which is all that the sandbox grants.
    pub targets: BTreeMap<String, PathBuf>,
    pub skills: BTreeMap<String, Arc<Overlay>>,
    /// olliesrv starts another skillfs if this one ends.
    is_supervised: bool,
}

impl Links {
    pub fn find(dirs: &[PathBuf], is_supervised: bool) -> Self {
        let targets = targets(dirs);
        let open = |(name, dir): (&String, &PathBuf)| {
            Some((name.clone(), Arc::new(Overlay::new(name, std::slice::from_ref(dir), Vec::new()).ok()?)))
        };
        Self { dirs: dirs.into(), skills: targets.iter().filter_map(open).collect(), targets, is_supervised }
    }

    pub fn is_new(&self, name: &str) -> bool {
        !self.targets.contains_key(name) && targets(&self.dirs).contains_key(name)
    }

    pub fn have_changed(&self) -> bool {
        targets(&self.dirs) != self.targets
    }

    /// A sandbox cannot grow, so only a new skillfs can follow a new link.
    pub fn make_way_if_changed(&self) {
        if self.is_supervised && self.have_changed() {
            std::process::exit(0);
        }
    }
}

/// The earliest directory's link wins.
fn targets(dirs: &[PathBuf]) -> BTreeMap<String, PathBuf> {
    let entries = dirs.iter().rev().flat_map(|dir| dir.read_dir().into_iter().flatten().flatten());
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let skills = links.filter(|link| link.path().join(INSTRUCTIONS).is_file());
    skills
        .filter_map(|link| Some((link.file_name().into_string().ok()?, link.path().canonicalize().ok()?)))
        .collect()
}
