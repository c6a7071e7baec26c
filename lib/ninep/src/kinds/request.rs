//! Write a query, read the answer.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::stream::{Cursor, Flow, once};
use super::written::{Call, append};
use crate::{Empty, Handle, Result};

pub(crate) struct Request {
    run: Call<String, Flow>,
    limit: usize,
    exchange: Mutex<Exchange>,
}

#[derive(Default)]
struct Exchange {
    query: Vec<u8>,
    answer: Option<Arc<dyn Handle>>,
    /// plan9port's `9p rdwr` reads before it writes, and only once a query, so it gets whole answers.
    read_first: bool,
}

impl Request {
    pub fn new(run: Call<String, Flow>, limit: usize) -> Self {
        Self { run, limit, exchange: Mutex::default() }
    }

    /// Starts the query that has been written, if there is one.
    fn answer(&self) -> Arc<dyn Handle> {
        let mut exchange = self.exchange.lock();
        if !exchange.query.is_empty() {
            let query = text::typed(&std::mem::take(&mut exchange.query));
            let mut flow = (self.run)(query).try_flatten_stream().boxed();
            if exchange.read_first {
                flow = once(flow.try_collect().map_ok(|pieces: Vec<Bytes>| pieces.concat()));
            }
            exchange.answer = Some(Arc::new(Cursor::new(flow)));
        }
        exchange.read_first |= exchange.answer.is_none();
        exchange.answer.clone().unwrap_or_else(|| Arc::new(Empty))
    }
}

#[async_trait]
impl Handle for Request {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        self.answer().read(offset, count).await
    }

    async fn write(&self, _offset: u64, data: Bytes) -> Result<()> {
        append(&mut self.exchange.lock().query, &data, self.limit)
    }
}
