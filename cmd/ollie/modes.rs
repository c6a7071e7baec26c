//! Moving a session between working, asking before edits and planning, for the chat and for editors.

use anyhow::Result;
use client::Session;
use config::Key;
use ninep::Files;
use session::{Event, Setup};

pub const DEFAULT_AGENT: &str = "default";
pub const PLAN_AGENT: &str = "plan";
/// A command can edit a file as well as a file tool can.
const ASK_RULES: [&str; 2] = ["ask file_edit", "ask shell(writes:true)"];

/// What a session's settings, past and present, say of its mode.
#[derive(Clone, Default)]
pub struct Modes {
    /// The sandbox that was written to the session before an agent brought its own. It is empty for the default.
    own_sandbox: Option<String>,
    has_agents_sandbox: bool,
    /// The last agent that it had other than the planner.
    worker: Option<String>,
    pub plans: bool,
    pub asks: bool,
}

impl Modes {
    /// Takes in each of the session's settings, from its first on.
    pub fn note(&mut self, setup: &Setup) {
        let (layers, config) = (setup.layers(), setup.config());
        self.has_agents_sandbox = layers.agent.get(Key::Sandbox) == Some(&config.sandbox);
        if !self.has_agents_sandbox || self.own_sandbox.is_none() {
            self.own_sandbox = Some(layers.session.get(Key::Sandbox).unwrap_or_default().into());
        }
        let grants = setup.rights.granted();
        self.asks = ASK_RULES.iter().all(|rule| grants.iter().any(|grant| grant.to_string() == *rule));
        self.plans = config.agent == PLAN_AGENT;
        if !self.plans {
            self.worker = Some(config.agent.clone());
        }
    }

    /// Returns the agent to go back to after planning.
    pub fn worker(&self) -> &str {
        self.worker.as_deref().unwrap_or(DEFAULT_AGENT)
    }

    /// Starts or stops asking before edits. That holds from the next call, also during a turn.
    pub async fn set_asking(&self, session: &Session, asks: bool) -> Result<()> {
        match (asks, self.asks) {
            (true, _) => session.grant(&ASK_RULES.map(String::from)).await,
            (false, true) => session.grant(&ASK_RULES.map(|rule| format!("drop {rule}"))).await,
            (false, false) => Ok(()),
        }
    }

    /// Switches to `agent`, or returns true if the session is too busy for that. A session keeps an agent's sandbox
    /// after a switch, but a person who leaves a mode expects its sandbox to go with it.
    pub async fn switch(&self, session: &Session, agent: &str) -> Result<bool> {
        let seen = session.status().await?.events;
        match session.dir.write("agent", agent.to_owned()).await {
            Err(error) if error.errno == libc::EBUSY => return Ok(true),
            written => written?,
        }
        if let Some(own) = self.own_sandbox.as_ref().filter(|_| self.has_agents_sandbox) {
            let brings_none = |event: &Event| matches!(event, Event::Configured(setup) if !setup.layers().agent.has(Key::Sandbox));
            if session.events_since(seen).await?.iter().any(brings_none) {
                session.dir.write("cfg", client::form(&[(Key::Sandbox.to_string(), own.clone())])?).await?;
            }
        }
        Ok(false)
    }
}
