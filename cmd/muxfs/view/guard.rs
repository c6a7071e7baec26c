//! A tree that can be changed only while a session's profile is writable. That is asked at each change,
//! so no cached name or open directory outlasts `sandbox readonly`.

use std::sync::Arc;

use async_trait::async_trait;
use ninep::{Access, Change, Error, Node, NodeRef, Opened, Qid, Result, Stat};

use super::terms::Inquiry;

pub struct Guarded {
    node: NodeRef,
    inquiry: Inquiry,
}

impl Guarded {
    pub fn wrap(node: NodeRef, inquiry: &Inquiry) -> NodeRef {
        Arc::new(Self { node, inquiry: inquiry.clone() })
    }

    async fn permit(&self) -> Result<()> {
        let refusal = || Error::denied("this is read-only under the session's sandbox profile");
        self.inquiry.terms().await?.writable.then_some(()).ok_or_else(refusal)
    }
}

#[async_trait]
impl Node for Guarded {
    fn qid(&self) -> Qid {
        self.node.qid()
    }

    async fn stat(&self) -> Result<Stat> {
        self.node.stat().await
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        Ok(Self::wrap(self.node.clone().walk(name).await?, &self.inquiry))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.node.clone().list().await
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        let only_asks = self.qid().is(Qid::STREAM);
        if (access.write || access.truncate) && !only_asks {
            self.permit().await?;
        }
        self.node.clone().open(access).await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.permit().await?;
        let (node, handle) = self.node.clone().create(name, mode, access).await?;
        Ok((Self::wrap(node, &self.inquiry), handle))
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.permit().await?;
        Ok(Self::wrap(self.node.clone().mkdir(name, mode).await?, &self.inquiry))
    }

    async fn remove(&self) -> Result<()> {
        self.permit().await?;
        self.node.remove().await
    }

    async fn change(&self, change: Change) -> Result<()> {
        self.permit().await?;
        self.node.change(change).await
    }
}
