//! The files that skillfs serves.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Access, Change, Directory, Node, NodeRef, Opened, Qid, ReadOnly, Result, Row, Stat};
use parking_lot::Mutex;

use crate::catalog;
use crate::library::{INDEX, Library};

pub fn root(library: Library) -> NodeRef {
    Arc::new(Root(library)).into_node()
}

struct Root(Library);

impl Directory for Root {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Root>>> = LazyLock::new(|| {
            let row = Row::<Root>::new;
            vec![
                row("sk", "skills, as NAME.md; their scripts and references are in NAME/")
                    .mount(|root| Arc::new(Skills(root.0.clone())).into_node()),
                row("help", "")
                    .also(&[".help"])
                    .text(|_| ninep::help::<Root>("") + &ninep::help::<Skills>("sk/")),
                row("faults", "").also(&[".errors"]).costly().status(|root| catalog::faults(root.0.clone())),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

/// The stored files, and their index.
struct Skills(Library);

impl Skills {
    fn file(&self, name: &str) -> NodeRef {
        Arc::new(File { library: self.0.clone(), name: Mutex::new(name.to_owned()) })
    }
}

#[async_trait]
impl Directory for Skills {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Skills>>> = LazyLock::new(|| {
            let idx = Row::<Skills>::new(INDEX, "each skill's name and description");
            let index = |skills: Arc<Skills>| {
                skills.0.links.make_way_if_changed();
                catalog::index(skills.0.clone())
            };
            vec![idx.status(index).costly()]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "sk".into()
    }

    fn modified(&self, file: &str) -> Option<u32> {
        self.0.files.stat(".".as_ref()).ok().filter(|_| file.is_empty()).map(|dir| dir.mtime)
    }

    fn version(&self) -> u32 {
        self.0.version().ok().filter(|_| !self.0.links.have_changed()).unwrap_or(0)
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.0.list()
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        match (self.0.stat(name)?.is_dir(), self.0.linked(name)) {
            (true, Some((tree, _))) => Ok(ReadOnly::wrap(tree.clone().node())),
            (true, None) => self.0.files.clone().node().walk(name).await,
            (false, Some(_)) => Ok(ReadOnly::wrap(self.file(name))),
            (false, None) => Ok(self.file(name)),
        }
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, _access: Access) -> Result<(NodeRef, Opened)> {
        Ok((self.file(name), self.0.create(name, mode)?))
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.0.files.clone().node().mkdir(name, mode).await
    }
}

/// A file directly in `sk/`. A rename can make any of them a skill, so all are located at each use.
struct File {
    library: Library,
    name: Mutex<String>,
}

impl File {
    fn path(&self) -> PathBuf {
        self.library.locate(&self.name.lock())
    }
}

#[async_trait]
impl Node for File {
    fn qid(&self) -> Qid {
        self.library.files.qid(&self.path(), false)
    }

    async fn stat(&self) -> Result<Stat> {
        self.library.stat(&self.name.lock())
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        if access == Access::READ {
            self.library.open(&self.name.lock())
        } else {
            self.library.files.open(&self.path(), access)
        }
    }

    async fn remove(&self) -> Result<()> {
        self.library.remove(&self.name.lock())
    }

    async fn change(&self, mut change: Change) -> Result<()> {
        if let Some(new) = change.name.take() {
            let mut name = self.name.lock();
            self.library.rename(&name, &new)?;
            *name = new;
        }
        self.library.files.alter(&self.path(), &change)
    }
}
