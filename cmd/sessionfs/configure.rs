//! From an edit to a session's settings, with what other servers have to say. Nothing changes unless all
//! of it is fit.

use std::sync::Arc;

use authored::AgentFile;
use config::{AgentLayer, Edit, Key, Values};
use job::{Resolve, Site};
use llm::Choice;
use ninep::{Error, Files, Result};
use rights::Grant;
use session::{Event, Grants, Setup};

use crate::caller::Caller;
use crate::hub::Hub;
use crate::live::{Session, State};
use crate::relation::{self, Relation};
use crate::servers::Servers;
use crate::{agents, project, site, views, workspace};

/// Settings that have passed every check, and what the person should be told about them.
pub struct Proposal {
    pub setup: Setup,
    pub notices: Vec<String>,
}

impl Proposal {
    pub async fn apply(mut self, hub: &Hub, session: &Session) -> Result<()> {
        let servers = &hub.servers;
        let old = session.setup();
        self.notices.extend(workspace::realize(hub, &session.key, Some(&old), &mut self.setup).await?);
        if self.setup == *old && session.summary(|it| it.doubt().is_none()) {
            return Ok(());
        }
        let changes_view = self.setup.view != old.view;
        let is_news = self.setup.place != old.place || self.setup.config().sandbox != old.config().sandbox;
        session.record(&Event::Configured(self.setup.into()))?;
        for notice in self.notices.into_iter().filter(|_| is_news) {
            session.record(&Event::notice(notice))?;
        }
        if changes_view {
            views::announce(servers).await;
        }
        Ok(())
    }
}

pub fn may_configure(caller: &Caller, session: &Arc<Session>) -> Result<()> {
    caller.require(session, &[Relation::Own, Relation::Child], "configure")?;
    session
        .summary(|it| it.doubt())
        .filter(|_| !caller.is_person())
        .map_or(Ok(()), |doubt| Err(Error::denied(doubt)))
}

/// What `edit` would make of `session`'s settings, if they were `old`.
pub async fn propose(caller: &Caller, session: &Arc<Session>, old: &Setup, edit: &Edit) -> Result<Proposal> {
    may_configure(caller, session)?;
    let subject = Subject::Existing { is_child: session.parent.is_some() };
    Change { caller, key: &session.key, subject, old }.propose(edit).await
}

/// Edits the settings of an idle session.
pub async fn configure(caller: &Caller, session: &Arc<Session>, edit: &Edit) -> Result<()> {
    edit_while(caller, session, edit, || session.look(State::require_idle)).await
}

/// The same for keys that are live, and so may change while it works.
pub async fn configure_live(caller: &Caller, session: &Arc<Session>, edit: &Edit) -> Result<()> {
    edit_while(caller, session, edit, || Ok(())).await
}

async fn edit_while(
    caller: &Caller,
    session: &Arc<Session>,
    edit: &Edit,
    require: impl Fn() -> Result<()>,
) -> Result<()> {
    loop {
        require()?;
        let old = session.setup();
        let proposal = propose(caller, session, &old, edit).await?;
        // Another write may have come in meanwhile.
        if Arc::ptr_eq(&old, &session.setup()) {
            require()?;
            proposal.apply(&caller.hub, session).await?;
            // A power cut must not bring back rights that were taken away.
            return session.sync().await;
        }
    }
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
    setup.grants = Grants::for_child(&caller.hub.grants(parent)?);
    Ok(setup)
}

/// backendfs knows the user's backend best, since a login changes it while the servers run.
async fn user_layer(servers: &Servers) -> Values {
    let settings = &servers.settings;
    let chosen = servers.get("backendfs").read("backend").await.ok().filter(|name| !name.trim().is_empty());
    let chosen = chosen.as_deref().or(settings.get("OLLIE_BACKEND"));
    let backend = chosen.map(|name| (Key::Backend, name.trim().to_lowercase()));
    let sandbox = settings.get("OLLIE_SANDBOX").map(|name| (Key::Sandbox, name.to_owned()));
    backend.into_iter().chain(sandbox).collect()
}

/// Whose settings change.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// One that `session/new` is making or restoring.
    New,
    Existing {
        is_child: bool,
    },
}

pub struct Change<'a> {
    pub caller: &'a Caller,
    pub key: &'a str,
    pub subject: Subject,
    pub old: &'a Setup,
}

