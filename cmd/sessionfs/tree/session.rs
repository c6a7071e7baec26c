//! `session/ID/`: the table of its files, and who may use which.

use std::future::ready;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use config::Key;
use futures_util::{StreamExt, TryFutureExt};
use ninep::Use::{Read, Write};
use ninep::{Access, Directory, Draft, Error, Flow, Gate, NodeRef, Opened, Qid, Result, Row, Stat, Use};
use session::{Lane, Log};
use store::order::Order;

use super::about::Note;
use super::contents::{self, later, line};
use super::dir::SessionDir;
use super::follow::follow;
use super::inbox::Inbox;
use super::{about, context, ctl, drafts, peer, proc, result, sources, subagent, turn};
use crate::attendance::Presence;
use crate::live::{PromptDraft, State};
use crate::relation::Relation::{self, Child, Own, Peer};
use crate::runner::{direct, undo};
use crate::sandbox::{self, Owner};
use crate::{grants, lifecycle, resolver, trust, variables};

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
            .status(move |files| ready(Ok(contents::value(&files.dir, key))))
            .control(move |files, value| contents::set_value(files.dir(), key, value))
            .allow(Read, visible)
    };
    vec![
        row("prompt", "write to start a turn, or to steer one")
            .message(|files| files.draft(Lane::Steer))
            .allow(Write, only(&[Child, Peer], "prompt")),
        row("in", "copy files here, images too, to send them with the next prompt")
            .mount(|files| Arc::new(Inbox(files.dir()))),
        row("mention", "write a path, and the sandbox copies that file to in/")
            .control(|files, paths| async move { direct::mention(files.dir.hub(), &files.dir.session, &paths).await })
            .allow(Write, people("act as the user of")),
        row("shell", "write a command and read its output; the model sees both")
            .request(|files, command| async move { direct::shell(files.dir.hub(), &files.dir.session, &command).await })
            .limit(100_000)
            .allow(Write, people("act as the user of")),
                row("enter", "where its commands work, as JSON for ollie enter")
            .status(|files| async move { sandbox::entrance(files.dir.hub(), &files.dir.session).await })
            .unmeasured()
            .allow(Read, people("enter")),
        row("title", "what lists show of it; at first, the start of its first prompt")
            .status(|files| ready(Note::Title.read(&files.dir.session)))
            .message(|files| Note::Title.write(&files.dir))
            .limit(Note::Title.limit())
            .allow(Read, visible),
        row("system", "text that ends its system prompt")
            .status(|files| ready(Note::System.read(&files.dir.session)))
            .message(|files| Note::System.write(&files.dir))
            .limit(Note::System.limit())
            .allow(Write, only(&[Child], "add to the system prompt of")),
        row("prompt.prev", "the last prompt").status(|files| ready(contents::last_prompt(&files.dir))),
        row("fifo.in", "write to add a prompt to the queue")
            .message(|files| files.draft(Lane::Queue))
            .allow(Write, only(&[Child, Peer], "prompt")),
        row("enqueue", "the same")
            .message(|files| files.draft(Lane::Queue))
            .allow(Write, only(&[Child, Peer], "prompt")),
        row("fifo.out", "read to take the oldest prompt from the queue")
            .stream(|files| later(contents::dequeue(files.dir())))
            .allow(Read, only(&[Child], "take from the queue of")),
        row("dequeue", "the same")
            .stream(|files| later(contents::dequeue(files.dir())))
            .allow(Read, only(&[Child], "take from the queue of")),
        row("chat", "the conversation; write to save a transcript")
            .log(|files| files.dir.session.path("chat"))
            .trigger(|files| async move { ctl::save(&files.dir).await.map(drop) })
            .allow(Write, people("save a transcript of")),
        row("offset", "where in chat the last prompt ends")
            .text(|files| line(files.dir.session.summary(|summary| summary.offset)))
            .allow(Read, visible),
        row("stream", "chat from offset on, as it comes, until idle")
            .stream(|files| ready(contents::stream(&files.dir))),
        row("output", "what its commands print, as it comes, until idle")
            .stream(|files| ready(contents::output(&files.dir))),
        row("tail", "run it to follow chat").text(|_| TAIL.into()).executable(),
        row("follow", "all of chat, and then what is added")
            .stream(|files| ready(Ok(follow(files.dir.session.clone(), Log::Chat, 0, |_| false)))),
        row("events", "every event, JSON a line")
            .stream(|files| ready(Ok(follow(files.dir.session.clone(), Log::Journal, 0, |_| false)))),
        row("reply", "waits until idle, then gives the final answer")
            .stream(|files| ready(Ok(contents::reply(files.dir()))))
            .allow(Read, visible),
        row("done", "the same, once no command past its timeout and no detached child is left to wake it")
            .stream(|files| later(contents::done(files.dir())))
            .allow(Read, visible),
        row("fault", "why its journal cannot be written, if it cannot")
            .also(&[".fault"])
            .text(|files| files.dir.session.look(|state| state.fault().map(line)).unwrap_or_default())
            .allow(Read, visible),
        row("state", "idle, thinking or calling: TOOL")
            .text(|files| line(files.dir.session.look(State::activity)))
            .allow(Read, visible),
        row("statewait", "waits for the next state")
            .stream(|files| ready(Ok(contents::next_state(&files.dir))))
            .allow(Read, visible),
        row("status", "what a status line shows, as JSON")
            .status(|files| ready(about::status(&files.dir)))
            .allow(Read, visible),
        row("jobs", "its detached commands that run, and its descendants")
            .status(|files| ready(about::jobs(&files.dir))),
        row("cfg", "settings, as key=value")
            .text(|files| contents::cfg(&files.dir))
            .control(|files, text| contents::set_cfg(files.dir(), text))
            .allow(Read, visible),
        key(Key::Backend),
        key(Key::Model),
        key(Key::Agent),
        key(Key::Cwd),
        row("grants", "extra rights: host NAME[:PORT], port N, read PATH, write PATH, hide PATH; always LINE; drop LINE")
            .status(|files| contents::grants(files.dir())).unmeasured()
            .control(|files, lines| async move { grants::write(&files.dir.caller, &files.dir.session, &lines).await }),
        row("subagent", subagent::HELP)
            .query(|files, query| subagent::delegate(files.dir.caller.clone(), query))
            .allow(Write, only(&[Own], "make a child of")),
        row("ask", "write a grant and a reason, or question TEXT and choices, a line each; read the answer")
            .query(|files, query| contents::ask(files.dir(), query))
            .limit(16 << 10),
        row("attend", "keep it open, and questions wait for your answer")
            .also(&[".attend"])
            .stream(|files| ready(Ok(contents::attend(&files.dir, Presence::Person))))
            .allow(Read, people("answer for")),
        row("unattended", "keep it open, and questions expire unless this session's attend is open")
            .stream(|files| ready(Ok(contents::attend(&files.dir, Presence::Program))))
            .allow(Read, people("answer for")),
        row("ctl", ctl::HELP).control(|files, text| ctl::run(files.dir(), text)).removable(|files| {
            files.dir.note_removal();
            ready(Ok(()))
        }),
        row("diff", "what the last turn that changed files did")
            .status(|files| turn::latest_diff(files.dir()))
            .unmeasured(),
        row("changes", "all that it has done since it began or last merged")
            .status(|files| async move { undo::changes(files.dir.hub(), &files.dir.session).await })
            .unmeasured(),
        row("work", "write to say where its work starts; read the patch since then, as JSON")
            .also(&[".work", ".mark"])
            .stream(|files| {
                later(async move {
                    let report = undo::order_whole(files.dir.hub(), &files.dir.session, Order::Work).await?;
                    serde_json::to_string(&report.work).map_err(Error::failed)
                })
            })
            .trigger(|files| async move {
                undo::order_whole(files.dir.hub(), &files.dir.session, Order::Mark).await.map(drop)
            })
            .allow(Write, people("say where the work starts in")),
        row("rest", "an archive of what that patch leaves out")
            .also(&[".rest"])
            .stream(|files| ready(Ok(rest(files.dir()).try_flatten_stream().boxed())))
            .allow(Read, people("archive the work of")),
        row("archive", "write {} as JSON, read the project as a tar archive, without ignored or hidden files")
            .request(|files, sending| archive(files.dir(), sending))
            .allow(Write, people("archive the project of")),
        row("away", "write exec= and cwd= to work on another machine and keep the workspace, or return to come back")
            .control(|files, text| async move { crate::away::write(&files.dir.caller, &files.dir.session, &text).await })
            .allow(Write, people("move the tools of")),
        row(context::NAME, "what the model is sent next, JSON a line; write to replace it")
            .status(|files| context::read(files.dir()))
            .on_read(|files| context::note_read(&files.dir))
            .costly()
            .message(|files| context::begin(&files.dir))
            .limit(context::LIMIT)
            .allow(Write, |files| context::may_write(&files.dir)),
        row("transcript", "the context as Claude Code's transcripts have it, for hooks")
            .status(|files| context::transcript::read(files.dir()))
            .costly(),
        row("systemprompt", "as rendered").status(|files| contents::system_prompt(files.dir())).unmeasured(),
        row("sources", "the project's files that were loaded or skipped, and why")
            .status(|files| sources::sources(files.dir()))
            .unmeasured(),
        row("trust", "what the project asks to be allowed; write allow or revoke")
            .status(|files| async move {
                trust::listing(files.dir.hub(), &files.dir.session, files.dir.caller.agent.is_none()).await
            })
            .control(|files, text| async move { trust::write(files.dir.hub(), &files.dir.session, &text).await })
            .unmeasured()
            .allow(Write, people("trust the project of")),
        row("command", "the commands and skills; write NAME ARGUMENTS to send one")
            .status(|files| sources::list_commands(files.dir()))
            .control(|files, line| sources::send_command(files.dir(), line))
            .unmeasured()
            .allow(Write, only(&[Child, Peer], "prompt")),
        row("usage", "tokens and requests so far").text(|files| contents::usage(&files.dir)).allow(Read, visible),
        row("ctxsz", "the context's size, and the window's")
            .status(|files| contents::context_size(files.dir()))
            .unmeasured()
            .allow(Read, visible),
        row("cost", "of the last turn, and of the session")
            .text(|files| contents::cost(&files.dir))
            .allow(Read, visible),
        row("models", "the models of its backend").status(|files| contents::models(files.dir())).unmeasured(),
        row("mcp", "the MCP servers and their state").status(|files| contents::mcp(files.dir())).unmeasured(),
        row("mcp.json", "write MCP servers for this session alone; they are kept only in memory")
            .control(
                |files, text| contents::give_servers(files.dir(), text),
            )
            .allow(Write, people("add MCP servers to")),
        row("env", "the environment of its tools").status(|files| contents::env(files.dir())).unmeasured(),
        row("variables", "which of your variables pass, by name; write a JSON object to replace them all")
            .status(|files| async move { variables::listing(files.dir.hub(), &files.dir.session).await })
            .control(|files, text| async move { variables::write(files.dir.hub(), &files.dir.session, &text).await })
            .unmeasured()
            .allow(Write, people("set the variables of")),
        row("sandbox", "what its tools may touch").status(|files| contents::sandbox(files.dir())).unmeasured(),
        row("ports", "each TCP port that its commands listen on, and a URL for it")
            .status(|files| contents::ports(files.dir()))
            .unmeasured(),
        row("parent", "the session whose agent made this one")
            .text(|files| contents::parent(&files.dir))
            .allow(Read, visible),
        row("plan", "the agent's scratchpad").mount(|files| files.drafts().plan()),
        row("peer", "touch NAME to link, write to prompt, rm to unlink").mount(|files| peer::node(files.dir())),
        row("turn", "each turn: prompt, reply, diff, before/ and after/").mount(|files| turn::node(files.dir())),
        row("result", "the output of each tool call, by number").mount(|files| result::node(files.dir())),
        row("proc", "detached commands").mount(|files| proc::node(files.dir())),
    ]
});

/// `.discard`, which does what `discard` does in `ctl`.
static DISCARD: LazyLock<Row<SessionFiles>> = LazyLock::new(|| {
    Row::<SessionFiles>::new("", "").trigger(|files| ctl::run(files.dir(), "discard".into()))
});

async fn rest(dir: SessionDir) -> Result<Flow> {
    undo::whole(dir.hub(), &dir.session).await?.rest().await
}

async fn archive(dir: SessionDir, sending: String) -> Result<Flow> {
    resolver::refresh(dir.hub(), &dir.session).await?.require_rules()?;
    let sandbox = Owner::of(dir.hub(), &dir.session).project(&dir.session.setup());
    sandbox.request_project(job::projectfs::ARCHIVE, &sending).await
}

impl SessionFiles {
    /// Returns the identity of the directory of the session `key`.
    pub fn qid(key: &str) -> Qid {
        Qid::new(Qid::DIR, key)
    }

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
        Self::qid(&self.dir.session.key)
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
