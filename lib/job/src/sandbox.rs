//! One of execfs's sandboxes, as its client holds it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use ninep::{Access, Error, Files, Flow, Kept, NodeRef, Result};
use rights::Grant;
use serde::Serialize;
use serde::de::DeserializeOwned;
use store::order::{Order, Report};
use tokio::sync::Mutex;

use crate::projectfs::{CHECKPOINT, REST};
use crate::running::Running;
use crate::spec::{Job, Outline, Ruling, SandboxSpec, Survey};
use crate::{MAX_JOB, json};

/// Any order may have to read a project of a million files for the first time.
const ORDER_TIME: Duration = Duration::from_secs(1800);
const RETRIES: usize = 3;

/// Dropping it frees execfs's handle, and leaves its commands running.
pub struct Sandbox {
    execfs: NodeRef,
    pub spec: SandboxSpec,
    handle: Mutex<Option<Arc<Handle>>>,
}

struct Handle {
    files: Kept,
    /// The handle lasts for as long as `clone` is open. The mutex only makes this Sync.
    _clone: Mutex<Flow>,
}

impl Sandbox {
    pub(crate) fn new(execfs: NodeRef, spec: SandboxSpec) -> Self {
        Self { execfs, spec, handle: Mutex::default() }
    }

    /// If the command cannot start, [`Running::next`] says why.
    pub async fn run(&self, job: &Job) -> Result<Running> {
        let line = json::line(job)?;
        if line.len() > MAX_JOB {
            return Err(Error::too_large(format!("a job is at most {} MB", MAX_JOB >> 20)));
        }
        let file = self.with(|files| async move { files.root().open_at("run", Access::BOTH).await }).await?;
        file.write(0, line.into()).await?;
        Ok(Running::new(file.into()))
    }

    /// Returns what each turn must know of it. This also makes projectfs follow any change to the profile.
    pub async fn outline(&self) -> Result<Outline> {
        self.read("outline").await
    }

    /// Returns all that its commands may do.
    pub async fn survey(&self) -> Result<Survey> {
        self.read("survey").await
    }

    /// Returns a sentence on each change in the user's directories that its workspace overlays.
    pub async fn drift(&self) -> Result<Vec<String>> {
        self.read("drift").await
    }

    /// Returns each grant as it should be kept, or why it cannot be had.
    pub async fn vet(&self, grants: &[Grant]) -> Result<Vec<Result<Grant>>> {
        let vetted: Vec<Result<Grant, String>> = self.ask("vet", &grants).await?;
        Ok(vetted.into_iter().map(|grant| grant.map_err(|cause| Error::parse(&cause))).collect())
    }

    pub async fn rule(&self, ruling: &Ruling) -> Result<()> {
        let line = &json::line(ruling)?;
        self.with(|files| async move { files.root().write("ctl", line.clone()).await }).await
    }

    /// Returns a line for each TCP port that the owner's commands listen on.
    pub async fn ports(&self) -> Result<String> {
        self.with(|files| async move { files.read("ports").await }).await
    }

    /// Returns how to go where its commands work, as `ollie enter` reads it.
    pub async fn entrance(&self) -> Result<String> {
        self.with(|files| async move { files.read("enter").await }).await
    }

    /// Reads one of projectfs's status files.
    pub async fn read_project<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        self.read(&format!("project/{file}")).await
    }

    /// Queries one of projectfs's files.
    pub async fn ask_project<T: DeserializeOwned>(&self, file: &str, query: &impl Serialize) -> Result<T> {
        self.ask(&format!("project/{file}"), query).await
    }

    /// Has projectfs carry out an order about the owner's checkpoints. A refusal of its own is EINVAL. Dropping
    /// this cuts the order short, which it is made to survive.
    pub async fn order(&self, order: Order) -> Result<Report> {
        let late = |_| Error::invalid(format!("timed out after {} s", ORDER_TIME.as_secs()));
        let query = (&self.spec.owner, order);
        let mut retries = 0..RETRIES;
        loop {
            match tokio::time::timeout(ORDER_TIME, self.ask_project(CHECKPOINT, &query))
                .await
                .map_err(late)?
            {
                // A store goes with its last owner, perhaps just as this order was on its way.
                Err(error) if error.errno == libc::EBUSY && retries.next().is_some() => {}
                ended => return ended,
            }
        }
    }

    /// Returns the archive of the owner's work that no patch can hold.
    pub async fn rest(&self) -> Result<Flow> {
        self.request_project(REST, &json::line(&self.spec.owner)?).await
    }

    /// Writes `query` to one of projectfs's files, and returns the answer as it comes.
    pub async fn request_project(&self, file: &str, query: &str) -> Result<Flow> {
        self.with(
            |files| async move { files.root().request(&format!("project/{file}"), query.to_owned()).await },
        )
        .await
    }

    async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        json::parse(&self.with(|files| async move { files.read(path).await }).await?)
    }

    async fn ask<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        let line = &json::line(query)?;
        json::parse(&self.with(|files| async move { files.ask(path, line.clone()).await }).await?)
    }

    /// Does `work` in the handle's directory. If execfs has restarted, the walk there fails before anything is
    /// done, and `work` is tried again in a new handle.
    async fn with<T, F: Future<Output = Result<T>>>(&self, work: impl Fn(Kept) -> F) -> Result<T> {
        let handle = self.handle(None).await?;
        match work(handle.files.clone()).await {
            Err(error) if error.errno == libc::EBADF => {
                work(self.handle(Some(&handle)).await?.files.clone()).await
            }
            outcome => outcome,
        }
    }

    /// Returns the handle, and makes one if there is none but the `stale` one.
    async fn handle(&self, stale: Option<&Arc<Handle>>) -> Result<Arc<Handle>> {
        let mut held = self.handle.lock().await;
        if let Some(handle) =
            held.as_ref().filter(|handle| stale.is_none_or(|stale| !Arc::ptr_eq(handle, stale)))
        {
            return Ok(handle.clone());
        }
        let mut clone = self.execfs.request("clone", json::line(&self.spec)?).await?;
        let number = clone.try_next().await?.unwrap_or_default();
        let files = Kept::new(self.execfs.at(String::from_utf8_lossy(&number).trim()).await?);
        Ok(held.insert(Arc::new(Handle { files, _clone: clone.into() })).clone())
    }
}
