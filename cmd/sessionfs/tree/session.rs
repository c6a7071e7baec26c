//! `session/ID/`.

use std::future::ready;
use std::sync::{Arc, LazyLock};

use agent::{Event, Lane};
use async_trait::async_trait;
use ninep::{
    Access, Directory, Error, Files, Flow, Gate, NodeRef, Opened, Qid, Result, Row, Stat, Use, once,
};
use serde_json::json;

use super::follow::{CHAT, JOURNAL, follow};
use super::{ctl, peer, plan, proc};
use crate::rights::{Tie, Who};
use crate::session::Session;
use crate::setup::{self, AgentFile, Wishes};
use crate::turn;

const TAIL: &str = "#!/bin/sh\n# Follows this session's chat, for as long as the session lasts.\nexec cat \"${0%tail}.follow\"\n";

/// A session, and who is looking at it.
pub struct Seat {
    pub session: Arc<Session>,
    pub who: Who,
}

static ROWS: LazyLock<Vec<Row<Seat>>> = LazyLock::new(|| {
    let row = Row::<Seat>::new;
    let key = |key| {
        let set = move |seat: Arc<Seat>, value: String| async move {
            setup::configure(&seat.session, &seat.who, &Wishes::one(key, text::unquote(&value))?).await
        };
        row(key, "that key of cfg")
            .status(move |seat| ready(Ok(line(seat.session.setup().get(key)))))
            .control(set)
    };
    vec![
        row("prompt", "write to start a turn, or to steer one")
            .message(|seat, text| submit(seat, text, Lane::Steer)),
        row("prompt.prev", "the last prompt").status(last_prompt),
        row("fifo.in", "write to add a prompt to the queue")
            .message(|seat, text| submit(seat, text, Lane::Queue)),
        row("enqueue", "the same").message(|seat, text| submit(seat, text, Lane::Queue)),
        row("fifo.out", "read to take the oldest prompt from the queue").stream(|seat| later(dequeue(seat))),
        row("dequeue", "the same").stream(|seat| later(dequeue(seat))),
        row("chat", "the conversation; write to save a transcript")
            .log(|it| it.session.path("chat"))
            .trigger(ctl::save),
        row("offset", "where in chat the last prompt ends")
            .text(|it| line(it.session.summary(|it| it.offset))),
        row("stream", "chat from offset on, as it comes, until idle").stream(stream),
        row("tail", "run it to follow chat").text(|_| TAIL.into()).executable(),
        row(".follow", "").stream(|seat| ready(follow(seat.session.clone(), CHAT, 0, |_| false))),
        row("events", "every event, JSON a line")
            .stream(|seat| ready(follow(seat.session.clone(), JOURNAL, 0, |_| false))),
        row("reply", "waits until idle, then gives the final answer").stream(|seat| later(reply(seat))),
        row("state", "idle, thinking or calling: TOOL").text(|it| line(it.session.lock().state())),
        row("statewait", "waits for the next state").stream(next_state),
        row("cfg", "settings, as key=value").text(cfg).control(configure),
        key("backend"),
        key("model"),
        key("agent"),
        key("cwd"),
        row("ctl", ctl::HELP).control(ctl::run),
        row("diff", "what the last turn that changed files did").status(diff).costly(),
        row("context", "what the model is sent next, JSON a line").status(context).costly(),
        row("systemprompt", "as rendered").status(system_prompt).costly(),
        row("usage", "tokens and requests so far").text(usage),
        row("ctxsz", "the context's size, and the window's").status(context_size).costly(),
        row("cost", "of the last turn, and of the session").text(cost),
        row("models", "the models of its backend").status(models).costly(),
        row("mcp", "the MCP servers and their state").status(mcp).costly(),
        row("env", "the environment of its tools").status(env).costly(),
        row("sandbox", "what its tools may touch").status(sandbox).costly(),
        row("parent", "the session whose agent made this one").text(parent),
        row("plan", "the agent's scratchpad").mount(plan::node),
        row("peer", "touch NAME to link, write to prompt, rm to unlink").mount(peer::node),
        row("proc", "detached commands").mount(proc::node),
    ]
});

#[async_trait]
impl Directory for Seat {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        self.session.name()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, &self.session.key)
    }

    fn allow(&self, file: &str, how: Use) -> Result<()> {
        let Self { session, who } = self;
        if session.lock().killed || !who.sees(session) {
            return Err(Error::not_found(format!("session {}", session.name())));
        }
        match (how, file) {
            (Use::Read, "fifo.out" | "dequeue") => {
                who.require(session, &[Tie::Child], "take from the queue of")
            }
            (Use::See | Use::Read, _) => Ok(()),
            (Use::Write, "prompt" | "fifo.in" | "enqueue") => {
                who.require(session, &[Tie::Child, Tie::Kin], "prompt")?;
                // Only a write can fail where the writer sees it, and the message is taken at the close.
                who.prompt(String::new()).and_then(|_| session.lock().require_room())
            }
            (Use::Write, "chat") => who.require(session, &[], "save a transcript of"),
            (Use::Write, _) => who.require(session, &[Tie::Own, Tie::Child], "control"),
        }
    }

    fn gate(&self) -> Option<&Gate> {
        Some(&self.session.gate)
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        plan::drafts(&self).await
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        plan::draft(&self, name).await
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        plan::create_draft(&self, name, mode, access).await
    }

    async fn remove(self: Arc<Self>) -> Result<()> {
        self.who.require(&self.session, &[Tie::Own, Tie::Child], "kill")?;
        self.session.hub.kill(&self.session).await
    }

    async fn rename(self: Arc<Self>, name: &str) -> Result<()> {
        self.who.require(&self.session, &[Tie::Own, Tie::Child], "rename")?;
        self.session.hub.rename(&self.session, name)
    }
}

