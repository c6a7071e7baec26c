//! The fids of one connection, and what may be done with them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Attach;
use crate::wire::{IOHDRSZ, MAXWELEM};
use crate::{Access, Change, Empty, Error, Handle, NodeRef, Opened, Qid, Result, Stat};

const MAX_FIDS: usize = 1 << 18;
pub(super) const MAX_NAME: usize = 255;
/// A step holds its parent, so this bounds the recursion when one is dropped.
const MAX_DEPTH: usize = 256;
/// How many bytes the reads in flight may ask for. A relay holds their answers until its client takes them.
const MAX_READING: usize = 32 << 20;

pub(super) struct Fids {
    attach: Attach,
    /// Never locked across an await: a blocked read must not hold up the connection.
    table: Mutex<HashMap<u32, Arc<Fid>>>,
    reading: Semaphore,
    pub iounit: u32,
}

pub(super) struct Fid {
    step: Arc<Step>,
    open: Option<Open>,
}

/// A node and the way back from it, so that trees need not know about `..`.
struct Step {
    node: NodeRef,
    parent: Option<Arc<Step>>,
    depth: usize,
}

enum Open {
    File(Opened, Access),
    Dir(tokio::sync::Mutex<Listing>),
}

/// A snapshot of a directory, and how far it has been read.
#[derive(Default)]
pub(super) struct Listing {
    pub entries: Vec<Stat>,
    pub next: usize,
    pub offset: u64,
}

fn bad_fid(detail: &str) -> Error {
    Error::new(libc::EBADF, detail)
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.len() > MAX_NAME {
        return Err(Error::new(libc::ENAMETOOLONG, format!("the limit is {MAX_NAME} bytes")));
    }
    if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
        return Err(Error::invalid(format!("{name:?} is not a file name")));
    }
    Ok(())
}

impl Step {
    fn root(node: NodeRef) -> Arc<Self> {
        Arc::new(Self { node, parent: None, depth: 0 })
    }

    fn child(self: &Arc<Self>, node: NodeRef) -> Arc<Self> {
        Arc::new(Self { node, parent: Some(self.clone()), depth: self.depth + 1 })
    }

    async fn walk(self: &Arc<Self>, name: &str) -> Result<Arc<Self>> {
        match name {
            "." => Ok(self.clone()),
            ".." => Ok(self.parent.as_ref().unwrap_or(self).clone()),
            _ if self.depth == MAX_DEPTH => Err(Error::new(libc::ENAMETOOLONG, "the path is too deep")),
            _ => {
                check_name(name)?;
                Ok(self.child(self.node.clone().walk(name).await?))
            }
        }
    }
}

impl Fids {
    pub fn new(attach: Attach, msize: u32) -> Self {
        Self {
            attach,
            table: Mutex::default(),
            reading: Semaphore::new(MAX_READING),
            iounit: msize - IOHDRSZ,
        }
    }

    pub fn get(&self, fid: u32) -> Result<Arc<Fid>> {
        self.table.lock().get(&fid).cloned().ok_or_else(|| bad_fid("unknown"))
    }

