//! The formats of execfs's files, and a client for them. Knows nothing of tools, sessions or models.

pub mod ask;
mod control;
pub mod elevation;
mod execfs;
mod frame;
pub mod handover;
pub mod json;
pub mod login;
pub mod mcp;
pub mod projectfs;
mod running;
mod sandbox;
mod spec;
mod ssh;

pub use config::{Copied, Place};
pub use control::{Control, Window};
pub use execfs::Execfs;
pub use frame::{Frame, Output};
pub use rights::{Closed, Grant, Host, Login};
pub use running::{Running, Stdin};
pub use sandbox::Sandbox;
pub use spec::{Extent, Job, Outline, Reach, Resolve, Rules, Ruling, SandboxSpec, Survey, Variables};
pub use ssh::Ssh;

/// The most bytes in a [`Job`]'s line.
pub const MAX_JOB: usize = 64 << 20;

/// How long a command that is being killed has between SIGTERM and SIGKILL.
pub const GRACE: std::time::Duration = std::time::Duration::from_secs(2);

pub const MAX_OWNER: usize = 128;

/// Under `accept weak-hide`, this variable tells the file tools what to refuse: a root and a [`Closed`], as JSON.
pub const HIDDEN: &str = "OLLIE_HIDDEN";
/// In a workspace, this variable has the top of the copy and that of its original, as a JSON array.
pub const WORKSPACE: &str = "OLLIE_WORKSPACE";

/// Tells whether `name` may be the owner of a sandbox.
pub fn is_owner(name: &str) -> bool {
    (1..=MAX_OWNER).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
