//! Contents by their SHA-256, in packs that never change once they have a number.
//!
//! A pack is contents one after another, then their index, then the index's length. One file and one sync
//! take in a whole project, where a file for each content would take as long as `git add`.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::cache::Trees;

use crate::id::Id;
use crate::{list, sealed};

/// Every pack is given this time, so one with another has been written to since.
const SEALED: SystemTime = UNIX_EPOCH;
const DRAFT: &str = "draft";
pub(crate) const DAMAGED: &str = "the checkpoint is damaged";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Slot {
    offset: u64,
    pub size: u64,
}

pub(crate) struct Pack {
    file: Arc<File>,
    inode: u64,
    /// In the order of their ids, which takes half the memory of a hash table.
    pub slots: Vec<(Id, Slot)>,
    end: u64,
}

/// The pack that is being written.
struct Draft {
    file: Arc<File>,
    slots: HashMap<Id, Slot>,
    end: u64,
}

impl Pack {
    fn read(file: File) -> Result<Self> {
        let mut length = [0; 8];
        let index_end = file.metadata()?.len().checked_sub(8).context(DAMAGED)?;
        file.read_exact_at(&mut length, index_end)?;
        let end = index_end.checked_sub(u64::from_le_bytes(length)).context(DAMAGED)?;
        let mut index = vec![0; (index_end - end) as usize];
        file.read_exact_at(&mut index, end)?;
        let mut slots: Vec<(Id, Slot)> = sealed::decode(&index)?;
        slots.sort_unstable_by_key(|(id, _)| id.0);
        slots.shrink_to_fit();
        Ok(Self { slots, inode: file.metadata()?.ino(), file: Arc::new(file), end })
    }

    fn slot(&self, id: &Id) -> Option<Slot> {
        Some(self.slots[self.slots.binary_search_by(|(other, _)| other.0.cmp(&id.0)).ok()?].1)
    }

    /// The bytes of its contents.
    pub fn size(&self) -> u64 {
        self.end
    }
}

/// One object, as it lies in its pack. Nothing has checked it.
#[derive(Clone)]
struct Stored(Arc<File>, Slot);

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, Slot { offset, size }) = self;
        let wanted = buffer.len().min(*size as usize);
        let count = if wanted == 0 { 0 } else { file.read_at(&mut buffer[..wanted], *offset)? };
        *offset += count as u64;
        *size -= count as u64;
        Ok(count)
    }
}

/// A reader needs no lock: the packs that it has open outlast a collection.
pub struct Objects {
    dir: PathBuf,
    pub(crate) packs: BTreeMap<u64, Pack>,
    unreadable: Vec<u64>,
    /// What has been added since the last commit.
    draft: Mutex<Option<Draft>>,
    pub(crate) trees: Mutex<Trees>,
}

impl Objects {
    pub fn open(store: &Path) -> io::Result<Self> {
        let (packs, unreadable, draft, trees) = Default::default();
        let mut objects = Self { dir: store.join("packs"), packs, unreadable, draft, trees };
        objects.refresh().map(|()| objects)
    }

    /// Catches up with what other processes have added and removed, and reads only the packs that are new to it.
    pub(crate) fn refresh(&mut self) -> io::Result<()> {
        let mut known = std::mem::take(&mut self.packs);
        for number in list(&self.dir)?.iter().filter_map(|name| name.parse::<u64>().ok()) {
            let path = self.dir.join(number.to_string());
            let about = path.metadata()?;
            let is_intact = |pack: &Pack| pack.inode == about.ino() && about.modified().ok() == Some(SEALED);
            let pack = known.remove(&number).filter(is_intact);
            match pack.map_or_else(|| Pack::read(File::open(path)?), Ok) {
                Ok(pack) => drop(self.packs.insert(number, pack)),
                Err(error) => match error.downcast() {
                    Ok(error) => return Err(error),
                    Err(_) => self.unreadable.push(number),
                },
            }
        }
        if !known.is_empty() {
            *self.trees.get_mut() = Trees::default();
        }
        Ok(())
    }

    /// Whether this is all that `store` holds now.
    pub fn is_current(&self, store: &Path) -> bool {
        let Ok(names) = list(&self.dir) else { return false };
        let mut numbers = names.iter().filter_map(|name| name.parse().ok());
        self.dir.parent() == Some(store) && numbers.all(|number| self.packs.contains_key(&number))
    }

    /// Drops what is damaged, so that the next scan stores it afresh, and says whether anything was.
    pub(crate) fn repair(&mut self) -> Result<bool> {
        let mut was_damaged = !self.unreadable.is_empty();
        for number in self.unreadable.drain(..) {
            fs::remove_file(self.dir.join(number.to_string()))?;
        }
        let is_touched =
            |pack: &Pack| pack.file.metadata().and_then(|about| about.modified()).ok() != Some(SEALED);
        let touched: Vec<_> =
            self.packs.iter().filter(|(_, pack)| is_touched(pack)).map(|(number, _)| *number).collect();
        if !touched.is_empty() {
            was_damaged |= !self.repack(&touched, |_| true)?;
        }
        Ok(was_damaged)
    }

