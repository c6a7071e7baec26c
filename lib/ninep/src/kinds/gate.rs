//! The wait between a write and its close.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// Lets reads wait for text that is written but not yet closed.
///
/// FUSE reports a close only after the writer has moved on, so without this `echo hi > prompt; cat state`
/// would race. A writer that keeps its file open delays others only briefly after each write.
#[derive(Clone, Default)]
pub struct Gate {
    own: watch::Sender<Unclosed>,
    outer: Option<watch::Sender<Unclosed>>,
}

#[derive(Clone, Copy, Default)]
struct Unclosed {
    open: usize,
    awaited_until: Option<Instant>,
}

pub(super) struct Mark(Gate);

impl Gate {
    const PATIENCE: Duration = Duration::from_secs(1);

    /// A gate for a directory inside this one's. Its messages hold back this gate's reads too.
    pub fn inner(&self) -> Self {
        Self { own: Default::default(), outer: Some(self.own.clone()) }
    }

    fn update(&self, change: impl Fn(&mut Unclosed)) {
        self.outer.iter().chain([&self.own]).for_each(|unclosed| unclosed.send_modify(&change));
    }

    pub(super) fn mark(&self) -> Mark {
        let awaited_until = Some(Instant::now() + Self::PATIENCE);
        self.update(|unclosed| *unclosed = Unclosed { open: unclosed.open + 1, awaited_until });
        Mark(self.clone())
    }

    pub async fn settle(&self) {
        let unclosed = *self.own.borrow();
        if let Unclosed { open: 1.., awaited_until: Some(deadline) } = unclosed {
            let mut changes = self.own.subscribe();
            tokio::time::timeout_at(deadline, changes.wait_for(|unclosed| unclosed.open == 0)).await.ok();
        }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.0.update(|unclosed| unclosed.open -= 1);
    }
}
