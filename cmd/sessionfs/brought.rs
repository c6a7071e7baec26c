//! Keeping what a session has from its project up to date.

use std::sync::Arc;

use authored::AgentFile;
use job::mcp::{Brought, Offer};
use ninep::{Error, Files, Result};
use serde_json::Value;
use tokio::time::timeout;

use crate::agents;
use crate::hub::Hub;
use crate::live::Session;
use crate::project::{self, Project};
use crate::views::{PATIENCE, View};

const MAX_GIVEN: usize = 64;

/// Reads the project again, and gives mcpfs its servers.
pub async fn refresh(hub: &Hub, session: &Session) -> Arc<Project> {
    let mut project = project::load(hub, &session.key, &session.setup()).await;
    let given = given_servers(hub, session);
    project.servers.retain(|own| given.iter().all(|it| it.name != own.name));
    project.servers.extend(given);
    let project = Arc::new(project);
    let old = session.project.lock().replace(project.clone());
    if old.iter().chain([&project]).any(|it| !it.servers.is_empty()) {
        // A view that leaves out mcpfs leaves out these.
        let is_wanted = match View::of(hub, session).await {
            Ok(view) => view.has_mcp().await,
            Err(_) => false,
        };
        offer(hub, session, if is_wanted { project.servers.clone() } else { Vec::new() }).await;
    }
    project
}

/// Replaces the servers that a person has given the session. No error quotes `text`, which may hold secrets.
pub async fn give_servers(hub: &Hub, session: &Session, text: &str) -> Result<()> {
    let mut file: Value = serde_json::from_str(&text::strict_json(text)).unwrap_or_default();
    let Some(Value::Object(servers)) = file.get_mut("mcpServers").map(Value::take) else {
        return Err(Error::invalid(r#"expected {"mcpServers": {"NAME": {...}}}, in one write"#));
    };
    if servers.len() > MAX_GIVEN {
        return Err(Error::invalid(format!("there may be {MAX_GIVEN} servers")));
    }
    if servers.keys().any(|name| name.contains(char::is_control)) {
        return Err(Error::invalid("a server's name holds a control character"));
    }
    *session.given_servers.lock() = servers;
    refresh(hub, session).await;
    Ok(())
}

fn given_servers(hub: &Hub, session: &Session) -> Vec<Brought> {
    let root = session.setup().bound.root().to_owned();
    let brought = |(name, entry): (&String, &Value)| Brought {
        name: name.clone(),
        entry: entry.to_string(),
        root: root.clone(),
        variables: [("HOME".into(), hub.servers.settings.home().display().to_string())].into(),
    };
    session.given_servers.lock().iter().map(brought).collect()
}

/// As it was last read, if it has been.
pub async fn current(hub: &Hub, session: &Session) -> Arc<Project> {
    let known = session.project.lock().clone();
    match known {
        Some(project) => project,
        None => refresh(hub, session).await,
    }
}

/// The session has ended.
pub async fn forget(hub: &Hub, session: &Session) {
    let old = session.project.lock().take();
    if old.is_some_and(|it| !it.servers.is_empty()) {
        offer(hub, session, Vec::new()).await;
    }
}

/// If mcpfs is down, the tools are left out, and that is said then.
async fn offer(hub: &Hub, session: &Session, servers: Vec<Brought>) {
    let offer = serde_json::to_vec(&Offer { session: session.key.clone(), servers }).unwrap_or_default();
    timeout(PATIENCE, hub.servers.get("mcpfs").ask(".project", offer)).await.ok();
}

/// The session's agent, with the project's hooks after its own, and the project as it is now.
pub async fn agent(hub: &Hub, session: &Session) -> Result<(AgentFile, Arc<Project>)> {
    let name = session.setup().config().agent.clone();
    let (own, project) = tokio::join!(agents::load(&hub.servers, &name), refresh(hub, session));
    let is_absent = |error: &Error| error.errno == libc::ENOENT;
    let mut file = own.or_else(|error| {
        if is_absent(&error) {
            project.agents.get(&name).cloned().ok_or_else(|| agents::unknown(&name))
        } else {
            Err(error)
        }
    })?;
    for (hook, commands) in &project.hooks {
        file.hooks.entry(*hook).or_default().extend(commands.clone());
    }
    Ok((file, project))
}
