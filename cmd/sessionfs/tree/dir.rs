//! What all the files of one session's directory share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ninep::{Error, Result, Use};

use crate::caller::Caller;
use crate::hub::Hub;
use crate::live::{Session, State};
use crate::relation::Relation;

const REMOVING: Duration = Duration::from_secs(5);

/// A session, and who is looking at it.
#[derive(Clone)]
pub struct SessionDir {
    pub session: Arc<Session>,
    pub caller: Caller,
}

impl SessionDir {
    pub fn hub(&self) -> &Arc<Hub> {
        &self.caller.hub
    }

    /// Rights may have changed, or the session ended, since the walk to it.
    pub fn require_visible(&self) -> Result<()> {
        if self.session.look(State::is_dead) || !self.caller.sees(&self.session) {
            return Err(Error::not_found(format!("session {}", self.session.name())));
        }
        Ok(())
    }

    /// As [`Caller::require`].
    pub fn require(&self, allowed: &[Relation], what: &str) -> Result<()> {
        self.require_visible()?;
        self.caller.require(&self.session, allowed, what)
    }

    /// Refuses an agent unless the session is its own or a child.
    pub fn require_control(&self, what: &str) -> Result<()> {
        self.require(&[Relation::Own, Relation::Child], what)
    }

    /// The rule for a file whose row gives none. Most files can show what the session's commands have read,
    /// so an agent reads them only if its own commands could read as much. A link does not give that.
    pub fn allow(&self, how: Use) -> Result<()> {
        match how {
            Use::See => self.require_visible(),
            Use::Write => self.require_control("control"),
            Use::Read if self.caller.could_read(&self.session) => self.require_visible(),
            Use::Read => self.require(&[], "read the work of"),
        }
    }

    /// `rm -r` removes `ctl` before it comes to `turn/`, and need not go through every tree there.
    pub fn note_removal(&self) {
        *self.session.removal.lock() =
            Some((Instant::now(), self.caller.agent.as_ref().map(|agent| agent.key.clone())));
    }

    pub fn is_being_removed(&self) -> bool {
        let agent = self.caller.agent.as_ref().map(|agent| &agent.key);
        self.session
            .removal
            .lock()
            .as_ref()
            .is_some_and(|(at, by)| at.elapsed() < REMOVING && by.as_ref() == agent)
    }

    /// The time of its last event.
    pub fn modified(&self) -> u32 {
        ninep::seconds(self.session.look(|state| state.journal().modified()))
    }
}