    /// Replaces packs with one that holds the objects which are wanted, and says whether all were sound.
    pub(crate) fn repack(&mut self, numbers: &[u64], is_wanted: impl Fn(&Id) -> bool) -> Result<bool> {
        let next = self.next_number();
        let old: Vec<_> = numbers.iter().filter_map(|number| self.packs.remove(number)).collect();
        *self.trees.get_mut() = Trees::default();
        let mut is_sound = true;
        for pack in &old {
            for (id, slot) in pack.slots.iter().filter(|(id, _)| is_wanted(id) && !self.has(id)) {
                is_sound &= self.add_stream(Stored(pack.file.clone(), *slot))?.0 == *id;
            }
        }
        self.commit_as(next)?;
        numbers.iter().try_for_each(|number| fs::remove_file(self.dir.join(number.to_string())))?;
        Ok(is_sound)
    }

    fn find(&self, id: &Id) -> Option<Stored> {
        let sealed =
            self.packs.values().find_map(|pack| pack.slot(id).map(|slot| Stored(pack.file.clone(), slot)));
        sealed.or_else(|| {
            let draft = self.draft.lock();
            draft.as_ref().and_then(|draft| Some(Stored(draft.file.clone(), *draft.slots.get(id)?)))
        })
    }

    pub fn has(&self, id: &Id) -> bool {
        self.packs.values().any(|pack| pack.slot(id).is_some())
            || self.draft.lock().as_ref().is_some_and(|draft| draft.slots.contains_key(id))
    }

    /// Tells whether anything has been added since the last commit. That is lost when the store is closed.
    pub fn has_uncommitted(&self) -> bool {
        self.draft.lock().is_some()
    }

    pub fn read(&self, id: &Id) -> Result<Vec<u8>> {
        let Stored(file, Slot { offset, size }) = self.find(id).context(DAMAGED)?;
        let mut content = vec![0; size.min(file.metadata()?.len()) as usize];
        ensure!(file.read_exact_at(&mut content, offset).is_ok() && Id::of(&content) == *id, DAMAGED);
        Ok(content)
    }

    /// If this fails, what `sink` was given is not the content.
    pub fn copy(&self, id: &Id, mut sink: impl Write) -> Result<()> {
        let (found, _) = Id::of_stream(self.find(id).context(DAMAGED)?, |piece| sink.write_all(piece))?;
        ensure!(found == *id, DAMAGED);
        Ok(())
    }

    pub fn add(&self, content: &[u8]) -> io::Result<Id> {
        let id = Id::of(content);
        if !self.has(&id) {
            self.append(|file, offset| {
                file.write_all_at(content, offset).map(|()| (id, content.len() as u64))
            })?;
        }
        Ok(id)
    }

    /// For content that may not fit in memory.
    pub fn add_stream(&self, source: impl Read) -> io::Result<(Id, u64)> {
        self.append(|file, mut offset| {
            Id::of_stream(source, |piece| {
                file.write_all_at(piece, offset).map(|()| offset += piece.len() as u64)
            })
        })
    }

    fn append(&self, write: impl FnOnce(&File, u64) -> io::Result<(Id, u64)>) -> io::Result<(Id, u64)> {
        let mut draft = self.draft.lock();
        let pack = match draft.take() {
            Some(pack) => draft.insert(pack),
            None => {
                let file = File::options()
                    .read(true)
                    .write(true)
                    .create(true)
                    .truncate(true)
                    .open(self.dir.join(DRAFT))?;
                draft.insert(Draft { file: Arc::new(file), slots: HashMap::new(), end: 0 })
            }
        };
        let (id, size) = write(&pack.file, pack.end)?;
        pack.slots.insert(id, Slot { offset: pack.end, size });
        pack.end += size;
        Ok((id, size))
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.packs.keys().next_back().map_or(1, |last| last + 1)
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        self.commit_as(self.next_number())
    }

    fn commit_as(&mut self, number: u64) -> Result<()> {
        let Some(Draft { file, slots, end }) = self.draft.get_mut() else { return Ok(()) };
        let mut slots = Vec::from_iter(slots.iter().map(|(id, slot)| (*id, *slot)));
        slots.sort_unstable_by_key(|(id, _)| id.0);
        let mut index = sealed::encode(&slots)?;
        index.extend((index.len() as u64).to_le_bytes());
        file.set_len(*end)?;
        file.write_all_at(&index, *end)?;
        file.set_modified(SEALED)?;
        file.sync_all()?;
        let pack = Pack { file: file.clone(), inode: file.metadata()?.ino(), slots, end: *end };
        fs::rename(self.dir.join(DRAFT), self.dir.join(number.to_string()))?;
        self.packs.insert(number, pack);
        *self.draft.get_mut() = None;
        Ok(File::open(&self.dir)?.sync_all()?)
    }

    /// Gives up what has been added since the last commit.
    pub(crate) fn abandon(&mut self) {
        if self.draft.get_mut().take().is_some() {
            // The next draft overwrites one that stays.
            fs::remove_file(self.dir.join(DRAFT)).ok();
            *self.trees.get_mut() = Trees::default();
        }
    }
}

/// A scan that failed, perhaps on a full disk, gives its room back.
impl Drop for Objects {
    fn drop(&mut self) {
        self.abandon();
    }
}
