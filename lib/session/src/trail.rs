//! The turns, and which can be undone and redone, as a view of the events. Only `turn/`, `diff` and `undo`
//! need it, so it is replayed for them and not kept.

use std::path::PathBuf;

use store::Parts;

use crate::event::{Event, Picked, ProcKind, Step};
use crate::summary::{Point, Summary};

/// How many turns back `undo` can go.
pub(crate) const DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

impl Direction {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Undo => "undo",
            Self::Redo => "redo",
        }
    }

    pub fn reverse(self) -> Self {
        match self {
            Self::Undo => Self::Redo,
            Self::Redo => Self::Undo,
        }
    }
}

/// The last of each list is the next to be undone, or redone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trail {
    pub done: Vec<Mark>,
    pub undone: Vec<Mark>,
    /// All that there have been, undone or not.
    pub turns: Vec<Turn>,
    /// The undos that `redo` can reverse, whole or of some files.
    pub undos: Vec<Undo>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Undo {
    /// The `seq` of its mark.
    pub of: u64,
    /// It moved that mark to the undone ones.
    pub is_whole: bool,
    /// The files of that mark that were taken back already.
    pub earlier: Parts,
}

/// The offsets of a turn's events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    /// Its first, and those that steered it.
    pub prompts: Vec<u64>,
    /// The last of its checkpoint, or the one that says why it has none.
    pub checkpoint: Option<u64>,
    pub end: Option<u64>,
}

/// One turn, command, merge or edit of the context.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// Where undoing the turn leads, or once it is undone, where redoing it does.
    pub other_side: Point,
    pub effect: Effect,
    pub step: Step,
    /// That of the event which began it.
    pub seq: u64,
    /// Which of its files are taken back.
    pub taken_back: Parts,
    /// A command of it moved to the background, so it also holds whatever a person changed meanwhile.
    pub had_overdue: bool,
    /// Such a command went on after the turn.
    pub has_lingered: bool,
    /// The number of its record, if it is a merge that has not been finished.
    unfinished: Option<u64>,
}

/// What a turn did to the cwd. `at` is the offset of the event that tells more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Untouched,
    Open {
        at: u64,
    },
    Changed {
        at: u64,
        paths: u64,
    },
    Merged {
        at: u64,
    },
    Uncovered {
        at: u64,
    },
    /// Checkpoints were off.
    Unrecorded,
}

impl Trail {
    /// The turn that `direction` would cross.
    pub fn next(&self, direction: Direction) -> Option<&Mark> {
        match direction {
            Direction::Undo => self.done.last(),
            Direction::Redo => self.undone.last(),
        }
    }

    /// Returns the marks, the newest first. The undone ones are among them, as `undo conversation` leaves their files.
    /// Of those, a redo reaches only the one that it would cross, and those whose files were never all taken back.
    pub fn newest(&self, direction: Direction) -> impl Iterator<Item = &Mark> {
        let is_next = move |mark: &Mark| direction == Direction::Redo && self.undone.last() == Some(mark);
        let undone = self.undone.iter().filter(move |mark| is_next(mark) || !mark.taken_back.is_all());
        undone.chain(self.done.iter().rev())
    }

