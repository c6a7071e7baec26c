//! One session: its store, whether it is working, and who waits for it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use agent::{Event, Lane, Outcome, Prompt, Setup};
use ninep::{Error, Gate, Result};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::hub::Hub;
use crate::store::{Store, Summary};
use crate::turn::{self, Work};

const MAX_WAITING: usize = 1000;
/// With less than this free on the disk, in bytes, a prompt is refused while its writer can still be told.
const RESERVE: u64 = 1 << 20;

pub struct Session {
    /// Its id when it was made. This never changes, and names its directory and its view.
    pub key: String,
    /// The key of the session whose agent made it.
    pub parent: Option<String>,
    /// When it was made, loaded or restored.
    pub admitted: jiff::Timestamp,
    pub hub: Arc<Hub>,
    pub gate: Gate,
    /// Held while a checkpoint is closed, which after a crash is done outside any turn.
    pub closing: tokio::sync::Mutex<()>,
    inner: Mutex<Inner>,
}

/// Never held across a wait.
pub struct Inner {
    pub store: Store,
    /// What stops the work in progress. With none, the session is idle.
    pub work: Option<CancellationToken>,
    /// What its own agent asked for, which waits for the end of the turn.
    pub asked: Option<Work>,
    /// What kills each running process.
    pub running: BTreeMap<u32, CancellationToken>,
    /// Why the last turn's prompt or its end could not be recorded.
    pub fault: Option<Error>,
    /// Its own requests and its descendants' that are not answered yet.
    pub in_flight: u64,
    pub killed: bool,
    state: String,
    state_waiters: Vec<oneshot::Sender<String>>,
    changed: watch::Sender<()>,
}

impl Inner {
    pub fn state(&self) -> &str {
        &self.state
    }

    pub fn set_state(&mut self, state: String) {
        if state != self.state {
            self.state_waiters.drain(..).for_each(|waiter| drop(waiter.send(state.clone())));
            self.state = state;
        }
        self.changed.send_replace(());
    }

    /// Gives the next state. It gives nothing if the session is killed first.
    pub fn next_state(&mut self) -> oneshot::Receiver<String> {
        let (sender, receiver) = oneshot::channel();
        self.state_waiters.retain(|waiter| !waiter.is_closed());
        self.state_waiters.push(sender);
        receiver
    }

    /// Ends every wait.
    pub fn bury(&mut self) {
        self.killed = true;
        self.state_waiters.clear();
        self.changed.send_replace(());
    }

    pub fn record(&mut self, event: &Event) -> Result<()> {
        let kept =
            self.store.append(event).map_err(|error| Error::from(error).about("cannot write the journal"));
        if self.work.is_none() {
            self.store.rest();
            self.changed.send_replace(());
            return kept;
        }
        match event {
            Event::Call(call) => self.set_state(format!("calling: {}", text::escaped(&call.name))),
            Event::Result { .. } => self.set_state("thinking".into()),
            _ => self.changed.send_replace(()),
        }
        kept
    }

    /// The oldest prompt in the first of `lanes` that has one.
    pub fn oldest(&self, lanes: &[Lane]) -> Result<Option<Prompt>> {
        let waiting = &self.store.summary.waiting;
        let found = lanes.iter().find_map(|lane| waiting.iter().find(|(other, _)| other == lane));
        let Some(&(lane, offset)) = found else { return Ok(None) };
        match self.store.event_at(offset)? {
            Event::Queued(prompt) => Ok(Some(Prompt { lane: Some(lane), ..prompt })),
            _ => Err(Error::failed("the journal was changed behind this server")),
        }
    }

    fn last_end(&self) -> Result<Option<(Outcome, String)>> {
        match self.store.summary.end.map(|end| self.store.event_at(end)).transpose()? {
            Some(Event::End { outcome, text }) => Ok(Some((outcome, text))),
            _ => Ok(None),
        }
    }

    /// Ends a turn that was cut short, giving each of its calls a result.
    pub fn close_turn(&mut self, outcome: Outcome, reason: &str) -> Result<()> {
        if self.store.summary.in_turn {
            self.store
                .history()?
                .closing(outcome, reason.into())
                .iter()
                .try_for_each(|it| self.record(it))?;
        }
        Ok(())
    }

    /// Ends an undo or a redo that was cut short.
    pub fn close_restore(&mut self, reason: &str) -> Result<()> {
        let Some(command) = &self.store.summary.trail.restoring else { return Ok(()) };
        let text =
            format!("the {command} was cut short ({reason}); write {command} to ctl again to finish it");
        self.record(&Event::Unrestored { text })
    }

    /// Has every waiting prompt wait for `go`.
    pub fn shelve(&mut self) -> Result<()> {
        if self.store.summary.waiting.iter().any(|(lane, _)| *lane != Lane::Queue) {
            self.record(&Event::Shelved)?;
            self.record(&Event::notice("the waiting prompts are in the queue; write go to ctl to run them"))?;
        }
        Ok(())
    }

