//! `session/ID/`: the table of its files, and who may use which.

use std::future::ready;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use config::Key;
use futures_util::{StreamExt, TryFutureExt};
use ninep::Use::{Read, Write};
use ninep::{Access, Directory, Draft, Error, Flow, Gate, NodeRef, Opened, Qid, Result, Row, Stat, Use};
use session::{Event, Lane, Log};
use store::order::Order;

use super::contents::{self, later, line, paragraph};
use super::dir::SessionDir;
use super::follow::follow;
use super::inbox::Inbox;
use super::{about, ctl, drafts, peer, proc, sources, subagent, turn};
use crate::live::{PromptDraft, State};
use crate::relation::Relation::{self, Child, Own, Peer};
use crate::runner::{direct, system_prompt, undo};
use crate::sandbox::Owner;
use crate::{grants, lifecycle, resolver, trust};

const TAIL: &str = "#!/bin/sh\n# Follows this session's chat, for as long as the session lasts.\nexec cat \"${0%tail}follow\"\n";

pub struct SessionFiles {
    dir: SessionDir,
}

/// Allows whoever sees the session. It is for its answers, its state and its settings.
fn visible(files: &SessionFiles) -> Result<()> {
    files.dir.require_visible()
}

/// Allows people, and agents to whom the session is one of `allowed`.
/// Others are told that they may not do `what`.
fn only(allowed: &'static [Relation], what: &'static str) -> impl Fn(&SessionFiles) -> Result<()> {
    move |files| files.dir.require(allowed, what)
}

fn people(what: &'static str) -> impl Fn(&SessionFiles) -> Result<()> {
    only(&[], what)
}