fn line(value: impl std::fmt::Display) -> String {
    format!("{value}\n")
}

/// Text that ends in a newline, unless there is none.
fn paragraph(text: &str) -> String {
    if text.is_empty() { String::new() } else { line(text.trim_end_matches('\n')) }
}

/// A file whose text is made when it is read, and not when it is opened.
pub(super) async fn later(text: impl Future<Output = Result<String>> + Send + 'static) -> Result<Flow> {
    Ok(once(text))
}

async fn submit(seat: Arc<Seat>, text: String, lane: Lane) -> Result<()> {
    seat.session.submit(seat.who.prompt(text)?, lane)
}

async fn last_prompt(seat: Arc<Seat>) -> Result<String> {
    let store = &seat.session.lock().store;
    match store.summary.prompt.map(|offset| store.event_at(offset)).transpose()? {
        Some(Event::Prompt(prompt)) => Ok(line(prompt.text)),
        _ => Ok(String::new()),
    }
}

async fn dequeue(seat: Arc<Seat>) -> Result<String> {
    let mut inner = seat.session.lock();
    match inner.oldest(&[Lane::Queue])? {
        Some(prompt) => inner.record(&Event::Dequeued).map(|()| line(prompt.text)),
        None => Ok(String::new()),
    }
}

async fn stream(seat: Arc<Seat>) -> Result<Flow> {
    seat.who.may_await(&seat.session)?;
    follow(seat.session.clone(), CHAT, seat.session.summary(|it| it.offset), |inner| inner.work.is_none())
}

async fn reply(seat: Arc<Seat>) -> Result<String> {
    seat.who.may_await(&seat.session)?;
    Ok(paragraph(&text::plain(&seat.session.reply().await?)))
}

async fn next_state(seat: Arc<Seat>) -> Result<Flow> {
    let next = seat.session.lock().next_state();
    Ok(once(async { Ok(next.await.map(line).unwrap_or_default()) }))
}

fn cfg(seat: &Seat) -> String {
    let state = seat.session.lock().state().to_owned();
    let setup = seat.session.setup();
    let pairs = setup::keys().map(|key| (key, setup.get(key)));
    [("state", &*state)].into_iter().chain(pairs).map(|(key, value)| line(text::pair(key, value))).collect()
}

async fn configure(seat: Arc<Seat>, text: String) -> Result<()> {
    setup::configure(&seat.session, &seat.who, &Wishes::parse(&text)?).await
}

async fn diff(seat: Arc<Seat>) -> Result<String> {
    turn::undo::diff(&seat.session).await
}

async fn context(seat: Arc<Seat>) -> Result<String> {
    let history = seat.session.lock().store.history()?;
    let shown = |message: &llm::Message| {
        let mut shown = json!({"role": message.role, "content": message.content});
        if !message.tool_calls.is_empty() {
            shown["tool_calls"] = json!(message.tool_calls);
        }
        if let Some(id) = &message.tool_call_id {
            shown["tool_call_id"] = json!(id);
        }
        line(shown)
    };
    Ok(history.messages().iter().map(shown).collect())
}

async fn system_prompt(seat: Arc<Seat>) -> Result<String> {
    let agent = AgentFile::load(&seat.session.hub, seat.session.setup().get("agent")).await?;
    Ok(paragraph(&turn::system_prompt(&seat.session, &agent).await?))
}

fn parent(Seat { session, who }: &Seat) -> String {
    let parent = session.parent.as_ref().and_then(|key| session.hub.by_key(key));
    parent.filter(|parent| who.sees(parent)).map(|parent| line(parent.name())).unwrap_or_default()
}

fn usage(seat: &Seat) -> String {
    let total = seat.session.summary(|it| it.total);
    format!("{} in, {} out, {} requests\n", total.input, total.output, total.requests)
}

fn cost(seat: &Seat) -> String {
    seat.session
        .summary(|it| format!("costLast={}\ncostSession={}\n", it.last_turn.price(), it.total.price()))
}

async fn context_size(seat: Arc<Seat>) -> Result<String> {
    let info = setup::model_info(&seat.session.hub, &seat.session.setup()).await;
    let (tokens, last_window) = seat.session.summary(|it| (it.tokens, it.window));
    let window = info.map_or(last_window, |info| info.window);
    Ok(format!("{tokens} / {window} ({}%)\n", tokens.saturating_mul(100).checked_div(window).unwrap_or(0)))
}

async fn models(seat: Arc<Seat>) -> Result<String> {
    seat.session.hub.server("backendfs").ask(".models", seat.session.setup().get("backend").to_owned()).await
}

async fn mcp(seat: Arc<Seat>) -> Result<String> {
    turn::mcp::states(seat.who.agent().unwrap_or(&seat.session), seat.who.agent().is_none()).await
}

async fn survey(session: &Session) -> Result<job::Survey> {
    session.hub.exec(session.setup().get("exec")).survey(&turn::site(session)).await
}

async fn env(seat: Arc<Seat>) -> Result<String> {
    Ok(survey(&seat.session).await?.env.iter().map(|(name, value)| line(format!("{name}={value}"))).collect())
}

async fn sandbox(seat: Arc<Seat>) -> Result<String> {
    Ok(paragraph(&survey(&seat.session).await?.description))
}
