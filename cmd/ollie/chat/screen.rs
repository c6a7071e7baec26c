//! The terminal: lines that scroll away for good, above a few live rows that are drawn afresh.
//! Every text is made visible on its way here, so nothing but this file steers the terminal.

use std::fmt::Write;
use std::io;

use crossterm::cursor::{Hide, MoveToColumn, MoveUp, Show};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{self, Clear, ClearType};
use unicode_width::UnicodeWidthChar;

use crate::output::print;

/// The numbers are those of the terminal's SGR sequence.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Alert = 33,
    Action = 36,
}

pub type Line = (Tone, String);

/// `text` as lines of one tone.
pub fn toned(tone: Tone, text: &str) -> Vec<Line> {
    text.lines().map(|line| (tone, line.to_owned())).collect()
}

/// One line, with spaces for a tab and an escape for whatever would not show.
pub fn visible(line: &str) -> String {
    let mut out = String::with_capacity(line.len());
    for c in line.chars() {
        match c {
            '\t' => out.push_str("    "),
            c if text::is_hidden(c) => out.extend(c.escape_default()),
            c => out.push(c),
        }
    }
    out
}

pub fn width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

/// A visible line, cut into rows of at most `columns`. There is at least one.
pub fn rows(line: &str, columns: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    let mut start = 0;
    let mut used = 0;
    for (at, c) in line.char_indices() {
        let wide = c.width().unwrap_or(0);
        if used + wide > columns {
            rows.push(&line[start..at]);
            start = at;
            used = 0;
        }
        used += wide;
    }
    rows.push(&line[start..]);
    rows
}

/// The columns that a live row may fill, and the terminal's height. Terminals differ on the last column.
pub fn size() -> (usize, usize) {
    let (columns, height) = terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0).unwrap_or((80, 24));
    (usize::from(columns).max(5) - 1, height.into())
}

pub struct Screen {
    has_colour: bool,
    unwritten: String,
    /// The widths of the live rows above the cursor, and the cursor's column.
    drawn: (Vec<usize>, usize),
}

impl Screen {
    pub fn take(has_colour: bool) -> io::Result<Self> {
        let screen = Self { has_colour, unwritten: String::new(), drawn: Default::default() };
        screen.enter().map(|()| screen)
    }

    fn enter(&self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        crossterm::execute!(io::stdout(), EnableBracketedPaste)
    }

    fn leave(&mut self) {
        self.draw(&[], (0, 0)).ok();
        crossterm::execute!(io::stdout(), DisableBracketedPaste).ok();
        terminal::disable_raw_mode().ok();
    }

    /// What Ctrl-Z does outside raw mode.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.leave();
        nix::sys::signal::killpg(nix::unistd::getpgrp(), nix::sys::signal::SIGTSTP)?;
        self.enter()
    }

    /// Adds lines for good, at the next draw.
    pub fn say(&mut self, lines: impl IntoIterator<Item = Line>) {
        for (tone, text) in lines {
            self.unwritten += &(self.paint(tone, &text) + "\r\n");
        }
    }

    pub fn has_news(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Replaces the live rows, each of which must fit, and puts the cursor at a row and column of them.
    pub fn draw(&mut self, live: &[Line], (row, column): (usize, usize)) -> io::Result<()> {
        let up = |rows: usize| if rows == 0 { String::new() } else { MoveUp(rows as u16).to_string() };
        // A terminal that was narrowed has folded the rows since.
        let columns = size().0 + 1;
        let above: usize = self.drawn.0.iter().map(|width| width.div_ceil(columns).max(1)).sum();
        let mut out = format!("{Hide}\r{}", up(above + self.drawn.1 / columns));
        // From the top left corner, tmux would copy the screen that it clears into its history.
        write!(out, "{} {}\r", Clear(ClearType::CurrentLine), Clear(ClearType::FromCursorDown)).ok();
        out += &std::mem::take(&mut self.unwritten);
        out += &live.iter().map(|(tone, text)| self.paint(*tone, text)).collect::<Vec<_>>().join("\r\n");
        write!(out, "{}{}{Show}", up(live.len().saturating_sub(row + 1)), MoveToColumn(column as u16)).ok();
        self.drawn = (live.iter().take(row).map(|(_, text)| width(text)).collect(), column);
        print(&out)
    }

    fn paint(&self, tone: Tone, text: &str) -> String {
        let text = visible(text);
        if self.has_colour && tone != Tone::Plain {
            format!("\x1b[{}m{text}\x1b[0m", tone as u8)
        } else {
            text
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.leave();
    }
}
