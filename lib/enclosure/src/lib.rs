//! Where one owner's commands run. It knows nothing of 9P, profiles or sessions: it is handed a [`Plan`].
//!
//! An [`Enclosure`] is a holder, which is ollie's executable run again. The holder makes the namespaces, and
//! forks a warden for a confinement. The warden builds the root, confines itself, and runs one command at a
//! time. It makes the calls that the command may not make itself, holds it to its limits, and kills all
//! that is left at its end. Both have one thread when they fork, so nothing here depends on what is safe
//! after a fork.

mod alias;
mod broker;
mod census;
mod client;
mod detached;
mod entrance;
mod executable;
mod holder;
mod identity;
mod key;
mod launch;
mod masker;
mod meter;
mod mirror;
mod mounts;
mod namespaces;
mod overlays;
mod plan;
mod probe;
mod registry;
mod scratch;
mod sweep;
mod terminal;
mod warden;

pub use client::{Enclosure, Streams, receive_terminal};
pub use entrance::{ENTER, Entrance};
pub use holder::hold;
pub use identity::Identity;
pub use key::Key;
pub use masker::Masker;
pub use overlays::{Lease, Mounted, can_overlay};
pub use plan::{Breach, Confinement, HOLDER, Kind, Loopback, Mirror, Mount, Plan, Report, SCRIPT, in_memory};
pub use probe::Abilities;
pub use registry::Port;
pub use terminal::resize;
