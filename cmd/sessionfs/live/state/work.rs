//! How turns and compactions begin and end. Each method returns the work that it has begun, which the caller must hand
//! to the runner.

use std::fs;

use ninep::Result;
use session::{Event, Lane, Outcome, Prompt};
use tokio_util::sync::CancellationToken;

use super::{Chore, INBOX, MAX_HOPS, State, unwritable};
use crate::live::activity::{Activity, Step, Work};
use crate::live::wake;

impl State {
    /// Starts a turn with `prompt`, or has it wait in `lane`.
    pub(in crate::live) fn submit(&mut self, mut prompt: Prompt, lane: Lane) -> Result<Option<Work>> {
        self.require_alive()?;
        if lane != Lane::Peer {
            let files = fs::read_dir(self.journal.dir().join(INBOX)).into_iter().flatten().flatten();
            prompt.files = files.filter_map(|file| file.file_name().into_string().ok()).collect();
        }
        if self.is_working() || lane == Lane::Queue {
            return self.record(&Event::Queued(Prompt { lane: Some(lane), ..prompt })).map(|()| None);
        }
        // Through the mount nobody hears of a failure, and `reply` must not give the answer before.
        self.begin(Work::Turn, Some(prompt)).map(Some).inspect_err(|error| self.fault = Some(error.clone()))
    }

    /// Lets held prompts run. If idle, goes on with a turn that a limit ended, or else starts on the queue.
    pub(in crate::live) fn go(&mut self) -> Result<Option<Work>> {
        if !self.is_working() {
            self.repair()?;
        }
        if self.summary().waiting.iter().any(|prompt| prompt.held) {
            self.record(&Event::Released)?;
        }
        let next = match self.last_end()? {
            _ if self.is_working() => None,
            Some((Outcome::Limited, _)) => Some(Prompt {
                text: "Go on. You may call tools again.".into(),
                hops: self.summary().hops,
                ..Prompt::default()
            }),
            _ => self.next_prompt(&[Lane::Queue])?,
        };
        next.map(|prompt| self.begin(Work::Turn, Some(prompt))).transpose()
    }

    /// Does `chore` now, or else once the work in progress is over.
    pub(in crate::live) fn soon(&mut self, chore: Chore) -> Result<Option<Work>> {
        match chore {
            _ if self.is_working() => {
                self.chores.retain(|asked| *asked != chore);
                self.chores.push_back(chore);
                Ok(None)
            }
            Chore::Clear => self.repair().and_then(|()| self.record(&Event::Cleared)).map(|()| None),
            Chore::Compact(focus) => {
                self.begin(Work::Compact, None).inspect(|_| self.focus = focus).map(Some)
            }
        }
    }

    /// A turn's prompt is in the journal when this returns.
    pub(in crate::live) fn begin(&mut self, work: Work, prompt: Option<Prompt>) -> Result<Work> {
        self.require_alive()?;
        self.require_idle()?;
        self.repair()?;
        if let Some(prompt) = prompt {
            self.is_muted = false;
            // Not through `record`, which would put the files to rest just before the turn needs them.
            self.journal.append(&Event::Prompt(Prompt { unchecked: true, ..prompt })).map_err(unwritable)?;
        }
        self.stop = CancellationToken::new();
        self.may_take_queue = false;
        self.step(Step::Begin(work)).map(|()| work)
    }

    /// Ends the work in progress, which if it was a turn had this outcome, and takes up what waits.
    pub(in crate::live) fn finish(&mut self, ended: Result<Option<Outcome>>) -> Result<Option<Work>> {
        let next = ended.and_then(|outcome| self.take_next(outcome));
        self.fault = next.clone().err();
        let work = next.clone().unwrap_or(None);
        if work.is_none() {
            self.chores.clear();
        }
        self.step(Step::Finish(work)).and(next)
    }

    fn take_next(&mut self, outcome: Option<Outcome>) -> Result<Option<Work>> {
        if self.stop.is_cancelled() {
            return self.shelve().map(|()| None);
        }
        self.may_take_queue = outcome.map_or(self.may_take_queue, |outcome| outcome == Outcome::Done);
        while let Some(chore) = self.chores.pop_front() {
            match chore {
                Chore::Clear => self.record(&Event::Cleared)?,
                Chore::Compact(focus) => {
                    self.focus = focus;
                    return Ok(Some(Work::Compact));
                }
            }
        }
        let lanes = [Lane::Steer, Lane::Peer, Lane::Queue];
        let prompt = match self.next_prompt(&lanes[..if self.may_take_queue { 3 } else { 2 }])? {
            None => self.take_wake()?,
            waiting => waiting,
        };
        let Some(prompt) = prompt else { return Ok(None) };
        self.is_muted = false;
        self.record(&Event::Prompt(prompt)).map(|()| Some(Work::Turn))
    }

    /// Returns the prompt that tells the model of the jobs that have ended, if they are to wake it.
    pub(super) fn take_wake(&mut self) -> Result<Option<Prompt>> {
        let is_due = std::mem::take(&mut self.is_wake_due) && !self.is_muted && !self.is_doomed;
        if !is_due || matches!(self.last_end()?, Some((Outcome::Limited, _))) {
            return Ok(None);
        }
        let prompt = wake::prompt(&self.journal)?;
        if prompt.as_ref().is_some_and(|prompt| prompt.hops > MAX_HOPS) {
            let cause = format!(
                "the model is not woken, as it has been prompted {MAX_HOPS} times with no person among them"
            );
            return self.record(&Event::notice(cause)).map(|()| None);
        }
        Ok(prompt)
    }

    /// Asks the work in progress to end. Stopping a person's own command says nothing about the model's jobs.
    pub(in crate::live) fn interrupt(&mut self) {
        self.is_muted |= !matches!(self.activity, Activity::Running(_));
        self.stop.cancel();
    }
}
