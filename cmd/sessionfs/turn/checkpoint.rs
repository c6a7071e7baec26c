//! The checkpoint around a turn's changes. `ollie-tool` does the work, in the session's sandbox.

use std::sync::Arc;
use std::time::Duration;

use agent::{Checkpoint, Event};
use job::{Job, Site};
use ninep::{Error, Result};

use super::command::{Finished, Runner};
use super::describe;
use crate::session::{Inner, Session};
use crate::store::Files;

const SCRIPT: &str = "exec \"$OLLIE_TOOL\" checkpoint \"$@\"";
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// Whatever changes before a checkpoint is closed counts as its turn's, so after a crash that cannot wait long.
const GRACE: Duration = Duration::from_secs(120);

/// What `ollie-tool checkpoint VERB` says.
pub async fn run(session: &Session, runner: &Runner, checkpoint: &Checkpoint, verb: &str) -> Result<String> {
    let (owner, profile) = (session.key.clone(), session.setup().get("sandbox").into());
    let site = Site { owner, place: checkpoint.place.clone(), profile, checkpoints: true, ..Site::default() };
    let args = vec![verb.into(), checkpoint.number.to_string()];
    let job = Job { site, script: SCRIPT.into(), args, ..Job::default() };
    let exec = session.hub.exec(&checkpoint.exec);
    let Finished { output, code, trouble } = runner.run_on(&exec, &job, TIME_LIMIT).await?;
    let said = String::from_utf8_lossy(&output).into_owned();
    match trouble {
        None => Ok(said),
        Some(_) if code == 1 => Err(Error::invalid(said.trim())),
        Some(trouble) => Err(Error::failed(format!("{trouble} {said}").trim())),
    }
}

/// The checkpoint whose event is at `offset`.
pub fn at(session: &Session, offset: u64) -> Result<Checkpoint> {
    match session.lock().store.event_at(offset)? {
        Event::Checkpoint(checkpoint) => Ok(checkpoint),
        _ => Err(Error::failed("the journal was changed behind this server")),
    }
}

/// Makes sure that the turn has a checkpoint, or is known to have none, before a call that may change files.
pub async fn cover(session: &Session, runner: &Runner) -> Result<()> {
    // The agent may move its cwd anywhere within `bound`.
    let setup = session.setup();
    let so_far = session.lock().store.marks()?.done.last().map(|mark| mark.files);
    match so_far {
        Some(Files::Untouched) => close(session, runner).await?,
        Some(Files::Open { at: offset }) if !setup.bound.cwd.starts_with(at(session, offset)?.place.cwd) => {
            return give_up(&mut session.lock(), "the cwd moved during the turn".into());
        }
        _ => return Ok(()),
    }
    let (number, place, exec) =
        (session.summary(|it| it.events), setup.bound.clone(), setup.get("exec").into());
    let checkpoint = Checkpoint { number, place, exec, omits: String::new() };
    let begun = run(session, runner, &checkpoint, "begin").await;
    let mut inner = session.lock();
    match begun {
        Ok(omits) => {
            if !omits.is_empty() && omits != inner.store.summary.trail.omits {
                inner.record(&Event::notice(&omits))?;
            }
            inner.record(&Event::Checkpoint(Checkpoint { omits, ..checkpoint }))
        }
        Err(error) => give_up(&mut inner, describe(&error)),
    }
}

/// Closes the open checkpoint, if there is one.
pub async fn close(session: &Session, runner: &Runner) -> Result<()> {
    let _alone = session.closing.lock().await;
    finish(session, runner).await
}

/// Closes one that a crash left open.
pub async fn recover(session: Arc<Session>) {
    let _alone = session.closing.lock().await;
    if session.summary(|it| it.trail.open.is_some()) {
        session.hub.await_execfs().await;
        if let Err(error) = finish(&session, &Runner::default()).await {
            session.hub.notes.note(&format!("session/{}", session.name()), error);
        }
    }
}

async fn finish(session: &Session, runner: &Runner) -> Result<()> {
    let Some(offset) = session.summary(|it| it.trail.open) else { return Ok(()) };
    let said = run(session, runner, &at(session, offset)?, "end").await;
    match said.and_then(|count| count.trim().parse().map_err(|_| Error::failed(count))) {
        Ok(paths) => session.record(&Event::Changed { paths }),
        Err(error) => give_up(&mut session.lock(), describe(&error)),
    }
}

/// Gives up a checkpoint that a crash left open, if the session's last sign of life is too long ago.
pub fn expire(inner: &mut Inner, silence: Duration) -> Result<()> {
    if silence > GRACE && inner.store.summary.trail.open.is_some() {
        give_up(inner, "ollie was stopped during the turn, and others may have changed files since".into())?;
    }
    Ok(())
}

fn give_up(inner: &mut Inner, reason: String) -> Result<()> {
    if reason != inner.store.summary.trail.failure {
        inner.record(&Event::notice(format!("no checkpoint, so no undo: {reason}")))?;
    }
    inner.record(&Event::Uncovered { reason })
}
