//! What a project brings for an agent: skills, commands, agents, tools, hooks, grants and MCP servers. Text
//! loads at once, and whatever runs code or widens rights waits for trust.

pub mod files;
pub mod instructions;
mod load;
mod scripts;
pub mod trust;

use std::collections::BTreeMap;
use std::path::PathBuf;

use authored::AgentFile;
use hook::Hooks;
use job::mcp::Brought;
use rights::Grant;

pub use load::{TOPS, load};
use trust::Claim;

/// As it was when it was read. Nothing here waits for trust, except the `claims`.
#[derive(Default)]
pub struct Project {
    /// The files of its layer in a view, by their paths there.
    pub layer: BTreeMap<String, String>,
    /// Each skill's directory.
    pub skills: BTreeMap<String, PathBuf>,
    pub commands: BTreeMap<String, String>,
    pub agents: BTreeMap<String, AgentFile>,
    pub hooks: Hooks,
    pub grants: Vec<Grant>,
    pub servers: Vec<Brought>,
    pub claims: Vec<Claim>,
    pub sources: Vec<Source>,
}

/// A line of `sources`.
#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub status: Status,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Loaded,
    /// It is meant to have no effect here.
    Skipped,
    /// It was meant to load, and the person should hear that it did not.
    Failed,
    Waiting,
}

impl Source {
    pub fn new(name: &str, status: Status, detail: impl ToString) -> Self {
        Self { name: name.into(), status, detail: detail.to_string() }
    }

    pub fn line(&self) -> String {
        let status = match self.status {
            Status::Loaded => "loaded",
            Status::Skipped | Status::Failed => "skipped",
            Status::Waiting => "waiting",
        };
        format!("{}\t{status}\t{}\n", text::escaped(&self.name), text::escaped(&self.detail))
    }

    /// What `chat` says of all these: one notice for what failed, and one for what waits.
    pub fn notices(all: &[&Self]) -> Vec<String> {
        let list = |status, word: fn(&Self) -> String| {
            let mut words: Vec<_> =
                all.iter().filter(|it| it.status == status).map(|it| text::escaped(&word(it))).collect();
            words.dedup();
            let more = words.drain(words.len().min(8)..).count();
            words.extend((more > 0).then(|| format!("{more} more in sources")));
            Some(words.join("; ")).filter(|it| !it.is_empty())
        };
        let failed = list(Status::Failed, |it| format!("{}: {}", it.name, it.detail));
        let waiting = list(Status::Waiting, |it| it.name.clone())
            .map(|names| format!("these wait for ollie trust: {names}"));
        failed.into_iter().chain(waiting).collect()
    }
}