impl Change<'_> {
    pub async fn propose(&self, edit: &Edit) -> Result<Proposal> {
        let (mut new, wanted) = self.edited(edit).await?;
        if let Some(agent) = &self.caller.agent {
            let whose = if agent.key == self.key { Relation::Own } else { Relation::Child };
            relation::may_change(agent.setup().config(), whose, self.old.config(), new.config())?;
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
        let file = file?;
        new.update(|layers| {
            *layers = layers.edited(edit, Some(AgentLayer { name, values: &file.cfg }), &user)
        });
        // Only a person changes a view. Writing a child's `cfg` back as it was read is no such wish.
        let is_written_back =
            self.subject == Subject::Existing { is_child: true } && name == self.old.config().agent;
        if self.caller.is_person() && !is_written_back {
            new.view = views::named(self.servers(), file.view.as_deref()).await?;
            new.view.mcp = file.servers();
        } else {
            let giver = self.caller.agent.as_ref().map(|agent| agent.setup());
            new.view.mcp = &file.servers() & &giver.as_deref().unwrap_or(self.old).view.mcp;
        }
        Ok((new, Some(file.grants)))
    }

    /// The user's agent of that name, or else that of the project where `edit` would put the session.
    async fn agent(&self, name: &str, edit: &Edit) -> Result<AgentFile> {
        match agents::load(self.servers(), name).await {
            Err(error) if error.errno == libc::ENOENT => {}
            loaded => return loaded,
        }
        let mut there = self.old.clone();
        if let Some(cwd) = edit.get(Key::Cwd) {
            let exec = edit.get(Key::Exec).map_or(there.config().exec.clone(), config::Exec::named);
            there.bound = self.servers().execfs(&exec).resolve(&self.destination(cwd)?).await?;
            there.update(|layers| layers.session.set(Key::Exec, exec.server()));
        }
        project::load(&self.caller.hub, self.key, &there)
            .await
            .agents
            .remove(name)
            .ok_or_else(|| agents::unknown(name))
    }

    /// A switch of agent uncovers nothing, and gives an agent's child nothing that its parent lacks.
    async fn take_grants(&self, new: &mut Setup, wanted: Vec<Grant>) -> Result<()> {
        let execfs = self.servers().execfs(&new.config().exec);
        let site = self.site(new);
        let limit = self.caller.agent.as_ref().map(|agent| self.caller.hub.grants(agent)).transpose()?;
        let mut vetted = Vec::new();
        for grant in wanted {
            let grant =
                execfs.vet(&site, &grant).await.map_err(|it| it.about(format!("the agent's {grant}")))?;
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
        let grants = &mut new.grants;
        for old in std::mem::replace(&mut grants.of_agent, vetted) {
            if !old.widens() && !grants.of_agent.contains(&old) && !grants.dropped.contains(&old) {
                grants.give(old);
            }
        }
        Ok(())
    }

    fn site(&self, new: &Setup) -> Site {
        Site {
            owner: self.key.into(),
            place: new.place.clone(),
            profile: new.config().sandbox.clone(),
            workspace: site::workspace(new),
            ..Site::default()
        }
    }

    /// Checks the backend, and gives its model if none is chosen. One that is down cannot name that yet.
    /// The first turn says so, and asks again.
    async fn default_model(&self, choice: &Choice) -> Result<Option<String>> {
        if (self.subject == Subject::New || choice.backend != self.old.config().choice.backend)
            && let Ok(known) = self.servers().get("backendfs").read("backends").await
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
            if self.caller.agent.as_ref().is_none_or(|agent| agent.key != self.key) {
                new.bound = new.place.clone();
            }
        }
        // Another profile must not give a child the part of a repository that its own did not.
        if !self.caller.is_person() && is_changed_profile {
            [&mut new.place, &mut new.bound]
                .into_iter()
                .filter(|it| it.is_narrow)
                .for_each(|it| it.top = None);
        }
        let site = self.site(new);
        let survey = execfs.survey(&site).await?;
        // A rule from a file has not been vetted yet. One that starts at the root may be for another project.
        let remembered = self.caller.hub.projects.remembered(new.project())?;
        for grant in survey.reach.iter().flat_map(|it| &it.extras).chain(&remembered) {
            if matches!(grant, Grant::Hide(pattern) if !pattern.starts_with(['/', '~'])) {
                execfs.vet(&site, grant).await.map_err(|it| it.about(grant))?;
            }
        }
        new.writable = survey.writable;
        new.place.is_narrow = survey.is_narrow;
        // An agent that has moved says nothing of a top that it has left.
        if new.place.top == new.bound.top {
            new.bound.is_narrow = survey.is_narrow;
        } else if is_changed_profile {
            new.bound.is_narrow = new.bound.top.is_some();
        }
        Ok(survey.notices)
    }

    /// What `cwd` means, and for an agent where it must stay.
    fn destination(&self, cwd: &str) -> Result<Resolve> {
        let is_new = self.subject == Subject::New;
        let mine = self.caller.agent.as_ref().map(|agent| agent.setup());
        let within = mine.map(|mine| if is_new { mine.place.clone() } else { mine.bound.clone() });
        let cwd = match (cwd, &within) {
            ("", Some(within)) => within.cwd.display().to_string(),
            _ if cwd.is_empty() || cwd.starts_with(['/', '~']) => cwd.to_owned(),
            (_, None) if is_new => {
                return Err(Error::invalid(format!("cwd must be an absolute path, not {cwd:?}")));
            }
            _ => self.old.place.cwd.join(cwd).display().to_string(),
        };
        Ok(Resolve { cwd, owner: self.key.into(), within })
    }
}
