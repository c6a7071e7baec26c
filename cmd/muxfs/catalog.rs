//! `t/idx` and `tools` speak for the whole of `t/`. A second server there adds to them through its unlisted
//! `.idx` and `.tools`. They are joined here, so that its death or silence costs only its own part.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Access, Change, Directory, Files, Node, NodeRef, Opened, Qid, Result, Row, Stat};
use tokio::time::timeout;

use crate::mux::PATIENCE;

pub fn over(root: &NodeRef) -> NodeRef {
    Arc::new(Above { dir: root.clone(), is_root: true })
}

/// The root, or `t/`.
struct Above {
    dir: NodeRef,
    is_root: bool,
}

#[async_trait]
impl Node for Above {
    fn qid(&self) -> Qid {
        self.dir.qid()
    }

    async fn stat(&self) -> Result<Stat> {
        self.dir.stat().await
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let file = self.dir.clone().walk(name).await?;
        let row = match (self.is_root, name) {
            (true, "t") if file.qid().is(Qid::DIR) => {
                return Ok(Arc::new(Self { dir: file, is_root: false }));
            }
            (true, "tools") if file.qid().is(Qid::STREAM) => &Joined::rows()[0],
            (false, "idx") if !file.qid().is(Qid::DIR | Qid::MESSAGE | Qid::STREAM) => &Joined::rows()[1],
            _ => return Ok(file),
        };
        Ok(row.node(Arc::new(Joined { dir: self.dir.clone(), file }), name))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        let mut entries = self.dir.clone().list().await?;
        let joined = if self.is_root { "tools" } else { "idx" };
        if let Some(entry) = entries.iter_mut().find(|entry| entry.name == joined)
            && let Ok(Ok(stat)) = timeout(PATIENCE, async { self.walk(joined).await?.stat().await }).await
        {
            *entry = stat;
        }
        Ok(entries)
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        self.dir.clone().open(access).await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.dir.clone().create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.dir.clone().mkdir(name, mode).await
    }

    async fn remove(&self) -> Result<()> {
        self.dir.remove().await
    }

    async fn change(&self, change: Change) -> Result<()> {
        self.dir.change(change).await
    }
}

/// The first server's file, and the directory in which it was found.
struct Joined {
    dir: NodeRef,
    file: NodeRef,
}

impl Directory for Joined {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Joined>>> = LazyLock::new(|| {
            vec![Row::new("tools", "").query(documentation).limit(4096), Row::new("idx", "").status(index)]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "t".into()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, ("joined", self.file.qid()))
    }
}

async fn index(joined: Arc<Joined>) -> Result<String> {
    let (first, more) = tokio::join!(joined.file.read(""), timeout(PATIENCE, joined.dir.read(".idx")));
    let first = first?;
    let more = more.ok().and_then(Result::ok).unwrap_or_default();
    // As in the union, the first to have a name wins.
    let is_new = |entry: &&str| !first.lines().any(|line| entry.lines().next() == Some(line));
    Ok(format!("{first}{}", more.split_inclusive("\n\n").filter(is_new).collect::<String>()))
}

async fn documentation(joined: Arc<Joined>, name: String) -> Result<String> {
    match joined.file.ask("", name.clone()).await {
        Err(error) if error.errno == libc::ENOENT => {
            timeout(PATIENCE, joined.dir.ask("t/.tools", name)).await.ok().and_then(Result::ok).ok_or(error)
        }
        answer => answer,
    }
}
