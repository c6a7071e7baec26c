//! What has been read from a tree, kept for as long as the tree's version says that it is unchanged.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use authored::AgentFile;
use ninep::{Files, NodeRef, Result};
use parking_lot::Mutex;
use service::Recent;
use tokio::sync::OnceCell;

/// A union passes over a server that is slow to answer, so what was read from one is not believed for ever.
const LONGEST_LIFE: Duration = Duration::from_secs(300);
const MAX_VERSIONS: usize = 16;

/// The contents of the trees that were used last. Trees that have the same version share them.
pub struct Cache<Version>(Recent<(Version, Arc<Contents>)>);

struct Contents {
    taken: Instant,
    names: OnceCell<Vec<String>>,
    texts: ByName<String>,
    agents: ByName<AgentFile>,
}

/// A directory at one version. Each of its files is read on first use.
pub struct Snapshot {
    pub root: NodeRef,
    contents: Arc<Contents>,
}

impl<Version: Send + Sync + 'static> Default for Cache<Version> {
    fn default() -> Self {
        Self(Recent::new(MAX_VERSIONS, LONGEST_LIFE))
    }
}

impl<Version: Clone + PartialEq + Send + Sync + 'static> Cache<Version> {
    /// Returns the directory `root`, with what is known of this version. Nothing is known of a tree that has none.
    pub async fn at(&self, version: Option<Version>, root: NodeRef) -> Result<Arc<Snapshot>> {
        let (names, texts, agents) = Default::default();
        let mut contents = Arc::new(Contents { taken: Instant::now(), names, texts, agents });
        if let Some(version) = version {
            let is_current = |(known, kept): &(Version, Arc<Contents>)| {
                *known == version && kept.taken.elapsed() < LONGEST_LIFE
            };
            contents = self.0.get(is_current, || (version.clone(), contents)).1.clone();
        }
        let list = async {
            Result::<_>::Ok(root.clone().list().await?.into_iter().map(|entry| entry.name).collect())
        };
        contents.names.get_or_try_init(|| list).await?;
        Ok(Arc::new(Snapshot { root, contents }))
    }
}

impl Snapshot {
    pub fn names(&self) -> &[String] {
        self.contents.names.get().map_or(&[], Vec::as_slice)
    }

    /// Reads a file that the version covers.
    pub async fn read(&self, path: &str, limit: usize) -> Result<String> {
        self.texts().get(path, self.root.read_typed(path, limit)).await
    }

    pub fn texts(&self) -> &ByName<String> {
        &self.contents.texts
    }

    pub fn agents(&self) -> &ByName<AgentFile> {
        &self.contents.agents
    }
}

/// Values that are worked out once for each name.
#[derive(Default)]
pub struct ByName<T>(Mutex<HashMap<String, Result<T>>>);

impl<T: Clone> ByName<T> {
    /// Returns the value for `name`, which `make` gives the first time. Of errors, only absence is kept.
    pub async fn get(&self, name: &str, make: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some(known) = self.0.lock().get(name) {
            return known.clone();
        }
        let made = make.await;
        if !made.as_ref().is_err_and(|error| error.errno != libc::ENOENT) {
            self.0.lock().insert(name.to_owned(), made.clone());
        }
        made
    }
}
