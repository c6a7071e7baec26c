//! The system prompt. It is made from nothing that varies by itself, so that providers' caches hit.

use futures_util::future::try_join_all;
use ninep::{Error, Files, Result};
use session::Event;

use super::situation;
use crate::agent_file::AgentFile;
use crate::hub::Hub;
use crate::live::Session;
use crate::servers::Servers;
use crate::site::{site, view};
use crate::views;

const MOUNT_PATH: &str = "{{.OllieMountPath}}";
const SKILLS: &str = "Skills. Before a task that one of them fits, read $OLLIE/sk/NAME.md. The files that it \
    names are in $OLLIE/sk/NAME/.";

/// With the event that a turn must record for the next to get the same.
pub async fn render(hub: &Hub, session: &Session, agent: &AgentFile) -> Result<(String, Option<Event>)> {
    let servers = &hub.servers;
    let setup = session.setup();
    let view = view(servers, session);
    let execfs = servers.execfs(&setup.config().exec);
    let site = site(hub, session)?;
    let templates = try_join_all(agent.prompt.iter().map(|part| template(servers, part)));
    let skills = servers.get("skillfs");
    let (templates, project, skills, (situation, situated)) = tokio::join!(
        templates,
        execfs.read(&site, "AGENTS.md"),
        skills.read("sk/idx"),
        situation::opening(hub, session)
    );

    let template = templates?.join("\n\n");
    // With no mount, what a paragraph says about it would be a false promise.
    let paragraphs = template.split("\n\n").filter(|it| view.is_some() || !it.contains(MOUNT_PATH));
    let paragraphs = paragraphs
        .map(|it| if it.contains(MOUNT_PATH) { views::truthful(it, &setup.view) } else { it.into() });
    // A missing server or a broken sandbox costs only its own part. The first tool call explains the latter.
    let skills = skills.ok().filter(|_| view.is_some() && !setup.view.lacks("sk")).unwrap_or_default();
    let own = paragraphs.collect::<Vec<_>>().join("\n\n").replace(MOUNT_PATH, &view.unwrap_or_default());
    let mut parts =
        vec![own.replace("{{.SessionID}}", &session.name()).replace("{{.CWD}}", &setup.config().cwd)];
    if !skills.trim().is_empty() {
        let lines = skills.replace("\ndescription:", ":").replace("\n\n", "\n");
        let lines: Vec<_> = lines.lines().map(|line| line.replacen("## ", "- ", 1)).collect();
        parts.push(format!("{SKILLS}\n{}", lines.join("\n")));
    }
    let project = text::typed(project.unwrap_or_default().as_bytes());
    if !project.trim().is_empty() {
        parts.push(format!("The project's AGENTS.md:\n\n{}", project.trim()));
    }
    parts.extend(Some(situation).filter(|it| !it.is_empty()));
    Ok((parts.join("\n\n"), situated))
}

/// One word that ends in `.md` names a template. Anything else is the text itself.
async fn template(servers: &Servers, part: &str) -> Result<String> {
    if !part.ends_with(".md") || part.contains(char::is_whitespace) {
        return Ok(part.to_owned());
    }
    let path = format!("p/{}", part.trim_start_matches("p/"));
    let text = servers.get("dirfs").read_typed(&path, text::MAX_TYPED).await;
    let about =
        |error: Error| if error.errno == libc::ENOENT { Error::not_found(&path) } else { error.about(&path) };
    Ok(text.map_err(about)?.trim().to_owned())
}
