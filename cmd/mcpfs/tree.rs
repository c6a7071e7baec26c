//! The files that mcpfs serves, as one user sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Directory, Error, Flow, NodeRef, Qid, Result, Row, Stat, Use};
use serde_json::{Value, json};
use service::Principal;

use crate::registry::Registry;
use crate::server::{Entry, Server};
use crate::tool::{self, Reply, Tool};
use crate::{limited, login};

/// An agent has only the servers that it is attached with, and its project's. A person has all of their own.
pub fn root(registry: &Arc<Registry>, who: Principal) -> NodeRef {
    let (session, only, has_project) = match who {
        Principal::Person(_) => (String::new(), None, false),
        Principal::Agent { key, mcp, project } => (key, Some(mcp), project.is_some()),
    };
    Arc::new(Root(Arc::new(Tools { registry: registry.clone(), session, only, has_project }))).into_node()
}

struct Root(Arc<Tools>);

impl Directory for Root {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Root>>> = LazyLock::new(|| {
            let row = Row::<Root>::new;
            vec![
                row("mcp", "the MCP servers: name, state, detail").text(|root| root.0.states()),
                row("mcp.login", "write a server's name; read the URL at which to log in, then the outcome")
                    .request(|root, query| root.0.clone().login(query))
                    .limit(4096),
                row("mcp.logout", "write a server's name to remove its tokens")
                    .control(|root, query| root.0.clone().logout(query)),
                row("t", "their tools, as SERVER__TOOL").mount(|root| root.0.clone().into_node()),
                row("mcp.result", "write a tool's name and JSON, read its text and images as JSON")
                    .query(|root, query| root.0.clone().result(query)),
                row("mcp.functions", "write a tool's name, read it as a model is offered it")
                    .query(|root, name| root.0.clone().functions(name))
                    .limit(4096),
                row("mcp.offer", "write a session's own and trusted servers as JSON")
                    .query(|root, query| root.0.clone().offer(query)),
                row("help", "")
                    .also(&[".help"])
                    .text(|_| ninep::help::<Root>("") + &ninep::help::<Tools>("t/")),
                row("faults", "").also(&[".errors"]).costly().text(|root| root.0.errors()),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

struct Tools {
    registry: Arc<Registry>,
    session: String,
    only: Option<BTreeSet<String>>,
    has_project: bool,
}

impl Tools {
    fn entries(&self) -> Vec<(String, Entry)> {
        let is_allowed = |(name, _): &(String, _)| self.only.as_ref().is_none_or(|only| only.contains(name));
        let own = self.registry.current().entries.clone().into_iter().filter(is_allowed);
        BTreeMap::from_iter(self.registry.projects.of(&self.session).into_iter().chain(own))
            .into_iter()
            .collect()
    }

    async fn offer(self: Arc<Self>, query: String) -> Result<String> {
        if self.only.is_some() {
            return Err(Error::denied("an agent may not add servers"));
        }
        self.registry.projects.offer(service::parse_json(&query)?, &self.registry.context);
        Ok(String::new())
    }

    /// The server that `NAME [SESSION]` names, for a person to log in to. The session's project comes first.
    fn account(&self, query: &str) -> Result<Arc<Server>> {
        if self.only.is_some() {
            return Err(Error::denied("an agent may not log in or out"));
        }
        let (name, session) = text::first_word(text::unquote(query));
        let roster = self.registry.current();
        let offered = self.registry.projects.of(session).into_iter().find(|(it, _)| it == name);
        match offered.map(|(_, entry)| entry).or_else(|| roster.entries.get(name).cloned()) {
            Some(Entry::Enabled(server)) => Ok(server),
            Some(Entry::Disabled) => Err(Error::invalid(format!("{name} is disabled"))),
            Some(Entry::Invalid(fault)) => Err(Error::invalid(format!("{name}: {fault}"))),
            None => Err(Error::not_found(match &roster.fault {
                Some(fault) => fault.clone(),
                None => format!("there is no MCP server {name:?}; the file mcp lists them"),
            })),
        }
    }

    async fn login(self: Arc<Self>, query: String) -> Result<Flow> {
        login::login(self.registry.clone(), self.account(&query)?).await
    }

    async fn logout(self: Arc<Self>, query: String) -> Result<()> {
        login::logout(&self.registry, &*self.account(&query)?).await
    }

    fn servers(&self) -> impl Iterator<Item = Arc<Server>> {
        self.entries().into_iter().filter_map(|(_, entry)| entry.server())
    }

    /// Keeps a file out of the `t/` of someone who has no server. `mcp.call` stays, as it shows that mcpfs is mounted.
    fn has_servers(&self) -> Result<()> {
        if self.entries().is_empty() { Err(Error::not_found("there is no MCP server")) } else { Ok(()) }
    }

    fn server_of(&self, tool: &str) -> Result<Arc<Server>> {
        let name = tool.split_once("__").map(|(name, _)| name);
        self.servers()
            .find(|server| Some(&*server.vitals.name) == name)
            .ok_or_else(|| Error::not_found(tool::unknown(tool)))
    }

    fn all(&self) -> Vec<Tool> {
        self.servers().filter_map(|server| server.known()).flat_map(|tools| tools.to_vec()).collect()
    }

    fn states(&self) -> String {
        let entries = self.entries();
        let line = |(name, entry): &(String, Entry)| match entry {
            Entry::Enabled(server) => {
                let ignored =
                    server.vitals.spec.ignored.iter().map(|key| format!(" (ollie ignores the key {key})"));
                format!("{name}\t{}{}\n", server.summary(), String::from_iter(ignored))
            }
            Entry::Disabled => format!("{name}\tdisabled\t\n"),
            Entry::Invalid(fault) => format!("{name}\tinvalid\t{}\n", text::escaped(fault)),
        };
        let missing = self.only.iter().flatten().filter(|name| entries.iter().all(|(it, _)| it != *name));
        let missing = missing.map(|name| format!("{name}\tunknown\tit is not in mcp.json\n"));
        let fault =
            self.registry.current().fault.clone().map(|fault| format!("mcp.json\tinvalid\t{fault}\n"));
        entries.iter().map(line).chain(missing).chain(fault).collect()
    }

    fn errors(&self) -> String {
        self.registry.current();
        if self.only.is_none() { self.registry.context.notes.text() } else { String::new() }
    }

    async fn documentation(self: Arc<Self>, query: String) -> Result<String> {
        let name = text::unquote(&query);
        let tool = self.all().into_iter().find(|tool| tool.name == name);
        tool.map(|tool| tool.documentation()).ok_or_else(|| Error::not_found(tool::unknown(name)))
    }

    /// A JSON list of the tool `query`, or for `SERVER__*` of all that server's.
    async fn functions(self: Arc<Self>, query: String) -> Result<String> {
        let name = query.trim();
        let tools = self.server_of(name)?.offer().await.map_err(Error::failed)?;
        let found: Vec<_> =
            tools.iter().filter(|it| it.name == name || name.ends_with("__*")).map(Tool::function).collect();
        if found.is_empty() {
            Err(Error::not_found(tool::unknown(name)))
        } else {
            Ok(Value::from(found).to_string())
        }
    }

    /// A tool's name and then its arguments.
    async fn reply(&self, query: &str) -> Reply {
        let (name, arguments) = text::first_word(query);
        let called = async {
            let mut server = self.server_of(name).map_err(|error| error.detail)?;
            if self.has_project {
                let instance = limited::instance(&server, &self.session, name).await;
                server = instance.map_err(|error| format!("{name}: {}", error.cause()))?;
            }
            let arguments = text::typed(arguments.as_bytes());
            let arguments = serde_json::from_str(if arguments.is_empty() { "{}" } else { &arguments })
                .map_err(|error| format!("{name}: the arguments must be a JSON object: {error}"))?;
            server.call(name, arguments).await
        };
        called.await.unwrap_or_else(Reply::failure)
    }

    async fn result(self: Arc<Self>, query: String) -> Result<String> {
        Ok(format!("{}\n", json!(self.reply(&query).await)))
    }

    /// The answer's first line is `ok` or `error`.
    async fn call(self: Arc<Self>, query: String) -> Result<String> {
        let Reply { is_error, text, .. } = self.reply(&query).await;
        let outcome = if is_error { "error" } else { "ok" };
        Ok(format!("{outcome}\n{text}{}", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }))
    }
}

#[async_trait]
impl Directory for Tools {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Tools>>> = LazyLock::new(|| {
            let row = Row::<Tools>::new;
            vec![
                row("mcp.call", "write a tool's name and JSON, read ok or error and its text")
                    .query(Tools::call),
                row("mcp.idx", "their part of t/idx")
                    .allow(Use::See, Tools::has_servers)
                    .costly()
                    .text(|tools| tools.all().iter().map(Tool::index_entry).collect()),
                row("mcp.tools", "their part of tools")
                    .allow(Use::See, Tools::has_servers)
                    .query(Tools::documentation)
                    .limit(4096),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "t".into()
    }

    /// What one user may call must not be taken for what another may.
    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, ("t", &self.session))
    }

    fn version(&self) -> u32 {
        ninep::version_of(Vec::from_iter(self.all().iter().map(Tool::script)))
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        let mut entries = Vec::new();
        for tool in self.all() {
            let name = tool.name.clone();
            entries.push(SCRIPT.entry(Arc::new(tool), &name).await?);
        }
        Ok(entries)
    }

    /// This never waits, as that would hold up the directory. It is the call that waits for a start.
    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        let tool = match self.server_of(name)?.known() {
            Some(tools) => tools.iter().find(|tool| tool.name == name).cloned(),
            None => name.chars().all(tool::is_plain).then(|| Tool::presumed(name)),
        };
        Ok(SCRIPT.node(Arc::new(tool.ok_or_else(|| Error::not_found(name))?), name))
    }
}

static SCRIPT: LazyLock<Row<Tool>> = LazyLock::new(|| {
    let refuse = |_| async { Err(Error::denied("this tool comes from a server in mcp.json")) };
    Row::new("SERVER__TOOL", "").text(Tool::script).executable().removable(refuse)
});

impl Directory for Tool {
    fn rows() -> &'static [Row<Self>] {
        &[]
    }

    fn name(&self) -> String {
        self.name.clone()
    }
}
