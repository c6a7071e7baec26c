//! Confinement with Landlock and seccomp. A [`Profile`] is the text that people write, a [`Policy`] is
//! what it means on this machine now, and a [`Cage`] is that policy in the kernel's terms.
//! Knows nothing of 9P, sessions or what it confines.

mod cage;
mod filter;
mod kernel;
mod paths;
mod policy;
mod profile;

pub use cage::Cage;
pub use filter::{Calls, Filter, Sockets, Traps};
pub use kernel::Kernel;
pub use paths::{Protected, Route, reopen};
pub use policy::{Grant, Policy, Scene};
pub use profile::{Allowed, Conditions, Profile, Right};
