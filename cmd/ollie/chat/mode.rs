//! The three modes that Shift-Tab moves between.

use anyhow::Result;
use client::Session;
use session::Event;

use crate::modes::{Modes, PLAN_AGENT};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Working,
    Asking,
    Planning,
}

impl Mode {
    fn next(self) -> Self {
        match self {
            Self::Working => Self::Asking,
            Self::Asking => Self::Planning,
            Self::Planning => Self::Working,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Asking => "asking before edits",
            Self::Planning => "planning",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Working => "Working: it edits files without asking.",
            Self::Asking => "Asking: each edit, and each command that may edit, waits for your yes.",
            Self::Planning => "Planning: it changes nothing until you /approve.",
        }
    }
}

/// The session's settings as of a number of its events.
#[derive(Clone, Default)]
struct Known {
    modes: Modes,
    events: u64,
}

impl Known {
    fn apply(&mut self, event: &Event) {
        self.events += 1;
        if let Event::Configured(setup) = event {
            self.modes.note(setup);
        }
    }

    async fn catch_up(&mut self, session: &Session) -> Result<()> {
        if session.status().await?.events > self.events {
            session.events_since(self.events).await?.iter().for_each(|event| self.apply(event));
        }
        Ok(())
    }
}

/// How an attempt to set a mode went.
pub struct Attempt {
    number: u64,
    /// The settings afterwards, and whether the rest must wait for the end of the turn.
    outcome: Result<(Known, bool)>,
}

/// The session's mode, and the one that the person has chosen until that is in force.
#[derive(Default)]
pub struct Selector {
    known: Known,
    /// How many events the chat has been given. An attempt may have read further.
    events: u64,
    chosen: Option<Mode>,
    attempts: u64,
    /// The chosen mode needs another agent, which a turn cannot take.
    pub waits_for_turn: bool,
    /// Asking was turned on by a Shift-Tab, and nothing has been sent since.
    is_passing: bool,
}

impl Selector {
    pub fn apply(&mut self, event: &Event) {
        self.events += 1;
        if self.events > self.known.events {
            self.known.apply(event);
        }
    }

    pub fn mode(&self) -> Mode {
        self.chosen.unwrap_or(match self.known.modes {
            Modes { plans: true, .. } => Mode::Planning,
            Modes { asks: true, .. } => Mode::Asking,
            _ => Mode::Working,
        })
    }

    pub fn choose_next(&mut self) {
        let mode = self.mode().next();
        self.is_passing |= mode == Mode::Asking;
        self.chosen = Some(mode);
    }

    /// Notes that a prompt was sent. One who has worked with asking still has it after a plan is approved.
    pub fn note_use(&mut self) {
        self.is_passing &= self.mode() != Mode::Asking;
    }

    /// Returns the work of putting the chosen mode in force.
    pub fn attempt(&mut self, session: Session) -> impl Future<Output = Attempt> + use<> {
        self.attempts += 1;
        self.waits_for_turn = false;
        let (number, mode, is_passing, mut known) =
            (self.attempts, self.mode(), self.is_passing, self.known.clone());
        let set = async move {
            known.catch_up(&session).await?;
            let modes = &known.modes;
            if mode == Mode::Asking {
                modes.set_asking(&session, true).await?;
            }
            let plans = mode == Mode::Planning;
            let agent = if plans { PLAN_AGENT } else { modes.worker() };
            let waits = plans != modes.plans && modes.switch(&session, agent).await?;
            // A turn that cannot plan yet goes on asking.
            if mode == Mode::Working || plans && is_passing && !waits {
                modes.set_asking(&session, false).await?;
            }
            known.catch_up(&session).await?;
            Ok((known, waits))
        };
        async move { Attempt { number, outcome: set.await } }
    }

    pub fn finish(&mut self, Attempt { number, outcome }: Attempt) -> Result<()> {
        if number == self.attempts {
            self.waits_for_turn = matches!(outcome, Ok((_, true)));
            self.chosen.take_if(|_| !self.waits_for_turn);
        }
        let (known, _) = outcome?;
        if known.events > self.known.events {
            self.known = known;
        }
        Ok(())
    }
}
