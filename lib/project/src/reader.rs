//! Reads files as a command would find them: a link to what the sandbox lacks or hides leads nowhere.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use serde::{Deserialize, Serialize};

/// The limits on one call of [`Reader::gather`].
const MAX_PATHS: usize = 10_000;
const MAX_BYTES: u64 = 12 << 20;
const MAX_DEPTH: usize = 6;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// The top of the repository, or else the cwd. Files are named from here.
    pub top: &'a Path,
    pub home: &'a Path,
    /// Tells whether the sandbox grants a path that is free of links.
    pub is_granted: &'a dyn Fn(&Path) -> bool,
    pub is_hidden: &'a dyn Fn(&Path) -> bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub path: PathBuf,
    pub content: Content,
    pub size: u64,
    pub is_executable: bool,
    /// Where links lead it.
    pub real: PathBuf,
}

/// Stored trust holds digests of these as JSON, so that form must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Dir,
    Text(String),
    /// It is not UTF-8.
    Bytes(Vec<u8>),
    TooLong,
    /// Why a command could not read it.
    Refused(String),
}

impl Found {
    /// Returns the file as a person typed it, or why it cannot be had.
    pub fn text(&self) -> Result<String, String> {
        match &self.content {
            Content::Text(text) => Ok(text::typed(text.as_bytes())),
            Content::Bytes(_) => Err("it is not UTF-8".into()),
            Content::TooLong => Err(format!("at {} bytes it is too long", self.size)),
            Content::Dir => Err("it is a directory".into()),
            Content::Refused(cause) => Err(cause.clone()),
        }
    }
}

impl Reader<'_> {
    /// Returns each file that matches, in the order asked. Each part of a pattern is a name, `*` or `**`, and an
    /// empty pattern means the path itself. A file of over `limit` bytes comes without its content.
    pub fn gather<'p>(
        &self,
        wanted: impl IntoIterator<Item = (PathBuf, &'p str)>,
        limit: usize,
    ) -> Result<Vec<Found>, String> {
        let mut search = Search { reader: self, limit: limit as u64, found: Vec::new(), visits: 0, bytes: 0 };
        for (path, pattern) in wanted {
            let path = path.strip_prefix("~").map_or(path.clone(), |below| self.home.join(below));
            let parts = Vec::from_iter(pattern.split('/').filter(|part| !part.is_empty()));
            search
                .visit(&path, &parts, MAX_DEPTH)
                .map_err(|error| format!("{}: {error}", self.name(&path)))?;
        }
        Ok(search.found)
    }

    /// Tells whether something is at `path`, and a command could read it.
    pub fn can_read(&self, path: &Path) -> bool {
        matches!(self.open(path), Ok(Some(_)))
    }

    /// Returns a digest of all that a file holds, however long it is.
    pub fn digest(&self, path: &Path) -> Result<String, String> {
        let about = |cause: String| format!("{}: {cause}", self.name(path));
        let (file, _) =
            self.open(path).map_err(about)?.ok_or_else(|| about("it has just been removed".into()))?;
        let (id, _) = store::Id::of_stream(file, |_| Ok(())).map_err(|error| about(error.to_string()))?;
        Ok(id.to_string())
    }

    /// Returns `path` as people are shown it.
    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(self.top).unwrap_or(path).to_string_lossy().into()
    }

    /// Opens `path`, and returns its real path too. It gives None if nothing is there, and otherwise fails with a
    /// cause for the person.
    fn open(&self, path: &Path) -> Result<Option<(File, PathBuf)>, String> {
        let refusal = |error: io::Error| {
            // The cause may pass with no change to the file, as a lack of descriptors does.
            memo::rests_on(|| false);
            format!("the sandbox cannot read it: {error}")
        };
        let found = match openat2(
            CWD,
            memo::file(path),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
            ResolveFlags::NO_MAGICLINKS,
        ) {
            Err(rustix::io::Errno::NOENT | rustix::io::Errno::NOTDIR | rustix::io::Errno::NAMETOOLONG) => {
                return if path.is_symlink() {
                    Err(refusal(io::Error::other("its link leads nowhere")))
                } else {
                    Ok(None)
                };
            }
            found => found.map_err(|errno| refusal(errno.into()))?,
        };
        let handle = format!("/proc/self/fd/{}", found.as_raw_fd());
        let real = fs::read_link(&handle).map_err(refusal)?;
        if (self.is_hidden)(&real) {
            return Err(refusal(io::Error::new(ErrorKind::PermissionDenied, "it is hidden")));
        }
        if !(self.is_granted)(&real) {
            // A skill needs the files beside it too.
            let needed = real.parent().filter(|_| real.ends_with("SKILL.md")).unwrap_or(&real);
            let grant = rights::Grant::Read(needed.display().to_string());
            return Err(match real == path {
                true => format!("the sandbox cannot read it without the grant: {grant}"),
                false => format!(
                    "it leads to {}, which the sandbox cannot read without the grant: {grant}",
                    real.display()
                ),
            });
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = rustix::fs::open(handle, flags, Mode::empty()).map_err(|errno| refusal(errno.into()))?;
        Ok(Some((file.into(), real)))
    }
}

