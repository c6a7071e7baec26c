//! 9P: the protocol, a server loop, a client, and the kinds of file that ollie's servers are made of.
//! Knows nothing of agents, models or where ollie keeps things.
//!
//! Everything meets at [`Node`]. A server declares a [`Directory`] as a table of [`Row`]s and hands it to
//! [`serve`]; a client gets the same tree back from [`Link::attach`] and uses it through [`Files`].

mod client;
mod error;
mod files;
mod kept;
mod kinds;
mod node;
mod notes;
mod server;
mod socket;
mod table;
pub mod wire;
mod wrap;

pub use client::Link;
pub use error::{Error, Result};
pub use files::{Files, flow_of};
pub use kept::Kept;
pub use kinds::{Cursor, Draft, Flow, Gate, WholeLines, message_text, once};
pub use node::{
    ABANDON, Access, Change, Empty, Handle, Node, NodeRef, Opened, Qid, Stat, Whole, joint_version, seconds,
    version_of,
};
pub use notes::Notes;
pub use server::{Attach, refuse, serve};
pub use socket::{Transport, transport};
pub use table::{Directory, Row, Use, help};
pub use wrap::{Act, ReadOnly, Watched, Watcher};
