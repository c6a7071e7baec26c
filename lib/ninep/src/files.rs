//! Whole-file operations by path, for programs that use a tree rather than serve one.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{Access, Error, Flow, Handle, NodeRef, Opened, Result};

/// The most bytes that are read whole, unless the caller allows fewer.
const MAX_WHOLE: usize = 64 << 20;
/// The most bytes that one read asks for.
pub(crate) const MAX_READ: usize = 1 << 20;

/// What `handle` gives from its start to its end. Dropping the flow cancels a read and lets go of the file.
pub fn flow_of(handle: Arc<dyn Handle>) -> Flow {
    let next = |(handle, offset): (Arc<dyn Handle>, u64)| async move {
        let data = handle.read(offset, MAX_READ).await?;
        let end = offset + data.len() as u64;
        Ok((end > offset).then_some((data, (handle, end))))
    };
    stream::try_unfold((handle, 0), next).boxed()
}

async fn gather(mut flow: Flow, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(piece) = flow.try_next().await? {
        if bytes.len() + piece.len() > limit {
            return Err(Error::too_large(format!("it is over {} MiB", limit >> 20)));
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

pub(crate) async fn gather_text(flow: Flow) -> Result<String> {
    Ok(String::from_utf8_lossy(&gather(flow, MAX_WHOLE).await?).into_owned())
}

/// Paths are relative to the node and separated by `/`.
#[async_trait]
pub trait Files {
    async fn at(&self, path: &str) -> Result<NodeRef>;

    async fn open_at(&self, path: &str, access: Access) -> Result<Opened> {
        self.at(path).await?.open(access).await
    }

    /// Reads a file piece by piece.
    async fn follow(&self, path: &str) -> Result<Flow> {
        Ok(flow_of(self.open_at(path, Access::READ).await?.into()))
    }

    async fn read(&self, path: &str) -> Result<String> {
        gather_text(self.follow(path).await?).await
    }

    /// Reads a file that a person typed, of at most `limit` bytes.
    async fn read_typed(&self, path: &str, limit: usize) -> Result<String> {
        Ok(text::typed(&gather(self.follow(path).await?, limit).await?))
    }

    /// Replaces a file's content, or sends one message or command.
    async fn write(&self, path: &str, data: impl Into<Bytes> + Send) -> Result<()> {
        let file = self.open_at(path, Access { truncate: true, ..Access::WRITE }).await?;
        file.write(0, data.into()).await?;
        file.close().await
    }

    /// Writes a query to a request file, and gives the answer as it comes.
    async fn request(&self, path: &str, query: impl Into<Bytes> + Send) -> Result<Flow> {
        let file = self.open_at(path, Access::BOTH).await?;
        file.write(0, query.into()).await?;
        Ok(flow_of(file.into()))
    }

    /// Writes a query to a request file, and gives the whole answer.
    async fn ask(&self, path: &str, query: impl Into<Bytes> + Send) -> Result<String> {
        gather_text(self.request(path, query).await?).await
    }
}

#[async_trait]
impl Files for NodeRef {
    async fn at(&self, path: &str) -> Result<NodeRef> {
        let names = Vec::from_iter(path.split('/').filter(|name| !matches!(*name, "" | ".")));
        match names.split_first() {
            Some((first, rest)) => self.clone().walk_path(first, rest).await,
            None => Ok(self.clone()),
        }
    }
}
