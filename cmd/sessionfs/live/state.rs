//! The one owner of a session's live state.
//!
//! It holds the journal and all that is true only while sessionfs runs. Only its methods change either, so
//! what is recorded, what `state` says and who is woken cannot come apart. Nothing here waits.

mod queue;
mod work;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use ninep::{Error, Result};
use session::{Answer, Count, Event, Journal, Lane, Outcome, Point, Proc, Prompt, Summary, Waiting};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::activity::{self, Activity, Step, Work};
use super::output::Output;
use super::watchers::Watchers;

/// The exit code of a command that was killed or lost.
pub const KILLED: i32 = 137;
/// The directory of the files that go with the next prompt.
pub const INBOX: &str = "in";
/// The directory of a person's drafts, and the stored `plan` in it.
pub const DRAFTS: &str = "desk";
pub const PLAN_FILE: &str = "desk/plan";
/// How many times agents and jobs may prompt in a row, with no person among them.
pub const MAX_HOPS: u32 = 20;
/// With less than this free on the disk, in bytes, a prompt is refused while its writer can still be told.
const RESERVE: u64 = 1 << 20;

/// What is done to the context between turns.
#[derive(Clone, PartialEq)]
pub enum Chore {
    Clear,
    /// With what the summary is to keep.
    Compact(String),
}

pub struct State {
    journal: Journal,
    activity: Activity,
    /// The last tool call, in words.
    call: String,
    /// Stops the work in progress.
    stop: CancellationToken,
    /// What its own agent asked for, which waits for the end of the turn.
    chores: VecDeque<Chore>,
    /// That of the compaction which has just begun.
    focus: String,
    output: Output,
    /// The last turn of this spell of work ended well.
    may_take_queue: bool,
    /// It is being killed, and takes no more work.
    is_doomed: bool,
    /// Places in the queue for prompts that are being written.
    reserved: usize,
    /// Prompts that were written, and that only their drafts hold so far.
    undelivered: VecDeque<Prompt>,
    /// The questions that were waiting when it was loaded, which nobody can answer now.
    stale_questions: BTreeSet<String>,
    /// What kills each detached command.
    running: BTreeMap<u32, CancellationToken>,
    /// A job has ended by itself, which is a reason for a turn unless the model hears of it otherwise.
    is_wake_due: bool,
    /// A stop, an undo or a clear has come since the last prompt, so no job's end starts a turn.
    is_muted: bool,
    /// Why the last turn's prompt or its end could not be recorded.
    fault: Option<Error>,
    state_waiters: Vec<oneshot::Sender<String>>,
    changed: watch::Sender<()>,
    /// Those who follow all sessions, and the key by which they know this one.
    watchers: Arc<Watchers>,
    key: String,
}

fn unwritable(error: std::io::Error) -> Error {
    Error::from(error).about("cannot write the journal")
}

