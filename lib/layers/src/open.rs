//! Open files.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use ninep::{Access, Error, Handle, Opened, Result, Whole};
use parking_lot::Mutex;

use crate::Overlay;
use crate::read::{Found, name_of};

/// The most bytes in a file whose snapshot is kept in memory.
const SMALL: u64 = 1 << 20;

/// Opens a regular file. Anything else is refused, and cannot make the server wait.
pub(crate) fn regular(dir: &Dir, path: &Path, options: &mut OpenOptions) -> Result<File> {
    let opened = dir.open_with(path, options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY));
    let file = opened.map_err(|error| Error::from(error).about(name_of(path)))?.into_std();
    match file.metadata()? {
        found if found.is_file() => Ok(file),
        found if found.is_dir() => Err(Error::new(libc::EISDIR, name_of(path))),
        _ => Err(Error::invalid(format!("{} is not a regular file", name_of(path)))),
    }
}

impl Overlay {
    pub fn open(&self, path: &Path, access: Access) -> Result<Opened> {
        let write = access.write || access.truncate;
        if write {
            self.copy_up(path)?;
        }
        if access.truncate {
            self.spare_readers(path)?;
        }
        let dir = match self.find(path)? {
            Found::Top(_) => &*self.top_to_change()?,
            Found::Lower(dir, _) => dir,
            Found::Shipped(content) => return Ok(Box::new(Whole(content.clone()))),
            Found::ShippedDir => return Err(Error::new(libc::EISDIR, name_of(path))),
        };
        let file =
            regular(dir, path, OpenOptions::new().read(access.read).write(write).truncate(access.truncate))?;
        if write {
            return Ok(Box::new(OnDisk(file)));
        }
        // A file must stay readable on a disk that is full or read-only.
        let snapshot = self.snapshot(&file).ok();
        let place = File::options().read(true).custom_flags(libc::O_PATH).open(by_descriptor(&file))?;
        Ok(Box::new(AsOpened { snapshot: Mutex::new(snapshot), place }))
    }

    /// Returns the length of `file` and what it holds now. A large one is copied to a file that has no name.
    fn snapshot(&self, mut file: &File) -> io::Result<Snapshot> {
        let length = file.metadata()?.len();
        if length <= SMALL {
            let mut content = Vec::new();
            file.take(SMALL).read_to_end(&mut content)?;
            return Ok((content.len() as u64, Arc::new(Whole(content.into()))));
        }
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_TMPFILE).mode(0o600);
        let mut copy = options.open(by_descriptor(&*self.base))?;
        Ok((io::copy(&mut file, &mut copy)?, Arc::new(OnDisk(copy))))
    }
}

type Snapshot = (u64, Arc<dyn Handle>);

/// Returns a path that leads to an open file, whatever has become of its name.
fn by_descriptor(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub(crate) struct OnDisk(pub File);

#[async_trait]
impl Handle for OnDisk {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        let left = self.0.metadata()?.len().saturating_sub(offset);
        let mut data = vec![0; left.min(count as u64) as usize];
        let length = self.0.read_at(&mut data, offset)?;
        data.truncate(length);
        Ok(data.into())
    }

    async fn write(&self, offset: u64, data: Bytes) -> Result<()> {
        Ok(self.0.write_all_at(&data, offset)?)
    }
}

/// `cp` cannot tell that a file here and one on disk are the same, and empties its source before reading
/// it. So the first pass over a file gives what it held at the open. Later reads, such as those of
/// `tail -f`, find it as it is.
struct AsOpened {
    snapshot: Mutex<Option<Snapshot>>,
    /// It only names the file, and so does not count as a reader that [`Overlay::spare_readers`] must spare.
    place: File,
}

#[async_trait]
impl Handle for AsOpened {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        self.snapshot.lock().take_if(|(length, _)| offset >= *length);
        let snapshot = self.snapshot.lock().clone();
        match snapshot {
            Some((_, content)) => content.read(offset, count).await,
            None if offset >= self.place.metadata()?.len() => Ok(Bytes::new()),
            None => OnDisk(File::open(by_descriptor(&self.place))?).read(offset, count).await,
        }
    }
}
