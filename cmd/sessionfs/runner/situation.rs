//! What the model is told of where it is. The first message has it as it was at the start of the context,
//! and changes come as messages, so that a provider's cache of all before them still serves.

use std::path::PathBuf;
use std::sync::Arc;

use job::projectfs::{LOOK, Look};
use job::{Copied, Extent, Outline};
use ninep::Result;
use project::instructions::Instructions;
use session::{Event, Setup};
use tokio::sync::Mutex;

use crate::hub::Hub;
use crate::live::Session;
use crate::sandbox::{self, Owner};
use crate::views::View;

/// How many directories or peers are named.
const MAX_NAMED: usize = 6;
/// How many bytes of the titles in `m/` are given.
const MAX_TITLES: usize = 1000;

/// Returns the git branch where the session's commands run, and the instructions of `dirs`.
pub async fn look(
    hub: &Hub,
    session: &Session,
    dirs: Vec<PathBuf>,
) -> Result<(Option<String>, Vec<Instructions>)> {
    let (branch, instructions, _) = ask_project(hub, session, dirs, false).await?;
    Ok((branch, instructions))
}

async fn ask_project(
    hub: &Hub,
    session: &Session,
    dirs: Vec<PathBuf>,
    wants_overview: bool,
) -> Result<(Option<String>, Vec<Instructions>, String)> {
    let setup = session.setup();
    let top = setup.place.top.as_ref().unwrap_or(&setup.place.cwd).clone();
    Owner::of(hub, session).project(&setup).ask_project(LOOK, &Look { top, dirs, wants_overview }).await
}

/// What one turn knows of its sandbox.
pub struct Situation {
    /// The settings that were last outlined, and what they allow, in words.
    known: Mutex<(Arc<Setup>, String)>,
    /// The session's workspace is seen at the project's path.
    pub is_at_project: bool,
}

impl Situation {
    /// `outline` is that of the directory which the session was given.
    pub fn new(setup: &Setup, outline: &Outline) -> Self {
        let mut outlined = setup.clone();
        outlined.place = setup.bound.clone();
        Self {
            known: Mutex::new((outlined.into(), rights(setup, outline))),
            is_at_project: outline.is_at_project,
        }
    }

    /// Returns None while execfs does not answer. The next tool call says why.
    async fn rights(&self, hub: &Hub, session: &Session) -> Option<String> {
        let mut known = self.known.lock().await;
        let setup = session.setup();
        if known.0 != setup {
            let outline = Owner::of(hub, session).commands(&setup).outline().await.ok()?;
            *known = (setup.clone(), rights(&setup, &outline));
        }
        Some(known.1.clone())
    }

    /// Says where the session's directory, its project and its view are.
    fn place(&self, hub: &Hub, session: &Session) -> String {
        let setup = session.setup();
        let seen = |dir: &PathBuf| text::escaped(&setup.seen(dir, self.is_at_project).to_string_lossy());
        let top = setup.place.top.as_ref().filter(|top| **top != setup.place.cwd);
        let mut text = format!("You work in {}.", seen(&setup.place.cwd));
        text.extend(top.map(|top| format!(" The project's top is {}.", seen(top))));
        text.extend(sandbox::view(hub, session).map(|view| format!(" $OLLIE is {}.", text::escaped(&view))));
        text
    }

    async fn now(
        &self,
        hub: &Hub,
        session: &Session,
        branch: Option<String>,
        drift: &[String],
    ) -> Option<String> {
        let mut text = self.place(hub, session);
        text += &format!(" Today is {}.", jiff::ZonedDateTime::now().date());
        text.extend(branch.map(|branch| format!("{}{branch}.", session::BRANCH_IS)));
        text += &self.rights(hub, session).await?;
        let peers = session.summary(|summary| summary.peers.clone());
        let peers: Vec<_> =
            peers.iter().filter_map(|key| hub.registry.by_key(key)).map(|peer| peer.name()).collect();
        text += &if peers.is_empty() {
            " You have no peers.".into()
        } else {
            format!(" Your peers are {}.", list(peers))
        };
        text += &ports(hub, session).await;
        text.extend(drift.iter().map(|sentence| format!(" Note that {sentence}.")));
        Some(text)
    }

    /// Returns the first message, with the event that fixes it if this context has none yet.
    pub async fn opening(&self, hub: &Hub, session: &Session, view: &View<'_>) -> (String, Option<Event>) {
        let whole = |parts: [&String; 3]| {
            let lines = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()).map(String::as_str));
            if lines.is_empty() { String::new() } else { format!("[ollie] {}", lines.join("\n")) }
        };
        if let Some(Ok(Event::Situated { text, memory, overview })) =
            session.summary(|summary| summary.situated).map(|at| session.event_at(at))
        {
            return (whole([&text, &overview, &memory]), None);
        }
        let has_memory = sandbox::view(hub, session).is_some() && view.has("m");
        let now = async {
            let (look, drift) =
                tokio::join!(ask_project(hub, session, Vec::new(), true), drift(hub, session));
            // If projectfs does not answer, the look before the first request says why.
            let (branch, _, overview) = look.ok()?;
            Some((self.now(hub, session, branch, &drift).await?, overview))
        };
        let (now, memory) = tokio::join!(now, async { if has_memory { memory(view).await } else { None } });
        let ((text, overview), memory) = (now.unwrap_or_default(), memory.unwrap_or_default());
        (whole([&text, &overview, &memory]), Some(Event::Situated { text, memory, overview }))
    }

    /// Returns what has changed since the model was last told. `branch` is None if the project could not be looked at.
    pub async fn news(&self, hub: &Hub, session: &Session, branch: Option<Option<String>>) -> Vec<Event> {
        let drift = drift(hub, session).await;
        let changed = async { self.now(hub, session, branch?, &drift).await }
            .await
            .filter(|text| !session.summary(|summary| summary.knows(text)));
        // If the journal cannot be read, the turn's next event fails it.
        let reported = session.ended_jobs().ok().flatten().map(|text| Event::Reported { text });
        let changed = changed.map(|text| Event::Resituated { text });
        drift.into_iter().map(Event::notice_once).chain(changed).chain(reported).collect()
    }
}

