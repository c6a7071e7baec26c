//! The user's own settings for git.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use gix_config::file::{Metadata, includes, init};
use gix_config::path::interpolate;
use serde::{Deserialize, Serialize};
use settings::Settings;

use crate::{Config, GitDir, files};

/// The settings that go with a repository to another machine: the author's name, and how files are checked out.
pub(crate) const PORTABLE: [&str; 7] = [
    "core.filemode",
    "core.symlinks",
    "core.ignorecase",
    "core.autocrlf",
    "core.eol",
    "user.name",
    "user.email",
];

fn xdg_dir(settings: &Settings) -> PathBuf {
    settings.path("XDG_CONFIG_HOME").unwrap_or_else(|| settings.home().join(".config")).join("git")
}

/// Returns the files that the user's git reads in every repository, the weakest first. They need not exist.
pub fn user_configs(settings: &Settings) -> Vec<PathBuf> {
    let usual = || vec!["/etc/gitconfig".into(), "/usr/local/etc/gitconfig".into()];
    let system = settings.path("GIT_CONFIG_SYSTEM").map_or_else(usual, |file| vec![file]);
    let usual = || vec![xdg_dir(settings).join("config"), settings.home().join(".gitconfig")];
    [system, settings.path("GIT_CONFIG_GLOBAL").map_or_else(usual, |file| vec![file])].concat()
}

/// What the user's own config says for one repository. It holds no secret.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Preferences {
    /// The patterns that git ignores everywhere.
    pub excludes: Vec<u8>,
    /// The names and values of those that are portable.
    pub(crate) settings: Vec<(String, String)>,
}

impl Preferences {
    /// Reads them for the work tree `top`, on which conditional includes depend.
    pub fn of(settings: &Settings, top: &Path) -> Result<Self> {
        let home = settings.home();
        let dir = GitDir::of(top);
        let includes = includes::Options::follow(
            interpolate::Context { home_dir: Some(&home), ..Default::default() },
            includes::conditional::Context { git_dir: Some(&dir.own), branch_name: None },
        );
        let files = user_configs(settings).into_iter().filter(|file| file.is_file());
        let files = files.map(|file| Metadata::from(gix_config::Source::User).at(file));
        let options = init::Options { includes, lossy: true, ignore_io_errors: true };
        let file = gix_config::File::from_paths_metadata(files, options)
            .map_err(|error| anyhow!("cannot read your git config: {error}"))?;
        let config = Config::of(&file.unwrap_or_default());
        let own = dir.config();
        let excludes =
            [&own, &config].into_iter().find_map(|config| config.get("core.excludesfile")?.path(&home));
        let excludes = excludes.map_or_else(|| xdg_dir(settings).join("ignore"), |file| top.join(file));
        let portable = PORTABLE.iter().filter_map(|name| config.get(name));
        Ok(Self {
            // As for git, a file that cannot be read has none.
            excludes: files::read(&excludes).unwrap_or_default(),
            settings: portable.map(|setting| (setting.name.clone(), setting.value.to_string())).collect(),
        })
    }
}
