//! The file `errors`, in the root of a server that is used without muxfs.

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

const NAME: &str = "errors";

static ERRORS: LazyLock<Row<Described>> = LazyLock::new(|| {
    let errors = |dir: Arc<Described>| async move {
        Ok(dir.root.read("faults").await.unwrap_or_default() + &dir.refusals.0.text())
    };
    Row::new(NAME, "").status(errors).costly()
});

/// A file of the server's own with that name comes first.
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
        if entries.iter().all(|entry| entry.name != NAME) {
            entries.push(ERRORS.entry(self, NAME).await?);
        }
        Ok(entries)
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        match self.root.clone().walk(name).await {
            Err(error) if error.errno == libc::ENOENT && name == NAME => Ok(ERRORS.node(self, name)),
            found => found,
        }
    }
}
