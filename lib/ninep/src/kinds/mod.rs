//! The kinds of file, each implemented once: what its reads give and what its writes do.

mod message;
mod request;
mod snapshot;
mod stream;

use futures_util::future::BoxFuture;

pub use message::Gate;
pub(crate) use message::{Control, Message, Trigger};
pub(crate) use request::Request;
pub(crate) use snapshot::{Log, Status};
pub use stream::{Cursor, Flow, once};

use crate::Result;

/// A server's function, bound to its directory.
pub(crate) type Call<In, Out> = Box<dyn Fn(In) -> BoxFuture<'static, Result<Out>> + Send + Sync>;
