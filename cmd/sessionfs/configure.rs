//! From an edit to a session's settings, with what other servers have to say. Nothing changes unless all
//! of it is fit.

use std::sync::Arc;

use authored::AgentFile;
use config::{AgentLayer, Config, Edit, Key, READONLY, Values};
use job::Resolve;
use llm::{Choice, ModelInfo};
use ninep::{Error, Result};
use rights::Grant;
use session::{Event, Setup};

use crate::caller::Caller;

use crate::hub::Hub;
use crate::live::{Session, State};
use crate::relation::{self, Relation};
use crate::sandbox::Owner;
use crate::seen_rules::SeenRules;
use crate::servers::Servers;
use crate::{agents, resolver, views, workspace};

/// Settings that have passed every check, and what the person should be told about them.
pub struct Proposal {
    pub setup: Setup,
    pub notices: Vec<String>,
}

impl Proposal {
    /// Makes or removes the workspace that the settings ask for, and resolves the rights that they come to.
    pub async fn realize(&mut self, owner: Owner<'_>, old: &Setup) -> Result<()> {
        let Self { setup, notices } = self;
        notices.extend(workspace::realize(owner, old, setup).await?);
        let has_other_sources = setup.bound != old.bound
            || [Key::Agent, Key::Sandbox, Key::Exec]
                .iter()
                .any(|key| setup.config().meaning(*key) != old.config().meaning(*key));
        // A directory that was made for the session just now has no rules.
        let is_new_dir = setup.bound.cwd.ends_with(owner.key) && old.bound.cwd.as_os_str().is_empty();
        if (has_other_sources || owner.hub.registry.by_key(owner.key).is_none()) && !is_new_dir {
            // If the rules cannot be read, a person needs the session to learn why. Nothing runs in it meanwhile.
            resolver::resolve(owner, setup).await.ok();
        }
        Ok(())
    }

    /// The caller holds the session's `configuring` lock. This returns the notices that it has recorded.
    pub async fn apply(mut self, hub: &Hub, session: &Arc<Session>) -> Result<Vec<String>> {
        let old = session.setup();
        self.realize(Owner::of(hub, session), &old).await?;
        if self.setup == *old && session.require_trustworthy().is_ok() {
            return Ok(Vec::new());
        }
        let changes_view = self.setup.view != old.view || self.setup.rights.mcp != old.rights.mcp;
        let is_news = self.setup.place != old.place || self.setup.config().sandbox != old.config().sandbox;
        resolver::record(hub, session, self.setup).await?;
        self.notices.retain(|_| is_news);
        for notice in &self.notices {
            session.record(&Event::notice(notice))?;
        }
        if changes_view {
            views::announce(&hub.servers).await;
        }
        Ok(self.notices)
    }
}

pub fn may_configure(caller: &Caller, session: &Arc<Session>) -> Result<()> {
    caller.require(session, &[Relation::Own, Relation::Child], "configure")?;
    if caller.is_person() { Ok(()) } else { session.require_trustworthy() }
}

/// What `edit` would make of `session`'s settings, if they were `old`.
pub async fn propose(caller: &Caller, session: &Arc<Session>, old: &Setup, edit: &Edit) -> Result<Proposal> {
    may_configure(caller, session)?;
    Change { caller, owner: Owner::of(&caller.hub, session), subject: Subject::Existing, old }
        .propose(edit)
        .await
}

/// Edits the settings of a session, which must be idle unless the edit only chooses a model.
pub async fn configure(caller: &Caller, session: &Arc<Session>, edit: &Edit) -> Result<()> {
    configure_aloud(caller, session, edit).await.map(drop)
}

/// The same, for a caller that passes on what the session's `chat` has been told.
pub async fn configure_aloud(caller: &Caller, session: &Arc<Session>, edit: &Edit) -> Result<Vec<String>> {
    let old = session.setup();
    let may_be_busy = old.layers().is_choice_of_model(edit);
    let require = || if may_be_busy { Ok(()) } else { session.look(State::require_idle) };
    let notices = edit_while(caller, session, edit, require).await?;
    warn_of_unlisted(&caller.hub.servers, session, old.config()).await?;
    Ok(notices)
}

