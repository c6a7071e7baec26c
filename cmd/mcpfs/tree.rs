//! The files that mcpfs serves, as one user sees them.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ninep::{Directory, Error, Flow, NodeRef, Qid, Result, Row, Stat, Use};
use serde_json::{Value, json};
use service::Principal;

use crate::login;
use crate::registry::Registry;
use crate::resource_files::{self, Servers};
use crate::server::{Entry, Server};
use crate::tool::{self, Reply, Tool};
use crate::user::User;

pub fn root(registry: &Arc<Registry>, who: Principal) -> NodeRef {
    Arc::new(Root(Arc::new(Tools { user: User::new(registry, who).into() }))).into_node()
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
                row("mcp.logout", "write a server's name to revoke and remove its tokens")
                    .control(|root, query| root.0.clone().logout(query)),
                row("t", "their tools, as SERVER__TOOL").mount(|root| root.0.clone().into_node()),
                row("mcp.result", "write a tool's name and JSON, read its text and images as JSON")
                    .query(|root, query| root.0.clone().result(query)),
                row("mcp.functions", "write a tool's name, read it as a model is offered it")
                    .query(|root, name| root.0.clone().functions(name))
                    .limit(4096),
                row("mcp.prompts", "their prompts: name, arguments, description")
                    .costly()
                    .text(|root| root.0.user.prompts()),
                row("mcp.prompt", "write a prompt's name and arguments, read its text")
                    .query(|root, query| async move { root.0.user.prompt(&query).await }),
                row(
                    "mcp.briefings",
                    "write the servers to wait for, read each server's instructions as JSON",
                )
                .query(|root, awaited| async move { Ok(root.0.user.briefings(&awaited).await.to_string()) }),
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
    user: Arc<User>,
}

impl Tools {
    async fn offer(self: Arc<Self>, query: String) -> Result<String> {
        if self.user.only.is_some() {
            return Err(Error::denied("an agent may not add servers"));
        }
        self.user.registry.projects.offer(service::parse_json(&query)?, &self.user.registry.context);
        Ok(String::new())
    }

    /// The server that `NAME [SESSION]` names, for a person to log in to. The session's project comes first.
    fn account(&self, query: &str) -> Result<Arc<Server>> {
        if self.user.only.is_some() {
            return Err(Error::denied("an agent may not log in or out"));
        }
        let (name, session) = text::first_word(text::unquote(query));
        let roster = self.user.registry.current();
        let offered =
            self.user.registry.projects.of(session).into_iter().find(|(offered, _)| offered == name);
        match offered.map(|(_, entry)| entry).or_else(|| roster.entries.get(name).cloned()) {
            Some(Entry::Enabled(server)) => Ok(server),
            Some(Entry::Disabled) => Err(Error::invalid(format!("{name} is disabled"))),
            Some(Entry::Invalid(fault)) => Err(Error::invalid(format!("{name}: {fault}"))),
            None => Err(Error::unknown(match &roster.fault {
                Some(fault) => fault.clone(),
                None => format!("there is no MCP server {name:?}; {} them", text::advice::lists("mcp")),
            })),
        }
    }

    async fn login(self: Arc<Self>, query: String) -> Result<Flow> {
        login::login(self.user.registry.clone(), self.account(&query)?).await
    }

    async fn logout(self: Arc<Self>, query: String) -> Result<()> {
        login::logout(&self.user.registry, &*self.account(&query)?).await
    }

    /// Keeps a file out of the `t/` of someone who has no server. `mcp.call` stays, as it shows that mcpfs is mounted.
    fn has_servers(&self) -> Result<()> {
        if self.user.entries().is_empty() { Err(Error::unknown("there is no MCP server")) } else { Ok(()) }
    }

    fn has_resources(&self) -> Result<()> {
        Servers::with_resources(&self.user)
            .next()
            .map(drop)
            .ok_or_else(|| Error::not_found("no MCP server has resources"))
    }

    fn all(&self) -> Vec<Tool> {
        self.user.servers().filter_map(|server| server.known()).flat_map(|tools| tools.to_vec()).collect()
    }

    fn states(&self) -> String {
        let entries = self.user.entries();
        let line = |(name, entry): (&String, &Entry)| match entry {
            Entry::Enabled(server) => {
                let caveat = server.vitals.spec.caveat().map(|caveat| format!(" ({caveat})"));
                format!("{name}\t{}{}\n", server.summary(), caveat.unwrap_or_default())
            }
            Entry::Disabled => format!("{name}\tdisabled\t\n"),
            Entry::Invalid(fault) => format!("{name}\tinvalid\t{}\n", text::escaped(fault)),
        };
        let missing = self.user.only.iter().flatten().filter(|name| !entries.contains_key(*name));
        let missing = missing.map(|name| format!("{name}\tunknown\tit is not in mcp.json\n"));
        let fault =
            self.user.registry.current().fault.clone().map(|fault| format!("mcp.json\tinvalid\t{fault}\n"));
        entries.iter().map(line).chain(missing).chain(fault).collect()
    }

    fn errors(&self) -> String {
        self.user.registry.current();
        if self.user.only.is_none() { self.user.registry.context.notes.text() } else { String::new() }
    }

    async fn documentation(self: Arc<Self>, query: String) -> Result<String> {
        let name = text::unquote(&query);
        let tool = self.all().into_iter().find(|tool| tool.name == name);
        tool.map(|tool| tool.documentation()).ok_or_else(|| Error::unknown(tool::unknown(name)))
    }

    /// A JSON list of the tool `query`, or for `SERVER__*` of all that server's.
    async fn functions(self: Arc<Self>, query: String) -> Result<String> {
        let name = query.trim();
        let is_all = name.ends_with("__*");
        let server = match self.user.server_of(name) {
            // An entry that is disabled offers nothing, and the fault of one that is invalid is in its briefing.
            Err(_)
                if name
                    .strip_suffix("__*")
                    .is_some_and(|server| self.user.entries().contains_key(server)) =>
            {
                return Ok("[]".into());
            }
            server => server?,
        };
        let tools = server.offer().await.map_err(Error::failed)?;
        let found =
            Vec::from_iter(tools.iter().filter(|tool| is_all || tool.name == name).map(Tool::function));
        if found.is_empty() && !is_all {
            return Err(Error::unknown(tool::unknown(name)));
        }
        Ok(Value::from(found).to_string())
    }

    async fn result(self: Arc<Self>, query: String) -> Result<String> {
        Ok(format!("{}\n", json!(self.user.call(&query).await)))
    }

    /// The answer's first line is `ok` or `error`.
    async fn call(self: Arc<Self>, query: String) -> Result<String> {
        let Reply { is_error, text, .. } = self.user.call(&query).await;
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
                row(resource_files::NAME, "their resources, as SERVER/NAME")
                    .allow(Use::See, Tools::has_resources)
                    .mount(|tools| Arc::new(Servers(tools.user.clone())).into_node()),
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
        Qid::new(Qid::DIR, ("t", &self.user.session))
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
        let tool = match self.user.server_of(name)?.known() {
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
