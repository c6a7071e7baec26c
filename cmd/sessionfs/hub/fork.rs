//! A new session with another's history.

use std::sync::Arc;
use std::{fs, io};

use agent::{Event, Outcome, Prompt, Setup};
use ninep::{Error, Result};

use super::Hub;
use crate::rights::{self, Who};
use crate::session::Session;
use crate::store::{Store, VERSION};

impl Hub {
    pub fn check_fork(&self, source: &Session, who: &Who, name: &str) -> Result<()> {
        self.check_name(name, None)?;
        let Some(agent) = who.agent() else { return Ok(()) };
        if !source.setup().place.cwd.starts_with(&agent.setup().place.cwd) {
            return Err(Error::denied("a child's cwd must be inside its parent's"));
        }
        rights::may_beget(agent)
    }

    /// The fork has `source`'s conversation, settings and plan, and is a child if an agent asks.
    pub async fn fork(self: &Arc<Self>, source: &Session, who: &Who, name: &str) -> Result<()> {
        let (key, mut setup) = (self.new_key(), Setup::clone(&source.setup()));
        let parent = who.agent().map(|agent| agent.key.clone());
        if parent.is_some() {
            setup.bound = setup.place.clone();
        }
        let opening =
            [Event::Created { version: VERSION, name: name.into(), parent }, Event::Configured(setup.into())];
        let (from, plan) = (source.name(), source.path("desk/plan"));
        let past = source.lock().store.events(0)?;
        // Built among the killed, so that a crash leaves no half of a session, and the sweep tidies up.
        let dir = self.killed.join(&key);
        let copy = move || {
            let mut store = Store::create(dir)?;
            opening.iter().try_for_each(|event| store.append(event))?;
            for event in past {
                inherited(event?.1).iter().try_for_each(|event| store.append(event))?;
            }
            if store.summary.in_turn {
                let closing = store.history()?.closing(Outcome::Stopped, "forked during this turn".into());
                closing.iter().try_for_each(|event| store.append(event))?;
            }
            store.append(&Event::Forked { from })?;
            if plan.exists() {
                fs::create_dir(store.dir.join("desk"))?;
                fs::copy(plan, store.dir.join("desk/plan"))?;
            }
            io::Result::Ok(store)
        };
        let mut store = tokio::task::spawn_blocking(copy).await.map_err(Error::failed)??;
        self.check_fork(source, who, name)?;
        store.move_to(self.living.join(&key))?;
        self.admit(key, store);
        Ok(())
    }
}

/// What a fork keeps of an event: the conversation, and nothing of queues, peers or processes.
fn inherited(event: Event) -> Option<Event> {
    match event {
        Event::Prompt(prompt) => Some(Event::Prompt(Prompt { lane: None, ..prompt })),
        Event::Turn { .. }
        | Event::Context { .. }
        | Event::Text { .. }
        | Event::Reasoning { .. }
        | Event::Response(_)
        | Event::Call(_)
        | Event::Result { .. }
        | Event::Notice { .. }
        | Event::Forked { .. }
        | Event::End { .. } => Some(event),
        _ => event.resets().is_some().then_some(event),
    }
}
