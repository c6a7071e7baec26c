//! The `subagent` tool: a task for a new session, and its answer.

use std::sync::Arc;

use config::{Edit, Key};
use ninep::{Error, Result};
use session::{Event, Lane, Prompt};

use crate::caller::Caller;
use crate::live::Session;
use crate::lives;
use crate::registry::Registry;

pub const TOOL: &str = "subagent";
/// How the names of these sessions start.
const MARK: &str = "sub-";

/// An empty `agent` or `cwd` means what a new session of the caller's starts with.
pub struct Task<'a> {
    pub prompt: &'a str,
    pub agent: &'a str,
    pub cwd: &'a str,
}

/// Gives the answer, and the session that gave it. Dropping this stops that session.
pub async fn run(caller: &Caller, task: Task<'_>) -> Result<(String, Arc<Session>)> {
    if task.prompt.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty"));
    }
    let prompt = Prompt { text: task.prompt.to_owned(), ..caller.prompt()? };
    let mut edit = Edit::one(Key::Agent, task.agent).map_err(Error::invalid)?;
    edit.add(Key::Cwd.name(), task.cwd).map_err(Error::invalid)?;
    make_way(caller).await?;
    let name = format!("{MARK}{}", caller.hub.registry.new_key());
    let child = lives::create(caller, &name, &edit.without_blanks()).await?;
    if let Some(parent) = &caller.agent {
        parent.record(&Event::notice(format!("the subagent is session {name}")))?;
    }
    child.submit(prompt, Lane::Peer)?;
    let mut waiting = Waiting { registry: &caller.hub.registry, child: Some(&child) };
    let answer = child.reply().await;
    waiting.child = None;
    drop(waiting);
    Ok((answer.map_err(|error| error.about("the subagent did not finish"))?, child))
}

/// A child stays, for people to read, until its place is needed.
async fn make_way(caller: &Caller) -> Result<()> {
    let Some(parent) = caller.agent.as_ref().filter(|_| caller.may_create_children(1).is_err()) else {
        return Ok(());
    };
    let has_finished = |child: &&Arc<Session>| {
        child.name().starts_with(MARK)
            && child.look(|state| !state.is_working() && state.running().len() == 0)
    };
    match caller.hub.registry.family(parent).iter().skip(1).find(has_finished) {
        Some(oldest) => lives::kill(&caller.hub, oldest).await,
        None => Ok(()),
    }
}

/// Stops a session whose answer nobody waits for any more.
struct Waiting<'a> {
    registry: &'a Registry,
    child: Option<&'a Arc<Session>>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let family = self.child.into_iter().flat_map(|child| self.registry.family(child));
        family.for_each(|member| member.interrupt());
    }
}
