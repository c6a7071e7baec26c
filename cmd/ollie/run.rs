//! `ollie run`: one turn in a session of its own, for pipes and scripts.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use client::{Lines, Session, Wanted};
use futures_util::TryStreamExt;
use ninep::Files;
use session::{Answer, Event, Outcome};
use settings::Settings;

use crate::output::{is_closed_pipe, note, print};
use crate::signals::{self, reader_gone};
use crate::start;

const PROMPT_LIMIT: usize = 8 << 20;

#[derive(Clone, Copy)]
pub struct Manner<'a> {
    pub json: bool,
    pub keep: bool,
    pub attach: &'a [PathBuf],
}

pub async fn run(settings: &Settings, wanted: &Wanted, words: &str, manner: Manner<'_>) -> Result<ExitCode> {
    let prompt = with_input(words)?;
    let root = start::reach(settings)?;
    let signalled = signals::signalled()?;
    let session = Session::create(root, wanted).await?;
    if manner.keep {
        note(&format!("session {}", session.id));
    }
    let ended = turn(&session, prompt, manner, signalled).await;
    if !manner.keep
        && session.dir.read("cfg").await.is_ok_and(|cfg| cfg.lines().any(|line| line == "workspace=own"))
    {
        note(&format!(
            "its work is in a workspace for a week. To merge it: ollie attach {}, then /merge",
            shlex::try_quote(&session.id)?
        ));
    }
    if manner.keep {
        // The end is journalled before the session is idle, and the caller's next write may need it idle.
        let signalled = signals::signalled()?;
        tokio::select! {
            _ = session.dir.read("reply") => {}
            _ = signalled => {}
        }
    } else if let Err(error) = session.ctl("kill").await
        && error.errno != libc::ENOENT
    {
        note(&format!("session {} is left behind: {error}", session.id));
    }
    ended
}

fn with_input(words: &str) -> Result<String> {
    let mut input = Vec::new();
    if !io::stdin().is_terminal() {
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
    prompt: String,
    Manner { json, attach, .. }: Manner<'_>,
    signalled: impl Future<Output = i32>,
) -> Result<ExitCode> {
    for path in attach {
        session.attach_file(path).await?;
    }
    let prompted = async {
        if !session.command(&prompt).await? {
            session.dir.write("prompt", prompt).await?;
        }
        Ok(())
    };
    let (mut events, ()) = tokio::try_join!(session.events(), prompted)?;
    let signal = tokio::select! {
        biased;
        signal = signalled => signal,
        ended = report(session, &mut events, json) => match ended {
            Err(error) if is_closed_pipe(&error) => libc::SIGPIPE,
            ended => return ended,
        },
        () = reader_gone() => libc::SIGPIPE,
    };
    let stopped = async {
        session.ctl("stop").await?;
        if signal != libc::SIGPIPE {
            report(session, &mut events, json).await.ok();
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

/// Follows the turn to its end.
async fn report(session: &Session, events: &mut Lines, json: bool) -> Result<ExitCode> {
    // A journal that cannot be written holds no end to wait for.
    let unrecorded = async {
        session.dir.read("reply").await.err()?;
        session.fault().await
    };
    tokio::select! {
        biased;
        ended = show(session, events, json) => ended,
        Some(fault) = unrecorded => bail!(fault),
    }
}

async fn show(session: &Session, events: &mut Lines, json: bool) -> Result<ExitCode> {
    while let Some(line) = events.try_next().await? {
        if json {
            print(&harmless(&line))?;
        }
        match client::event(&line) {
            Event::End { outcome: Outcome::Done, text } => {
                if !json {
                    print(&format!("{}\n", text::plain(&text).trim_end_matches('\n')))?;
                }
                return Ok(ExitCode::SUCCESS);
            }
            Event::End { text, .. } => {
                note(&text);
                return Ok(ExitCode::FAILURE);
            }
            Event::Notice { text, .. } if !json => note(&text),
            Event::Asked(it) if it.command().is_some() => {
                note(&format!("a command asks to leave the sandbox; answer in: ollie attach {}", session.id));
            }
            Event::Answered { question, answer: Answer::Unattended, .. } if !json => {
                note(&format!(
                    "refused, with nobody to ask; to allow it, add --grant {}",
                    shlex::try_quote(&question)?
                ));
            }
            _ => {}
        }
    }
    bail!("session {} was killed", session.id)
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
