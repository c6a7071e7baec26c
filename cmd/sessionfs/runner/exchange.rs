//! One exchange with a job: type something, wait, and give what has come since the last exchange.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use ninep::{Error, Result};
use rights::Rights;
use screen::Excerpt;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::procs;
use crate::live::{Console, Session, output_name};

/// The function that makes an exchange.
pub const TOOL: &str = "shell_input";

const USUAL_SECONDS: u64 = 30;
const MOST_SECONDS: u64 = 24 * 3600;
/// A program is quiet after this long with no output, if it shows a prompt.
const QUIET_AT_PROMPT: Duration = Duration::from_millis(400);
/// Otherwise it is likelier to be at work.
const QUIET: Duration = Duration::from_secs(2);

pub struct Exchange<'a> {
    pub number: u32,
    /// It may name keys, as [`screen::Screen::keys`] says.
    pub text: &'a str,
    /// The longest wait.
    pub seconds: Option<u64>,
    /// Those of the agent that types, unless a person does.
    pub rights: Option<&'a Rights>,
    /// The most bytes of output to give.
    pub limit: usize,
}

/// Returns the number of the job that a call of [`TOOL`] names.
pub fn job_of(arguments: &Value) -> Option<u32> {
    arguments["proc"].as_u64()?.try_into().ok()
}

/// Returns each text that a job may read as a command if a call of [`TOOL`] is made, for rules and hooks to check.
pub fn typed(session: &Session, arguments: &Value) -> Vec<String> {
    let text = arguments["text"].as_str().unwrap_or_default();
    let number =
        job_of(arguments).filter(|number| !text.is_empty() && procs::numbers(session).contains(number));
    let console = number.map(|number| session.console(number));
    let Some(terminal) = console.as_ref().and_then(|console| console.terminal.as_ref()) else {
        return Vec::new();
    };
    let keys = terminal.screen.lock().keys(text);
    terminal.line.lock().readings(&keys)
}

pub struct Answer {
    pub output: Excerpt,
    /// The job's exit code, once it has ended.
    pub code: Option<i32>,
    pub notes: Vec<String>,
}

impl Answer {
    /// Returns the output, then the notes and the job's state in brackets.
    pub fn text(&self, number: u32) -> String {
        let output = &self.output.text;
        let state = match self.code {
            Some(code) => format!("proc {number} ended with exit {code}"),
            None if output.is_empty() => format!("no new output; proc {number} is running"),
            None => format!("proc {number} is running"),
        };
        let notes: String = self.notes.iter().chain([&state]).map(|note| format!("[{note}]\n")).collect();
        format!("{output}{}{notes}", if output.is_empty() || output.ends_with('\n') { "" } else { "\n" })
    }
}

impl Exchange<'_> {
    pub async fn make(self, session: &Session) -> Result<Answer> {
        let Self { number, text, .. } = self;
        let known = procs::numbers(session);
        if !known.contains(&number) {
            return Err(Error::invalid(format!("there is no proc {number}; this session has {known:?}")));
        }
        let console = session.console(number);
        let deadline =
            Instant::now() + Duration::from_secs(self.seconds.unwrap_or(USUAL_SECONDS).min(MOST_SECONDS));
        let has_output = self.has_news(session, &console);
        let mut changes = console.changes.subscribe();
        let mut notes = Vec::new();
        if !text.is_empty() {
            notes.extend(self.press(&console, deadline).await?);
        }
        let mut patience = match text {
            "" => has_output.then(|| quiet_time(&console)),
            _ => Some(QUIET),
        };
        while !console.has_ended() && Instant::now() < deadline {
            let end = patience.map_or(deadline, |patience| deadline.min(Instant::now() + patience));
            if timeout_at(end, changes.changed()).await.is_err() {
                break;
            }
            // Output that changes no text, as when a cursor blinks, is nothing to return for.
            if patience.is_some() || self.has_news(session, &console) {
                patience = Some(quiet_time(&console));
            }
        }
        let code = match console.has_ended() {
            true => Some(session.until(|state| procs::exit_code(state, number)).await),
            false => None,
        };
        let output = match &console.terminal {
            Some(terminal) => {
                notes.extend(terminal.is_taken_over().then(|| "the user has the terminal".into()));
                terminal.screen.lock().news(self.limit)
            }
            None => self.read_on(session, &console)?,
        };
        Ok(Answer { output, code, notes })
    }

    /// Types the text, and returns a note if the program did not get it all.
    async fn press(&self, console: &Console, deadline: Instant) -> Result<Option<String>> {
        let too_late = || Some("nothing was typed".into());
        if console.has_ended() {
            return Ok(too_late());
        }
        let terminal = console.terminal()?;
        self.rights.map_or(Ok(()), |rights| terminal.admit_agent(rights))?;
        let keys = terminal.screen.lock().keys(self.text);
        if self.rights.is_some() {
            terminal.line.lock().press(&keys);
        }
        let patience = deadline.saturating_duration_since(Instant::now()).max(QUIET);
        match timeout(patience, terminal.press(&keys)).await {
            Ok(Err(_)) if console.has_ended() => Ok(too_late()),
            Ok(pressed) => pressed.map(|()| None),
            Err(_) => Ok(Some("the program is not reading, so only a part of the text was typed".into())),
        }
    }

    fn has_news(&self, session: &Session, console: &Console) -> bool {
        match &console.terminal {
            Some(terminal) => terminal.screen.lock().has_news(),
            None => {
                let file = session.path(&output_name(self.number)).metadata();
                file.is_ok_and(|file| file.len() > *console.given.lock())
            }
        }
    }

    /// Returns what the output file has gained.
    fn read_on(&self, session: &Session, console: &Console) -> Result<Excerpt> {
        let mut file = File::open(session.path(&output_name(self.number)))?;
        let (mut given, mut bytes) = (console.given.lock(), Vec::new());
        file.seek(SeekFrom::Start(*given))?;
        *given += file.read_to_end(&mut bytes)? as u64;
        let text = String::from_utf8_lossy(&bytes);
        Ok(Excerpt { text: text::abridged(&text, self.limit), is_cut: text.len() > self.limit })
    }
}

fn quiet_time(console: &Console) -> Duration {
    let shows_prompt =
        console.terminal.as_ref().is_some_and(|terminal| terminal.screen.lock().shows_prompt());
    if shows_prompt { QUIET_AT_PROMPT } else { QUIET }
}
