//! The chat: one loop that takes keys, events and requests as they come, and draws the screen after each.

mod commands;
mod editor;
mod question;
mod screen;
mod transcript;

use std::collections::{HashSet, VecDeque};
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use client::{Feeds, News, Session, Wanted};
use crossterm::event::{Event as Input, EventStream, KeyCode, KeyEvent, KeyModifiers};
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::{FutureExt, StreamExt};
use ninep::{Files, NodeRef};
use session::Event;
use settings::Settings;

use crate::output::note;
use crate::{signals, start};
use editor::Editor;
use question::{Answer, Question};
use screen::{Line, Screen, Tone, toned};
use transcript::{Transcript, clipped, notice};

const TICK: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
/// How long leaving waits for what was entered to be sent.
const PARTING: Duration = Duration::from_secs(5);

/// Chats in the session `id`, or else in a new one.
pub async fn run(settings: &Settings, wanted: &Wanted, id: Option<&str>) -> Result<()> {
    let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    ensure!(has_terminal && settings.get("TERM") != Some("dumb"), "the chat needs a terminal; use ollie run");
    let root = start::reach(settings)?;
    if id.is_none() && wanted.pairs.iter().all(|(key, _)| !["backend", "agent", "model"].contains(&&**key)) {
        crate::login::offer(settings).await?;
    }
    let session = match id {
        Some(id) => Session::resume(root.clone(), id, wanted).await?,
        None => Session::create(root.clone(), wanted).await?,
    };
    let mut chat = Chat {
        root,
        session,
        screen: Screen::take(settings.get("NO_COLOR").is_none())?,
        editor: Editor::with_history(settings.state_dir().join("history")),
        transcript: Transcript::default(),
        jobs: VecDeque::new(),
        work: None,
        question: None,
        waiting: Vec::new(),
        answered: HashSet::new(),
        is_used: id.is_some(),
    };
    let ended = chat.converse().await;
    let sent = async {
        while let Some(job) = chat.jobs.pop_front() {
            chat.screen.say(outcome(job.await))
        }
    };
    tokio::time::timeout(PARTING, sent).await.ok();
    chat.screen.say(chat.transcript.finish());
    drop(chat.screen);
    let Ok(Ok(state)) = tokio::time::timeout(PARTING, chat.session.dir.read("state")).await else {
        return ended;
    };
    if chat.is_used {
        let id = chat.session.dir.stat().await?.name;
        let how = if state.trim() == "idle" { "the session stays" } else { "the turn goes on" };
        note(&format!("{how}: ollie attach {}", shlex::try_quote(&id)?));
    } else {
        chat.session.ctl("kill").await?;
    }
    ended
}

struct Chat {
    root: NodeRef,
    session: Session,
    screen: Screen,
    editor: Editor,
    transcript: Transcript,
    /// Writes that the person asked for. They run in order, and keys are taken meanwhile.
    jobs: VecDeque<BoxFuture<'static, Result<Vec<Line>>>>,
    /// The state unless it is idle, and when the work began.
    work: Option<(String, Instant)>,
    question: Option<Question>,
    /// The questions that wait, and the ids of those whose answer is on its way.
    waiting: Vec<session::Question>,
    answered: HashSet<String>,
    is_used: bool,
}

impl Chat {
    async fn converse(&mut self) -> Result<()> {
        let mut signalled = std::pin::pin!(signals::signalled()?);
        let mut keys = EventStream::new();
        let mut feeds = Feeds::open(&self.session, 0).await?;
        self.greet().await?;
        loop {
            self.draw()?;
            let is_waiting = self.work.is_some() || self.question.is_some() || !self.jobs.is_empty();
            tokio::select! {
                // Keys come before the tick, so a question is never armed while one is unread.
                biased;
                _ = &mut signalled => return Ok(()),
                key = keys.next() => if !self.key(&key.context("the terminal is gone")??)? { return Ok(()) },
                Some(done) = OptionFuture::from(self.jobs.front_mut()) => {
                    self.jobs.pop_front();
                    if done.is_err() {
                        self.answered.clear();
                        self.choose_question();
                    }
                    self.screen.say(outcome(done));
                }
                news = feeds.next() => match news {
                    Ok(News::Events(lines)) => {
                        lines.iter().for_each(|line| self.event(&client::event(line)));
                        self.choose_question();
                    }
                    Ok(News::State(state)) => {
                        let since = self.work.take().map_or_else(Instant::now, |(_, since)| since);
                        self.work = (state != "idle").then_some((state, since));
                    }
                    Ok(News::Fault(fault)) => {
                        self.screen.say(self.transcript.finish());
                        self.screen.say(toned(Tone::Bad, &format!("error: {fault}")));
                    }
                    Ok(News::Killed) => {
                        self.screen.say(notice("the session was killed"));
                        return Ok(());
                    }
                    Err(_) => (self.session, feeds) = feeds.reopen(&self.root, &self.session.id).await?,
                },
                () = tokio::time::sleep(TICK), if is_waiting => self.tick(),
            }
        }
    }

    async fn greet(&mut self) -> Result<()> {
        let cfg = text::pairs(&self.session.dir.read("cfg").await?).map_err(anyhow::Error::msg)?;
        let get = |key| cfg.iter().find(|(name, _)| name == key).map_or("", |(_, value)| value);
        let [backend, model, sandbox, cwd] = ["backend", "model", "sandbox", "cwd"].map(get);
        self.screen.say(toned(Tone::Strong, &format!("ollie {} in {cwd}", self.session.id)));
        self.screen.say(toned(
            Tone::Faint,
            &format!("{backend} {model}, sandbox {sandbox}. /help lists the commands."),
        ));
        if client::trust::Asked::read(&self.session).await.is_ok_and(|it| it.is_waiting()) {
            self.screen.say(notice("some of this project's files wait for ollie trust; /trust shows them"));
        }
        Ok(())
    }

