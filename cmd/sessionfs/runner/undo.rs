//! `diff`, `undo` and `redo`.

use std::sync::Arc;

use ninep::{Error, Result};
use session::{Direction, Effect, Event, Mark, Reader, Setup};

use super::command::Commands;
use super::{checkpoint, work};
use crate::hub::Hub;
use crate::live::Session;

/// What the last turn that changed files did, unless it is undone.
pub async fn diff(hub: &Arc<Hub>, session: &Arc<Session>) -> Result<String> {
    drop(session.closing.lock().await);
    let tells = |effect: &Effect| matches!(effect, Effect::Changed { .. } | Effect::Uncovered { .. });
    match session.replay(Reader::trail).await?.done.iter().map(|mark| mark.effect).rfind(tells) {
        Some(Effect::Changed { at, .. }) => {
            checkpoint::run(&Commands::new(hub, session), &checkpoint::at(session, at)?, "diff").await
        }
        Some(Effect::Uncovered { at }) => Ok(format!("{}\n", uncovered(session, at)?)),
        _ => Ok(String::new()),
    }
}

/// Undoes or redoes one turn. The session works meanwhile, so prompts wait. It goes through with that
/// even if it is stopped, or if the caller does not wait.
pub async fn travel(hub: &Arc<Hub>, session: &Arc<Session>, direction: Direction) -> Result<()> {
    session.begin_restore(direction)?;
    let commands = Commands::new(hub, session);
    let crossed = tokio::spawn(async move {
        let crossed = cross(&commands, direction).await;
        work::finish(&commands.hub, &commands.session, Ok(None));
        crossed
    });
    crossed.await.map_err(Error::failed)?.map_err(|error| error.about(format!("cannot {}", direction.verb())))
}

/// Why the trail has no turn in that direction.
pub fn nothing_to_cross(setup: &Setup, direction: Direction) -> Error {
    Error::invalid(match direction {
        _ if !setup.config().has_checkpoints => "checkpoints are off",
        Direction::Undo => "no earlier turn can be undone",
        Direction::Redo => "nothing was undone since the last prompt",
    })
}

async fn cross(commands: &Commands, direction: Direction) -> Result<()> {
    let session = &commands.session;
    checkpoint::close(commands).await?;
    let next = session.replay(Reader::trail).await?.next(direction).cloned();
    let Mark { other_side, effect } = next.ok_or_else(|| nothing_to_cross(&session.setup(), direction))?;
    let point = other_side.clone();
    let messages = session.replay(move |reader| reader.history_at(&point)).await?.messages().to_vec();
    let (paths, remark) = match effect {
        Effect::Changed { at, paths } => (paths, restore(commands, at, direction).await?),
        Effect::Uncovered { at } => return Err(Error::invalid(uncovered(session, at)?)),
        Effect::Untouched | Effect::Open { .. } => (0, String::new()),
    };
    let event = match direction {
        Direction::Undo => Event::Undone { paths, messages },
        Direction::Redo => Event::Redone { paths, messages },
    };
    session.record_return(&event, other_side)?;
    if !remark.is_empty() {
        session.record(&Event::notice(remark))?;
    }
    session.sync().await
}

/// Says what was left as it is.
async fn restore(commands: &Commands, at: u64, direction: Direction) -> Result<String> {
    let session = &commands.session;
    if !session.setup().writable {
        return Err(Error::denied("the session's sandbox cannot write the cwd"));
    }
    let checkpoint = checkpoint::at(session, at)?;
    let verb = direction.verb();
    checkpoint::run(commands, &checkpoint, &format!("check-{verb}")).await?;
    session.record(&Event::Restoring { command: verb.into() })?;
    let restored = checkpoint::run(commands, &checkpoint, verb).await;
    if let Err(error) = &restored {
        session.close_restore(&error.cause())?;
    }
    restored
}

fn uncovered(session: &Session, at: u64) -> Result<String> {
    match session.event_at(at)? {
        Event::Uncovered { reason } => Ok(format!("the turn has no checkpoint: {}", text::plain(&reason))),
        _ => Err(Error::failed("the journal was changed behind this server")),
    }
}
