//! What a project asks a person to allow.

use std::collections::BTreeSet;

use hook::Hooks;
use rights::Grant;
use serde::{Deserialize, Serialize};
use store::Id;

/// One file, or one MCP server, that would run code or widen rights.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    /// The file's path from the top of the project.
    pub name: String,
    pub item: Item,
    /// All that it would be allowed, for a person to read.
    pub lines: Vec<String>,
    /// A digest of its name, its lines and the content of each script that it runs. Trust is given to this.
    pub digest: String,
    #[serde(skip)]
    pub is_trusted: bool,
}

/// What a session gets once a claim is trusted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    /// The settings and hooks of the agent in that file.
    Agent,
    Tool {
        name: String,
        script: String,
    },
    Hooks(Hooks),
    /// The file has lost a guard or a denied tool, and is to do without it.
    Removal,
    /// Each comes with the number of its line.
    Grants(Vec<(usize, Grant)>),
    Server {
        name: String,
        /// Its object in `mcpServers`, as JSON.
        entry: String,
        /// The variables that it wants from the person's environment.
        variables: BTreeSet<String>,
    },
}

pub fn digest(value: impl Serialize) -> String {
    Id::of(&serde_json::to_vec(&value).expect("a claim holds only text and numbers")).to_string()
}
