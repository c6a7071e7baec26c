//! What a turn needs from the other servers. Each turn checks for changes, so that edits to an agent, a
//! tool or AGENTS.md take effect.

use std::sync::Arc;

use agent::Brief;
use authored::AgentFile;
use llm::{Choice, ModelInfo, Request};
use ninep::Result;
use project::{Project, Source};
use session::Event;

use super::functions::Functions;
use super::situation::Situation;
use super::system_prompt;
use crate::cache::Snapshot;
use crate::hub::Hub;
use crate::live::Session;
use crate::resolver::Resolution;
use crate::views::View;

pub struct TurnInputs {
    pub agent: AgentFile,
    agent_files: Option<Arc<Snapshot>>,
    /// The project as the turn found it.
    pub project: Arc<Project>,
    pub situation: Situation,
}

/// The inputs that depend on the model, and so are gathered again when that changes.
#[derive(Clone)]
pub struct ModelInputs {
    /// The choice in `cfg` when these were gathered. A fallback stands in for it.
    pub chosen: Choice,
    pub is_fallback: bool,
    pub brief: Arc<Brief>,
    pub tools: Arc<Functions>,
}

impl TurnInputs {
    /// Also returns the events that open a turn.
    pub async fn gather(
        hub: &Hub,
        session: &Session,
        agent: AgentFile,
        resolution: Resolution,
    ) -> Result<(Self, ModelInputs, Vec<Event>)> {
        let setup = session.setup();
        let config = setup.config();
        let notices = resolution.notices(hub, &setup);
        let Resolution { project, outline, agent_files, .. } = resolution;
        let situation = Situation::new(&setup, &outline);
        let inputs = Self { agent, agent_files: agent_files.ok(), project, situation };
        let (of_model, events) = inputs.of_model(hub, session, &config.choice).await?;
        let Choice { backend, model, .. } = of_model.brief.request.choice.clone();
        let window = of_model.brief.window;
        let mut opening = vec![Event::Turn { agent: config.agent.clone(), backend, model, window }];
        opening.extend(events);
        opening.extend(notices.into_iter().map(Event::notice_once));
        let ignored = |field| format!("ollie ignores the field {field} of the agent {}", config.agent);
        // Those of a project's agents are among its sources.
        if !inputs.project.agents.contains_key(&config.agent) {
            opening.extend(inputs.agent.unknown_fields.iter().map(ignored).map(Event::notice_once));
        }
        Ok((inputs, of_model, opening))
    }

    /// Also returns the events that must be recorded before that model's first request.
    pub async fn of_model(
        &self,
        hub: &Hub,
        session: &Session,
        choice: &Choice,
    ) -> Result<(ModelInputs, Vec<Event>)> {
        let Self { agent, agent_files, project, situation } = self;
        let setup = session.setup();
        let config = setup.config();
        let (ModelInfo { backend, model, window, guessed, warning }, view) =
            tokio::try_join!(hub.servers.model_info(choice), View::of(hub, session))?;
        let (system, tools) = tokio::join!(
            system_prompt::render(hub, session, &view, agent, project, situation, window),
            Functions::gather(hub, session, &view, agent, project, agent_files.as_deref(), &model),
        );
        let system_prompt::SystemPrompt { text: system, shared_bytes, opening, situated, sources } = system?;
        let guess = format!(
            "{backend} does not say how large the window of {model} is, so {window} tokens is a guess{}",
            text::advice::set("contextWindow")
        );
        let notices = warning
            .into_iter()
            .chain(guessed.then_some(guess))
            .chain(Source::notices(&Vec::from_iter(sources.iter().chain(&project.sources))))
            .chain(tools.notices.iter().cloned());
        let events = situated.into_iter().chain(notices.map(Event::notice_once)).collect();
        // Chat templates put the tools after the system prompt, so what varies by itself goes in a message.
        let first = (!opening.is_empty()).then(|| llm::Message::user(opening));
        let request = Request {
            choice: Choice { backend, model, window: choice.window },
            conversation: session.key.clone(),
            system,
            shared_bytes: Some(shared_bytes),
            messages: first.into_iter().chain(agent.examples.iter().cloned()).collect(),
            tools: tools.offered.clone(),
            params: config.params.clone(),
            ..Request::default()
        };
        let fresh = session.summary(|summary| summary.spawned != config.agent);
        let brief = Arc::new(Brief { request, window, fresh });
        Ok((ModelInputs { chosen: choice.clone(), is_fallback: false, brief, tools: tools.into() }, events))
    }
}
