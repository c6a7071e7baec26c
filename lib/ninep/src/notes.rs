//! A bounded record of what went wrong, for a file like `errors`.

use std::collections::VecDeque;
use std::fmt::Display;

use parking_lot::Mutex;

const KEPT: usize = 100;

#[derive(Default)]
pub struct Notes(Mutex<VecDeque<String>>);

impl Notes {
    /// Adds `TIME\tPATH\tMESSAGE`. Times have one width, so that lines from several servers sort.
    pub fn note(&self, path: &str, message: impl Display) {
        self.note_at(jiff::Timestamp::now(), path, message);
    }

    /// The same, for something that went wrong earlier.
    pub fn note_at(&self, time: jiff::Timestamp, path: &str, message: impl Display) {
        let message = text::abridged(&message.to_string(), 2000).replace(['\n', '\t'], " ");
        let path = text::escaped(path);
        let message = text::plain(&message);
        let mut lines = self.0.lock();
        if lines.len() == KEPT {
            lines.pop_front();
        }
        lines.push_back(format!("{time:.3}\t{path}\t{message}\n"));
    }

    /// The latest notes, oldest first.
    pub fn text(&self) -> String {
        self.0.lock().iter().map(String::as_str).collect()
    }
}
