//! Hooks: the points in a turn at which they run, their commands, and what those commands answer. This crate
//! reads ollie's format and that of Claude Code and Codex, and runs nothing.

mod answer;
mod commands;
mod matcher;
mod point;
mod read;
pub mod tool_names;

pub use answer::{Answer, Exit};
pub use commands::{Command, Hooks, JOB, Options, PATCHED, TYPED, Timing, describe};
pub use point::{Hook, Verdict};
pub use read::{Skipped, read};
