//! `ollie run`: one turn, for pipes and scripts.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use client::{Lines, Session, Wanted};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use ninep::Files;
use nix::poll::{PollFd, PollFlags, poll};
use rights::Grant;
use session::{Answer, Event, Outcome};
use settings::Settings;
use tokio::time::sleep;

use crate::output::{is_closed_pipe, note, print};
use crate::schema::Schema;
use crate::signals::{self, reader_gone};
use crate::start::{self, Which};
use crate::unmerged;

const PROMPT_LIMIT: usize = 8 << 20;
/// How many milliseconds standard input may be silent before the person is told.
const SILENCE: u16 = 1000;
/// A turn that ends within this time is spared the watches for a closed pipe and for a journal that cannot be written.
const QUICK_TURN: Duration = Duration::from_millis(100);
/// How often a model is asked to mend an answer that the schema refuses.
const CORRECTIONS: usize = 2;

#[derive(Clone, Copy)]
pub struct Manner<'a> {
    pub json: bool,
    pub keep: bool,
    pub attach: &'a [PathBuf],
    pub schema: Option<&'a Schema>,
}

/// What the session's events have not ruled out, and so is looked for when the run ends.
struct MayLeave {
    jobs: bool,
    workspace: bool,
}

pub async fn run(
    settings: &Settings,
    wanted: &Wanted,
    which: Which<'_>,
    words: &str,
    manner: Manner<'_>,
) -> Result<ExitCode> {
    let prompt = with_input(words)?;
    let root = start::reach(settings)?;
    let signalled = signals::signalled()?;
    let (session, was_alive) = which.open(&root, wanted).await?;
    if manner.keep {
        note(&format!("session {}", session.id));
    }
    let stays = manner.keep || was_alive || far::is_placed(wanted);
    let mut may_leave = MayLeave { jobs: false, workspace: true };
    let ended = turn(&session, which == Which::New, prompt, manner, signalled, &mut may_leave).await;
    if !stays && may_leave.jobs {
        // If they cannot be listed, the kill below fails too, and says why.
        for job in client::jobs::running(&root, &session).await.unwrap_or_default() {
            note(&format!("killing {job}, which still runs; --keep leaves it running"));
        }
    }
    let has_workspace = |cfg: String| cfg.lines().any(|line| line == "workspace=own");
    if !stays && may_leave.workspace && session.dir.read("cfg").await.is_ok_and(has_workspace) {
        note(&unmerged::advice(&session.name().await)?);
    }
    if stays {
        // The end is journalled before the session is idle, and the caller's next write may need it idle.
        let signalled = signals::signalled()?;
        tokio::select! {
            _ = session.dir.read("reply") => {}
            _ = signalled => {}
        }
    } else if let Err(error) = session.dir.remove().await
        && error.errno != libc::ENOENT
    {
        note(&format!("session {} is left behind: {error}", session.name().await));
    }
    ended
}

fn with_input(words: &str) -> Result<String> {
    let mut input = Vec::new();
    if !io::stdin().is_terminal() {
        if poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], SILENCE) == Ok(0) {
            note("waiting for standard input, which joins the prompt; to give none, add </dev/null");
        }
        io::stdin().take(PROMPT_LIMIT as u64 + 1).read_to_end(&mut input).context("standard input")?;
    }
    let decoded = text::typed(&input);
    let parts = [words, &decoded];
    let prompt = parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
    ensure!(input.len().max(prompt.len()) <= PROMPT_LIMIT, "the prompt is over {} MB", PROMPT_LIMIT >> 20);
    ensure!(!prompt.is_empty(), "run needs a prompt, as an argument or on standard input");
    Ok(prompt)
}

async fn turn(
    session: &Session,
    is_new: bool,
    prompt: String,
    manner: Manner<'_>,
    signalled: impl Future<Output = i32>,
    may_leave: &mut MayLeave,
) -> Result<ExitCode> {
    let mut signalled = std::pin::pin!(signalled);
    let seen = tokio::select! {
        seen = wait_for_idle(session), if !is_new => seen?,
        () = std::future::ready(()), if is_new => 0,
        signal = &mut signalled => return Ok(ExitCode::from(128 + signal as u8)),
    };
    for path in manner.attach {
        session.attach_file(path).await?;
    }
    let prompt = manner.schema.map_or(prompt.clone(), |schema| format!("{prompt}\n\n{}", schema.demand()));
    let (_limit, events, awaited) =
        tokio::try_join!(session.limit_questions(), session.events(), send(session, prompt))?;
    let mut turn = Turn {
        session,
        events: events.skip(seen).boxed(),
        json: manner.json,
        awaited,
        unsent: manner.attach.len(),
        is_cut: false,
        seen: seen as u64,
        changes: HashMap::new(),
        may_leave,
        is_unfinished: false,
        is_waiting: false,
    };
    let signal = tokio::select! {
        biased;
        signal = signalled => signal,
        ended = turn.conclude(manner.schema) => match ended {
            Err(error) if is_closed_pipe(&error) => libc::SIGPIPE,
            ended => return ended.map(|()| ExitCode::SUCCESS),
        },
        () = sleep(QUICK_TURN).then(|()| reader_gone()) => libc::SIGPIPE,
    };
    let stopped = async {
        session.ctl("stop").await?;
        if signal != libc::SIGPIPE && !turn.is_waiting {
            turn.answer().await.inspect_err(|error| note(&format!("{error:#}"))).ok();
        }
        anyhow::Ok(())
    };
    let again = signals::signalled()?;
    tokio::select! {
        stopped = stopped => stopped?,
        // A server that hangs must not hold the person too.
        signal = again => std::process::exit(128 + signal),
    }
    Ok(ExitCode::from(128 + signal as u8))
}

