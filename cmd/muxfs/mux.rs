//! What the main namespace and every view share.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use namespace::{Changes, Live, Mounted, Namespace};
use ninep::{Error, Files, NodeRef, Notes, Result};

use crate::dialer::Dialer;

/// How long a server has to give its part.
pub const PATIENCE: Duration = Duration::from_secs(1);

pub struct Mux {
    pub dialer: Dialer,
    pub notes: Arc<Notes>,
    changes: Changes,
    main: OnceLock<Arc<Live>>,
}

impl Mux {
    pub fn new(dialer: Dialer) -> Arc<Self> {
        Arc::new(Self { dialer, notes: Arc::default(), changes: Changes::default(), main: OnceLock::new() })
    }

    /// The main namespace, which holds only the files `own` until a script runs in it.
    pub fn main(&self, own: impl FnOnce() -> NodeRef) -> &Arc<Live> {
        self.main.get_or_init(|| Live::new(self.namespace(own())))
    }

    /// An empty namespace around the files `own`. What is made through one shows at once in all.
    pub fn namespace(&self, own: NodeRef) -> Namespace {
        Namespace::new(own, self.changes.clone())
    }

    /// Each server's `file`, with the first place where that server is mounted.
    async fn parts(&self, file: &str) -> Vec<(Mounted, Result<String>)> {
        let mut servers = self.main.get().map(|main| main.current().servers()).unwrap_or_default();
        let mut seen = HashSet::new();
        servers.retain(|mounted| seen.insert(mounted.server.clone()));
        let reads = servers.into_iter().map(|mounted| async move {
            let part = tokio::time::timeout(PATIENCE, mounted.root.read(file)).await;
            let silent = format!("{} does not answer", mounted.server);
            (mounted, part.unwrap_or_else(|_| Err(Error::new(libc::ENOTCONN, silent))))
        });
        join_all(reads).await
    }

    /// Returns the servers' lines of `help`. It asks by the name with a dot, which no stored file is likely to have.
    pub async fn help(&self) -> String {
        let mut help = String::new();
        for (Mounted { prefix, .. }, part) in self.parts(".help").await {
            help.extend(
                text::plain(&part.unwrap_or_default()).lines().map(|line| format!("{prefix}{line}\n")),
            );
        }
        help
    }

    /// Returns the servers' faults among the lines of `refusals`, by time. A union passes over a server that is
    /// down, so this is where that shows.
    pub async fn faults(&self, refusals: &str) -> String {
        let mut all = String::new();
        let outages = Notes::default();
        for (Mounted { prefix, .. }, part) in self.parts(".errors").await {
            match part {
                Ok(part) => all.extend(
                    text::plain(&part)
                        .lines()
                        .map(|line| line.replacen('\t', &format!("\t{prefix}"), 1) + "\n"),
                ),
                Err(error) if error.errno == libc::ENOTCONN => outages.note(&format!("/{prefix}"), error),
                Err(_) => {}
            }
        }
        all += refusals;
        let mut lines: Vec<_> = all.split_inclusive('\n').collect();
        lines.sort_by_key(|line| line.split('\t').next());
        // Outages go first, so that the last line is always the latest refusal.
        outages.text() + &lines.concat()
    }
}
