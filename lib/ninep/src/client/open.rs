//! An open file on a server.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::connection::Reply;
use super::fid::{Fid, unexpected};
use crate::wire::{FCall, Message};
use crate::{ABANDON, Error, Handle, Qid, Result};

pub(super) struct Open {
    pub fid: Arc<Fid>,
    pub qid: Qid,
    pub iounit: u32,
    unread: tokio::sync::Mutex<Unread>,
}

/// What a stream has given up but no caller has had. A reply can cross the flush of its read, and the
/// server has then moved on.
#[derive(Default)]
struct Unread {
    reply: Option<Reply>,
    data: Bytes,
}

fn data(reply: Message) -> Result<Bytes> {
    match reply {
        Message::Rread { data } => Ok(data),
        reply => unexpected(reply),
    }
}

impl Open {
    pub async fn start(fid: Arc<Fid>, request: impl FnOnce(u32) -> Message) -> Result<Self> {
        let iounit = fid.connection.iounit();
        let mut open = Self { fid, qid: Qid::default(), iounit, unread: Default::default() };
        let (qid, iounit) = match open.fid.connection.call(request(open.fid.number)).await? {
            Message::Ropen { qid, iounit } | Message::Rcreate { qid, iounit } => (qid, iounit),
            Message::Linux(reply) => match *reply {
                FCall::RlOpen { qid, iounit } | FCall::RlCreate { qid, iounit } => (qid.into(), iounit),
                reply => return unexpected(reply.into()),
            },
            reply => return unexpected(reply),
        };
        open.qid = qid;
        open.iounit = if iounit == 0 { open.iounit } else { iounit.min(open.iounit) };
        Ok(open)
    }

    async fn read_stream(&self, request: Message, count: usize) -> Result<Bytes> {
        let connection = &self.fid.connection;
        let mut unread = self.unread.lock().await;
        if let Some(reply) = unread.reply.as_mut().filter(|reply| !reply.is_terminated())
            && let Ok(crossed) = reply.await
        {
            unread.data = data(crossed?)?;
        } else if unread.data.is_empty() {
            let (tag, reply) = connection.send(request)?;
            unread.data = data(connection.pending(tag, unread.reply.insert(reply)).answer().await?)?;
        }
        let count = count.min(unread.data.len());
        Ok(unread.data.split_to(count))
    }
}

#[async_trait]
impl Handle for Open {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        let count = count.min(self.iounit as usize);
        let request = Message::Tread { fid: self.fid.number, offset, count: count as u32 };
        if self.qid.is(Qid::STREAM) {
            return self.read_stream(request, count).await;
        }
        let data = data(self.fid.connection.call(request).await?)?;
        Ok(data.slice(..count.min(data.len())))
    }

    async fn write(&self, mut offset: u64, mut data: Bytes) -> Result<()> {
        loop {
            let piece = data.slice(..data.len().min(self.iounit as usize));
            let request = Message::Twrite { fid: self.fid.number, offset, data: piece };
            match self.fid.connection.call(request).await? {
                Message::Rwrite { count } if count as usize >= data.len() => return Ok(()),
                Message::Rwrite { count: 0 } => return Err(Error::failed("the server took no data")),
                Message::Rwrite { count } => {
                    data = data.split_off(count as usize);
                    offset = offset.saturating_add(count.into());
                }
                reply => return unexpected(reply),
            }
        }
    }

    async fn close(&self) -> Result<()> {
        self.fid.finish(|fid| Message::Tclunk { fid }).await
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if self.qid.is(Qid::MESSAGE) && !self.fid.is_gone() {
            let abandon = Message::Twrite { fid: self.fid.number, offset: ABANDON, data: Bytes::new() };
            self.fid.connection.send(abandon).ok();
        }
        self.fid.end(|fid| Message::Tclunk { fid });
    }
}
