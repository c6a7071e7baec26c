//! Files whose reads block or consume.

use async_trait::async_trait;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::stream::{self, BoxStream, Fuse};
use futures_util::{FutureExt, StreamExt, TryFutureExt};

use crate::{Error, Handle, Result};

/// A file's content, as it comes.
pub type Flow = BoxStream<'static, Result<Bytes>>;

/// A flow of one piece, which is not made until it is read.
pub fn once<T: Into<Bytes> + 'static>(piece: impl Future<Output = Result<T>> + Send + 'static) -> Flow {
    stream::once(piece.map_ok(Into::into)).boxed()
}

/// One open's place in a flow. The flow lives here and not in the read, so a flushed read loses nothing.
pub struct Cursor(tokio::sync::Mutex<Place>);

struct Place {
    flow: Fuse<Flow>,
    rest: Bytes,
    fault: Option<Error>,
}

impl Cursor {
    pub fn new(flow: Flow) -> Self {
        Self(Place { flow: flow.fuse(), rest: Bytes::new(), fault: None }.into())
    }
}

#[async_trait]
impl Handle for Cursor {
    /// Waits for one piece, then adds whatever else is ready.
    async fn read(&self, _offset: u64, count: usize) -> Result<Bytes> {
        let place = &mut *self.0.lock().await;
        let mut out = BytesMut::new();
        while out.len() < count && place.fault.is_none() {
            if place.rest.has_remaining() {
                out.put((&mut place.rest).take(count - out.len()));
                continue;
            }
            let next = if out.is_empty() {
                place.flow.next().await
            } else {
                place.flow.next().now_or_never().flatten()
            };
            match next {
                Some(Ok(piece)) => place.rest = piece,
                Some(Err(fault)) => place.fault = Some(fault),
                None => break,
            }
        }
        place.fault.take_if(|_| out.is_empty()).map_or(Ok(out.freeze()), Err)
    }
}
