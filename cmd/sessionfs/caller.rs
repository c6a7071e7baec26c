//! Who is asking, and the rules of [`crate::relation`] applied to the sessions that exist.

use std::sync::Arc;

use ninep::{Error, Result};
use service::Principal;
use session::{Listing, Prompt};

use crate::hub::Hub;
use crate::live::{MAX_HOPS, Session, State};
use crate::relation::{self, Relation, Ties};

const MAX_DEPTH: usize = 4;
/// How many sessions may descend from one that a person made.
const MAX_FAMILY: usize = 32;

#[derive(Clone)]
pub struct Caller {
    pub hub: Arc<Hub>,
    /// The session whose agent it is. With none, it is a person.
    pub agent: Option<Arc<Session>>,
}

impl Caller {
    pub fn new(hub: &Arc<Hub>, who: Principal) -> Result<Self> {
        let agent = match who {
            Principal::Person(_) => None,
            Principal::Agent { key, .. } => {
                Some(hub.registry.by_key(&key).ok_or_else(|| Error::not_found(format!("session {key}")))?)
            }
        };
        Ok(Self { hub: hub.clone(), agent })
    }

    pub fn is_person(&self) -> bool {
        self.agent.is_none()
    }

    /// None for a person.
    pub fn relation(&self, session: &Arc<Session>) -> Option<Relation> {
        let agent = self.agent.as_ref()?;
        if agent.key == session.key {
            return Some(Relation::Own);
        }
        let is_linked = agent.summary(|summary| summary.peers.contains(&session.key));
        let is_descendant = self.hub.registry.lineage(session).any(|elder| elder.key == agent.key);
        Some(relation::relation(&agent.setup(), &session.setup(), Ties { is_descendant, is_linked }))
    }

    /// Tells whether its own commands could read all that those of `session` can. A link does not give that.
    pub fn could_read(&self, session: &Arc<Session>) -> bool {
        self.agent
            .as_ref()
            .is_none_or(|agent| self.sees(session) && relation::could_read(&agent.setup(), &session.setup()))
    }

    pub fn sees(&self, session: &Arc<Session>) -> bool {
        self.relation(session) != Some(Relation::Stranger)
    }

    /// Returns what `show` makes of the listing of each session that it sees, oldest first.
    pub fn listed<T>(&self, show: impl Fn(&Listing) -> T) -> Vec<T> {
        if !self.is_person() {
            let visible = self.hub.registry.all().into_iter().filter(|session| self.sees(session));
            return visible.map(|session| show(&session.listing())).collect();
        }
        let mut shown = Vec::new();
        self.hub.registry.each_listing(|listing| shown.push(show(listing)));
        shown
    }

    /// Refuses an agent unless `session` is one of `allowed` to it. `what` goes after "an agent may not".
    pub fn require(&self, session: &Arc<Session>, allowed: &[Relation], what: &str) -> Result<()> {
        match self.relation(session).filter(|relation| !allowed.contains(relation)) {
            None => Ok(()),
            Some(Relation::Own) => Err(Error::denied(format!("an agent may not {what} its own session"))),
            Some(_) => Err(Error::denied(format!("an agent may not {what} {}", session.short_name()))),
        }
    }

    /// A prompt from whoever this is, with no text yet.
    pub fn prompt(&self) -> Result<Prompt> {
        let Some(agent) = &self.agent else { return Ok(Prompt::default()) };
        let hops = agent.summary(|summary| summary.hops + 1);
        if hops > MAX_HOPS {
            let cause =
                format!("agents have prompted each other {MAX_HOPS} times; a person must prompt next");
            return Err(Error::new(libc::ELOOP, cause));
        }
        Ok(Prompt { from: Some(agent.name()), hops, ..Prompt::default() })
    }

    /// Refuses a wait for `session` to be idle that would hold up that very session.
    pub fn may_await(&self, session: &Session) -> Result<()> {
        let Some(agent) = &self.agent else { return Ok(()) };
        let is_above = self.hub.registry.lineage(agent).any(|elder| elder.key == session.key);
        if agent.key == session.key || is_above && session.look(State::is_working) {
            return Err(Error::new(
                libc::EDEADLK,
                format!("the turn of {} waits for this command", session.short_name()),
            ));
        }
        Ok(())
    }

    /// Whether it may make `count` more sessions, which for an agent are its children.
    pub fn may_create_children(&self, count: usize) -> Result<()> {
        let Some(parent) = &self.agent else { return Ok(()) };
        let registry = &self.hub.registry;
        if registry.by_key(&parent.key).is_none() {
            return Err(Error::not_found("its parent was killed"));
        }
        let lineage: Vec<_> = registry.lineage(parent).collect();
        if lineage.len() > MAX_DEPTH {
            return Err(Error::denied(format!("children may be nested {MAX_DEPTH} deep")));
        }
        if lineage.last().is_some_and(|root| registry.family(root).len() - 1 + count > MAX_FAMILY) {
            return Err(Error::denied(format!(
                "a session may have {MAX_FAMILY} descendants; kill one first"
            )));
        }
        Ok(())
    }
}