/// Tells `chat` if a model or a fallback that `old` did not have is unknown to its backend.
async fn warn_of_unlisted(servers: &Servers, session: &Session, old: &Config) -> Result<()> {
    let setup = session.setup();
    let new = setup.config();
    let is_new = (&new.choice.backend, &new.choice.model) != (&old.choice.backend, &old.choice.model);
    let model = (is_new && !new.choice.model.is_empty()).then(|| new.choice.clone());
    let fallback = if new.fallback == old.fallback { None } else { servers.fallback(new).await };
    for choice in model.into_iter().chain(fallback) {
        // A backend that cannot answer says why at its first request.
        if let Ok(ModelInfo { warning: Some(text), .. }) = servers.model_info(&choice).await {
            // The next turn need not say it again, but each choice of that model gets it.
            let once = !session.summary(|summary| summary.repeats(&Event::notice_once(&text)));
            session.record(&Event::Notice { text, once })?;
        }
    }
    Ok(())
}

/// The same for keys that are live, and so may change while it works.
pub async fn configure_live(caller: &Caller, session: &Arc<Session>, edit: &Edit) -> Result<()> {
    edit_while(caller, session, edit, || Ok(())).await.map(drop)
}

async fn edit_while(
    caller: &Caller,
    session: &Arc<Session>,
    edit: &Edit,
    require: impl Fn() -> Result<()>,
) -> Result<Vec<String>> {
    require()?;
    let _alone = session.configuring.lock().await;
    let proposal = propose(caller, session, &session.setup(), edit).await?;
    require()?;
    proposal.apply(&caller.hub, session).await
}

/// The settings from which a session that `caller` makes starts: an agent's own, or else the defaults.
pub async fn starting_setup(caller: &Caller) -> Result<Setup> {
    let Some(parent) = &caller.agent else {
        let mut setup = Setup::default();
        let user = user_layer(&caller.hub.servers).await;
        setup.update(|layers| layers.user = user);
        return Ok(setup);
    };
    let mut setup = Setup::clone(&parent.setup());
    setup.bound = setup.place.clone();
    setup.share_workspace();
    // A child has a task of its own, which need not make its parent's command pass.
    setup.update(|layers| {
        [&mut layers.session, &mut layers.agent].into_iter().for_each(|layer| layer.remove(Key::Until))
    });
    setup.rights = setup.rights.for_child();
    Ok(setup)
}

/// backendfs knows the user's backend best, since a login changes it while the servers run.
async fn user_layer(servers: &Servers) -> Values {
    let settings = &servers.settings;
    let chosen = servers.backendfs.read("backend").await.ok().filter(|name| !name.trim().is_empty());
    let chosen = chosen.as_deref().or(settings.get("OLLIE_BACKEND"));
    let backend = chosen.map(|name| (Key::Backend, name.trim().to_lowercase()));
    let sandbox = settings
        .get("OLLIE_SANDBOX")
        .map(|name| (Key::Sandbox, Key::Sandbox.parse(name).unwrap_or_else(|_| name.to_owned())));
    let is_reminded = settings.get("OLLIE_VERIFY").and_then(text::switch);
    let verify = (is_reminded == Some(false)).then(|| (Key::Verify, "off".to_owned()));
    backend.into_iter().chain(sandbox).chain(verify).collect()
}

/// Whose settings change.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// One that `session/new` is making or restoring.
    New,
    Existing,
}

pub struct Change<'a> {
    pub caller: &'a Caller,
    pub owner: Owner<'a>,
    pub subject: Subject,
    pub old: &'a Setup,
}

