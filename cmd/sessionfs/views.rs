//! What muxfs needs to know to serve a session's view.

use ninep::{Error, Result};

use crate::hub::Hub;
use crate::rights::Who;

/// The answer of `.terms`. docs/views.md says what each key means.
pub fn terms(hub: &Hub, who: &Who, key: &str) -> Result<String> {
    let session = hub.by_key(key.trim()).filter(|session| who.sees(session));
    let session = session.ok_or_else(|| Error::not_found("no session has this key"))?;
    let terms = [
        ("key", session.key.clone()),
        ("life", session.admitted.to_string()),
        ("user", format!("session={}", session.key)),
        ("view", "default".into()),
        ("writable", session.setup().writable.to_string()),
    ];
    Ok(terms.map(|(key, value)| text::pair(key, &value) + "\n").concat())
}
