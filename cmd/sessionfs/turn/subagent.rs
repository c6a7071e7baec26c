//! The `subagent` tool as a function. It is done here and not by its script, so that it has no time
//! limit and needs no mount.

use std::sync::Arc;

use agent::{Event, Lane};
use ninep::{Error, Result};

use crate::rights::{self, Who};
use crate::session::Session;
use crate::setup::{self, Wishes};

pub const TOOL: &str = "subagent";
/// How the names of these children start.
const MARK: &str = "sub-";

/// Gives `task` to a new child, and waits for its answer. An empty `agent` means the parent's own.
pub async fn run(parent: &Arc<Session>, task: &str, agent: &str) -> Result<String> {
    if task.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty"));
    }
    let (hub, who) = (&parent.hub, Who::Agent(parent.clone()));
    let prompt = who.prompt(task.to_owned())?;
    if rights::may_beget(parent).is_err()
        && let Some(oldest) = hub.family(parent).iter().skip(1).find(|child| has_finished(child))
    {
        hub.kill(oldest).await?;
    }
    let name = format!("{MARK}{}", hub.new_key());
    let child = setup::create(hub, &who, &name, &Wishes::one("agent", agent)?).await?;
    parent.record(&Event::notice(format!("the subagent is session {name}")))?;
    child.submit(prompt, Lane::Peer)?;
    child.reply().await.map_err(|error| error.about("the subagent did not finish"))
}

/// Such a child stays, for people to read, until its place is needed.
fn has_finished(child: &Session) -> bool {
    let inner = child.lock();
    inner.store.summary.name.starts_with(MARK) && inner.work.is_none() && inner.running.is_empty()
}
