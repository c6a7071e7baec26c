//! From `key=value` pairs to a session's settings. Nothing changes unless every pair is fit.

mod agent_file;
mod keys;

use std::collections::BTreeMap;
use std::sync::Arc;

use agent::{Event, Setup};
use job::{Resolve, Site};
use llm::{Choice, ModelInfo};
use ninep::{Error, Files, Result};

use crate::hub::Hub;
use crate::rights::{self, Tie, Who};
use crate::session::Session;
use crate::views;
pub use agent_file::AgentFile;
pub use keys::keys;

/// Pairs whose keys and values have been checked.
#[derive(Clone, Default)]
pub struct Wishes(BTreeMap<&'static str, String>);

impl Wishes {
    /// Ignores `state`, so that what is read from `cfg` can be written back.
    pub fn add(&mut self, key: &str, value: &str) -> Result<()> {
        if !key.eq_ignore_ascii_case("state") {
            self.0.extend([keys::check(key, value)?]);
        }
        Ok(())
    }

    pub fn one(key: &str, value: &str) -> Result<Self> {
        let mut wishes = Self::default();
        wishes.add(key, value).map(|()| wishes)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut wishes = Self::default();
        text::pairs(text)
            .map_err(Error::invalid)?
            .iter()
            .try_for_each(|(key, value)| wishes.add(key, value))?;
        Ok(wishes)
    }
}

/// Settings that have passed every check, and what the person should be told about them.
pub struct Draft {
    setup: Setup,
    notices: Vec<String>,
}

/// Makes a session, which is a child if an agent asks.
pub async fn create(hub: &Arc<Hub>, who: &Who, name: &str, wishes: &Wishes) -> Result<Arc<Session>> {
    let key = hub.new_key();
    hub.check_name(if name.is_empty() { &key } else { name }, None)?;
    let inherited = who.agent().map(|parent| parent.setup()).unwrap_or_default();
    let start = Setup { bound: inherited.place.clone(), ..Setup::clone(&inherited) };
    let Draft { setup, notices } =
        Change { hub, who, key: &key, is_new: true, old: &start }.draft(wishes).await?;
    who.agent().map_or(Ok(()), rights::may_beget)?;
    let session = hub.create(key, name, who.agent().map(|it| &**it), setup)?;
    notices.into_iter().try_for_each(|notice| session.record(&Event::notice(notice)))?;
    Ok(session)
}

/// What `wishes` would make of `session`'s settings.
pub async fn draft(session: &Arc<Session>, who: &Who, wishes: &Wishes, is_new: bool) -> Result<Draft> {
    who.require(session, &[Tie::Own, Tie::Child], "configure")?;
    loop {
        let old = session.setup();
        let draft =
            Change { hub: &session.hub, who, key: &session.key, is_new, old: &old }.draft(wishes).await?;
        // Another write may have come in meanwhile.
        if Arc::ptr_eq(&old, &session.setup()) {
            return Ok(draft);
        }
    }
}

/// Only an idle session can be configured.
pub async fn configure(session: &Arc<Session>, who: &Who, wishes: &Wishes) -> Result<()> {
    session.lock().require_idle()?;
    let draft = draft(session, who, wishes, false).await?;
    session.lock().require_idle()?;
    let changes_view = draft.setup.view != session.setup().view;
    draft.apply(session)?;
    if changes_view {
        views::announce(&session.hub).await;
    }
    Ok(())
}

impl Draft {
    pub fn apply(self, session: &Session) -> Result<()> {
        if self.setup != *session.setup() {
            session.record(&Event::Configured(self.setup.into()))?;
        }
        self.notices.into_iter().try_for_each(|notice| session.record(&Event::notice(notice)))
    }
}

pub async fn model_info(hub: &Hub, setup: &Setup) -> Result<ModelInfo> {
    let (backend, model) = (setup.get("backend").into(), setup.get("model").into());
    let choice = Choice { backend, model, window: setup.number("contextWindow") };
    let answer = hub
        .server("backendfs")
        .ask("modelinfo", serde_json::to_vec(&choice).map_err(Error::invalid)?)
        .await?;
    serde_json::from_str(&answer).map_err(|error| Error::failed(format!("backendfs's modelinfo: {error}")))
}

struct Change<'a> {
    hub: &'a Hub,
    who: &'a Who,
    key: &'a str,
    is_new: bool,
    old: &'a Setup,
}

