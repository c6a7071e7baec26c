//! The turns that can be undone and redone, as a view of the events.

use std::collections::BTreeSet;

use agent::Event;
use serde::{Deserialize, Serialize};

/// How many turns back `undo` can go.
const DEPTH: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub struct Trail {
    /// Saved apart, and in memory only while the session works: see [`super::Store::marks`].
    #[serde(skip)]
    pub(super) marks: Marks,
    /// The offset of the checkpoint that has not been closed.
    pub open: Option<u64>,
    /// The command that has begun to restore files, and has not ended.
    pub restoring: Option<String>,
    /// What `chat` has said already: why checkpoints fail, and what they leave out.
    pub failure: String,
    pub omits: String,
    /// The values of `exec` under which a store may have been made.
    pub execs: BTreeSet<String>,
}

/// The last of each is the next to be undone, or redone.
#[derive(Default, Serialize, Deserialize)]
pub struct Marks {
    pub done: Vec<Mark>,
    pub undone: Vec<Mark>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    /// Where undoing the turn leads, or once it is undone, where redoing it does.
    pub other_side: Point,
    pub files: Files,
}

/// The conversation at one moment. The fields are as in the summary then.
#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub context: u64,
    pub journal: u64,
    pub end: Option<u64>,
    pub spawned: String,
}

/// What a turn did to the cwd. `at` is the offset of the event that tells more.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Files {
    Untouched,
    Open { at: u64 },
    Changed { at: u64, paths: u64 },
    Uncovered { at: u64 },
}

impl Trail {
    /// A turn begins at `start`. Nothing can be undone past one that has checkpoints off.
    pub fn extend(&mut self, start: Point, has_checkpoints: bool) {
        let Marks { done, undone } = &mut self.marks;
        undone.clear();
        done.push(Mark { other_side: start, files: Files::Untouched });
        done.drain(..done.len().saturating_sub(if has_checkpoints { DEPTH } else { 0 }));
        self.find_open();
    }

    /// Moves over one turn from `here`, and gives the other side.
    pub fn cross(&mut self, backwards: bool, here: Point) -> Option<Point> {
        self.restoring = None;
        let Marks { done, undone } = &mut self.marks;
        let (from, to) = if backwards { (done, undone) } else { (undone, done) };
        let Mark { other_side, files } = from.pop()?;
        to.push(Mark { other_side: here, files });
        self.find_open();
        Some(other_side)
    }

    fn find_open(&mut self) {
        let offset = |mark: &Mark| if let Files::Open { at } = mark.files { Some(at) } else { None };
        self.open = self.marks.done.iter().find_map(offset);
    }

    pub fn apply(&mut self, event: &Event, at: u64) {
        match event {
            Event::Checkpoint(checkpoint) => {
                self.omits.clone_from(&checkpoint.omits);
                self.set(Files::Open { at });
            }
            &Event::Changed { paths } => {
                self.failure.clear();
                let changed = self.open.filter(|_| paths > 0).map(|at| Files::Changed { at, paths });
                self.set(changed.unwrap_or(Files::Untouched));
            }
            Event::Uncovered { reason } => {
                self.failure.clone_from(reason);
                self.set(Files::Uncovered { at });
            }
            Event::Restoring { command } => self.restoring = Some(command.clone()),
            Event::Unrestored { .. } => self.restoring = None,
            Event::Forked { .. } => (self.marks, self.open) = Default::default(),
            _ => {}
        }
    }

    /// After a crash, the open checkpoint may be that of a turn before the last.
    fn set(&mut self, files: Files) {
        let done = &mut self.marks.done;
        let open = done.iter().position(|mark| matches!(mark.files, Files::Open { .. }));
        if let Some(index) = open.or(done.len().checked_sub(1)) {
            done[index].files = files;
        }
        self.find_open();
    }
}
