//! A directory declared as a table. Walk, listing and help all come from its rows.

mod row;

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use async_trait::async_trait;

use crate::{Access, Change, Error, Gate, Node, NodeRef, Opened, Qid, Result, Stat, seconds};
pub use row::Row;

/// The time of whatever has not changed since this server first showed it.
pub(crate) fn started() -> u32 {
    static STARTED: LazyLock<u32> = LazyLock::new(|| seconds(SystemTime::now()));
    *STARTED
}

/// What someone is about to do with a row's file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// Walk to it, stat it, or find it in a listing.
    See,
    Read,
    Write,
}

/// The state behind a directory. Only the first two functions are required.
#[async_trait]
pub trait Directory: Send + Sync + Sized + 'static {
    /// Its fixed entries. One whose name starts with a dot is not listed.
    fn rows() -> &'static [Row<Self>];

    fn name(&self) -> String;

    /// Tells it from the server's other directories, for as long as it exists.
    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, self.name())
    }

    /// Decides who may see this directory, and who may use a file whose row has no rule of its own.
    fn allow(&self, _how: Use) -> Result<()> {
        Ok(())
    }

    /// When a row's file last changed, or with an empty name the directory, if that is known.
    fn modified(&self, _file: &str) -> Option<u32> {
        None
    }

    /// Its [`Stat::version`].
    fn version(&self) -> u32 {
        0
    }

    /// Shared by the files that must see the effect of this directory's messages.
    fn gate(&self) -> Option<&Gate> {
        None
    }

    /// The entries that come and go, besides the rows.
    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        Ok(Vec::new())
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        Err(Error::not_found(name))
    }

    async fn create(self: Arc<Self>, name: &str, _mode: u32, _access: Access) -> Result<(NodeRef, Opened)> {
        Err(Error::denied(format!("cannot create {name} here")))
    }

    async fn mkdir(self: Arc<Self>, name: &str, _mode: u32) -> Result<NodeRef> {
        Err(Error::denied(format!("cannot create {name} here")))
    }

    async fn remove(self: Arc<Self>) -> Result<()> {
        Ok(())
    }

    async fn rename(self: Arc<Self>, _name: &str) -> Result<()> {
        Err(Error::denied("this cannot be renamed"))
    }

    /// Renames a row's file.
    async fn rename_file(self: Arc<Self>, _file: &str, _name: &str) -> Result<()> {
        Err(Error::denied("this cannot be renamed"))
    }

    /// Its entry in its parent's listing.
    fn entry(&self) -> Stat {
        Stat {
            mtime: self.modified("").unwrap_or_else(started),
            version: self.version(),
            ..Stat::new(&self.name(), self.identity(), 0o755)
        }
    }

    fn into_node(self: Arc<Self>) -> NodeRef {
        Arc::new(Table(self))
    }
}

/// Returns a line for each row of `D` that has help: its path, which starts with `prefix`, and what it is for.
pub fn help<D: Directory>(prefix: &str) -> String {
    D::rows().iter().filter_map(|row| row.help(prefix)).collect()
}

struct Table<D>(Arc<D>);

#[async_trait]
impl<D: Directory> Node for Table<D> {
    fn qid(&self) -> Qid {
        self.0.identity()
    }

    async fn stat(&self) -> Result<Stat> {
        self.0.allow(Use::See).map(|()| self.0.entry())
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        match D::rows().iter().find(|row| row.is_named(name)) {
            Some(row) => row.check(&self.0, Use::See).map(|()| row.node(self.0.clone(), name)),
            None => self.0.clone().other(name).await,
        }
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.0.allow(Use::See)?;
        let mut entries = Vec::new();
        for row in D::rows().iter().filter(|row| row.is_listed() && row.check(&self.0, Use::See).is_ok()) {
            entries.push(row.entry(self.0.clone(), row.name).await?);
        }
        entries.extend(self.0.clone().others().await?);
        Ok(entries)
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        match D::rows().iter().find(|row| row.is_named(name)) {
            Some(_) => Err(Error::exists(name)),
            None => self.0.clone().create(name, mode, access).await,
        }
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        match D::rows().iter().find(|row| row.is_named(name)) {
            Some(_) => Err(Error::exists(name)),
            None => self.0.clone().mkdir(name, mode).await,
        }
    }

    async fn remove(&self) -> Result<()> {
        self.0.clone().remove().await
    }

    async fn change(&self, change: Change) -> Result<()> {
        match change.name {
            Some(name) => self.0.clone().rename(&name).await,
            None => Ok(()),
        }
    }
}
