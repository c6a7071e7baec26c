//! The task that stands between one session and the editor. It shows the session's events whoever caused
//! them, and turns the editor's requests into writes.

use std::future::pending;
use std::time::Duration;

use agent_client_protocol::Error;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    ConfigOptionUpdate, ContentBlock, Cost, CurrentModeUpdate, LoadSessionResponse, NewSessionResponse, Plan,
    PromptResponse, ResumeSessionResponse, SessionConfigId, SessionConfigOptionValue, SessionInfoUpdate,
    SessionModeId, SessionUpdate, SetSessionConfigOptionResponse, SetSessionModeResponse, StopReason, Usage,
    UsageUpdate,
};
use anyhow::{Context, Result, anyhow, bail};
use client::{Feeds, News, Session};
use config::Key;
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use ninep::{Files, NodeRef};
use session::{Event, Status};
use settings::Settings;
use tokio::sync::mpsc::UnboundedReceiver;

use super::choices::{Choices, Chosen};
use super::editor::{Editor, coded, invalid, respond};
use super::permission::Questions;
use super::servers::Servers;
use super::transcript::{Transcript, joined};
use super::{auth, commands, plan, prompt};
use crate::complete;
use crate::output::note;

/// Each update of a running command carries all that is shown of it, so they are spaced out.
const OUTPUT_PACE: Duration = Duration::from_millis(100);

pub enum Opening {
    New(Responder<NewSessionResponse>),
    Load(Responder<LoadSessionResponse>),
    /// The same without the conversation, which the editor still has.
    Resume(Responder<ResumeSessionResponse>),
}

impl Opening {
    pub fn refuse(self, cause: anyhow::Error) {
        match self {
            Self::New(responder) => respond(responder, Err(cause)),
            Self::Load(responder) => respond(responder, Err(cause)),
            Self::Resume(responder) => respond(responder, Err(cause)),
        }
    }
}

pub enum Order {
    Prompt(Vec<ContentBlock>, Responder<PromptResponse>),
    Mode(SessionModeId, Responder<SetSessionModeResponse>),
    Choose(SessionConfigId, SessionConfigOptionValue, Responder<SetSessionConfigOptionResponse>),
    Cancel,
}

impl Order {
    pub fn refuse(self, cause: anyhow::Error) {
        match self {
            Self::Prompt(_, responder) => respond(responder, Err(cause)),
            Self::Mode(_, responder) => respond(responder, Err(cause)),
            Self::Choose(_, _, responder) => respond(responder, Err(cause)),
            Self::Cancel => note(&format!("cannot cancel: {cause}")),
        }
    }
}

pub struct Follower {
    pub editor: Editor,
    /// What the person is told once the session is open.
    pub warnings: Vec<String>,
    root: NodeRef,
    backendfs: NodeRef,
    session: Session,
    /// None once the session cannot be reached.
    feeds: Option<Feeds>,
    /// How many events it has taken in.
    seen: u64,
    transcript: Transcript,
    questions: Questions,
    servers: Servers,
    choices: Choices,
    /// Events are taken in without being shown, since the editor has them.
    is_quiet: bool,
    /// These three are as the editor last had them.
    chosen: Chosen,
    status: Status,
    plan: Plan,
    /// The editor's prompts that await the end of the turn. All but the first steer it.
    prompts: Vec<Responder<PromptResponse>>,
    /// The tokens of the requests since the first of them, with those of subagents.
    usage: Usage,
    /// The editor has cancelled those prompts. Its next order waits until they are answered.
    is_cancelled: bool,
    /// Ends when the session has done what those prompts began.
    idle: BoxFuture<'static, ()>,
    output: BoxStream<'static, Vec<u8>>,
}

impl Follower {
    pub async fn new(
        root: NodeRef,
        session: Session,
        editor: Editor,
        servers: Servers,
        settings: &Settings,
    ) -> Result<Self> {
        servers.give(&session).await?;
        Ok(Self {
            feeds: Some(Feeds::open_with(&session, 0, editor.is_attended).await?),
            choices: Choices::read(&root, &session, complete::profiles(settings)).await?,
            status: session.status().await?,
            chosen: Chosen::default(),
            is_quiet: false,
            warnings: servers.left_out.clone(),
            editor,
            root,
            backendfs: service::connect(settings, "backendfs"),
            session,
            seen: 0,
            transcript: Transcript::default(),
            questions: Questions::default(),
            servers,
            plan: Plan::new(Vec::new()),
            prompts: Vec::new(),
            usage: no_usage(),
            is_cancelled: false,
            idle: pending().boxed(),
            output: stream::empty().boxed(),
        })
    }

