//! The contents of files, one after another in a file that only grows.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

const MAX_PACK: u64 = 4 << 30;

pub type Hash = [u8; 32];

/// Two are equal if their contents are, wherever those lie.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Blob {
    pub hash: Hash,
    offset: u64,
    pub size: u64,
}

impl Blob {
    /// Content that is only to be compared.
    pub fn unstored(content: &[u8]) -> Self {
        let mut hash = Hash::default();
        hash.copy_from_slice(digest(&SHA256, content).as_ref());
        Self { hash, offset: 0, size: content.len() as u64 }
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

pub struct Pack {
    file: File,
    synced: u64,
    end: u64,
}

impl Pack {
    /// Its lock stands for the whole store's.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        let end = file.metadata()?.len();
        Ok(Self { file, synced: end, end })
    }

    pub fn add(&mut self, blob: Blob, content: &[u8]) -> Result<Blob> {
        ensure!(self.end + blob.size <= MAX_PACK, "the session's store has reached {} GB", MAX_PACK >> 30);
        let offset = self.end;
        self.end += blob.size;
        self.file.write_all_at(content, offset).context("cannot write to the store")?;
        Ok(Blob { offset, ..blob })
    }

    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>> {
        let mut content = vec![0; blob.size.min(crate::scan::MAX_FILE) as usize];
        let is_read = self.file.read_exact_at(&mut content, blob.offset).is_ok();
        ensure!(is_read && Blob::unstored(&content) == *blob, "the checkpoint is damaged");
        Ok(content)
    }

    /// Keeps what was added. It must be on the disk before any record names it.
    pub fn commit(&mut self) -> io::Result<()> {
        if self.end > self.synced {
            self.file.sync_data()?;
            self.synced = self.end;
        }
        Ok(())
    }
}

/// A scan that failed, perhaps on a full disk, gives its room back.
impl Drop for Pack {
    fn drop(&mut self) {
        if self.end > self.synced {
            self.file.set_len(self.synced).ok();
        }
    }
}
