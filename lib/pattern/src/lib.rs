//! Patterns for calls of tools, such as `Bash(git push *)` or `Edit(src/**)`, and the shell parser that they need.
//! Permission rules, hooks and agents' lists of tools all use them. This crate does no I/O.

mod call;
mod files;
mod isolated;
mod path;
mod pattern;
pub mod shell;
#[cfg(test)]
mod tests;
mod wrappers;

pub use call::Call;
pub use path::Places;
pub use pattern::{Match, Pattern};
