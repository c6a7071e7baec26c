//! The editor's MCP servers, in the form that a session's `mcp.json` takes.

use agent_client_protocol::v1::schema::McpServer;
use anyhow::{Context, Result};
use client::Session;
use ninep::Files;
use serde_json::{Map, Value, json};

/// mcpfs takes 32, and a number may be added.
const MAX_NAME: usize = 28;

pub struct Servers {
    entries: Map<String, Value>,
    /// A sentence for each that ollie cannot use.
    pub left_out: Vec<String>,
}

impl Servers {
    pub fn new(servers: &[McpServer]) -> Self {
        let mut entries = Map::new();
        let mut left_out = Vec::new();
        for server in servers {
            let (name, entry) = match server {
                McpServer::Stdio(it) => {
                    let command = literal(&it.command.to_string_lossy());
                    let args: Vec<_> = it.args.iter().map(|arg| literal(arg)).collect();
                    let env: Map<_, _> =
                        it.env.iter().map(|it| (it.name.clone(), literal(&it.value))).collect();
                    (&it.name, json!({"command": command, "args": args, "env": env}))
                }
                McpServer::Http(it) => {
                    let headers: Map<_, _> =
                        it.headers.iter().map(|it| (it.name.clone(), literal(&it.value))).collect();
                    (&it.name, json!({"url": literal(&it.url), "headers": headers}))
                }
                other => {
                    let name = &json!(other)["name"];
                    left_out.push(format!("the MCP server {name} is left out: ollie speaks stdio and http"));
                    continue;
                }
            };
            let name = plain_name(name);
            let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
            entries.insert(names.find(|name| !entries.contains_key(name)).unwrap_or_default(), entry);
        }
        Self { entries, left_out }
    }

    pub async fn give(&self, session: &Session) -> Result<()> {
        self.write(session, &self.entries).await.context("cannot add the editor's MCP servers")
    }

    pub async fn withdraw(&self, session: &Session) -> Result<()> {
        self.write(session, &Map::new()).await.context("cannot remove the editor's MCP servers")
    }

    /// An editor that has none leaves alone those that a person gave the session.
    async fn write(&self, session: &Session, entries: &Map<String, Value>) -> ninep::Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        session.dir.write("mcp.json", format!("{}\n", json!({"mcpServers": entries}))).await
    }
}

/// The editor has filled in its variables, so mcpfs must find none: each `$` before a brace becomes the
/// default of one that is never set.
fn literal(text: &str) -> Value {
    text.replace("${", "${_:-$}{").into()
}

/// An editor's names are free text, and a server's starts the names of its tools.
fn plain_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.collect::<Vec<_>>().join("-").chars().take(MAX_NAME).collect();
    if name.is_empty() { "server".into() } else { name }
}