/// One call of [`Reader::gather`].
struct Search<'a> {
    reader: &'a Reader<'a>,
    limit: u64,
    found: Vec<Found>,
    visits: usize,
    bytes: u64,
}

impl Search<'_> {
    fn visit(&mut self, path: &Path, pattern: &[&str], depth: usize) -> io::Result<()> {
        self.visits += 1;
        if self.visits > MAX_PATHS {
            return Err(io::Error::other(format!("there are over {MAX_PATHS} files to look at")));
        }
        let (file, real) = match self.reader.open(path) {
            Ok(Some(opened)) => opened,
            Ok(None) => return Ok(()),
            Err(cause) => {
                self.refuse(path, cause);
                return Ok(());
            }
        };
        let about = file.metadata()?;
        match pattern {
            ["**", ..] if about.is_dir() && depth == 0 => {
                self.refuse(path, format!("it lies over {MAX_DEPTH} directories deep"))
            }
            [part @ ("*" | "**"), rest @ ..] if about.is_dir() => {
                let names = memo::listing(&real)
                    .read_dir()?
                    .flatten()
                    .filter_map(|entry| entry.file_name().into_string().ok());
                let below = if *part == "**" { pattern } else { rest };
                for name in BTreeSet::from_iter(names) {
                    self.visit(&path.join(name), below, depth.saturating_sub(1))?;
                }
            }
            [] | ["**"] => {
                let content = self.content(file, &about)?;
                let is_executable = about.mode() & 0o111 != 0;
                let real = real.to_string_lossy().into_owned().into();
                self.found.push(Found { path: path.into(), content, size: about.len(), is_executable, real });
            }
            [name, rest @ ..] => self.visit(&path.join(name), rest, depth)?,
        }
        Ok(())
    }

    fn refuse(&mut self, path: &Path, cause: String) {
        let content = Content::Refused(cause);
        self.found.push(Found {
            path: path.into(),
            content,
            size: 0,
            is_executable: false,
            real: path.into(),
        });
    }

    /// Only as many bytes as its size are read. So a pipe is empty, and so is our own `/proc/self/environ`.
    fn content(&mut self, file: File, about: &fs::Metadata) -> io::Result<Content> {
        if about.is_dir() {
            return Ok(Content::Dir);
        }
        if about.len() > self.limit || self.bytes + about.len() > MAX_BYTES {
            return Ok(Content::TooLong);
        }
        let mut bytes = Vec::new();
        self.bytes += file.take(about.len()).read_to_end(&mut bytes)? as u64;
        Ok(String::from_utf8(bytes).map_or_else(|error| Content::Bytes(error.into_bytes()), Content::Text))
    }
}
