//! `merge` and `update`: one side of a workspace's changes, brought to the other.

use std::sync::Arc;

use ninep::{Error, Result};
use session::{Checkpoint, Event, Lane, Prompt, Selection, Setup, Workspace};
use store::Side;
use store::order::{Flow, Order};
use text::advice;

use super::{checkpoint, undo};
use crate::hub::Hub;
use crate::live::Session;
use crate::sandbox::Owner;

const SQUASH: &str = "squash";

/// A `merge` with its arguments, or an `update`.
#[derive(Clone)]
pub enum Request {
    Merge(Selection),
    Update,
}

impl Request {
    pub fn merge(arguments: &str) -> Result<Self> {
        let selection = Selection::parse(arguments, &[SQUASH]);
        selection.map(Self::Merge).map_err(|cause| Error::invalid(cause).about("cannot merge"))
    }

    pub fn verb(&self) -> &'static str {
        if matches!(self, Self::Update) { "update" } else { "merge" }
    }

    fn flow(&self, session: &Session) -> Result<Flow> {
        let setup = session.setup();
        Ok(match self {
            Self::Update => Flow::Update,
            Self::Merge(selection) if !selection.paths.is_empty() => {
                Flow::Part(selection.below(&setup.place.cwd, &undo::tops(&setup)).map_err(Error::invalid)?)
            }
            Self::Merge(selection) if selection.has(SQUASH) => Flow::Squash,
            Self::Merge(_) => Flow::Merge(session.short_name()),
        })
    }
}

pub fn workspace_of(setup: &Setup) -> Result<Workspace> {
    setup.workspace.clone().ok_or_else(|| {
        Error::invalid(format!("the session has no workspace of its own{}", advice::set("workspace=own")))
    })
}

/// Returns what `chat` has been told of where the work went.
pub async fn run(hub: &Arc<Hub>, session: &Arc<Session>, request: Request) -> Result<Vec<String>> {
    undo::restoring(hub, session, request.verb(), transfer(hub.clone(), session.clone(), request)).await
}

async fn transfer(hub: Arc<Hub>, session: Arc<Session>, request: Request) -> Result<Vec<String>> {
    workspace_of(&session.setup())?;
    undo::require_writable(&session)?;
    let _alone = hub.merging.lock().await;
    loop {
        if let Some(notes) = step(&hub, &session, &request).await? {
            return Ok(notes);
        }
    }
}

/// Returns None if it has only finished an attempt that was cut short, which lacks what has been done since.
async fn step(hub: &Arc<Hub>, session: &Arc<Session>, request: &Request) -> Result<Option<Vec<String>>> {
    let Workspace { copy, origin } = workspace_of(&session.setup())?;
    let flow = request.flow(session)?;
    let is_update = flow == Flow::Update;
    let [from, to] = if is_update { [origin, copy] } else { [copy, origin] }
        .map(|place| checkpoint::fresh(session, &place));
    checkpoint::order(hub, session, &from, Order::Offer(flow.clone())).await?;
    // The plan's notes are true only once it is carried out.
    let receiver = Owner::of(hub, session).checkpoint(&session.setup(), &to);
    let planned = receiver.order(Order::Merge { number: to.number, flow }).await?;
    let is_new = planned.number == to.number;

    let checkpoint = Checkpoint { number: planned.number, ..to };
    let paths = undo::restore(hub, session, &checkpoint, Side::After, request.verb()).await?.paths;
    session.record(&Event::Merged { command: request.verb().into(), checkpoint, paths })?;
    planned.notes.iter().try_for_each(|note| session.record(&Event::notice(note)))?;
    if is_update {
        tell_model(session, paths, &planned.text)?;
    }
    Ok(is_new.then_some(planned.notes))
}

/// Tells the model that an update has changed `paths` files. If that has left it `tasks`, a turn begins.
fn tell_model(session: &Arc<Session>, paths: u64, tasks: &str) -> Result<()> {
    let news = "The user's newer work is in your copy now: their commits under yours, and their uncommitted changes, \
                which you must keep.";
    match tasks.trim_end() {
        "" if paths == 0 => Ok(()),
        "" => session.record(&Event::Context { source: "update".into(), text: news.into() }),
        tasks => {
            session.submit(Prompt { text: format!("{news}\n{tasks}"), ..Prompt::default() }, Lane::Steer)
        }
    }
}
