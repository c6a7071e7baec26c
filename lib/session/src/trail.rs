//! The turns, and which can be undone and redone, as a view of the events. Only `turn/`, `diff` and `undo`
//! need it, so it is replayed for them and not kept.

use crate::event::Event;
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

/// One turn, or one merge.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// Where undoing the turn leads, or once it is undone, where redoing it does.
    pub other_side: Point,
    pub effect: Effect,
}

/// What a turn did to the cwd. `at` is the offset of the event that tells more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Untouched,
    Open { at: u64 },
    Changed { at: u64, paths: u64 },
    Merged { at: u64 },
    Uncovered { at: u64 },
}

impl Trail {
    /// The turn that `direction` would cross.
    pub fn next(&self, direction: Direction) -> Option<&Mark> {
        match direction {
            Direction::Undo => self.done.last(),
            Direction::Redo => self.undone.last(),
        }
    }

    /// Takes in an event that `before` has not seen. For an undo or a redo, gives where it leads.
    pub(crate) fn apply(&mut self, event: &Event, before: &Summary) -> Option<Point> {
        let at = before.journal;
        let open = before.checkpoints.open;
        self.follow_turns(event, before);
        match event {
            Event::Prompt(_) if !before.in_turn() => {
                // Nothing can be undone past a turn that has checkpoints off.
                let kept = if before.setup.config().has_checkpoints { DEPTH } else { 0 };
                self.push(before, Effect::Untouched, kept)
            }
            Event::Merged { .. } => self.push(before, Effect::Merged { at }, DEPTH),
            Event::Checkpoint(_) => self.done.last_mut()?.effect = Effect::Open { at },
            &Event::Changed { paths: 0, more: false } => self.opened_at(open?)?.effect = Effect::Untouched,
            &Event::Changed { paths, .. } => {
                self.opened_at(open?)?.effect = Effect::Changed { at: open?, paths }
            }
            Event::Uncovered { .. } => {
                let mark = match open {
                    Some(open) => self.opened_at(open),
                    None => self.done.last_mut(),
                };
                mark?.effect = Effect::Uncovered { at };
            }
            Event::Undone { .. } => return cross(&mut self.done, &mut self.undone, before.point()),
            Event::Redone { .. } => return cross(&mut self.undone, &mut self.done, before.point()),
            Event::Forked { .. } => {
                *self = Self { turns: std::mem::take(&mut self.turns), ..Self::default() }
            }
            _ => {}
        }
        None
    }

    fn follow_turns(&mut self, event: &Event, before: &Summary) -> Option<()> {
        let at = before.journal;
        match event {
            Event::Prompt(_) if !before.in_turn() => {
                self.turns.push(Turn { prompts: vec![at], ..Turn::default() })
            }
            Event::Prompt(_) => self.turns.last_mut()?.prompts.push(at),
            Event::End { .. } => self.turns.last_mut()?.end = Some(at),
            Event::Checkpoint(_) => self.turns.last_mut()?.checkpoint = Some(at),
            Event::Uncovered { .. } => {
                let open = before.checkpoints.open;
                self.turns.iter_mut().rfind(|turn| open.is_none() || turn.checkpoint == open)?.checkpoint =
                    Some(at);
            }
            _ => {}
        }
        Some(())
    }

    fn push(&mut self, before: &Summary, effect: Effect, kept: usize) {
        self.undone.clear();
        self.done.push(Mark { other_side: before.point(), effect });
        self.done.drain(..self.done.len().saturating_sub(kept));
    }

    fn opened_at(&mut self, at: u64) -> Option<&mut Mark> {
        self.done.iter_mut().find(|mark| mark.effect == Effect::Open { at })
    }
}

fn cross(from: &mut Vec<Mark>, to: &mut Vec<Mark>, here: Point) -> Option<Point> {
    let Mark { other_side, effect } = from.pop()?;
    to.push(Mark { other_side: here, effect });
    Some(other_side)
}
