//! Knows which names of interest are in a tree of directories, and what has changed there, without
//! walking the tree for each question.
//! It knows nothing of git, sandboxes or 9P.

mod hidden;
mod index;
mod sweep;
#[cfg(test)]
mod tests;
mod watcher;

pub use index::{Filters, Index};
pub use sweep::Sweeper;
pub use watcher::{Detail, Feed, Watcher};
