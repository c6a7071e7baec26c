//! What the board knows, and how news and finished actions change it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use client::board::{self, Row};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use ninep::{Files, Flow};
use tokio::time::timeout;

use super::actions::Actions;
use super::asking::Asking;
use super::ended::Ended;
use super::order;
use super::pager::Pager;
use crate::advice::{self, IN_ITS_CHAT};
use crate::chat::errors;
use crate::chat::history::History;
use crate::review::View;
use crate::tui::editor::Editor;
use crate::tui::paint::{self, Line};

/// Whom a prompt is for.
#[derive(Clone)]
pub enum Receiver {
    Session(Box<Row>),
    /// A new task in the first of these directories. The others are there to choose from.
    New(Vec<PathBuf>),
}

impl Receiver {
    /// Returns the key under which a draft for it is kept.
    pub fn key(&self) -> Option<String> {
        match self {
            Self::Session(row) => Some(row.key.clone()),
            Self::New(_) => None,
        }
    }
}

pub struct Draft {
    pub to: Receiver,
    pub editor: Editor,
}

/// What the board does to a session only after a yes.
#[derive(Clone, Copy)]
pub enum Step {
    Merge,
    StopJobs,
}

pub enum Mode {
    List,
    /// What was said is too long to stand under the list, and has the whole screen.
    Reading,
    Asking(Box<Asking>),
    Writing(Draft),
    Confirming(Box<Row>, Step),
    /// The change of this session is being read.
    Opening(Box<Row>, BoxFuture<'static, Result<Option<View>>>),
    Reviewing(Box<Row>, Box<View>),
}

impl Mode {
    /// Waits until a change that is being opened or reviewed has moved on, and returns what is to be said of that.
    /// It waits for ever in any other mode, and is safe to cancel.
    pub async fn progress(&mut self) -> Result<Vec<Line>> {
        match self {
            Self::Reviewing(_, view) => view.progress().await,
            Self::Opening(row, opening) => {
                let (opened, row) = (opening.await, row.clone());
                *self = Self::List;
                match opened? {
                    Some(view) => *self = Self::Reviewing(row, view.into()),
                    None => return Ok(paint::notice(&format!("{} has no change to show.", row.name))),
                }
            }
            _ => std::future::pending().await,
        }
        Ok(Vec::new())
    }
}

/// A prompt that is on its way, with the key of its receiver. It becomes a draft again if it is refused.
type Unsent = Option<(Option<String>, String)>;

pub struct Board {
    pub actions: Actions,
    pub feed: board::Board,
    pub ended: Ended,
    /// While this is open, no question expires.
    _attending: Flow,
    /// The depth and key of each row, in the order of the screen.
    pub shown: Vec<(usize, String)>,
    /// The selection stays with its session when rows move, and passes to no other when that one has gone.
    selection: Option<String>,
    /// Where the selection is among the rows, or was last.
    pub place: usize,
    /// The first row on the screen, and how many fit there.
    pub top: usize,
    pub page: usize,
    pub mode: Mode,
    pub said: Pager,
    pub history: History,
    drafts: HashMap<Option<String>, String>,
    pub pending: FuturesUnordered<BoxFuture<'static, (Result<Vec<Line>>, Unsent)>>,
    /// The ids of the questions that wait.
    questions: HashSet<String>,
}

impl Board {
    pub async fn open(actions: Actions) -> Result<Self> {
        let (feed, attending) =
            tokio::join!(board::Board::open(&actions.root), actions.root.follow("attend"));
        let mut board = Self {
            history: History::load(actions.settings.state_dir().join("history")),
            feed: feed?,
            ended: Ended::default(),
            _attending: attending?,
            actions,
            shown: Vec::new(),
            selection: None,
            place: 0,
            top: 0,
            page: 1,
            mode: Mode::List,
            said: Pager::default(),
            drafts: HashMap::new(),
            pending: FuturesUnordered::new(),
            questions: HashSet::new(),
        };
        board.take_news();
        Ok(board)
    }

    /// Follows the sessions again once their server is back.
    pub async fn reopen(&mut self) -> Result<()> {
        self.feed.reopen(&self.actions.root).await?;
        self._attending = self.actions.root.follow("attend").await?;
        self.ended = Ended::default();
        Ok(())
    }

    /// Catches up with the feed, and tells whether a new question waits.
    pub fn take_news(&mut self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        self.ended.take_news(&self.actions.root, &self.feed);
        self.shown = order::arrange(self.feed.rows(), now);
        let place = self.shown.iter().position(|(_, key)| Some(key) == self.selection.as_ref());
        self.place = place.unwrap_or(self.place).min(self.shown.len().saturating_sub(1));
        if self.selection.is_none() || self.shown.is_empty() {
            self.select(0);
        }
        let ids = self.feed.rows().flat_map(|row| &row.questions).map(|question| question.id.clone());
        let before = std::mem::replace(&mut self.questions, ids.collect());
        if let Mode::Asking(asking) = &mut self.mode {
            asking.is_gone |= !self.questions.contains(&asking.question.request.id);
        }
        !self.questions.is_subset(&before)
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.shown.iter().filter_map(|(_, key)| self.feed.get(key))
    }