    fn event(&mut self, event: &Event) {
        match event {
            Event::Renamed { name } => self.session.id.clone_from(name),
            Event::Asked(question) => return self.waiting.push(question.clone()),
            Event::Answered { id, .. } => self.waiting.retain(|question| question.id != *id),
            _ => {}
        }
        self.is_used |= matches!(event, Event::Prompt(_) | Event::Queued(_) | Event::Renamed { .. });
        self.screen.say(self.transcript.render(event, screen::size().0));
    }

    fn choose_question(&mut self) {
        let requests: Vec<_> =
            self.waiting.iter().filter(|it| !self.answered.contains(&it.id)).cloned().collect();
        if self.question.take_if(|asked| requests.iter().all(|it| it.id != asked.request.id)).is_some() {
            self.screen.say(notice("the request no longer waits"));
        }
        if self.question.is_none() {
            self.question = requests.into_iter().next().map(Question::new);
        }
    }

    /// A question is shown here, when output has paused.
    fn tick(&mut self) {
        let Some(question) = &mut self.question else { return };
        question.arm_if_quiet();
        if !question.is_shown {
            self.screen.say(question.lines(screen::size()));
            self.screen.draw(&[], (0, 0)).ok();
            question.is_shown = true;
            question.disturb();
        }
    }

    /// Says whether to go on.
    fn key(&mut self, input: &Input) -> Result<bool> {
        let control = |c| *input == Input::Key(KeyEvent::new(KeyCode::Char(c), KeyModifiers::CONTROL));
        self.question.iter_mut().for_each(Question::disturb);
        let asked = self.question.as_mut().filter(|it| it.is_armed && matches!(input, Input::Key(_)));
        if control('c') {
            self.interrupt();
        } else if control('z') {
            self.screen.suspend()?;
            self.question = self.question.take().map(|it| Question::new(it.request));
        } else if control('d') && asked.as_ref().map_or(&self.editor, |it| &it.editor).is_empty() {
            return Ok(false);
        } else if let Some(question) = asked {
            if let Some(line) = question.editor.handle(input) {
                self.answer(&line);
            }
        } else if let Some(line) = self.editor.handle(input).filter(|line| !line.trim().is_empty()) {
            match commands::parse(&line) {
                Some((name, _)) if matches!(&*name, "quit" | "exit") => return Ok(false),
                Some(_) => self.screen.say(toned(Tone::Strong, &format!("\n> {line}"))),
                None => self.is_used = true,
            }
            self.jobs.push_back(commands::enter(self.root.clone(), self.session.clone(), line).boxed());
        }
        Ok(true)
    }

    fn interrupt(&mut self) {
        let is_idle = self.work.is_none() && self.jobs.is_empty() && self.question.is_none();
        if is_idle && !self.editor.take().is_empty() {
            return;
        }
        // Even when idle: a child may be working, or the news of a turn be on its way.
        let said = toned(Tone::Faint, if is_idle { "Ctrl-D leaves." } else { "" });
        let session = self.session.clone();
        self.jobs.push_back(async move { Ok(session.ctl("stop").await.map(|()| said)?) }.boxed());
    }

    fn answer(&mut self, line: &str) {
        let Some(question) = &self.question else { return };
        let Some(answer) = Answer::parse(line, &question.request) else {
            return self.screen.say(notice(&format!("{line:?} is not {}", question.choices())));
        };
        let Some(Question { request, .. }) = self.question.take() else { return };
        self.answered.insert(request.id.clone());
        self.jobs.push_back(answer.give(self.root.clone(), request).boxed());
    }

    fn draw(&mut self) -> io::Result<()> {
        // What is answered must be the last thing on the screen, so output has the question asked again.
        if self.screen.has_news() {
            self.question = self.question.take().map(|it| Question::new(it.request));
        }
        let (columns, height) = screen::size();
        let (mark, editor) = match &self.question {
            Some(question) if question.is_armed => (format!("{}? ", question.choices()), &question.editor),
            _ => ("> ".into(), &self.editor),
        };
        let mut live = Vec::from_iter(self.transcript.open_row(columns).filter(|_| self.question.is_none()));
        live.push((Tone::Faint, clipped(&self.status(), columns)));
        let (rows, (row, column)) = editor.view(&mark, columns, (height / 2).max(1));
        let cursor = (live.len() + row, column);
        self.screen.draw(&[live, rows].concat(), cursor)
    }

    fn status(&self) -> String {
        match (&self.question, &self.work) {
            (Some(question), _) if question.is_armed => String::new(),
            (Some(_), _) => "You can answer once the keyboard has been quiet for a second.".into(),
            (None, Some((state, since))) => {
                let frame =
                    SPINNER[(since.elapsed().as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
                format!("{frame} {state}, {}s. Type to steer; Ctrl-C stops.", since.elapsed().as_secs())
            }
            (None, None) if self.jobs.is_empty() => String::new(),
            (None, None) => "…".into(),
        }
    }
}

fn outcome(done: Result<Vec<Line>>) -> Vec<Line> {
    done.unwrap_or_else(|error| toned(Tone::Bad, &format!("error: {error:#}")))
}
