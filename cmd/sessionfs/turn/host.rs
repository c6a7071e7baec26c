//! The world that the agent loop is handed: backendfs for its model, execfs for its tools and hooks.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use agent::{Brief, Event, Halt, Hook, Host, Lane, Product, Prompt, Verdict};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use job::Job;
use llm::{Call, Chunk, Fault, Request};
use ninep::{Error, Files, Result};
use serde_json::Value;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::command::{Finished, Runner, site, view};
use super::{Kit, budget, checkpoint, denial, describe, elevation, halt, subagent};
use crate::procs;
use crate::session::Session;

const TOOL_TIME: u64 = 120;
const LONGEST_TOOL_TIME: u64 = 24 * 3600;
const HOOK_TIME: Duration = Duration::from_secs(60);
/// The most bytes of one result that the model is shown, in a window that has room for them.
const MAX_SHOWN: u64 = 32 << 10;

pub struct Workshop {
    session: Arc<Session>,
    pub kit: Kit,
    runner: Runner,
}

impl Workshop {
    pub fn new(session: Arc<Session>, kit: Kit) -> Self {
        Self { session, kit, runner: Runner::default() }
    }

    pub async fn tidy(self) {
        self.runner.tidy().await;
    }

    /// A byte a token leaves a result about a quarter of the window.
    fn shown(&self) -> usize {
        self.kit.brief.window.clamp(1000, MAX_SHOWN) as usize
    }

    fn job(&self, script: String, args: Vec<String>, stdin: String) -> Job {
        let mut site = site(&self.session);
        site.env.insert("OLLIE_OUTPUT_LIMIT".into(), self.shown().to_string());
        Job { site, script, args, stdin, interactive: false }
    }

    /// The `proc/` directory of a command, as the model can name it.
    fn proc_dir(&self, number: u32) -> Option<String> {
        view(&self.session).map(|_| format!("$OLLIE/session/$OLLIE_SESSION_ID/proc/{number}"))
    }

    /// An elevated command and an MCP server are not held to the session's profile.
    fn may_change_files(&self, call: &Call) -> bool {
        let has_own_rights = call.arguments["elevated"] == true || self.kit.mcp.contains_key(&call.name);
        (self.session.setup().writable || has_own_rights) && self.check(call) == Ok(false)
    }

    async fn call(&self, call: &Call) -> Result<Product> {
        if self.session.setup().has_checkpoints() && self.may_change_files(call) {
            checkpoint::cover(&self.session, &self.runner).await?;
        }
        if self.kit.mcp.contains_key(&call.name) {
            return super::mcp::call(&self.session, call, self.shown()).await;
        }
        let script = self.kit.tools.get(&call.name).ok_or_else(|| Error::not_found(&call.name))?;
        let tool::Invocation { args, stdin } =
            script.header.invocation(&call.arguments).map_err(Error::invalid)?;
        let arguments: Value = serde_json::from_str(&stdin).unwrap_or_default();
        if call.name == subagent::TOOL {
            let [task, agent] = ["prompt", "agent"].map(|name| arguments[name].as_str().unwrap_or_default());
            let answer = subagent::run(&self.session, task, agent).await?;
            return Ok(Product { output: text::abridged(&answer, self.shown()), is_error: false });
        }
        let job = self.job(script.text.clone(), args, stdin);
        let command = arguments["command"]
            .as_str()
            .map_or_else(|| format!("{} {}", call.name, call.arguments), Into::into);
        let detached = arguments["detach"] == true;
        let seconds = arguments["timeout"].as_u64().filter(|seconds| *seconds > 0).unwrap_or(TOOL_TIME);
        let limit =
            Duration::from_secs(if detached { LONGEST_TOOL_TIME } else { seconds.min(LONGEST_TOOL_TIME) });
        let elevated = call.name == "shell" && arguments["elevated"] == true;
        let (job, limit) = match elevated {
            true => elevation::job(&self.session, &command, limit).await?,
            false => (job, limit),
        };
        if detached {
            return self.detach(&command, &job).await;
        }
        Ok(self.present(&command, self.runner.run(&self.session, &job, limit).await?, !elevated))
    }

    async fn detach(&self, command: &str, job: &Job) -> Result<Product> {
        procs::may_detach(&self.session)?;
        let running = self.session.hub.exec(self.session.setup().get("exec")).run(job).await?;
        let number = procs::detach(&self.session, command, running)?;
        let output = match self.proc_dir(number) {
            Some(dir) => format!("running as {dir}: read out, status or wait there, or write kill to ctl"),
            None => format!("running as process {number}"),
        };
        Ok(Product { output, is_error: false })
    }