    /// Goes on until `orders` is closed or the session is lost.
    pub async fn run(mut self, opening: Opening, mut orders: UnboundedReceiver<Order>) {
        let is_new = matches!(opening, Opening::New(_));
        self.is_quiet = matches!(opening, Opening::Resume(_));
        // A new session's events follow the answer, which tells the editor its id.
        let caught_up = if is_new { self.note_settings().await } else { self.catch_up().await };
        if let Err(error) = caught_up {
            return opening.refuse(error);
        }
        self.is_quiet = false;
        self.chosen = self.choices.chosen(&self.status);
        let (modes, options) = (self.choices.modes(&self.chosen), self.choices.options(&self.chosen));
        match opening {
            Opening::New(responder) => {
                let response = NewSessionResponse::new(self.editor.session.clone());
                respond(responder, Ok(response.modes(modes).config_options(options)));
            }
            Opening::Load(responder) => {
                respond(responder, Ok(LoadSessionResponse::new().modes(modes).config_options(options)))
            }
            Opening::Resume(responder) => {
                respond(responder, Ok(ResumeSessionResponse::new().modes(modes).config_options(options)))
            }
        }
        // The editor has not been told the title or the size of the context.
        self.status.listing.title.clear();
        self.status.window = 0;
        let ended = match self.serve(&mut orders).await {
            Ok(()) => self.leave(is_new).await,
            lost => lost,
        };
        if let Err(error) = ended {
            let cause = format!("{error:#}");
            note(&cause);
            self.editor.notice(&cause);
            self.prompts.drain(..).for_each(|responder| respond(responder, Err(anyhow!("{cause}"))));
            orders.close();
            while let Ok(order) = orders.try_recv() {
                order.refuse(anyhow!("{cause}"));
            }
        }
    }

    /// Takes in the session's settings ahead of its events.
    async fn note_settings(&mut self) -> Result<()> {
        for event in self.session.events_since(0).await? {
            if let Event::Configured(setup) = event {
                self.choices.note(&setup);
            }
        }
        Ok(())
    }

    async fn serve(&mut self, orders: &mut UnboundedReceiver<Order>) -> Result<()> {
        self.warnings.iter().for_each(|warning| self.editor.notice(warning));
        commands::announce(&self.session, &self.editor).await;
        self.catch_up().await?;
        self.show_files().await;
        loop {
            if self.editor.is_attended {
                self.questions.ask(&self.root, &self.editor);
            }
            let feeds = self.feeds.as_mut().context("the session is lost")?;
            let request = self.prompts.last().map(Responder::cancellation);
            let withdrawn = OptionFuture::from(request.as_ref().map(|request| request.cancelled()));
            tokio::select! {
                news = feeds.next() => {
                    if self.hear(news).await? {
                        self.show_files().await;
                    }
                }
                () = &mut self.idle => self.settle().await?,
                Some(bytes) = self.output.next() => {
                    self.transcript.calls.printed(&bytes).into_iter().for_each(|update| self.editor.send(update));
                }
                Some(()) = withdrawn, if !self.is_cancelled => self.cancel().await,
                order = orders.recv(), if !self.is_cancelled => match order {
                    Some(order) => self.obey(order).await?,
                    None => return Ok(()),
                },
            }
        }
    }

    /// Says whether the session's other files may have changed.
    async fn hear(&mut self, news: Result<News>) -> Result<bool> {
        match news {
            Ok(News::Events(lines)) => {
                let mut is_stale = false;
                for (event, count) in joined(lines.iter().map(|line| client::event(line))) {
                    self.seen += count;
                    is_stale |= !matches!(event, Event::Text { .. } | Event::Reasoning { .. });
                    self.show(&event).await;
                }
                return Ok(is_stale);
            }
            Ok(News::Fault(fault)) if self.prompts.is_empty() => self.editor.notice(&fault),
            Ok(News::State(state)) if state == "idle" => self.set_waiting().await,
            Ok(News::State(_) | News::Fault(_)) => {}
            Ok(News::Killed) => bail!("session {} was killed", self.status.listing.name),
            Err(error) => {
                let feeds = self.feeds.take().ok_or(error)?;
                let (session, feeds) = feeds.reopen(&self.root, &self.session.id).await?;
                self.session = session;
                self.feeds = Some(feeds);
                self.servers.give(&self.session).await?;
                if !self.prompts.is_empty() {
                    self.await_idle();
                }
            }
        }
        Ok(false)
    }

