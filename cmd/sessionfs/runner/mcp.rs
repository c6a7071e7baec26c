//! The tools, instructions and prompts of MCP servers, for one session. They go straight to mcpfs, so they need no mount.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use agent::{CallKind, ToolResult};
use authored::AgentFile;
use base64::prelude::{BASE64_STANDARD, Engine};
use config::Exec;
use job::Grant;
use job::mcp::{Briefing, Limits};
use job::projectfs::{MASKS, Masks};
use llm::Call;
use ninep::{Error, Files, NodeRef, Result};
use project::{Source, Status};
use serde::Deserialize;
use serde_json::Value;

use super::approval;
use crate::hub::Hub;
use crate::images::Images;
use crate::live::Session;
use crate::servers::Servers;
use crate::{sandbox, views};

/// The most bytes of one server's instructions that a model is given.
const MAX_INSTRUCTIONS: usize = 8 << 10;

#[derive(Deserialize)]
pub struct Function {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub readonly: bool,
}

/// mcpfs as this session's agent finds it.
fn root(servers: &Servers, session: &Session) -> NodeRef {
    servers.mcpfs_as(&views::principal(session))
}

/// Returns what the server of `tool` may not do for the session, or fails if the session may not call it at all.
/// Servers run on this machine, so they cannot reach a project that is on another.
pub async fn limits(hub: &Hub, session: &Session, tool: &str) -> Result<Limits> {
    let setup = session.setup();
    if setup.rights.denies(tool) {
        return Err(Error::denied("a rule or disallowedTools denies this session the tool"));
    }
    if setup.config().exec != Exec::Local {
        return Ok(Limits::default());
    }
    let sandbox = sandbox::of_commands(hub, session);
    let survey = sandbox.survey().await?;
    let mut dirs = vec![setup.bound.root().to_owned(), setup.project().to_owned()];
    dirs.dedup();
    dirs.extend(setup.bound.git.iter().cloned());
    let original = setup.copied_from.first().cloned();
    let mut limits = Limits { dirs, original, is_readonly: !survey.outline.writable, ..Limits::default() };
    // Where the session's own commands can read a hidden file, a person has accepted that.
    if let Some(reach) = survey.reach.filter(|reach| reach.is_full && !reach.hidden.is_empty()) {
        limits.hides = reach.hidden.into_iter().map(Grant::Hide).collect();
        limits.hides.extend(setup.rights.granted().into_iter().filter(|grant| *grant == Grant::WeakHide));
        let masks = sandbox.read_project(MASKS).await?;
        limits.hidden_files = service::blocking(move || Ok(fingerprint(&masks))).await?;
    }
    Ok(limits)
}

/// Returns a number that changes when a hidden file is added or replaced.
fn fingerprint(Masks { masked, covered }: &Masks) -> u64 {
    let mut hasher = DefaultHasher::new();
    for path in masked.iter().chain(covered.iter().map(|(pack, _)| pack)) {
        let identity = path.symlink_metadata().ok().map(|found| (found.ino(), found.created().ok()));
        (path, identity).hash(&mut hasher);
    }
    hasher.finish()
}

/// The session's `mcp`.
pub async fn states(servers: &Servers, session: &Session, is_person: bool) -> Result<String> {
    let own = root(servers, session).read("mcp").await?;
    if !is_person {
        return Ok(own);
    }
    // A person is also shown what the agent could be given.
    let all = servers.get("mcpfs").read("mcp").await?;
    let name = |line| text::first_word(line).0;
    let others = all.lines().filter(|line| !own.lines().any(|mine| name(mine) == name(line)));
    Ok(format!(
        "{own}{}",
        others
            .map(|line| format!("{line}\tnot named by this agent; grant mcp {} to use it\n", name(line)))
            .collect::<String>()
    ))
}

/// Whether `text` is only the script by which a shell calls the tool `name` of mcpfs.
pub async fn is_own_script(servers: &Servers, session: &Session, name: &str, text: &str) -> bool {
    // Its header grows once the server has listed its tools.
    let own = root(servers, session).read(&format!("t/{name}")).await;
    own.is_ok_and(|own| own.lines().rev().take(8).eq(text.lines().rev().take(8)))
}

/// Asks mcpfs something on which a turn or a listing waits.
async fn query(servers: &Servers, session: &Session, file: &str, query: String) -> Result<String> {
    let answer = tokio::time::timeout(views::PATIENCE, root(servers, session).ask(file, query)).await;
    answer.map_err(|_| Error::failed("mcpfs does not answer"))?
}

/// Tells whether the session has any server. One that has none costs no request.
async fn has_servers(session: &Session, view: &views::View<'_>) -> bool {
    let has_any = !session.offered_servers.lock().is_empty() || !session.setup().rights.mcp.is_empty();
    has_any && view.has_mcp().await
}

