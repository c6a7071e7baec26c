//! JSON events out of a byte stream: server-sent events, JSON lines, or the one plain document that
//! some servers send in place of either.

use serde_json::{Value, json};

use crate::answer::{Answer, Decoder};
use crate::{Failure, Kind};

const LONGEST_EVENT: usize = 16 << 20;

/// The meaning of one provider's events.
pub trait Events: Send {
    fn event(&mut self, event: &Value, answer: &mut Answer);
}

#[derive(Default)]
pub struct Framed<E> {
    events: E,
    /// The start of a line.
    line: Vec<u8>,
    /// The start of an event that spans lines.
    data: String,
    /// The event was announced as an error.
    is_error: bool,
}

impl<E: Events> Decoder for Framed<E> {
    fn feed(&mut self, bytes: Option<&[u8]>, answer: &mut Answer) -> Result<(), Failure> {
        // Servers leave out the last line ending, and the blank line after it.
        for piece in bytes.unwrap_or(b"\n\n").split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.len() + self.data.len() > LONGEST_EVENT {
                return Err(Failure::new(
                    Kind::Garbled,
                    format!("an event is over {} MB", LONGEST_EVENT >> 20),
                ));
            }
            if piece.ends_with(b"\n") && !answer.closed {
                let line = std::mem::take(&mut self.line);
                self.read_line(text::typed(&line).trim(), answer)?;
            }
        }
        Ok(())
    }
}

impl<E: Events> Framed<E> {
    pub fn new(events: E) -> Self {
        Self { events, line: Vec::new(), data: String::new(), is_error: false }
    }

    fn read_line(&mut self, line: &str, answer: &mut Answer) -> Result<(), Failure> {
        let data = match line.split_once(':') {
            Some(("" | "id" | "retry", _)) => return Ok(()),
            Some(("event", name)) => {
                self.is_error = name.trim() == "error";
                return Ok(());
            }
            Some(("data", data)) => data.trim(),
            _ => line,
        };
        let is_first = self.data.is_empty();
        self.data += data;
        answer.closed |= self.data == "[DONE]";
        // Parsing at every line of a long document would take quadratic time.
        if answer.closed || self.data.is_empty() || !(is_first || line.is_empty()) {
            return Ok(());
        }
        let event = match serde_json::from_str::<Value>(&self.data) {
            Ok(event) if self.is_error && event["error"].is_null() => json!({"error": event}),
            Ok(event) => event,
            Err(error) if error.is_eof() && !line.is_empty() => return Ok(()),
            Err(error) if error.is_eof() => return Err(Failure::new(Kind::Broken, "an event is cut off")),
            Err(_) if self.is_error => json!({"error": self.data}),
            Err(_) => {
                return Err(Failure::new(Kind::Garbled, format!("the answer is not JSON: {}", self.data)));
            }
        };
        self.data.clear();
        Failure::check(&event)?;
        self.events.event(&event, answer);
        Ok(())
    }
}
