//! The files that people write for an agent, in ollie's formats and in those of other agents: agent files,
//! skills, commands, templates and instructions. It only parses: it knows nothing of disks or 9P.

mod agent_file;
pub mod command;
pub mod front_matter;
pub mod imports;
pub mod keys;
pub mod skill;
pub mod template;

pub use agent_file::{AgentFile, PROJECT_TOOLS};

/// A line of a file, and what is wrong there.
pub type Fault = (usize, String);