/// Returns a paragraph of the system prompt for each server that needs one, and what has no effect in their entries.
pub async fn briefing(
    servers: &Servers,
    session: &Session,
    view: &views::View<'_>,
    agent: &AgentFile,
) -> (Vec<String>, Vec<Source>) {
    if !has_servers(session, view).await {
        return Default::default();
    }
    let mut awaited = session.offered_servers.lock().clone();
    awaited.extend(agent.tools.iter().filter_map(|tool| Some(tool.split_once("__")?.0.to_owned())));
    let answer = query(servers, session, "mcp.briefings", awaited.join(" ") + "\n").await;
    let briefings: Vec<Briefing> = match answer.and_then(|answer| job::json::parse(&answer)) {
        Ok(briefings) => briefings,
        Err(error) => {
            return (
                Vec::new(),
                vec![Source::new("the MCP servers' instructions", Status::Failed, error.cause())],
            );
        }
    };
    let rights = &session.setup().rights;
    let (mut paragraphs, mut sources) = (Vec::new(), Vec::new());
    for Briefing { name, instructions, has_resources, caveat } in briefings {
        sources.extend(
            caveat.map(|caveat| Source::new(&format!("the MCP server {name}"), Status::Failed, caveat)),
        );
        if rights.denies(&format!("{name}__")) {
            continue;
        }
        if !instructions.is_empty() {
            let instructions = text::abridged(&instructions, MAX_INSTRUCTIONS);
            paragraphs
                .push(format!("The MCP server {name}, whose tools are {name}__*, says:\n{instructions}"));
        }
        if has_resources && view.has("t") {
            paragraphs.push(format!(
                "The resources of the MCP server {name} are files in $OLLIE/t/mcp.resources/{name}, which idx there \
                 lists. For any other URI: exec 3<>THAT_DIRECTORY/read; echo URI >&3; cat <&3"
            ));
        }
    }
    (paragraphs, sources)
}

/// Returns a line of the session's `command` for each prompt of its servers.
pub async fn prompts(hub: &Hub, session: &Session) -> Result<String> {
    if !has_servers(session, &views::View::of(hub, session).await?).await {
        return Ok(String::new());
    }
    // If mcpfs is down the other commands are still listed, and a turn names the fault.
    let listed = tokio::time::timeout(views::PATIENCE, root(&hub.servers, session).read("mcp.prompts")).await;
    Ok(listed.ok().and_then(Result::ok).unwrap_or_default())
}

/// Returns the text of the prompt `SERVER__PROMPT`, which Claude Code calls `mcp__SERVER__PROMPT`.
pub async fn prompt(hub: &Hub, session: &Session, name: &str, arguments: &str) -> Result<String> {
    if !name.contains("__") || !has_servers(session, &views::View::of(hub, session).await?).await {
        return Err(Error::unknown(format!("there is no command {:?}", text::abridged(name, 80))));
    }
    let name = name.strip_prefix("mcp__").filter(|rest| rest.contains("__")).unwrap_or(name);
    root(&hub.servers, session).ask("mcp.prompt", format!("{name} {arguments}")).await
}

/// Has a person approve one call, which its server's entry asks for. `call` is the tool's name and its arguments.
pub async fn confirm(hub: &Arc<Hub>, session: &Arc<Session>, call: &str) -> Result<()> {
    let (name, arguments) = text::first_word(call);
    let call = Call { id: String::new(), name: name.into(), arguments: job::json::parse(arguments)? };
    approval::require(hub, session, &call, "its server's entry wants each call approved").await
}

/// The tool `name`, or for `SERVER__*` all of that server's.
pub async fn functions(servers: &Servers, session: &Session, name: &str) -> Result<Vec<Function>> {
    let answer = query(servers, session, "mcp.functions", name.to_owned()).await?;
    serde_json::from_str(&answer).map_err(|error| Error::failed(format!("mcpfs's mcp.functions: {error}")))
}

impl Function {
    /// The server checks the rest of its schema.
    pub fn check(&self, call: &Call) -> Result<CallKind, String> {
        let kind = if self.readonly { CallKind::ReadOnly } else { CallKind::MayWrite };
        call.arguments.is_object().then_some(kind).ok_or("the arguments must be a JSON object".into())
    }
}

/// What `mcp.result` gives.
#[derive(Deserialize)]
struct Answer {
    is_error: bool,
    text: String,
    /// In base64.
    images: Vec<String>,
}

/// `shown` is the most bytes that the model is given.
pub async fn call(servers: &Servers, session: &Session, call: &Call, shown: usize) -> Result<ToolResult> {
    let answer =
        root(servers, session).ask("mcp.result", format!("{}\n{}", call.name, call.arguments)).await?;
    let store = Images::of(session);
    service::blocking(move || {
        let Answer { is_error, text, images } = service::parse_json(&answer)?;
        let output = text::abridged(if text.is_empty() { "[no output]" } else { &text }, shown);
        let mut result = ToolResult {
            output: format!("{}\n", output.trim_end_matches('\n')),
            is_error,
            images: Vec::new(),
        };
        for data in images {
            match BASE64_STANDARD.decode(data).map_err(Error::invalid).and_then(|bytes| store.store(&bytes)) {
                Ok(image) => result.images.push(image),
                Err(error) => result.output += &format!("[an image is left out: {}]\n", error.cause()),
            }
        }
        Ok(result)
    })
    .await
}
