//! `diff`, `undo` and `redo`.

use std::sync::Arc;

use agent::Event;
use ninep::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::command::Runner;
use super::{checkpoint, describe};
use crate::session::Session;
use crate::store::Files;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Direction {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Undo => "undo",
            Self::Redo => "redo",
        }
    }
}

/// What the last turn that changed files did, unless it is undone.
pub async fn diff(session: &Session) -> Result<String> {
    drop(session.closing.lock().await);
    let tells = |files: &Files| matches!(files, Files::Changed { .. } | Files::Uncovered { .. });
    let last = session.lock().store.marks()?.done.iter().map(|mark| mark.files).rfind(tells);
    match last {
        Some(Files::Changed { at, .. }) => {
            checkpoint::run(session, &Runner::default(), &checkpoint::at(session, at)?, "diff").await
        }
        Some(Files::Uncovered { at }) => Ok(format!("{}\n", uncovered(session, at)?)),
        _ => Ok(String::new()),
    }
}

/// Undoes or redoes one turn. The session works meanwhile, so prompts wait. It goes through with that
/// even if it is stopped, or if the caller does not wait.
pub async fn travel(session: &Arc<Session>, direction: Direction) -> Result<()> {
    let (session, stop) = (session.clone(), CancellationToken::new());
    {
        let mut inner = session.lock();
        inner.require_idle()?;
        inner.repair()?;
        inner.work = Some(stop.clone());
        inner.set_state(format!("calling: {}", direction.verb()));
    }
    let work = async move {
        let crossed = cross(&session, direction).await;
        if super::goes_on(&session, Ok(false), &stop) {
            session.lock().set_state("thinking".into());
            tokio::spawn(super::drive(session, stop));
        }
        crossed.map_err(|error| error.about(format!("cannot {}", direction.verb())))
    };
    tokio::spawn(work).await.map_err(Error::failed)?
}

async fn cross(session: &Session, direction: Direction) -> Result<()> {
    checkpoint::close(session, &Runner::default()).await?;
    let next = session.lock().store.marks().map(|marks| match direction {
        Direction::Undo => marks.done.last().cloned(),
        Direction::Redo => marks.undone.last().cloned(),
    })?;
    let mark = next.ok_or_else(|| match direction {
        _ if !session.setup().has_checkpoints() => Error::invalid("checkpoints are off"),
        Direction::Undo => Error::invalid("no earlier turn can be undone"),
        Direction::Redo => Error::invalid("nothing was undone since the last prompt"),
    })?;
    let history = session.lock().store.history_between(mark.other_side.context, mark.other_side.journal)?;
    let (paths, remark) = match mark.files {
        Files::Changed { at, paths } => (paths, restore(session, at, direction).await?),
        Files::Uncovered { at } => return Err(Error::invalid(uncovered(session, at)?)),
        Files::Untouched | Files::Open { .. } => (0, String::new()),
    };
    let messages = history.messages().to_vec();
    session.record(&match direction {
        Direction::Undo => Event::Undone { paths, messages },
        Direction::Redo => Event::Redone { paths, messages },
    })?;
    if !remark.is_empty() {
        session.record(&Event::notice(remark))?;
    }
    super::sync(session).await
}

/// Says what was left as it is.
async fn restore(session: &Session, at: u64, direction: Direction) -> Result<String> {
    if !session.setup().writable {
        return Err(Error::denied("the session's sandbox cannot write the cwd"));
    }
    let (checkpoint, runner, verb) = (checkpoint::at(session, at)?, Runner::default(), direction.verb());
    checkpoint::run(session, &runner, &checkpoint, &format!("check-{verb}")).await?;
    session.record(&Event::Restoring { command: verb.into() })?;
    let restored = checkpoint::run(session, &runner, &checkpoint, verb).await;
    if let Err(error) = &restored {
        session.lock().close_restore(&describe(error))?;
    }
    restored
}

fn uncovered(session: &Session, at: u64) -> Result<String> {
    match session.lock().store.event_at(at)? {
        Event::Uncovered { reason } => Ok(format!("the turn has no checkpoint: {}", text::plain(&reason))),
        _ => Err(Error::failed("the journal was changed behind this server")),
    }
}
