//! What every front end does with the namespace: reach it, make or resume a session, and follow what
//! happens there. It only reads and writes files, and knows nothing of terminals.

pub mod board;
mod feeds;
pub mod jobs;
pub mod listings;
pub mod servers;
mod session;
pub mod trust;
mod variables;

pub use feeds::{Feeds, News};
pub use session::{Lines, Session, Wanted, command_in, event, form, is_lost_link};
pub use variables::Variables;
