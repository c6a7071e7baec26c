//! A server's tree as it enters a namespace, with qids that no other server's share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use async_trait::async_trait;
use ninep::{Access, Change, Node, NodeRef, Opened, Qid, Result, Stat};

/// Counts the names made anywhere in a namespace. A new one may hide another in any union.
#[derive(Clone, Default)]
pub struct Changes(Arc<AtomicU64>);

impl Changes {
    pub fn count(&self) -> u64 {
        self.0.load(SeqCst)
    }

    fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }
}

pub struct Tagged {
    node: NodeRef,
    server: Arc<str>,
    changes: Changes,
}

impl Tagged {
    pub fn wrap(node: NodeRef, server: &str, changes: &Changes) -> NodeRef {
        Arc::new(Self { node, server: server.into(), changes: changes.clone() })
    }

    fn child(&self, node: NodeRef) -> NodeRef {
        Arc::new(Self { node, server: self.server.clone(), changes: self.changes.clone() })
    }

    fn tag(&self, qid: Qid) -> Qid {
        Qid::new(qid.kind, (&self.server, qid.path))
    }

    fn shown(&self, stat: Stat) -> Stat {
        Stat { qid: self.tag(stat.qid), ..stat }
    }
}

#[async_trait]
impl Node for Tagged {
    fn qid(&self) -> Qid {
        self.tag(self.node.qid())
    }

    async fn stat(&self) -> Result<Stat> {
        Ok(self.shown(self.node.stat().await?))
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        Ok(self.child(self.node.clone().walk(name).await?))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(self.node.clone().list().await?.into_iter().map(|stat| self.shown(stat)).collect())
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        self.node.clone().open(access).await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        let (node, handle) = self.node.clone().create(name, mode, access).await?;
        self.changes.add();
        Ok((self.child(node), handle))
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        let node = self.node.clone().mkdir(name, mode).await?;
        self.changes.add();
        Ok(self.child(node))
    }

    async fn remove(&self) -> Result<()> {
        self.node.remove().await
    }

    async fn change(&self, change: Change) -> Result<()> {
        self.node.change(change).await.inspect(|()| self.changes.add())
    }
}
