//! `help` and `errors`, in the root of a server that is used without muxfs.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Act, Directory, Error, Files, NodeRef, Notes, Result, Row, Stat, Watched, Watcher};

/// With no `refusals` to share, it keeps its own.
pub fn over(root: NodeRef, refusals: Option<&Arc<Refusals>>) -> NodeRef {
    let refusals = refusals.cloned().unwrap_or_default();
    Arc::new(Described { root: Watched::wrap(root, refusals.clone()), refusals }).into_node()
}

#[derive(Default)]
pub struct Refusals(Notes);

#[async_trait]
impl Watcher for Refusals {
    async fn saw(&self, _act: Act, path: &str, refusal: Option<&Error>) {
        refusal.inspect(|refusal| self.0.note(path, refusal));
    }
}

struct Described {
    root: NodeRef,
    refusals: Arc<Refusals>,
}

static FILES: LazyLock<[Row<Described>; 2]> = LazyLock::new(|| {
    let row = Row::<Described>::new;
    [
        row("help", "").status(|it| async move { it.root.read(".help").await }).costly(),
        row("errors", "")
            .status(|it| async move {
                Ok(it.root.read("faults").await.unwrap_or_default() + &it.refusals.0.text())
            })
            .costly(),
    ]
});
const NAMES: [&str; 2] = ["help", "errors"];

/// A file of the server's own with either name comes first.
#[async_trait]
impl Directory for Described {
    fn rows() -> &'static [Row<Self>] {
        &[]
    }

    fn name(&self) -> String {
        "/".into()
    }

    fn identity(&self) -> ninep::Qid {
        self.root.qid()
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        let mut entries = self.root.clone().list().await?;
        for (row, name) in FILES.iter().zip(NAMES) {
            if entries.iter().all(|entry| entry.name != name) {
                entries.push(row.entry(self.clone(), name).await?);
            }
        }
        Ok(entries)
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        match (self.root.clone().walk(name).await, NAMES.iter().position(|it| *it == name)) {
            (Err(error), Some(index)) if error.errno == libc::ENOENT => Ok(FILES[index].node(self, name)),
            (found, _) => found,
        }
    }
}
