//! A client's hold on one file of a server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::connection::{Connection, Reply};
use crate::wire::{Dialect, Entry, Message};
use crate::{Error, Qid, Result, Stat};

/// A fid, clunked when dropped.
pub(super) struct Fid {
    pub connection: Arc<Connection>,
    pub number: u32,
    pub opened: AtomicBool,
    gone: AtomicBool,
}

pub(super) fn unexpected<T>(_reply: Message) -> Result<T> {
    Err(Error::failed("the server's reply does not fit the request"))
}

impl Fid {
    pub fn new(connection: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { number: connection.new_fid(), connection, opened: false.into(), gone: false.into() })
    }

    /// Makes a new fid by `request`. If that is refused, there is nothing to clunk.
    pub async fn make(
        connection: Arc<Connection>,
        request: impl FnOnce(u32) -> Message,
    ) -> Result<(Arc<Self>, Message)> {
        let fid = Self::new(connection);
        let reply =
            fid.connection.call(request(fid.number)).await.inspect_err(|_| fid.gone.store(true, SeqCst))?;
        Ok((fid, reply))
    }

    /// A new fid for the file at `names` below this one, with a qid for each name. If there are fewer qids, the
    /// walk stopped short and the fid is gone.
    pub async fn walk(&self, names: &[&str]) -> Result<(Arc<Self>, Vec<Qid>)> {
        let walk = |newfid| Message::Twalk {
            fid: self.number,
            newfid,
            names: names.iter().map(|&name| name.into()).collect(),
        };
        match Self::make(self.connection.clone(), walk).await? {
            (fid, Message::Rwalk { qids }) if qids.len() <= names.len() => {
                fid.gone.store(qids.len() < names.len(), SeqCst);
                Ok((fid, qids))
            }
            (_, reply) => unexpected(reply),
        }
    }

    pub fn is_linux(&self) -> bool {
        self.connection.dialect == Dialect::Linux
    }

    /// The qid to show for the file `name` in `parent`, which the server calls `qid`.
    pub fn identity(&self, parent: Qid, name: &str, qid: Qid) -> Qid {
        if self.is_linux() { linux_identity(parent, name, qid) } else { qid }
    }

    /// Other servers have versions too, but a directory's says nothing there of the files in it.
    pub fn stat_of(&self, entry: Entry) -> Stat {
        let version = if self.connection.dialect == Dialect::Detailed { entry.version } else { 0 };
        Stat { version, ..entry.into_stat() }
    }

    pub fn is_gone(&self) -> bool {
        self.gone.load(SeqCst) || !self.connection.is_alive()
    }

    /// Sends the clunk or remove that ends this fid, unless it has ended. That is never flushed.
    pub fn end(&self, request: fn(u32) -> Message) -> Option<Result<(u16, Reply)>> {
        (!self.gone.swap(true, SeqCst)).then(|| self.connection.send(request(self.number)))
    }

    pub async fn finish(&self, request: fn(u32) -> Message) -> Result<()> {
        let Some(sent) = self.end(request) else { return Ok(()) };
        sent?.1.await.map_err(|_| self.connection.lost())?.map(drop)
    }
}

impl Drop for Fid {
    fn drop(&mut self) {
        self.end(|fid| Message::Tclunk { fid });
    }
}

/// An inode number outlives a rename, but diod's fids below a renamed directory do not. So a directory's
/// qid follows its path, which tells those who hold such fids to walk again. A file's follows its
/// name, or two hard links would be one entry, and removing either would lose both.
pub(super) fn linux_identity(parent: Qid, name: &str, qid: Qid) -> Qid {
    if qid.is(Qid::DIR) {
        return Qid::new(Qid::DIR, (parent, name, qid.path));
    }
    Qid::new(qid.kind & (Qid::MESSAGE | Qid::STREAM | Qid::STATUS), (name, qid.path))
}
