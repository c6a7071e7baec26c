//! The chat: one loop that takes keys, events and answers as they come, and draws the screen after each.

mod catalog;
mod clipboard;
mod commands;
mod completion;
mod context;
mod early;
pub mod errors;
mod fallback;
mod foreground;
pub mod history;
mod images;
pub mod jobs;
mod keys;
mod leaving;
pub mod mentions;
mod menu;
mod mode;
mod others;
mod servers;
mod state;
mod status;
mod subagents;
mod transcript;
mod turns;
mod view;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use client::{Feeds, Session, Wanted, listings};
use crossterm::event::EventStream;
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::{FutureExt, StreamExt};
use ninep::{Files, NodeRef};
use session::Status;
use settings::Settings;
use tokio::time::timeout;

use crate::output::note;
use crate::start::{self, Which};
use crate::tui::editor::Editor;
use crate::tui::paint::{FAINT, Line, STRONG, notice, toned};
use crate::tui::paste;
use crate::tui::screen::{self, Screen};
use crate::{login, signals};
use commands::{Choice, Commands};
use early::Early;
use history::History;
use images::Images;
use keys::Next;
use state::Chat;

/// How long leaving waits for what was entered to be sent.
const PARTING: Duration = Duration::from_secs(5);

/// The most keys that are taken between two drawings of the screen.
const BATCH: usize = 4096;

/// How long a signal that has come takes to be noticed.
const SIGNAL_TIME: Duration = Duration::from_millis(20);

/// Chats in a session, which the person picks if `which` is none, and first sends `prompt` unless it is empty.
pub async fn run(
    settings: &Settings,
    wanted: &Wanted,
    which: Option<Which<'_>>,
    prompt: String,
) -> Result<()> {
    let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    ensure!(
        has_terminal && settings.get("TERM") != Some("dumb"),
        "the chat needs a terminal; use ollie run, or see ollie --help for the usage"
    );
    let mut signalled = signals::signalled()?.boxed();
    let mut screen = Screen::take(settings.get("NO_COLOR").is_none())?;
    let mut early = Early::default();
    let started = async {
        let own = settings.clone();
        let remark = tokio::task::spawn_blocking(move || start::servers(&own)).await??;
        anyhow::Ok((remark, which == Some(Which::New) && login::is_due(settings, wanted).await?))
    };
    let started = early.during(&mut screen, true, started);
    let Some((remark, lacks_model)) =
        tokio::select!(started = started => started?, _ = &mut signalled => None)
    else {
        return Ok(());
    };
    if let Some(remark) = remark {
        screen.lend(|| note(&remark))?;
    }
    if lacks_model {
        drop((screen, early.terminal));
        // The questions block, and this thread must stay free to notice a signal.
        let own = settings.clone();
        let asked = tokio::task::spawn_blocking(move || service::block_on(login::offer(&own)));
        tokio::select!(asked = asked => asked??, _ = &mut signalled => return Ok(()));
        screen = Screen::take(settings.get("NO_COLOR").is_none())?;
        early.terminal = EventStream::new();
    }
    let root = client::servers::root(settings);
    let opened = async {
        let id = match which {
            Some(which) => return early.during(&mut screen, false, which.open(&root, wanted)).await,
            None => pick(&mut screen, &mut early, &root, wanted).await?,
        };
        OptionFuture::from(id.as_deref().map(|id| Which::Named(id).open(&root, wanted))).await.transpose()
    };
    let Some((session, _)) = tokio::select!(opened = opened => opened?, _ = &mut signalled => None) else {
        return Ok(());
    };
    let commands = Commands {
        settings: settings.clone(),
        wanted: wanted.clone(),
        root,
        session,
        images: Images::default(),
    };
    let mut chat = Chat::new(commands, &mut screen, History::load(settings.state_dir().join("history")))?;
    chat.is_used = which != Some(Which::New);
    chat.keys = Some(early.into_keys());
    if !prompt.trim().is_empty() {
        chat.send(prompt);
    }
    let (ended, parting) = attend(chat, &mut signalled).await?;
    drop(screen);
    parting.iter().for_each(|words| note(words));
    ended.map(drop)
}

/// Why the person is no longer in the chat.
pub enum Visited {
    Left,
    /// A signal has asked the program to end.
    Signalled,
}

