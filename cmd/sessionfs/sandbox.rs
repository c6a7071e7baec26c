//! The sandboxes that follow from a session's settings: one for its commands, and one for each tree that projectfs
//! reads or moves for it. Usually they are the same.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use config::Exec;
use job::{Grant, Job, Place, Running, Sandbox, SandboxSpec, Variables};
use session::{Checkpoint, Setup};

use crate::hub::Hub;
use crate::live::Session;

/// A session that exists, or is about to.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub hub: &'a Hub,
    pub key: &'a str,
    /// The key of its parent.
    pub parent: Option<&'a str>,
    /// The variables that it is being made with.
    pub first_values: Option<&'a BTreeMap<String, String>>,
}

/// A job, with the sandbox that it is to run in.
pub struct Sandboxed {
    pub sandbox: Arc<Sandbox>,
    pub job: Job,
}

impl Sandboxed {
    pub async fn start(&self) -> ninep::Result<Running> {
        self.sandbox.run(&self.job).await
    }
}

impl<'a> Owner<'a> {
    pub fn of(hub: &'a Hub, session: &'a Session) -> Self {
        Self::new(hub, &session.key, session.parent.as_deref())
    }

    pub fn new(hub: &'a Hub, key: &'a str, parent: Option<&'a str>) -> Self {
        Self { hub, key, parent, first_values: None }
    }

    /// Returns the parent, unless there is none or it has been killed.
    pub fn parent(self) -> Option<Arc<Session>> {
        self.hub.registry.by_key(self.parent?)
    }

    /// Returns the `$OLLIE` of its tools, if they have one.
    pub fn view(self, setup: &Setup) -> Option<String> {
        let mount = self.hub.servers.mount.as_ref().filter(|_| setup.config().exec == Exec::Local)?;
        Some(format!("{}/.view/{}", mount.display(), self.key))
    }

    /// Returns the values of its variables, which are its own or else those of its nearest ancestor that has some.
    pub fn values(self) -> Option<BTreeMap<String, String>> {
        let registry = &self.hub.registry;
        let Some(nearest) = registry.by_key(self.key).or_else(|| self.parent()) else {
            return self.first_values.cloned();
        };
        registry.lineage(&nearest).find_map(|member| member.variables.lock().clone())
    }

    fn variables(self, setup: &Setup) -> Variables {
        match self.values() {
            // Another machine has variables of its own, and is sent only those that are granted.
            values if setup.config().exec != Exec::Local => {
                let grants = setup.rights.granted();
                let is_granted =
                    |(name, _): &(String, String)| grants.contains(&Grant::Env(name.clone(), None));
                Variables::Added(values.into_iter().flatten().filter(is_granted).collect())
            }
            Some(values) => Variables::Own(values),
            None if setup.variables.is_empty() => Variables::default(),
            None => Variables::Lost(setup.variables.clone()),
        }
    }

    /// Returns the sandbox of its commands.
    pub fn commands(self, setup: &Setup) -> Arc<Sandbox> {
        self.hub.servers.sandbox(&setup.config().exec, self.spec(setup, &setup.place))
    }

    /// Returns the sandbox of the directory that a person gave it, wherever the agent has moved since.
    pub fn project(self, setup: &Setup) -> Arc<Sandbox> {
        self.hub.servers.sandbox(&setup.config().exec, self.spec(setup, &setup.bound))
    }

    /// Returns the sandbox for orders about the whole tree at `place`. It may also write `holder`.
    pub fn tree(self, setup: &Setup, place: &Place, holder: Option<PathBuf>) -> Arc<Sandbox> {
        self.hub.servers.sandbox(&setup.config().exec, SandboxSpec { holder, ..self.tree_spec(setup, place) })
    }

    /// The same for the tree that it works in, which is its workspace if it has one.
    pub fn whole(self, setup: &Setup) -> Arc<Sandbox> {
        let place = setup.workspace.as_ref().map_or_else(|| setup.bound.whole(), |own| own.copy.clone());
        self.tree(setup, &place, None)
    }

