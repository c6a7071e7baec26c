//! What became of each of a project's files, as a session's `sources` and `chat` tell it.

use serde::{Deserialize, Serialize};

/// How many files one notice names.
const MAX_NAMED: usize = 8;

/// A line of `sources`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    pub status: Status,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Loaded,
    /// It is meant to have no effect here.
    Skipped,
    /// It was meant to load, and the person should hear that it did not.
    Failed,
    /// It needs trust.
    Waiting,
}

impl Source {
    pub fn new(name: &str, status: Status, detail: impl ToString) -> Self {
        Self { name: name.into(), status, detail: detail.to_string() }
    }

    pub fn line(&self) -> String {
        let (status, advice) = match self.status {
            Status::Loaded => ("loaded", ""),
            Status::Skipped | Status::Failed => ("skipped", ""),
            Status::Waiting => ("waiting", ": run ollie trust"),
        };
        format!("{}\t{status}\t{}{advice}\n", text::escaped(&self.name), text::escaped(&self.detail))
    }

    /// Returns what `chat` says of `sources`: one notice for what failed, and one for what waits.
    pub fn notices(sources: &[&Self]) -> Vec<String> {
        let list = |status, word: fn(&Self) -> String| {
            let matching = sources.iter().filter(|source| source.status == status);
            let mut words = Vec::from_iter(matching.map(|source| text::escaped(&word(source))));
            words.dedup();
            let more = words.drain(words.len().min(MAX_NAMED)..).count();
            words.extend((more > 0).then(|| format!("{more} more in sources")));
            (!words.is_empty()).then(|| words.join("; "))
        };
        let failed = list(Status::Failed, |source| format!("{}: {}", source.name, source.detail));
        let waiting = list(Status::Waiting, |source| source.name.clone());
        failed
            .into_iter()
            .chain(waiting.map(|names| format!("these wait for ollie trust: {names}")))
            .collect()
    }
}