/// Lets another's turn end, so as not to steer it, and gives the number of events so far.
async fn wait_for_idle(session: &Session) -> Result<usize> {
    loop {
        let status = session.status().await?;
        if status.listing.state == "idle" {
            return Ok(status.events as usize);
        }
        note(&format!("waiting for the turn that {} is taking", status.listing.name));
        session.dir.read("reply").await.ok();
    }
}

/// Gives the text by which the prompt will be known among the events, unless it was a command.
async fn send(session: &Session, prompt: String) -> Result<Option<String>> {
    if session.command(&prompt).await? {
        return Ok(None);
    }
    session.dir.write("prompt", prompt.clone()).await?;
    Ok(ninep::message_text(prompt.as_bytes()))
}

struct Turn<'a> {
    session: &'a Session,
    events: Lines,
    json: bool,
    /// Until this prompt is taken up, an end is that of someone else's turn.
    awaited: Option<String>,
    /// How many of the attached files have not joined the prompt.
    unsent: usize,
    /// The output limit ended the last answer.
    is_cut: bool,
    /// How many of the session's events have been read.
    seen: u64,
    /// The grants that would allow each change that has been asked for, by the id of its question.
    changes: HashMap<String, Vec<Grant>>,
    may_leave: &'a mut MayLeave,
    /// A job has been started whose end may wake the model for another answer.
    is_unfinished: bool,
    /// The turn has ended, and only such a job is waited for.
    is_waiting: bool,
}

