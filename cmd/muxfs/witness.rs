//! What muxfs does about the requests that pass through it.

use std::sync::Arc;

use async_trait::async_trait;
use bridge::Cache;
use ninep::{Act, Error, NodeRef, Notes, Qid, Watched, Watcher};

/// Notes refusals, whose words an errno cannot carry, and tells the kernel of changes that it missed.
pub struct Witness {
    notes: Arc<Notes>,
    cache: Option<Arc<Cache>>,
}

impl Witness {
    /// `cache` is that of the mount, for a tree that is used by some other way.
    pub fn over(root: &NodeRef, notes: &Arc<Notes>, cache: Option<Arc<Cache>>) -> NodeRef {
        Watched::wrap(root.clone(), Arc::new(Self { notes: notes.clone(), cache }))
    }
}

#[async_trait]
impl Watcher for Witness {
    async fn saw(&self, act: Act, path: &str, refusal: Option<&Error>) {
        if let Some(refusal) = refusal {
            self.notes.note(path, refusal);
        }
        let may_move_directories = match act {
            Act::Write(file) => !file.is(Qid::MESSAGE),
            Act::Remove | Act::Change => true,
            Act::Open | Act::Read | Act::Close | Act::Create => false,
        };
        if may_move_directories && let Some(cache) = &self.cache {
            cache.clone().expire().await;
        }
    }
}
