//! A command's terminal as text: what its screen shows, what has scrolled away, and the keys that a model names.
//! It does no I/O, and knows nothing of sessions or sandboxes.

mod keys;
mod line;
#[cfg(test)]
mod tests;
mod unread;

use std::num::NonZeroU16;

use vt100::capture::{
    BasicFormattedCaptureRange, BasicFormattedCaptureState, RowContents, basic_formatted_to_plain,
};

pub use keys::with_enter;
pub use line::Line;
pub use unread::Excerpt;
use unread::Unread;

const ERASE: &[u8] = b"\x1b[m\x1b[H\x1b[J";
const LEAVE_FULL_SCREEN: &[u8] = b"\x1b[?1049l";

/// An emulated terminal. All that it has shown is what has scrolled away, followed by [`Screen::rest`].
pub struct Screen {
    parser: vt100::Parser<Effects>,
    unread: Unread,
    /// The rows that followed the scrolled text at the last [`Screen::news`].
    seen: String,
    /// What a full-screen program showed then.
    seen_full: String,
}

/// What output does besides changing the screen. Every other request, as for the clipboard, is ignored.
#[derive(Default)]
struct Effects {
    /// The rows that have left the top, with their colours.
    scrolled: String,
    capture: BasicFormattedCaptureState,
    replies: String,
}

impl vt100::Callbacks for Effects {
    fn on_scroll(&mut self, row: RowContents, is_full_screen: bool) {
        if !is_full_screen {
            // Writing to a string cannot fail.
            row.write_formatted_basic(&mut self.scrolled, &mut self.capture).ok();
        }
    }

    /// Answers the questions that line editors wait on: where the cursor is, and what kind of terminal this is.
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        verb: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, verb) {
            (None, [[6]], 'n') => self.replies += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, [[5]], 'n') => self.replies += "\x1b[0n",
            (None, [] | [[0]], 'c') => self.replies += "\x1b[?1;2c",
            _ => {}
        }
    }
}

/// What a real terminal was last told to show.
#[derive(Default)]
pub struct Drawn(Option<vt100::Screen>);

fn length(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}

fn plain(formatted: &str) -> String {
    basic_formatted_to_plain(formatted).collect()
}

/// Returns `text` with no space at the end of a line, and no empty line at its end.
fn tidy(text: &str) -> String {
    text.trim_end().lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

impl Screen {
    pub fn new(rows: u16, columns: u16) -> Self {
        let parser = vt100::Parser::new_with_callbacks(length(rows), length(columns), 0, Effects::default());
        Self { parser, unread: Unread::default(), seen: String::new(), seen_full: String::new() }
    }

    /// Shows a program's output, and returns the text that it scrolls away.
    pub fn feed(&mut self, output: &[u8]) -> String {
        self.parser.process(output);
        let scrolled = plain(&std::mem::take(&mut self.parser.callbacks_mut().scrolled));
        self.unread.push(&scrolled);
        scrolled
    }

    /// Returns what the terminal has to type in answer to the output so far.
    pub fn take_replies(&mut self) -> String {
        std::mem::take(&mut self.parser.callbacks_mut().replies)
    }

    /// Changes the size, and returns the text that this scrolls away. Lines are wrapped anew, so none is cut.
    pub fn resize(&mut self, rows: u16, columns: u16) -> String {
        let (screen, size) = (self.parser.screen(), (length(rows), length(columns)));
        if screen.alternate_screen() || screen.size() == size {
            self.parser.set_size(size.0, size.1);
            return self.feed(&[]);
        }
        let used = screen.rows(0, u16::MAX).enumerate().filter(|(_, row)| !row.is_empty()).last();
        let below = usize::from(screen.cursor_position().0).saturating_sub(used.map_or(0, |(row, _)| row));
        let shown = self.formatted(BasicFormattedCaptureRange::Visible);
        let again = (shown.trim_end_matches('\n').to_owned() + &"\n".repeat(below)).replace('\n', "\r\n");
        self.parser.process(ERASE);
        self.parser.set_size(size.0, size.1);
        self.feed(&[ERASE, again.as_bytes()].concat())
    }

    /// Shows `note` below all else, once the program has ended. What a full-screen program left is kept above it.
    pub fn finish(&mut self, note: &str) -> String {
        let mut scrolled = String::new();
        let mut last = note.to_owned();
        if self.parser.screen().alternate_screen() {
            last.insert_str(0, &self.text());
            scrolled = self.feed(LEAVE_FULL_SCREEN);
        }
        if self.parser.screen().cursor_position().1 > 0 && !last.is_empty() {
            last.insert(0, '\n');
        }
        scrolled + &self.feed(last.replace('\n', "\r\n").as_bytes())
    }

    /// Returns the screen as it is now.
    pub fn text(&self) -> String {
        tidy(&self.parser.screen().contents())
    }

    /// Returns what is on the screen, as it follows the text that has scrolled away.
    pub fn rest(&self) -> String {
        if self.parser.screen().alternate_screen() {
            return format!("\n{}", self.text());
        }
        let mut capture = self.parser.callbacks().capture.clone();
        plain(&self.formatted(BasicFormattedCaptureRange::Full(&mut capture)))
            .trim_end_matches('\n')
            .to_owned()
    }

    fn formatted(&self, range: BasicFormattedCaptureRange) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        self.parser.screen().write_contents_formatted_basic(&mut text, range).ok();
        text
    }

    /// Tells whether the screen looks as it does when a program waits for keys.
    pub fn shows_prompt(&self) -> bool {
        self.parser.screen().alternate_screen() || self.parser.screen().cursor_position().1 > 0
    }

    pub fn has_news(&self) -> bool {
        match self.parser.screen().alternate_screen() {
            true => self.text() != self.seen_full,
            false => !self.unread.is_empty() || self.rest() != self.seen,
        }
    }

    /// Returns about `limit` bytes of what has come since the last call: everything from the first line that has
    /// changed, or all that a full-screen program shows.
    pub fn news(&mut self, limit: usize) -> Excerpt {
        if self.parser.screen().alternate_screen() {
            let text = self.text();
            let before = std::mem::replace(&mut self.seen_full, text);
            let mut all = Unread::default();
            all.push(if before == self.seen_full { "" } else { &self.seen_full });
            return all.excerpt("", limit);
        }
        let rest = self.rest();
        let mut all = std::mem::take(&mut self.unread);
        all.push(&rest);
        self.seen_full.clear();
        all.excerpt(&std::mem::replace(&mut self.seen, rest), limit)
    }

    /// Returns the bytes that typing `text` sends. It may start or end with names of keys, such as `<Ctrl-C>`.
    pub fn keys(&self, text: &str) -> Vec<u8> {
        keys::parse(text, self.parser.screen().application_cursor())
    }

    /// Returns the control codes that bring a real terminal from `drawn` to this screen. They are made from the
    /// cells, so nothing that the program wrote reaches that terminal but characters, colours and modes of input.
    pub fn draw(&self, drawn: &mut Drawn) -> String {
        let screen = self.parser.screen();
        match drawn.0.replace(screen.clone()).filter(|before| before.size() == screen.size()) {
            Some(before) => screen.state_diff(&before),
            None => screen.state_formatted(),
        }
    }
}
