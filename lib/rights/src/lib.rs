//! What a session may do. This crate is pure: it knows nothing of files, 9P or journals.

mod closed;
mod grant;
mod grants;
pub mod hide;
mod restrictions;
mod rights;

pub use closed::Closed;
pub use grant::{Grant, Host};
pub use grants::Grants;
pub use restrictions::Restrictions;
pub use rights::Rights;
