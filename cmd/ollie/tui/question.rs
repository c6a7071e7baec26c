//! Putting a session's questions to the person.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use client::Session;
use ninep::{Files, NodeRef};
use session::Question as Request;

use super::editor::Editor;
use super::paint::{ACTION, ALERT, BAD, FAINT, Line, PLAIN, STRONG, line, notice, toned, wrapped};
use super::patch;

/// How long a question must stand, with no key pressed, before keys count as its answer.
const QUIET: Duration = Duration::from_secs(1);
const RETRY: &str = "Your sandbox now has the network. Run the command again without elevated.";
const TO_ELEVATE: &str = "  y           run it, with all your rights
  n [REASON]  refuse
  net         just give it the network: switch the session to sandbox net";
const TO_GRANT: &str = "  y           grant it to this session
  a           always, in this project
  n [REASON]  refuse";
const TO_PUSH: &str = "  y           do it, this once
  a           always let it fast-forward these branches, in this project
  n [REASON]  refuse";
const TO_CHANGE: &str = "  y           do it, this once
  n [REASON]  refuse";
const DECLINE: &str = "/decline";

pub enum Answer {
    Yes,
    Always,
    No(String),
    Network,
    /// The number of a choice, from 1.
    Choice(usize),
    Text(String),
}

/// Returns what is typed to pick each choice: its number, or a letter if that could be taken for a choice itself.
fn labels(choices: &[String]) -> Vec<String> {
    if choices.iter().any(|choice| choice.starts_with(|c: char| c.is_ascii_digit())) {
        ('a'..='z').take(choices.len()).map(String::from).collect()
    } else {
        (1..=choices.len()).map(|number| number.to_string()).collect()
    }
}

impl Answer {
    /// A yes is that word alone, so that no sentence meant for the model can be one.
    pub fn parse(line: &str, request: &Request) -> Option<Self> {
        let (word, rest) = text::first_word(line);
        if let Some(choices) = &request.choices {
            let line = line.trim();
            return match labels(choices).iter().position(|label| label.eq_ignore_ascii_case(line)) {
                Some(index) => Some(Self::Choice(index + 1)),
                None if word == DECLINE => Some(Self::No(rest.replace('\n', " "))),
                None => (!line.is_empty()).then(|| Self::Text(line.replace('\n', " "))),
            };
        }
        match (word.to_lowercase().trim_end_matches(','), rest) {
            ("y" | "yes", "") => Some(Self::Yes),
            ("a" | "always", "") if request.has_always() => Some(Self::Always),
            ("net", "") if request.command().is_some() => Some(Self::Network),
            ("n" | "no", reason) => Some(Self::No(reason.replace('\n', " "))),
            _ => None,
        }
    }

    pub async fn give(self, root: NodeRef, request: Request) -> Result<Vec<Line>> {
        let Request { id, session, .. } = &request;
        let (verdict, said) = match self {
            Self::Yes => (format!("approve {id}"), "approved"),
            Self::Always => (format!("always {id}"), "approved for this project"),
            Self::No(reason) => (format!("deny {id} {reason}"), "denied"),
            Self::Choice(number) => (format!("choose {id} {number}"), "answered"),
            Self::Text(text) => (format!("answer {id} {text}"), "answered"),
            Self::Network => {
                ensure!(
                    root.read("ask/pending").await?.lines().any(|line| line.starts_with(id)),
                    "the request no longer waits"
                );
                Session::open(root.clone(), session).await?.ctl("sandbox net").await?;
                (format!("deny {id} {RETRY}"), "the sandbox is now net")
            }
        };
        root.write("ask/ctl", verdict).await?;
        // Any other answer comes back as an event.
        Ok(request.command().map(|_| notice(said)).unwrap_or_default())
    }
}

pub struct Question {
    pub request: Request,
    /// Apart from the draft, so that nothing typed earlier is in it.
    pub editor: Editor,
    pub is_armed: bool,
    pub is_shown: bool,
    quiet_since: Instant,
}

