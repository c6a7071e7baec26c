//! A place in the tree, as 9P sees it.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use ninep::{Access, Change, Error, Node, NodeRef, Opened, Qid, Result, Stat};
use parking_lot::Mutex;

use crate::Overlay;

/// It holds its parent rather than a path, so that it follows a directory that is renamed.
pub(crate) struct Entry {
    overlay: Arc<Overlay>,
    parent: Option<Arc<Entry>>,
    name: Mutex<String>,
    is_dir: bool,
}

impl Entry {
    pub fn root(overlay: Arc<Overlay>) -> NodeRef {
        Arc::new(Self { overlay, parent: None, name: Mutex::default(), is_dir: true })
    }

    fn path(&self) -> PathBuf {
        self.parent.as_ref().map_or_else(|| ".".into(), |parent| parent.path().join(&*self.name.lock()))
    }

    fn child(self: Arc<Self>, name: &str, is_dir: bool) -> NodeRef {
        let overlay = self.overlay.clone();
        let name = Mutex::new(name.to_owned());
        Arc::new(Self { overlay, parent: Some(self), name, is_dir })
    }

    fn path_of(&self, name: &str) -> Result<PathBuf> {
        if self.is_dir {
            Ok(self.path().join(name))
        } else {
            Err(Error::new(libc::ENOTDIR, self.name.lock()))
        }
    }
}

#[async_trait]
impl Node for Entry {
    fn qid(&self) -> Qid {
        self.overlay.qid(&self.path(), self.is_dir)
    }

    async fn stat(&self) -> Result<Stat> {
        let mut stat = self.overlay.stat(&self.path())?;
        // A tree with shipped files holds a few settings that are read at every turn. Any other may be large.
        if self.parent.is_none() && !self.overlay.shipped.is_empty() {
            stat.version = self.overlay.version();
        }
        Ok(stat)
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let is_dir = self.overlay.find(&self.path_of(name)?)?.is_dir();
        Ok(self.child(name, is_dir))
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.overlay.list(&self.path())
    }

    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        self.overlay.open(&self.path(), access)
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, _access: Access) -> Result<(NodeRef, Opened)> {
        let file = self.overlay.create(&self.path_of(name)?, mode)?;
        Ok((self.child(name, false), file))
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        self.overlay.mkdir(&self.path_of(name)?, mode)?;
        Ok(self.child(name, true))
    }

    /// The root is a fixed entry of whatever serves it, and like the others it stays.
    async fn remove(&self) -> Result<()> {
        if self.parent.is_some() { self.overlay.remove(&self.path()) } else { Ok(()) }
    }

    async fn change(&self, mut change: Change) -> Result<()> {
        let Some(parent) = &self.parent else {
            return change.name.map_or(Ok(()), |_| Err(Error::denied("this cannot be renamed")));
        };
        if let Some(name) = change.name.take() {
            self.overlay.rename(&self.path(), &parent.path_of(&name)?)?;
            *self.name.lock() = name;
        }
        self.overlay.alter(&self.path(), &change)
    }
}
