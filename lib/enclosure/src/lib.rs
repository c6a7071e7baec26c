//! Where one owner's commands run. It knows nothing of 9P, profiles or sessions: it is handed a [`Plan`].
//!
//! An [`Enclosure`] is a holder, which is ollie's executable run again. The holder makes the namespaces, and
//! forks a warden for each command. The warden builds the command's root, confines itself and then the
//! command, makes the calls that the command may not make itself, holds it to its limits, and kills all
//! that is left at the end. Both have one thread when they fork, so nothing here depends on what is safe
//! after a fork.

mod broker;
mod census;
mod client;
mod holder;
mod meter;
mod mirror;
mod mounts;
mod namespaces;
mod plan;
mod probe;
mod registry;
mod scratch;
mod sweep;
mod warden;

pub use client::{Enclosure, Streams};
pub use holder::hold;
pub use plan::{Breach, Confinement, HOLDER, Kind, Loopback, Mirror, Mount, Plan, Report, SCRIPT};
pub use probe::Abilities;
pub use registry::Port;
