//! `merge` and `update`: one side of a workspace's changes, brought to the other.

use std::sync::Arc;

use ninep::{Error, Result};
use session::{Checkpoint, Event, Setup, Workspace};
use store::Side;
use store::order::Order;

use super::{checkpoint, undo};
use crate::hub::Hub;
use crate::live::Session;

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// From the workspace to the project.
    Merge,
    Update,
}

impl Flow {
    pub fn verb(self) -> &'static str {
        if self == Self::Merge { "merge" } else { "update" }
    }
}

pub fn workspace_of(setup: &Setup) -> Result<Workspace> {
    setup
        .workspace
        .clone()
        .ok_or_else(|| Error::invalid("the session has no workspace of its own; set workspace=own"))
}

pub async fn run(hub: &Arc<Hub>, session: &Arc<Session>, flow: Flow) -> Result<()> {
    undo::restoring(hub, session, flow.verb(), transfer(hub.clone(), session.clone(), flow)).await
}

async fn transfer(hub: Arc<Hub>, session: Arc<Session>, flow: Flow) -> Result<()> {
    workspace_of(&session.setup())?;
    undo::require_writable(&session)?;
    let _alone = hub.merging.lock().await;
    if step(&hub, &session, flow).await? == Progress::Earlier {
        step(&hub, &session, flow).await?;
    }
    Ok(())
}

#[derive(PartialEq)]
enum Progress {
    All,
    /// The rest of an attempt that was cut short, without what has been done since.
    Earlier,
}

async fn step(hub: &Arc<Hub>, session: &Arc<Session>, flow: Flow) -> Result<Progress> {
    let Workspace { copy, origin } = workspace_of(&session.setup())?;
    let is_update = flow == Flow::Update;
    let [from, to] = if is_update { [origin, copy] } else { [copy, origin] }
        .map(|place| checkpoint::fresh(session, &place));
    checkpoint::order(hub, session, &from, Order::Offer).await?;
    let planned = checkpoint::order(hub, session, &to, Order::Merge { number: to.number, is_update }).await?;
    let progress = if planned.number == to.number { Progress::All } else { Progress::Earlier };
    let checkpoint = Checkpoint { number: planned.number, ..to };
    let paths = undo::restore(hub, session, &checkpoint, Side::After, flow.verb()).await?.paths;
    session.record(&Event::Merged { command: flow.verb().into(), checkpoint, paths })?;
    if !is_update || paths == 0 && planned.text.is_empty() {
        return Ok(progress);
    }
    session.record(&Event::Context {
        source: "update".into(),
        text: format!(
            "The user's newer work is here now, as uncommitted changes that you must keep. {}",
            planned.text
        ),
    })?;
    Ok(progress)
}