impl Change<'_> {
    pub async fn propose(&self, edit: &Edit) -> Result<Proposal> {
        let (mut new, wanted) = self.edited(edit).await?;
        if let Some(agent) = &self.caller.agent {
            let whose = if agent.key == self.owner.key { Relation::Own } else { Relation::Child };
            relation::may_change(agent.setup().config(), whose, self.old.config(), new.config())?;
            // No guard sees this command, so it comes from a person or from an agent file.
            if new.layers().session.get(Key::Until) != self.old.layers().session.get(Key::Until) {
                return Err(Error::denied("only a person may change until"));
            }
        }
        let choice = new.config().choice.clone();
        let (model, notices) =
            tokio::join!(self.default_model(&choice), self.settle(&mut new, edit.get(Key::Cwd).is_some()));
        if let Some(model) = model? {
            new.update(|layers| layers.shipped.set(Key::Model, model));
        }
        let notices = notices?;
        if let Some(wanted) = wanted {
            self.take_grants(&mut new, wanted).await?;
        }
        Ok(Proposal { setup: new, notices })
    }

    fn servers(&self) -> &Servers {
        &self.caller.hub.servers
    }

    /// With the grants of the agent file, if it names one.
    async fn edited(&self, edit: &Edit) -> Result<(Setup, Option<Vec<Grant>>)> {
        let mut new = self.old.clone();
        let has_agent = self.old.layers().session.has(Key::Agent);
        let name = match edit.get(Key::Agent) {
            None if has_agent => {
                let user = user_layer(self.servers()).await;
                new.update(|layers| *layers = layers.edited(edit, None, &user));
                return Ok((new, None));
            }
            None | Some("") => self.old.layers().shipped.get(Key::Agent).unwrap_or_default(),
            Some(name) => name.trim_end_matches(".json").trim_end_matches(".md"),
        };
        let (user, file) = tokio::join!(user_layer(self.servers()), self.agent(name, edit));
        let (name, file) = file?;
        let name = name.as_str();
        new.update(|layers| {
            *layers = layers.edited(edit, Some(AgentLayer { name, values: &file.cfg }), &user)
        });
        // Only a person changes a view. Writing a child's `cfg` back as it was read is no such wish.
        let is_written_back = self.subject == Subject::Existing
            && self.owner.parent.is_some()
            && name == self.old.config().agent;
        if self.caller.is_person() && !is_written_back {
            new.view = views::named(self.servers(), file.view.as_deref()).await?;
            new.rights.mcp = file.servers();
        } else {
            let giver = self.caller.agent.as_ref().map(|agent| agent.setup());
            new.rights.mcp = &file.servers() & &giver.as_deref().unwrap_or(self.old).rights.mcp;
        }
        Ok((new, Some(file.grants)))
    }

    /// The user's agent of that name, or else that of the project where `edit` would put the session. It comes
    /// with the name as its file spells it.
    async fn agent(&self, name: &str, edit: &Edit) -> Result<(String, AgentFile)> {
        match async { agents::load(&*self.servers().agent_files().await?, name).await }.await {
            Err(error) if error.errno == libc::ENOENT => {}
            loaded => return Ok((name.to_owned(), loaded?)),
        }
        let mut there = self.old.clone();
        if edit.get(Key::Cwd).is_some() || there.bound.cwd.as_os_str().is_empty() {
            let exec = edit.get(Key::Exec).map_or(there.config().exec.clone(), config::Exec::named);
            let destination = self.destination(edit.get(Key::Cwd).unwrap_or_default())?;
            there.bound = self.servers().execfs(&exec).resolve(&destination).await?;
            there.update(|layers| layers.session.set(Key::Exec, exec.server()));
        }
        let project = resolver::project_now(self.owner, &there).await?;
        // Rules match the name that an agent gives, so only a person may spell it otherwise.
        if self.caller.is_person() && !project.agents.contains_key(name) {
            let mut names = agents::names(&*self.servers().agent_files().await?);
            names.extend(project.agents.keys().cloned());
            if let Some(known) = text::respelt(name, names).filter(|known| known != name) {
                return Box::pin(self.agent(&known, edit)).await;
            }
        }
        let mut agent =
            project.agent(name).ok_or_else(|| agents::or_unknown(Error::not_found(name), name, &project))?;
        if resolver::with_records(self.owner.hub, &there, SeenRules::load).await?.is_readonly(name) {
            agent.cfg.set(Key::Sandbox, READONLY);
        }
        Ok((name.to_owned(), agent))
    }

    /// A switch of agent uncovers nothing, and gives an agent's child nothing that its parent lacks.
    async fn take_grants(&self, new: &mut Setup, wanted: Vec<Grant>) -> Result<()> {
        let limit = self.caller.agent.as_ref().map(|agent| agent.setup().rights.granted());
        let mut vetted = Vec::new();
        for grant in wanted {
            let grant = resolver::vet(self.owner, new, &grant)
                .await
                .map_err(|error| error.about(format!("the agent's {grant}")))?;
            match &limit {
                Some(limit) if grant.widens() && !grant.is_covered(limit) => {
                    return Err(Error::denied(format!(
                        "that agent's {grant} is wider than its parent's grants"
                    )));
                }
                // It is inherited.
                Some(_) if grant.widens() => {}
                _ => vetted.push(grant),
            }
        }
        let grants = &mut new.rights.grants;
        for old in std::mem::replace(&mut grants.of_agent, vetted) {
            if !old.widens() && !grants.of_agent.contains(&old) && !grants.dropped.contains(&old) {
                grants.give(old);
            }
        }
        Ok(())
    }

    /// Checks the backend, and gives its model if none is chosen. One that is down cannot name that yet.
    /// The first turn says so, and asks again.
    async fn default_model(&self, choice: &Choice) -> Result<Option<String>> {
        if (self.subject == Subject::New || choice.backend != self.old.config().choice.backend)
            && let Ok(known) = self.servers().backendfs.read("backends").await
            && !known.lines().any(|name| name == choice.backend)
        {
            let known = known.trim().replace('\n', " ");
            return Err(Error::invalid(format!(
                "unknown backend {:?}; the backends are {known}",
                choice.backend
            )));
        }
        if !choice.model.is_empty() {
            return Ok(None);
        }
        Ok(self.servers().model_info(choice).await.ok().map(|info| info.model))
    }

    /// Has execfs resolve the cwd and check the profile, if either may be new.
    async fn settle(&self, new: &mut Setup, is_cwd_given: bool) -> Result<Vec<String>> {
        let is_changed = |key| new.config().meaning(key) != self.old.config().meaning(key);
        let moves =
            is_cwd_given || is_changed(Key::Cwd) || is_changed(Key::Exec) || new.config().cwd.is_empty();
        let is_changed_profile = is_changed(Key::Sandbox);
        if !moves && !is_changed_profile {
            return Ok(Vec::new());
        }
        let execfs = self.servers().execfs(&new.config().exec);
        if moves {
            new.place = execfs.resolve(&self.destination(&new.config().cwd)?).await?;
            let cwd = Key::Cwd.parse(&new.place.cwd.to_string_lossy()).map_err(Error::invalid)?;
            new.update(|layers| layers.session.set(Key::Cwd, cwd));
            if self.caller.agent.as_ref().is_none_or(|agent| agent.key != self.owner.key) {
                new.bound = new.place.clone();
            }
        }
        // Another profile must not give a child the part of a repository that its own did not.
        if !self.caller.is_person() && is_changed_profile {
            [&mut new.place, &mut new.bound]
                .into_iter()
                .filter(|place| place.is_narrow)
                .for_each(|place| place.top = None);
        }
        let outline = self.owner.commands(new).outline().await?;
        new.rights.is_writable = outline.writable;
        new.place.is_narrow = outline.is_narrow;
        // An agent that has moved says nothing of a top that it has left.
        if new.place.top == new.bound.top {
            new.bound.is_narrow = outline.is_narrow;
        } else if is_changed_profile {
            new.bound.is_narrow = new.bound.top.is_some();
        }
        Ok(outline.notices)
    }

    /// What `cwd` means, and for an agent where it must stay.
    fn destination(&self, cwd: &str) -> Result<Resolve> {
        let is_new = self.subject == Subject::New;
        let mine = self.caller.agent.as_ref().map(|agent| agent.setup());
        let within = mine.as_ref().map(|mine| if is_new { mine.place.clone() } else { mine.bound.clone() });
        let cwd = match (cwd, &within) {
            ("", Some(within)) => within.cwd.display().to_string(),
            _ if cwd.is_empty() || cwd.starts_with(['/', '~']) => cwd.to_owned(),
            (_, None) if is_new => {
                return Err(Error::invalid(format!("cwd must be an absolute path, not {cwd:?}")));
            }
            _ => self.old.place.cwd.join(cwd).display().to_string(),
        };
        // To an agent in a workspace, the project's path means its copy. A person may mean the original.
        let workspace = mine.and_then(|mine| mine.copy_and_original());
        Ok(Resolve { cwd, owner: self.owner.key.into(), within, workspace })
    }
}
