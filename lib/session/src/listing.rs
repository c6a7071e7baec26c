//! What front ends are told of a session without reading its journal.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::summary::Summary;

/// A line of `index` or `index.ended`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub id: String,
    /// The id that it was made with, which no other session has had.
    pub key: String,
    /// As the file `state` has it, or [`Listing::ENDED`].
    pub state: String,
    pub title: String,
    /// A key.
    pub parent: Option<String>,
    pub cwd: String,
    /// The directory that a person gave it, even if it works in a copy, and the top of that.
    pub dir: PathBuf,
    pub project: PathBuf,
    pub backend: String,
    pub model: String,
    /// Of its last event, in microseconds since 1970.
    pub time: u64,
    pub cost: String,
}

impl Listing {
    pub const ENDED: &str = "ended";

    pub fn new(key: &str, summary: &Summary, state: String, modified: SystemTime) -> Self {
        let setup = &summary.setup;
        let copied = setup.workspace.as_ref().and_then(|workspace| {
            let below = setup.bound.cwd.strip_prefix(&workspace.copy.cwd).ok()?;
            Some(workspace.origin.cwd.components().chain(below.components()).collect())
        });
        Self {
            id: summary.name.clone(),
            key: key.to_owned(),
            state,
            title: summary.title.clone(),
            parent: summary.parent.clone(),
            cwd: setup.config().cwd.clone(),
            dir: copied.unwrap_or_else(|| setup.bound.cwd.clone()),
            project: setup.project().to_owned(),
            backend: setup.config().choice.backend.clone(),
            model: setup.config().choice.model.clone(),
            time: modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64,
            cost: summary.total.price(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.state == Self::ENDED
    }
}

/// A session's file `status`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    #[serde(flatten)]
    pub listing: Listing,
    pub agent: String,
    pub sandbox: String,
    pub workspace: bool,
    /// The context's size, and the window of its last turn.
    pub tokens: u64,
    pub window: u64,
    /// How many detached commands run, descendants work, and prompts wait.
    pub jobs: usize,
    pub children: usize,
    pub queued: usize,
    /// How many lines `events` has.
    pub events: u64,
}
