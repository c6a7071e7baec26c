//! `in/`: the files that go with the next prompt. It is made on the disk only when one is put there.

use std::sync::Arc;

use async_trait::async_trait;
use layers::Overlay;
use ninep::{Access, Node, NodeRef, Opened, Qid, Result, Stat};

use super::dir::SessionDir;
use crate::live::INBOX;

pub struct Inbox(pub SessionDir);

impl Inbox {
    fn files(&self) -> Result<NodeRef> {
        self.0.require_control("attach a file to")?;
        Ok(Overlay::new(INBOX, &[self.0.session.path(INBOX)], Vec::new())?.into_node())
    }
}

#[async_trait]
impl Node for Inbox {
    fn qid(&self) -> Qid {
        Qid::new(Qid::DIR, (&self.0.session.key, INBOX))
    }

    async fn stat(&self) -> Result<Stat> {
        Ok(Stat { mtime: self.0.modified(), ..Stat::new(INBOX, self.qid(), 0o755) })
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.files()?.walk(name).await
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        if !self.0.session.path(INBOX).exists() || self.0.require_control("").is_err() {
            return Ok(Vec::new());
        }
        self.files()?.list().await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.files()?.create(name, mode | 0o600, access).await
    }
}
