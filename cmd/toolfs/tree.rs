//! The files that toolfs serves.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use layers::Layers;
use ninep::{Access, Directory, NodeRef, Opened, Result, Row, Stat};

use crate::catalog;

pub fn root(tools: Layers) -> NodeRef {
    Arc::new(Root(tools.reserve("idx").into_node())).into_node()
}

struct Root(NodeRef);

impl Directory for Root {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Root>>> = LazyLock::new(|| {
            let row = Row::<Root>::new;
            vec![
                row("t", "tools: any executable put here is one")
                    .mount(|root| Arc::new(Tools(root.0.clone())).into_node()),
                row("tools", "write a tool's name, read its documentation")
                    .query(|root, name| catalog::documentation(root.0.clone(), name))
                    .limit(4096),
                row(".help", "").text(|_| ninep::help::<Root>("") + &ninep::help::<Tools>("t/")),
                row(".errors", "").status(|root| catalog::faults(root.0.clone())),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

/// The stored files, and their index.
struct Tools(NodeRef);

#[async_trait]
impl Directory for Tools {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Tools>>> = LazyLock::new(|| {
            let idx = Row::<Tools>::new("idx", "each tool's name, description and arguments");
            vec![idx.status(|tools| catalog::index(tools.0.clone()))]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "t".into()
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.0.clone().list().await
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.0.clone().walk(name).await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.0.clone().create(name, mode, access).await
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.0.clone().mkdir(name, mode).await
    }
}
