//! The other servers, as sessionfs reaches them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use config::Exec;
use job::{Execfs, Sandbox, SandboxSpec};
use llm::{Choice, ModelInfo};
use ninep::{Error, Files, Link, NodeRef, Result};
use parking_lot::Mutex;
use service::{Principal, Recent};
use settings::Settings;

const EXECFS_START: Duration = Duration::from_secs(10);

/// How many sandboxes are kept ready for a next command or turn, and for how long.
const MAX_SANDBOXES: usize = 64;
const SANDBOX_LIFE: Duration = Duration::from_secs(30);

pub struct Servers {
    pub settings: Settings,
    /// The user's home, free of links.
    pub home: PathBuf,
    pub mount: Option<PathBuf>,
    mcpfs: Arc<Link>,
    roots: Mutex<HashMap<String, NodeRef>>,
    execs: Mutex<BTreeMap<Exec, Execfs>>,
    sandboxes: Recent<(Exec, Arc<Sandbox>)>,
}

impl Servers {
    pub fn new(settings: Settings, mount: Option<PathBuf>) -> Self {
        Self {
            mcpfs: Link::unix(settings.socket("mcpfs")),
            home: settings.home().canonicalize().unwrap_or_else(|_| settings.home()),
            settings,
            mount,
            roots: Mutex::default(),
            execs: Mutex::default(),
            sandboxes: Recent::new(MAX_SANDBOXES, SANDBOX_LIFE),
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

    /// Lets go of the sandboxes of the session `key`.
    pub fn forget_sandboxes(&self, key: &str) {
        self.sandboxes.forget(|(_, sandbox)| sandbox.spec.owner == key);
    }

    /// The servers start side by side, so work that is due at the start gives execfs a while to listen.
    pub async fn await_execfs(&self) {
        let listens = service::await_server(&self.settings, Exec::Local.server());
        tokio::time::timeout(EXECFS_START, listens).await.ok();
    }

    pub async fn model_info(&self, choice: &Choice) -> Result<ModelInfo> {
        let query = serde_json::to_vec(choice).map_err(Error::invalid)?;
        let answer = self.get("backendfs").ask("modelinfo", query).await?;
        serde_json::from_str(&answer)
            .map_err(|error| Error::failed(format!("backendfs's modelinfo: {error}")))
    }
}
