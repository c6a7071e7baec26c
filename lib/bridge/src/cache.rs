//! The kernel keeps the names of directories for a second, which makes `ls -l` of many sessions
//! quick. A write can rename or remove any of them, so this remembers them, to take them back.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use fuser::{INodeNo, Notifier};
use ninep::{NodeRef, Qid};
use parking_lot::Mutex;

use crate::inodes::Inodes;
use crate::sweep::Sweeper;

/// How long the kernel may keep what it is told.
pub(crate) const TTL: Duration = Duration::from_secs(1);
/// How long a writer waits for names to expire.
const EXPIRY_WAIT: Duration = Duration::from_millis(250);
/// A lookup that has taken this long is waiting for a stalled server.
const STUCK: Duration = Duration::from_millis(100);

/// The directory names that the kernel may be holding.
pub struct Cache {
    pub(crate) inodes: Arc<Mutex<Inodes>>,
    notifier: OnceLock<Notifier>,
    state: Mutex<State>,
    sweeper: Arc<Sweeper>,
    /// Held while names expire, so that a second writer does not return ahead of the first.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    can_expire: bool,
    changed: Option<Instant>,
    granted: VecDeque<(Instant, INodeNo, String)>,
    lookups: HashMap<u64, (INodeNo, Instant)>,
    next_lookup: u64,
}

/// A lookup in progress, during which the kernel holds its directory's lock.
pub(crate) struct Lookup<'a>(&'a Cache, u64);

impl Drop for Lookup<'_> {
    fn drop(&mut self) {
        self.0.state.lock().lookups.remove(&self.1);
    }
}

impl Cache {
    pub(crate) fn new(root: NodeRef) -> Self {
        Self {
            inodes: Arc::new(Mutex::new(Inodes::new(root))),
            notifier: OnceLock::new(),
            state: Mutex::default(),
            sweeper: Arc::default(),
            turn: Default::default(),
        }
    }

    pub(crate) fn connect(&self, notifier: Notifier) {
        self.notifier.get_or_init(|| notifier);
    }

    /// Until this is called, no directory's name is cached.
    pub(crate) fn enable(&self) {
        self.state.lock().can_expire = true;
    }

    pub(crate) fn looking_in(&self, dir: INodeNo) -> Lookup<'_> {
        let mut state = self.state.lock();
        state.next_lookup += 1;
        let id = state.next_lookup;
        state.lookups.insert(id, (dir, Instant::now()));
        Lookup(self, id)
    }

    /// How long the kernel may keep the directory `name`, which the server was `asked` about then.
    pub(crate) fn grant(&self, parent: INodeNo, name: &str, asked: Instant) -> Duration {
        let mut state = self.state.lock();
        if !state.can_expire || state.changed.is_some_and(|changed| changed >= asked) {
            return Duration::ZERO;
        }
        // The kernel's second starts a little after ours.
        while state.granted.front().is_some_and(|(at, ..)| at.elapsed() > 2 * TTL) {
            state.granted.pop_front();
        }
        state.granted.push_back((Instant::now(), parent, name.to_owned()));
        TTL.saturating_sub(asked.elapsed())
    }

    /// Whether a name that was looked up then may be taken to mean the same now.
    pub(crate) fn still_holds(&self, asked: Instant) -> bool {
        asked.elapsed() < TTL && self.state.lock().changed.is_none_or(|changed| changed < asked)
    }

    /// Makes the kernel ask again about every directory, and waits briefly until it will.
    pub async fn expire(self: Arc<Self>) {
        let _ = tokio::time::timeout(EXPIRY_WAIT, self.expire_soon()).await;
    }

    /// Makes the kernel forget `name` and all below it, which it would otherwise keep until memory is
    /// short. `dir` is the directory that held it, an entry of the root.
    pub async fn evict(&self, dir: Qid, name: String) {
        let dir = self.inodes.lock().find(INodeNo::ROOT, dir);
        if let Some((dir, notifier)) = dir.zip(self.notifier.get().cloned()) {
            // This fails for a name that the kernel has already dropped.
            let _ = tokio::task::spawn_blocking(move || notifier.inval_entry(dir, name.as_ref())).await;
        }
    }

    /// For a request that holds a directory's lock, which expiry needs.
    pub(crate) fn expire_soon(self: Arc<Self>) -> tokio::task::JoinHandle<()> {
        self.state.lock().changed = Some(Instant::now());
        if let Some(notifier) = self.notifier.get() {
            self.sweeper.count(&self.inodes, notifier);
        }
        tokio::spawn(async move {
            let _turn = self.turn.lock().await;
            let names = self.take_granted();
            let Some(notifier) = self.notifier.get().filter(|_| !names.is_empty()).cloned() else { return };
            let expiry = tokio::task::spawn_blocking(move || {
                for (_, parent, name) in names {
                    // This fails for a name that the kernel has already dropped.
                    let _ = notifier.expire_entry(parent, name.as_ref());
                }
            });
            let _ = tokio::time::timeout(TTL, expiry).await;
        })
    }

    /// Leaves out directories where a lookup is stuck: queueing for the lock of one would hold up
    /// every later lookup in it.
    fn take_granted(&self) -> VecDeque<(Instant, INodeNo, String)> {
        let mut state = self.state.lock();
        let mut names = std::mem::take(&mut state.granted);
        for (dir, _) in state.lookups.values().filter(|(_, began)| began.elapsed() > STUCK) {
            names.retain(|(_, parent, _)| parent != dir);
        }
        names
    }
}