/// Says where the user reaches each port that a detached command listens on.
async fn ports(hub: &Hub, session: &Session) -> String {
    if session.look(|state| state.running().len()) == 0 {
        return String::new();
    }
    // If execfs does not answer, the next tool call says why.
    let ports = sandbox::of_commands(hub, session).ports().await.unwrap_or_default();
    let ports = ports.lines().filter_map(|line| line.split_once('\t'));
    let urls = Vec::from_iter(ports.map(|(number, url)| format!("{url} for your port {number}")));
    if urls.is_empty() {
        return String::new();
    }
    format!(
        " Tell the user to open {}. If the number must be the same for them, ask for the grant `publish PORT`.",
        list(urls)
    )
}

/// Returns what has changed in the user's directories that the session's workspace overlays.
async fn drift(hub: &Hub, session: &Session) -> Vec<String> {
    let setup = session.setup();
    if setup.copied().is_none() {
        return Vec::new();
    }
    // If execfs does not answer, the next tool call says why.
    Owner::of(hub, session).commands(&setup).drift().await.unwrap_or_default()
}

fn rights(setup: &Setup, outline: &Outline) -> String {
    let confined = outline.extent.as_ref().map(|extent| sandbox(setup, extent, outline.is_at_project));
    let mut text =
        workspace(setup, outline) + confined.as_deref().unwrap_or(" Your tools are not sandboxed.");
    if !outline.missing.is_empty() {
        let names = list(outline.missing.iter().map(|name| text::escaped(name)).collect());
        text += &format!(" These variables of the user's are missing: {names}.");
    }
    let grants = Vec::from_iter(setup.rights.granted().iter().map(|grant| grant.without_value().to_string()));
    if grants.is_empty() { text } else { format!("{text} Your grants: {}.", list(grants)) }
}

fn workspace(setup: &Setup, outline: &Outline) -> String {
    let Some(Copied { copy, original }) = setup.copied() else { return String::new() };
    let [copy, original] = [copy, original].map(|dir| text::escaped(&dir.to_string_lossy()));
    let place = match outline.is_at_project {
        true => "which you see at the project's own path".into(),
        false => format!(
            "at {copy}. A path in {original} means the same path in your copy, so use that in commands"
        ),
    };
    format!(
        " You work in a private copy of the project, {place}. When it is merged, your commits arrive on the user's \
         branch as commits, and uncommitted work arrives uncommitted."
    )
}

fn list(mut names: Vec<String>) -> String {
    let more = names.drain(MAX_NAMED.min(names.len())..).count();
    names.extend((more > 0).then(|| format!("{more} more")));
    names.join(", ")
}

/// Where commands can write, in words.
pub fn writable(setup: &Setup, extent: &Extent, is_at_project: bool) -> String {
    let tmp = if extent.has_own_tmp { "your own /tmp" } else { "$TMPDIR" };
    let dirs = extent
        .writable
        .iter()
        .filter(|path| !path.starts_with("/dev") && path.iter().all(|part| part != ".git"));
    let dirs: Vec<_> =
        dirs.map(|path| text::escaped(&setup.seen(path, is_at_project).to_string_lossy())).collect();
    if dirs.is_empty() { tmp.into() } else { format!("{} and {tmp}", list(dirs)) }
}

fn sandbox(setup: &Setup, extent: &Extent, is_at_project: bool) -> String {
    let network = match extent {
        Extent { has_network: true, .. } => "The network is open",
        Extent { has_loopback: true, .. } => "You have your own loopback, and no network but granted hosts",
        _ => "There is no network",
    };
    format!(
        " In your sandbox ({}) you can write only in {}, and of the user's other files read only toolchains. {network}. \
         What a call starts ends with it, unless you set detach.",
        setup.config().sandbox,
        writable(setup, extent, is_at_project)
    )
}

/// The titles in `m/`, newest first.
async fn memory(view: &View<'_>) -> Option<String> {
    let mut files = view.list("m").await.ok()?;
    files.retain(|file| !file.is_dir() && !tool::is_leftover(&file.name));
    files.sort_by_key(|file| std::cmp::Reverse(file.mtime));
    let mut room = MAX_TITLES;
    let titles = files.iter().map(|file| text::escaped(&file.name));
    let mut shown: Vec<_> = titles
        .take_while(|title| room.checked_sub(title.len() + 2).map(|left| room = left).is_some())
        .collect();
    shown.extend((files.len() > shown.len()).then(|| format!("and {} more", files.len() - shown.len())));
    (!shown.is_empty())
        .then(|| format!("Memory in $OLLIE/m/, to read if it bears on the task: {}.", shown.join(", ")))
}
