//! One turn, or one compaction, from its assignment to the disk.

use std::sync::Arc;
use std::time::Duration;

use agent::{Agent, Halt};
use authored::AgentFile;
use ninep::Result;
use session::{Event, Outcome, Reader};
use tokio_util::sync::CancellationToken;

use super::command::Commands;
use super::host::{TurnHost, halt};
use super::tools::Equipment;
use super::{checkpoint, peers, steering};
use crate::brought;
use crate::hub::Hub;
use crate::live::{Assignment, Session, Work};
use crate::project::Project;

/// How long a stop waits to learn whether the prompt has any hook to pass.
const GRACE: Duration = Duration::from_secs(1);

pub async fn carry_out(hub: Arc<Hub>, Assignment { session, work, stop, focus }: Assignment) {
    let ended = perform(&hub, &session, work, &focus, &stop).await;
    finish(&hub, &session, ended);
}

/// Hands the session back. With no write to refuse, a failure goes to `errors`.
pub fn finish(hub: &Hub, session: &Arc<Session>, ended: Result<Option<Outcome>>) {
    if let Err(error) = session.finish(ended) {
        hub.notes.note(&format!("session/{}", session.name()), error);
    }
}

/// Says how a turn ended.
async fn perform(
    hub: &Arc<Hub>,
    session: &Arc<Session>,
    work: Work,
    focus: &str,
    stop: &CancellationToken,
) -> Result<Option<Outcome>> {
    let commands = Commands::new(hub, session);
    if let Some(at) = session.summary(|it| it.prompt).filter(|_| work == Work::Turn) {
        peers::note(session, &session.event_at(at)?);
    }
    let ended = async {
        let file = tokio::select! {
            file = load_agent(hub, session, work) => file,
            () = async { stop.cancelled().await; tokio::time::sleep(GRACE).await } => return None,
        };
        stop.run_until_cancelled(async { converse(&commands, file?, work, focus).await }).await
    };
    let ended = ended.await.unwrap_or_else(|| Err(Halt::new(Outcome::Stopped, "stopped")));
    commands.tidy().await;
    tokio::try_join!(checkpoint::close(&commands), steering::report(&commands))?;
    let (outcome, text) = match ended {
        Ok(answer) => (Outcome::Done, answer),
        Err(halt) => (halt.outcome, halt.message),
    };
    if work == Work::Turn {
        peers::answer(hub, session, outcome, &text);
        session.close_turn(outcome, text)?;
    } else if outcome != Outcome::Done {
        session.record(&Event::notice(format!("cannot compact: {text}")))?;
    }
    session.sync().await?;
    Ok((work == Work::Turn).then_some(outcome))
}

/// A prompt that no hook examines joins the context here, and so stays there whatever ends the turn.
async fn load_agent(hub: &Hub, session: &Session, work: Work) -> Result<(AgentFile, Arc<Project>), Halt> {
    session.summary(|it| it.doubt()).map_or(Ok(()), |doubt| Err(Halt::failed(doubt)))?;
    let (file, project) = brought::agent(hub, session).await.map_err(halt)?;
    if work == Work::Turn && !file.examines_prompts() {
        session.record(&Event::Passed).map_err(halt)?;
    }
    Ok((file, project))
}

/// The part of the work that a stop drops.
async fn converse(
    commands: &Commands,
    (file, project): (AgentFile, Arc<Project>),
    work: Work,
    focus: &str,
) -> Result<String, Halt> {
    let Commands { hub, session, .. } = commands;
    let gathered =
        tokio::try_join!(Equipment::gather(hub, session, file, project), session.replay(Reader::history));
    let (equipment, history) = gathered.map_err(halt)?;
    if work == Work::Turn {
        equipment.opening.iter().try_for_each(|event| session.record(event)).map_err(halt)?;
    }
    let host = TurnHost::new(commands, equipment);
    if let Some(at) = session.summary(|it| it.prompt).filter(|_| work == Work::Turn) {
        host.attachments.note(&session.event_at(at).map_err(halt)?);
    }
    let mut agent = Agent::new(&host, history, session.summary(|it| it.tokens));
    if work == Work::Turn { agent.turn().await } else { agent.compact(focus).await.map(|()| String::new()) }
}
