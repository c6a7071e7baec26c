//! What execfs learns of this machine once, and the directories that it keeps for each owner.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use job::MAX_OWNER;
use ninep::{Error, Result};
use nix::sys::resource::{Resource, getrlimit, rlim_t};
use sandbox::{Kernel, Protected};
use settings::Settings;

#[derive(Clone)]
pub struct Machine {
    pub settings: Settings,
    /// Without Landlock execfs still serves, so that the reason reaches whoever runs a command.
    pub kernel: Result<Kernel>,
    pub protected: Protected,
    /// `ollie-tool`, which every profile may run.
    pub tool: PathBuf,
    /// The limit on open files before execfs raised its own. Programs that use select(2) need it back.
    pub file_limit: (rlim_t, rlim_t),
    /// Its client is elevated, which may always ask for the profile `none`.
    pub serves_elevated: bool,
    /// Inside a protected directory, so that no cwd covers another owner's `TMPDIR`.
    tmp: PathBuf,
}

impl Machine {
    pub fn new(settings: Settings, socket: Option<&Path>) -> io::Result<Self> {
        let tmp = settings.state_dir().join("tmp");
        settings::make_private_dir(&tmp)?;
        let mut protected = Protected::of(&settings);
        if let Some(socket) = socket {
            protected.add(&std::path::absolute(socket)?);
        }
        Ok(Self {
            kernel: Kernel::probe(&settings).map_err(Error::denied),
            protected,
            tool: program::beside("ollie-tool")?,
            file_limit: getrlimit(Resource::RLIMIT_NOFILE)?,
            serves_elevated: false,
            tmp: tmp.canonicalize()?,
            settings,
        })
    }

    pub fn for_elevated(self) -> Self {
        Self { serves_elevated: true, ..self }
    }

    pub fn tmp_dir(&self, owner: &str) -> Result<PathBuf> {
        Ok(self.tmp.join(checked(owner)?))
    }

    /// Beside the `TMPDIR`s, and as well protected.
    pub fn checkpoint_dir(&self, owner: &str) -> Result<PathBuf> {
        Ok(self.settings.state_dir().join("checkpoints").join(checked(owner)?))
    }

    /// The cwd of an owner that was given none.
    pub fn own_dir(&self, owner: &str) -> Result<PathBuf> {
        Ok(self.work_dir().join(checked(owner)?))
    }

    /// Makes `cwd` again if it is an owner's own directory, which was pruned while it was empty and unused.
    pub fn revive(&self, cwd: &Path) {
        if !cwd.exists() && self.work_dir().canonicalize().is_ok_and(|work| Some(&*work) == cwd.parent()) {
            settings::make_private_dir(cwd).ok();
        }
    }

    fn work_dir(&self) -> PathBuf {
        self.settings.data_dir().join("work")
    }
}

fn checked(owner: &str) -> Result<&str> {
    if job::is_owner(owner) {
        return Ok(owner);
    }
    let owner = text::abridged(owner, 80);
    Err(Error::invalid(format!("{owner:?} cannot name an owner: use 1 to {MAX_OWNER} letters, digits and -")))
}

/// Removes a tree if it is there, even one with read-only directories such as Go's module cache.
pub fn remove_tree(dir: &Path) -> io::Result<()> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock(dir)?;
            fs::remove_dir_all(dir)
        }
        outcome => outcome,
    }
}

fn unlock(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    let entries = fs::read_dir(dir)?.flatten();
    let mut below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    below.try_for_each(|entry| unlock(&entry.path()))
}
