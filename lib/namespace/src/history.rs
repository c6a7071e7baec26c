//! The commands that still matter. A bind takes NEW as it stood, so a script that rebuilds a namespace
//! must also make, and then take away, whatever lay there at the time.

use std::collections::HashSet;
use std::sync::Arc;

use crate::Binding;
use crate::command::Command;

#[derive(Clone, Default)]
pub struct History(Vec<Arc<Step>>);

/// One accepted command. Bindings are known by their serial numbers.
pub struct Step {
    pub command: Command,
    pub made: Option<u64>,
    /// What its NEW was made of.
    pub needs: Vec<u64>,
    pub ended: Vec<u64>,
}

impl History {
    /// Adds `step`, and forgets all that the `current` bindings can do without.
    pub fn add(&mut self, step: Step, current: &[Binding]) {
        self.0.push(Arc::new(step));
        let mut kept: HashSet<_> = current.iter().map(|binding| binding.serial).collect();
        for step in self.0.iter().rev() {
            if step.made.is_some_and(|made| kept.contains(&made)) {
                kept.extend(&step.needs);
            }
        }
        self.0.retain_mut(|step| {
            if step.made.is_some_and(|made| kept.contains(&made)) {
                return true;
            }
            let matters = step.ended.iter().any(|ended| kept.contains(ended));
            if let (true, Command::Bind { old, .. }) = (matters, &step.command) {
                // All that is left of a replacement is that it cleared its place.
                let command = Command::Unmount { new: None, old: old.clone() };
                *step = Arc::new(Step { command, made: None, needs: Vec::new(), ended: step.ended.clone() });
            }
            matters
        });
    }

    /// How many mounts and binds its script holds. It holds no more unmounts than that.
    pub fn bindings(&self) -> usize {
        self.0.iter().filter(|step| step.made.is_some()).count()
    }

    pub fn script(&self) -> String {
        self.0.iter().map(|step| format!("{}\n", step.command)).collect()
    }
}