    fn present(
        &self,
        command: &str,
        Finished { output, code, trouble }: Finished,
        confined: bool,
    ) -> Product {
        let text = String::from_utf8_lossy(&output);
        let mut notes = Vec::new();
        if text.len() > self.shown() {
            notes.push(
                match procs::keep(&self.session, command, &output, code).ok().and_then(|it| self.proc_dir(it))
                {
                    Some(dir) => format!("more of the output is in {dir}/out"),
                    None => "to see more, send the output to a file and read that in parts".into(),
                },
            );
        }
        let is_error = trouble.is_some();
        notes.extend(trouble.or_else(|| text.trim().is_empty().then(|| "no output".into())));
        notes.extend((is_error && confined).then(|| denial::explain(&text, &self.session.setup())).flatten());
        let mut output = text::abridged(&text, self.shown());
        for note in notes {
            output +=
                &format!("{}[{note}]\n", if output.is_empty() || output.ends_with('\n') { "" } else { "\n" });
        }
        Product { output, is_error }
    }
}

impl Host for Workshop {
    fn brief(&self) -> &Brief {
        &self.kit.brief
    }

    fn record(&self, event: &Event) -> Result<(), Halt> {
        self.session.record(event).and_then(|()| budget::charge(&self.session, event)).map_err(halt)
    }

    async fn ask(&self, request: &Request) -> Result<BoxStream<'static, Chunk>, Halt> {
        let ticket = budget::Ticket::take(&self.session)?;
        let query = serde_json::to_vec(request).map_err(Halt::failed)?;
        let answer = self.session.hub.server("backendfs").request("llm", query).await.map_err(halt)?;
        let bytes = StreamReader::new(answer.map_err(|error| io::Error::other(describe(&error))));
        let lost = |cause: String| Chunk::Error(Fault::new(format!("backendfs: {cause}")));
        let chunks = FramedRead::new(bytes, LinesCodec::new()).map(move |line| match line {
            Ok(line) => serde_json::from_str(&line).unwrap_or_else(|error| lost(error.to_string())),
            Err(error) => lost(error.to_string()),
        });
        Ok(chunks
            .inspect(move |_| {
                let _held = &ticket;
            })
            .boxed())
    }

    fn check(&self, call: &Call) -> Result<bool, String> {
        if let Some(function) = self.kit.mcp.get(&call.name) {
            return function.check(call);
        }
        let Some(script) = self.kit.tools.get(&call.name) else {
            let names: Vec<_> =
                self.kit.tools.keys().chain(self.kit.mcp.keys()).map(String::as_str).collect();
            return Err(format!("there is no tool {:?}. The tools are: {}", call.name, names.join(", ")));
        };
        script.header.invocation(&call.arguments).map(|_| script.header.readonly)
    }

    async fn run(&self, call: &Call) -> Product {
        self.call(call).await.unwrap_or_else(|error| Product::error(describe(&error)))
    }

    async fn hook(&self, hook: Hook, mut payload: Value) -> Verdict {
        let Some(commands) = self.kit.hooks.get(&hook) else { return Verdict::default() };
        payload["hook"] = hook.name().into();
        payload["session"] = self.session.name().into();
        payload["cwd"] = self.session.setup().get("cwd").into();
        let (mut said, mut blocks) = (Vec::new(), false);
        for command in commands {
            let job =
                self.job(format!("#!/usr/bin/env bash\n{command}\n"), Vec::new(), format!("{payload}\n"));
            let ran = self.runner.run(&self.session, &job, HOOK_TIME).await;
            let Finished { output, code, trouble } = ran.unwrap_or_else(|error| Finished {
                output: Vec::new(),
                code: procs::KILLED,
                trouble: Some(describe(&error)),
            });
            let output = text::abridged(String::from_utf8_lossy(&output).trim(), self.shown());
            blocks = code == 2;
            match trouble.filter(|_| !blocks) {
                Some(trouble) => {
                    let notice = format!("the {} hook failed ({trouble}) {output}", hook.name());
                    self.session.record(&Event::notice(notice.trim_end())).ok();
                }
                None => said.extend(Some(output).filter(|output| !output.is_empty())),
            }
            if blocks {
                break;
            }
        }
        Verdict { output: said.join("\n"), blocks }
    }

    fn steering(&self) -> Option<Prompt> {
        self.session.lock().oldest(&[Lane::Steer]).ok().flatten()
    }

    fn standing(&self) -> String {
        let session = &self.session;
        let plan = std::fs::read(session.path("desk/plan")).unwrap_or_default();
        let plan = text::abridged(String::from_utf8_lossy(&plan).trim(), self.shown() / 2);
        let running: Vec<_> = session.lock().running.keys().copied().collect();
        let procs = running.into_iter().map(|number| {
            let command = procs::command(session, number).unwrap_or_default();
            format!("proc/{number}: {}", text::escaped(&text::abridged(&command, 200)))
        });
        let family = session.hub.family(session);
        let children =
            family[1..].iter().map(|child| format!("{}: {}", child.name(), child.lock().state().to_owned()));
        let parts = [
            ("your plan", plan),
            ("your running processes", procs.collect::<Vec<_>>().join("\n")),
            ("your child sessions", children.collect::<Vec<_>>().join("\n")),
        ];
        let parts = parts
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(title, text)| format!("[{title}]\n{text}"));
        parts.collect::<Vec<_>>().join("\n\n")
    }
}
