//! The server's side of a connection: many requests in flight, flush, and cleanup when it ends.

mod classic;
mod fids;
mod linux;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::FramedRead;

use crate::wire::{self, Dialect, Message};
use crate::{Error, NodeRef, Result};
use fids::Fids;

/// Gives the root of the tree as the named user sees it. An attach name is a path from there.
pub type Attach = Arc<dyn Fn(&str) -> Result<NodeRef> + Send + Sync>;

/// The smallest message size in which any directory entry fits.
const MIN_MSIZE: u32 = 512;
/// The most requests in flight on a connection. A clunk or a remove is taken even so, or its fid would leak.
const MAX_REQUESTS: usize = 1 << 15;
/// Replies that are ready together go in one write, up to about this many bytes.
const BATCH: usize = 16 << 10;

fn ends_fid(request: &Message) -> bool {
    matches!(request, Message::Tclunk { .. } | Message::Tremove { .. })
}

fn refusal(dialect: Dialect, error: &Error, room: u32) -> Message {
    match dialect {
        Dialect::Classic => Message::Rerror { text: error.phrase().into() },
        Dialect::Detailed => classic::refusal(error, room),
        Dialect::Linux => linux::refusal(error),
    }
}

/// Serves one connection until it ends, then abandons its requests and open files.
///
/// Requests start in the order they came, and all run within this future. So a flush, which drops
/// one, cannot race with its reply.
pub async fn serve(
    attach: Attach,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut frames = FramedRead::new(input, wire::frames());
    let mut fids = Arc::new(Fids::new(attach.clone(), wire::MSIZE));
    let mut dialect = Dialect::Classic;
    let mut running = FuturesUnordered::new();
    let mut tags = HashMap::<u16, AbortHandle>::new();
    let mut out = BytesMut::new();
    loop {
        let (tag, reply) = tokio::select! {
            biased;
            Some(finished) = running.next() => {
                let Ok((tag, reply)) = finished else { continue };
                tags.remove(&tag);
                (tag, reply)
            }
            frame = frames.next() => {
                let Some(frame) = frame else { return send(&mut output, &mut out).await };
                match Message::decode(frame?.freeze())? {
                    (tag, Ok(Message::Tversion { msize, version })) => {
                        running.clear();
                        tags.clear();
                        let msize = msize.clamp(MIN_MSIZE, wire::MSIZE);
                        fids = Arc::new(Fids::new(attach.clone(), msize));
                        let offered = Dialect::offered(&version);
                        dialect = offered.unwrap_or(Dialect::Classic);
                        let version = offered.map_or("unknown", Dialect::version);
                        (tag, Ok(Message::Rversion { msize, version: version.into() }))
                    }
                    (tag, Ok(Message::Tflush { oldtag })) => {
                        tags.remove(&oldtag).inspect(|request| request.abort());
                        (tag, Ok(Message::Rflush {}))
                    }
                    (tag, Ok(_)) if tags.contains_key(&tag) => (tag, Err(Error::invalid("tag in use"))),
                    (tag, Ok(request)) if tags.len() >= MAX_REQUESTS && !ends_fid(&request) => {
                        (tag, Err(Error::new(libc::EMFILE, format!("{MAX_REQUESTS} requests are in flight"))))
                    }
                    (tag, Ok(request)) => {
                        let answer = match dialect {
                            Dialect::Classic | Dialect::Detailed => classic::answer(fids.clone(), request).left_future(),
                            // Boxed, so that its size is no cost to the other.
                            Dialect::Linux => Box::pin(linux::answer(fids.clone(), request)).right_future(),
                        };
                        let answer = answer.map(move |reply| (tag, reply));
                        let (answer, handle) = abortable(answer);
                        tags.insert(tag, handle);
                        running.push(answer);
                        continue;
                    }
                    (tag, Err(malformed)) => (tag, Err(malformed)),
                }
            }
            () = std::future::ready(()), if !out.is_empty() => {
                send(&mut output, &mut out).await?;
                continue;
            }
        };
        reply.unwrap_or_else(|error| refusal(dialect, &error, fids.iounit)).encode(tag, &mut out);
        if out.len() >= BATCH {
            send(&mut output, &mut out).await?;
        }
    }
}

/// Answers a connection's Tversion with `error`, in the dialect that it offers.
pub async fn refuse(
    error: &Error,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let Some(frame) = FramedRead::new(input, wire::frames()).next().await else { return Ok(()) };
    let (tag, Ok(Message::Tversion { version, .. })) = Message::decode(frame?.freeze())? else {
        return Ok(());
    };
    let dialect = Dialect::offered(&version).unwrap_or(Dialect::Classic);
    let mut out = BytesMut::new();
    refusal(dialect, error, MIN_MSIZE - wire::IOHDRSZ).encode(tag, &mut out);
    send(&mut output, &mut out).await
}

async fn send(output: &mut (impl AsyncWrite + Unpin), replies: &mut BytesMut) -> io::Result<()> {
    output.write_all_buf(replies).await?;
    output.flush().await
}
