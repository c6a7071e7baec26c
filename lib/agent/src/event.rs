//! Everything that happens in a session. These are the lines of its journal and of `events`, so a
//! variant or a field may be added, and none may change its meaning.

use std::collections::BTreeMap;

use job::Place;
use llm::{Call, Ending, Message, Usage};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// Always first. `parent` is the key of the session whose agent made this one.
    Created {
        version: u32,
        name: String,
        parent: Option<String>,
    },
    Configured(Box<Setup>),
    Renamed {
        name: String,
    },
    /// `peer` is a session's key.
    Linked {
        peer: String,
    },
    Unlinked {
        peer: String,
    },
    /// A prompt joins the end of its lane.
    Queued(Prompt),
    /// The oldest prompt of the queue was taken away unsent.
    Dequeued,
    /// Every waiting prompt moved to the queue.
    Shelved,
    /// A prompt joins the conversation. If it has a lane, it was that lane's oldest.
    Prompt(Prompt),
    /// A turn has all it needs, and begins.
    Turn {
        agent: String,
        backend: String,
        model: String,
        window: u64,
    },
    /// A hook's output joins the conversation.
    Context {
        source: String,
        text: String,
    },
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// The model has finished one answer, whose text came before.
    Response(Ending),
    Call(Call),
    Result {
        id: String,
        name: String,
        output: String,
        is_error: bool,
    },
    Notice {
        text: String,
    },
    /// `text` is the final answer if the turn is done, and otherwise the reason.
    End {
        outcome: Outcome,
        text: String,
    },
    /// What a request cost that was no part of the conversation: a summary, or a child's request.
    Spent {
        usage: Usage,
    },
    /// The conversation so far was copied from the session with this id, which paid for it.
    Forked {
        from: String,
    },
    Cleared,
    /// The context is now these messages.
    Compacted {
        messages: Vec<Message>,
    },
    /// The turn is about to change files, which have been recorded as they are.
    Checkpoint(Checkpoint),
    /// The open checkpoint is closed.
    Changed {
        paths: u64,
    },
    /// The turn has no checkpoint, so it cannot be undone.
    Uncovered {
        reason: String,
    },
    /// `undo` or `redo` begins to alter files.
    Restoring {
        command: String,
    },
    /// That was cut short.
    Unrestored {
        text: String,
    },
    /// A turn was taken back, and the context is now these messages.
    Undone {
        paths: u64,
        messages: Vec<Message>,
    },
    Redone {
        paths: u64,
        messages: Vec<Message>,
    },
    /// A command has its directory under `proc/`.
    Spawned {
        number: u32,
        command: String,
    },
    Exited {
        number: u32,
        code: i32,
    },
    /// One that a later release wrote.
    #[serde(other)]
    Unknown,
}

impl Event {
    pub fn notice(text: impl ToString) -> Self {
        Self::Notice { text: text.to_string() }
    }

    /// What a request cost, if this is the end of one.
    pub fn usage(&self) -> Option<&Usage> {
        match self {
            Self::Response(Ending { usage, .. }) | Self::Spent { usage } => Some(usage),
            _ => None,
        }
    }

    /// The whole context after this event, if it owes nothing to the events before.
    pub fn resets(&self) -> Option<&[Message]> {
        match self {
            Self::Cleared => Some(&[]),
            Self::Compacted { messages } | Self::Undone { messages, .. } | Self::Redone { messages, .. } => {
                Some(messages)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed,
    Stopped,
    /// The server died during the turn.
    Interrupted,
    /// A hook refused the prompt, which leaves the context.
    Blocked,
    /// `maxSteps` or `maxCost` was reached.
    Limited,
}

/// Where a prompt waits. The first lane is served first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    /// Until the current tool calls are done.
    Steer,
    /// Until the current turn is over.
    Peer,
    /// Until a turn is done, or `go`.
    Queue,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prompt {
    pub text: String,
    /// The id of the session that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// How many agents have prompted each other since a person last did.
    pub hops: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lane: Option<Lane>,
}

impl Prompt {
    /// As the model and `chat` show it.
    pub fn marked(&self) -> String {
        match &self.from {
            Some(sender) => format!("[from {sender}] {}", self.text),
            None => self.text.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// Its name in the session's store.
    pub number: u64,
    pub place: Place,
    /// The key of `cfg` then, which says where that store is.
    pub exec: String,
    /// What it leaves out although no ignore file says so, as a sentence.
    pub omits: String,
}

/// A session's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// The keys of `cfg` that have a value.
    pub cfg: BTreeMap<String, String>,
    /// The values that its agent file gave.
    pub from_agent: BTreeMap<String, String>,
    pub place: Place,
    /// The directory that a person gave. An agent may move the cwd within it.
    pub bound: Place,
    /// Its profile lets tools change the cwd.
    pub writable: bool,
    pub view: View,
}

/// The namespace that a session's tools get. It is no key of `cfg`: only an agent file names one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// Of its bind script, unless that is the default one.
    pub name: Option<String>,
    /// The entries of a named view's root, when it was set.
    pub entries: Vec<String>,
    /// The MCP servers whose tools it has.
    pub mcp: std::collections::BTreeSet<String>,
}

impl View {
    pub fn script(&self) -> &str {
        self.name.as_deref().unwrap_or("default")
    }

    /// Whether `path` is known to lead nowhere.
    pub fn lacks(&self, path: &str) -> bool {
        let top = path.split('/').next().unwrap_or(path);
        self.name.is_some() && !self.entries.iter().any(|entry| entry == top)
    }
}

impl Setup {
    /// Empty if the key has no value.
    pub fn get(&self, key: &str) -> &str {
        self.cfg.get(key).map_or("", String::as_str)
    }

    pub fn has_checkpoints(&self) -> bool {
        self.get("checkpoints") != "off"
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.get(key).parse().ok()
    }
}
