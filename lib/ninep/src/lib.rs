//! 9P: the protocol, a server loop, a client, and the kinds of file that ollie's servers are made of.
//! Knows nothing of agents, models or where ollie keeps things.

mod error;
mod node;

pub use error::{Error, Result};
pub use node::{ABANDON, Access, Change, Empty, Handle, Node, NodeRef, Opened, Qid, Stat};
