//! The kernel keeps a directory that has gone behind its back until memory is short, and so would we and
//! its server. This finds such directories, and has the kernel forget them.

use std::sync::Arc;
use std::time::Duration;

use fuser::Notifier;
use ninep::Result;
use parking_lot::Mutex;

use crate::inodes::{Inodes, KnownDir};

/// The fewest changes between two sweeps.
const FEW: usize = 32;
/// How long a server has to say that a directory is gone.
const PATIENCE: Duration = Duration::from_secs(1);

/// A sweep is due after half as many changes as the last one left directories. So it costs each change
/// a few questions, and needs no timer.
#[derive(Default)]
pub(crate) struct Sweeper(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    changes: usize,
    survivors: usize,
    is_sweeping: bool,
}

impl Progress {
    fn is_due(&self) -> bool {
        self.changes >= FEW.max(self.survivors / 2)
    }
}

impl Sweeper {
    /// Counts something that may have removed a directory.
    pub fn count(self: &Arc<Self>, inodes: &Arc<Mutex<Inodes>>, notifier: &Notifier) {
        let mut progress = self.0.lock();
        progress.changes += 1;
        if progress.is_due() && !std::mem::replace(&mut progress.is_sweeping, true) {
            tokio::spawn(self.clone().sweep(inodes.clone(), notifier.clone()));
        }
    }

    async fn sweep(self: Arc<Self>, inodes: Arc<Mutex<Inodes>>, notifier: Notifier) {
        loop {
            self.0.lock().changes = 0;
            let known = inodes.lock().directories();
            let mut survivors = 0;
            for dir in known {
                if tokio::time::timeout(PATIENCE, is_gone(&dir)).await == Ok(true) {
                    let notifier = notifier.clone();
                    // This fails for a name that the kernel has already dropped.
                    let _ = tokio::task::spawn_blocking(move || {
                        notifier.inval_entry(dir.parent, dir.name.as_ref())
                    })
                    .await;
                } else {
                    survivors += 1;
                }
            }
            let mut progress = self.0.lock();
            progress.survivors = survivors;
            progress.is_sweeping = progress.is_due();
            if !progress.is_sweeping {
                return;
            }
        }
    }
}

/// One that was only renamed, or whose name is another's now, may be someone's working directory.
async fn is_gone(dir: &KnownDir) -> bool {
    fn is_absent<T>(found: Result<T>) -> bool {
        found.is_err_and(|error| error.errno == libc::ENOENT)
    }
    if let Some(node) = &dir.node
        && !is_absent(node.stat().await)
    {
        return false;
    }
    is_absent(dir.parent_node.clone().walk(&dir.name).await)
}
