//! One view's root. Every command's sandbox is hung on it, so reaching it runs no script: using it does.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use namespace::Host;
use ninep::{Access, Directory, Error, Node, NodeRef, Opened, Qid, Result, Stat};
use settings::shipped;
use tokio::sync::OnceCell;

use super::files::Local;
use super::guard::Guarded;
use super::terms::{AUTHORITY, Charter, Inquiry};
use crate::tree::Own;
use crate::witness::Witness;

pub struct View {
    pub inquiry: Inquiry,
    pub charter: Charter,
    stat: Stat,
    local: Arc<Local>,
    tree: OnceCell<NodeRef>,
}

impl View {
    /// No two views have the same `serial`, so none inherits another's inode and the grants on it.
    pub fn new(main: Arc<Own>, inquiry: Inquiry, charter: Charter, serial: u64) -> Self {
        let stat = Stat::new(&inquiry.key, Qid { kind: Qid::DIR, path: serial }, 0o755);
        Self { inquiry, charter, stat, local: Arc::new(Local::new(main)), tree: OnceCell::new() }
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
        let file = self.scripts().join(&self.charter.script);
        let script = self.read(&file).map_err(|error| error.about(file.display()))?;
        let mut namespace = self.local.main.namespace(self.local.clone().into_node());
        namespace.run(self, &file, &script).await?;
        self.local.describe(&namespace);
        Ok(Witness::over(&namespace.root(), &self.local.notes, None))
    }

    fn scripts(&self) -> PathBuf {
        self.local.main.machine.settings.config_dir().join("views")
    }
}

/// The files that describe a view hold its tree, which holds them.
impl Drop for View {
    fn drop(&mut self) {
        self.local.forget();
    }
}

impl Host for View {
    fn attach(&self, server: &str, aname: &str) -> NodeRef {
        let root = self.local.main.machine.attach_as(server, &self.charter.user, aname);
        if server == AUTHORITY { root } else { Guarded::wrap(root, &self.inquiry) }
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.local.main.machine.variable(name)
    }

    /// A shipped script stands in for a missing one, and is always to be had as `shipped/NAME`.
    fn read(&self, script: &Path) -> Result<String> {
        let built_in = || {
            let name = script.strip_prefix(self.scripts()).ok()?.to_str()?;
            shipped::rc(&format!("views/{}", name.strip_prefix("shipped/").unwrap_or(name)))
        };
        self.local.main.machine.read(script).or_else(|error| {
            built_in().filter(|_| error.errno == libc::ENOENT).map(str::to_owned).ok_or(error)
        })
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
