//! Doing a directory's entries on all cores, once that is worth it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use rayon::prelude::*;

/// Starting threads takes as long as this many entries, which is all that a small project has.
const FEW: usize = 300;

static SEEN: AtomicUsize = AtomicUsize::new(0);

pub fn filter_map<T: Send, U: Send>(
    entries: Vec<T>,
    work: impl Fn(T) -> Result<Option<U>> + Send + Sync,
) -> Result<Vec<U>> {
    let work = |entry| work(entry).transpose();
    if SEEN.fetch_add(entries.len(), Relaxed) + entries.len() < FEW {
        entries.into_iter().filter_map(work).collect()
    } else {
        entries.into_par_iter().filter_map(work).collect()
    }
}
