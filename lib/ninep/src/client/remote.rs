//! A file on a server. It holds a fid, so it follows a rename, and remembers how it was reached, so it
//! can get another when that one has been opened or the server has restarted.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::fid::{Fid, linux_identity, unexpected};
use super::open::Open;
use super::{Link, linux};
use crate::wire::{DMDIR, Dialect, Entry, Field, MAXWELEM, Message, NOFID};
use crate::{Access, Change, Error, Handle, Node, NodeRef, Opened, Qid, Result, Stat};

pub(super) struct Remote {
    origin: Origin,
    qid: Qid,
    fid: Mutex<Option<Arc<Fid>>>,
}

enum Origin {
    Attach { link: Arc<Link>, uname: String, aname: String },
    Walk { parent: Arc<Remote>, name: Mutex<String> },
}

impl Remote {
    pub fn root(link: Arc<Link>, uname: &str, aname: &str) -> NodeRef {
        let origin = Origin::Attach { link, uname: uname.to_owned(), aname: aname.to_owned() };
        Arc::new(Self { origin, qid: Qid::new(Qid::DIR, ("root", aname)), fid: Mutex::default() })
    }

    fn child(self: Arc<Self>, name: &str, qid: Qid) -> Arc<Self> {
        let origin = Origin::Walk { parent: self, name: Mutex::new(name.to_owned()) };
        Arc::new(Self { origin, qid, fid: Mutex::default() })
    }

    async fn fid(&self) -> Result<Arc<Fid>> {
        let held = self.fid.lock().clone();
        if let Some(fid) = held.filter(|fid| !fid.is_gone()) {
            return Ok(fid);
        }
        let fid = self.another_fid().await?;
        *self.fid.lock() = Some(fid.clone());
        Ok(fid)
    }

    fn another_fid(&self) -> BoxFuture<'_, Result<Arc<Fid>>> {
        async move {
            match &self.origin {
                Origin::Attach { link, uname, aname } => {
                    let connection = link.connection().await?;
                    if connection.dialect == Dialect::Linux {
                        let attached = Fid::make(connection, linux::attach(uname, aname)?).await;
                        return Ok(attached
                            .map_err(|error| error.about(format!("attaching to {aname:?}")))?
                            .0);
                    }
                    let uname = uname.clone();
                    let aname = aname.clone();
                    let attach = |fid| Message::Tattach { fid, afid: NOFID, uname, aname };
                    Ok(Fid::make(connection, attach).await?.0)
                }
                Origin::Walk { parent, name } => {
                    let name = name.lock().clone();
                    Ok(parent.fid().await?.walk(&[&name]).await?.0)
                }
            }
        }
        .boxed()
    }

    /// The fid of what must be a directory. diod would take a symbolic link for one, and leave its export.
    async fn dir(&self) -> Result<Arc<Fid>> {
        let fid = self.fid().await?;
        if fid.is_linux() && !self.qid.is(Qid::DIR) { Err(Error::new(libc::ENOTDIR, "")) } else { Ok(fid) }
    }

    /// A second fid for this directory, to be opened.
    async fn twin(&self) -> Result<Arc<Fid>> {
        Ok(self.dir().await?.walk(&[]).await?.0)
    }

    fn name(&self) -> String {
        match &self.origin {
            Origin::Attach { .. } => "/".into(),
            Origin::Walk { name, .. } => name.lock().clone(),
        }
    }

    async fn change_linux(&self, fid: &Fid, change: &Change) -> Result<()> {
        linux::set_attributes(fid, change).await?;
        let Some(new) = &change.name else { return Ok(()) };
        let Origin::Walk { parent, .. } = &self.origin else {
            return Err(Error::denied("a root cannot be renamed"));
        };
        linux::rename(fid, &*parent.fid().await?, &self.name(), new).await?;
        // A server may know a fid by its old path.
        *self.fid.lock() = None;
        Ok(())
    }

    fn renamed(&self, to: &str) {
        if let Origin::Walk { name, .. } = &self.origin {
            to.clone_into(&mut name.lock());
        }
    }

    async fn make(&self, name: &str, perm: u32, access: Access) -> Result<Open> {
        let twin = self.twin().await?;
        if twin.is_linux() {
            return Box::pin(linux::create(twin, name, perm, access)).await;
        }
        let name = name.to_owned();
        let mode = access.mode();
        Open::start(twin, |fid| Message::Tcreate { fid, name, perm, mode }).await
    }
}

