//! A session on disk. `journal` is the truth, an event a line; `chat` and `summary` are views of it, and
//! are made again if they are lost or the journal has changed behind them.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::line;
use crate::reader::Reader;
use crate::summary::{Point, Summary};

/// Raise this when a field of the summary changes its meaning, and saved ones are made again.
const SHAPE: u32 = 7;
/// Far more than any summary holds.
const MAX_SAVED: u64 = 8 << 20;

pub struct Journal {
    dir: PathBuf,
    summary: Summary,
    modified: SystemTime,
    /// How much of it is known to be on the disk.
    synced: u64,
    /// The directories that lead to it are known to be on the disk.
    is_rooted: bool,
    /// The journal and the chat, open only while the session works.
    files: Option<(File, File)>,
}

/// The file `summary`.
#[derive(Serialize, Deserialize)]
struct Saved<S> {
    shape: u32,
    /// The journal's mtime.
    stamp: SystemTime,
    synced: u64,
    summary: S,
}

impl Saved<Summary> {
    fn read(dir: &Path) -> Option<Self> {
        let file = BufReader::new(File::open(dir.join("summary")).ok()?.take(MAX_SAVED));
        serde_json::from_str(&io::read_to_string(file).ok()?).ok().filter(|saved: &Self| saved.shape == SHAPE)
    }

    /// Whether the two files are as they were when this was saved.
    fn is_current(&self, dir: &Path, journal: &fs::Metadata) -> io::Result<bool> {
        let chat = fs::metadata(dir.join("chat")).map(|chat| chat.len()).ok();
        let length = self.summary.journal;
        Ok((self.stamp, length, Some(self.summary.chat)) == (journal.modified()?, journal.len(), chat)
            && Reader::open(dir, 0, length)?.is_written(self.synced.min(length.saturating_sub(1)))?)
    }
}

impl Journal {
    pub fn create(dir: PathBuf) -> io::Result<Self> {
        fs::create_dir(&dir)?;
        Ok(Self::new(dir, Summary::default(), SystemTime::now()))
    }

    fn new(dir: PathBuf, summary: Summary, modified: SystemTime) -> Self {
        Self { dir, summary, modified, synced: 0, is_rooted: false, files: None }
    }

    /// This blocks, and may replay all of it.
    pub fn load(dir: PathBuf) -> io::Result<Self> {
        let found = fs::metadata(dir.join("journal"))?;
        match Saved::read(&dir) {
            Some(saved) if saved.is_current(&dir, &found)? => {
                Ok(Self { synced: saved.synced, ..Self::new(dir, saved.summary, saved.stamp) })
            }
            saved => Self::replay(dir, saved.map(|saved| saved.summary)),
        }
    }

    /// What [`Journal::load`] would find, with nothing written.
    pub fn peek(dir: &Path) -> io::Result<Summary> {
        let found = fs::metadata(dir.join("journal"))?;
        match Saved::read(dir) {
            Some(saved) if saved.is_current(dir, &found)? => Ok(saved.summary),
            _ => Reader::open(dir, 0, found.len())?.summary(&mut io::sink()),
        }
    }

    /// The same journal, reduced afresh. One that was copied from another needs this to follow its undos.
    pub fn replayed(self) -> io::Result<Self> {
        Self::replay(self.dir, None)
    }