impl Change<'_> {
    async fn draft(&self, wishes: &Wishes) -> Result<Draft> {
        let mut new = self.merge(wishes).await?;
        if let Some(agent) = self.who.agent() {
            rights::may_change(&agent.setup(), agent.key == self.key, self.old, &new)?;
        }
        self.choose_model(&mut new).await?;
        let notices = self.settle(&mut new, wishes.0.contains_key("cwd")).await?;
        Ok(Draft { setup: new, notices })
    }

    /// The old values, under those of a newly named agent, under the wishes.
    async fn merge(&self, wishes: &Wishes) -> Result<Setup> {
        let (settings, mut new) = (&self.hub.settings, self.old.clone());
        let mut wishes = wishes.0.clone();
        // A child's defaults are its parent's settings.
        wishes.retain(|_, value| !(value.is_empty() && self.is_new && self.who.agent().is_some()));
        let agent = wishes.remove("agent").or_else(|| new.get("agent").is_empty().then(String::new));
        if let Some(agent) = agent {
            let agent = if agent.is_empty() { "default" } else { agent.trim_end_matches(".json") };
            let file = AgentFile::load(self.hub, agent).await?;
            // What limits a session stays until it is set again, whichever agent set it.
            let lasts = |key: &str| ["cwd", "sandbox", "exec", "maxSteps", "maxCost"].contains(&key);
            new.cfg.retain(|key, value| lasts(key) || self.old.from_agent.get(key) != Some(value));
            if agent != self.old.get("agent") || file.cfg != self.old.from_agent {
                new.cfg.extend(file.cfg.clone());
            } else {
                new.cfg.clone_from(&self.old.cfg);
            }
            if self.takes_view_of(agent) {
                new.view = views::named(self.hub, file.view.as_deref()).await?;
                new.view.mcp = file.servers();
            } else {
                let giver = self
                    .who
                    .agent()
                    .map_or_else(|| self.old.view.mcp.clone(), |it| it.setup().view.mcp.clone());
                new.view.mcp = &file.servers() & &giver;
            }
            new.cfg.insert("agent".into(), agent.into());
            new.from_agent = file.cfg;
        }
        for (&key, value) in &wishes {
            match Some(value).filter(|value| !value.is_empty()).or(new.from_agent.get(key)) {
                Some(value) => new.cfg.insert(key.into(), value.clone()),
                None => new.cfg.remove(key),
            };
        }
        new.cfg.entry("backend".into()).or_insert_with(|| settings.backend());
        new.cfg
            .entry("sandbox".into())
            .or_insert_with(|| settings.get("OLLIE_SANDBOX").unwrap_or("default").into());
        // A model belongs to its backend.
        let is_named =
            wishes.contains_key("model") || new.from_agent.get("model") != self.old.from_agent.get("model");
        if new.get("backend") != self.old.get("backend") && !is_named {
            new.cfg.remove("model");
        }
        Ok(new)
    }

    /// Only a person changes a view. Writing a child's `cfg` back as it was read is no such wish.
    fn takes_view_of(&self, agent: &str) -> bool {
        let is_child = self.hub.by_key(self.key).is_some_and(|session| session.parent.is_some());
        self.who.agent().is_none() && !(is_child && agent == self.old.get("agent"))
    }

    /// A backend that is down cannot name its default model yet. The first turn says so, and asks again.
    async fn choose_model(&self, new: &mut Setup) -> Result<()> {
        if new.get("backend") != self.old.get("backend")
            && let Ok(known) = self.hub.server("backendfs").read("backends").await
            && !known.lines().any(|name| name == new.get("backend"))
        {
            let (name, known) = (new.get("backend"), known.trim().replace('\n', " "));
            return Err(Error::invalid(format!("unknown backend {name:?}; the backends are {known}")));
        }
        if new.get("model").is_empty()
            && let Ok(info) = model_info(self.hub, new).await
        {
            new.cfg.insert("model".into(), info.model);
        }
        Ok(())
    }

    /// Has execfs resolve the cwd and check the profile, if either is new.
    async fn settle(&self, new: &mut Setup, cwd_is_given: bool) -> Result<Vec<String>> {
        let changed = |key| new.get(key) != self.old.get(key);
        let (moves, exec) = (changed("cwd") || changed("exec"), self.hub.exec(new.get("exec")));
        if !(moves || cwd_is_given || changed("sandbox")) {
            return Ok(Vec::new());
        }
        if moves || cwd_is_given || new.get("cwd").is_empty() {
            let agent = self.who.agent();
            let limit = |mine: Arc<Setup>| if self.is_new { mine.place.clone() } else { mine.bound.clone() };
            let within = agent.map(|agent| limit(agent.setup()));
            let cwd = match (new.get("cwd"), &within) {
                ("", Some(within)) => within.cwd.display().to_string(),
                (cwd, _) if cwd.is_empty() || cwd.starts_with(['/', '~']) => cwd.to_owned(),
                // Each line written to `new` repeats the earlier ones, so the start must not move.
                (cwd, Some(within)) if self.is_new => within.cwd.join(cwd).display().to_string(),
                (cwd, _) if !self.is_new => self.old.place.cwd.join(cwd).display().to_string(),
                (cwd, _) => return Err(Error::invalid(format!("cwd must be an absolute path, not {cwd:?}"))),
            };
            new.place = exec.resolve(&Resolve { cwd, owner: self.key.into(), within }).await?;
            new.cfg
                .extend([keys::check("cwd", &new.place.cwd.to_string_lossy())?].map(|(k, v)| (k.into(), v)));
            if agent.is_none_or(|agent| agent.key != self.key) {
                new.bound = new.place.clone();
            }
        }
        let (owner, place, profile) = (self.key.into(), new.place.clone(), new.get("sandbox").into());
        let survey = exec.survey(&Site { owner, place, profile, ..Site::default() }).await?;
        new.writable = survey.writable;
        let is_news = new.place != self.old.place || new.get("sandbox") != self.old.get("sandbox");
        Ok(if is_news { survey.notices } else { Vec::new() })
    }
}
