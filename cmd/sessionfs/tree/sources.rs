//! `sources`, `trust` and `command`: a person's side of what the project brings.

use std::collections::BTreeMap;

use authored::front_matter::{self, Document};
use authored::{command, skill};
use ninep::{Error, Result};
use session::{Lane, Prompt};

use super::dir::SessionDir;
use crate::project::{Source, Status, trust};
use crate::runner::situation::Situation;
use crate::runner::system_prompt::{self, SystemPrompt};
use crate::views::View;
use crate::{brought, grants};

/// As the next turn would have it.
pub async fn system_prompt(SessionDir { session, caller }: &SessionDir) -> Result<SystemPrompt> {
    let hub = &caller.hub;
    let (agent, _) = brought::agent(hub, session).await?;
    let window =
        hub.servers.model_info(&session.setup().config().choice).await.map_or(u64::MAX, |it| it.window);
    system_prompt::render(hub, session, &View::of(hub, session).await?, &agent, &Situation::default(), window)
        .await
}

pub async fn sources(dir: SessionDir) -> Result<String> {
    let mut all = system_prompt(&dir).await?.sources;
    let deeper = dir.session.summary(|it| it.instructed.clone());
    all.extend(
        deeper.iter().map(|it| Source::new(&it.to_string_lossy(), Status::Loaded, "the instructions there")),
    );
    let project = brought::current(dir.hub(), &dir.session).await;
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

pub async fn listing(dir: SessionDir) -> Result<String> {
    Ok(trust::listing(&brought::refresh(dir.hub(), &dir.session).await.claims))
}

/// It takes effect at once in every session of that project.
pub async fn set_trust(dir: SessionDir, text: String) -> Result<()> {
    let hub = dir.hub();
    let setup = dir.session.setup();
    trust::write(&hub.projects, setup.project(), &brought::refresh(hub, &dir.session).await.claims, &text)?;
    for session in hub
        .registry
        .loaded()
        .iter()
        .filter(|it| it.project.lock().is_some() && it.setup().project() == setup.project())
    {
        brought::refresh(hub, session).await;
        grants::announce(hub, session, None).await?;
    }
    Ok(())
}

/// The project's commands, and the skills of the view.
async fn commands(
    SessionDir { session, caller }: &SessionDir,
    only: Option<&str>,
) -> Result<BTreeMap<String, Document>> {
    let project = brought::refresh(&caller.hub, session).await;
    let view = View::of(&caller.hub, session).await?;
    let listed = view.list("sk").await.unwrap_or_default();
    let names = listed
        .iter()
        .filter_map(|file| skill::name_of(&file.name))
        .chain(project.skills.keys().map(String::as_str));
    let is_wanted = |name: &str| name != "README" && only.is_none_or(|only| only.eq_ignore_ascii_case(name));
    let mut texts: BTreeMap<_, _> =
        project.commands.clone().into_iter().filter(|it| is_wanted(&it.0)).collect();
    for name in names.filter(|name| is_wanted(name)).collect::<Vec<_>>() {
        if let Ok(text) = view.read(&format!("sk/{name}.md"), text::MAX_TYPED).await {
            texts.insert(
                name.into(),
                format!("{}\n\n(The files that this skill names are in $OLLIE/sk/{name}/.)", text.trim_end()),
            );
        }
    }
    let parsed = texts.into_iter().filter_map(|(name, text)| Some((name, front_matter::parse(&text).ok()?)));
    Ok(parsed.filter(|(_, it)| it.switch("user-invocable") != Some(false)).collect())
}

pub async fn list_commands(dir: SessionDir) -> Result<String> {
    let line = |(name, it): (String, Document)| {
        format!("{}\t{}\t{}\n", text::escaped(&name), it.line("argument-hint"), it.line("description"))
    };
    Ok(commands(&dir, None).await?.into_iter().map(line).collect())
}

/// `NAME ARGUMENTS` sends that command as a prompt.
pub async fn send_command(dir: SessionDir, line: String) -> Result<()> {
    let (name, arguments) = text::first_word(line.trim_start_matches('/'));
    let found = commands(&dir, Some(name)).await?.pop_first();
    let (_, document) = found
        .ok_or_else(|| Error::not_found(format!("there is no command {:?}", text::abridged(name, 80))))?;
    dir.session.submit(
        Prompt { text: command::expand(&document.body, arguments), ..dir.caller.prompt()? },
        Lane::Steer,
    )
}
