//! What a turn needs from the other servers. It is gathered afresh for each turn, so that edits to an
//! agent, a tool or AGENTS.md take effect.

use std::collections::BTreeMap;

use agent::{Brief, CallKind, Hook};
use futures_util::future::join_all;
use llm::{Call, Choice, ModelInfo, Request};
use ninep::{Error, Files, Result};
use session::Event;
use settings::shipped;
use tool::Header;

use super::mcp::{self, Function};
use super::{ask, subagent, system_prompt};
use crate::agent_file::AgentFile;
use crate::hub::Hub;
use crate::live::Session;
use crate::servers::Servers;

/// The most bytes in the script of a tool that is offered as a function.
const MAX_SCRIPT: usize = 8 << 20;

pub struct Equipment {
    pub brief: Brief,
    pub tools: BTreeMap<String, Tool>,
    pub hooks: BTreeMap<Hook, Vec<String>>,
    /// The events that open a turn.
    pub opening: Vec<Event>,
}

/// What the model may call.
pub enum Tool {
    Script {
        header: Header,
        text: String,
    },
    /// Its script is only a way to reach sessionfs from a shell, which would take a mount and a time limit.
    Subagent(Header),
    /// The same.
    Ask(Header),
    Mcp(Function),
}

impl Tool {
    pub fn check(&self, call: &Call) -> Result<CallKind, String> {
        match self {
            Self::Script { header, .. } | Self::Subagent(header) | Self::Ask(header) => {
                let kind = if header.readonly { CallKind::ReadOnly } else { CallKind::MayWrite };
                header.invocation(&call.arguments).map(|_| kind)
            }
            Self::Mcp(function) => function.check(call),
        }
    }

    fn offer(&self, name: &str) -> llm::Tool {
        let (description, parameters) = match self {
            Self::Script { header, .. } | Self::Subagent(header) | Self::Ask(header) => {
                (&header.description, header.schema())
            }
            Self::Mcp(function) => (&function.description, function.parameters.clone()),
        };
        llm::Tool { name: name.to_owned(), description: description.clone(), parameters }
    }
}

impl Equipment {
    pub async fn gather(hub: &Hub, session: &Session, agent: AgentFile) -> Result<Self> {
        let servers = &hub.servers;
        let setup = session.setup();
        let config = setup.config();
        let (info, system, found) = tokio::join!(
            servers.model_info(&config.choice),
            system_prompt::render(hub, session, &agent),
            join_all(agent.tools.iter().map(|name| find(servers, session, name))),
        );
        let ModelInfo { backend, model, window } = info?;
        let (system, situated) = system?;
        let mut request = Request {
            choice: Choice { backend: backend.clone(), model: model.clone(), window: config.choice.window },
            conversation: session.key.clone(),
            system,
            messages: agent.examples,
            tools: Vec::new(),
            params: config.params.clone(),
        };
        let mut opening = vec![Event::Turn { agent: config.agent.clone(), backend, model, window }];
        opening.extend(situated);
        let mut tools = BTreeMap::new();
        for (name, tool) in found.into_iter().flatten() {
            match tool.and_then(|tool| check_name(&name).map(|()| tool)) {
                Ok(_) if tools.contains_key(&name) => {}
                Ok(tool) => {
                    request.tools.push(tool.offer(&name));
                    tools.insert(name, tool);
                }
                Err(error) => opening.push(Event::notice(format!("{name} is left out: {}", error.cause()))),
            }
        }
        let fresh = session.summary(|it| it.spawned != config.agent);
        Ok(Self { brief: Brief { request, window, fresh }, tools, hooks: agent.hooks, opening })
    }
}

/// What one name in an agent's `tools` stands for. As in `t/`, a script comes before an MCP tool.
async fn find(servers: &Servers, session: &Session, name: &str) -> Vec<(String, Result<Tool>)> {
    let found = match script(servers, name).await {
        Err(error) if name.ends_with("__*") || name.contains("__") && error.errno == libc::ENOENT => {
            match mcp::functions(servers, session, name).await {
                Ok(functions) => {
                    return functions.into_iter().map(|it| (it.name.clone(), Ok(Tool::Mcp(it)))).collect();
                }
                Err(error) => Err(error),
            }
        }
        script => script,
    };
    vec![(name.to_owned(), found)]
}

fn check_name(name: &str) -> Result<()> {
    if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        return Err(Error::invalid("a function's name has up to 64 letters, digits, _ and -"));
    }
    Ok(())
}

async fn script(servers: &Servers, name: &str) -> Result<Tool> {
    check_name(name)?;
    let text = servers.get("toolfs").read_typed(&format!("t/{name}"), MAX_SCRIPT).await?;
    let header =
        Header::parse(&text).map_err(|(line, cause)| Error::invalid(format!("t/{name}:{line}: {cause}")))?;
    Ok(match name {
        subagent::TOOL => Tool::Subagent(header),
        // A tool of this name that the user wrote is the user's.
        ask::TOOL
            if text
                == shipped::TOOLS.get_file(name).and_then(|it| it.contents_utf8()).unwrap_or_default() =>
        {
            Tool::Ask(header)
        }
        _ => Tool::Script { header, text },
    })
}
