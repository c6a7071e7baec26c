//! execfs's files as methods.

use std::sync::{Arc, Weak};

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream, StreamExt};
use ninep::{Access, Error, Files, Handle, NodeRef, Opened, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Closed, Excerpt, Found, Gather, Grant, Job, MAX_JOB, Output, Place, Resolve, Ruling, Site, Steering,
    Survey, Vet, frame,
};

const CHUNK: usize = 128 << 10;
/// As many commands as surely fit in one message.
const BATCH: usize = 50;

#[derive(Clone)]
pub struct Execfs {
    root: NodeRef,
}

impl Execfs {
    pub fn new(root: NodeRef) -> Self {
        Self { root }
    }

    pub async fn resolve(&self, query: &Resolve) -> Result<Place> {
        self.ask("resolve", query).await
    }

    pub async fn survey(&self, site: &Site) -> Result<Survey> {
        self.ask("survey", site).await
    }

    /// The one that is checked out there.
    pub async fn branch(&self, place: &Place) -> Result<Option<String>> {
        self.ask("branch", place).await
    }

    /// The start of a file in the cwd, read under the site's profile. Empty if it is missing.
    pub async fn read(&self, site: &Site, name: &str) -> Result<String> {
        self.ask("read", &Excerpt { site: site.clone(), name: name.to_owned() }).await
    }

    pub async fn gather(&self, query: &Gather) -> Result<Vec<Found>> {
        self.ask("gather", query).await
    }

    /// The user's own `AGENTS.md`.
    pub async fn instructions(&self) -> Result<Option<Found>> {
        self.ask("instructions", &()).await
    }

    pub async fn vet(&self, site: &Site, grant: &Grant) -> Result<Grant> {
        self.ask("vet", &Vet { site: site.clone(), grant: grant.clone() }).await
    }

    pub async fn closed(&self, site: &Site) -> Result<Closed> {
        self.ask("closed", site).await
    }

    pub async fn rule(&self, ruling: &Ruling) -> Result<()> {
        self.ask("rule", ruling).await
    }

    pub async fn steering(&self, site: &Site) -> Result<Steering> {
        self.ask("steering", site).await
    }

    /// A line for each TCP port that an owner's commands listen on.
    pub async fn ports(&self, owner: &str) -> Result<String> {
        self.root.ask("ports", owner.to_owned()).await
    }

    /// Removes the `TMPDIR` of each of `owners`, and the own directory of each of `unused` if it is empty.
    pub async fn forget<'a>(
        &self,
        owners: impl IntoIterator<Item = &'a str>,
        unused: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        let mut lines = Vec::from_iter(owners.into_iter().map(|owner| format!("forget {owner}\n")));
        lines.extend(unused.into_iter().map(|owner| format!("prune {owner}\n")));
        for batch in lines.chunks(BATCH) {
            self.send("ctl", Access::WRITE, batch.concat().into()).await?.close().await?;
        }
        Ok(())
    }

    /// Removes an owner's checkpoints.
    pub async fn discard(&self, owner: &str) -> Result<()> {
        self.send("ctl", Access::WRITE, format!("discard {owner}\n").into()).await?.close().await
    }

    /// Removes a workspace, whatever it holds.
    pub async fn remove(&self, workspace: &Place) -> Result<()> {
        self.ask("remove", workspace).await
    }

    /// Removes an owner's store in format 1, once that is converted.
    pub async fn discard_old(&self, owner: &str) -> Result<()> {
        self.send("ctl", Access::WRITE, format!("converted {owner}\n").into()).await?.close().await
    }

    /// If the command cannot start, [`Running::next`] says why.
    pub async fn run(&self, job: &Job) -> Result<Running> {
        let line = line(job)?;
        if line.len() > MAX_JOB {
            return Err(Error::too_large(format!("a job is at most {} MB", MAX_JOB >> 20)));
        }
        Ok(Running::new(self.send("run", Access::BOTH, line).await?.into()))
    }

    async fn send(&self, name: &str, access: Access, data: Bytes) -> Result<Opened> {
        let file = self.root.clone().walk(name).await?.open(access).await?;
        file.write(0, data).await?;
        Ok(file)
    }

    async fn ask<T: DeserializeOwned>(&self, name: &str, query: &impl Serialize) -> Result<T> {
        let file = self.send(name, Access::BOTH, line(query)?).await?;
        let mut answer = Vec::new();
        while answer.len() <= MAX_JOB && !answer.ends_with(b"\n") {
            match file.read(answer.len() as u64, CHUNK).await? {
                chunk if chunk.is_empty() => break,
                chunk => answer.extend_from_slice(&chunk),
            }
        }
        serde_json::from_slice(&answer).map_err(|error| Error::failed(format!("execfs's {name}: {error}")))
    }
}

fn line(value: &impl Serialize) -> Result<Bytes> {
    let mut line = serde_json::to_vec(value).map_err(Error::invalid)?;
    line.push(b'\n');
    Ok(line.into())
}

/// A command. Dropping this kills it.
pub struct Running {
    file: Arc<dyn Handle>,
    /// It keeps a read in flight across a cancelled `next`. The mutex only makes `Running` Sync.
    chunks: Mutex<BoxStream<'static, Result<Bytes>>>,
    buffer: BytesMut,
    stdin: Stdin,
    _end_writes: DropGuard,
}

impl Running {
    fn new(file: Arc<dyn Handle>) -> Self {
        let read = |file: Arc<dyn Handle>| async { Some((file.read(0, CHUNK).await, file)) };
        let chunks = Mutex::new(stream::unfold(file.clone(), read).boxed());
        let ended = CancellationToken::new();
        let stdin = Stdin { file: Arc::downgrade(&file), ended: ended.clone() };
        Self { file, chunks, buffer: BytesMut::new(), stdin, _end_writes: ended.drop_guard() }
    }

    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Output> {
        loop {
            if let Some(output) = frame::decode(&mut self.buffer)? {
                return Ok(output);
            }
            match self.chunks.get_mut().next().await.transpose()? {
                Some(chunk) if !chunk.is_empty() => self.buffer.extend_from_slice(&chunk),
                _ => return Err(Error::failed("the command was lost before it gave an exit status")),
            }
        }
    }

    /// Returns once the command and all that it started are gone.
    pub async fn kill(self) {
        self.stdin.ended.cancel();
        drop(self.chunks);
        // This fails only if the connection has died, and that kills the command too.
        self.file.close().await.ok();
    }

    pub fn stdin(&self) -> Stdin {
        self.stdin.clone()
    }
}

/// Feeds an interactive job. Holding it does not keep the job alive.
#[derive(Clone)]
pub struct Stdin {
    file: Weak<dyn Handle>,
    ended: CancellationToken,
}

impl Stdin {
    /// Waits while the command is not reading.
    pub async fn write(&self, data: impl Into<Bytes>) -> Result<()> {
        let ended = || Error::failed("the command has ended");
        let file = self.file.upgrade().ok_or_else(ended)?;
        self.ended.run_until_cancelled(file.write(0, data.into())).await.ok_or_else(ended)?
    }
}
