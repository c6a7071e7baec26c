//! What sessionfs writes to mcpfs's `mcp.offer`: the servers that one session has from its project.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// It takes the place of that session's last.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub session: String,
    pub servers: Vec<ProjectServer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProjectServer {
    pub name: String,
    /// Its object in `mcpServers`, as JSON.
    pub entry: String,
    pub root: PathBuf,
    pub variables: BTreeMap<String, String>,
}
