//! The files in execfs's root, as methods.

use std::path::Path;

use config::Place;
use ninep::{Error, Files, Kept, NodeRef, Result};

use crate::json;
use crate::sandbox::Sandbox;
use crate::spec::{Resolve, SandboxSpec};

/// As many commands as surely fit in one message.
const BATCH: usize = 50;

#[derive(Clone)]
pub struct Execfs {
    files: Kept,
}

impl Execfs {
    pub fn new(root: NodeRef) -> Self {
        Self { files: Kept::new(root) }
    }

    pub async fn resolve(&self, query: &Resolve) -> Result<Place> {
        json::parse(&self.files.ask("resolve", json::line(query)?).await?)
    }

    /// Returns a sandbox. Nothing is sent until it is used.
    pub fn sandbox(&self, spec: SandboxSpec) -> Sandbox {
        Sandbox::new(self.files.root().clone(), spec)
    }

    /// Returns the user's own files, as a `project::User`.
    pub async fn user<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        json::parse(&self.files.read("user").await?)
    }

    /// Removes the `TMPDIR` of each of `owners`, and the own directory of each of `unused` if it is empty.
    pub async fn forget<'a>(
        &self,
        owners: impl IntoIterator<Item = &'a str>,
        unused: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        let mut lines = Vec::from_iter(owners.into_iter().map(|owner| format!("forget {owner}\n")));
        lines.extend(unused.into_iter().map(|owner| format!("prune {owner}\n")));
        self.ctl_each(lines).await
    }

    /// Removes an owner's own directory, with the unfinished workspace in it.
    pub async fn unmake(&self, owner: &str) -> Result<()> {
        self.ctl(format!("unmake {owner}\n")).await
    }

    /// Removes an owner's checkpoints.
    pub async fn discard(&self, owner: &str) -> Result<()> {
        self.ctl(format!("discard {owner}\n")).await
    }

    /// Removes the checkpoints of `owners`, and leaves the freeing of their space to [`Self::collect`].
    pub async fn release<'a>(&self, owners: impl IntoIterator<Item = &'a str>) -> Result<()> {
        self.ctl_each(owners.into_iter().map(|owner| format!("release {owner}\n")).collect()).await
    }

    pub async fn collect(&self) -> Result<()> {
        self.ctl("collect\n".into()).await
    }

    /// Removes an owner's store in format 1, once that is converted.
    pub async fn discard_old(&self, owner: &str) -> Result<()> {
        self.ctl(format!("converted {owner}\n")).await
    }

    /// Removes a workspace, whatever it holds.
    pub async fn remove(&self, workspace: &Path) -> Result<()> {
        self.ctl(format!("remove {}\n", serde_json::to_string(workspace).map_err(Error::invalid)?)).await
    }

    async fn ctl_each(&self, lines: Vec<String>) -> Result<()> {
        for batch in lines.chunks(BATCH) {
            self.ctl(batch.concat()).await?;
        }
        Ok(())
    }

    async fn ctl(&self, commands: String) -> Result<()> {
        self.files.root().write("ctl", commands).await
    }
}
