//! The kinds of file, each implemented once: what its reads give and what its writes do.

mod control;
mod gate;
mod message;
mod request;
mod snapshot;
mod stream;
mod written;

pub use control::WholeLines;
pub(crate) use control::{Control, Trigger};
pub use gate::Gate;
pub(crate) use message::Message;
pub use message::{Draft, message_text};
pub(crate) use request::Request;
pub(crate) use snapshot::{Log, Status};
pub use stream::{Cursor, Flow, once};
pub(crate) use written::{Call, LIMIT};
