//! Trees that wrap another tree.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Access, Change, Error, Handle, Node, NodeRef, Opened, Qid, Result, Stat};

/// A tree in which nothing can be changed.
pub struct ReadOnly(NodeRef);

impl ReadOnly {
    pub fn wrap(tree: NodeRef) -> NodeRef {
        Arc::new(Self(tree))
    }

    fn refuse<T>() -> Result<T> {
        Err(Error::denied("this is read-only here"))
    }

    fn shown(stat: Stat) -> Stat {
        Stat { mode: stat.mode & !0o222, ..stat }
    }
}

#[async_trait]
impl Node for ReadOnly {
    fn qid(&self) -> Qid {
        self.0.qid()
    }

    async fn stat(&self) -> Result<Stat> {
        self.0.stat().await.map(Self::shown)
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.0.clone().walk(name).await.map(Self::wrap)
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(self.0.clone().list().await?.into_iter().map(Self::shown).collect())
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        if access.write || access.truncate { Self::refuse() } else { self.0.clone().open(access).await }
    }

    async fn remove(&self) -> Result<()> {
        Self::refuse()
    }

    async fn change(&self, _change: Change) -> Result<()> {
        Self::refuse()
    }
}

/// What was done in a [`Watched`] tree. Walks, stats and listings are not reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Open,
    Read,
    /// To the file with this qid.
    Write(Qid),
    Close,
    Create,
    Remove,
    Change,
}

#[async_trait]
pub trait Watcher: Send + Sync + 'static {
    /// Runs before whoever acted gets the outcome. `path` has no leading slash.
    async fn saw(&self, act: Act, path: &str, refusal: Option<&Error>);
}

/// A tree that tells a [`Watcher`] what is done in it.
pub struct Watched {
    node: NodeRef,
    path: String,
    watcher: Arc<dyn Watcher>,
}

impl Watched {
    pub fn wrap(tree: NodeRef, watcher: Arc<dyn Watcher>) -> NodeRef {
        Arc::new(Self { node: tree, path: String::new(), watcher })
    }

    fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) }
    }

    fn child(&self, name: &str, node: NodeRef) -> Arc<Self> {
        Arc::new(Self { node, path: self.path_of(name), watcher: self.watcher.clone() })
    }

    async fn report<T: Send>(&self, act: Act, path: &str, outcome: Result<T>) -> Result<T> {
        let refusal = outcome.as_ref().err().cloned();
        self.watcher.saw(act, path, refusal.as_ref()).await;
        outcome
    }
}

#[async_trait]
impl Node for Watched {
    fn qid(&self) -> Qid {
        self.node.qid()
    }

    async fn stat(&self) -> Result<Stat> {
        self.node.stat().await
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        Ok(self.child(name, self.node.clone().walk(name).await?))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.node.clone().list().await
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        let handle = self.report(Act::Open, &self.path, self.node.clone().open(access).await).await?;
        Ok(Box::new(WatchedOpen { handle, file: self }))
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        let made = self.node.clone().create(name, mode, access).await;
        let (node, handle) = self.report(Act::Create, &self.path_of(name), made).await?;
        let file = self.child(name, node);
        Ok((file.clone(), Box::new(WatchedOpen { handle, file })))
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        let made = self.node.clone().mkdir(name, mode).await;
        Ok(self.child(name, self.report(Act::Create, &self.path_of(name), made).await?))
    }

    async fn remove(&self) -> Result<()> {
        self.report(Act::Remove, &self.path, self.node.remove().await).await
    }

    async fn change(&self, change: Change) -> Result<()> {
        self.report(Act::Change, &self.path, self.node.change(change).await).await
    }
}

struct WatchedOpen {
    handle: Opened,
    file: Arc<Watched>,
}

#[async_trait]
impl Handle for WatchedOpen {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        self.file.report(Act::Read, &self.file.path, self.handle.read(offset, count).await).await
    }

    async fn write(&self, offset: u64, data: Bytes) -> Result<()> {
        let written = self.handle.write(offset, data).await;
        self.file.report(Act::Write(self.file.qid()), &self.file.path, written).await
    }

    async fn close(&self) -> Result<()> {
        self.file.report(Act::Close, &self.file.path, self.handle.close().await).await
    }
}