/// Where a row has no rule, [`SessionDir::allow`] decides.
static ROWS: LazyLock<Vec<Row<SessionFiles>>> = LazyLock::new(|| {
    let row = Row::<SessionFiles>::new;
    let key = |key: Key| {
        row(key.name(), "that key of cfg")
            .status(move |it| ready(Ok(contents::value(&it.dir, key))))
            .control(move |it, value| contents::set_value(it.dir(), key, value))
            .allow(Read, visible)
    };
    vec![
        row("prompt", "write to start a turn, or to steer one")
            .message(|it| it.draft(Lane::Steer))
            .allow(Write, only(&[Child, Peer], "prompt")),
        row("in", "copy files here, images too, to send them with the next prompt")
            .mount(|it| Arc::new(Inbox(it.dir()))),
        row("mention", "write a path, and the sandbox copies that file to in/")
            .control(|it, paths| async move { direct::mention(it.dir.hub(), &it.dir.session, &paths).await })
            .allow(Write, people("act as the user of")),
        row("shell", "write a command and read its output; the model sees both")
            .request(|it, command| async move { direct::shell(it.dir.hub(), &it.dir.session, &command).await })
            .limit(100_000)
            .allow(Write, people("act as the user of")),
        row("title", "what lists show of it; at first, the start of its first prompt")
            .text(|it| it.dir.session.summary(|it| paragraph(&it.title)))
            .message(|it| about::setting(&it.dir, |text| Event::Titled { text }))
            .limit(4096)
            .allow(Read, visible),
        row("system", "text that ends its system prompt")
            .status(|it| ready(system_prompt::addition(&it.dir.session).map(|text| paragraph(&text))))
            .message(|it| about::setting(&it.dir, |text| Event::System { text }))
            .limit(text::MAX_TYPED)
            .allow(Write, only(&[Child], "add to the system prompt of")),
        row("prompt.prev", "the last prompt").status(|it| ready(contents::last_prompt(&it.dir))),
        row("fifo.in", "write to add a prompt to the queue")
            .message(|it| it.draft(Lane::Queue))
            .allow(Write, only(&[Child, Peer], "prompt")),
        row("enqueue", "the same")
            .message(|it| it.draft(Lane::Queue))
            .allow(Write, only(&[Child, Peer], "prompt")),
        row("fifo.out", "read to take the oldest prompt from the queue")
            .stream(|it| later(contents::dequeue(it.dir())))
            .allow(Read, only(&[Child], "take from the queue of")),
        row("dequeue", "the same")
            .stream(|it| later(contents::dequeue(it.dir())))
            .allow(Read, only(&[Child], "take from the queue of")),
        row("chat", "the conversation; write to save a transcript")
            .log(|it| it.dir.session.path("chat"))
            .trigger(|it| async move { ctl::save(&it.dir).await.map(drop) })
            .allow(Write, people("save a transcript of")),
        row("offset", "where in chat the last prompt ends")
            .text(|it| line(it.dir.session.summary(|it| it.offset)))
            .allow(Read, visible),
        row("stream", "chat from offset on, as it comes, until idle")
            .stream(|it| ready(contents::stream(&it.dir))),
        row("output", "what its commands print, as it comes, until idle")
            .stream(|it| ready(contents::output(&it.dir))),
        row("tail", "run it to follow chat").text(|_| TAIL.into()).executable(),
        row("follow", "all of chat, and then what is added")
            .stream(|it| ready(Ok(follow(it.dir.session.clone(), Log::Chat, 0, |_| false)))),
        row("events", "every event, JSON a line")
            .stream(|it| ready(Ok(follow(it.dir.session.clone(), Log::Journal, 0, |_| false)))),
        row("reply", "waits until idle, then gives the final answer")
            .stream(|it| later(contents::reply(it.dir())))
            .allow(Read, visible),
        row("fault", "why its journal cannot be written, if it cannot")
            .also(&[".fault"])
            .text(|it| it.dir.session.look(|state| state.fault().map(line)).unwrap_or_default())
            .allow(Read, visible),
        row("state", "idle, thinking or calling: TOOL")
            .text(|it| line(it.dir.session.look(State::activity)))
            .allow(Read, visible),
        row("statewait", "waits for the next state")
            .stream(|it| ready(Ok(contents::next_state(&it.dir))))
            .allow(Read, visible),
        row("status", "what a status line shows, as JSON")
            .status(|it| ready(about::status(&it.dir)))
            .allow(Read, visible),
        row("jobs", "its detached commands that run, and its descendants")
            .status(|it| ready(about::jobs(&it.dir))),
        row("cfg", "settings, as key=value")
            .text(|it| contents::cfg(&it.dir))
            .control(|it, text| contents::set_cfg(it.dir(), text))
            .allow(Read, visible),
        key(Key::Backend),
        key(Key::Model),
        key(Key::Agent),
        key(Key::Cwd),
        row("grants", "extra rights: host NAME[:PORT], port N, read PATH, write PATH, hide PATH; always LINE; drop LINE")
            .status(|it| contents::grants(it.dir())).unmeasured()
            .control(|it, lines| async move { grants::write(&it.dir.caller, &it.dir.session, &lines).await }),
        row("subagent", subagent::HELP)
            .query(|it, query| subagent::delegate(it.dir.caller.clone(), query))
            .allow(Write, only(&[Own], "make a child of")),
        row("ask", "write a grant and, on the next line, a reason; read the user's answer")
            .query(|it, query| contents::ask(it.dir(), query))
            .limit(16 << 10),
        row("attend", "keep it open, and questions wait for your answer")
            .also(&[".attend"])
            .stream(|it| ready(Ok(contents::attend(&it.dir))))
            .allow(Read, people("answer for")),
        row("ctl", ctl::HELP).control(|it, text| ctl::run(it.dir(), text)).removable(|it| {
            it.dir.note_removal();
            ready(Ok(()))
        }),
        row("diff", "what the last turn that changed files did")
            .status(|it| turn::latest_diff(it.dir()))
            .unmeasured(),
        row("changes", "all that it has done since it began or last merged")
            .status(|it| async move { undo::changes(it.dir.hub(), &it.dir.session).await })
            .unmeasured(),
        row("work", "write to say where its work starts; read the patch since then, as JSON")
            .also(&[".work", ".mark"])
            .stream(|it| {
                later(async move {
                    let report = undo::order_whole(it.dir.hub(), &it.dir.session, Order::Work).await?;
                    serde_json::to_string(&report.work).map_err(Error::failed)
                })
            })
            .trigger(|it| async move {
                undo::order_whole(it.dir.hub(), &it.dir.session, Order::Mark).await.map(drop)
            })
            .allow(Write, people("say where the work starts in")),
        row("rest", "an archive of what that patch leaves out")
            .also(&[".rest"])
            .stream(|it| ready(Ok(rest(it.dir()).try_flatten_stream().boxed())))
            .allow(Read, people("archive the work of")),
        row("archive", "write {} as JSON, read the project as a tar archive, without ignored or hidden files")
            .request(|files, sending| archive(files.dir(), sending))
            .allow(Write, people("archive the project of")),
        row("context", "what the model is sent next, JSON a line")
            .status(|it| contents::context(it.dir()))
            .costly(),
        row("systemprompt", "as rendered").status(|it| contents::system_prompt(it.dir())).unmeasured(),
        row("sources", "the project's files that were loaded or skipped, and why")
            .status(|it| sources::sources(it.dir()))
            .unmeasured(),
        row("trust", "what the project asks to be allowed; write allow or revoke")
            .status(|it| async move { trust::listing(it.dir.hub(), &it.dir.session).await })
            .control(|it, text| async move { trust::write(it.dir.hub(), &it.dir.session, &text).await })
            .unmeasured()
            .allow(Write, people("trust the project of")),
        row("command", "the commands and skills; write NAME ARGUMENTS to send one")
            .status(|it| sources::list_commands(it.dir()))
            .control(|it, line| sources::send_command(it.dir(), line))
            .unmeasured()
            .allow(Write, only(&[Child, Peer], "prompt")),
        row("usage", "tokens and requests so far").text(|it| contents::usage(&it.dir)).allow(Read, visible),
        row("ctxsz", "the context's size, and the window's")
            .status(|it| contents::context_size(it.dir()))
            .unmeasured()
            .allow(Read, visible),
        row("cost", "of the last turn, and of the session")
            .text(|it| contents::cost(&it.dir))
            .allow(Read, visible),
        row("models", "the models of its backend").status(|it| contents::models(it.dir())).unmeasured(),
        row("mcp", "the MCP servers and their state").status(|it| contents::mcp(it.dir())).unmeasured(),
        row("mcp.json", "write MCP servers for this session alone; they are kept only in memory")
            .control(
                |it, text| contents::give_servers(it.dir(), text),
            )
            .allow(Write, people("add MCP servers to")),
        row("env", "the environment of its tools").status(|it| contents::env(it.dir())).unmeasured(),
        row("sandbox", "what its tools may touch").status(|it| contents::sandbox(it.dir())).unmeasured(),
        row("ports", "each TCP port that its commands listen on, and a URL for it")
            .status(|it| contents::ports(it.dir()))
            .unmeasured(),
        row("parent", "the session whose agent made this one")
            .text(|it| contents::parent(&it.dir))
            .allow(Read, visible),
        row("plan", "the agent's scratchpad").mount(|it| it.drafts().plan()),
        row("peer", "touch NAME to link, write to prompt, rm to unlink").mount(|it| peer::node(it.dir())),
        row("turn", "each turn: prompt, reply, diff, before/ and after/").mount(|it| turn::node(it.dir())),
        row("proc", "detached commands").mount(|it| proc::node(it.dir())),
    ]
});

