//! Open files.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use ninep::{Access, Error, Handle, Opened, Result};
use parking_lot::Mutex;

use crate::Overlay;
use crate::read::{Found, name_of};

/// The most bytes in a file that reads as it was when it was opened.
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
        let dir = match self.find(path)? {
            Found::Top(_) => &*self.top_to_change()?,
            Found::Lower(dir, _) => dir,
            Found::Shipped(content) => return Ok(Box::new(Shipped(content.clone()))),
            Found::ShippedDir => return Err(Error::new(libc::EISDIR, name_of(path))),
        };
        let file =
            regular(dir, path, OpenOptions::new().read(access.read).write(write).truncate(access.truncate))?;
        if write || file.metadata()?.len() > SMALL {
            return Ok(Box::new(OnDisk(file)));
        }
        let mut content = Vec::new();
        (&file).take(SMALL).read_to_end(&mut content)?;
        Ok(Box::new(AsOpened { content: Mutex::new(Some(content.into())), file: OnDisk(file) }))
    }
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
    content: Mutex<Option<Bytes>>,
    file: OnDisk,
}

#[async_trait]
impl Handle for AsOpened {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        self.content.lock().take_if(|content| offset >= content.len() as u64);
        let content = self.content.lock().clone();
        match content {
            Some(content) => Ok(part(&content, offset, count)),
            None => self.file.read(offset, count).await,
        }
    }
}

struct Shipped(Bytes);

#[async_trait]
impl Handle for Shipped {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        Ok(part(&self.0, offset, count))
    }
}

fn part(content: &Bytes, offset: u64, count: usize) -> Bytes {
    let start = offset.min(content.len() as u64) as usize;
    content.slice(start..start + count.min(content.len() - start))
}
