//! Files as a command would find them: a link to what the profile hides leads nowhere.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use job::{Content, Excerpt, Found, Gather, MAX_EXCERPT, Site};
use ninep::{Error, Result};
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use sandbox::Cage;

use crate::machine::Machine;
use crate::site::Setting;

/// Of one query.
const MAX_PATHS: usize = 10_000;
const MAX_BYTES: u64 = 12 << 20;
const MAX_DEPTH: usize = 6;

/// Runs `work` with the rights of a command at `site`.
fn caged<T: Send>(
    machine: &Machine,
    site: &Site,
    work: impl FnOnce(Reader) -> Result<T> + Send,
) -> Result<T> {
    let bounds = Setting::new(machine, site)?.bounds;
    let hidden = bounds.as_ref().map(|it| it.find_hidden(machine, site)).transpose()?.unwrap_or_default();
    let closed = bounds.iter().flat_map(|it| it.policy.masked.iter().chain(it.substitutes.keys())).cloned();
    let unseen = closed.chain(hidden.paths).chain(hidden.copies.stores().map(Path::to_owned));
    let reader = Reader { unseen: unseen.collect(), ..Reader::default() };
    let cage =
        bounds.map(|it| Ok::<_, Error>(Cage::new(&it.policy, machine.kernel.clone()?)?)).transpose()?;
    // A cage holds only the thread that enters it.
    let inside = || cage.map(Cage::enter).transpose().map_err(Error::from).and_then(|_| work(reader));
    std::thread::scope(|scope| scope.spawn(inside).join()).map_err(|_| Error::failed("the reader died"))?
}

pub fn read(machine: &Machine, Excerpt { site, name }: Excerpt) -> Result<String> {
    caged(machine, &site, |reader| match reader.open(&site.place.cwd.join(&name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        opened => {
            let bytes = opened
                .and_then(|(file, _)| start(&file, MAX_EXCERPT as u64))
                .map_err(|it| Error::from(it).about(text::escaped(&name)))?;
            let text = String::from_utf8_lossy(&bytes);
            Ok(text[..text.floor_char_boundary(MAX_EXCERPT)].to_owned())
        }
    })
}

pub fn gather(machine: &Machine, Gather { site, mut wanted, limit }: Gather) -> Result<Vec<Found>> {
    wanted.iter_mut().for_each(|(path, _)| *path = machine.settings.expand(&path.to_string_lossy()));
    // This is far quicker to learn than what the profile grants.
    wanted.retain(|(path, _)| path.is_absolute() && path.symlink_metadata().is_ok());
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    caged(machine, &site, |mut reader| {
        reader.limit = limit;
        for (path, pattern) in &wanted {
            reader.visit(
                path,
                &Vec::from_iter(pattern.split('/').filter(|part| !part.is_empty())),
                MAX_DEPTH,
            )?;
        }
        Ok(reader.found)
    })
}

/// The user's own `AGENTS.md`, which no command may read.
pub fn instructions(machine: &Machine, (): ()) -> Result<Option<Found>> {
    let mut reader = Reader { limit: text::MAX_TYPED as u64, ..Reader::default() };
    reader.visit(&machine.settings.config_dir().join("AGENTS.md"), &[], 0)?;
    Ok(reader.found.pop())
}

/// Here `/proc/self` is execfs. Its files have no size, so they read as empty.
fn start(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(file.metadata()?.len().min(limit)).read_to_end(&mut bytes).map(|_| bytes)
}

#[derive(Default)]
struct Reader {
    unseen: Vec<PathBuf>,
    limit: u64,
    found: Vec<Found>,
    visits: usize,
    bytes: u64,
}

impl Reader {
    /// With its real path.
    fn open(&self, path: &Path) -> io::Result<(File, PathBuf)> {
        let how =
            OpenHow::new().flags(OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC);
        let file = File::from(openat2(AT_FDCWD, path, how.resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS))?);
        let real = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        if self.unseen.iter().any(|path| real.starts_with(path)) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is hidden"));
        }
        Ok((file, real))
    }

    fn visit(&mut self, path: &Path, pattern: &[&str], depth: usize) -> Result<()> {
        self.visits += 1;
        if self.visits > MAX_PATHS {
            return Err(Error::too_large(format!("there are over {MAX_PATHS} files to look at")));
        }
        let (file, real) = match self.open(path) {
            Ok(opened) => opened,
            Err(_) if path.symlink_metadata().is_err() => return Ok(()),
            Err(error) => {
                // Where a link leads is told only if it is the profile that refuses, which a grant can mend.
                let is_ungranted = error.raw_os_error() == Some(libc::EACCES);
                let real = path
                    .canonicalize()
                    .ok()
                    .filter(|real| is_ungranted && !self.unseen.iter().any(|it| real.starts_with(it)))
                    .map_or(path.into(), |real| real.to_string_lossy().into_owned().into());
                let content = Content::Refused(if error.kind() == io::ErrorKind::NotFound {
                    "its link leads nowhere".into()
                } else {
                    error.to_string()
                });
                self.found.push(Found { path: path.into(), content, size: 0, is_executable: false, real });
                return Ok(());
            }
        };
        let about = file.metadata()?;
        match pattern {
            [part @ ("*" | "**"), rest @ ..] if about.is_dir() => {
                let entries =
                    real.read_dir()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
                let below = if *part == "**" { pattern } else { rest };
                for name in std::collections::BTreeSet::from_iter(entries).iter().filter(|_| depth > 0) {
                    self.visit(&path.join(name), below, depth - 1)?;
                }
            }
            [] | ["**"] => {
                let content = match about.len() {
                    _ if about.is_dir() => Content::Dir,
                    size if size > self.limit || self.bytes + size > MAX_BYTES => Content::TooLong,
                    size => {
                        self.bytes += size;
                        String::from_utf8(start(&file, size)?)
                            .map_or_else(|it| Content::Bytes(it.into_bytes()), Content::Text)
                    }
                };
                let real = real.to_string_lossy().into_owned().into();
                self.found.push(Found {
                    path: path.into(),
                    content,
                    size: about.len(),
                    is_executable: about.mode() & 0o111 != 0,
                    real,
                });
            }
            [name, rest @ ..] => self.visit(&path.join(name), rest, depth)?,
        }
        Ok(())
    }
}
