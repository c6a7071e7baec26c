//! Keeps the few values that were used last, for a while.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A value that is let go lives on for whoever still holds it, and the next user gets a new one.
pub struct Recent<V> {
    /// Each value with the time at which it is let go, the earliest first.
    kept: Arc<Mutex<Kept<V>>>,
    most: usize,
    life: Duration,
}

struct Kept<V> {
    values: VecDeque<(Instant, Arc<V>)>,
    has_timer: bool,
}

impl<V: Send + Sync + 'static> Recent<V> {
    /// It keeps `most` values, each for `life` after its last use.
    pub fn new(most: usize, life: Duration) -> Self {
        Self { kept: Arc::new(Mutex::new(Kept { values: VecDeque::new(), has_timer: false })), most, life }
    }

    /// Returns the value that `is_wanted`, or else a new one from `make`.
    pub fn get(&self, is_wanted: impl Fn(&V) -> bool, make: impl FnOnce() -> V) -> Arc<V> {
        let mut kept = self.kept.lock();
        let known = kept.values.iter().rposition(|(_, value)| is_wanted(value));
        let value = known
            .and_then(|index| kept.values.remove(index))
            .map_or_else(|| Arc::new(make()), |(_, value)| value);
        kept.values.push_back((Instant::now() + self.life, value.clone()));
        if kept.values.len() > self.most {
            kept.values.pop_front();
        }
        if !std::mem::replace(&mut kept.has_timer, true) {
            tokio::spawn(expire(self.kept.clone()));
        }
        value
    }

    pub fn values(&self) -> Vec<Arc<V>> {
        self.kept.lock().values.iter().map(|(_, value)| value.clone()).collect()
    }

    pub fn forget(&self, is_unwanted: impl Fn(&V) -> bool) {
        self.kept.lock().values.retain(|(_, value)| !is_unwanted(value));
    }
}

/// Lets go of each value at its time, and returns when none is left.
async fn expire<V>(kept: Arc<Mutex<Kept<V>>>) {
    let next = || {
        let mut kept = kept.lock();
        kept.values.retain(|(end, _)| *end > Instant::now());
        kept.has_timer = !kept.values.is_empty();
        kept.values.front().map(|(end, _)| *end)
    };
    while let Some(end) = next() {
        sleep_until(end).await;
    }
}
