//! Standard output, kept within what the model will be shown.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use anyhow::Result;

/// Kept back for the note that says how to go on.
const NOTE: usize = 200;

pub struct Page {
    out: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
    room: usize,
}

impl Page {
    pub fn new() -> Self {
        let limit = std::env::var("OLLIE_OUTPUT_LIMIT").ok().and_then(|it| it.trim().parse().ok());
        let room = limit.unwrap_or(usize::MAX).max(2 * NOTE) - NOTE;
        Self { out: BufWriter::new(io::stdout().lock()), is_terminal: io::stdout().is_terminal(), room }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// Prints `line` if it fits, and says whether it did.
    pub fn add(&mut self, line: &str) -> io::Result<bool> {
        let Some(room) = self.room.checked_sub(line.len() + 1) else { return Ok(false) };
        self.room = room;
        self.print(line).map(|()| true)
    }

    fn print(&mut self, line: &str) -> io::Result<()> {
        if self.is_terminal {
            writeln!(self.out, "{}", text::plain(line))
        } else {
            writeln!(self.out, "{line}")
        }
    }

    pub fn end(mut self, note: Option<&str>) -> Result<()> {
        if let Some(note) = note {
            self.print(&format!("[{note}]"))?;
        }
        Ok(self.out.flush()?)
    }
}

pub fn say(line: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", text::plain(line))?)
}

/// The start of `line`, marked if there was more.
pub fn clip(line: &str, limit: usize) -> String {
    let end = line.floor_char_boundary(limit);
    format!("{}{}", &line[..end], if end < line.len() { "…" } else { "" })
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