    /// Records the end of whatever a crash or a full disk left open. Nothing is run again.
    pub fn repair(&mut self) -> Result<()> {
        let reason =
            self.fault.as_ref().map_or("ollie was stopped during this turn".into(), Error::to_string);
        self.close_turn(Outcome::Interrupted, &reason)?;
        self.close_restore("ollie was stopped")?;
        self.shelve()?;
        let procs = self.store.summary.procs.clone();
        for lost in procs.iter().filter(|it| it.code.is_none()) {
            if !self.running.contains_key(&lost.number) {
                self.record(&Event::Exited { number: lost.number, code: crate::procs::KILLED })?;
            }
        }
        self.fault = None;
        Ok(())
    }

    pub fn require_room(&self) -> Result<()> {
        if self.store.summary.waiting.len() >= MAX_WAITING {
            return Err(Error::new(libc::ENOSPC, format!("{MAX_WAITING} prompts are waiting already")));
        }
        if self.store.free_space().is_some_and(|free| free < RESERVE) {
            let dir = self.store.dir.display();
            return Err(Error::new(libc::ENOSPC, format!("under 1 MB is free on the disk that holds {dir}")));
        }
        Ok(())
    }

    pub fn require_idle(&self) -> Result<()> {
        match self.work {
            Some(_) => Err(Error::busy("the session is working; wait for it, or write stop to ctl")),
            None => Ok(()),
        }
    }
}

impl Session {
    pub fn new(hub: Arc<Hub>, key: String, store: Store) -> Arc<Self> {
        let (parent, gate) = (store.summary.parent.clone(), hub.gate.inner());
        let (running, state_waiters, changed) = Default::default();
        let (work, asked, fault, state) = (None, None, None, "idle".into());
        let inner = Inner {
            store,
            work,
            asked,
            running,
            fault,
            in_flight: 0,
            killed: false,
            state,
            state_waiters,
            changed,
        };
        let (admitted, closing) = (jiff::Timestamp::now(), Default::default());
        Arc::new(Self { key, parent, admitted, hub, gate, closing, inner: Mutex::new(inner) })
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock()
    }

    pub fn summary<T>(&self, look: impl FnOnce(&Summary) -> T) -> T {
        look(&self.lock().store.summary)
    }

    pub fn name(&self) -> String {
        self.summary(|it| it.name.clone())
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.summary(|it| it.setup.clone())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.lock().store.dir.join(name)
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        self.lock().record(event)
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(&self, look: impl Fn(&Inner) -> Option<T>) -> T {
        let mut changes = self.lock().changed.subscribe();
        loop {
            if let Some(found) = look(&self.lock()) {
                return found;
            }
            changes.changed().await.ok();
        }
    }

    pub async fn until_idle(&self) {
        self.until(|inner| inner.work.is_none().then_some(())).await;
    }

    /// Starts a turn with `prompt`, or has it wait in `lane`.
    pub fn submit(self: &Arc<Self>, prompt: Prompt, lane: Lane) -> Result<()> {
        if self.hub.by_key(&self.key).is_none() {
            return Err(Error::not_found("the session was killed"));
        }
        let mut inner = self.lock();
        if inner.work.is_none() && lane != Lane::Queue {
            // Through the mount nobody hears of a failure, and `reply` must not give the answer before.
            let started = turn::start(self, &mut inner, Work::Turn(prompt));
            return started.inspect_err(|error| inner.fault = Some(error.clone()));
        }
        inner.require_room()?;
        inner.record(&Event::Queued(Prompt { lane: Some(lane), ..prompt }))
    }

    /// Goes on with a turn that a limit ended, or else starts on the queue, unless it is working already.
    pub fn go(self: &Arc<Self>) -> Result<()> {
        let mut inner = self.lock();
        if inner.work.is_some() {
            return Ok(());
        }
        // First, since it may put older prompts in the queue.
        inner.shelve()?;
        let next = match inner.last_end()? {
            Some((Outcome::Limited, _)) => {
                Some(Prompt { text: "Go on.".into(), hops: inner.store.summary.hops, ..Prompt::default() })
            }
            _ => inner.oldest(&[Lane::Queue])?,
        };
        next.map_or(Ok(()), |prompt| turn::start(self, &mut inner, Work::Turn(prompt)))
    }

    /// Stops it and its children, and returns once they are idle.
    pub async fn stop(self: &Arc<Self>) {
        let family = self.hub.family(self);
        family.iter().filter_map(|session| session.lock().work.clone()).for_each(|work| work.cancel());
        for session in family {
            session.until(|it| it.work.as_ref().is_none_or(|work| !work.is_cancelled()).then_some(())).await;
        }
    }

    /// The last turn's final answer, once it is idle.
    pub async fn reply(&self) -> Result<String> {
        self.until_idle().await;
        let inner = self.lock();
        inner.fault.clone().map_or(Ok(()), Err)?;
        match inner.last_end()? {
            Some((Outcome::Done, answer)) => Ok(answer),
            Some((_, reason)) => Err(Error::failed(reason)),
            None => Ok(String::new()),
        }
    }
}
