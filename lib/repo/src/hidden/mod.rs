//! Finds git's copies of hidden files, and says how to keep commands from them.

mod copies;
mod covers;
mod reader;
mod verdicts;

pub use copies::{Copies, Search};
pub use covers::{Covers, sweep};
