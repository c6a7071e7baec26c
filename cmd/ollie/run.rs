//! `ollie run`: one turn in a session of its own, for pipes and scripts.

use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::process::ExitCode;

use agent::{Event, Outcome};
use anyhow::{Context, Result, bail, ensure};
use futures_util::TryStreamExt;
use ninep::Files;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use settings::Settings;
use tokio::signal::unix::{SignalKind, signal};

use crate::session::{self, Lines, Session};
use crate::{is_closed_pipe, is_hidden, note, print, servers};

const PROMPT_LIMIT: usize = 8 << 20;

#[derive(Clone, Copy)]
pub struct Manner {
    pub json: bool,
    pub keep: bool,
}

pub async fn run(
    settings: &Settings,
    pairs: &[(String, String)],
    words: &str,
    manner: Manner,
) -> Result<ExitCode> {
    let prompt = with_input(words)?;
    let root = servers::reach(settings)?;
    let signalled = signalled()?;
    let session = Session::create(root, pairs).await?;
    if manner.keep {
        note(&format!("session {}", session.id));
    }
    let ended = turn(&session, prompt, manner.json, signalled).await;
    if manner.keep {
        // The end is journalled before the session is idle, and the caller's next write may need it idle.
        let signalled = self::signalled()?;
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
    let decoded = String::from_utf8_lossy(&input);
    let parts = [words, decoded.trim_start_matches('\u{feff}')];
    let prompt = parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
    ensure!(input.len().max(prompt.len()) <= PROMPT_LIMIT, "the prompt is over {} MB", PROMPT_LIMIT >> 20);
    ensure!(!prompt.is_empty(), "run needs a prompt, as an argument or on standard input");
    Ok(prompt)
}

async fn turn(
    session: &Session,
    prompt: String,
    json: bool,
    signalled: impl Future<Output = i32>,
) -> Result<ExitCode> {
    let prompted = async { Ok(session.dir.write("prompt", prompt).await?) };
    let (mut events, ()) = tokio::try_join!(session::lines(&session.dir, "events"), prompted)?;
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
    let again = self::signalled()?;
    tokio::select! {
        stopped = stopped => stopped?,
        // A server that hangs must not hold the person too.
        signal = again => std::process::exit(128 + signal),
    }
    Ok(ExitCode::from(128 + signal as u8))
}

/// Follows the turn to its end.
async fn report(session: &Session, events: &mut Lines, json: bool) -> Result<ExitCode> {
    while let Some(line) = events.try_next().await? {
        if json {
            print(&harmless(&line))?;
        }
        match session::event(&line) {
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
            Event::Notice { text } if !json => note(&text),
            Event::Call(call) if call.arguments["elevated"] == true => {
                note(&format!("a command asks to leave the sandbox; answer in: ollie attach {}", session.id));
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
        if is_hidden(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")))
        } else {
            out.push(c)
        }
    }
    out + "\n"
}

/// Catches the signals that ask a program to end, from now on, and gives the first.
pub fn signalled() -> io::Result<impl Future<Output = i32>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => libc::SIGINT,
            _ = terminate.recv() => libc::SIGTERM,
            _ = hangup.recv() => libc::SIGHUP,
        }
    })
}

/// Notices a closed pipe without writing to it, since the answer may be minutes away.
async fn reader_gone() {
    let watch = || {
        let stdout = io::stdout();
        let mut trouble = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
        while poll(&mut trouble, PollTimeout::NONE) == Err(Errno::EINTR) {}
    };
    tokio::task::spawn_blocking(watch).await.ok();
}
