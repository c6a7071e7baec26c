//! What all of mcpfs's servers share.

use std::time::Duration;

use job::Execfs;
use ninep::{NodeRef, Notes};
use settings::Settings;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::tokens::Vault;

/// More than execfs takes to end a job, in case execfs itself does not answer.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Context {
    pub execfs: Execfs,
    pub sessionfs: NodeRef,
    pub notes: Notes,
    pub vault: Vault,
    pub stopping: CancellationToken,
    /// The servers' lives, and their programs until those are gone.
    pub tasks: TaskTracker,
}

impl Context {
    pub fn new(settings: &Settings) -> Self {
        Self {
            execfs: Execfs::new(service::connect(settings, "execfs")),
            sessionfs: service::connect(settings, "sessionfs"),
            notes: Notes::default(),
            vault: Vault::new(settings),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Ends every server. Were mcpfs simply to exit, their programs would be killed at once.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        tokio::time::timeout(PATIENCE, self.tasks.wait()).await.ok();
    }
}
