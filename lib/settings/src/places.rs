//! ollie's directories and sockets.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::unistd::geteuid;

use crate::Settings;

/// The most bytes in the name of a file.
const MAX_NAME: usize = 255;

impl Settings {
    pub fn home(&self) -> PathBuf {
        self.get("HOME").unwrap_or("/").into()
    }

    /// The path in a variable, if it is set.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        std::path::absolute(self.expand(self.get(name)?)).ok()
    }

    fn xdg(&self, name: &str, default: &str) -> PathBuf {
        self.path(name).unwrap_or_else(|| self.home().join(default)).join("ollie")
    }

    pub fn mount_dir(&self) -> PathBuf {
        self.path("OLLIE").unwrap_or_else(|| self.home().join("mnt/ollie"))
    }

    pub fn config_dir(&self) -> PathBuf {
        self.xdg("XDG_CONFIG_HOME", ".config")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.xdg("XDG_STATE_HOME", ".local/state")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.xdg("XDG_DATA_HOME", ".local/share")
    }

    /// Holds a [`project_file`] of the grants that are remembered for each project.
    pub fn grants_dir(&self) -> PathBuf {
        self.config_dir().join("grants")
    }

    pub fn env_file(&self) -> PathBuf {
        self.path("OLLIE_ENV_FILE").unwrap_or_else(|| self.config_dir().join("env"))
    }

    /// The `:` list in a variable, or else `default` in the config directory. Never empty.
    pub fn search_path(&self, name: &str, default: &str) -> Vec<PathBuf> {
        let listed = self.get(name).into_iter().flat_map(|list| list.split(':'));
        let dirs: Vec<_> =
            listed.filter_map(|dir| std::path::absolute(self.expand(dir.trim())).ok()).collect();
        if dirs.is_empty() { vec![self.config_dir().join(default)] } else { dirs }
    }

    pub fn runtime_dir(&self) -> PathBuf {
        let uid = geteuid();
        let per_user = || Some(PathBuf::from(format!("/run/user/{uid}"))).filter(|dir| dir.is_dir());
        let base = self.path("XDG_RUNTIME_DIR").or_else(per_user);
        base.map_or_else(|| format!("/tmp/ollie-{uid}").into(), |base| base.join("ollie"))
    }

    /// The socket of `server`, which is a posted name or a path.
    pub fn socket(&self, server: &str) -> PathBuf {
        if server.contains('/') { self.expand(server) } else { self.runtime_dir().join(server) }
    }

    pub fn elevate_socket(&self) -> PathBuf {
        self.path("OLLIE_ELEVATE_SOCKET").unwrap_or_else(|| self.socket("elevate.sock"))
    }

    /// Makes the runtime directory, and checks that nobody else could plant a socket in it.
    pub fn make_runtime_dir(&self) -> io::Result<PathBuf> {
        let dir = self.runtime_dir();
        make_private_dir(&dir)?;
        let found = fs::symlink_metadata(&dir)?;
        if found.uid() != geteuid().as_raw() || found.mode() & 0o022 != 0 {
            let cause = format!("{} is not yours alone; remove it or set XDG_RUNTIME_DIR", dir.display());
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
        }
        Ok(dir)
    }
}

/// A project's file in `dir`. It is named for its path, with `%` for each slash. A long name goes on in a directory.
pub fn project_file(dir: &Path, project: &Path) -> PathBuf {
    let mut name = &*project.to_string_lossy().replace('+', "++").replace('%', "+%").replace('/', "%");
    let mut file = dir.to_owned();
    while name.len() > MAX_NAME {
        let (start, rest) = name.split_at(name.floor_char_boundary(MAX_NAME - 2));
        file.push(format!("{start}+-"));
        name = rest;
    }
    file.join(name)
}

/// Makes `dir` and its parents, for their owner only.
pub fn make_private_dir(dir: &Path) -> io::Result<()> {
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.map_err(|error| io::Error::new(error.kind(), format!("cannot make {}: {error}", dir.display())))
}
