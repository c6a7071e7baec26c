//! Giving memory back once a server has nothing to do.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;

const QUIET: Duration = Duration::from_secs(2);
/// How often a timer may wake the runtime before it is due.
const OWN_WAKES: u64 = 3;

static WAKES: AtomicU64 = AtomicU64::new(0);
static WOKEN: Notify = Notify::const_new();

/// The runtime calls this whenever it wakes.
pub fn note_wake() {
    WAKES.fetch_add(1, Relaxed);
    WOKEN.notify_waiters();
}

/// For ever. While the server stays idle, this sets no timer.
pub async fn shrink() {
    loop {
        let before = WAKES.load(Relaxed);
        tokio::time::sleep(QUIET).await;
        if WAKES.load(Relaxed) - before <= OWN_WAKES {
            program::release_memory();
            WOKEN.notified().await;
        }
    }
}
