//! Someone who is attached to mcpfs, with the servers that they have and what they may ask of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use job::mcp::Briefing;
use ninep::{Error, Files, Result};
use serde_json::{Map, Value, json};
use service::Principal;

use crate::limited;
use crate::prompt::Prompt;
use crate::registry::Registry;
use crate::server::{Entry, Server};
use crate::tool::{self, Reply};

/// An agent has only the servers that it is attached with, and its project's. A person has all of their own.
pub struct User {
    pub registry: Arc<Registry>,
    /// A person has none.
    pub session: String,
    pub only: Option<BTreeSet<String>>,
    has_project: bool,
}

impl User {
    pub fn new(registry: &Arc<Registry>, who: Principal) -> Self {
        let (session, only, has_project) = match who {
            Principal::Person(_) => (String::new(), None, false),
            Principal::Agent { key, mcp, project } => (key, Some(mcp), project.is_some()),
        };
        Self { registry: registry.clone(), session, only, has_project }
    }

    pub fn entries(&self) -> BTreeMap<String, Entry> {
        let is_allowed = |(name, _): &(String, _)| self.only.as_ref().is_none_or(|only| only.contains(name));
        let own = self.registry.current().entries.clone().into_iter().filter(is_allowed);
        self.registry.projects.of(&self.session).into_iter().chain(own).collect()
    }

    pub fn servers(&self) -> impl Iterator<Item = Arc<Server>> + use<> {
        self.entries().into_values().filter_map(Entry::server)
    }

    /// Returns the server of a tool or a prompt.
    pub fn server_of(&self, name: &str) -> Result<Arc<Server>> {
        let entry = name.split_once("__").and_then(|(server, _)| self.entries().remove(server));
        entry.and_then(Entry::server).ok_or_else(|| Error::unknown(tool::unknown(name)))
    }

    /// Returns the instance of `server` that may answer this user's request for `name`.
    pub async fn instance(&self, server: &Arc<Server>, name: &str) -> Result<Arc<Server>> {
        if self.has_project {
            limited::instance(server, &self.session, name).await
        } else {
            Ok(server.clone())
        }
    }

    /// Calls a tool. `query` is its name and then its arguments.
    pub async fn call(&self, query: &str) -> Reply {
        let (name, arguments) = text::first_word(query);
        let refusal = |error: Error| format!("{name}: {}", error.cause());
        let called = async {
            let server = self.server_of(name).map_err(|error| error.detail)?;
            let server = self.instance(&server, name).await.map_err(refusal)?;
            let arguments = text::typed(arguments.as_bytes());
            let arguments: Map<_, _> =
                serde_json::from_str(if arguments.is_empty() { "{}" } else { &arguments })
                    .map_err(|error| format!("{name}: the arguments must be a JSON object: {error}"))?;
            let tool = server.tool(name).await?;
            if tool.needs_approval && self.only.is_some() {
                let question = format!("{} {name} {}", self.session, json!(arguments));
                self.registry.context.sessionfs.ask("mcp.confirm", question).await.map_err(refusal)?;
            }
            server.call(&tool, arguments).await
        };
        called.await.unwrap_or_else(Reply::failure)
    }

    pub fn prompts(&self) -> String {
        self.servers()
            .map(|server| String::from_iter(server.extras().prompts.iter().map(Prompt::line)))
            .collect()
    }

    /// Returns the text of a prompt. `query` is its name and then its arguments.
    pub async fn prompt(&self, query: &str) -> Result<String> {
        let (name, arguments) = text::first_word(query);
        let unknown = || Error::unknown(format!("there is no command {:?}", text::abridged(name, 80)));
        let server = self.server_of(name).map_err(|_| unknown())?;
        server.offer().await.map_err(Error::failed)?;
        let extras = server.extras();
        let prompt = extras.prompts.iter().find(|prompt| prompt.name.eq_ignore_ascii_case(name));
        let request = prompt.ok_or_else(unknown)?.request(arguments).map_err(Error::invalid)?;
        self.instance(&server, name).await?.prompt(request).await.map_err(Error::failed)
    }

    /// Returns what a turn should know of each server, once those that `awaited` names have had time to start.
    pub async fn briefings(&self, awaited: &str) -> Value {
        let is_awaited =
            |server: &Arc<Server>| awaited.split_whitespace().any(|name| name == server.vitals.name);
        let awaited = Vec::from_iter(self.servers().filter(is_awaited));
        // One that fails is named when the turn asks for its tools.
        join_all(awaited.iter().map(Server::offer)).await;
        let briefing = |(name, entry)| match entry {
            Entry::Enabled(server) => Briefing {
                name,
                instructions: server.extras().instructions.clone(),
                has_resources: !server.extras().resources.index.is_empty(),
                caveat: server.vitals.spec.caveat(),
            },
            Entry::Disabled => Briefing { name, ..Briefing::default() },
            Entry::Invalid(fault) => Briefing { name, caveat: Some(fault), ..Briefing::default() },
        };
        json!(Vec::from_iter(self.entries().into_iter().map(briefing)))
    }
}
