//! A session, as the rest of sessionfs holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ninep::{Error, Gate, Result};
use parking_lot::Mutex;
use session::{
    Count, Event, History, Journal, Lane, Listing, Outcome, Point, ProcKind, Prompt, Reader, Setup, Summary,
};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::activity::Work;
use super::console::Console;
use super::hooks::HookState;
use super::output::Output;
use super::state::{Chore, State};
use super::wake;
use super::watchers::Watchers;

/// Work on the pool holds its files open while it waits there, so only this much is sent at once.
static POOL: Semaphore = Semaphore::const_new(64);

pub struct Session {
    /// Its id when it was made. This never changes, and names its directory and its view.
    pub key: String,
    /// Its generated name, which never changes either.
    pub short: String,
    /// The key of the session whose agent made it.
    pub parent: Option<String>,
    /// When it was made, loaded or restored.
    pub admitted: jiff::Timestamp,
    pub gate: Gate,
    /// Held while a checkpoint is closed, which after a crash is done outside any turn.
    pub closing: tokio::sync::Mutex<()>,
    /// Held while its changes are counted, which a kill waits for.
    pub counting: tokio::sync::Mutex<()>,
    /// Held from reading its settings until a change of them is recorded.
    pub configuring: tokio::sync::Mutex<()>,
    /// Its project as it was last read.
    pub project: Mutex<Option<Arc<project::Project>>>,
    /// The names of the MCP servers that mcpfs runs for this session alone.
    pub offered_servers: Mutex<Vec<String>>,
    /// The MCP servers that a person wrote to `mcp.json`, by name. They may hold secrets, so nothing stores them.
    pub given_servers: Mutex<serde_json::Map<String, serde_json::Value>>,
    /// What was written to `variables`. It may hold secrets, so nothing stores it.
    pub variables: Mutex<Option<BTreeMap<String, String>>>,
    /// The variables that `chat` last named as missing.
    pub missing_variables: Mutex<BTreeSet<String>>,
    /// The keys of the peers whose messages this turn has yet to answer.
    pub askers: Mutex<BTreeSet<String>>,
    /// When its `ctl` was last removed, and by which agent if not by a person.
    pub removal: Mutex<Option<(Instant, Option<String>)>>,
    /// Sends the command that the model waits for to the background. It has a receiver while there is one.
    pub background: watch::Sender<()>,
    /// The detached children that have answered, and whose workspaces its next request merges.
    pub finished_children: Mutex<Vec<Arc<Session>>>,

    /// The consoles of the commands under `proc/`, by number.
    pub consoles: Mutex<BTreeMap<u32, Arc<Console>>>,
    pub hooks: HookState,
    runner: mpsc::UnboundedSender<Assignment>,
    pub(super) state: Mutex<State>,
}

/// Work that a session has begun. Whoever does it must call [`Session::finish`].
pub struct Assignment {
    pub session: Arc<Session>,
    pub work: Work,
    pub stop: CancellationToken,
    /// What a summary is to keep, if the work is to compact.
    pub focus: String,
}

impl Session {
    /// `undelivered` are the prompts whose drafts a crash left in its directory.
    pub fn new(
        key: String,
        short: String,
        journal: Journal,
        undelivered: Vec<Prompt>,
        gate: Gate,
        watchers: Arc<Watchers>,
        runner: mpsc::UnboundedSender<Assignment>,
    ) -> Arc<Self> {
        Arc::new(Self {
            key: key.clone(),
            short,
            parent: journal.summary().parent.clone(),
            admitted: jiff::Timestamp::now(),
            gate,
            closing: Default::default(),
            counting: Default::default(),
            configuring: Default::default(),
            project: Mutex::default(),
            offered_servers: Mutex::default(),
            given_servers: Mutex::default(),
            variables: Mutex::default(),
            missing_variables: Mutex::default(),
            askers: Mutex::default(),
            removal: Mutex::default(),
            background: watch::Sender::default(),
            finished_children: Mutex::default(),
            consoles: Mutex::default(),
            hooks: HookState::default(),
            runner,
            state: Mutex::new(State::new(key, journal, undelivered, watchers)),
        })
    }