/// Chats in `session` on a screen that the caller has taken, with `draft` in the editor, until the person leaves.
/// The caller must not read keys meanwhile.
pub async fn visit(
    settings: &Settings,
    root: &NodeRef,
    session: Session,
    screen: &mut Screen,
    draft: &str,
) -> Result<Visited> {
    let mut signalled = signals::signalled()?.boxed();
    // `/new` starts its session in the same project.
    let dir = session.status().await?.listing.dir;
    let wanted = Wanted { pairs: vec![("cwd".into(), dir.to_string_lossy().into())], ..Wanted::default() };
    let commands = Commands {
        settings: settings.clone(),
        wanted,
        root: root.clone(),
        session,
        images: Images::default(),
    };
    let mut chat = Chat::new(commands, screen, History::load(settings.state_dir().join("history")))?;
    chat.is_used = true;
    chat.editor = Editor::holding(&paste::disarm(draft));
    let (ended, parting) = attend(chat, &mut signalled).await?;
    screen.say(farewell(&parting));
    screen.draw(Vec::new(), (0, 0))?;
    ended
}

fn farewell(parting: &[String]) -> Vec<Line> {
    if parting.is_empty() { Vec::new() } else { toned(FAINT, &(parting.join("\n") + "\n\n")) }
}

/// How the conversation in one session ended.
enum Ended {
    Visit(Visited),
    Switch(Session),
}

/// Chats in one session after another. Returns how that ended, and what to say of the last session.
async fn attend(
    mut chat: Chat<'_>,
    signalled: &mut BoxFuture<'static, i32>,
) -> Result<(Result<Visited>, Vec<String>)> {
    loop {
        let ended = converse(&mut chat, signalled).await;
        let parting = part(&mut chat).await?;
        let next = match ended {
            Ok(Ended::Switch(next)) => next,
            Ok(Ended::Visit(visited)) => return Ok((Ok(visited), parting)),
            Err(error) => return Ok((Err(error), parting)),
        };
        chat.screen.say(farewell(&parting));
        chat.is_used = next
            .status()
            .await
            .is_ok_and(|status| !status.listing.title.is_empty() || status.listing.id != status.listing.key);
        chat = chat.switch(next)?;
    }
}

async fn pick(
    screen: &mut Screen,
    early: &mut Early,
    root: &NodeRef,
    wanted: &Wanted,
) -> Result<Option<String>> {
    let found = listings::of_project(root, wanted.dir()).await?;
    ensure!(!found.is_empty(), "this project has no session; ollie ls --all lists the others");
    let mut picker = commands::sessions(found);
    loop {
        let (columns, height) = screen::size();
        let (rows, cursor) = picker.view(columns, height);
        screen.draw(rows, cursor)?;
        let input = early.next().await?;
        if keys::is_cancel(&input) {
            return Ok(None);
        } else if let Some(Choice::Session(id)) = picker.handle(&input) {
            return Ok(Some(id));
        }
    }
}

