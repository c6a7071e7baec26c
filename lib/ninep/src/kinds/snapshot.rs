//! The seekable kinds: status and log.

use std::os::unix::fs::FileExt;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::written::Call;
use crate::{Handle, Result};

/// Text that is made afresh by each read from offset 0.
pub(crate) struct Status {
    render: Call<(), Bytes>,
    snapshot: Mutex<Option<Bytes>>,
}

impl Status {
    pub fn new(render: Call<(), Bytes>) -> Self {
        Self { render, snapshot: Mutex::default() }
    }
}

#[async_trait]
impl Handle for Status {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        let kept = self.snapshot.lock().clone().filter(|_| offset > 0);
        let text = match kept {
            Some(text) => text,
            None => (self.render)(()).await?,
        };
        *self.snapshot.lock() = Some(text.clone());
        let start = offset.min(text.len() as u64) as usize;
        Ok(text.slice(start..start + count.min(text.len() - start)))
    }
}

/// An append-only file on disk, so its size costs no memory.
pub(crate) struct Log(pub std::fs::File);

#[async_trait]
impl Handle for Log {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        let left = self.0.metadata()?.len().saturating_sub(offset);
        let mut data = vec![0; left.min(count as u64) as usize];
        self.0.read_exact_at(&mut data, offset)?;
        Ok(data.into())
    }
}
