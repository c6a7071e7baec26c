//! The text being typed, and what was typed before.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::backend::crossterm::to_input_request;
use tui_input::{Input, InputRequest};

use super::screen::{Line, Tone, rows, visible, width};

const REMEMBERED: usize = 1000;
const LONGEST_REMEMBERED: usize = 16 << 10;

#[derive(Default)]
pub struct Editor {
    input: Input,
    /// A JSON string a line.
    file: Option<PathBuf>,
    history: Vec<String>,
    /// Which entry is shown, and the draft that it hides.
    recalled: Option<(usize, String)>,
}

impl Editor {
    pub fn with_history(file: PathBuf) -> Self {
        let saved = text::typed(&std::fs::read(&file).unwrap_or_default());
        let newest = saved.lines().rev().filter_map(|line| serde_json::from_str(line).ok());
        let mut history: Vec<_> = newest.take(REMEMBERED).collect();
        history.reverse();
        Self { file: Some(file), history, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.input.value().is_empty()
    }

    /// Gives the text once Enter is pressed.
    pub fn handle(&mut self, event: &Event) -> Option<String> {
        use {KeyCode::*, KeyModifiers as With};
        let request = match event {
            Event::Paste(text) => {
                self.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
                return None;
            }
            Event::Key(KeyEvent { code, modifiers, .. }) => match (*code, *modifiers) {
                (Enter, With::ALT) | (Char('j'), With::CONTROL) => InputRequest::InsertChar('\n'),
                (Enter, _) => return Some(self.take()),
                (Up, _) | (Char('p'), With::CONTROL) => self.recall(true),
                (Down, _) | (Char('n'), With::CONTROL) => self.recall(false),
                (Tab, _) => InputRequest::InsertChar('\t'),
                (Char('d'), With::CONTROL) => InputRequest::DeleteNextChar,
                (Char('b'), With::ALT) => InputRequest::GoToPrevWord,
                (Char('f'), With::ALT) => InputRequest::GoToNextWord,
                (Char('d'), With::ALT) => InputRequest::DeleteNextWord,
                _ => to_input_request(event)?,
            },
            _ => return None,
        };
        self.input.handle(request);
        None
    }

    /// Empties the editor into the history.
    pub fn take(&mut self) -> String {
        let text = self.input.value_and_reset();
        self.recalled = None;
        if !text.trim().is_empty() && self.history.last() != Some(&text) {
            self.history.push(text.clone());
            // A history that cannot be kept is no reason to lose the prompt.
            self.save(&text).ok();
        }
        text
    }

    fn save(&self, text: &str) -> std::io::Result<()> {
        let Some(file) = self.file.as_ref().filter(|_| text.len() <= LONGEST_REMEMBERED) else {
            return Ok(());
        };
        let mut file = File::options().append(true).create(true).mode(0o600).open(file)?;
        file.write_all(format!("{}\n", serde_json::json!(text)).as_bytes())
    }

    /// The text before the cursor, and the rest.
    fn halves(&self) -> (&str, &str) {
        let text = self.input.value();
        text.split_at(text.char_indices().nth(self.input.cursor()).map_or(text.len(), |(at, _)| at))
    }

    fn insert(&mut self, text: &str) {
        let (before, after) = self.halves();
        let cursor = self.input.cursor() + text.chars().count();
        self.input = Input::new([before, text, after].concat()).with_cursor(cursor);
    }

    /// Shows the next older or newer entry that starts with the draft, or after the newest the draft itself.
    fn recall(&mut self, older: bool) -> InputRequest {
        let end = self.history.len();
        let (at, draft) = self.recalled.take().unwrap_or_else(|| (end, self.input.value().to_owned()));
        let fits = |at: &usize| self.history[*at].starts_with(&draft);
        let at =
            if older { (0..at).rfind(fits).unwrap_or(at) } else { (at + 1..end).find(fits).unwrap_or(end) };
        self.input = Input::new(self.history.get(at).unwrap_or(&draft).clone());
        self.recalled = (at < end).then_some((at, draft));
        InputRequest::GoToEnd
    }

    /// At most `height` rows around the cursor, and the cursor's row and column among them.
    pub fn view(&self, mark: &str, columns: usize, height: usize) -> (Vec<Line>, (usize, usize)) {
        let room = columns.saturating_sub(mark.len()).max(2);
        let fold = |line: &str| rows(&visible(line), room).into_iter().map(str::to_owned).collect::<Vec<_>>();
        let (before, after) = self.halves();
        let (earlier, left) = before.split_at(before.rfind('\n').map_or(0, |at| at + 1));
        let mut shown: Vec<_> = earlier.split_terminator('\n').rev().take(height).map(fold).collect();
        shown.reverse();
        let mut shown = shown.concat();
        let folded = fold(left);
        let row = shown.len() + folded.len() - 1;
        let column = folded.last().map_or(0, |row| width(row));
        shown.extend([left, after].concat().split('\n').take(height).flat_map(fold));
        let first = (row + 1).saturating_sub(height);
        let marked = |(at, text): (usize, &String)| {
            (Tone::Plain, format!("{:1$}{text}", if at == 0 { mark } else { "" }, mark.len()))
        };
        (
            shown.iter().skip(first).take(height).enumerate().map(marked).collect(),
            (row - first, mark.len() + column),
        )
    }
}
