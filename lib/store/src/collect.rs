//! Freeing what no record leads to.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::objects::{Id, Pack};
use crate::record::{Record, Records};
use crate::tree::Entry;
use crate::{SCANS, Store, name, names_in};

/// How many turns of an owner can be undone.
const DEPTH: usize = 100;
/// A collection is due after this many packs.
const INTERVAL: u64 = 16;
/// Packs smaller than this are joined.
const SMALL: u64 = 4 << 20;

impl Store {
    /// Forgets the turns that `owner` can no longer reach, and now and then frees their objects.
    pub fn tidy(&mut self, owner: &str) -> Result<()> {
        let records = self.records(owner);
        let numbers = records.numbers();
        if numbers.len() > DEPTH {
            let mut done =
                numbers.iter().rev().filter(|number| records.load(number).is_ok_and(|it| !it.is_undone));
            let oldest = done.nth(DEPTH - 1).copied().unwrap_or_default();
            numbers.range(..oldest).for_each(|number| records.remove(number));
        }
        let last = fs::read_to_string(self.dir.join("collected")).ok().and_then(|it| it.parse().ok());
        if self.objects.next_number().abs_diff(last.unwrap_or(0)) >= INTERVAL {
            self.collect()
        } else {
            Ok(())
        }
    }

    fn collect(&mut self) -> Result<()> {
        let live = self.live();
        let is_due = |pack: &Pack| {
            let dead: u64 =
                pack.slots.iter().filter(|(id, _)| !live.contains(id)).map(|(_, slot)| slot.size).sum();
            pack.size() < SMALL || dead > pack.size() / 4
        };
        let due: Vec<_> =
            self.objects.packs.iter().filter(|(_, pack)| is_due(pack)).map(|it| *it.0).collect();
        self.objects.repack(&due, |id| live.contains(id))?;
        Ok(fs::write(self.dir.join("collected"), self.objects.next_number().to_string())?)
    }

    fn live(&self) -> HashSet<Id> {
        let of_owner = |records: Records| {
            names_in(&records.0).into_iter().filter_map(move |name| records.load(name).ok())
        };
        let records = Records::owners(&self.dir).into_iter().flat_map(|owner| of_owner(self.records(&owner)));
        let mut waiting: Vec<_> = records.flat_map(|it: Record| it.trees()).collect();
        let mut trees = HashSet::new();
        let mut live = HashSet::new();
        while let Some(id) = waiting.pop() {
            let Some(tree) = trees.insert(id).then(|| self.objects.tree(id).ok()).flatten() else { continue };
            for entry in tree.values() {
                waiting.extend(entry.below());
                live.extend(if let Entry::File { id, .. } = entry { Some(*id) } else { None });
            }
        }
        live.into_iter().chain(trees).collect()
    }
}

/// Removes an owner's records from every store in `stores`, and a store that then has no session's.
pub fn discard(stores: &Path, owner: &str) -> Result<()> {
    let dirs = names_in(stores).into_iter().map(|name| stores.join(name));
    for dir in dirs.filter(|dir| Records::of(dir, owner).0.exists()) {
        let mut store = Store::open(&dir)?;
        fs::remove_dir_all(store.records(owner).0)?;
        if Records::owners(&dir).iter().all(|name| name.starts_with('.')) {
            fs::remove_dir_all(&dir)?;
        } else {
            store.collect()?;
        }
    }
    Ok(())
}

/// Removes the last scan of the directory `root` from every store in `stores`.
pub fn forget_scan(stores: &Path, root: &Path) {
    names_in(stores).iter().for_each(|store| Records::of(&stores.join(store), SCANS).remove(name(root)));
}
