//! What a session may do. This crate is pure: it knows nothing of files, 9P or journals.

mod closed;
mod grant;

pub use closed::Closed;
pub use grant::{Grant, Host};