    fn replay(dir: PathBuf, earlier: Option<Summary>) -> io::Result<Self> {
        let found = fs::metadata(dir.join("journal"))?;
        let mut chat = BufWriter::new(open(&dir, "chat")?);
        let mut summary = Reader::open(&dir, 0, found.len())?.summary(&mut chat)?;
        chat.flush()?;
        // A journal never shrinks, so the part that is gone held the difference.
        if earlier.is_some_and(|it| it.journal > summary.journal && it.setup != summary.setup) {
            summary.damaged(false, true);
        }
        let mut journal = Self::new(dir, summary, found.modified()?);
        journal.trim()?;
        chat.get_ref().set_modified(journal.modified)?;
        journal.rest();
        Ok(journal)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The time of its last event.
    pub fn modified(&self) -> SystemTime {
        self.modified
    }

    /// Adds an event, whole or not at all.
    pub fn append(&mut self, event: &Event) -> io::Result<()> {
        self.append_at(event, Some(Timestamp::now()))
    }

    /// The same for an event that happened in another journal.
    pub fn append_at(&mut self, event: &Event, time: Option<Timestamp>) -> io::Result<()> {
        let line = line::encode(self.summary.events + 1, event, time)?;
        let mut renderer = self.summary.renderer;
        let text = renderer.render(event);
        self.write(&line, &text).inspect_err(|_| drop(self.trim()))?;
        self.summary.renderer = renderer;
        self.summary.apply(event, line.len() as u64, text.len() as u64);
        self.modified = SystemTime::now();
        Ok(())
    }

    /// The same for an undo or a redo that leads to `point`.
    pub fn append_return(&mut self, event: &Event, point: Point) -> io::Result<()> {
        self.append(event).map(|()| self.summary.return_to(point))
    }

    fn write(&mut self, line: &[u8], text: &str) -> io::Result<()> {
        let Summary { journal: journal_end, chat: chat_end, .. } = self.summary;
        let (journal, chat) = self.files()?;
        journal.write_all_at(line, journal_end)?;
        chat.write_all_at(text.as_bytes(), chat_end)
    }

    /// Drops whatever lies beyond the last whole event.
    fn trim(&mut self) -> io::Result<()> {
        let Summary { journal: journal_end, chat: chat_end, .. } = self.summary;
        let (journal, chat) = self.files()?;
        for (file, end) in [(journal, journal_end), (chat, chat_end)] {
            if file.metadata()?.len() > end {
                file.set_len(end)?;
            }
        }
        Ok(())
    }

    fn files(&mut self) -> io::Result<&(File, File)> {
        let files = match self.files.take() {
            Some(files) => files,
            None => (open(&self.dir, "journal")?, open(&self.dir, "chat")?),
        };
        Ok(self.files.insert(files))
    }

    /// Lets go of the files. The summary only saves time, so failing to save it loses nothing.
    pub fn rest(&mut self) {
        if let Some((journal, _)) = self.files.take() {
            self.save(&journal).ok();
        }
    }

    fn save(&self, journal: &File) -> io::Result<()> {
        let stamp = journal.metadata()?.modified()?;
        let saved = Saved { shape: SHAPE, stamp, synced: self.synced, summary: &self.summary };
        fs::write(self.dir.join("summary"), serde_json::to_vec(&saved)?)
    }

    pub fn reader(&self) -> io::Result<Reader> {
        Reader::open(&self.dir, self.summary.context, self.summary.journal)
    }

    /// The event whose line starts at `offset`.
    pub fn event_at(&self, offset: u64) -> io::Result<Event> {
        self.reader()?.event_at(offset)
    }

    /// In bytes, unless the file system does not count them.
    pub fn free_space(&self) -> Option<u64> {
        let disk = nix::sys::statvfs::statvfs(&self.dir).ok().filter(|disk| disk.blocks() > 0)?;
        Some(disk.blocks_available().saturating_mul(disk.fragment_size()))
    }

    pub fn move_to(&mut self, dir: PathBuf) -> io::Result<()> {
        self.rest();
        fs::rename(&self.dir, &dir)?;
        self.dir = dir;
        self.is_rooted = false;
        Ok(())
    }

    /// Work that blocks until the journal, and the way to it, are on the disk. It gives the length for
    /// [`Journal::mark_synced`].
    pub fn syncing(&self) -> io::Result<impl FnOnce() -> io::Result<u64> + use<>> {
        let journal = File::open(self.dir.join("journal"))?;
        let way = self.dir.ancestors().take(if self.is_rooted { 0 } else { 2 });
        let dirs: Vec<_> = way.map(File::open).collect::<io::Result<_>>()?;
        let length = self.summary.journal;
        Ok(move || {
            journal.sync_data().and_then(|()| dirs.iter().try_for_each(File::sync_all)).map(|()| length)
        })
    }

    pub fn mark_synced(&mut self, length: u64) {
        self.synced = length;
        self.is_rooted = true;
    }
}

fn open(dir: &Path, name: &str) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).open(dir.join(name))
}
