//! The prompts that wait for a turn.

use std::fs;

use ninep::{Error, Result};
use session::{Event, Lane, Prompt};

use super::State;

const MAX_WAITING: usize = 1000;

impl State {
    /// Takes a place in the queue for a prompt that is about to be written.
    pub(in crate::live) fn reserve(&mut self) -> Result<()> {
        self.require_alive()?;
        if self.summary().waiting.len() + self.reserved >= MAX_WAITING {
            return Err(Error::new(libc::ENOSPC, format!("{MAX_WAITING} prompts are waiting already")));
        }
        self.reserved += 1;
        Ok(())
    }

    pub(in crate::live) fn unreserve(&mut self) {
        self.reserved -= 1;
    }

    /// Has a prompt that was not delivered wait for `go`, as soon as the journal takes it.
    pub(in crate::live) fn hold(&mut self, prompt: Prompt) -> Result<()> {
        self.undelivered.push_back(prompt);
        self.require_alive().and_then(|()| self.queue_undelivered())
    }

    pub(super) fn queue_undelivered(&mut self) -> Result<()> {
        while let Some(prompt) = self.undelivered.front().cloned() {
            let draft = prompt.draft.as_ref().map(|name| self.draft_path(name));
            self.record(&Event::Queued(Prompt { lane: Some(Lane::Queue), held: true, ..prompt }))?;
            self.undelivered.pop_front();
            draft.map(fs::remove_file);
            self.record(&Event::notice(format!(
                "a prompt was written but never delivered, and may not be whole. It is in the queue; {} to run it",
                text::advice::ctl("go")
            )))?;
        }
        Ok(())
    }

    /// Has every waiting prompt wait for `go`.
    pub(super) fn shelve(&mut self) -> Result<()> {
        if self.summary().waiting.iter().any(|prompt| !prompt.held) {
            self.record(&Event::Shelved { held: true })?;
            let go = text::advice::ctl("go");
            self.record(&Event::notice(format!("the waiting prompts are in the queue; {go} to run them")))?;
        }
        Ok(())
    }

    pub(in crate::live) fn dequeue(&mut self) -> Result<Option<Prompt>> {
        let Some(oldest) = self.summary().waiting.iter().find(|prompt| prompt.lane == Lane::Queue) else {
            return Ok(None);
        };
        let prompt = self.waiting_prompt(oldest)?;
        self.record(&Event::Dequeued).map(|()| Some(prompt))
    }
}
