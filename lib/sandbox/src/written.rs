//! Where commands have ever been let write. A program found there may be an agent's, however long ago its
//! session ended, so what runs unconfined is not looked for there.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use settings::Settings;

use crate::paths::Route;

pub struct Written {
    file: PathBuf,
    dirs: Vec<PathBuf>,
}

fn append(file: &Path, bytes: &[u8]) -> io::Result<()> {
    file.parent().map(settings::make_private_dir).transpose()?;
    OpenOptions::new().append(true).create(true).open(file)?.write_all(bytes)
}

impl Written {
    pub fn load(settings: &Settings) -> Self {
        let file = settings.state_dir().join("written");
        let text = fs::read_to_string(&file).unwrap_or_default();
        let own = [settings.data_dir().join("work"), settings.state_dir()].map(|dir| Route::of(&dir).target);
        let noted = text.split_terminator('\0').map(PathBuf::from).filter(|dir| dir.is_absolute());
        Self { dirs: noted.chain(own).collect(), file }
    }

    pub fn note(&mut self, dir: &Path) -> io::Result<()> {
        if !self.has(dir) {
            append(&self.file, &[dir.as_os_str().as_encoded_bytes(), b"\0"].concat())?;
            self.dirs.push(dir.to_owned());
        }
        Ok(())
    }

    fn has(&self, path: &Path) -> bool {
        self.dirs.iter().any(|dir| path.starts_with(dir))
    }

    /// Tells whether the user, and no command, made `file` name the path `named`, so that it may decide a grant. That
    /// is so while no command can have written it. The pair is then recorded, and goes on counting.
    pub fn vouches(&self, file: &Path, named: &Path) -> bool {
        let record = self.file.with_file_name("vouched");
        let [file, named] = [file, named].map(Route::of);
        let pair = [&file, &named].map(|route| route.target.as_os_str().as_encoded_bytes());
        let recorded = fs::read(&record).unwrap_or_default();
        if Vec::from_iter(recorded.split(|&byte| byte == 0)).chunks(2).any(|known| known == pair) {
            return true;
        }
        let is_untouched =
            !file.links.iter().chain(&named.links).chain([&file.target]).any(|path| self.has(path));
        is_untouched && append(&record, &[pair[0], b"\0", pair[1], b"\0"].concat()).is_ok()
    }

    /// A list like `PATH`, without the directories that are relative or that a command could have changed.
    pub fn trusted(&self, list: &str) -> String {
        let is_trusted = |dir: &&str| {
            let Route { target, links } = Route::of(dir.as_ref());
            dir.starts_with('/') && !links.iter().chain([&target]).any(|path| self.has(path))
        };
        list.split(':').filter(is_trusted).collect::<Vec<_>>().join(":")
    }
}
