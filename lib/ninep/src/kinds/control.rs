//! The kinds that act within a write.

use bytes::Bytes;
use parking_lot::Mutex;

use super::gate::{Gate, Mark};
use super::written::{Call, LIMIT, append};
use crate::Result;
use crate::wire::fills_buffer;

/// Joins the writes into which a buffer has cut a line.
///
/// Only a write's error reaches a shell, so commands run within theirs, even with no newline. One that
/// fills a buffer in mid-line is the exception: it waits for the rest, or for the close.
pub struct WholeLines {
    gate: Gate,
    held: Mutex<Option<(Vec<u8>, Mark)>>,
}

impl WholeLines {
    pub fn new(gate: Gate) -> Self {
        Self { gate, held: Mutex::default() }
    }

    /// The text that `data` completes, if it does.
    pub fn push(&self, data: &[u8]) -> Result<Option<String>> {
        if data.is_empty() {
            return Ok(None);
        }
        let mut held = self.held.lock();
        let mut written = held.take().map(|(written, _)| written).unwrap_or_default();
        append(&mut written, data, LIMIT)?;
        if !data.ends_with(b"\n") && fills_buffer(data.len()) {
            *held = Some((written, self.gate.mark()));
            return Ok(None);
        }
        Ok(Some(text::typed(&written)))
    }

    /// Hands what is still held to `act`. Reads wait until that is done.
    pub async fn finish<F: Future<Output = Result<()>>>(&self, act: impl FnOnce(String) -> F) -> Result<()> {
        let Some((written, _mark)) = self.held.lock().take() else { return Ok(()) };
        act(text::typed(&written)).await
    }
}

/// Hands each write's commands, without blank lines and comments, to a function that runs all or none.
pub(crate) struct Control {
    pub run: Call<String, ()>,
    pub lines: WholeLines,
}

impl Control {
    pub async fn write(&self, data: Bytes) -> Result<()> {
        let Some(text) = self.lines.push(&data)? else { return Ok(()) };
        self.obey(text).await
    }

    pub async fn close(&self) -> Result<()> {
        self.lines.finish(|text| self.obey(text)).await
    }

    async fn obey(&self, text: String) -> Result<()> {
        let commands: Vec<&str> = text::lines(&text).map(|(_, line)| line).collect();
        if commands.is_empty() { Ok(()) } else { (self.run)(commands.join("\n")).await }
    }
}

/// Acts at the first write of an open, whatever that holds.
pub(crate) struct Trigger(pub Mutex<Option<Call<(), ()>>>);

impl Trigger {
    pub async fn write(&self, data: Bytes) -> Result<()> {
        let Some(act) = self.0.lock().take_if(|_| !data.is_empty()) else { return Ok(()) };
        act(()).await
    }
}
