//! The files that toolfs serves.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use layers::Overlay;
use ninep::{Access, Directory, NodeRef, Opened, Result, Row, Stat};

use crate::catalog;

pub fn root(tools: Overlay) -> NodeRef {
    Arc::new(Root(Arc::new(tools.reserve("idx")))).into_node()
}

struct Root(Arc<Overlay>);

impl Directory for Root {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Root>>> = LazyLock::new(|| {
            let row = Row::<Root>::new;
            vec![
                row("t", "tools: any executable put here is one")
                    .mount(|root| Arc::new(Tools(root.0.clone())).into_node()),
                row("tools", "write a tool's name, read its documentation")
                    .query(|root, name| catalog::documentation(root.0.clone().node(), name))
                    .limit(4096),
                row("help", "")
                    .also(&[".help"])
                    .text(|_| ninep::help::<Root>("") + &ninep::help::<Tools>("t/")),
                row("faults", "")
                    .also(&[".errors"])
                    .costly()
                    .status(|root| catalog::faults(root.0.clone().node())),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

/// The stored files, and their index.
struct Tools(Arc<Overlay>);

#[async_trait]
impl Directory for Tools {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Tools>>> = LazyLock::new(|| {
            let idx = Row::<Tools>::new("idx", "each tool's name, description and arguments");
            vec![idx.status(|tools| catalog::index(tools.0.clone().node()))]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "t".into()
    }

    fn modified(&self, file: &str) -> Option<u32> {
        self.0.stat(".".as_ref()).ok().filter(|_| file.is_empty()).map(|dir| dir.mtime)
    }

    fn version(&self) -> u32 {
        self.0.version()
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.0.clone().node().list().await
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.0.clone().node().walk(name).await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.0.clone().node().create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.0.clone().node().mkdir(name, mode).await
    }
}
