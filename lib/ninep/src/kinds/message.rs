//! The kinds that act on what is written: control at each write, message at the close.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Call;
use crate::{ABANDON, Error, Handle, Result};

/// Adds to what has been written. Going past `limit` drops all of it.
pub(super) fn append(written: &mut Vec<u8>, data: &[u8], limit: usize) -> Result<()> {
    if written.len() + data.len() > limit {
        *written = Vec::new();
        return Err(Error::too_large(format!("the limit is {limit} bytes")));
    }
    written.extend_from_slice(data);
    Ok(())
}

/// Hands each write's commands, without blank lines and comments, to a function that runs all or none.
pub(crate) struct Control(pub Call<String, ()>);

#[async_trait]
impl Handle for Control {
    async fn write(&self, _offset: u64, data: Bytes) -> Result<()> {
        let text = text::typed(&data);
        let commands: Vec<&str> = text::lines(&text).map(|(_, line)| line).collect();
        if commands.is_empty() { Ok(()) } else { self.0(commands.join("\n")).await }
    }
}

/// Acts at the first write of an open, whatever that holds.
pub(crate) struct Trigger(pub Mutex<Option<Call<(), ()>>>);

#[async_trait]
impl Handle for Trigger {
    async fn write(&self, _offset: u64, data: Bytes) -> Result<()> {
        let Some(act) = self.0.lock().take_if(|_| !data.is_empty()) else { return Ok(()) };
        act(()).await
    }
}

pub(crate) struct Message {
    deliver: Call<String, ()>,
    limit: usize,
    gate: Gate,
    draft: Mutex<Option<(Vec<u8>, Mark)>>,
}

impl Message {
    pub fn new(deliver: Call<String, ()>, limit: usize, gate: Gate) -> Self {
        Self { deliver, limit, gate, draft: Mutex::default() }
    }
}

#[async_trait]
impl Handle for Message {
    async fn write(&self, offset: u64, data: Bytes) -> Result<()> {
        let mut draft = self.draft.lock();
        let earlier = draft.take().filter(|_| offset != ABANDON);
        if earlier.is_some() || !data.is_empty() {
            let mark = self.gate.mark();
            let mut written = earlier.map(|(written, _)| written).unwrap_or_default();
            append(&mut written, &data, self.limit)?;
            *draft = Some((written, mark));
        }
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        let Some((written, _mark)) = self.draft.lock().take() else { return Ok(()) };
        let text = text::typed(&written);
        let text = text.trim_start_matches('\n').trim_end();
        if text.is_empty() { Ok(()) } else { (self.deliver)(text.to_owned()).await }
    }
}

/// Lets reads wait for messages that are written but not yet closed.
///
/// FUSE reports a close only after the writer has moved on, so without this `echo hi > prompt; cat state`
/// would race. A writer that keeps its file open delays others only briefly after each write.
#[derive(Clone, Default)]
pub struct Gate {
    own: watch::Sender<Drafts>,
    outer: Option<watch::Sender<Drafts>>,
}

#[derive(Clone, Copy, Default)]
struct Drafts {
    open: usize,
    awaited_until: Option<Instant>,
}

struct Mark(Gate);

impl Gate {
    const PATIENCE: Duration = Duration::from_secs(1);

    /// A gate for a directory inside this one's. Its messages hold back this gate's reads too.
    pub fn inner(&self) -> Self {
        Self { own: Default::default(), outer: Some(self.own.clone()) }
    }

    fn update(&self, change: impl Fn(&mut Drafts)) {
        self.outer.iter().chain([&self.own]).for_each(|drafts| drafts.send_modify(&change));
    }

    fn mark(&self) -> Mark {
        let awaited_until = Some(Instant::now() + Self::PATIENCE);
        self.update(|drafts| *drafts = Drafts { open: drafts.open + 1, awaited_until });
        Mark(self.clone())
    }

    pub async fn settle(&self) {
        let drafts = *self.own.borrow();
        if let Drafts { open: 1.., awaited_until: Some(deadline) } = drafts {
            let mut changes = self.own.subscribe();
            tokio::time::timeout_at(deadline, changes.wait_for(|drafts| drafts.open == 0)).await.ok();
        }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.0.update(|drafts| drafts.open -= 1);
    }
}