#[async_trait]
impl Node for Remote {
    fn qid(&self) -> Qid {
        self.qid
    }

    async fn stat(&self) -> Result<Stat> {
        let fid = self.fid().await?;
        if fid.is_linux() {
            return Box::pin(linux::stat(&fid, self.name(), self.qid)).await;
        }
        let stat = match fid.connection.call(Message::Tstat { fid: fid.number }).await? {
            Message::Rstat { entry, .. } => fid.stat_of(entry),
            reply => return unexpected(reply),
        };
        Ok(Stat { qid: self.qid, ..stat })
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        self.walk_path(name, &[]).await
    }

    async fn walk_path(self: Arc<Self>, first: &str, rest: &[&str]) -> Result<NodeRef> {
        let dir = self.dir().await?;
        // A server of 9P2000.L would walk through a symbolic link, so each step there is checked.
        let more = if dir.is_linux() { 0 } else { rest.len().min(MAXWELEM - 1) };
        let names = [&[first], &rest[..more]].concat();
        let (fid, qids) = dir.walk(&names).await?;
        let Some(last) = qids.len().checked_sub(1) else { return Err(Error::not_found(first)) };
        let mut node = self;
        for (name, qid) in names.iter().zip(qids) {
            let qid = fid.identity(node.qid, name, qid);
            node = node.child(name, qid);
        }
        *node.fid.lock() = Some(fid);
        // A walk that stops short gives no cause, so the name that failed is tried again as the first.
        match rest[last..].split_first() {
            Some((next, rest)) => node.walk_path(next, rest).await,
            None => Ok(node),
        }
    }

    async fn list(self: Arc<Self>) -> Result<Vec<Stat>> {
        let twin = self.twin().await?;
        if twin.is_linux() {
            return Box::pin(linux::list(self, twin)).await;
        }
        let open = Open::start(twin, |fid| Message::Topen { fid, mode: 0 }).await?;
        let mut entries = Vec::new();
        let mut offset = 0;
        loop {
            let mut data = open.read(offset, usize::MAX).await?;
            if data.is_empty() {
                return Ok(entries);
            }
            offset += data.len() as u64;
            while !data.is_empty() {
                let entry =
                    Entry::take(&mut data).ok_or_else(|| Error::failed("malformed directory entry"))?;
                entries.push(open.fid.stat_of(entry));
            }
        }
    }

    /// The first open takes the node's own fid, which saves a round trip.
    async fn open(self: Arc<Self>, access: Access) -> Result<Opened> {
        if self.qid.is(Qid::DIR) {
            return Err(Error::new(libc::EISDIR, ""));
        }
        let own = self.fid().await?;
        let fid = if own.opened.swap(true, SeqCst) { self.another_fid().await? } else { own };
        if fid.is_linux() {
            return Ok(Box::new(Box::pin(linux::open(fid, access)).await?));
        }
        Ok(Box::new(Open::start(fid, |fid| Message::Topen { fid, mode: access.mode() }).await?))
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        let open = self.make(name, mode, access).await?;
        let qid = open.fid.identity(self.qid, name, open.qid);
        Ok((self.child(name, qid), Box::new(open)))
    }

    async fn mkdir(self: Arc<Self>, name: &str, mode: u32) -> Result<NodeRef> {
        let dir = self.dir().await?;
        let qid = if dir.is_linux() {
            linux_identity(self.qid, name, linux::mkdir(&dir, name, mode).await?)
        } else {
            self.make(name, DMDIR | mode, Access::READ).await?.qid
        };
        Ok(self.child(name, qid))
    }

    /// A remove ends its fid whether or not it succeeds, so it must not use one that is open.
    async fn remove(&self) -> Result<()> {
        let own = self.fid().await?;
        let fid = if own.opened.load(SeqCst) { self.another_fid().await? } else { own.walk(&[]).await?.0 };
        fid.finish(|fid| Message::Tremove { fid }).await
    }

    async fn change(&self, change: Change) -> Result<()> {
        let fid = self.fid().await?;
        let name = change.name.clone();
        if fid.is_linux() {
            Box::pin(self.change_linux(&fid, &change)).await?;
        } else {
            let entry = Entry::of_change(change, self.qid);
            fid.connection.call(Message::Twstat { fid: fid.number, size: entry.size(), entry }).await?;
        }
        name.inspect(|name| self.renamed(name));
        Ok(())
    }
}