impl Question {
    pub fn new(request: Request) -> Self {
        let editor = Editor::default();
        Self { request, editor, is_armed: false, is_shown: false, quiet_since: Instant::now() }
    }

    pub fn choices(&self) -> &'static str {
        match self.request.command() {
            Some(_) => "y, n or net",
            None if self.request.choices.is_some() => "an answer",
            None if self.request.has_always() => "y, a or n",
            None => "y or n",
        }
    }

    pub fn disturb(&mut self) {
        self.quiet_since = Instant::now();
    }

    pub fn arm_if_quiet(&mut self) {
        self.is_armed |= self.is_shown && self.quiet_since.elapsed() >= QUIET;
    }

    /// Returns when it can be armed if no key comes first, unless it is armed or has yet to be shown.
    pub fn quiet_at(&self) -> Option<Instant> {
        (self.is_shown && !self.is_armed).then(|| self.quiet_since + QUIET)
    }

    /// Returns the whole question, with its possible answers.
    pub fn text(&self) -> Vec<Line> {
        match (self.request.inquiry(), self.request.call()) {
            (Some(inquiry), _) => self.for_inquiry(inquiry),
            (_, Some(call)) => self.for_call(call),
            _ => self.for_right(),
        }
    }

    /// Returns the same folded to fit, with a warning if its start will scroll off the screen.
    pub fn lines(&self, (columns, height): (usize, usize)) -> Vec<Line> {
        let mut lines = Vec::from_iter(self.text().iter().flat_map(|line| wrapped(line, columns)));
        let taken = lines.len();
        if taken + 2 > height {
            lines.push(line(BAD, &format!("This takes {taken} rows. Scroll up, and read all of it.")));
        }
        lines
    }

    /// It has neither the words nor the colour of a request for a right.
    fn for_inquiry(&self, (text, choices): (&str, &[String])) -> Vec<Line> {
        let mut lines = toned(ACTION, &format!("\nSession {} has a question:", self.request.asker()));
        lines.push(line(STRONG, &format!("  {text}")));
        let labelled = labels(choices).into_iter().zip(choices);
        lines.extend(labelled.map(|(label, choice)| line(PLAIN, &format!("  {label:>2}  {choice}"))));
        let how = if choices.is_empty() { "Type an answer" } else { "Pick one, type your own answer" };
        lines.push(line(FAINT, &format!("{how}, or {DECLINE}. No answer grants anything.")));
        lines
    }

    /// The diff of a file tool stands for its arguments.
    fn for_call(&self, call: &str) -> Vec<Line> {
        let Request { cwd, reason, diff, .. } = &self.request;
        let mut lines =
            toned(ALERT, &format!("\nSession {} asks to do this,\nin {cwd}:", self.request.asker()));
        lines.extend(
            (diff.is_empty() || call.starts_with("shell ")).then(|| line(STRONG, &format!("  {call}"))),
        );
        lines.extend(patch::coloured(diff));
        lines.push(line(FAINT, &format!("  You are asked because {reason}")));
        lines.extend(toned(ALERT, TO_CHANGE));
        lines
    }

    fn for_right(&self) -> Vec<Line> {
        let Request { cwd, question, keeps, .. } = &self.request;
        let (wish, subject, choices) = match self.request.command() {
            Some(command) => ("to run this outside the sandbox", command, TO_ELEVATE),
            None if keeps.is_some() => (
                "to do this with your login",
                question.as_str(),
                if self.request.has_always() { TO_PUSH } else { TO_CHANGE },
            ),
            None => ("for this", question.as_str(), TO_GRANT),
        };
        let mut lines = toned(ALERT, &format!("\nSession {} asks {wish},\nin {cwd}:", self.request.asker()));
        lines.push(line(STRONG, &format!("  {subject}")));
        lines.extend(self.request.remark().map(|remark| line(FAINT, &format!("  {remark}"))));
        lines.extend(toned(ALERT, choices));
        lines
    }
}
