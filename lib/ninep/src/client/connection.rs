//! One connection: tags, replies, and a flush for every call that is given up.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Poll;

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::io::AsyncRead;
use tokio::sync::oneshot;
use tokio_util::codec::FramedRead;

use super::outbox::Outbox;
use crate::wire::{self, Dialect, FCall, IOHDRSZ, MSIZE, Message, NOTAG};
use crate::{Error, Result, Transport};

pub(super) struct Connection {
    name: String,
    calls: Arc<Mutex<Calls>>,
    pub dialect: Dialect,
    iounit: u32,
    next_fid: AtomicU32,
}

#[derive(Default)]
struct Calls {
    waiting: HashMap<u16, Waiting>,
    next_tag: u16,
    /// None once the connection is dead.
    outbox: Option<Outbox>,
}

#[derive(Default)]
struct Waiting {
    caller: Option<oneshot::Sender<Result<Message>>>,
    /// The tag stays taken until the flush is answered, even if the call is answered first.
    flushed: bool,
    /// For a flush, the tag that its answer frees.
    frees: Option<u16>,
}

/// The reply to a call. It is closed without one if a flush came first, or the connection died.
pub(super) type Reply = oneshot::Receiver<Result<Message>>;

/// Flushes a call when dropped, unless the call has been answered.
pub(super) struct Pending<'a> {
    connection: &'a Connection,
    tag: u16,
    reply: &'a mut Reply,
}

impl Connection {
    pub async fn start(name: &str, (input, output): Transport) -> Result<Arc<Self>> {
        let calls = Arc::new(Mutex::new(Calls { outbox: Some(Outbox::new(output)), ..Calls::default() }));
        tokio::spawn(carry(input, calls.clone()));
        let name = name.to_owned();
        let next_fid = 0.into();
        let mut connection = Self { name, calls, dialect: Dialect::Classic, iounit: 0, next_fid };
        // Linux's comes last: its errors have no words, and its listings no attributes.
        for offered in [Dialect::Detailed, Dialect::Classic, Dialect::Linux] {
            let offer = Message::Tversion { msize: MSIZE, version: offered.version().into() };
            match connection.call(offer).await {
                Ok(Message::Rversion { msize, version }) if msize > IOHDRSZ => {
                    let mut taken = [offered, Dialect::Classic].into_iter();
                    let Some(dialect) = taken.find(|dialect| dialect.version() == version) else { continue };
                    connection.dialect = dialect;
                    connection.iounit = msize.min(MSIZE) - IOHDRSZ;
                    return Ok(Arc::new(connection));
                }
                Err(error) if error.errno == libc::EMFILE => return Err(error.about(&connection.name)),
                _ => {}
            }
        }
        if !connection.is_alive() {
            return Err(connection.lost());
        }
        Err(Error::failed(format!("{} speaks neither 9P2000 nor 9P2000.L", connection.name)))
    }

    pub fn is_alive(&self) -> bool {
        self.calls.lock().outbox.is_some()
    }

    pub fn iounit(&self) -> u32 {
        self.iounit
    }

    /// Numbers are not reused, so the clunk of a fid that a flushed walk may or may not have made
    /// hits nothing else.
    pub fn new_fid(&self) -> u32 {
        self.next_fid.fetch_add(1, Relaxed) % wire::NOFID
    }

    pub async fn call(&self, request: Message) -> Result<Message> {
        let (tag, mut reply) = self.send(request)?;
        self.pending(tag, &mut reply).answer().await
    }

    /// Sends a request. It is never flushed unless it is made [`Pending`].
    pub fn send(&self, request: Message) -> Result<(u16, Reply)> {
        let (caller, reply) = oneshot::channel();
        let waiting = Waiting { caller: Some(caller), ..Waiting::default() };
        Ok((self.enter(&mut self.calls.lock(), request, waiting)?, reply))
    }

    pub fn pending<'a>(&'a self, tag: u16, reply: &'a mut Reply) -> Pending<'a> {
        Pending { connection: self, tag, reply }
    }

    fn enter(&self, calls: &mut Calls, request: Message, waiting: Waiting) -> Result<u16> {
        let outbox = calls.outbox.as_mut().ok_or_else(|| self.lost())?;
        let mut tags = (calls.next_tag..NOTAG).chain(0..calls.next_tag);
        let tag = match request {
            Message::Tversion { .. } => NOTAG,
            _ => (tags.find(|tag| !calls.waiting.contains_key(tag)))
                .ok_or_else(|| Error::new(libc::EMFILE, "requests in flight"))?,
        };
        calls.next_tag = tag.wrapping_add(1);
        calls.waiting.insert(tag, waiting);
        outbox.post(tag, &request);
        Ok(tag)
    }

    pub fn lost(&self) -> Error {
        Error::new(libc::ENOTCONN, format!("lost the connection to {}", self.name))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.calls.lock().outbox.as_mut().map(Outbox::close);
    }
}

impl Pending<'_> {
    pub async fn answer(self) -> Result<Message> {
        (&mut *self.reply).await.unwrap_or_else(|_| Err(self.connection.lost()))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut calls = self.connection.calls.lock();
        // Once a reply is in, the tag may already be another call's.
        let unanswered = self.reply.is_empty() && !self.reply.is_terminated() && self.tag != NOTAG;
        if let Some(call) = calls.waiting.get_mut(&self.tag).filter(|_| unanswered) {
            call.flushed = true;
            let flush = Waiting { frees: Some(self.tag), ..Waiting::default() };
            self.connection.enter(&mut calls, Message::Tflush { oldtag: self.tag }, flush).ok();
        }
    }
}

impl Calls {
    fn deliver(&mut self, tag: u16, reply: Result<Message>) {
        let Some(call) = self.waiting.get_mut(&tag) else { return };
        let reply = match reply {
            Ok(Message::Rerror { text }) => Err(Error::parse(&text)),
            Ok(Message::Linux(reply)) => match *reply {
                FCall::RlError { ecode: errno @ 1..512 } => Err(Error::new(errno as i32, "")),
                // FUSE would refuse to pass this number on.
                FCall::RlError { ecode } => Err(Error::failed(format!("the server gave error {ecode}"))),
                _ => Ok(Message::Linux(reply)),
            },
            other => other,
        };
        call.caller.take().map(|caller| caller.send(reply));
        if !call.flushed {
            let frees = self.waiting.remove(&tag).and_then(|call| call.frees);
            frees.map(|tag| self.waiting.remove(&tag));
        }
    }
}

/// Moves messages both ways until the transport fails or the [`Connection`] is dropped.
async fn carry(input: impl AsyncRead + Unpin, calls: Arc<Mutex<Calls>>) {
    let sending = poll_fn(|context| {
        calls.lock().outbox.as_mut().map_or(Poll::Ready(Ok(())), |outbox| outbox.poll_end(context))
    });
    let receiving = async {
        let mut frames = FramedRead::new(input, wire::frames());
        while let Some(frame) = frames.next().await {
            let (tag, reply) = Message::decode(frame?.freeze())?;
            calls.lock().deliver(tag, reply);
        }
        std::io::Result::Ok(())
    };
    tokio::select! {
        biased;
        _ = sending => {}
        _ = receiving => {}
    }
    *calls.lock() = Calls::default();
}
