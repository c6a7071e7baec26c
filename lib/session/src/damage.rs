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
}

impl Damage {
    pub(crate) fn events(self, settings: bool) -> Vec<Event> {
        let line = self.line;
        let mut notice =
            format!("the journal is damaged at line {line}: what that held is lost, and the rest is kept");
        if settings {
            notice = format!("{notice}. {}", doubt(line));
        }
        vec![Event::notice(notice), Event::Damaged { line, settings }]
    }
}

pub(crate) fn doubt(line: u64) -> String {
    format!(
        "The damaged line {line} of the journal may have held settings, so the session is readonly and takes no \
         turn. Check its cfg, then {}",
        text::advice::ctl("sandbox NAME")
    )
}

/// Whether a last line is the start of a good one. A kill leaves that, before anyone is told of the event, so it
/// is no damage.
pub(crate) fn is_unfinished(line: &[u8]) -> bool {
    let has_a_wrong_end = line.split_last().is_some_and(|(_, rest)| line::parse(rest).is_some());
    !line.contains(&0) && !has_a_wrong_end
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
