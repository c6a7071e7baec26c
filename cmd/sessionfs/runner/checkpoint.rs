//! The checkpoint around a turn's changes. `ollie-tool` does the work, in the session's sandbox.

use std::sync::Arc;
use std::time::Duration;

use job::{Job, Place, Site};
use ninep::{Error, Result};
use session::{Checkpoint, Event};

use super::command::{Commands, Finished};
use crate::hub::Hub;
use crate::live::Session;
use crate::site;

const SCRIPT: &str = "exec \"$OLLIE_TOOL\" checkpoint \"$@\"";
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// What `ollie-tool checkpoint VERB` says.
pub async fn run(commands: &Commands, checkpoint: &Checkpoint, verb: &str) -> Result<String> {
    let site = Site {
        owner: commands.session.key.clone(),
        place: checkpoint.place.clone(),
        profile: commands.session.setup().config().sandbox.clone(),
        checkpoints: true,
        rules: site::rules(&commands.hub, &commands.session)?,
        ..Site::default()
    };
    let args = vec![verb.into(), checkpoint.number.to_string()];
    let job = Job { site, script: SCRIPT.into(), args, ..Job::default() };
    let Finished { output, code, trouble, .. } = commands.run_on(&checkpoint.exec, &job, TIME_LIMIT).await?;
    let said = String::from_utf8_lossy(&output).into_owned();
    match trouble {
        None => Ok(said),
        Some(_) if code == 1 => Err(Error::invalid(said.trim())),
        Some(trouble) => Err(Error::failed(format!("{trouble} {said}").trim())),
    }
}

/// The checkpoint whose event is at `offset`.
pub fn at(session: &Session, offset: u64) -> Result<Checkpoint> {
    match session.event_at(offset)? {
        Event::Checkpoint(checkpoint) => Ok(checkpoint),
        _ => Err(Error::failed("the journal was changed behind this server")),
    }
}

fn open(session: &Session) -> Result<Option<Checkpoint>> {
    session.summary(|it| it.checkpoints.open).map(|offset| at(session, offset)).transpose()
}

/// Makes sure that the turn has a checkpoint, or is known to have none, before a call that may change files.
pub async fn cover(commands: &Commands) -> Result<()> {
    let session = &commands.session;
    // The agent may move its cwd anywhere within `bound`.
    let setup = session.setup();
    if session.summary(|it| it.checkpoints.is_settled) {
        let has_moved = open(session)?.is_some_and(|open| !setup.bound.root().starts_with(open.place.cwd));
        return if has_moved { session.give_up_checkpoint("the cwd moved during the turn") } else { Ok(()) };
    }
    close(commands).await?;
    let checkpoint = Checkpoint {
        number: session.summary(|it| it.events),
        place: Place { cwd: setup.bound.root().into(), top: None, ..setup.bound.clone() },
        exec: setup.config().exec.clone(),
        omits: String::new(),
    };
    match run(commands, &checkpoint, "begin").await {
        Ok(omits) => {
            if !omits.is_empty() && session.summary(|it| it.checkpoints.omits != omits) {
                session.record(&Event::notice(&omits))?;
            }
            session.record(&Event::Checkpoint(Checkpoint { omits, ..checkpoint }))
        }
        Err(error) => session.give_up_checkpoint(&error.cause()),
    }
}

/// Closes the open checkpoint, if there is one.
pub async fn close(commands: &Commands) -> Result<()> {
    let _alone = commands.session.closing.lock().await;
    finish(commands).await
}

/// Starts to close one that a crash left open.
pub fn recover(hub: &Arc<Hub>, session: &Arc<Session>) {
    if session.summary(|it| it.checkpoints.open.is_none()) {
        return;
    }
    let commands = Commands::new(hub, session);
    tokio::spawn(async move {
        let Commands { hub, session, .. } = &commands;
        let _alone = session.closing.lock().await;
        hub.servers.await_execfs().await;
        if let Err(error) = finish(&commands).await {
            hub.notes.note(&format!("session/{}", session.name()), error);
        }
    });
}

async fn finish(commands: &Commands) -> Result<()> {
    let Some(open) = open(&commands.session)? else { return Ok(()) };
    let said = run(commands, &open, "end").await;
    match said.and_then(|count| count.trim().parse().map_err(|_| Error::failed(count))) {
        Ok(paths) => commands.session.record(&Event::Changed { paths }),
        Err(error) => commands.session.give_up_checkpoint(&error.cause()),
    }
}
