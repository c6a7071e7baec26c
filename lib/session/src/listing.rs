//! What front ends are told of a session without reading its journal.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::names;
use crate::summary::Summary;

/// A line of `index`, `index.ended` or `index.unmerged`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub id: String,
    /// What people call it: the id if someone chose that, and otherwise its short name.
    pub name: String,
    /// Its short name, which no other session has.
    pub short: String,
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
    /// When a person last worked in it, in the same unit.
    pub used: u64,
    pub cost: String,
    /// The top of its own workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<PathBuf>,
    /// While it is away on another machine, the `dir` and the `project` that it has on this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<[PathBuf; 2]>,
    /// In `index.unmerged`, a sentence that names the work.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unmerged: String,
}

impl Listing {
    pub const ENDED: &str = "ended";
    /// These are the states in `index.unmerged`.
    pub const UNMERGED: &str = "unmerged";
    pub const UNCHECKED: &str = "unchecked";

    /// Returns what a session's own directory can tell. It lacks what [`Self::named`] adds.
    pub fn new(summary: &Summary, state: String, modified: SystemTime) -> Self {
        let setup = &summary.setup;
        Self {
            id: summary.name.clone(),
            state,
            title: summary.title.clone(),
            parent: summary.parent.clone(),
            cwd: setup.config().cwd.clone(),
            dir: setup.given_dir(),
            project: setup.project().to_owned(),
            backend: setup.config().choice.backend.clone(),
            model: setup.config().choice.model.clone(),
            time: micros(modified),
            used: summary
                .progress
                .used
                .map_or(micros(modified), |millis| (millis.max(0) as u64).saturating_mul(1000)),
            cost: summary.total.price(),
            copy: setup.at_home().workspace.as_ref().map(|own| own.copy.cwd.clone()),
            home: setup.away.as_ref().map(|away| [away.home.given_dir(), away.home.project().to_owned()]),
            ..Self::default()
        }
    }

    pub fn named(self, key: &str, short: &str) -> Self {
        Self { name: names::shown(&self.id, short).into(), key: key.into(), short: short.into(), ..self }
    }

    pub fn has_ended(&self) -> bool {
        self.state == Self::ENDED
    }
}

pub(crate) fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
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
