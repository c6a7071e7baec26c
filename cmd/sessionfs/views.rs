//! A session's view: the name in which it is served, and what only muxfs can say of it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ninep::{Error, Files, NodeRef, Result, Stat};
use rights::{Grant, Rights};
use service::Principal;

use tokio::time::timeout;

use crate::cache::Snapshot;
use crate::hub::Hub;
use crate::live::Session;
use crate::servers::{Servers, ViewVersion};

/// Longer than a line of a bind script may take, so that its own error comes first.
pub const PATIENCE: Duration = Duration::from_secs(12);
/// How long a change of view waits for a muxfs that may be hung.
const NOTICE: Duration = Duration::from_secs(2);

/// The name in which servers are attached for a session's agent.
pub fn principal(session: &Session) -> Principal {
    let project = Some(store::name(session.setup().project()));
    Principal::Agent { key: session.key.clone(), project, mcp: servers(&session.setup().rights) }
}

/// Returns the user's MCP servers that `rights` give, by an agent file or by a grant.
pub fn servers(rights: &Rights) -> BTreeSet<String> {
    granted_servers(rights).chain(rights.mcp.clone()).collect()
}

pub fn granted_servers(rights: &Rights) -> impl Iterator<Item = String> + use<> {
    rights
        .granted()
        .into_iter()
        .filter_map(|grant| if let Grant::Mcp(name) = grant { Some(name) } else { None })
}

/// The answer of `view.terms`. docs/dev/formats.md says what each key means.
pub fn terms(session: &Session) -> String {
    let terms = [
        ("key", session.key.clone()),
        ("life", session.admitted.to_string()),
        ("user", principal(session).to_string()),
        ("view", session.setup().view.as_deref().unwrap_or("default").into()),
        ("writable", session.setup().rights.is_writable.to_string()),
    ];
    terms.map(|(key, value)| text::pair(key, &value) + "\n").concat()
}

/// The view that an agent file names, once muxfs has run its script. The default one needs no muxfs.
pub async fn named(servers: &Servers, name: Option<&str>) -> Result<Option<String>> {
    let Some(name) = name.filter(|name| *name != "default") else { return Ok(None) };
    let tried = timeout(PATIENCE, servers.get("ollie").ask("view.try", name.to_owned())).await;
    tried
        .unwrap_or_else(|_| Err(Error::failed("muxfs does not answer")))
        .map_err(|error| Error::invalid(format!("the view {name} cannot be made: {error}")))?;
    Ok(Some(name.into()))
}

/// The kernel remembers which view a path leads to, until a write passes through muxfs. The write that
/// changed this session's view may have come straight to our own socket.
pub async fn announce(servers: &Servers) {
    timeout(NOTICE, servers.get("ollie").write("ns", "\n")).await.ok();
}

/// Returns the root of the session's view and its generation, which is empty if that cannot be told.
async fn reach(hub: &Hub, session: &Session) -> Result<(NodeRef, String)> {
    let ready = hub.servers.ready(&session.key, session.setup());
    let path = format!(".view/{}", session.key);
    let root = ready.view.get_or_try_init(|| ready.muxfs.root().at(&path));
    let file = format!("{path}/generation");
    let (root, generation) = tokio::join!(root, ready.muxfs.read(&file));
    // Without a generation the view is read afresh, and that tells of any fault.
    Ok((root?.clone(), generation.unwrap_or_default()))
}

/// Has muxfs build the session's view in the background, unless it has been used lately. Its first use reports any fault.
pub fn prepare(hub: &Arc<Hub>, session: &Arc<Session>) {
    if !hub.servers.ready(&session.key, session.setup()).view.initialized() {
        let (hub, session) = (hub.clone(), session.clone());
        tokio::spawn(async move { timeout(PATIENCE, reach(&hub, &session)).await });
    }
}

/// A session's view, as sessionfs reads its tools, skills and templates there.
pub struct View<'a> {
    hub: &'a Hub,
    session: &'a Session,
    /// None without muxfs.
    files: Option<Arc<Snapshot>>,
}

impl<'a> View<'a> {
    /// Only muxfs can say what a named view holds.
    pub async fn of(hub: &'a Hub, session: &'a Session) -> Result<Self> {
        let read = async {
            let (root, generation) = reach(hub, session).await?;
            let project = session.project.lock().clone().unwrap_or_default();
            let version = (!generation.is_empty()).then_some(ViewVersion { generation, project });
            let files = hub.servers.views.at(version, root).await?;
            Ok(Self { hub, session, files: Some(files) })
        };
        let name = session.setup().view.clone();
        let reached = timeout(if name.is_some() { PATIENCE } else { NOTICE }, read).await;
        match (reached.unwrap_or_else(|_| Err(Error::failed("muxfs does not answer"))), name) {
            (Err(_), None) => Ok(Self { hub, session, files: None }),
            (reached, name) => {
                reached.map_err(|error: Error| error.about(format!("the view {}", name.unwrap_or_default())))
            }
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.iter().flat_map(|files| files.names()).any(|entry| entry == name)
    }

    pub async fn has_mcp(&self) -> bool {
        match &self.files {
            Some(files) => files.root.at("t/mcp.call").await.is_ok(),
            None => true,
        }
    }

    /// The tree that has the directory `dir`. No agent can work without `t/` and `p/`, so a view that lacks
    /// either whole gets the usual one.
    fn holder(&self, dir: &str) -> NodeRef {
        match (&self.files, dir) {
            (Some(files), _) if self.has(dir) => files.root.clone(),
            (_, "t") => self.hub.servers.get("toolfs"),
            (Some(files), "sk" | "m") => files.root.clone(),
            (_, "sk") => self.hub.servers.get("skillfs"),
            _ => self.hub.servers.get("dirfs"),
        }
    }

    pub async fn read(&self, path: &str, limit: usize) -> Result<String> {
        let (dir, name) = path.split_once('/').unwrap_or((path, ""));
        let is_versioned = ["t", "p", "sk"].contains(&dir) && self.has(dir) && !name.contains('/');
        let read = match &self.files {
            Some(files) if is_versioned => files.read(path, limit).await,
            _ => self.holder(dir).read_typed(path, limit).await,
        };
        let of_project = || {
            self.session.project.lock().as_ref()?.layer.get(path).cloned().filter(|_| self.files.is_none())
        };
        read.or_else(|error| of_project().ok_or(error))
    }

    /// Returns the names of the shipped tools and the user's. The view's own `t/idx` would wait for MCP servers.
    pub async fn stored_tools(&self) -> Result<Vec<String>> {
        let read = async { self.hub.servers.get("toolfs").read("t/idx").await };
        let index = match &self.files {
            Some(files) if self.has("t") => files.texts().get("toolfs:t/idx", read).await?,
            _ => read.await?,
        };
        Ok(index.lines().filter_map(|line| line.strip_prefix("## ")).map(String::from).collect())
    }

    pub async fn list(&self, dir: &str) -> Result<Vec<Stat>> {
        self.holder(dir).at(dir).await?.list().await
    }
}
