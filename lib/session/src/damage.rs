//! What a damaged line may have held, and what is said about it.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::line;

/// The events whose loss can leave a session with wider rights than it was given.
const NARROWING: [&str; 2] = ["configured", "unlinked"];

/// Damage that has been found, and that the journal does not tell of yet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// The first line that it touches.
    pub line: u64,
    /// It is only a last line that stops short, whose write never finished.
    pub is_plain_cut: bool,
}

impl Damage {
    pub(crate) fn events(self, settings: bool) -> Vec<Event> {
        let line = self.line;
        let mut notice =
            format!("the journal is damaged at line {line}: what that held is lost, and the rest is kept");
        if settings {
            notice = format!("{notice}. {}", doubt(line));
        }
        let notice = (!self.is_plain_cut).then(|| Event::notice(notice));
        notice.into_iter().chain([Event::Damaged { line, settings }]).collect()
    }
}

pub(crate) fn doubt(line: u64) -> String {
    format!(
        "The damaged line {line} of the journal may have held settings, so the session is readonly and takes no \
         turn. Check its cfg, then write sandbox NAME to ctl"
    )
}

/// Whether a line that cannot be read is seen to have narrowed rights.
pub(crate) fn narrowed(line: &[u8]) -> bool {
    NARROWING.iter().any(|kind| memmem::find(line, format!("\"type\":\"{kind}\"").as_bytes()).is_some())
}

/// Whether it may have: anything may, unless it plainly starts as another event.
pub(crate) fn may_have_narrowed(line: &[u8]) -> bool {
    let is_known =
        |kind| !matches!(serde_json::from_value(serde_json::json!({"type": kind})), Ok(Event::Unknown));
    narrowed(line) || !line::head(line).is_some_and(|head| is_known(head.kind))
}
