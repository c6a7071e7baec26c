//! `systemprompt`, `sources` and `command`: what a person sees and uses of the project's files.

use std::collections::BTreeMap;

use authored::front_matter::{self, Document};
use authored::{command, skill};
use ninep::Result;
use project::{Source, Status};
use session::{Lane, Prompt};

use super::dir::SessionDir;

use crate::resolver::{self, Resolution};
use crate::runner::mcp;
use crate::runner::situation::Situation;
use crate::runner::system_prompt::{self, SystemPrompt};
use crate::views::View;

/// Returns the system prompt that the next turn would have, and what it is made from.
pub async fn system_prompt(
    SessionDir { session, caller }: &SessionDir,
) -> Result<(SystemPrompt, Resolution)> {
    let hub = &caller.hub;
    let (setup, resolution) = resolver::preview(hub, session).await;
    let resolution = resolution?;
    let Resolution { project, outline, agent, .. } = &resolution;
    let window = hub.servers.model_info(&setup.config().choice).await.map_or(u64::MAX, |info| info.window);
    let (view, situation) = (View::of(hub, session).await?, Situation::new(&setup, outline));
    let agent = agent.as_ref().map_err(Clone::clone)?;
    Ok((system_prompt::render(hub, session, &view, agent, project, &situation, window).await?, resolution))
}

pub async fn sources(dir: SessionDir) -> Result<String> {
    let (SystemPrompt { sources: mut all, .. }, Resolution { project, .. }) = system_prompt(&dir).await?;
    let below = dir.session.summary(|summary| summary.instructed.clone());
    all.extend(
        below.iter().map(|dir| Source::new(&dir.to_string_lossy(), Status::Loaded, "the instructions there")),
    );
    all.extend(project.fault.iter().map(|cause| Source::new("the project's rules", Status::Failed, cause)));
    let view = View::of(dir.hub(), &dir.session).await?;
    for mut source in project.sources.clone() {
        let served = source.detail.split([' ', ',']).find_map(|word| project.layer.get_key_value(word));
        if let Some((path, text)) = served.filter(|_| source.status == Status::Loaded)
            && view.read(path, text::MAX_TYPED).await.ok().as_ref() != Some(text)
        {
            source = Source::new(
                &source.name,
                Status::Skipped,
                format!("the view has another {path}, or leaves it out"),
            );
        }
        all.push(source);
    }
    Ok(all.iter().map(Source::line).collect())
}

/// The project's commands, and the skills of the view.
async fn commands(
    SessionDir { session, caller }: &SessionDir,
    only: Option<&str>,
) -> Result<BTreeMap<String, Document>> {
    let project = resolver::preview(&caller.hub, session).await.1?.project;
    let view = View::of(&caller.hub, session).await?;
    let listed = view.list("sk").await.unwrap_or_default();
    let names = listed
        .iter()
        .filter_map(|file| skill::name_of(&file.name))
        .chain(project.skills.keys().map(String::as_str));
    let is_wanted = |name: &str| name != "README" && only.is_none_or(|only| only.eq_ignore_ascii_case(name));
    let mut texts: BTreeMap<_, _> =
        project.commands.clone().into_iter().filter(|command| is_wanted(&command.0)).collect();
    for name in names.filter(|name| is_wanted(name)).collect::<Vec<_>>() {
        if let Ok(text) = view.read(&format!("sk/{name}.md"), text::MAX_TYPED).await {
            texts.insert(name.into(), session::skill::marked(name, &text));
        }
    }
    let parsed = texts.into_iter().filter_map(|(name, text)| Some((name, front_matter::parse(&text).ok()?)));
    Ok(parsed.filter(|(_, document)| document.switch("user-invocable") != Some(false)).collect())
}

pub async fn list_commands(dir: SessionDir) -> Result<String> {
    let line = |(name, document): (String, Document)| {
        format!(
            "{}\t{}\t{}\n",
            text::escaped(&name),
            document.line("argument-hint"),
            document.line("description")
        )
    };
    let written = String::from_iter(commands(&dir, None).await?.into_iter().map(line));
    Ok(written + &mcp::prompts(dir.hub(), &dir.session).await?)
}

/// `NAME ARGUMENTS` sends that command as a prompt.
pub async fn send_command(dir: SessionDir, line: String) -> Result<()> {
    let (name, arguments) = text::first_word(line.trim_start_matches('/'));
    let text = match commands(&dir, Some(name)).await?.pop_first() {
        Some((_, document)) => command::expand(&document.body, &document.list("arguments", ", "), arguments),
        None if let Some(shipped) = settings::shipped::command(name) => {
            command::expand(shipped, &[], arguments)
        }
        None => mcp::prompt(dir.hub(), &dir.session, name, arguments).await?,
    };
    dir.session.submit(Prompt { text, ..dir.caller.prompt()? }, Lane::Steer)
}