    /// Takes in an event that `before` has not seen. For an undo or a redo, gives where it leads.
    pub(crate) fn apply(&mut self, event: &Event, before: &Summary) -> Option<Point> {
        let at = before.journal;
        let open = before.checkpoints.open;
        self.follow_turns(event, before);
        match event {
            Event::Prompt(_) if !before.in_turn() => {
                let is_recorded = before.setup.config().has_checkpoints;
                self.push(
                    before,
                    Step::Turn,
                    if is_recorded { Effect::Untouched } else { Effect::Unrecorded },
                );
                self.commit();
            }
            Event::Edited { .. } => {
                self.push(before, Step::Edit, Effect::Untouched);
                self.commit();
            }
            // A command counts only once it is known to have changed something.
            Event::Running { .. } => self.push(before, Step::Command, Effect::Untouched),
            Event::Restoring { command, checkpoint: Some(checkpoint) }
            | Event::Merged { command, checkpoint, .. } => {
                if self.done.last().is_none_or(|last| last.unfinished != Some(checkpoint.number)) {
                    let step = match command.as_str() {
                        "update" => Step::Update,
                        "revert" => Step::Revert,
                        _ => Step::Merge,
                    };
                    self.push(before, step, Effect::Merged { at });
                }
                self.commit();
                let mark = self.done.last_mut()?;
                mark.unfinished = matches!(event, Event::Restoring { .. }).then_some(checkpoint.number);
                mark.taken_back = Parts::default();
            }
            Event::Checkpoint(_) => self.done.last_mut()?.effect = Effect::Open { at },
            &Event::Changed { paths: 0, more: false } => {
                let index = self.opened_at(open?)?;
                self.done[index].effect = Effect::Untouched;
                if self.done[index].step == Step::Command {
                    self.done.remove(index);
                }
            }
            &Event::Changed { paths, .. } => {
                self.conclude(self.opened_at(open?)?, Effect::Changed { at: open?, paths })
            }
            Event::Spawned { kind: ProcKind::Overdue, .. } => {
                let index = self.opened_at(open?)?;
                self.done[index].had_overdue = true;
            }
            Event::Lingering => {
                let index = self.opened_at(open?)?;
                self.done[index].has_lingered = true;
            }
            Event::Settled { checkpoint, paths, more, failure } => {
                let open = *before.checkpoints.lingering.get(checkpoint)?;
                let index = self.opened_at(open)?;
                self.done[index].effect = match (failure, paths, more) {
                    (Some(_), ..) => Effect::Uncovered { at },
                    (None, 0, false) => Effect::Untouched,
                    _ => Effect::Changed { at: open, paths: *paths },
                };
            }
            Event::Uncovered { .. } => {
                let index = open.map_or(self.done.len().checked_sub(1), |open| self.opened_at(open))?;
                self.conclude(index, Effect::Uncovered { at });
            }
            Event::Undone(undo) => {
                let mark = self.done.last_mut()?;
                self.undos.push(Undo { of: mark.seq, is_whole: true, earlier: mark.taken_back.clone() });
                if !undo.keeps_files {
                    mark.taken_back = Parts::all();
                }
                return cross(&mut self.done, &mut self.undone, before.point());
            }
            Event::Redone(redo) => {
                let undo = self.undos.remove(self.undos.iter().rposition(|undo| undo.is_whole)?);
                if !redo.keeps_files {
                    self.undone.last_mut()?.taken_back = undo.earlier;
                }
                return cross(&mut self.undone, &mut self.done, before.point());
            }
            Event::FilesUndone(Picked { of, files, .. }) => {
                let mark = self.with_seq(*of)?;
                let taken_back = mark.taken_back.with(files, true);
                let earlier = std::mem::replace(&mut mark.taken_back, taken_back);
                self.undos.push(Undo { of: *of, is_whole: false, earlier });
            }
            Event::FilesRedone(Picked { of, files, .. }) => self.redo_files(*of, files)?,
            Event::Forked { .. } => {
                *self = Self { turns: std::mem::take(&mut self.turns), ..Self::default() }
            }
            _ => {}
        }
        None
    }

    fn redo_files(&mut self, of: u64, files: &[PathBuf]) -> Option<()> {
        let reversed = if files.is_empty() { Some(self.undos.pop()?.earlier) } else { None };
        let mark = self.with_seq(of)?;
        let mut now = reversed.unwrap_or_else(|| mark.taken_back.with(files, false));
        mark.taken_back = now.clone();
        // No later redo is to take these files back again, and an undo of just these has nothing left to reverse.
        for index in (0..self.undos.len()).rev() {
            let undo = &mut self.undos[index];
            if undo.of == of {
                undo.earlier = undo.earlier.with(files, false);
                if std::mem::replace(&mut now, undo.earlier.clone()) == undo.earlier && !undo.is_whole {
                    self.undos.remove(index);
                }
            }
        }
        Some(())
    }

    fn follow_turns(&mut self, event: &Event, before: &Summary) -> Option<()> {
        let at = before.journal;
        match event {
            Event::Prompt(_) if !before.in_turn() => {
                self.turns.push(Turn { prompts: vec![at], ..Turn::default() })
            }
            Event::Prompt(_) => self.turns.last_mut()?.prompts.push(at),
            Event::End { .. } => self.turns.last_mut()?.end = Some(at),
            Event::Checkpoint(_) if before.in_turn() => self.turns.last_mut()?.checkpoint = Some(at),
            Event::Uncovered { .. } if before.in_turn() || before.checkpoints.open.is_some() => {
                let open = before.checkpoints.open;
                self.turns.iter_mut().rfind(|turn| open.is_none() || turn.checkpoint == open)?.checkpoint =
                    Some(at);
            }
            _ => {}
        }
        Some(())
    }

    fn push(&mut self, before: &Summary, step: Step, effect: Effect) {
        let seq = before.events + 1;
        self.done.push(Mark {
            other_side: before.point(),
            effect,
            step,
            seq,
            taken_back: Parts::default(),
            had_overdue: false,
            has_lingered: false,
            unfinished: None,
        });
    }

    /// Makes the last mark count, which ends `redo`.
    fn commit(&mut self) {
        self.undone.clear();
        self.undos.clear();
        self.done.drain(..self.done.len().saturating_sub(DEPTH));
    }

    fn conclude(&mut self, index: usize, effect: Effect) {
        self.done[index].effect = effect;
        if self.done[index].step == Step::Command {
            self.commit();
        }
    }

    fn opened_at(&self, at: u64) -> Option<usize> {
        self.done.iter().position(|mark| mark.effect == Effect::Open { at })
    }

    fn with_seq(&mut self, seq: u64) -> Option<&mut Mark> {
        self.done.iter_mut().chain(&mut self.undone).find(|mark| mark.seq == seq)
    }
}

fn cross(from: &mut Vec<Mark>, to: &mut Vec<Mark>, here: Point) -> Option<Point> {
    let mut mark = from.pop()?;
    let there = std::mem::replace(&mut mark.other_side, here);
    to.push(mark);
    Some(there)
}
