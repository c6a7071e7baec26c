//! The other servers, as sessionfs reaches them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use config::Exec;
use job::Execfs;
use llm::{Choice, ModelInfo};
use ninep::{Error, Files, Link, NodeRef, Result};
use parking_lot::Mutex;
use service::Principal;
use settings::Settings;

const EXECFS_START: Duration = Duration::from_secs(10);

pub struct Servers {
    pub settings: Settings,
    pub mount: Option<PathBuf>,
    mcpfs: Arc<Link>,
    roots: Mutex<HashMap<String, NodeRef>>,
}

impl Servers {
    pub fn new(settings: Settings, mount: Option<PathBuf>) -> Self {
        Self { mcpfs: Link::unix(settings.socket("mcpfs")), settings, mount, roots: Mutex::default() }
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
        Execfs::new(self.get(exec.server()))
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
