//! A session on disk. `journal` is the truth, an event a line; `chat` and `summary` are views of it, and
//! are made again if they are lost.

mod summary;
mod trail;

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use agent::{Event, History};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use summary::{Proc, Summary};
pub use trail::Files;
use trail::Marks;

/// The format of journals, as their first line gives it.
pub const VERSION: u32 = 1;

pub struct Store {
    pub dir: PathBuf,
    pub summary: Summary,
    /// The directories that lead to the journal are known to be on the disk.
    pub is_rooted: bool,
    /// The marks of the trail are on disk only.
    is_stowed: bool,
    /// The journal and the chat, open only while the session works.
    files: Option<(File, File)>,
}

#[derive(Serialize)]
struct Line<'a> {
    seq: u64,
    #[serde(flatten)]
    event: &'a Event,
}

impl Store {
    pub fn create(dir: PathBuf) -> io::Result<Self> {
        fs::create_dir(&dir)?;
        Ok(Self::empty(dir))
    }

    fn empty(dir: PathBuf) -> Self {
        Self { dir, summary: Summary::default(), is_rooted: false, is_stowed: false, files: None }
    }

    pub fn load(dir: PathBuf) -> io::Result<Self> {
        let length = |name| fs::metadata(dir.join(name)).map(|found| found.len());
        let (journal, chat) = (length("journal")?, length("chat").unwrap_or(0));
        let fits = |it: &Summary| it.shape == Summary::SHAPE && it.journal <= journal && it.chat <= chat;
        let mut store = match saved(&dir, 0).filter(fits) {
            Some(summary) => Self { summary, is_stowed: true, ..Self::empty(dir) },
            None => Self::empty(dir),
        };
        if (store.summary.journal, store.summary.chat) != (journal, chat) {
            store.marks()?;
            store.catch_up()?;
            store.rest();
        }
        match store.summary.version {
            VERSION => Ok(store),
            0 => Err(io::Error::other("its journal has no first line")),
            version => Err(too_new(version)),
        }
    }

    /// Replays what the summary has not seen. A last line that was cut short never happened.
    fn catch_up(&mut self) -> io::Result<()> {
        for line in lines(&self.dir, self.summary.journal, u64::MAX)? {
            let line = line?;
            let event = parse(&line);
            if let Event::Created { version: version @ 2.., .. } = event {
                return Err(too_new(version));
            }
            self.keep(&event, line.len(), None)?;
        }
        self.trim()
    }

    /// The turns that can be undone and redone. They are most of a long session's summary, so an idle
    /// one leaves them on disk.
    pub fn marks(&mut self) -> io::Result<&Marks> {
        if self.is_stowed {
            match saved(&self.dir, 1) {
                Some(marks) => self.summary.trail.marks = marks,
                None => self.summary = self.summarize_again()?,
            }
            self.is_stowed = false;
        }
        Ok(&self.summary.trail.marks)
    }

    fn summarize_again(&self) -> io::Result<Summary> {
        let mut again = Self::empty(self.dir.clone());
        again.catch_up().map(|()| again.summary)
    }

    /// Adds an event, whole or not at all.
    pub fn append(&mut self, event: &Event) -> io::Result<()> {
        self.marks()?;
        let mut line = serde_json::to_vec(&Line { seq: self.summary.events + 1, event })?;
        line.push(b'\n');
        self.keep(event, line.len(), Some(&line)).inspect_err(|_| drop(self.trim()))
    }

    fn keep(&mut self, event: &Event, length: usize, line: Option<&[u8]>) -> io::Result<()> {
        let mut renderer = self.summary.renderer;
        let (text, journal_end, chat_end) = (renderer.render(event), self.summary.journal, self.summary.chat);
        let (journal, chat) = self.files()?;
        journal.write_all_at(line.unwrap_or_default(), journal_end)?;
        chat.write_all_at(text.as_bytes(), chat_end)?;
        self.summary.renderer = renderer;
        self.summary.apply(event, length as u64, text.len() as u64);
        Ok(())
    }

    fn trim(&mut self) -> io::Result<()> {
        let (journal_end, chat_end) = (self.summary.journal, self.summary.chat);
        let (journal, chat) = self.files()?;
        journal.set_len(journal_end).and(chat.set_len(chat_end))
    }

