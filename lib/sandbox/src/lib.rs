//! Confinement with Landlock and seccomp. A [`Profile`] is the text that people write, a [`Policy`] is
//! what it means on this machine now, and a [`Cage`] is that policy in the kernel's terms.
//! Knows nothing of 9P, sessions or what it confines.

mod cage;
mod filter;
mod kernel;
mod lease;
mod limits;
mod paths;
mod policy;
mod profile;
mod protected;
mod written;

pub use cage::Cage;
pub use filter::{Calls, Filter, RENAMES, Sockets, Traps};
pub use kernel::Kernel;
pub use lease::{has_only_readers, has_writer};
pub use limits::{Limits, Size};
pub use paths::{Route, reopen};
pub use policy::{Policy, Rule, Scene};
pub use profile::{Allowed, Conditions, Profile, Right};
pub use protected::Protected;
pub use written::Written;
