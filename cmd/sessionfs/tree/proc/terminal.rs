//! The files of `proc/N/` through which a job's terminal is used. None of them stores what is typed.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hook::Hook;
use ninep::{Cursor, Error, Flow, Handle, Opened, Result};
use parking_lot::Mutex;
use rights::Rights;
use screen::Drawn;
use tokio::sync::OwnedSemaphorePermit;

use super::Proc;
use crate::live::{Console, WINDOW};
use crate::runner::exchange::Exchange;

/// The most bytes of output that one read of `exchange` gives.
const MAX_ANSWER: usize = 256 << 10;

impl Proc {
    pub(super) fn console(&self) -> Arc<Console> {
        self.dir.session.console(self.number)
    }

    /// Fails unless the caller may use the terminal now.
    pub(super) fn require_terminal(&self) -> Result<()> {
        self.dir.require_control("control")?;
        let console = self.console();
        let terminal = console.keyboard()?;
        self.dir.caller.agent.as_ref().map_or(Ok(()), |agent| terminal.admit_agent(&agent.setup().rights))
    }

    /// Fails if the caller is an agent whose calls are checked, since no rule or hook sees what is written to a file.
    fn require_unchecked(&self) -> Result<()> {
        let is_checked = |rights: &Rights| {
            rights.examines_calls() || rights.restrictions().guards.contains_key(&Hook::PreTool)
        };
        if self.dir.caller.agent.as_ref().is_some_and(|agent| is_checked(&agent.setup().rights)) {
            return Err(Error::denied(
                "the user's rules or hooks must see what you type, so call shell_input as a function",
            ));
        }
        Ok(())
    }
}

/// The query is a line with the most seconds to wait, which may be empty, and then the text to type.
pub async fn exchange(proc: Arc<Proc>, query: String) -> Result<String> {
    let (seconds, text) = query.split_once('\n').unwrap_or((&query, ""));
    let seconds = Some(seconds.trim()).filter(|seconds| !seconds.is_empty()).map(str::parse).transpose();
    let seconds =
        seconds.map_err(|_| Error::invalid("the first line is the seconds to wait, or is empty"))?;
    if !text.is_empty() {
        proc.require_unchecked()?;
    }
    let setup = proc.dir.caller.agent.as_ref().map(|agent| agent.setup());
    let rights = setup.as_ref().map(|setup| &setup.rights);
    let exchange = Exchange { number: proc.number, text, seconds, rights, limit: MAX_ANSWER };
    Ok(exchange.make(&proc.dir.session).await?.text(proc.number))
}

/// An open of `in`.
pub struct Typing(Arc<Proc>);

impl Typing {
    pub fn open(proc: Arc<Proc>) -> Opened {
        Box::new(Self(proc))
    }
}

#[async_trait]
impl Handle for Typing {
    async fn write(&self, _offset: u64, text: Bytes) -> Result<()> {
        self.0.require_terminal()?;
        self.0.require_unchecked()?;
        self.0.console().keyboard()?.press(&screen::with_enter(&text)).await
    }
}

/// An open of `tty`. From its first read or write until it is closed, agents cannot type.
pub struct Takeover {
    console: Arc<Console>,
    display: Cursor,
    permit: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Takeover {
    pub fn open(proc: Arc<Proc>) -> Opened {
        let console = proc.console();
        Box::new(Self { display: Cursor::new(drawings(console.clone())), console, permit: Mutex::default() })
    }

    fn take(&self) -> Result<()> {
        let mut held = self.permit.lock();
        if held.is_none() {
            let permit = self.console.keyboard()?.takeover.clone().try_acquire_owned();
            *held = Some(permit.map_err(|_| Error::busy("someone else has taken over this terminal"))?);
        }
        Ok(())
    }
}

#[async_trait]
impl Handle for Takeover {
    async fn read(&self, offset: u64, count: usize) -> Result<Bytes> {
        self.take()?;
        self.display.read(offset, count).await
    }

    async fn write(&self, _offset: u64, keys: Bytes) -> Result<()> {
        self.take()?;
        self.console.keyboard()?.press(&keys).await
    }

    async fn close(&self) -> Result<()> {
        let permit = self.permit.lock().take();
        if permit.is_some() {
            // This fails only if the job has ended.
            self.console.resize(WINDOW).await.ok();
        }
        Ok(())
    }
}

/// Returns the control codes that draw the screen and then each change of it, until the job ends.
fn drawings(console: Arc<Console>) -> Flow {
    let mut changes = console.changes.subscribe();
    changes.mark_changed();
    let start = (console, changes, Drawn::default(), false);
    let drawings = stream::unfold(start, |(console, mut changes, mut drawn, was_last)| async move {
        if was_last {
            return None;
        }
        changes.changed().await.ok()?;
        let is_last = console.has_ended();
        let codes = console.terminal.as_ref()?.screen.lock().draw(&mut drawn);
        Some((Ok(codes.into()), (console, changes, drawn, is_last)))
    });
    drawings.boxed()
}
