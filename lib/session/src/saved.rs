//! The file `summary`, which saves replaying a journal. Its first line is a [`Label`], its second is a [`Row`], and
//! the rest is the summary itself.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::listing::Listing;
use crate::reader::Reader;
use crate::row::Row;
use crate::summary::Summary;

/// Raise this when a field of the summary changes its meaning, and saved ones are made again.
const SHAPE: u32 = 10;
/// Far more than any summary holds.
const MAX_SAVED: u64 = 8 << 20;
/// Fewer sessions are not worth a thread of their own.
const MIN_SHARE: usize = 1000;

/// All that a start and the lists need to know of a session with nothing left open, so that it need not be loaded.
#[derive(Serialize, Deserialize)]
pub struct Label {
    /// It lacks the key and the short name, which are not in the session's own directory.
    pub listing: Listing,
    /// As [`crate::Setup::dirs`].
    pub dirs: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Head {
    shape: u32,
    /// The journal's mtime and length, and how much of it was known to be on the disk.
    stamp: SystemTime,
    length: u64,
    synced: u64,
    label: Option<Label>,
}

impl Head {
    /// Gives the rest of the file too.
    fn read(dir: &Path) -> Option<(Self, impl BufRead + use<>)> {
        let mut file = BufReader::with_capacity(1024, File::open(dir.join("summary")).ok()?.take(MAX_SAVED));
        let mut line = String::new();
        file.read_line(&mut line).ok()?;
        Some((serde_json::from_str(&line).ok().filter(|head: &Self| head.shape == SHAPE)?, file))
    }

    fn fits(&self, journal: &fs::Metadata) -> bool {
        journal.len() == self.length && journal.modified().is_ok_and(|time| time == self.stamp)
    }
}

impl Label {
    /// The key of each session in `dir`, with its label unless it may need repair.
    pub fn of_all(dir: &Path) -> io::Result<Vec<(String, Option<Self>)>> {
        let key = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        let keys: Vec<_> = fs::read_dir(dir)?.map(|entry| entry.map(key)).collect::<io::Result<_>>()?;
        let mut all = Vec::from_iter(keys.into_iter().map(|key| (key, None)));
        let share = all.len().div_ceil(thread::available_parallelism()?.get()).max(MIN_SHARE);
        // These threads must be gone when the server confines itself, which those of a pool would not be.
        thread::scope(|scope| {
            for part in all.chunks_mut(share) {
                scope.spawn(|| part.iter_mut().for_each(|(key, label)| *label = Self::read(&dir.join(key))));
            }
        });
        Ok(all)
    }

    pub fn has_workspace(&self) -> bool {
        self.dirs.len() > 1
    }

    /// The label of the session in `dir`, unless that may need repair.
    pub fn read(dir: &Path) -> Option<Self> {
        let (head, _) = Head::read(dir)?;
        head.fits(&fs::metadata(dir.join("journal")).ok()?).then_some(head.label)?
    }
}

impl Row {
    /// Returns [`Row::at_rest`] as it was saved in `dir`. It is current for as long as the session's label is.
    pub fn saved(dir: &Path) -> Option<Self> {
        let mut file = BufReader::new(File::open(dir.join("summary")).ok()?.take(MAX_SAVED));
        file.skip_until(b'\n').ok()?;
        serde_json::from_str(&file.lines().next()?.ok()?).ok()
    }
}

pub(crate) struct Saved {
    head: Head,
    pub summary: Summary,
}

impl Saved {
    pub fn read(dir: &Path) -> Option<Self> {
        let (head, mut rest) = Head::read(dir)?;
        rest.skip_until(b'\n').ok()?;
        Some(Self { head, summary: serde_json::from_str(&io::read_to_string(rest).ok()?).ok()? })
    }

    pub fn write(dir: &Path, summary: &Summary, synced: u64) -> io::Result<()> {
        let stamp = fs::metadata(dir.join("journal"))?.modified()?;
        let label = summary.is_settled().then(|| Label {
            listing: Listing::new(summary, Row::IDLE.into(), stamp),
            dirs: summary.setup.dirs().map(Path::to_owned).collect(),
        });
        let head = Head { shape: SHAPE, stamp, length: summary.journal, synced, label };
        fs::write(
            dir.join("summary"),
            [
                serde_json::to_vec(&head)?,
                serde_json::to_vec(&Row::at_rest(summary, stamp))?,
                serde_json::to_vec(summary)?,
            ]
            .join(&b'\n'),
        )
    }

    pub fn synced(&self) -> u64 {
        self.head.synced
    }

    /// Whether the journal and the chat are as they were when this was saved.
    pub fn is_current(&self, dir: &Path, journal: &fs::Metadata) -> io::Result<bool> {
        let Head { length, synced, .. } = self.head;
        Ok(self.head.fits(journal)
            && fs::metadata(dir.join("chat")).is_ok_and(|chat| chat.len() == self.summary.chat)
            && Reader::open(dir, 0, length)?.is_written(synced.min(length.saturating_sub(1)))?)
    }
}
