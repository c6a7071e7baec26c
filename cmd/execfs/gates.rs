//! What an enclosure's commands may reach beyond it, as that changes, and who is asked for more.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use job::{Grant, Host, Output, Rules};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, mpsc, watch};

/// A command can ask for no more hosts than this at once.
const MAX_WAITING: usize = 16;

#[derive(Default)]
pub struct Gates {
    open: watch::Sender<Open>,
    /// The running jobs whose clients answer, oldest first.
    askers: Mutex<Vec<mpsc::WeakSender<Output>>>,
    /// Each host that has been asked for, with why it was refused once it is.
    waiting: Mutex<HashMap<String, Arc<SetOnce<String>>>>,
}

#[derive(Default)]
struct Open {
    of_profile: Vec<Grant>,
    rules: Rules,
}

impl Open {
    fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.of_profile.iter().chain(&self.rules.grants)
    }

    fn allows(&self, host: &Host, port: u16) -> bool {
        self.grants().any(|grant| matches!(grant, Grant::Host(own) if own.allows(host.name(), port)))
    }

    /// Programs do not send a loopback address to a proxy, so such a host counts as a port too.
    fn ports(&self) -> BTreeSet<u16> {
        let port = |grant: &Grant| match grant {
            Grant::Port(port) => Some(*port),
            Grant::Host(host) => host.port().filter(|_| host.address().is_some_and(|it| it.is_loopback())),
            _ => None,
        };
        self.grants().filter_map(port).collect()
    }
}

impl Gates {
    pub fn set_profile(&self, grants: Vec<Grant>) {
        self.open.send_modify(|open| open.of_profile = grants);
    }

    pub fn set_rules(&self, rules: &Rules) {
        self.open.send_modify(|open| {
            if rules.edition >= open.rules.edition {
                open.rules = rules.clone();
            }
        });
        let open = self.open.borrow();
        self.waiting
            .lock()
            .retain(|line, _| !open.grants().any(|grant| line.parse().is_ok_and(|it| grant.covers(&it))));
    }

    pub fn ports(&self) -> BTreeSet<u16> {
        self.open.borrow().ports()
    }

    pub fn add_asker(&self, asker: &mpsc::Sender<Output>) {
        let mut askers = self.askers.lock();
        askers.retain(|it| it.strong_count() > 0);
        askers.push(asker.downgrade());
    }

    pub fn refuse(&self, grant: &Grant, cause: &str) {
        self.waiting.lock().remove(&grant.to_string()).map(|refusal| refusal.set(cause.to_owned()));
    }

    /// Returns once `host` is granted, or with what the command is to be told.
    pub async fn pass(&self, host: &Host, port: u16) -> Result<(), String> {
        let mut open = self.open.subscribe();
        if open.borrow().allows(host, port) {
            return Ok(());
        }
        let line = Grant::Host(host.clone()).to_string();
        let refusal = {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, refusal| Arc::strong_count(refusal) > 1);
            if waiting.len() >= MAX_WAITING && !waiting.contains_key(&line) {
                return Err(format!("{MAX_WAITING} hosts are being asked for already"));
            }
            waiting.entry(line.clone()).or_default().clone()
        };
        let asker = self.askers.lock().iter().rev().find_map(mpsc::WeakSender::upgrade);
        let unasked = || format!("{host} is not granted. Ask the user for the grant: {line}");
        asker.ok_or_else(unasked)?.send(Output::Ask(line.clone())).await.map_err(|_| unasked())?;
        tokio::select! {
            biased;
            _ = open.wait_for(|open| open.allows(host, port)) => Ok(()),
            cause = refusal.wait() => Err(cause.clone()),
        }
    }

    /// Returns once `host` is no longer granted.
    pub async fn closes(&self, host: &Host, port: u16) {
        self.open.subscribe().wait_for(|open| !open.allows(host, port)).await.ok();
    }
}