    /// Waits until there is room for an answer. A stream needs none: it may block for ever, and it takes
    /// its reads one at a time.
    pub async fn room_to_read(&self, fid: &Fid, count: u32) -> Option<SemaphorePermit<'_>> {
        let count = if fid.node().qid().is(Qid::STREAM) { 0 } else { count };
        // A yield while there is room would let later requests start first.
        tokio::task::unconstrained(self.reading.acquire_many(count)).await.ok()
    }

    pub fn take(&self, fid: u32) -> Result<Arc<Fid>> {
        self.table.lock().remove(&fid).ok_or_else(|| bad_fid("unknown"))
    }

    fn unopened(&self, fid: u32) -> Result<Arc<Fid>> {
        Some(self.get(fid)?).filter(|fid| fid.open.is_none()).ok_or_else(|| bad_fid("already open"))
    }

    /// Makes `number` stand for `new`, provided that it still stands for `old`.
    fn set(&self, number: u32, old: Option<&Arc<Fid>>, new: Fid) -> Result<Qid> {
        let mut table = self.table.lock();
        if table.get(&number).map(Arc::as_ptr) != old.map(Arc::as_ptr) {
            return Err(bad_fid("in use"));
        }
        if old.is_none() && table.len() >= MAX_FIDS {
            return Err(Error::new(libc::EMFILE, format!("a connection may hold {MAX_FIDS} fids")));
        }
        let qid = new.node().qid();
        table.insert(number, Arc::new(new));
        Ok(qid)
    }

    pub async fn attach(&self, fid: u32, uname: &str, aname: &str) -> Result<Qid> {
        let mut step = Step::root((self.attach)(uname)?);
        for name in aname.split('/').filter(|name| !name.is_empty()) {
            step = step.walk(name).await?;
        }
        self.set(fid, None, Fid { step: Step::root(step.node.clone()), open: None })
    }

    /// Linux walks from open fids, so that is allowed.
    pub async fn walk(&self, fid: u32, newfid: u32, names: &[String]) -> Result<Vec<Qid>> {
        if names.len() > MAXWELEM {
            return Err(Error::invalid("too many names in one walk"));
        }
        let from = self.get(fid)?;
        let mut step = from.step.clone();
        let mut qids = Vec::new();
        for name in names {
            step = match step.walk(name).await {
                Ok(next) => next,
                Err(error) if qids.is_empty() => return Err(error),
                Err(_) => return Ok(qids),
            };
            qids.push(step.node.qid());
        }
        self.set(newfid, (newfid == fid).then_some(&from), Fid { step, open: None })?;
        Ok(qids)
    }

    pub async fn open(&self, number: u32, access: Access) -> Result<Qid> {
        let fid = self.unopened(number)?;
        let open = if fid.node().qid().is(Qid::DIR) && !access.write {
            Open::Dir(Default::default())
        } else {
            Open::File(fid.node().clone().open(access).await?, access)
        };
        self.set(number, Some(&fid), Fid { step: fid.step.clone(), open: Some(open) })
    }

    /// Opens a file as if it were empty, without its server's knowing.
    pub fn open_empty(&self, number: u32) -> Result<Qid> {
        let fid = self.unopened(number)?;
        let open = Open::File(Box::new(Empty), Access::READ);
        self.set(number, Some(&fid), Fid { step: fid.step.clone(), open: Some(open) })
    }

    /// Moves a directory's fid to the file `name` in it and opens that, or does neither.
    pub async fn open_entry(&self, number: u32, name: &str, access: Access) -> Result<Qid> {
        let fid = self.unopened(number)?;
        let node = fid.entry(name).await?;
        let open = Open::File(node.clone().open(access).await?, access);
        self.set(number, Some(&fid), Fid { step: fid.step.child(node), open: Some(open) })
    }

    /// Makes and opens a file, or with no `access` a directory.
    pub async fn create(&self, number: u32, name: &str, mode: u32, access: Option<Access>) -> Result<Qid> {
        check_name(name)?;
        let fid = self.unopened(number)?;
        let (node, open) = match access {
            None => (fid.node().clone().mkdir(name, mode).await?, Open::Dir(Default::default())),
            Some(access) => {
                let (node, handle) = fid.node().clone().create(name, mode, access).await?;
                (node, Open::File(handle, access))
            }
        };
        self.set(number, Some(&fid), Fid { step: fid.step.child(node), open: Some(open) })
    }

    pub async fn change(&self, fid: u32, change: Change) -> Result<()> {
        change.name.as_deref().map(check_name).transpose()?;
        self.get(fid)?.node().change(change).await
    }
}

impl Fid {
    pub fn node(&self) -> &NodeRef {
        &self.step.node
    }

    /// The directory that this was reached from. A root is its own.
    pub fn parent(&self) -> &NodeRef {
        &self.step.parent.as_ref().unwrap_or(&self.step).node
    }

    pub async fn entry(&self, name: &str) -> Result<NodeRef> {
        check_name(name)?;
        self.node().clone().walk(name).await
    }

    pub async fn mkdir(&self, name: &str, mode: u32) -> Result<Qid> {
        check_name(name)?;
        Ok(self.node().clone().mkdir(name, mode).await?.qid())
    }

    pub fn file(&self, permits: impl Fn(&Access) -> bool) -> Result<&dyn Handle> {
        match &self.open {
            Some(Open::File(handle, access)) if permits(access) => Ok(&**handle),
            _ => Err(bad_fid("not open for that")),
        }
    }

    /// The listing, if this is an open directory.
    pub async fn listing(&self, afresh: bool) -> Result<Option<tokio::sync::MutexGuard<'_, Listing>>> {
        let Some(Open::Dir(listing)) = &self.open else { return Ok(None) };
        let mut listing = listing.lock().await;
        if afresh {
            *listing = Listing { entries: self.node().clone().list().await?, ..Listing::default() };
        }
        Ok(Some(listing))
    }

    pub async fn close(&self) -> Result<()> {
        match &self.open {
            Some(Open::File(handle, _)) => handle.close().await,
            _ => Ok(()),
        }
    }
}
