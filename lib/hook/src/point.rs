//! The points at which an agent file's commands run.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hook {
    AgentSpawn,
    PreTurn,
    PostTurn,
    PreTool,
    PostTool,
    PreCompact,
    PostCompact,
    TurnError,
}

impl Hook {
    pub const ALL: [(&str, Self); 8] = [
        ("agentSpawn", Self::AgentSpawn),
        ("preTurn", Self::PreTurn),
        ("postTurn", Self::PostTurn),
        ("preTool", Self::PreTool),
        ("postTool", Self::PostTool),
        ("preCompact", Self::PreCompact),
        ("postCompact", Self::PostCompact),
        ("turnError", Self::TurnError),
    ];

    /// Whether it decides what is sent or run.
    pub fn is_guard(self) -> bool {
        matches!(self, Self::AgentSpawn | Self::PreTurn | Self::PreTool)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

/// What a hook's commands said.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub output: String,
    pub blocks: bool,
}

impl Verdict {
    pub fn refusal(&self, hook: Hook) -> String {
        let refusal = format!("blocked by the {} hook", hook.name());
        if self.output.is_empty() { refusal } else { format!("{refusal}: {}", self.output) }
    }
}
