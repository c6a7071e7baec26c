//! One member of a union, and how long the others wait for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ninep::{Error, NodeRef, Result};
use tokio::time::{sleep, timeout};

/// A request that takes longer than this raises the question whether its server is alive.
const PROMPT: Duration = Duration::from_millis(20);
/// How long a server has to show that it is, unless it failed to last time.
const PATIENCE: Duration = Duration::from_secs(1);
/// How late an answer still clears a server's name.
const PARDON: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Member {
    pub node: NodeRef,
    pub creates: bool,
    silent: Arc<AtomicBool>,
}

impl Member {
    pub fn new(node: NodeRef, creates: bool) -> Self {
        Self { node, creates, silent: Arc::default() }
    }

    /// Waits for `work` as long as the server answers at all, so a slow listing is never cut short.
    pub async fn ask<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome.inspect(|_| self.silent.store(false, Relaxed)),
            () = self.falls_silent() => Err(Error::new(libc::ENOTCONN, "the server does not answer")),
        }
    }

    async fn falls_silent(&self) {
        sleep(PROMPT).await;
        loop {
            let patience = if self.silent.load(Relaxed) { PROMPT } else { PATIENCE };
            if timeout(patience, tokio::spawn(self.clone().probe())).await.is_err() {
                return self.silent.store(true, Relaxed);
            }
            sleep(PATIENCE).await;
        }
    }

    async fn probe(self) {
        if let Ok(Ok(_)) = timeout(PARDON, self.node.stat()).await {
            self.silent.store(false, Relaxed);
        }
    }
}
