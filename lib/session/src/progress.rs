//! The part of a summary that only lists of sessions need.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Event, Outcome, Prompt, split_account, task_line};
use crate::question::Answer;
use crate::setup::Setup;

/// How a `situated` or `resituated` event begins the sentence that names the branch. Journals have it nowhere else.
pub const BRANCH_IS: &str = " The git branch is ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// When a person last worked in the session, in milliseconds since 1970. Early journals have no times.
    pub used: Option<i64>,
    pub branch: String,
    /// How the last turn ended.
    pub outcome: Option<Outcome>,
    /// Why it ended so, on one line. It is empty if the turn finished or was stopped.
    #[serde(default)]
    pub cause: String,
    /// The id and the offset of each question of its own that waits.
    pub asked: Vec<(String, u64)>,
    pub has_merged: bool,
    /// The offset of the last event after which its changes may differ.
    changed: Option<u64>,
    /// This is no part of the journal. If it is lost, the changes are counted again.
    pub(crate) count: Option<Count>,
}

/// The size of a session's changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    /// What [`Progress::uncounted`] gave before the counting began.
    pub edition: u64,
    pub added: u64,
    pub removed: u64,
    pub is_unmerged: bool,
}

impl Count {
    /// Counts the lines in the hunks of a unified diff.
    pub fn of(edition: u64, diff: &str) -> Self {
        let mut count = Self { edition, ..Self::default() };
        // A removed line may look like a file's header, so only the lengths of a hunk tell where it ends.
        let [mut old, mut new] = [0u64; 2];
        for line in diff.split('\n') {
            match line.bytes().next() {
                Some(b'@') => [old, new] = hunk_lengths(line).unwrap_or_default(),
                Some(b'+') if new > 0 => (new, count.added) = (new - 1, count.added + 1),
                Some(b'-') if old > 0 => (old, count.removed) = (old - 1, count.removed + 1),
                Some(b' ') => [old, new] = [old, new].map(|left| left.saturating_sub(1)),
                _ => {}
            }
        }
        count
    }
}

fn hunk_lengths(header: &str) -> Option<[u64; 2]> {
    let mut ranges = header.strip_prefix("@@ ")?.split(' ');
    let mut length = || ranges.next()?.split_once(',').map_or(Some(1), |(_, length)| length.parse().ok());
    Some([length()?, length()?])
}

impl Progress {
    /// Returns a number for the present state of the session's changes, unless they have been counted in it.
    pub fn uncounted(&self) -> Option<u64> {
        self.changed.filter(|changed| self.count.is_none_or(|count| count.edition != *changed))
    }

    /// Takes in the event at the offset `at`. The session had this `id` and `setup` before it.
    pub(crate) fn apply(&mut self, event: &Event, at: u64, id: &str, setup: &Setup) {
        if self.may_change_files(event, setup) {
            self.changed = Some(at);
        }
        match event {
            Event::Situated { text, .. } | Event::Resituated { text } => self.branch = branch_in(text),
            Event::End { outcome, text } => {
                let has_failed = !matches!(outcome, Outcome::Done | Outcome::Stopped);
                self.outcome = Some(*outcome);
                self.cause = if has_failed { cause_in(text) } else { String::new() };
            }
            Event::Asked(question) if question.session == id => self.asked.push((question.id.clone(), at)),
            Event::Answered { id, .. } => self.asked.retain(|(asked, _)| asked != id),
            Event::Merged { command, paths: 1.., .. } => self.has_merged |= command == "merge",
            _ => {}
        }
    }

    fn may_change_files(&self, event: &Event, setup: &Setup) -> bool {
        match event {
            Event::Changed { paths, more } | Event::Settled { paths, more, .. } => {
                *paths > 0 || *more || self.changed.is_some()
            }
            Event::Merged { .. }
            | Event::Unrestored { .. }
            | Event::FilesUndone(_)
            | Event::FilesRedone(_) => true,
            Event::Undone(_) | Event::Redone(_) => self.changed.is_some(),
            // A workspace is compared as a whole, so it also shows what no checkpoint covers.
            Event::End { .. }
            | Event::Ran { .. }
            | Event::Exited { detached: true, .. }
            | Event::Forked { .. } => setup.workspace.is_some(),
            Event::Configured(new) => self.changed.is_some() && new.workspace != setup.workspace,
            _ => false,
        }
    }

    /// Notes when `event` happened, if it is a person's doing. `time` is asked only then.
    pub(crate) fn stamp(&mut self, event: &Event, time: impl FnOnce() -> Option<Timestamp>) {
        let is_by_person = match event {
            // One that has a lane was stamped when it was queued.
            Event::Prompt(Prompt { from, lane, .. }) => from.is_none() && lane.is_none(),
            Event::Queued(Prompt { from, held, .. }) => from.is_none() && !held,
            Event::Answered { answer, .. } => {
                matches!(answer, Answer::Approved | Answer::Always | Answer::Denied | Answer::Replied)
            }
            Event::Created { .. }
            | Event::Forked { .. }
            | Event::Released
            | Event::Running { .. }
            | Event::Ran { .. }
            | Event::Restoring { .. }
            | Event::Undone(_)
            | Event::Redone(_)
            | Event::Edited { .. }
            | Event::Cleared => true,
            _ => false,
        };
        if is_by_person {
            self.used = time().map(|time| time.as_millisecond());
        }
    }
}

/// Returns the reason in the text of an `end` event, on one line that is safe to show.
fn cause_in(end: &str) -> String {
    text::escaped(&task_line(split_account(end).0))
}

fn branch_in(situation: &str) -> String {
    let word = situation.split_once(BRANCH_IS).and_then(|(_, rest)| rest.split_whitespace().next());
    text::escaped(word.and_then(|word| word.strip_suffix('.')).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_of_hunks_are_counted() {
        for (diff, expected) in [
            ("", (0, 0)),
            ("--- a/f\n+++ b/f\n@@ -1 +1,2 @@\n-a\n+b\n+c\n", (2, 1)),
            (
                "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@ fn f\n--- a\n+++ b\n c\n--- a/g\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n",
                (1, 2),
            ),
            ("@@ -1 +1 @@\n-a\r\n\\ No newline at end of file\n+@@ -1,9 +1,9 @@\n+++ b/g\n", (1, 1)),
            ("Binary files a/f and b/f differ\nChanged in mode: -x\n", (0, 0)),
        ] {
            let count = Count::of(0, diff);
            assert_eq!((count.added, count.removed), expected, "{diff}");
        }
    }

    #[test]
    fn the_branch_is_found_in_a_situation() {
        assert_eq!(branch_in(&format!("Today is 1.{BRANCH_IS}v1.2/x. You may")), "v1.2/x");
        assert_eq!(branch_in("You work in /p."), "");
    }
}
