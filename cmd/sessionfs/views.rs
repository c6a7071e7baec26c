//! A session's view: the name in which it is served, and what only muxfs can say of it.

use std::time::Duration;

use ninep::{Error, Files, NodeRef, Result, Stat};
use service::Principal;

use tokio::time::timeout;

use crate::hub::Hub;
use crate::live::Session;
use crate::servers::Servers;

/// Longer than a line of a bind script may take, so that its own error comes first.
pub const PATIENCE: Duration = Duration::from_secs(12);
/// How long a change of view waits for a muxfs that may be hung.
const NOTICE: Duration = Duration::from_secs(2);

/// The name in which servers are attached for a session's agent.
pub fn principal(session: &Session) -> Principal {
    let project = Some(store::name(session.setup().project()));
    Principal::Agent { key: session.key.clone(), project, mcp: session.setup().rights.mcp.clone() }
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

/// A session's view, as sessionfs reads its tools, skills and templates there.
pub struct View<'a> {
    hub: &'a Hub,
    session: &'a Session,
    /// None without muxfs.
    root: Option<NodeRef>,
    /// The names in that root.
    entries: Vec<String>,
}

impl<'a> View<'a> {
    /// Only muxfs can say what a named view holds.
    pub async fn of(hub: &'a Hub, session: &'a Session) -> Result<Self> {
        let reach = async {
            let root = hub.servers.get("ollie").at(&format!(".view/{}", session.key)).await?;
            let entries = root.clone().list().await?.into_iter().map(|it| it.name).collect();
            Ok(Self { hub, session, root: Some(root), entries })
        };
        let name = session.setup().view.clone();
        let reached = timeout(if name.is_some() { PATIENCE } else { NOTICE }, reach).await;
        match (reached.unwrap_or_else(|_| Err(Error::failed("muxfs does not answer"))), name) {
            (Err(_), None) => Ok(Self { hub, session, root: None, entries: Vec::new() }),
            (reached, name) => {
                reached.map_err(|it: Error| it.about(format!("the view {}", name.unwrap_or_default())))
            }
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry == name)
    }

    pub async fn has_mcp(&self) -> bool {
        match &self.root {
            Some(root) => root.at("t/mcp.call").await.is_ok(),
            None => true,
        }
    }

    /// The tree that has the directory `dir`. No agent can work without `t/` and `p/`, so a view that lacks
    /// either whole gets the usual one.
    fn holder(&self, dir: &str) -> NodeRef {
        match (&self.root, dir) {
            (Some(root), _) if self.has(dir) => root.clone(),
            (_, "t") => self.hub.servers.get("toolfs"),
            (Some(root), "sk" | "m") => root.clone(),
            (_, "sk") => self.hub.servers.get("skillfs"),
            _ => self.hub.servers.get("dirfs"),
        }
    }

    pub async fn read(&self, path: &str, limit: usize) -> Result<String> {
        let read = self.holder(path.split('/').next().unwrap_or(path)).read_typed(path, limit).await;
        let of_project =
            || self.session.project.lock().as_ref()?.layer.get(path).cloned().filter(|_| self.root.is_none());
        read.or_else(|error| of_project().ok_or(error))
    }

    pub async fn list(&self, dir: &str) -> Result<Vec<Stat>> {
        self.holder(dir).at(dir).await?.list().await
    }
}
