//! One view's root. Every command's sandbox is hung on it, so reaching it runs no script: using it does.

use std::sync::Arc;

use async_trait::async_trait;
use ninep::{Access, Directory, Error, Node, NodeRef, Opened, Qid, Result, Stat};
use tokio::sync::OnceCell;

use super::files::Local;
use super::guard::Guarded;
use super::scripts;
use super::terms::{AUTHORITY, Inquiry, Recipe};
use crate::mux::Mux;
use crate::witness::Witness;

pub struct View {
    pub inquiry: Inquiry,
    pub recipe: Recipe,
    stat: Stat,
    local: Arc<Local>,
    tree: OnceCell<NodeRef>,
}

impl View {
    /// No two views have the same `serial`, so none inherits another's inode and the grants on it.
    pub fn new(mux: Arc<Mux>, inquiry: Inquiry, recipe: Recipe, serial: u64) -> Self {
        let stat = Stat::new(&inquiry.key, Qid { kind: Qid::DIR, path: serial }, 0o755);
        Self { inquiry, recipe, stat, local: Arc::new(Local::new(mux)), tree: OnceCell::new() }
    }

    /// While its script fails, a view holds only its own files, and `errors` says why.
    async fn tree(&self) -> NodeRef {
        match self.tree.get_or_try_init(|| self.build()).await {
            Ok(tree) => tree.clone(),
            Err(fault) => {
                self.local.blame(&self.inquiry.key, fault);
                self.local.clone().into_node()
            }
        }
    }

    async fn build(&self) -> Result<NodeRef> {
        let attach = |server: &str, aname: &str| {
            let root = self.local.mux.dialer.attach_as(server, &self.recipe.user, aname)?;
            Ok(if server == AUTHORITY { root } else { Guarded::wrap(root, &self.inquiry) })
        };
        let namespace = scripts::run(&self.local, &self.recipe.script, &attach).await?;
        self.local.describe(&namespace);
        Ok(Witness::over(&crate::catalog::over(&namespace.root()), &self.local.notes, None))
    }
}

/// The files that describe a view hold its tree, which holds them.
impl Drop for View {
    fn drop(&mut self) {
        self.local.forget();
    }
}

#[async_trait]
impl Node for View {
    fn qid(&self) -> Qid {
        self.stat.qid
    }

    async fn stat(&self) -> Result<Stat> {
        Ok(self.stat.clone())
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.tree().await.walk(name).await
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.tree().await.list().await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.tree().await.create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.tree().await.mkdir(name, mode).await
    }

    async fn remove(&self) -> Result<()> {
        Err(Error::denied("a view lasts as long as its session"))
    }
}
