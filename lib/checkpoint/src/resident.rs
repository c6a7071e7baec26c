//! What a process keeps from one order to the next, so that a turn costs by what has changed.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use store::order::{Order, Report};
use store::{Objects, Store};
use worktree::{Index, Watcher};

use crate::Scope;
use crate::follow::{FEW, Follower};
use crate::plan::Prepared;
use crate::project::Project;

/// It serves one root and one store, for any number of owners.
pub struct Resident {
    objects: Option<Objects>,
    follower: Follower,
    prepared: Option<Prepared>,
}

impl Resident {
    /// `index` must use `watcher`, and cover the root.
    pub fn new(watcher: Watcher, index: Arc<Mutex<Index>>) -> Self {
        Self::with(Follower::new(watcher, index, FEW).sweeping())
    }

    pub(crate) fn with(follower: Follower) -> Self {
        Self { objects: None, follower, prepared: None }
    }

    /// Does what [`crate::obey`] does, and also notes what a turn changes in ignored directories.
    pub fn obey(&mut self, scope: &Scope, order: Order) -> Result<Report> {
        let mut project = Project::with(scope, Store::reopen(&scope.store, self.objects.take())?)?;
        // The watcher gives only hints, so whatever an undo or a merge rests on is scanned in full.
        if matches!(order, Order::Begin { .. } | Order::End { .. } | Order::Linger { .. }) {
            project.follower = Some(&mut self.follower);
        }
        let report = crate::carry_out(&mut project, order, &mut self.prepared);
        self.objects = Some(project.store.close());
        report
    }
}