    /// Returns the sandbox for orders about `checkpoint`, which may be from an earlier cwd or machine.
    pub fn checkpoint(self, setup: &Setup, checkpoint: &Checkpoint) -> Arc<Sandbox> {
        let project = Some(checkpoint.project().into());
        self.hub
            .servers
            .sandbox(&checkpoint.exec, SandboxSpec { project, ..self.tree_spec(setup, &checkpoint.place) })
    }

    fn tree_spec(self, setup: &Setup, place: &Place) -> SandboxSpec {
        if *place == setup.bound.whole() {
            return self.spec(setup, &setup.bound);
        }
        // The agent's directory may lie as far below the top there as it does here.
        let below = setup.bound.cwd.strip_prefix(setup.bound.root()).unwrap_or("".as_ref());
        SandboxSpec { given: vec![place.cwd.join(below), place.cwd.clone()], ..self.spec(setup, place) }
    }

    fn spec(self, setup: &Setup, place: &Place) -> SandboxSpec {
        let view = self.view(setup);
        let mut env = BTreeMap::from_iter(view.clone().map(|view| ("OLLIE".into(), view)));
        env.extend(setup.config().path.as_ref().map(|path| ("PATH".into(), path.clone())));
        let elders = self.parent().into_iter().flat_map(|parent| self.hub.registry.lineage(&parent));
        let given = elders.map(|elder| elder.setup().bound.cwd.clone()).chain([setup.bound.cwd.clone()]);
        SandboxSpec {
            grants: setup.rights.granted(),
            variables: self.variables(setup),
            env,
            view: view.map(Into::into),
            given: given.collect(),
            workspace: setup.copy_and_original(),
            project: Some(setup.project().into()),
            ..SandboxSpec::new(self.key, place.clone(), &setup.config().sandbox)
        }
    }
}

/// Returns `job` as one of the session's commands, with the rights that the session has now.
pub fn command(hub: &Hub, session: &Session, mut job: Job) -> Sandboxed {
    job.env.insert("OLLIE_SESSION_ID".into(), session.name());
    Sandboxed { sandbox: of_commands(hub, session), job: Job { edition: next_edition(), ..job } }
}

pub fn of_commands(hub: &Hub, session: &Session) -> Arc<Sandbox> {
    Owner::of(hub, session).commands(&session.setup())
}

/// Returns the text of the file `enter`.
pub async fn entrance(hub: &Hub, session: &Session) -> ninep::Result<String> {
    if session.setup().config().exec != Exec::Local {
        return Err(ninep::Error::invalid(
            "its tools run on another machine; use its file shell, or ! in the chat",
        ));
    }
    of_commands(hub, session).entrance().await
}

/// Tells whether the session's commands see a workspace at the project's path. If execfs does not answer, no command
/// can run, and the next one says why.
pub async fn is_at_project(hub: &Hub, session: &Session) -> bool {
    !session.setup().copied_from.is_empty()
        && of_commands(hub, session).outline().await.is_ok_and(|outline| outline.is_at_project)
}

/// Returns the directories from which the paths in a session's calls, and the patterns for them, count.
pub fn places(hub: &Hub, setup: &Setup) -> pattern::Places {
    pattern::Places {
        cwd: setup.place.cwd.clone(),
        root: setup.place.root().into(),
        home: hub.servers.home.clone(),
        workspace: setup.copy_and_original(),
    }
}

/// Returns the `$OLLIE` of the session's tools, if they have one.
pub fn view(hub: &Hub, session: &Session) -> Option<String> {
    Owner::of(hub, session).view(&session.setup())
}

/// Returns a number by which execfs tells newer grants from older ones.
pub fn next_edition() -> i64 {
    static EDITION: AtomicI64 = AtomicI64::new(0);
    // It goes on rising when sessionfs restarts, and when the clock is set back.
    EDITION.fetch_max(jiff::Timestamp::now().as_microsecond(), Relaxed);
    EDITION.fetch_add(1, Relaxed)
}
