//! The lines of `index.live`, which follows all sessions.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::event::Outcome;
use crate::listing::micros;
use crate::question::Question;
use crate::summary::Summary;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Update {
    /// A session is new to the reader, or has changed.
    Session(Box<Row>),
    /// A session has left the list.
    Gone { key: String },
    /// Every session has been reported once, and only changes follow.
    Ready,
    /// One that a later release wrote.
    #[serde(other)]
    Unknown,
}

/// What a board shows of one session. The fields that [`crate::Listing`] also has mean the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    pub key: String,
    pub id: String,
    pub name: String,
    pub title: String,
    pub parent: Option<String>,
    /// These are on this machine, even while the session is away.
    pub dir: PathBuf,
    pub project: PathBuf,
    /// The git branch at its last request to the model. It is empty before the first, and outside a repository.
    pub branch: String,
    pub state: String,
    /// The call that it waits for, such as `shell cargo test`.
    pub doing: String,
    /// How its last turn ended.
    pub outcome: Option<Outcome>,
    /// Why that turn went wrong, on one line, if it did.
    pub cause: String,
    /// Its own questions that wait, oldest first. Those of its children are in their rows.
    pub questions: Vec<Question>,
    /// The lines of its file `changes`.
    pub added: u64,
    pub removed: u64,
    pub merge: Option<Merge>,
    /// The three fields above date from before its last change to files.
    pub outdated: bool,
    pub workspace: bool,
    pub jobs: usize,
    pub cost: String,
    pub time: u64,
}

/// What has become of the work in a session's workspace.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    Unmerged,
    Merged,
}

impl Row {
    pub const IDLE: &str = "idle";

    /// Returns the row of an idle session with no job and no question. It still lacks `key` and `name`.
    pub fn at_rest(summary: &Summary, modified: SystemTime) -> Self {
        let (home, progress) = (summary.setup.at_home(), &summary.progress);
        let count = progress.count.unwrap_or_default();
        let is_away = summary.setup.away.is_some();
        let is_unmerged = is_away || count.is_unmerged && home.workspace.is_some();
        Self {
            id: summary.name.clone(),
            title: summary.title.clone(),
            parent: summary.parent.clone(),
            dir: home.given_dir(),
            project: home.project().to_owned(),
            branch: progress.branch.clone(),
            state: Self::IDLE.into(),
            outcome: progress.outcome,
            cause: progress.cause.clone(),
            added: count.added,
            removed: count.removed,
            merge: if is_unmerged {
                Some(Merge::Unmerged)
            } else {
                progress.has_merged.then_some(Merge::Merged)
            },
            outdated: progress.uncounted().is_some(),
            workspace: home.workspace.is_some(),
            cost: summary.total.price(),
            time: micros(modified),
            ..Self::default()
        }
    }

    pub fn is_working(&self) -> bool {
        self.state != Self::IDLE
    }
}
