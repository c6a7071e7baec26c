//! The words in which a server tells a person what to do with a session's files.
//!
//! A message is only text, in 9P and in the journal. The chat makes its patterns from these same functions, and so can
//! name its own command in place of each piece of advice.

/// Follows advice to change a setting that the message has already named.
pub const IN_CFG: &str = "in its cfg";

pub fn ctl(command: &str) -> String {
    format!("write {command} to ctl")
}

/// Returns a clause that advises a `setting`, which is `KEY` or `KEY=VALUE`.
pub fn set(setting: &str) -> String {
    format!("; set {setting}")
}

/// Returns the start of a clause that says what `file` lists.
pub fn lists(file: &str) -> String {
    format!("the file {file} lists")
}
