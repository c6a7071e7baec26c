//! What a session is doing, and how that may change.

use std::fmt;

use ninep::{Error, Result};

/// One piece of work. A session does one at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// Answer the prompt that ends the journal.
    Turn,
    Compact,
    /// What a person waits for, and the model has no part in: `undo`, `merge`, `shell` and the like.
    Command(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Activity {
    Idle,
    /// With the name of the tool that it waits for, if not for the model.
    Turn(Option<String>),
    Compacting,
    Running(&'static str),
    Dead,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step<'a> {
    Begin(Work),
    Call(&'a str),
    Answered,
    /// The work is over, and this follows it with no rest between.
    Finish(Option<Work>),
    Die,
}

impl Activity {
    pub fn after(&self, step: Step) -> Result<Self> {
        use {Activity::*, Step::*};
        let doing = |work| match work {
            Work::Turn => Turn(None),
            Work::Compact => Compacting,
            Work::Command(command) => Running(command),
        };
        match (self, step) {
            (Dead, _) => Err(Error::not_found("the session was killed")),
            (Idle, Begin(work)) => Ok(doing(work)),
            (Idle, Die) => Ok(Dead),
            (_, Begin(_) | Die) => Err(Error::busy(format!(
                "the session is working; wait for it, or {}",
                text::advice::ctl("stop")
            ))),
            (Turn(_), Call(tool)) => Ok(Turn(Some(text::escaped(tool)))),
            (Turn(_), Answered) => Ok(Turn(None)),
            // A turn that a crash cut short is given its results outside any turn.
            (_, Call(_) | Answered) => Ok(self.clone()),
            (Idle, Finish(_)) => Err(Error::failed("the session has no work to finish")),
            (_, Finish(next)) => Ok(next.map_or(Idle, doing)),
        }
    }

    pub fn is_working(&self) -> bool {
        !matches!(self, Self::Idle | Self::Dead)
    }
}

/// As the file `state` has it.
impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Idle | Self::Dead => f.write_str("idle"),
            Self::Turn(None) | Self::Compacting => f.write_str("thinking"),
            Self::Turn(Some(tool)) => write!(f, "calling: {tool}"),
            Self::Running(command) => write!(f, "calling: {command}"),
        }
    }
}

/// Returns the name of the tool and what `call` is about, as one short line.
pub fn in_words(call: &llm::Call) -> String {
    let keys = ["command", "path", "pattern", "url", "query", "question", "grant", "prompt"];
    let subject = keys.iter().find_map(|key| call.arguments[key].as_str()).unwrap_or_default();
    text::escaped(format!("{} {}", call.name, text::abridged(subject, 120)).trim_end())
}

#[cfg(test)]
mod tests {
    use super::Step::*;
    use super::*;

    #[test]
    fn steps_lead_to_a_state_or_are_refused() {
        let turn = Begin(Work::Turn);
        let table: &[(&[Step], Result<&str, i32>)] = &[
            (&[turn], Ok("thinking")),
            (&[turn, Call("a\nb")], Ok("calling: a\\nb")),
            (&[turn, Call("a"), Answered], Ok("thinking")),
            (&[turn, Call("a"), Finish(None)], Ok("idle")),
            (&[turn, Finish(Some(Work::Compact)), Call("a")], Ok("thinking")),
            (&[Begin(Work::Command("redo"))], Ok("calling: redo")),
            (&[Answered], Ok("idle")),
            (&[turn, turn], Err(libc::EBUSY)),
            (&[turn, Die], Err(libc::EBUSY)),
            (&[Finish(None)], Err(libc::EIO)),
            (&[Die, turn], Err(libc::ENOENT)),
        ];
        for (steps, expected) in table {
            let reached = steps.iter().try_fold(Activity::Idle, |activity, step| activity.after(*step));
            let reached = reached.map(|reached| reached.to_string()).map_err(|error| error.errno);
            assert_eq!(reached, expected.map(str::to_owned), "{steps:?}");
        }
    }
}
