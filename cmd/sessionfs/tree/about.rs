//! The files that describe sessions to a front end: `title`, `system`, `status`, `jobs` and the lists.

use std::sync::Arc;

use ninep::{Draft, Error, Result};
use serde::Serialize;
use session::{Event, Listing, Status};

use super::contents::{line, paragraph};
use super::dir::SessionDir;
use crate::live::{Session, State};
use crate::runner::system_prompt;

pub fn json_line(value: impl Serialize) -> Result<String> {
    serde_json::to_string(&value).map(line).map_err(Error::failed)
}

/// The descendants that the caller can see.
fn children(SessionDir { session, caller }: &SessionDir) -> impl Iterator<Item = Arc<Session>> {
    caller.hub.registry.family(session).into_iter().skip(1).filter(|child| caller.sees(child))
}

pub fn status(dir: &SessionDir) -> Result<String> {
    let listing = dir.session.listing();
    let children = children(dir).filter(|child| child.look(State::is_working)).count();
    json_line(dir.session.look(|state| {
        let summary = state.summary();
        let config = summary.setup.config();
        Status {
            listing,
            agent: config.agent.clone(),
            sandbox: config.sandbox.clone(),
            workspace: config.has_workspace,
            tokens: summary.tokens,
            window: summary.window,
            jobs: state.running().len(),
            children,
            queued: summary.waiting.len(),
            events: summary.events,
        }
    }))
}

pub fn jobs(dir: &SessionDir) -> Result<String> {
    let session = &dir.session;
    let command =
        |number| Ok(format!("proc/{number}\trunning\t{}\n", text::escaped(&session.command_of(number)?)));
    let child = |child: Arc<Session>| {
        let Listing { id, state, title, .. } = child.listing();
        Ok(format!("{id}\t{state}\t{title}\n"))
    };
    let running: Vec<_> = session.look(|state| state.running().collect());
    running.into_iter().map(command).chain(children(dir).map(child)).collect()
}

/// A file whose text is kept as one event.
#[derive(Clone, Copy)]
pub enum Note {
    Title,
    System,
}

impl Note {
    pub fn limit(self) -> usize {
        match self {
            Self::Title => 4096,
            Self::System => text::MAX_TYPED,
        }
    }

    pub fn read(self, session: &Session) -> Result<String> {
        let text = match self {
            Self::Title => session.summary(|summary| summary.title.clone()),
            Self::System => system_prompt::addition(session)?,
        };
        Ok(paragraph(&text))
    }

    pub fn write(self, dir: &SessionDir) -> Result<Box<dyn Draft>> {
        Ok(Box::new(Edit { note: self, session: dir.session.clone(), length: 0, is_appended: false }))
    }
}

/// Text that replaces a note at its close, or is added to it.
struct Edit {
    note: Note,
    session: Arc<Session>,
    length: usize,
    is_appended: bool,
}

impl Edit {
    /// Returns the text that stays ahead of what is written.
    fn kept(&self) -> Result<String> {
        if self.is_appended { self.note.read(&self.session) } else { Ok(String::new()) }
    }
}

impl Draft for Edit {
    fn start_at(&mut self, offset: u64) {
        self.is_appended = offset > 0;
    }

    /// A blank line empties the note.
    fn takes_blank(&self) -> bool {
        !self.is_appended
    }

    /// The error of a close does not reach a shell, so this refuses what could not be kept then.
    fn keep(&mut self, data: &[u8]) -> Result<()> {
        if self.length == 0 {
            self.length = self.kept()?.len();
        }
        self.length += data.len();
        if self.length > self.note.limit() {
            return Err(Error::too_large(format!("the file holds at most {} bytes", self.note.limit())));
        }
        self.session.look(|state| state.require_room(self.length as u64))
    }

    fn deliver(self: Box<Self>, text: String) -> Result<()> {
        let text = self.kept()? + &text;
        self.session.record(&match self.note {
            Note::Title => Event::Titled { text },
            Note::System => Event::System { text },
        })
    }

    fn abandon(self: Box<Self>, _text: String) {
        self.session
            .record(&Event::notice("a write to title or system was never closed, and changes nothing"))
            .ok();
    }
}
