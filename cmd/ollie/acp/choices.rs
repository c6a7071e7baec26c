//! The editor's menus: the agent, which is also its mode, the sandbox and the model.

use std::time::Duration;

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption, SessionMode,
    SessionModeState,
};
use anyhow::{Result, bail, ensure};
use client::Session;
use config::Key;
use ninep::{Files, NodeRef};
use session::Status;
use tokio::time::timeout;

use crate::output::note;

/// A provider that is slow to list its models must not hold up the session.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Choices {
    agents: Vec<String>,
    profiles: Vec<String>,
    models: Vec<String>,
}

impl Choices {
    pub async fn read(root: &NodeRef, session: &Session, profiles: Vec<String>) -> Result<Self> {
        let mut choices = Self { agents: names(&root.read("agents").await?), profiles, models: Vec::new() };
        choices.read_models(session).await;
        Ok(choices)
    }

    pub async fn read_models(&mut self, session: &Session) {
        let listed = timeout(PATIENCE, session.dir.read("models")).await;
        let listed = listed.unwrap_or_else(|_| Err(ninep::Error::failed("the provider is slow to answer")));
        let listed = listed.inspect_err(|error| note(&format!("no list of models: {error}")));
        self.models = names(&listed.unwrap_or_default());
    }

    pub fn modes(&self, status: &Status) -> SessionModeState {
        let modes = including(&self.agents, &status.agent).map(|name| SessionMode::new(name.clone(), name));
        SessionModeState::new(status.agent.clone(), modes.collect())
    }

    pub fn options(&self, status: &Status) -> Vec<SessionConfigOption> {
        let menu = |key: Key, title: &str, names: &[String], current: &String| {
            let options =
                including(names, current).map(|name| SessionConfigSelectOption::new(name.clone(), name));
            SessionConfigOption::select(key.name(), title, current.clone(), options.collect::<Vec<_>>())
        };
        vec![
            menu(Key::Agent, "Agent", &self.agents, &status.agent)
                .category(SessionConfigOptionCategory::Mode),
            menu(Key::Sandbox, "Sandbox", &self.profiles, &status.sandbox),
            menu(Key::Model, "Model", &self.models, &status.listing.model)
                .category(SessionConfigOptionCategory::Model),
        ]
    }
}

pub async fn set(session: &Session, key: &str, value: &str) -> Result<()> {
    ensure!(!value.contains(['\n', '\r']), "a name is one line");
    match Key::named(key) {
        // Unlike `cfg`, `ctl` takes it during a turn.
        Ok(Key::Sandbox) => session.ctl(&format!("sandbox {value}")).await?,
        Ok(key @ (Key::Agent | Key::Model)) => session.dir.write(key.name(), value.to_owned()).await?,
        _ => bail!("there is no option {key:?}; the options are agent, sandbox and model"),
    }
    Ok(())
}

fn names(listing: &str) -> Vec<String> {
    listing.lines().filter_map(|line| line.split('\t').next()).map(String::from).collect()
}

/// A menu must hold its present value, which may be a project's agent or a model that is not listed.
fn including(names: &[String], current: &String) -> impl Iterator<Item = String> {
    names.iter().cloned().chain((!names.contains(current)).then(|| current.clone()))
}