/// Takes keys and events until the person leaves the session.
async fn converse(chat: &mut Chat<'_>, signalled: &mut BoxFuture<'static, i32>) -> Result<Ended> {
    let mut inputs = chat.keys.take().unwrap_or_else(|| EventStream::new().boxed()).ready_chunks(BATCH);
    let terminal = chat.commands.settings.get("TERM").unwrap_or_default().to_owned();
    let read = |batch: Option<Vec<io::Result<_>>>| {
        let inputs = batch.context("the terminal is gone")?.into_iter().collect::<io::Result<_>>()?;
        anyhow::Ok(paste::recognize(inputs, &terminal))
    };
    let session = &chat.commands.session;
    let (mut feeds, greeting) = tokio::try_join!(Feeds::open(session, 0), greet(&chat.commands))?;
    chat.begin(greeting.0, greeting.1);
    let mut asking = others::waiting(chat.commands.root.clone());
    loop {
        chat.follow_draft();
        chat.draw()?;
        let tick = chat.next_tick();
        tokio::select! {
            // Keys come before the tick, so a question is never armed while one is unread.
            biased;
            _ = &mut *signalled => return Ok(Ended::Visit(Visited::Signalled)),
            batch = inputs.next() => for input in read(batch)? {
                let next = match chat.key(&input).await? {
                    Next::GoOn => continue,
                    Next::Leave => return Ok(Ended::Visit(Visited::Left)),
                    next => next,
                };
                // Its thread would take the other program's keys, and those that it has are not for the chat.
                while let Some(Some(_)) = inputs.next().now_or_never() {}
                drop(inputs);
                match next {
                    Next::Away(away) => away(chat)?,
                    Next::Foreground(job) if !chat.lend_to(&job, &mut *signalled).await? => {
                        return Ok(Ended::Visit(Visited::Signalled));
                    }
                    _ => {}
                }
                // A Ctrl-C meanwhile was for that program.
                if timeout(SIGNAL_TIME, &mut *signalled).await.is_ok_and(|signal| signal != libc::SIGINT) {
                    return Ok(Ended::Visit(Visited::Signalled));
                }
                *signalled = signals::signalled()?.boxed();
                inputs = EventStream::new().boxed().ready_chunks(BATCH);
                break;
            },
            Some(done) = OptionFuture::from(chat.jobs.front_mut()) => {
                chat.jobs.pop_front();
                if let Some(next) = chat.take_effect(done) {
                    return Ok(Ended::Switch(next));
                }
            }
            Some(done) = chat.beside.next() => drop(chat.take_effect(done)),
            Some(glance) = OptionFuture::from(chat.glance.as_mut()) => chat.take_glance(glance),
            news = feeds.next() => match news {
                Ok(news) => if !chat.take_news(news) { return Ok(Ended::Visit(Visited::Left)) },
                Err(_) => {
                    let Commands { root, session, .. } = &mut chat.commands;
                    (*session, feeds) = feeds.reopen(root, &session.id).await?;
                }
            },
            Some(catalog) = OptionFuture::from(chat.catalog.as_mut()) => chat.take_catalog(catalog),
            Some(rows) = asking.next() => chat.asking = rows,
            Some(()) = OptionFuture::from(chat.review.as_mut().map(|(view, _)| view.progress())) => {}
            Some(piece) = chat.output.next() => chat.take_output(&piece),
            Some(()) = OptionFuture::from(tick.map(tokio::time::sleep_until)) => chat.tick(),
        }
    }
}

async fn greet(Commands { session, settings, .. }: &Commands) -> Result<(Status, Vec<Line>)> {
    let (status, asked, states, advice) = tokio::join!(
        session.status(),
        client::trust::Asked::read(session),
        session.dir.read("mcp"),
        fallback::advice(session, settings)
    );
    let status = status?;
    let mut lines = toned(
        STRONG,
        &format!("ollie {} in {}", status.listing.name, settings.abbreviate(status.listing.cwd.as_ref())),
    );
    lines.extend(toned(FAINT, "/help lists the keys and commands. Shift-Tab changes the mode."));
    if asked.is_ok_and(|asked| asked.is_waiting()) {
        lines.extend(notice(
            "some of your settings or this project's wait for ollie trust; /trust shows them",
        ));
    }
    // Without mcpfs there is nothing to offer.
    let offers =
        servers::offers(settings, &status.listing.dir.to_string_lossy(), &states.unwrap_or_default());
    lines.extend(advice.iter().chain(&offers).flat_map(|advice| notice(advice)));
    Ok((status, lines))
}

/// Sends what was entered, removes a session that was never used, and says how to come back to any other.
async fn part(chat: &mut Chat<'_>) -> Result<Vec<String>> {
    timeout(PARTING, chat.settle()).await.ok();
    chat.review = None;
    let Commands { root, session, wanted, .. } = &chat.commands;
    // A session that does not answer has been killed, or its server is down.
    let Ok(Ok(status)) = timeout(PARTING, session.status()).await else {
        return Ok(Vec::new());
    };
    if !chat.is_used {
        return Ok(session.ctl("kill").await.map(|()| Vec::new())?);
    }
    if far::is_placed(wanted) {
        return Ok(Vec::new());
    }
    let is_unmerged = timeout(PARTING, leaving::has_unmerged_work(session, &status)).await.unwrap_or(true);
    let jobs = timeout(PARTING, jobs::at_work(root, session)).await.ok().and_then(Result::ok);
    let jobs = jobs.unwrap_or_else(|| vec!["perhaps some jobs, which could not be listed".into()]);
    leaving::words(&status, &jobs, is_unmerged, chat.question.is_some())
}
