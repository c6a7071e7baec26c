//! What a session's commands print, for those who watch while they run. None of it is stored here.

use std::collections::VecDeque;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use ninep::Flow;
use tokio::sync::mpsc;

/// How many bytes a reader that comes late is given.
const RECENT: usize = 64 << 10;
/// How many pieces wait for a reader that lags.
const LAG: usize = 256;

/// Dropping it ends every reader's flow.
#[derive(Default)]
pub struct Output {
    /// The end of what the running command has printed, and the length of the rest.
    recent: VecDeque<u8>,
    earlier: usize,
    readers: Vec<mpsc::Sender<Bytes>>,
}

impl Output {
    pub fn follow(&mut self) -> Flow {
        let (sender, mut receiver) = mpsc::channel(LAG);
        self.readers.retain(|reader| !reader.is_closed());
        self.readers.push(sender);
        let gap =
            if self.earlier > 0 { format!("[{} earlier bytes]\n", self.earlier) } else { String::new() };
        let start = Bytes::from_iter(gap.bytes().chain(self.recent.iter().copied()));
        stream::iter([start])
            .chain(stream::poll_fn(move |context| receiver.poll_recv(context)))
            .map(Ok)
            .boxed()
    }

    pub fn push(&mut self, data: &[u8]) {
        self.recent.extend(data);
        self.earlier += self.recent.drain(..self.recent.len().saturating_sub(RECENT)).len();
        for reader in &self.readers {
            // The last free place is for saying that what follows is lost.
            let piece = if reader.capacity() > 1 { data } else { b"\n[read too slowly; some is left out]\n" };
            reader.try_send(Bytes::copy_from_slice(piece)).ok();
        }
    }

    pub fn end_command(&mut self) {
        self.recent = VecDeque::new();
        self.earlier = 0;
    }
}
