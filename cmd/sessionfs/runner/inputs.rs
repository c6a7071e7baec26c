//! What a turn needs from the other servers. Each turn checks for changes, so that edits to an agent, a
//! tool or AGENTS.md take effect.

use std::collections::BTreeMap;
use std::sync::Arc;

use agent::{Brief, CallKind};
use authored::{AgentFile, PROJECT_TOOLS};

use futures_util::future::join_all;
use hook::Hooks;
use llm::{Call, Choice, ModelInfo, Request};
use ninep::{Error, Result};
use session::Event;
use settings::shipped;
use tool::Header;

use super::mcp::{self, Function};
use super::situation::Situation;
use super::{ask, subagent, system_prompt};
use crate::agents;
use crate::cache::Snapshot;
use crate::hub::Hub;
use crate::live::Session;
use crate::resolver::Resolution;
use crate::views::View;
use project::{Project, Source};

/// The most bytes in the script of a tool that is offered as a function.
const MAX_SCRIPT: usize = 8 << 20;

pub struct TurnInputs {
    pub brief: Brief,
    pub tools: BTreeMap<String, Tool>,
    pub hooks: Hooks,
    /// The project as the turn found it.
    pub project: Arc<Project>,
    /// The events that open a turn.
    pub opening: Vec<Event>,
    pub situation: Situation,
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
            Self::Subagent(header) => header.invocation(&call.arguments).map(|_| CallKind::Delegate),
            Self::Script { header, .. } | Self::Ask(header) => {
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

impl TurnInputs {
    pub async fn gather(
        hub: &Hub,
        session: &Session,
        agent: AgentFile,
        resolution: Resolution,
    ) -> Result<Self> {
        let setup = session.setup();
        let config = setup.config();
        let notices = resolution.notices(hub, &setup);
        let Resolution { project, survey, agent_files, .. } = resolution;
        let situation = Situation::new(&setup, &survey);
        let (ModelInfo { backend, model, window, guessed, warning }, view) =
            tokio::try_join!(hub.servers.model_info(&config.choice), View::of(hub, session))?;
        let mut names = agent.tools.clone();
        if names.extract_if(.., |name| name == PROJECT_TOOLS).count() > 0 {
            names.extend(project.layer.keys().filter_map(|path| path.strip_prefix("t/")).map(String::from));
            names.extend(session.offered_servers.lock().iter().map(|server| format!("{server}__*")));
        }
        let (system, found) = tokio::join!(
            system_prompt::render(hub, session, &view, &agent, &project, &situation, window),
            join_all(names.iter().map(|name| find(hub, session, &view, name))),
        );
        let system_prompt::SystemPrompt { text: system, situated, sources } = system?;
        let mut request = Request {
            choice: Choice { backend: backend.clone(), model: model.clone(), window: config.choice.window },
            conversation: session.key.clone(),
            system,
            messages: agent.examples,
            tools: Vec::new(),
            params: config.params.clone(),
            ..Request::default()
        };
        let guess = format!(
            "{backend} does not say how large the window of {model} is, so {window} tokens is a guess; set contextWindow"
        );
        let mut opening = vec![Event::Turn { agent: config.agent.clone(), backend, model, window }];
        opening.extend(situated);
        opening.extend(
            warning.into_iter().chain(guessed.then_some(guess)).chain(notices).map(Event::notice_once),
        );
        opening.extend(
            Source::notices(&Vec::from_iter(sources.iter().chain(&project.sources)))
                .into_iter()
                .map(Event::notice_once),
        );
        let ignored = |field| format!("ollie ignores the field {field} of the agent {}", config.agent);
        opening.extend(agent.unknown_fields.iter().map(ignored).map(Event::notice_once));
        let mut tools = BTreeMap::new();
        let restrictions = setup.rights.restrictions();
        for (name, tool) in found.into_iter().flatten().filter(|(name, _)| !restrictions.denies(name)) {
            match tool.and_then(|tool| check_name(&name).map(|()| tool)) {
                Ok(_) if tools.contains_key(&name) => {}
                Ok(mut tool) => {
                    if let Tool::Subagent(header) = &mut tool {
                        header.description += &agent_list(agent_files.as_deref().ok(), &project).await;
                    }
                    request.tools.push(tool.offer(&name));
                    tools.insert(name, tool);
                }
                Err(error) => opening.push(Event::notice(format!("{name} is left out: {}", error.cause()))),
            }
        }
        let fresh = session.summary(|summary| summary.spawned != config.agent);
        Ok(Self {
            brief: Brief { request, window, fresh },
            tools,
            hooks: agent.hooks,
            project,
            opening,
            situation,
        })
    }
}

/// What one name in an agent's `tools` stands for. As in `t/`, a script comes before an MCP tool.
async fn find(hub: &Hub, session: &Session, view: &View<'_>, name: &str) -> Vec<(String, Result<Tool>)> {
    let found = script(view, name).await;
    let is_mcp = match &found {
        _ if !name.contains("__") => false,
        Ok(Tool::Script { text, .. }) => mcp::is_own_script(&hub.servers, session, name, text).await,
        found => name.ends_with("__*") || found.as_ref().is_err_and(|error| error.errno == libc::ENOENT),
    };
    if is_mcp {
        return match mcp::functions(&hub.servers, session, name).await {
            Ok(functions) => functions
                .into_iter()
                .map(|function| (function.name.clone(), Ok(Tool::Mcp(function))))
                .collect(),
            Err(error) => vec![(name.to_owned(), Err(error))],
        };
    }
    vec![(name.to_owned(), found)]
}

/// The agents that say what they are for.
async fn agent_list(own: Option<&Snapshot>, project: &Project) -> String {
    let own = agents::survey(own).await;
    let own = own.iter().filter_map(|(name, agent)| Some((name, &agent.as_ref().ok()?.description)));
    let all = own.chain(project.agents.iter().map(|(name, agent)| (name, &agent.description)));
    let line = |(name, description): (&String, &String)| {
        (!description.is_empty()).then(|| format!("\n- {name}: {description:.1024}"))
    };
    let lines: String = all.filter_map(line).collect();
    if lines.is_empty() { lines } else { format!(" Agents:{lines}") }
}

fn check_name(name: &str) -> Result<()> {
    if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        return Err(Error::invalid("a function's name has up to 64 letters, digits, _ and -"));
    }
    Ok(())
}

async fn script(view: &View<'_>, name: &str) -> Result<Tool> {
    check_name(name)?;
    let text = view.read(&format!("t/{name}"), MAX_SCRIPT).await?;
    let header =
        Header::parse(&text).map_err(|(line, cause)| Error::invalid(format!("t/{name}:{line}: {cause}")))?;
    Ok(match name {
        subagent::TOOL => Tool::Subagent(header),
        // A tool of this name that the user wrote is the user's.
        ask::TOOL
            if text
                == shipped::TOOLS
                    .get_file(name)
                    .and_then(|file| file.contents_utf8())
                    .unwrap_or_default() =>
        {
            Tool::Ask(header)
        }
        _ => Tool::Script { header, text },
    })
}
