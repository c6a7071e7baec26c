//! `diff`, `changes`, `undo` and `redo`.

use std::sync::Arc;

use job::Sandbox;
use ninep::{Error, Result};
use session::{Checkpoint, Direction, Effect, Event, Mark, Reader, Setup};
use store::Side;
use store::order::{Order, Report};

use super::checkpoint;
use crate::hub::Hub;
use crate::live::Session;
use crate::sandbox::Owner;

/// Returns the offset of the checkpoint of the last turn that changed files.
pub async fn last_change(hub: &Arc<Hub>, session: &Arc<Session>) -> Result<Option<u64>> {
    checkpoint::settle(hub, session).await?;
    let tells = |mark: &Mark| match mark.effect {
        Effect::Changed { at, paths: 1.. } | Effect::Uncovered { at } => Some(at),
        _ => None,
    };
    Ok(session.replay(Reader::trail).await?.done.iter().rev().find_map(tells))
}

/// The diff of the checkpoint whose event is at `offset`, or why there is none.
pub async fn diff_at(hub: &Hub, session: &Session, offset: u64) -> Result<String> {
    match checkpoint::at(session, offset) {
        Ok(checkpoint) => {
            let sandbox = Owner::of(hub, session).checkpoint(&session.setup(), &checkpoint);
            Ok(sandbox.order(Order::Diff { number: checkpoint.number }).await?.text)
        }
        Err(error) if error.errno == libc::EINVAL => Ok(format!("{}\n", error.cause())),
        Err(error) => Err(error),
    }
}

/// All that the session has done. In a workspace, that is all since it began or last merged.
pub async fn changes(hub: &Arc<Hub>, session: &Arc<Session>) -> Result<String> {
    let is_workspace = session.setup().workspace.is_some();
    if !is_workspace && session.summary(|summary| summary.checkpoints.execs.is_empty()) {
        return Ok(String::new());
    }
    Ok(order_whole(hub, session, Order::Changes { is_workspace }).await?.text)
}

/// Returns the sandbox for orders about the whole tree that the session works in.
pub async fn whole(hub: &Arc<Hub>, session: &Arc<Session>) -> Result<Arc<Sandbox>> {
    checkpoint::settle(hub, session).await?;
    let setup = session.setup();
    let place =
        setup.workspace.as_ref().map_or_else(|| setup.bound.whole(), |workspace| workspace.copy.clone());
    Ok(Owner::of(hub, session).tree(&setup, &place, None))
}

pub async fn order_whole(hub: &Arc<Hub>, session: &Arc<Session>, order: Order) -> Result<Report> {
    whole(hub, session).await?.order(order).await
}

/// Does `work`, which writes files for `command`. The session works meanwhile, so prompts wait. It goes
/// through with that even if it is stopped, or if the caller does not wait.
pub async fn restoring(
    hub: &Arc<Hub>,
    session: &Arc<Session>,
    command: &'static str,
    work: impl Future<Output = Result<()>> + Send + 'static,
) -> Result<()> {
    session.begin_command(command)?;
    let hub = hub.clone();
    let session = session.clone();
    let done = tokio::spawn(async move {
        let done = async {
            checkpoint::settle(&hub, &session).await?;
            work.await?;
            session.sync().await
        };
        let done = done.await;
        hub.finish_work(&session, Ok(None));
        done
    });
    done.await.map_err(Error::failed)?.map_err(|error| error.about(format!("cannot {command}")))
}

/// Undoes or redoes one turn.
pub async fn travel(hub: &Arc<Hub>, session: &Arc<Session>, direction: Direction) -> Result<()> {
    restoring(hub, session, direction.verb(), cross(hub.clone(), session.clone(), direction)).await
}

/// Why the trail has no turn in that direction.
pub fn nothing_to_cross(setup: &Setup, direction: Direction) -> Error {
    Error::invalid(match direction {
        _ if !setup.config().has_checkpoints => "checkpoints are off",
        Direction::Undo => "no earlier turn can be undone",
        Direction::Redo => "nothing was undone since the last prompt",
    })
}

async fn cross(hub: Arc<Hub>, session: Arc<Session>, direction: Direction) -> Result<()> {
    let next = session.replay(Reader::trail).await?.next(direction).cloned();
    let Mark { other_side, effect } = next.ok_or_else(|| nothing_to_cross(&session.setup(), direction))?;
    let point = other_side.clone();
    let messages = session.replay(move |reader| reader.history_at(&point)).await?.messages().to_vec();
    let paths = match effect {
        Effect::Changed { at, .. } | Effect::Merged { at, .. } | Effect::Uncovered { at } => {
            let checkpoint = checkpoint::at(&session, at)?;
            let to = if direction == Direction::Undo { Side::Before } else { Side::After };
            require_writable(&session)?;
            checkpoint::order(&hub, &session, &checkpoint, Order::Check { number: checkpoint.number, to })
                .await?;
            restore(&hub, &session, &checkpoint, to, direction.verb()).await?.paths
        }
        Effect::Untouched | Effect::Open { .. } => 0,
    };
    let event = match direction {
        Direction::Undo => Event::Undone { paths, messages },
        Direction::Redo => Event::Redone { paths, messages },
    };
    session.record_return(&event, other_side)
}

pub fn require_writable(session: &Session) -> Result<()> {
    if session.setup().rights.is_writable {
        Ok(())
    } else {
        Err(Error::denied("the session's sandbox cannot write the cwd"))
    }
}

/// Its caller records the event that ends it.
pub async fn restore(
    hub: &Hub,
    session: &Session,
    checkpoint: &Checkpoint,
    to: Side,
    command: &str,
) -> Result<Report> {
    session.record(&Event::Restoring { command: command.into() })?;
    let restored =
        checkpoint::order(hub, session, checkpoint, Order::Restore { number: checkpoint.number, to }).await;
    if let Err(error) = &restored {
        session.close_restore(&error.cause())?;
    }
    restored
}
