//! Who is asking, and what an agent may do to which session. A person may do anything.

use std::sync::Arc;

use agent::{Prompt, Setup};
use ninep::{Error, Result};

use crate::session::Session;

/// How many times agents may prompt each other in a row, with no person among them.
const MAX_HOPS: u32 = 20;
const MAX_DEPTH: usize = 4;
/// How many sessions may descend from one that a person made.
pub const MAX_FAMILY: usize = 32;

#[derive(Clone)]
pub enum Who {
    Person,
    Agent(Arc<Session>),
}

/// What a session is to whoever asks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tie {
    /// A person asks.
    Property,
    Own,
    /// Or a child's child.
    Child,
    /// A linked peer, or a session with the same rights.
    Kin,
    Stranger,
}

impl Who {
    pub fn agent(&self) -> Option<&Arc<Session>> {
        match self {
            Self::Person => None,
            Self::Agent(session) => Some(session),
        }
    }

    pub fn tie(&self, session: &Arc<Session>) -> Tie {
        let Self::Agent(agent) = self else { return Tie::Property };
        let (mine, its) = (agent.setup(), session.setup());
        // A person may have widened a child since it was made, or narrowed its parent.
        let is_within = its.bound.cwd.starts_with(&mine.bound.cwd)
            && its.get("exec") == mine.get("exec")
            && its.view.name == mine.view.name
            && its.view.mcp.is_subset(&mine.view.mcp);
        let same_profile = its.get("sandbox") == mine.get("sandbox");
        let descends = || session.hub.lineage(session).any(|elder| elder.key == agent.key);
        if agent.key == session.key {
            Tie::Own
        } else if is_within && (same_profile || its.get("sandbox") == "readonly") && descends() {
            Tie::Child
        } else if is_within && same_profile && its.place == mine.place
            || agent.summary(|it| it.peers.contains(&session.key))
        {
            Tie::Kin
        } else {
            Tie::Stranger
        }
    }

    pub fn sees(&self, session: &Arc<Session>) -> bool {
        self.tie(session) != Tie::Stranger
    }

    /// Refuses an agent unless `session` is one of `ties` to it. `what` goes after "an agent may not".
    pub fn require(&self, session: &Arc<Session>, ties: &[Tie], what: &str) -> Result<()> {
        match self.tie(session) {
            Tie::Property => Ok(()),
            tie if ties.contains(&tie) => Ok(()),
            Tie::Own => Err(Error::denied(format!("an agent may not {what} its own session"))),
            _ => Err(Error::denied(format!("an agent may not {what} {}", session.name()))),
        }
    }

    /// `text` as a prompt from whoever this is.
    pub fn prompt(&self, text: String) -> Result<Prompt> {
        let Self::Agent(agent) = self else { return Ok(Prompt { text, ..Prompt::default() }) };
        let (from, hops) = agent.summary(|it| (Some(it.name.clone()), it.hops + 1));
        if hops > MAX_HOPS {
            let cause =
                format!("agents have prompted each other {MAX_HOPS} times; a person must prompt next");
            return Err(Error::new(libc::ELOOP, cause));
        }
        Ok(Prompt { text, from, hops, lane: None })
    }

    /// Refuses a wait for `session` to be idle that would hold up that very session.
    pub fn may_await(&self, session: &Session) -> Result<()> {
        let is_above = |agent| session.hub.lineage(agent).any(|elder| elder.key == session.key);
        let is_own = self.agent().is_some_and(|agent| agent.key == session.key);
        if is_own || self.agent().is_some_and(is_above) && session.lock().work.is_some() {
            return Err(Error::new(
                libc::EDEADLK,
                format!("the turn of {} waits for this command", session.name()),
            ));
        }
        Ok(())
    }
}

/// Whether `parent` may have one more child.
pub fn may_beget(parent: &Arc<Session>) -> Result<()> {
    let lineage: Vec<_> = parent.hub.lineage(parent).collect();
    if lineage.len() > MAX_DEPTH {
        return Err(Error::denied(format!("children may be nested {MAX_DEPTH} deep")));
    }
    if lineage.last().is_some_and(|root| parent.hub.family(root).len() > MAX_FAMILY) {
        return Err(Error::denied(format!("a session may have {MAX_FAMILY} descendants; kill one first")));
    }
    Ok(())
}

/// Whether an agent whose settings are `mine` may change settings from `old` to `new`: its `own`, or a
/// child's. Every route to a setting ends here. Its cwd was held in bounds when it was resolved.
pub fn may_change(mine: &Setup, own: bool, old: &Setup, new: &Setup) -> Result<()> {
    let permitted = |key: &str| match key {
        "cwd" => true,
        _ if own => false,
        "agent" | "model" | "maxTokens" | "temperature" | "topP" | "frequencyPenalty" | "presencePenalty"
        | "reasoningEffort" | "contextWindow" => true,
        "sandbox" => [mine.get(key), "readonly"].contains(&new.get(key)),
        "maxSteps" | "maxCost" => {
            let limit = |setup: &Setup| setup.number(key).unwrap_or(f64::INFINITY);
            limit(new) <= limit(mine)
        }
        _ => new.get(key) == mine.get(key),
    };
    match crate::setup::keys().find(|key| new.get(key) != old.get(key) && !permitted(key)) {
        Some(key) if own => Err(Error::denied(format!("an agent may not change its own {key}"))),
        Some(key) => {
            Err(Error::denied(format!("a child's {key} may be no other or wider than its parent's")))
        }
        None => Ok(()),
    }
}
