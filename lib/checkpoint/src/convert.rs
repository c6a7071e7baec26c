//! Taking over records from a store in format 1, which held the changed paths of each turn and one pack.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use store::order::Report;
use store::{Entry, Id, Record};

use crate::project::Project;

#[derive(Deserialize)]
enum OldEntry {
    Dir { mode: u32 },
    File { mode: u32, hash: [u8; 32], offset: u64, size: u64 },
    Link { target: OsString },
}

#[derive(Deserialize)]
struct OldRecord {
    paths: BTreeMap<OsString, [Option<OldEntry>; 2]>,
    missed: Vec<OsString>,
}

impl Project<'_> {
    /// The trees hold only what the turn changed, which is all that a restore looks at.
    pub fn convert(&mut self, numbers: &[(u64, bool)]) -> Result<Report> {
        let Some(dir) = &self.scope.old_store else { return Ok(Report::default()) };
        for &(number, is_undone) in numbers {
            // One that cannot be read could not be undone before either.
            let Some(old) = fs::read(dir.join(number.to_string()))
                .ok()
                .and_then(|it| postcard::from_bytes::<OldRecord>(it.strip_prefix(&[1])?).ok())
            else {
                continue;
            };
            let [before, after] = [0, 1].map(|side| self.side_of(&old, side, dir));
            let record = Record {
                before: before?,
                after: after?,
                missed: old.missed.into_iter().collect(),
                is_undone,
                is_unfinished: dir.join(format!("{number}.unfinished")).exists(),
                ..Record::default()
            };
            self.save(number, &record)?;
        }
        Ok(Report::default())
    }

    fn side_of(&self, old: &OldRecord, side: usize, dir: &Path) -> Result<Id> {
        let mut edits = BTreeMap::<PathBuf, _>::new();
        for (path, sides) in &old.paths {
            // A directory above that is no change itself was there on both sides.
            for above in Path::new(path).ancestors().skip(1).filter(|it| it.file_name().is_some()) {
                edits.entry(above.to_owned()).or_insert(Some(Entry::dir(0o755)));
            }
            let entry = match &sides[side] {
                None => None,
                Some(OldEntry::Dir { mode }) => Some(Entry::dir(*mode)),
                Some(OldEntry::Link { target }) => Some(Entry::Link(target.clone())),
                &Some(OldEntry::File { mode, hash, offset, size }) => {
                    let mut pack = File::open(dir.join("pack")).context("cannot read the old store")?;
                    pack.seek(SeekFrom::Start(offset))?;
                    if !self.objects().has(&Id(hash)) {
                        self.objects().add_stream(pack.take(size))?;
                    }
                    Some(Entry::file(mode, Id(hash), size))
                }
            };
            edits.insert(path.into(), entry);
        }
        self.objects().edit(Id::default(), &edits)
    }
}