    pub fn look<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.lock())
    }

    pub fn summary<T>(&self, look: impl FnOnce(&Summary) -> T) -> T {
        self.look(|state| look(state.summary()))
    }

    pub fn name(&self) -> String {
        self.summary(|summary| summary.name.clone())
    }

    /// Returns what people call it: its id if someone chose that, and otherwise its generated name.
    pub fn short_name(&self) -> String {
        self.summary(|summary| session::names::shown(&summary.name, &self.short).to_owned())
    }

    pub fn listing(&self) -> Listing {
        self.look(|state| {
            Listing::new(state.summary(), state.activity(), state.journal().modified())
                .named(&self.key, &self.short)
        })
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.summary(|summary| summary.setup.clone())
    }

    /// Fails if damage to its journal has put its settings in doubt.
    pub fn require_trustworthy(&self) -> Result<()> {
        self.summary(Summary::doubt).map_or(Ok(()), |doubt| Err(Error::denied(doubt)))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.look(|state| state.journal().dir().join(name))
    }

    pub fn event_at(&self, offset: u64) -> Result<Event> {
        Ok(self.look(|state| state.journal().event_at(offset))?)
    }

    /// Reads the journal as it is now, on the pool.
    pub async fn replay<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let _place = POOL.acquire().await;
        let reader = self.look(|state| state.journal().reader())?;
        service::blocking(move || Ok(read(&reader)?)).await
    }

    /// Returns the context. The journal is replayed only if the context is not in memory, where it then stays for as
    /// long as `holder` lives.
    pub async fn history(&self, holder: &Arc<std::sync::Mutex<History>>) -> Result<History> {
        let (known, length) = self.look(|state| (state.journal().history(), state.summary().journal));
        if let Some(history) = known {
            return Ok(history);
        }
        let history = self.replay(Reader::history).await?;
        self.state.lock().journal_mut().keep_history(holder, &history, length);
        Ok(history)
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(&self, look: impl Fn(&State) -> Option<T>) -> T {
        let mut changes = self.look(State::changes);
        loop {
            if let Some(found) = self.look(&look) {
                return found;
            }
            changes.changed().await.ok();
        }
    }

    /// Gives the next text of `state`, or nothing if the session is killed first.
    pub fn next_activity(&self) -> oneshot::Receiver<String> {
        self.state.lock().next_activity()
    }

    /// The last turn's final answer, once it is idle.
    pub async fn reply(&self) -> Result<String> {
        let reply = |state: &State| {
            state.fault().cloned().map_or(Ok(()), Err)?;
            match state.last_end()? {
                Some((Outcome::Done, answer)) => Ok(answer),
                Some((_, reason)) => Err(Error::failed(reason)),
                None => Ok(String::new()),
            }
        };
        self.until(|state| (!state.is_working()).then(|| reply(state))).await
    }

    /// The same, once no overdue command or detached child is left to wake it either. While it is idle, it waits
    /// at most `patience` in all for such commands.
    pub async fn last_reply(&self, mut patience: Duration) -> Result<String> {
        let kinds =
            |state: &State| Vec::from_iter(state.jobs().map(|job| job.kind).filter(|kind| kind.is_awaited()));
        loop {
            let (awaited, events) = self
                .until(|state| (!state.is_working()).then(|| (kinds(state), state.summary().events)))
                .await;
            let has_child = awaited.contains(&ProcKind::Subagent);
            if awaited.is_empty() || patience.is_zero() && !has_child {
                return self.reply().await;
            }
            let began = Instant::now();
            let change =
                self.until(|state| (state.is_working() || state.summary().events != events).then_some(()));
            if has_child {
                change.await
            } else {
                timeout(patience, change).await.unwrap_or(())
            }
            patience = patience.saturating_sub(began.elapsed());
        }
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        self.state.lock().record(event)
    }

    /// Records an undo or a redo that leads to `point`.
    pub fn record_return(&self, event: &Event, point: Point) -> Result<()> {
        self.state.lock().record_return(event, point)
    }

    /// Ends the turn in progress, giving each of its calls a result.
    pub fn close_turn(&self, outcome: Outcome, text: String) -> Result<()> {
        let closing = self.summary(|summary| summary.closing(outcome, text));
        self.state.lock().record_all(&closing)
    }

    pub fn close_restore(&self, reason: &str) -> Result<()> {
        self.state.lock().close_restore(reason)
    }

    /// Records that the turn cannot be undone, and says why unless that is known.
    pub fn give_up_checkpoint(&self, reason: &str) -> Result<()> {
        if self.summary(|summary| summary.checkpoints.failure != reason) {
            self.record(&Event::notice(format!("no checkpoint, so no undo: {reason}")))?;
        }
        self.record(&Event::Uncovered { reason: reason.to_owned() })
    }

    pub fn keep_count(&self, count: Count) {
        self.state.lock().keep_count(count);
    }

    pub fn repair(&self) -> Result<()> {
        self.state.lock().repair()
    }

    /// Returns once all that is recorded would survive a power cut.
    pub async fn sync(&self) -> Result<()> {
        let unsynced = |error| Error::from(error).about("cannot sync the journal");
        let _place = POOL.acquire().await;
        let sync = self.look(|state| state.journal().syncing()).map_err(unsynced)?;
        let length = service::blocking(move || sync().map_err(unsynced)).await?;
        self.state.lock().mark_synced(length);
        Ok(())
    }

    /// Takes the oldest prompt out of the queue.
    pub fn dequeue(&self) -> Result<Option<Prompt>> {
        self.state.lock().dequeue()
    }

    /// Starts a turn with `prompt`, or has it wait in `lane`.
    pub fn submit(self: &Arc<Self>, prompt: Prompt, lane: Lane) -> Result<()> {
        self.assign(|state| state.submit(prompt, lane))
    }

    pub fn go(self: &Arc<Self>) -> Result<()> {
        self.assign(State::go)
    }

    pub fn soon(self: &Arc<Self>, chore: Chore) -> Result<()> {
        self.assign(|state| state.soon(chore))
    }

    /// Its caller does the work, since it awaits the result, and then calls [`Session::finish`]. Gives what
    /// asks for its end.
    pub fn begin_command(&self, name: &'static str) -> Result<CancellationToken> {
        let mut state = self.state.lock();
        state.begin(Work::Command(name), None).map(|_| state.stopper())
    }

    /// Acts on what its commands print.
    pub fn output<T>(&self, act: impl FnOnce(&mut Output) -> T) -> T {
        act(self.state.lock().output())
    }

    /// Ends the work in progress, and takes up what waits. An error is one that left the session idle.
    pub fn finish(self: &Arc<Self>, ended: Result<Option<Outcome>>) -> Result<()> {
        self.assign(|state| state.finish(ended))
    }

    fn assign(self: &Arc<Self>, begin: impl FnOnce(&mut State) -> Result<Option<Work>>) -> Result<()> {
        let mut state = self.state.lock();
        let Some(work) = begin(&mut state)? else { return Ok(()) };
        let assignment =
            Assignment { session: self.clone(), work, stop: state.stopper(), focus: state.take_focus() };
        self.runner.send(assignment).map_err(|_| Error::failed("sessionfs is ending"))
    }

    /// Asks the work in progress to end.
    pub fn interrupt(&self) {
        self.state.lock().interrupt();
    }

    /// Notes that the command numbered `number` runs, and gives what asks for its end.
    pub fn track(&self, number: u32) -> CancellationToken {
        self.state.lock().track(number)
    }

    pub fn record_exit(self: &Arc<Self>, number: u32, code: i32) -> Result<()> {
        self.assign(|state| state.record_exit(number, code))
    }

    /// Returns the text of the command under `proc/` that has this number.
    pub fn command_of(&self, number: u32) -> Result<String> {
        self.look(|state| wake::command(state.journal(), number))
    }

    /// Returns what the model is told of the jobs that have ended since it last was, if any has.
    pub fn ended_jobs(&self) -> Result<Option<String>> {
        self.look(|state| wake::report(state.journal()))
    }

    /// Returns the console of the command numbered `number`. One that ran before a restart gets an empty one.
    pub fn console(&self, number: u32) -> Arc<Console> {
        let has_ended = self.look(|state| state.running().all(|running| running != number));
        let fresh =
            || Console { changes: tokio::sync::watch::Sender::new(has_ended), ..Console::default() }.into();
        self.consoles.lock().entry(number).or_insert_with(fresh).clone()
    }

    pub fn kill_command(&self, number: u32) {
        self.look(|state| state.kill_command(number));
    }

    /// Asks its work and its commands to end, and takes no more.
    pub fn doom(&self) {
        self.state.lock().doom();
    }

    pub async fn until_still(&self) {
        self.until(|state| (!state.is_working() && state.running().len() == 0).then_some(())).await;
    }

    pub fn bury(&self, grave: PathBuf) -> Result<()> {
        self.state.lock().bury(grave)
    }
}
