//! One turn, or one compaction, from its assignment to the disk.

use std::sync::Arc;
use std::time::Duration;

use agent::{Agent, Halt};
use authored::AgentFile;
use ninep::Result;
use session::{Event, Outcome};
use tokio_util::sync::CancellationToken;

use super::command::Commands;
use super::host::{TurnHost, halt};
use super::inputs::TurnInputs;
use super::{ask, checkpoint, git_controls, peers};

use crate::hub::Hub;
use crate::live::{Assignment, Session, Work};
use crate::resolver::{self, Resolution};
use crate::views;

/// How long a stop waits to learn whether the prompt has any hook to pass.
const GRACE: Duration = Duration::from_secs(1);

pub async fn carry_out(hub: Arc<Hub>, Assignment { session, work, stop, focus }: Assignment) {
    let ended = perform(&hub, &session, work, &focus, &stop).await;
    hub.finish_work(&session, ended);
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
    if let Some(at) = session.summary(|summary| summary.prompt).filter(|_| work == Work::Turn) {
        peers::note(session, &session.event_at(at)?);
    }
    views::prepare(hub, session);
    let ended = async {
        let file = tokio::select! {
            file = load_agent(hub, session, work) => file,
            () = async { stop.cancelled().await; tokio::time::sleep(GRACE).await } => return None,
        };
        stop.run_until_cancelled(async { converse(&commands, file?, work, focus).await }).await
    };
    let ended = ended.await.unwrap_or_else(|| Err(Halt::new(Outcome::Stopped, "stopped")));
    commands.tidy().await;
    tokio::try_join!(checkpoint::leave(&commands), git_controls::report(&commands))?;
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
async fn load_agent(hub: &Hub, session: &Arc<Session>, work: Work) -> Result<(AgentFile, Resolution), Halt> {
    let resolution = resolver::refresh(hub, session).await.map_err(halt)?;
    resolution.require_rules().map_err(halt)?;
    let mut file = resolution.agent.clone().map_err(halt)?;
    // The guards come from the rights, which also hold those of the parent and those that have left their files.
    let hooks = std::mem::replace(&mut file.hooks, session.setup().rights.restrictions().guards);
    for (hook, commands) in [&hooks].into_iter().chain(resolution.project.hooks()).flatten() {
        let others = commands.iter().filter(|command| !command.is_guard(*hook));
        file.hooks.entry(*hook).or_default().extend(others.cloned());
    }
    if work == Work::Turn && !file.examines_prompts() {
        session.record(&Event::Passed).map_err(halt)?;
    }
    Ok((file, resolution))
}

/// The part of the work that a stop drops.
async fn converse(
    commands: &Commands,
    (file, resolution): (AgentFile, Resolution),
    work: Work,
    focus: &str,
) -> Result<String, Halt> {
    let Commands { hub, session, .. } = commands;
    if let (Err(refusal), Some(cause)) =
        (resolution.require_enforced(&session.setup()), &resolution.project.unenforced)
    {
        // The rule in the way may be one that its file no longer shows.
        let notices = resolution.notices(hub, &session.setup());
        notices.iter().try_for_each(|notice| session.record(&Event::notice(notice))).map_err(halt)?;
        ask::for_weak_hide(hub, session, cause).await.map_err(|_| halt(refusal))?;
    }
    let ready = hub.servers.ready(&session.key, session.setup());
    let gathered =
        tokio::try_join!(TurnInputs::gather(hub, session, file, resolution), session.history(&ready.history));
    let ((inputs, of_model, opening), history) = gathered.map_err(halt)?;
    if work == Work::Turn {
        opening.iter().try_for_each(|event| session.record(event)).map_err(halt)?;
    }
    let host = TurnHost::new(commands, inputs, of_model);
    if let Some(at) = session.summary(|summary| summary.prompt).filter(|_| work == Work::Turn) {
        host.attachments.note(&session.event_at(at).map_err(halt)?);
    }
    let mut agent = Agent::new(&host, history, session.summary(|summary| summary.tokens));
    if work == Work::Turn { agent.turn().await } else { agent.compact(focus).await.map(|()| String::new()) }
}