    async fn show(&mut self, event: &Event) {
        if let Some(more) = event.usage().filter(|_| !self.prompts.is_empty()) {
            add_usage(&mut self.usage, more);
        }
        match event {
            Event::Configured(setup) => self.choices.note(setup),
            Event::Renamed { name } => self.session.id = name.clone(),
            Event::Call(call) if call.name == "shell" => {
                let paced =
                    |pieces: Vec<Vec<u8>>| tokio::time::sleep(OUTPUT_PACE).map(move |()| pieces.concat());
                self.output = self.session.output().ready_chunks(1024).then(paced).fuse().boxed();
            }
            Event::Result { .. } => self.output = stream::empty().boxed(),
            _ => {}
        }
        let shown =
            self.transcript.render(&self.session.dir, event, self.seen, !self.prompts.is_empty()).await;
        let updates = shown.into_iter().chain(self.questions.note(event));
        updates.filter(|_| !self.is_quiet).for_each(|update| self.editor.send(update));
    }

    async fn set_waiting(&mut self) {
        if let Err(error) = self.choices.set_waiting(&self.session).await {
            self.editor.notice(&format!("the mode or model that you chose cannot be set: {error:#}"));
        }
    }

    /// Shows every event so far.
    async fn catch_up(&mut self) -> Result<()> {
        let mut count = None;
        loop {
            if count.is_none() {
                // If there is no status, the feeds tell why.
                count = self.session.status().await.ok().map(|status| status.events);
            }
            if count.is_some_and(|count| self.seen >= count) {
                return Ok(());
            }
            let news = self.feeds.as_mut().context("the session is lost")?.next().await;
            self.hear(news).await?;
        }
    }

