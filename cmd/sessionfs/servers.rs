//! The other servers, as sessionfs reaches them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use config::{Config, Exec};
use job::{Execfs, Sandbox, SandboxSpec};
use llm::{Choice, ModelInfo};
use ninep::{Error, Files, Kept, Link, NodeRef, Result};
use parking_lot::Mutex;
use project::Project;
use service::{Principal, Recent};
use session::{History, Setup};
use settings::Settings;
use tokio::sync::OnceCell;

use crate::cache::{Cache, Snapshot};

const EXECFS_START: Duration = Duration::from_secs(10);

/// How many sandboxes and sessions are kept ready for a next command or turn, and for how long.
const MAX_READY: usize = 64;
const READY_FOR: Duration = Duration::from_secs(30);

/// What makes a session's next turn quick. It is for one set of its settings.
pub struct Ready {
    key: String,
    setup: Arc<Setup>,
    /// muxfs's files, of which this holds the view's `generation` open.
    pub muxfs: Kept,
    /// The root of its view.
    pub view: OnceCell<NodeRef>,
    pub history: Arc<std::sync::Mutex<History>>,
}

/// Two views with the same version have the same tools, templates and skills.
#[derive(Clone)]
pub struct ViewVersion {
    /// It covers all but the project's own files.
    pub generation: String,
    pub project: Arc<Project>,
}

impl PartialEq for ViewVersion {
    fn eq(&self, other: &Self) -> bool {
        self.generation == other.generation
            && self.project.layer == other.project.layer
            && self.project.skills == other.project.skills
    }
}

pub struct Servers {
    pub settings: Settings,
    /// The user's home, free of links.
    pub home: PathBuf,
    pub mount: Option<PathBuf>,
    pub backendfs: Kept,
    mcpfs: Arc<Link>,
    roots: Mutex<HashMap<String, NodeRef>>,
    execs: Mutex<BTreeMap<Exec, Execfs>>,
    sandboxes: Recent<(Exec, Arc<Sandbox>)>,
    ready: Recent<Ready>,
    agents_dir: OnceCell<NodeRef>,
    agents: Cache<u32>,
    /// What has been read from sessions' views.
    pub views: Cache<ViewVersion>,
}

impl Servers {
    pub fn new(settings: Settings, mount: Option<PathBuf>) -> Self {
        Self {
            backendfs: Kept::new(service::connect(&settings, "backendfs")),
            mcpfs: Link::unix(settings.socket("mcpfs")),
            home: settings.home().canonicalize().unwrap_or_else(|_| settings.home()),
            settings,
            mount,
            roots: Mutex::default(),
            execs: Mutex::default(),
            sandboxes: Recent::new(MAX_READY, READY_FOR),
            ready: Recent::new(MAX_READY, READY_FOR),
            agents_dir: OnceCell::new(),
            agents: Cache::default(),
            views: Cache::default(),
        }
    }

    /// The root of the server posted as `name`.
    pub fn get(&self, name: &str) -> NodeRef {
        let mut roots = self.roots.lock();
        roots.entry(name.to_owned()).or_insert_with(|| service::connect(&self.settings, name)).clone()
    }

    pub fn mcpfs_as(&self, who: &Principal) -> NodeRef {
        self.mcpfs.attach(&who.to_string(), "")
    }

    pub fn execfs(&self, exec: &Exec) -> Execfs {
        self.execs.lock().entry(exec.clone()).or_insert_with(|| Execfs::new(self.get(exec.server()))).clone()
    }

    /// Returns the sandbox for `spec`, which is the one of last time if that was lately.
    pub fn sandbox(&self, exec: &Exec, spec: SandboxSpec) -> Arc<Sandbox> {
        let make = || (exec.clone(), Arc::new(self.execfs(exec).sandbox(spec.clone())));
        self.sandboxes.get(|(on, sandbox)| sandbox.spec == spec && on == exec, make).1.clone()
    }

    /// Returns what is kept for the session `key`. New settings may mean another view, so they start afresh.
    pub fn ready(&self, key: &str, setup: Arc<Setup>) -> Arc<Ready> {
        self.ready.forget(|ready| ready.key == key && !Arc::ptr_eq(&ready.setup, &setup));
        let make = || Ready {
            key: key.into(),
            setup,
            muxfs: Kept::new(self.get("ollie")),
            view: OnceCell::new(),
            history: Arc::default(),
        };
        self.ready.get(|ready| ready.key == key, make)
    }

    /// Lets go of all that is kept ready for the session `key`.
    pub fn forget(&self, key: &str) {
        self.sandboxes.forget(|(_, sandbox)| sandbox.spec.owner == key);
        self.ready.forget(|ready| ready.key == key);
    }

    /// Returns dirfs's `a/` as it is now.
    pub async fn agent_files(&self) -> Result<Arc<Snapshot>> {
        let dir = self.agents_dir.get_or_try_init(|| async { self.get("dirfs").at("a").await }).await?;
        self.agents.at(Some(dir.stat().await?.version).filter(|version| *version != 0), dir.clone()).await
    }

    /// Tells whether a program listens under the name of `exec`, even if the machine behind it is lost.
    pub async fn is_posted(&self, exec: &Exec) -> bool {
        let refusal = tokio::net::UnixStream::connect(self.settings.socket(exec.server())).await.err();
        !matches!(refusal.and_then(|error| error.raw_os_error()), Some(libc::ENOENT | libc::ECONNREFUSED))
    }

    /// The servers start side by side, so work that is due at the start gives execfs a while to listen.
    pub async fn await_execfs(&self) {
        let listens = service::await_server(&self.settings, Exec::Local.server());
        tokio::time::timeout(EXECFS_START, listens).await.ok();
    }

    /// Returns the fallback of `config`. It has its own window, since `contextWindow` was meant for another model.
    pub async fn fallback(&self, config: &Config) -> Option<Choice> {
        let name = config.fallback.as_ref()?;
        let backendfs = &self.get("backendfs");
        // What is down lists nothing, and the request to it says why.
        let backends = backendfs.read("backends").await.unwrap_or_default();
        let models_of =
            |backend| async move { backendfs.ask("backend.models", backend).await.unwrap_or_default() };
        Some(Choice::named(name, &config.choice.backend, &backends, models_of).await)
    }

    pub async fn model_info(&self, choice: &Choice) -> Result<ModelInfo> {
        let query = serde_json::to_vec(choice).map_err(Error::invalid)?;
        let answer = self.backendfs.ask("modelinfo", query).await?;
        serde_json::from_str(&answer)
            .map_err(|error| Error::failed(format!("backendfs's modelinfo: {error}")))
    }
}