/// What anyone may see.
impl State {
    pub(super) fn journal_mut(&mut self) -> &mut Journal {
        &mut self.journal
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn summary(&self) -> &Summary {
        self.journal.summary()
    }

    /// The text of the file `state`.
    pub fn activity(&self) -> String {
        self.activity.to_string()
    }

    /// Returns the tool call that it waits for, in words, or an empty text.
    pub fn doing(&self) -> &str {
        if matches!(self.activity, Activity::Turn(Some(_))) { &self.call } else { "" }
    }

    pub fn is_working(&self) -> bool {
        self.activity.is_working()
    }

    pub fn is_stopping(&self) -> bool {
        self.is_working() && self.stop.is_cancelled()
    }

    pub fn is_dead(&self) -> bool {
        self.activity == Activity::Dead
    }

    pub fn fault(&self) -> Option<&Error> {
        self.fault.as_ref()
    }

    /// The numbers of the detached commands that still run.
    pub fn running(&self) -> impl ExactSizeIterator<Item = u32> {
        self.running.keys().copied()
    }

    /// The same, with what is known of each.
    pub fn jobs(&self) -> impl Iterator<Item = &Proc> {
        self.summary().procs.iter().filter(|proc| self.running.contains_key(&proc.number))
    }

    pub fn require_idle(&self) -> Result<()> {
        self.activity.after(Step::Begin(Work::Turn)).map(drop)
    }

    /// The oldest prompt in the first of `lanes` that has one which is not held.
    pub fn next_prompt(&self, lanes: &[Lane]) -> Result<Option<Prompt>> {
        let waiting = &self.summary().waiting;
        let found =
            lanes.iter().find_map(|lane| waiting.iter().find(|prompt| prompt.lane == *lane && !prompt.held));
        found.map(|found| self.waiting_prompt(found)).transpose()
    }

    fn waiting_prompt(&self, waiting: &Waiting) -> Result<Prompt> {
        match self.journal.event_at(waiting.at)? {
            Event::Queued(Prompt { text, from, asker, hops, files, .. }) => Ok(Prompt {
                files,
                text,
                asker,
                from,
                hops,
                lane: Some(waiting.lane),
                unchecked: true,
                ..Prompt::default()
            }),
            _ => Err(Error::failed("the journal was changed behind this server")),
        }
    }

    pub fn last_end(&self) -> Result<Option<(Outcome, String)>> {
        match self.summary().end.map(|end| self.journal.event_at(end)).transpose()? {
            Some(Event::End { outcome, text }) => Ok(Some((outcome, text))),
            _ => Ok(None),
        }
    }

    /// Whether `go` would find anything to do.
    pub fn has_work_for_go(&self) -> Result<bool> {
        Ok(!self.summary().waiting.is_empty() || matches!(self.last_end()?, Some((Outcome::Limited, _))))
    }

    pub(super) fn draft_path(&self, name: &str) -> PathBuf {
        self.journal.dir().join("unsent").join(name)
    }

    /// Refuses a prompt for which the disk would have too little room, in the journal and in `chat`.
    pub fn require_room(&self, bytes: u64) -> Result<()> {
        self.require_alive()?;
        if self.journal.free_space().is_some_and(|free| free < RESERVE + 2 * bytes) {
            let dir = self.journal.dir().display();
            let cause = format!("cannot write the journal: too little is free on the disk that holds {dir}");
            return Err(Error::new(libc::ENOSPC, cause));
        }
        Ok(())
    }

    pub(super) fn stopper(&self) -> CancellationToken {
        self.stop.clone()
    }

    pub(super) fn take_focus(&mut self) -> String {
        std::mem::take(&mut self.focus)
    }

    pub(super) fn output(&mut self) -> &mut Output {
        &mut self.output
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }
}

/// The journal.
impl State {
    pub(super) fn new(
        key: String,
        journal: Journal,
        undelivered: Vec<Prompt>,
        watchers: Arc<Watchers>,
    ) -> Self {
        Self {
            stale_questions: journal.summary().questions.clone(),
            journal,
            activity: Activity::Idle,
            call: String::new(),
            stop: CancellationToken::new(),
            chores: VecDeque::new(),
            focus: String::new(),
            output: Output::default(),
            may_take_queue: false,
            is_doomed: false,
            reserved: 0,
            undelivered: undelivered.into(),
            running: BTreeMap::new(),
            is_wake_due: false,
            is_muted: false,
            fault: None,
            state_waiters: Vec::new(),
            changed: watch::Sender::default(),
            watchers,
            key,
        }
    }

    pub(super) fn record(&mut self, event: &Event) -> Result<()> {
        if self.summary().repeats(event) {
            return Ok(());
        }
        self.is_muted |= *event == Event::Cleared;
        let kept = self.journal.append(event).map_err(unwritable);
        match event {
            Event::Call(call) => {
                self.call = activity::in_words(call);
                self.step(Step::Call(&call.name)).and(kept)
            }
            // The pieces of an answer come fast, and change nothing that a list of sessions shows.
            Event::Text { .. } | Event::Reasoning { .. } if self.is_working() => {
                self.changed.send_replace(());
                kept
            }
            Event::Result { .. } => self.step(Step::Answered).and(kept),
            _ => {
                self.announce();
                kept
            }
        }
    }

    pub(super) fn record_all(&mut self, events: &[Event]) -> Result<()> {
        events.iter().try_for_each(|event| self.record(event))
    }

    pub(super) fn record_return(&mut self, event: &Event, point: Point) -> Result<()> {
        self.is_muted = true;
        self.journal.append_return(event, point).map_err(unwritable).inspect(|()| self.announce())
    }

    pub(super) fn keep_count(&mut self, count: Count) {
        if !self.is_doomed {
            self.journal.keep_count(count);
            self.announce();
        }
    }

    pub(super) fn mark_synced(&mut self, length: u64) {
        self.journal.mark_synced(length);
    }

