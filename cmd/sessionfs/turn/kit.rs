//! What a turn needs from the other servers. It is gathered afresh for each turn, so that edits to an
//! agent, a tool or AGENTS.md take effect, and from nothing that varies, so that provider caches hit.

use std::collections::BTreeMap;

use agent::{Brief, Event, Hook, Setup};
use futures_util::future::{join_all, try_join_all};
use llm::{Choice, Params, Request, Tool};
use ninep::{Error, Files, Result};
use tool::Header;

use super::command::{site, view};
use super::mcp::{self, Function};
use crate::session::Session;
use crate::setup::{self, AgentFile};

const MOUNT_PATH: &str = "{{.OllieMountPath}}";
const SKILLS: &str = "Skills. Before a task that one of them fits, read $OLLIE/sk/NAME.md. The files that it \
    names are in $OLLIE/sk/NAME/.";

pub struct Kit {
    pub brief: Brief,
    pub tools: BTreeMap<String, Script>,
    pub mcp: BTreeMap<String, Function>,
    pub hooks: BTreeMap<Hook, Vec<String>>,
    /// The events that open a turn.
    pub opening: Vec<Event>,
}

pub struct Script {
    pub header: Header,
    pub text: String,
}

/// What one name in an agent's `tools` stands for.
enum Offer {
    Script(Script),
    Mcp(Vec<Function>),
}

impl Kit {
    pub async fn gather(session: &Session) -> Result<Self> {
        let setup = session.setup();
        let agent = AgentFile::load(&session.hub, setup.get("agent")).await?;
        let scripts = join_all(agent.tools.iter().map(|name| offer(session, name)));
        let (info, system, scripts) =
            tokio::join!(setup::model_info(&session.hub, &setup), system_prompt(session, &agent), scripts);
        let (llm::ModelInfo { backend, model, window }, system) = (info?, system?);

        let choice =
            Choice { backend: backend.clone(), model: model.clone(), window: setup.number("contextWindow") };
        let mut opening = vec![Event::Turn { agent: setup.get("agent").into(), backend, model, window }];
        let (mut tools, mut mcp, mut offered) = (BTreeMap::new(), BTreeMap::new(), Vec::<Tool>::new());
        for (name, script) in agent.tools.into_iter().zip(scripts) {
            match script {
                Ok(_) if offered.iter().any(|tool| tool.name == name) => {}
                Ok(Offer::Mcp(functions)) => {
                    for function in functions {
                        let (name, description) = (function.name.clone(), function.description.clone());
                        if let Err(error) = check_name(&name) {
                            opening.push(left_out(&name, &error));
                        } else if offered.iter().all(|tool| tool.name != name) {
                            offered.push(Tool {
                                name: name.clone(),
                                description,
                                parameters: function.parameters.clone(),
                            });
                            mcp.insert(name, function);
                        }
                    }
                }
                Ok(Offer::Script(script)) => {
                    let (description, parameters) =
                        (script.header.description.clone(), script.header.schema());
                    offered.push(Tool { name: name.clone(), description, parameters });
                    tools.insert(name, script);
                }
                Err(error) => opening.push(left_out(&name, &error)),
            }
        }
        let (conversation, messages, params) = (session.key.clone(), agent.examples, params(&setup));
        let request = Request { choice, conversation, system, messages, tools: offered, params };
        let fresh = session.summary(|it| it.spawned != setup.get("agent"));
        Ok(Self { brief: Brief { request, window, fresh }, tools, mcp, hooks: agent.hooks, opening })
    }
}

fn params(setup: &Setup) -> Params {
    Params {
        max_tokens: setup.number("maxTokens"),
        temperature: setup.number("temperature"),
        top_p: setup.number("topP"),
        frequency_penalty: setup.number("frequencyPenalty"),
        presence_penalty: setup.number("presencePenalty"),
        reasoning_effort: setup.cfg.get("reasoningEffort").cloned(),
    }
}

fn left_out(name: &str, error: &Error) -> Event {
    Event::notice(format!("{name} is left out: {}", super::describe(error)))
}

/// As in `t/`, a script comes before an MCP tool of the same name.
async fn offer(session: &Session, name: &str) -> Result<Offer> {
    match script(session, name).await {
        Err(error) if name.ends_with("__*") || name.contains("__") && error.errno == libc::ENOENT => {
            mcp::functions(session, name).await.map(Offer::Mcp)
        }
        script => script.map(Offer::Script),
    }
}

fn check_name(name: &str) -> Result<()> {
    if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        return Err(Error::invalid("a function's name has up to 64 letters, digits, _ and -"));
    }
    Ok(())
}

async fn script(session: &Session, name: &str) -> Result<Script> {
    check_name(name)?;
    let text = text::typed(session.hub.server("toolfs").read(&format!("t/{name}")).await?.as_bytes());
    let header =
        Header::parse(&text).map_err(|(line, cause)| Error::invalid(format!("t/{name}:{line}: {cause}")))?;
    Ok(Script { header, text })
}

pub async fn system_prompt(session: &Session, agent: &AgentFile) -> Result<String> {
    let (hub, setup, view) = (&session.hub, session.setup(), view(session));
    let (exec, site) = (hub.exec(setup.get("exec")), site(session));
    let templates = try_join_all(agent.prompt.iter().map(|part| template(session, part)));
    let skills = hub.server("skillfs");
    let (templates, project, skills) =
        tokio::join!(templates, exec.read(&site, "AGENTS.md"), skills.read("sk/idx"));

    let template = templates?.join("\n\n");
    // With no mount, what a paragraph says about it would be a false promise.
    let paragraphs = template.split("\n\n").filter(|it| view.is_some() || !it.contains(MOUNT_PATH));
    let paragraphs = paragraphs
        .map(|it| if it.contains(MOUNT_PATH) { crate::views::truthful(it, &setup.view) } else { it.into() });
    // A missing server or a broken sandbox costs only its own part. The first tool call explains the latter.
    let skills = skills.ok().filter(|_| view.is_some() && !setup.view.lacks("sk")).unwrap_or_default();
    let own = paragraphs.collect::<Vec<_>>().join("\n\n").replace(MOUNT_PATH, &view.unwrap_or_default());
    let mut parts =
        vec![own.replace("{{.SessionID}}", &session.name()).replace("{{.CWD}}", setup.get("cwd"))];
    if !skills.trim().is_empty() {
        let lines = skills.replace("\ndescription:", ":").replace("\n\n", "\n");
        let lines: Vec<_> = lines.lines().map(|line| line.replacen("## ", "- ", 1)).collect();
        parts.push(format!("{SKILLS}\n{}", lines.join("\n")));
    }
    let project = text::typed(project.unwrap_or_default().as_bytes());
    if !project.trim().is_empty() {
        parts.push(format!("The project's AGENTS.md:\n\n{}", project.trim()));
    }
    Ok(parts.join("\n\n"))
}

/// One word that ends in `.md` names a template. Anything else is the text itself.
async fn template(session: &Session, part: &str) -> Result<String> {
    if !part.ends_with(".md") || part.contains(char::is_whitespace) {
        return Ok(part.to_owned());
    }
    let path = format!("p/{}", part.trim_start_matches("p/"));
    let text =
        session.hub.server("dirfs").read(&path).await.map_err(|error| Error::new(error.errno, &path))?;
    Ok(text::typed(text.as_bytes()).trim().to_owned())
}
