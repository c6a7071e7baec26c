//! A session's view: the name in which it is served, and what only muxfs can say of it.

use std::time::Duration;

use ninep::{Error, Files, Result};
use service::Principal;
use session::ViewChoice;
use tokio::time::timeout;

use crate::live::Session;
use crate::servers::Servers;

/// Longer than a line of a bind script may take, so that its own error comes first.
pub const PATIENCE: Duration = Duration::from_secs(12);
/// How long a change of view waits for a muxfs that may be hung.
const NOTICE: Duration = Duration::from_secs(2);

/// The name in which servers are attached for a session's agent.
pub fn principal(session: &Session) -> Principal {
    Principal::Agent { key: session.key.clone(), mcp: session.setup().view.mcp.clone() }
}

/// The answer of `.terms`. docs/views.md says what each key means.
pub fn terms(session: &Session) -> String {
    let terms = [
        ("key", session.key.clone()),
        ("life", session.admitted.to_string()),
        ("user", principal(session).to_string()),
        ("view", session.setup().view.script().into()),
        ("writable", session.setup().writable.to_string()),
    ];
    terms.map(|(key, value)| text::pair(key, &value) + "\n").concat()
}

/// The view that an agent file names, once muxfs has run its script. The default one needs no muxfs.
pub async fn named(servers: &Servers, name: Option<&str>) -> Result<ViewChoice> {
    let Some(name) = name.filter(|name| *name != "default") else { return Ok(ViewChoice::default()) };
    let tried = timeout(PATIENCE, servers.get("ollie").ask(".try", name.to_owned())).await;
    let entries = tried
        .unwrap_or_else(|_| Err(Error::failed("muxfs does not answer")))
        .map_err(|error| Error::invalid(format!("the view {name} cannot be made: {error}")))?;
    let entries = entries.lines().map(str::to_owned).collect();
    Ok(ViewChoice { name: Some(name.to_owned()), entries, ..ViewChoice::default() })
}

/// The kernel remembers which view a path leads to, until a write passes through muxfs. The write that
/// changed this session's view may have come straight to our own socket.
pub async fn announce(servers: &Servers) {
    timeout(NOTICE, servers.get("ollie").write("ns", "\n")).await.ok();
}

/// `paragraph` without the items, such as `- m/ is memory`, that start with a path which `view` lacks.
pub fn truthful(paragraph: &str, view: &ViewChoice) -> String {
    let is_false = |line: &str| {
        let path = text::first_word(line.strip_prefix("- ").unwrap_or_default()).0;
        path.contains('/') && path.starts_with(char::is_alphanumeric) && view.lacks(path)
    };
    paragraph.split('\n').filter(|line| !is_false(line)).collect::<Vec<_>>().join("\n")
}
