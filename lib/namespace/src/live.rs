//! A namespace that changes while it is in use.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use ninep::{Access, Change, Node, NodeRef, Opened, Qid, Result, Stat};
use parking_lot::Mutex;

use crate::{Namespace, Resolver};

pub struct Live {
    current: Mutex<Arc<Namespace>>,
    /// Held by whoever is making the next table. Readers never wait for it.
    turn: tokio::sync::Mutex<()>,
}

impl Live {
    pub fn new(namespace: Namespace) -> Arc<Self> {
        Arc::new(Self { current: Mutex::new(Arc::new(namespace)), turn: Default::default() })
    }

    pub fn current(&self) -> Arc<Namespace> {
        self.current.lock().clone()
    }

    /// As [`Namespace::run`]. Nobody sees some of its lines without the rest.
    pub async fn run(&self, resolver: &dyn Resolver, file: &Path, script: &str) -> Result<()> {
        let _turn = self.turn.lock().await;
        let mut next = Namespace::clone(&self.current());
        next.run(resolver, file, script).await?;
        *self.current.lock() = Arc::new(next);
        Ok(())
    }

    /// The tree as it is at each use.
    pub fn root(self: &Arc<Self>) -> NodeRef {
        let table = self.current();
        let held = Held { node: table.root(), edition: table.edition, is_point: true };
        Arc::new(Dir { live: self.clone(), parent: None, path: Vec::new(), held: Mutex::new(held) })
    }
}

/// A directory that someone holds. It shows what is mounted on it or below it now. One that a change
/// merely hides goes on working, as in Plan 9.
struct Dir {
    live: Arc<Live>,
    parent: Option<Arc<Dir>>,
    path: Vec<String>,
    held: Mutex<Held>,
}

#[derive(Clone)]
struct Held {
    node: NodeRef,
    /// Of the table in which it was found.
    edition: u64,
    is_point: bool,
}

impl Dir {
    async fn find(&self) -> Result<Held> {
        let table = self.live.current();
        let held = self.held.lock().clone();
        if held.edition == table.edition {
            return Ok(held);
        }
        let fresh = match self.parent.as_ref().zip(self.path.last()) {
            Some((parent, name)) => Box::pin(parent.find()).await?.node.walk(name).await,
            None => Ok(table.root()),
        };
        let is_point = table.is_point(&self.path);
        // Any other directory may have been renamed, and its old name be a stranger's.
        let node = match fresh {
            fresh if is_point || held.is_point => fresh?,
            Ok(fresh) if fresh.qid() == held.node.qid() => fresh,
            Err(error) if error.errno == libc::ENOTCONN => return Err(error),
            _ => held.node,
        };
        let held = Held { node, edition: table.edition, is_point };
        *self.held.lock() = held.clone();
        Ok(held)
    }

    fn child(self: Arc<Self>, name: &str, node: NodeRef, edition: u64) -> NodeRef {
        if !node.qid().is(Qid::DIR) {
            return node;
        }
        let path = [&self.path[..], &[name.to_owned()]].concat();
        let table = self.live.current();
        // If the table changed during the walk, the next use must look again.
        let is_point = table.edition != edition || table.is_point(&path);
        let held = Mutex::new(Held { node, edition, is_point });
        Arc::new(Self { live: self.live.clone(), parent: Some(self), path, held })
    }
}

#[async_trait]
impl Node for Dir {
    fn qid(&self) -> Qid {
        self.held.lock().node.qid()
    }

    async fn stat(&self) -> Result<Stat> {
        self.find().await?.node.stat().await
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let Held { node, edition, .. } = self.find().await?;
        Ok(self.child(name, node.walk(name).await?, edition))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.find().await?.node.list().await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.find().await?.node.create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        let Held { node, edition, .. } = self.find().await?;
        Ok(self.child(name, node.mkdir(name, mode).await?, edition))
    }

    async fn remove(&self) -> Result<()> {
        self.find().await?.node.remove().await
    }

    async fn change(&self, change: Change) -> Result<()> {
        self.find().await?.node.change(change).await
    }
}
