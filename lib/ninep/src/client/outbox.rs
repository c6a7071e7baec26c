//! Requests on their way out.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::thread::{self, ThreadId};

use bytes::BytesMut;
use tokio::io::AsyncWrite;
use tokio_util::io::poll_write_buf;

use crate::wire::Message;

pub(super) struct Outbox {
    output: Box<dyn AsyncWrite + Send + Unpin>,
    unsent: BytesMut,
    /// Of the task that calls [`Outbox::poll_end`].
    carrier: Waker,
    /// The thread on which that task runs.
    thread: ThreadId,
    closed: bool,
}

impl Outbox {
    pub fn new(output: Box<dyn AsyncWrite + Send + Unpin>) -> Self {
        let (carrier, thread) = (Waker::noop().clone(), thread::current().id());
        Self { output, unsent: BytesMut::new(), carrier, thread, closed: false }
    }

    /// On its own thread, the carrier sends all requests that are made together in one write. Another
    /// thread sends its own, which is quicker than waking the carrier's.
    pub fn post(&mut self, tag: u16, request: &Message) {
        request.encode(tag, &mut self.unsent);
        let carrier = self.carrier.clone();
        let is_sent = thread::current().id() != self.thread
            && matches!(self.poll_sent(&mut Context::from_waker(&carrier)), Poll::Ready(Ok(())));
        if !is_sent {
            carrier.wake();
        }
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.carrier.wake_by_ref();
    }

    /// Sends what is posted, until it is closed and empty or the transport fails.
    pub fn poll_end(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        self.carrier.clone_from(context.waker());
        ready!(self.poll_sent(context))?;
        if self.closed { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn poll_sent(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            if ready!(poll_write_buf(Pin::new(&mut self.output), context, &mut self.unsent))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
        }
        Pin::new(&mut self.output).poll_flush(context)
    }
}