    pub fn selected(&self) -> Option<&Row> {
        self.feed.get(self.selection.as_ref()?)
    }

    pub fn select(&mut self, place: usize) {
        (self.place, self.selection) = (place, self.shown.get(place).map(|(_, key)| key.clone()));
    }

    pub fn tell(&mut self, words: &str) {
        self.said.extend(paint::notice(words));
    }

    pub fn say(&mut self, outcome: Result<Vec<Line>>) {
        self.said.extend(outcome.unwrap_or_else(|error| paint::error_outside_chat(&errors::worded(&error))));
    }

    /// Opens the selected session's first question, or else the next one down the list.
    pub fn open_question(&mut self) {
        let from_selection = self.rows().skip(self.place).chain(self.rows());
        let found = from_selection.filter_map(|row| Some((row, row.questions.first()?))).next();
        match found.map(|(row, question)| Asking::new(row, question.clone())) {
            Some(asking) => self.mode = Mode::Asking(asking.into()),
            None => self.tell("No question waits."),
        }
    }

    /// Returns when the open question may take an answer, if the keyboard stays quiet.
    pub fn quiet_at(&self) -> Option<Instant> {
        let Mode::Asking(asking) = &self.mode else { return None };
        asking.question.quiet_at()
    }

    pub fn arm(&mut self) {
        if let Mode::Asking(asking) = &mut self.mode {
            asking.question.arm_if_quiet();
        }
    }

    /// Returns the directories in which a task may start: the board's own, and then those of the sessions.
    pub fn dirs(&self) -> Vec<PathBuf> {
        let Actions { settings, wanted, .. } = &self.actions;
        let given = settings.expand(&wanted.dir().to_string_lossy());
        let own = std::path::absolute(&given).unwrap_or(given);
        let mut dirs =
            Vec::from_iter(self.selected().into_iter().chain(self.rows()).map(|row| row.dir.clone()));
        // Few people mean to copy their whole home.
        dirs.insert(if own == settings.expand("~") { dirs.len() } else { 0 }, own);
        let mut seen = HashSet::new();
        dirs.retain(|dir| seen.insert(dir.clone()));
        dirs
    }

    /// Opens the editor, with the draft that was left for this receiver and then `more`.
    pub fn write_to(&mut self, to: Receiver, more: &str) {
        let mut text = self.drafts.remove(&to.key()).unwrap_or_default();
        if !text.is_empty() && !text.ends_with('\n') && !more.is_empty() {
            text.push('\n');
        }
        self.mode = Mode::Writing(Draft { to, editor: Editor::holding(&(text + more)) });
    }

    /// Leaves whatever is open, and keeps a draft for the next time.
    pub fn back_to_list(&mut self) {
        if let Mode::Writing(Draft { to, editor }) = std::mem::replace(&mut self.mode, Mode::List) {
            self.drafts.insert(to.key(), editor.text());
        }
    }

    /// Starts an action, which goes on even while a chat has the terminal.
    pub fn begin(
        &mut self,
        action: impl Future<Output = Result<Vec<Line>>> + Send + 'static,
        unsent: Unsent,
    ) {
        let task = tokio::spawn(action);
        self.pending.push(async { (task.await.unwrap_or_else(|error| Err(error.into())), unsent) }.boxed());
    }

    pub fn take_done(&mut self, (outcome, unsent): (Result<Vec<Line>>, Unsent)) {
        if let Some((key, text)) = unsent.filter(|_| outcome.is_err()) {
            // A newer draft is not replaced. The history has this one too.
            self.drafts.entry(key).or_insert(text);
        }
        self.say(outcome);
    }

    /// Waits for the actions under way, and returns what is to be said of them once the board has gone.
    pub async fn finish(&mut self, patience: Duration) -> Vec<String> {
        let mut said = Vec::new();
        while let Ok(Some((outcome, _))) = timeout(patience, self.pending.next()).await {
            match outcome {
                Ok(lines) => said.extend(lines.iter().map(Line::to_string)),
                Err(error) => said.push(advice::for_chat(&errors::worded(&error), IN_ITS_CHAT)),
            }
        }
        if !self.pending.is_empty() {
            said.push(
                "the last thing that you asked for had not finished; ollie top shows how it stands".into(),
            );
        }
        said
    }
}
