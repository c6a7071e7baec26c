//! The only code that knows git. It answers questions about repositories that an agent may have written, so it
//! never runs a program that a repository names.

mod controls;
mod files;
mod git;
pub mod hidden;
mod index;
mod layout;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use controls::{Controls, controls, fingerprints, is_marker};
pub use git::Git;
pub use index::{Index, tracked};
pub use layout::{GitDir, Location, branch, locate};

/// Returns a short name for `value`.
fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:010x}", hasher.finish() >> 24)
}