    /// Shows what has changed in `plan` and `status`. If they cannot be read, the feeds tell why.
    async fn show_files(&mut self) {
        if let Ok(plan) = self.session.dir.read("plan").await.map(|text| plan::parse(&text))
            && plan != self.plan
        {
            self.plan = plan.clone();
            self.editor.send(SessionUpdate::Plan(plan));
        }
        let Ok(now) = self.session.status().await else { return };
        let old = std::mem::replace(&mut self.status, now.clone());
        if now.listing.backend != old.listing.backend {
            self.choices.read_models(&self.session).await;
        }
        let chosen = self.choices.chosen(&now);
        if chosen.mode != self.chosen.mode {
            self.editor.send(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(chosen.mode.clone())));
        }
        if chosen != self.chosen {
            let options = ConfigOptionUpdate::new(self.choices.options(&chosen));
            self.editor.send(SessionUpdate::ConfigOptionUpdate(options));
            self.chosen = chosen;
        }
        if now.window > 0 && (now.tokens, now.window) != (old.tokens, old.window) {
            let dollars = now.listing.cost.trim_start_matches('$').parse().ok();
            let usage = UsageUpdate::new(now.tokens, now.window)
                .cost(dollars.map(|dollars| Cost::new(dollars, "USD")));
            self.editor.send(SessionUpdate::UsageUpdate(usage));
        }
        if now.listing.title != old.listing.title {
            self.editor
                .send(SessionUpdate::SessionInfoUpdate(SessionInfoUpdate::new().title(now.listing.title)));
        }
    }

    async fn obey(&mut self, order: Order) -> Result<()> {
        // So that nothing earlier is taken for the outcome of this order.
        if let Err(error) = self.catch_up().await {
            order.refuse(anyhow!("{error:#}"));
            return Err(error);
        }
        match order {
            Order::Prompt(blocks, responder) => {
                self.set_waiting().await;
                match prompt::send(&self.session, &self.editor, &self.status.listing.dir, blocks).await {
                    Ok(sent) => {
                        self.transcript.expect(sent);
                        self.prompts.push(responder);
                        self.await_idle();
                    }
                    Err(error) => respond(responder, Err(error)),
                }
            }
            Order::Mode(mode, responder) => {
                let set = self.choose(Key::Agent.name(), &mode.0).await;
                respond(responder, set.map(|()| SetSessionModeResponse::new()));
            }
            Order::Choose(key, value, responder) => {
                let set = match value.as_value_id() {
                    Some(value) => self.choose(&key.0, &value.0).await,
                    None => Err(invalid(format!("{key} takes a name")).into()),
                };
                let options = self.choices.options(&self.chosen);
                respond(responder, set.map(|()| SetSessionConfigOptionResponse::new(options)));
            }
            Order::Cancel => self.cancel().await,
        }
        self.show_files().await;
        Ok(())
    }

    async fn choose(&mut self, key: &str, value: &str) -> Result<()> {
        let status = self.session.status().await?;
        if self.choices.set(&self.root, &self.session, &status, key, value).await? {
            self.editor.notice(&format!("{value} applies from the next turn"));
        }
        self.catch_up().await?;
        self.show_files().await;
        Ok(())
    }

    async fn cancel(&mut self) {
        if let Err(error) = self.session.ctl("stop").await {
            self.editor.notice(&format!("cannot stop: {error}"));
        }
        self.is_cancelled = !self.prompts.is_empty();
        if self.is_cancelled {
            self.await_idle();
        }
    }

    fn await_idle(&mut self) {
        let dir = self.session.dir.clone();
        let end = if self.editor.is_attended || self.is_cancelled { "reply" } else { "done" };
        // The events say how the turn ended.
        self.idle = async move { drop(dir.read(end).await) }.boxed();
    }

    /// Answers the prompts, after all the updates of their turn.
    async fn settle(&mut self) -> Result<()> {
        self.catch_up().await?;
        self.idle = pending().boxed();
        let ending = self.transcript.take_ending();
        let ending = match self.session.fault().await {
            _ if std::mem::take(&mut self.is_cancelled) => Ok(StopReason::Cancelled),
            Some(fault) => Err(coded(Error::internal_error(), fault)),
            None => match ending {
                Err(error)
                    if !self.transcript.has_requested
                        && auth::lacks_key(&self.backendfs, &self.status).await =>
                {
                    Err(auth::required(error.message))
                }
                ending => ending,
            },
        };
        // The editor erases a prompt that was refused before any call, so the model must not see it again.
        if ending == Ok(StopReason::Refusal)
            && !self.transcript.has_results
            && let Err(error) = self.session.ctl("undo conversation").await
        {
            self.editor.notice(&format!("the refused prompt stays in the context: {error}"));
        }
        self.set_waiting().await;
        self.catch_up().await?;
        self.show_files().await;
        commands::announce(&self.session, &self.editor).await;
        for responder in self.prompts.drain(..) {
            // The first prompt gets all the tokens, so that a sum over the answers counts each once.
            let usage = std::mem::replace(&mut self.usage, no_usage());
            let response = ending.clone().map(|reason| PromptResponse::new(reason).usage(usage));
            respond(responder, response.map_err(anyhow::Error::new));
        }
        Ok(())
    }

    /// The session stays, without the editor's turn and servers. An editor makes one whenever its panel
    /// opens, so one that was never used goes.
    async fn leave(&mut self, is_new: bool) -> Result<()> {
        if !self.prompts.is_empty() {
            self.session.ctl("stop").await?;
            self.is_cancelled = true;
            self.settle().await?;
        } else if !self.editor.is_attended {
            // Jobs go on, but none may wake the model while the program looks at what it has done.
            self.session.ctl("stop").await?;
        }
        self.catch_up().await?;
        if is_new && !self.transcript.is_used {
            return Ok(self.session.ctl("kill").await?);
        }
        self.servers.withdraw(&self.session).await
    }
}

fn no_usage() -> Usage {
    Usage::new(0, 0, 0)
}

/// Adds one request's tokens. The input includes what was cached, which is how Harbor reads it.
fn add_usage(sum: &mut Usage, more: &llm::Usage) {
    let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
    add(&mut sum.input_tokens, more.input);
    add(&mut sum.output_tokens, more.output);
    add(sum.cached_read_tokens.get_or_insert_default(), more.cache_read);
    add(sum.cached_write_tokens.get_or_insert_default(), more.cache_write);
    sum.total_tokens = sum.input_tokens.saturating_add(sum.output_tokens);
}
