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
    let mut entries = entries.into_iter();
    let mut done = Vec::new();
    while SEEN.load(Relaxed) < FEW
        && let Some(entry) = entries.next()
    {
        SEEN.fetch_add(1, Relaxed);
        done.extend(work(entry)?);
    }
    let rest = Vec::from_iter(entries);
    if !rest.is_empty() {
        done.extend(
            rest.into_par_iter().filter_map(|entry| work(entry).transpose()).collect::<Result<Vec<_>>>()?,
        );
    }
    Ok(done)
}
