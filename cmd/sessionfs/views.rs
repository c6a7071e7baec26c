//! A session's view: what muxfs needs to know to serve it, and what only muxfs can say of it.

use std::time::Duration;

use agent::View;
use ninep::{Error, Files, Result};
use tokio::time::timeout;

use crate::hub::Hub;
use crate::rights::Who;
use crate::session::Session;

/// Longer than a line of a bind script may take, so that its own error comes first.
pub const PATIENCE: Duration = Duration::from_secs(12);
/// How long a change of view waits for a muxfs that may be hung.
const NOTICE: Duration = Duration::from_secs(2);

/// The name in which servers are attached for a session's agent.
pub fn user(session: &Session) -> String {
    let servers = Vec::from_iter(session.setup().view.mcp.iter().cloned()).join(",");
    format!("session={}{}{servers}", session.key, if servers.is_empty() { "" } else { " mcp=" })
}

/// The answer of `.terms`. docs/views.md says what each key means.
pub fn terms(hub: &Hub, who: &Who, key: &str) -> Result<String> {
    let session = hub.by_key(key.trim()).filter(|session| who.sees(session));
    let session = session.ok_or_else(|| Error::not_found("no session has this key"))?;
    let terms = [
        ("key", session.key.clone()),
        ("life", session.admitted.to_string()),
        ("user", user(&session)),
        ("view", session.setup().view.script().into()),
        ("writable", session.setup().writable.to_string()),
    ];
    Ok(terms.map(|(key, value)| text::pair(key, &value) + "\n").concat())
}

/// The view that an agent file names, once muxfs has run its script. The default one needs no muxfs.
pub async fn named(hub: &Hub, name: Option<&str>) -> Result<View> {
    let Some(name) = name.filter(|name| *name != "default") else { return Ok(View::default()) };
    let tried = timeout(PATIENCE, hub.server("ollie").ask(".try", name.to_owned())).await;
    let entries = tried
        .unwrap_or_else(|_| Err(Error::failed("muxfs does not answer")))
        .map_err(|error| Error::invalid(format!("the view {name} cannot be made: {error}")))?;
    let entries = entries.lines().map(str::to_owned).collect();
    Ok(View { name: Some(name.to_owned()), entries, ..View::default() })
}

/// The kernel remembers which view a path leads to, until a write passes through muxfs. The write that
/// changed this session's view may have come straight to our own socket.
pub async fn announce(hub: &Hub) {
    timeout(NOTICE, hub.server("ollie").write("ns", "\n")).await.ok();
}

/// `paragraph` without the items, such as `- m/ is memory`, that start with a path which `view` lacks.
pub fn truthful(paragraph: &str, view: &View) -> String {
    let is_false = |line: &str| {
        let path = text::first_word(line.strip_prefix("- ").unwrap_or_default()).0;
        path.contains('/') && path.starts_with(char::is_alphanumeric) && view.lacks(path)
    };
    paragraph.split('\n').filter(|line| !is_false(line)).collect::<Vec<_>>().join("\n")
}