impl Turn<'_> {
    /// Prints the answer, once the schema takes it.
    async fn conclude(&mut self, schema: Option<&Schema>) -> Result<()> {
        let mut corrections = 0..CORRECTIONS;
        loop {
            let mut answer = self.answer().await?;
            if self.is_unfinished {
                self.is_waiting = true;
                answer = self.last_answer(answer).await?;
                self.is_waiting = false;
            }
            let cause = match schema.map(|schema| schema.check(&answer)) {
                None => {
                    if !self.json {
                        print(&format!("{}\n", text::plain(&answer).trim_end_matches('\n')))?;
                    }
                    ensure!(!self.is_cut, "the answer is not whole");
                    return Ok(());
                }
                Some(Ok(_)) if self.json => return Ok(()),
                Some(Ok(json)) => {
                    return Ok(print(
                        &json.lines().map(|line| harmless(&line.replace('\t', "  "))).collect::<String>(),
                    )?);
                }
                Some(Err(cause)) => cause,
            };
            ensure!(corrections.next().is_some(), "the answer does not meet the schema: {cause}");
            let prompt =
                format!("That answer does not meet the schema: {cause}\nAnswer again, with the JSON alone.");
            self.awaited = send(self.session, prompt).await?;
        }
    }

    /// Follows the turn to its end.
    async fn answer(&mut self) -> Result<String> {
        let session = self.session;
        // A journal that cannot be written holds no end to wait for.
        let unrecorded = async {
            sleep(QUICK_TURN).await;
            session.dir.read("reply").await.err()?;
            session.fault().await
        };
        tokio::select! {
            biased;
            ended = self.show() => ended,
            Some(fault) = unrecorded => bail!(fault),
        }
    }

    /// Follows the turns that work in the background leads to, and returns the answer of the last.
    async fn last_answer(&mut self, mut answer: String) -> Result<String> {
        let session = self.session;
        if !self.json && session.status().await?.jobs > 0 {
            note("waiting for work that went to the background; Ctrl-C ends it");
        }
        let mut done = std::pin::pin!(async {
            // A turn that fails says so among the events.
            session.dir.read("done").await.ok();
            session.status().await.map(|status| status.events)
        });
        let mut count = None;
        while count.is_none_or(|count| self.seen < count) {
            tokio::select! {
                line = self.events.try_next() => answer = self.take(line?).await?.unwrap_or(answer),
                events = &mut done, if count.is_none() => count = Some(events?),
            }
        }
        Ok(answer)
    }

    async fn show(&mut self) -> Result<String> {
        loop {
            let line = self.events.try_next().await?;
            if let Some(answer) = self.take(line).await? {
                return Ok(answer);
            }
        }
    }

    /// Acts on one line of `events`, and returns the answer if that ends the turn.
    async fn take(&mut self, line: Option<String>) -> Result<Option<String>> {
        let line = line.context("the session was killed")?;
        self.seen += 1;
        if self.json {
            print(&harmless(&line))?;
        }
        match client::event(&line) {
            Event::Prompt(prompt) => drop(self.awaited.take_if(|text| *text == prompt.text)),
            Event::Shelved { .. } if self.awaited.is_some() => {
                bail!("the session was stopped; the prompt is in its queue")
            }
            Event::End { .. } if self.awaited.is_some() => {}
            Event::Attached { .. } => self.unsent = self.unsent.saturating_sub(1),
            Event::Requested if self.awaited.is_none() && self.unsent > 0 => {
                self.session.ctl("stop").await?;
                bail!("an attached file cannot be sent, so the turn is stopped")
            }
            Event::Response(ending) => self.is_cut = ending.finish == llm::Finish::Cut,
            Event::End { outcome: Outcome::Done, text } => return Ok(Some(text)),
            Event::Spawned { kind, .. } => {
                self.may_leave.jobs = true;
                self.is_unfinished |= kind.is_awaited();
            }
            Event::Configured(setup) => self.may_leave.workspace = setup.workspace.is_some(),
            Event::Delegated { .. } => self.may_leave.jobs = true,
            Event::SubagentStarted { name, .. } if !self.json => {
                note(&format!("the subagent is session {name}"))
            }
            Event::End { outcome: Outcome::Limited, text } => {
                let (reason, account) = session::split_account(&text);
                if !self.json && !account.is_empty() {
                    print(&format!("{}\n", text::plain(account.trim_end())))?;
                }
                bail!(
                    "{reason}\nTo go on from a shell, run ollie again with --continue, and set the limit with -c"
                )
            }
            Event::End { text, .. } => bail!(text),
            Event::Notice { text, .. } if !self.json => note(&text),
            Event::Sources(sources) if !self.json => note(&sources.to_string()),
            Event::Asked(asked) if asked.command().is_some() => {
                let name = shlex::try_quote(asked.asker())?;
                note(&format!("a command asks to leave the sandbox; answer in: ollie attach {name}"));
            }
            Event::Asked(asked) => self.changes.extend(asked.keeps.map(|keeps| (asked.id, keeps))),
            Event::Answered { question, answer: Answer::Unattended, .. }
                if !self.json && question.starts_with("question ") =>
            {
                note(&format!("nobody is there to answer the model's {}", question.replacen(' ', ": ", 1)));
            }
            Event::Answered { id, question, answer: Answer::Unattended, .. } if !self.json => {
                let lines = match self.changes.remove(&id) {
                    Some(keeps) => Vec::from_iter(keeps.iter().map(ToString::to_string)),
                    None if question.starts_with("call ") => Vec::new(),
                    None => vec![question.clone()],
                };
                let mut flags = String::new();
                for line in &lines {
                    flags += &format!(" --grant {}", shlex::try_quote(line)?);
                }
                let advice = if flags.is_empty() {
                    format!(": {}", text::abridged(&question, 500))
                } else {
                    format!("; to allow it, add{flags}")
                };
                note(&format!("refused, with nobody to ask{advice}"));
            }
            _ => {}
        }
        Ok(None)
    }
}

/// The same JSON, with escapes for the controls that JSON allows bare and a terminal obeys.
fn harmless(line: &str) -> String {
    let mut out = String::with_capacity(line.len() + 1);
    for c in line.chars() {
        if text::is_hidden(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")))
        } else {
            out.push(c)
        }
    }
    out + "\n"
}

/// Starts a task that goes on by itself, and prints the name of its session.
pub async fn detach(
    settings: &Settings,
    wanted: &Wanted,
    which: Which<'_>,
    words: &str,
    manner: Manner<'_>,
) -> Result<ExitCode> {
    ensure!(
        !manner.json && manner.schema.is_none(),
        "--detach does not wait for the answer, so it cannot go with --json or --schema"
    );
    let prompt = with_input(words)?;
    let (session, _) = which.open(&start::reach(settings)?, wanted).await?;
    if which != Which::New {
        wait_for_idle(&session).await?;
    }
    let sent = async {
        for path in manner.attach {
            session.attach_file(path).await?;
        }
        send(&session, prompt).await
    };
    session.start_task(which == Which::New, sent).await?;
    let name = session.name().await;
    print(&format!("{name}\n"))?;
    if io::stdout().is_terminal() {
        let name = shlex::try_quote(&name)?;
        note(&format!("ollie top shows the task and its questions; ollie attach {name} opens it"));
    }
    Ok(ExitCode::SUCCESS)
}
