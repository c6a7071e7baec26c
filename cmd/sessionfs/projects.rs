//! What is kept for each project, outside it: the grants that a person said `always` to, and what they trust.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ninep::{Error, Result};
use rights::Grant;
use settings::Settings;

pub struct Projects {
    pub dir: PathBuf,
    pub trusted: PathBuf,
}

impl Projects {
    pub fn open(settings: &Settings) -> Self {
        let dir = settings.grants_dir();
        // Without a home to write in, `always` says why it fails.
        settings::make_private_dir(&dir).ok();
        let trusted = settings.state_dir().join("trust");
        settings::make_private_dir(&trusted).ok();
        Self { dir, trusted }
    }

    pub fn trust_file(&self, project: &Path) -> PathBuf {
        self.trusted.join(store::name(project))
    }

    pub fn file(&self, project: &Path) -> PathBuf {
        settings::project_file(&self.dir, project)
    }

    pub fn remembered(&self, project: &Path) -> Result<Vec<Grant>> {
        let file = self.file(project);
        let text = match File::open(&file).and_then(text::read_typed) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            text => text.map_err(|error| Error::from(error).about(file.display()))?,
        };
        let parse = |(number, line): (usize, &str)| match line.parse() {
            Ok(Grant::Read(path) | Grant::Write(path)) if !path.starts_with(['/', '~']) => {
                Err((number, "a path starts with / or ~".into()))
            }
            parsed => parsed.map_err(|cause: String| (number, cause)),
        };
        let grants: Result<_, _> = text::lines(&text).map(parse).collect();
        grants.map_err(|(number, cause)| Error::invalid(format!("{}:{number}: {cause}", file.display())))
    }

    pub fn remember(&self, project: &Path, grant: &Grant) -> Result<()> {
        let file = self.file(project);
        let append = || {
            file.parent().map_or(Ok(()), settings::make_private_dir)?;
            // An editor may have left the last line without its end.
            let is_open = std::fs::read(&file).is_ok_and(|old| old.last().is_some_and(|&byte| byte != b'\n'));
            writeln!(
                OpenOptions::new().append(true).create(true).open(&file)?,
                "{}{grant}",
                if is_open { "\n" } else { "" }
            )
        };
        append().map_err(|error| Error::from(error).about(file.display()))
    }
}