/// `.discard`, which does what `discard` does in `ctl`.
static DISCARD: LazyLock<Row<SessionFiles>> =
    LazyLock::new(|| Row::<SessionFiles>::new("", "").trigger(|it| ctl::run(it.dir(), "discard".into())));

async fn rest(dir: SessionDir) -> Result<Flow> {
    undo::whole(dir.hub(), &dir.session).await?.rest().await
}

async fn archive(dir: SessionDir, sending: String) -> Result<Flow> {
    resolver::refresh(dir.hub(), &dir.session).await?.require_rules()?;
    let sandbox = Owner::of(dir.hub(), &dir.session).project(&dir.session.setup());
    sandbox.request_project(job::projectfs::ARCHIVE, &sending).await
}

impl SessionFiles {
    pub fn new(dir: SessionDir) -> Self {
        Self { dir }
    }

    fn dir(&self) -> SessionDir {
        self.dir.clone()
    }

    fn draft(&self, lane: Lane) -> Result<Box<dyn Draft>> {
        PromptDraft::begin(&self.dir.session, self.dir.caller.prompt()?, lane)
    }

    fn drafts(self: Arc<Self>) -> drafts::Drafts {
        drafts::Drafts { dir: self.dir(), files: self.into_node() }
    }
}

#[async_trait]
impl Directory for SessionFiles {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        self.dir.session.name()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, &self.dir.session.key)
    }

    fn allow(&self, how: Use) -> Result<()> {
        self.dir.allow(how)
    }

    fn modified(&self, _file: &str) -> Option<u32> {
        Some(self.dir.modified())
    }

    fn gate(&self) -> Option<&Gate> {
        Some(&self.dir.session.gate)
    }

    async fn others(self: Arc<Self>) -> Result<Vec<Stat>> {
        self.drafts().list().await
    }

    async fn other(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        if name == ".discard" { Ok(DISCARD.node(self, name)) } else { self.drafts().walk(name).await }
    }

    async fn create(self: Arc<Self>, name: &str, mode: u32, access: Access) -> Result<(NodeRef, Opened)> {
        self.drafts().create(name, mode, access).await
    }

    async fn remove(self: Arc<Self>) -> Result<()> {
        self.dir.require_control("kill")?;
        lifecycle::kill(self.dir.hub(), &self.dir.session).await
    }

    async fn rename(self: Arc<Self>, name: &str) -> Result<()> {
        self.dir.require_control("rename")?;
        self.dir.hub().registry.rename(&self.dir.session, name)
    }

    async fn rename_file(self: Arc<Self>, file: &str, name: &str) -> Result<()> {
        self.drafts().set_aside(file, name).await
    }
}
