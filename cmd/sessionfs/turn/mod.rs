//! A session at work: one task that takes turn after turn until nothing is waiting.

mod budget;
pub mod checkpoint;
mod command;
mod denial;
mod elevation;
mod host;
mod kit;
pub mod mcp;
mod subagent;
pub mod undo;

use std::sync::Arc;

use agent::{Agent, Event, Halt, History, Lane, Outcome, Prompt};
use ninep::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::session::{Inner, Session};
use command::Runner;
pub use command::{kill, site};
use host::Workshop;
pub use kit::{Kit, system_prompt};

pub enum Work {
    Turn(Prompt),
    Compact,
    Clear,
}

/// Does `work` now, or else once the turn in progress is over.
pub fn soon(session: &Arc<Session>, work: Work) -> Result<()> {
    let mut inner = session.lock();
    if inner.work.is_some() {
        inner.asked = Some(work);
        return Ok(());
    }
    start(session, &mut inner, work)
}

/// Sets an idle session to work. The prompt is in the journal when this returns.
pub fn start(session: &Arc<Session>, inner: &mut Inner, work: Work) -> Result<()> {
    inner.require_idle()?;
    inner.repair()?;
    if let Work::Clear = work {
        return inner.record(&Event::Cleared);
    }
    let stop = CancellationToken::new();
    inner.work = Some(stop.clone());
    if let Work::Turn(prompt) = work {
        inner.record(&Event::Prompt(prompt)).inspect_err(|_| inner.work = None)?;
    }
    inner.set_state("thinking".into());
    tokio::spawn(drive(session.clone(), stop));
    Ok(())
}

async fn drive(session: Arc<Session>, stop: CancellationToken) {
    let mut is_done = false;
    loop {
        let worked = work(&session, &stop).await.map(|outcome| {
            is_done = outcome.map_or(is_done, |outcome| outcome == Outcome::Done);
            is_done
        });
        if !goes_on(&session, worked, &stop) {
            return;
        }
    }
}

/// After a piece of work, takes up the next or else leaves the session idle.
fn goes_on(session: &Session, is_done: Result<bool>, stop: &CancellationToken) -> bool {
    let mut inner = session.lock();
    let next = is_done.and_then(|is_done| take_next(&mut inner, is_done, stop.is_cancelled()));
    if next == Ok(true) {
        return true;
    }
    inner.fault = next.err().inspect(|error| {
        session.hub.notes.note(&format!("session/{}", inner.store.summary.name), error);
    });
    inner.work = None;
    inner.store.rest();
    inner.set_state("idle".into());
    false
}

/// Says whether there is more work, and records its prompt. The queue waits after a turn that did not end well.
fn take_next(inner: &mut Inner, is_done: bool, is_stopped: bool) -> Result<bool> {
    match inner.asked.take() {
        _ if is_stopped => return inner.shelve().map(|()| false),
        Some(Work::Compact) => return Ok(true),
        Some(Work::Clear) => inner.record(&Event::Cleared)?,
        _ => {}
    }
    let lanes = [Lane::Steer, Lane::Peer, Lane::Queue];
    match inner.oldest(&lanes[..if is_done { 3 } else { 2 }])? {
        Some(prompt) => inner.record(&Event::Prompt(prompt)).map(|()| true),
        None => Ok(false),
    }
}

/// Takes the turn whose prompt is recorded, and says how it ended. With none, it compacts.
async fn work(session: &Arc<Session>, stop: &CancellationToken) -> Result<Option<Outcome>> {
    let in_turn = session.summary(|it| it.in_turn);
    let mut history = session.lock().store.history()?;
    let mut workshop = None;
    let ended = stop.run_until_cancelled(attempt(session, &mut workshop, &mut history, in_turn)).await;
    if let Some(workshop) = workshop {
        workshop.tidy().await;
    }
    checkpoint::close(session, &Runner::default()).await?;
    let (outcome, text) = match ended.unwrap_or_else(|| Err(Halt::new(Outcome::Stopped, "stopped"))) {
        Ok(answer) => (Outcome::Done, answer),
        Err(halt) => (halt.outcome, halt.message),
    };
    if in_turn {
        history.closing(outcome, text).iter().try_for_each(|event| session.record(event))?;
    } else if outcome != Outcome::Done {
        session.record(&Event::notice(format!("cannot compact: {text}")))?;
    }
    sync(session).await?;
    Ok(in_turn.then_some(outcome))
}

async fn sync(session: &Session) -> Result<()> {
    let (dir, is_rooted) = (session.path(""), session.lock().store.is_rooted);
    let synced = tokio::task::spawn_blocking(move || crate::store::sync(&dir, is_rooted)).await;
    synced.map_err(Error::failed)?.map_err(|error| Error::from(error).about("cannot sync the journal"))?;
    session.lock().store.is_rooted = true;
    Ok(())
}

/// The part of the work that `stop` drops. `workshop` outlives it, to clean up after it.
async fn attempt(
    session: &Arc<Session>,
    workshop: &mut Option<Workshop>,
    history: &mut History,
    in_turn: bool,
) -> Result<String, Halt> {
    let kit = Kit::gather(session).await.map_err(halt)?;
    let workshop = workshop.insert(Workshop::new(session.clone(), kit));
    if in_turn {
        workshop.kit.opening.iter().try_for_each(|event| session.record(event)).map_err(halt)?;
    }
    let mut agent = Agent::new(workshop, history, session.summary(|it| it.tokens));
    if in_turn { agent.turn().await } else { agent.compact().await.map(|()| String::new()) }
}

/// Another server's refusal as the end of a turn.
fn halt(error: Error) -> Halt {
    Halt::failed(describe(&error))
}

/// An error without the words that only stand for its errno.
fn describe(error: &Error) -> String {
    let says_all = matches!(error.errno, libc::EINVAL | libc::EIO) && !error.detail.is_empty();
    if says_all { error.detail.clone() } else { error.to_string() }
}
