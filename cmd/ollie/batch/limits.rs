//! What all the tasks of a batch share: its money, and its provider's patience.

use std::cell::Cell;
use std::time::Duration;

use llm::Usage;
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Budget {
    most: Option<f64>,
    pub spent: Cell<f64>,
    is_unpriced: Cell<bool>,
}

impl Budget {
    pub fn new(most: Option<f64>, spent: f64) -> Self {
        Self { most, spent: spent.into(), is_unpriced: false.into() }
    }

    pub fn add(&self, dollars: f64) {
        self.spent.set(self.spent.get() + dollars);
    }

    pub fn note(&self, usage: &Usage) {
        self.is_unpriced.set(self.is_unpriced.get() || usage.cost.is_none());
    }

    pub fn left(&self) -> Option<f64> {
        self.most.map(|most| (most - self.spent.get()).max(0.0))
    }

    /// Why no more requests may be sent, if they may not.
    pub fn refusal(&self) -> Option<String> {
        let most = self.most?;
        if self.is_unpriced.get() {
            return Some("--max-cost cannot be kept, since the model has no price; give it one in ~/.config/ollie/prices".into());
        }
        (self.spent.get() >= most - 1e-9)
            .then(|| format!("it has spent ${:.4}, and --max-cost is {most}; raise that", self.spent.get()))
    }
}

/// How many tasks run at once. A rate limit halves that, and each task that ends adds one.
pub struct Pace {
    most: usize,
    pub jobs: Cell<usize>,
    pause: Cell<Duration>,
    until: Cell<Instant>,
}

impl Pace {
    pub fn new(most: usize) -> Self {
        Self { most, jobs: most.into(), pause: FIRST_PAUSE.into(), until: Instant::now().into() }
    }

    /// Gives when to ask again. Tasks that meet one limit together count once.
    pub fn slow_down(&self) -> Instant {
        if self.until.get() <= Instant::now() {
            self.jobs.set(self.jobs.get().div_ceil(2));
            self.until.set(Instant::now() + self.pause.get());
            self.pause.set((self.pause.get() * 2).min(LONGEST_PAUSE));
        }
        self.until.get() + self.pause.get().mul_f64(fastrand::f64() / 2.0)
    }

    pub fn speed_up(&self) {
        self.jobs.set((self.jobs.get() + 1).min(self.most));
        self.pause.set(FIRST_PAUSE);
    }
}
