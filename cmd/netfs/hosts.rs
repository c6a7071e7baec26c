//! The hosts that may be reached, and the connections that wait for an answer about one.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rights::Host;
use tokio::sync::{SetOnce, broadcast, watch};

/// Commands can ask for no more hosts than this at once.
const MAX_WAITING: usize = 16;
/// How many questions a reader may fall behind.
const MAX_UNREAD: usize = 1024;

pub struct Hosts {
    pub allowed: watch::Sender<Vec<Host>>,
    /// Carries the host of each connection that starts to wait.
    pub questions: broadcast::Sender<Host>,
    /// Each host that has been asked for, with the cause of its refusal once there is one.
    waiting: Mutex<BTreeMap<Host, Arc<SetOnce<String>>>>,
}

impl Default for Hosts {
    fn default() -> Self {
        let questions = broadcast::Sender::new(MAX_UNREAD);
        Self { allowed: Default::default(), questions, waiting: Default::default() }
    }
}

fn allows(allowed: &[Host], host: &Host, port: u16) -> bool {
    allowed.iter().any(|own| own.allows(host.name(), port))
}

impl Hosts {
    /// Fails the connections that wait for `host`.
    pub fn refuse(&self, host: &Host, cause: String) {
        self.waiting.lock().remove(host).map(|refusal| refusal.set(cause));
    }

    /// Returns once `host` is allowed, or with what the command is to be told.
    pub async fn admit(&self, host: &Host, port: u16) -> Result<(), String> {
        let mut allowed = self.allowed.subscribe();
        if allows(&allowed.borrow(), host, port) {
            return Ok(());
        }
        let refusal = {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, refusal| Arc::strong_count(refusal) > 1);
            if waiting.len() >= MAX_WAITING && !waiting.contains_key(host) {
                return Err(format!("{MAX_WAITING} hosts are being asked for already"));
            }
            waiting.entry(host.clone()).or_default().clone()
        };
        self.questions.send(host.clone()).map_err(|_| not_granted(host))?;
        tokio::select! {
            biased;
            _ = allowed.wait_for(|allowed| allows(allowed, host, port)) => Ok(()),
            cause = refusal.wait() => Err(cause.clone()),
        }
    }

    /// Returns once `host` is no longer allowed.
    pub async fn revoked(&self, host: &Host, port: u16) {
        self.allowed.subscribe().wait_for(|allowed| !allows(allowed, host, port)).await.ok();
    }
}

pub fn not_granted(host: &Host) -> String {
    format!("{host} is not granted. Ask the user for the grant: host {host}")
}
