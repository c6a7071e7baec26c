//! Confinement with Landlock and seccomp. A [`Profile`] is the text that people write, a [`Policy`] is
//! what it means on this machine now, and a [`Cage`] is that policy in the kernel's terms.
//! Knows nothing of 9P, sessions or what it confines.

mod cage;
mod filter;
mod paths;
mod pins;
mod policy;
mod profile;

pub use cage::{Cage, Kernel};
pub use paths::{Protected, reopen};
pub use pins::Pin;
pub use policy::{Policy, Scene};
pub use profile::{Allowed, Profile, Right};