    /// Ends an undo or a redo that was cut short.
    pub(super) fn close_restore(&mut self, reason: &str) -> Result<()> {
        let Some(command) = &self.summary().checkpoints.restoring else { return Ok(()) };
        let verb = text::first_word(command).0;
        let back = if verb.ends_with("do") { "" } else { ", or undo to take it back" };
        let text = format!(
            "the {verb} was cut short ({reason}); {} again to finish it{back}",
            text::advice::ctl(command)
        );
        self.record(&Event::Unrestored { text })
    }

    /// Records the end of whatever a crash or a full disk left open. Nothing is run again.
    pub(super) fn repair(&mut self) -> Result<()> {
        let repaired = self.record_losses();
        self.fault = repaired.clone().err();
        repaired
    }

    fn record_losses(&mut self) -> Result<()> {
        self.record_all(&self.summary().damage_report())?;
        let reason =
            self.fault.as_ref().map_or("ollie was stopped during this turn".into(), Error::to_string);
        self.record_all(&self.summary().closing(Outcome::Interrupted, reason))?;
        self.close_restore("ollie was stopped")?;
        if self.summary().waiting.iter().any(|prompt| prompt.lane != Lane::Queue) {
            self.shelve()?;
        }
        self.queue_undelivered()?;
        for id in std::mem::take(&mut self.stale_questions) {
            self.record(&Event::Answered {
                id,
                question: String::new(),
                answer: Answer::Withdrawn,
                reason: String::new(),
            })?;
        }
        let unended = self.summary().procs.iter().filter(|proc| proc.code.is_none()).map(|proc| proc.number);
        let lost = unended.filter(|number| !self.running.contains_key(number));
        self.record_all(
            &lost.map(|number| Event::Exited { number, code: KILLED, detached: true }).collect::<Vec<_>>(),
        )
    }
}

/// What it is doing, and who is told.
impl State {
    fn require_alive(&self) -> Result<()> {
        if self.is_doomed { Err(Error::not_found("the session was killed")) } else { Ok(()) }
    }

    fn step(&mut self, step: Step) -> Result<()> {
        let next = self.activity.after(step)?;
        let shown = next.to_string();
        if shown != self.activity() {
            self.state_waiters.drain(..).for_each(|waiter| drop(waiter.send(shown.clone())));
        }
        self.activity = next;
        self.announce();
        Ok(())
    }

    fn announce(&mut self) {
        if !self.is_working() {
            self.journal.rest();
            self.output = Output::default();
        }
        self.changed.send_replace(());
        self.watchers.tell(&self.key);
    }

    /// Gives the next text of `state`. It gives nothing if the session is killed first.
    pub(super) fn next_activity(&mut self) -> oneshot::Receiver<String> {
        let (sender, receiver) = oneshot::channel();
        self.state_waiters.retain(|waiter| !waiter.is_closed());
        self.state_waiters.push(sender);
        receiver
    }
}

/// Detached commands, and the end.
impl State {
    /// Gives what asks for the command's end.
    pub(super) fn track(&mut self, number: u32) -> CancellationToken {
        let kill = self.running.entry(number).or_default().clone();
        if self.is_doomed {
            kill.cancel();
        }
        self.watchers.tell(&self.key);
        kill
    }

    /// Records the end of a command. If it was a job that nobody killed, that may begin a turn.
    pub(super) fn record_exit(&mut self, number: u32, code: i32) -> Result<Option<Work>> {
        let kill = self.running.remove(&number);
        self.record(&Event::Exited { number, code, detached: kill.is_some() })?;
        self.is_wake_due |= kill.is_some_and(|kill| !kill.is_cancelled());
        if self.is_working() {
            return Ok(None);
        }
        self.take_wake()?.map(|prompt| self.begin(Work::Turn, Some(prompt))).transpose()
    }

    pub(super) fn kill_command(&self, number: u32) {
        self.running.get(&number).inspect(|kill| kill.cancel());
    }

    /// Ends its work and its commands, and takes no more.
    pub(super) fn doom(&mut self) {
        self.is_doomed = true;
        self.running.values().chain([&self.stop]).for_each(CancellationToken::cancel);
    }

    /// Ends every wait, and moves its directory to `grave`.
    pub(super) fn bury(&mut self, grave: PathBuf) -> Result<()> {
        self.step(Step::Die)?;
        self.state_waiters.clear();
        Ok(self.journal.move_to(grave)?)
    }
}