    fn files(&mut self) -> io::Result<&(File, File)> {
        let open =
            |name| OpenOptions::new().write(true).create(true).truncate(false).open(self.dir.join(name));
        let files =
            self.files.take().map_or_else(|| io::Result::Ok((open("journal")?, open("chat")?)), Ok)?;
        Ok(self.files.insert(files))
    }

    /// Lets go of the files. The summary only saves time, so failing to save it loses nothing.
    pub fn rest(&mut self) {
        if self.files.take().is_some() && self.save().is_ok() {
            (self.summary.trail.marks, self.is_stowed) = (Marks::default(), true);
        }
    }

    fn save(&self) -> io::Result<()> {
        let lines =
            [serde_json::to_string(&self.summary)?, serde_json::to_string(&self.summary.trail.marks)?];
        fs::write(self.dir.join("summary"), lines.join("\n"))
    }

    /// The event whose line starts at `offset`.
    pub fn event_at(&self, offset: u64) -> io::Result<Event> {
        let line = lines(&self.dir, offset, self.summary.journal)?.next().transpose()?;
        Ok(parse(&line.unwrap_or_default()))
    }

    /// The events from `offset` on, each with the offset of its line.
    pub fn events(
        &self,
        mut offset: u64,
    ) -> io::Result<impl Iterator<Item = io::Result<(u64, Event)>> + use<>> {
        Ok(lines(&self.dir, offset, self.summary.journal)?.map(move |line| {
            let (line, start) = (line?, offset);
            offset += line.len() as u64;
            Ok((start, parse(&line)))
        }))
    }

    pub fn history(&self) -> io::Result<History> {
        self.history_between(self.summary.context, self.summary.journal)
    }

    /// The context as it was when it started at one offset, and the journal ended at the other.
    pub fn history_between(&self, start: u64, end: u64) -> io::Result<History> {
        let mut history = History::default();
        for line in lines(&self.dir, start, end)? {
            history.apply(&parse(&line?));
        }
        Ok(history)
    }

    /// In bytes, unless the file system does not count them.
    pub fn free_space(&self) -> Option<u64> {
        let disk = nix::sys::statvfs::statvfs(&self.dir).ok().filter(|disk| disk.blocks() > 0)?;
        Some(disk.blocks_available().saturating_mul(disk.fragment_size()))
    }

    pub fn move_to(&mut self, dir: PathBuf) -> io::Result<()> {
        self.rest();
        fs::rename(&self.dir, &dir)?;
        (self.dir, self.is_rooted) = (dir, false);
        Ok(())
    }
}

/// Puts the journal in `dir` on the disk, and unless it `is_rooted` the way to it too. This blocks.
pub fn sync(dir: &Path, is_rooted: bool) -> io::Result<()> {
    File::open(dir.join("journal"))?.sync_data()?;
    dir.ancestors().take(if is_rooted { 0 } else { 2 }).try_for_each(|dir| File::open(dir)?.sync_all())
}

/// One line of the file `summary`: the summary itself, and then its marks.
fn saved<T: DeserializeOwned>(dir: &Path, line: usize) -> Option<T> {
    let mut lines = BufReader::new(File::open(dir.join("summary")).ok()?).lines();
    serde_json::from_str(&lines.nth(line)?.ok()?).ok()
}

/// The whole lines of the journal between two offsets.
fn lines(dir: &Path, start: u64, end: u64) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let mut journal = File::open(dir.join("journal"))?;
    journal.seek(SeekFrom::Start(start))?;
    let mut journal = BufReader::new(journal.take(end - start));
    Ok(std::iter::from_fn(move || {
        let mut line = Vec::new();
        journal.read_until(b'\n', &mut line).map(|_| line.ends_with(b"\n").then_some(line)).transpose()
    }))
}

/// A damaged line stays in the journal and costs only its own event.
fn parse(line: &[u8]) -> Event {
    serde_json::from_slice(line).unwrap_or(Event::Unknown)
}

fn too_new(version: u32) -> io::Error {
    io::Error::other(format!(
        "its journal has format {version} and this ollie reads {VERSION}; upgrade ollie"
    ))
}
