//! Events as lines for a person to read.

use llm::Call;
use session::{Event, Lane, Outcome};

use super::screen::{Line, Tone, rows, toned, visible};

/// How many lines are shown from each end of a tool's output, and of a prompt or a change.
const OUTPUT_ENDS: usize = 4;
const TEXT_ENDS: usize = 30;

#[derive(Default)]
pub struct Transcript {
    /// The model's unfinished row.
    open: String,
    /// The tone of the model's text, while that may go on.
    voice: Option<Tone>,
    in_code: bool,
}

impl Transcript {
    pub fn open_row(&self, columns: usize) -> Option<Line> {
        let row = rows(&self.open, columns).pop().filter(|row| !row.is_empty())?;
        Some((self.voice?, row.to_owned()))
    }

    /// The lines that `event` finishes.
    pub fn render(&mut self, event: &Event, columns: usize) -> Vec<Line> {
        let lines = match event {
            Event::Text { text } => return self.speak(Tone::Plain, text, columns),
            Event::Reasoning { text } => return self.speak(Tone::Faint, text, columns),
            Event::Queued(prompt) => {
                let lane = if prompt.lane == Some(Lane::Queue) { "queued" } else { "next" };
                let line = format!("({lane}) {}", prompt.marked().lines().next().unwrap_or_default());
                return vec![(Tone::Faint, clipped(&line, columns))];
            }
            Event::Prompt(prompt) => {
                let lines = prompt.marked().lines().map(|line| (Tone::Strong, format!("> {line}"))).collect();
                [blank(), ends(lines, TEXT_ENDS)].concat()
            }
            Event::Call(call) => [blank(), called(call, columns)].concat(),
            Event::Result { name, output, is_error: false, .. } if name == "file_read" => {
                toned(Tone::Faint, &format!("  {} lines", output.lines().count()))
            }
            Event::Result { output, is_error, .. } => {
                let tone = if *is_error { Tone::Bad } else { Tone::Faint };
                // An error is there to be read, and output only to be glanced at.
                let room = if *is_error { columns * 4 } else { columns };
                let line = |line| (tone, clipped(&format!("  {line}"), room));
                ends(text::plain(output).lines().map(line).collect(), OUTPUT_ENDS)
            }
            Event::Response(_) | Event::End { outcome: Outcome::Done, .. } => Vec::new(),
            Event::Notice { text, .. } | Event::End { outcome: Outcome::Stopped, text } => notice(text),
            Event::End { text, .. } => toned(Tone::Bad, &format!("error: {text}")),
            Event::Context { source, text } => {
                ends(toned(Tone::Faint, &format!("{source}: {text}")), OUTPUT_ENDS)
            }
            // The rest are notices, in the words of the `chat` file, or else not for people.
            _ => match &*session::Chat::default().render(event) {
                "" => return Vec::new(),
                text => toned(Tone::Alert, text),
            },
        };
        [self.finish(), lines].concat()
    }

    pub fn finish(&mut self) -> Vec<Line> {
        let Self { open, voice, .. } = std::mem::take(self);
        toned(voice.unwrap_or(Tone::Plain), &open)
    }

    /// Prose is folded between words. Code is left to the terminal, so that it can be copied.
    fn speak(&mut self, tone: Tone, text: &str, columns: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut text = text::plain(text);
        if self.voice != Some(tone) {
            text = text.trim_start().to_owned();
            if text.is_empty() {
                return lines;
            }
            lines = [self.finish(), blank()].concat();
            self.voice = Some(tone);
        }
        for piece in text.split_inclusive('\n') {
            self.open += &visible(piece.trim_end_matches('\n'));
            let mut rest = &*self.open;
            while let Some(row) = overflow(rest, columns).filter(|_| !self.in_code) {
                let row = row.rfind(' ').filter(|at| *at > 0).map_or(row, |at| &row[..=at]);
                lines.push((tone, row.trim_end().to_owned()));
                rest = &rest[row.len()..];
            }
            self.open = rest.to_owned();
            if piece.ends_with('\n') {
                self.in_code ^= self.open.trim_start().starts_with("```");
                lines.push((tone, std::mem::take(&mut self.open)));
            }
        }
        lines
    }
}

pub fn notice(text: &str) -> Vec<Line> {
    toned(Tone::Alert, &format!(":: {text}"))
}

/// A unified diff.
pub fn diff(text: &str) -> Vec<Line> {
    let tone = |line: &str| match line.chars().next() {
        Some('+') => Tone::Good,
        Some('-') => Tone::Bad,
        Some('@') => Tone::Faint,
        _ => Tone::Plain,
    };
    text.lines().map(|line| (tone(line), line.to_owned())).collect()
}

fn called(call: &Call, columns: usize) -> Vec<Line> {
    let text = |key| call.arguments[key].as_str();
    let head = |text: String| toned(Tone::Action, &text);
    match (&*call.name, text("command"), text("path")) {
        ("shell", Some(command), _) => head(format!("$ {}", command.replace('\n', "\n$ "))),
        ("file_read", _, Some(path)) => head(format!("read {path}")),
        ("file_edit", _, Some(path)) => {
            let everywhere = if call.arguments["all"] == true { ", everywhere" } else { "" };
            [head(format!("edit {path}{everywhere}")), change(text("old"), text("new"))].concat()
        }
        ("file_write", _, Some(path)) => {
            [head(format!("write {path}")), change(None, text("content"))].concat()
        }
        (name, ..) => head(clipped(&format!("{name} {}", call.arguments), columns * 4)),
    }
}

/// Without line numbers, since an edit's call does not say where in the file it falls.
fn change(old: Option<&str>, new: Option<&str>) -> Vec<Line> {
    let [old, new] = [old, new].map(|text| text.unwrap_or_default().lines().collect::<Vec<_>>());
    let mut config = similar::TextDiff::configure();
    let changes = config.timeout(std::time::Duration::from_millis(200)).diff_slices(&old, &new);
    let lines = changes.iter_all_changes().map(|it| format!("{}{}\n", it.tag(), it.value()));
    ends(diff(&lines.collect::<String>()), TEXT_ENDS)
}

fn blank() -> Vec<Line> {
    vec![(Tone::Plain, String::new())]
}

/// The first and last `count` lines, around a note of the rest.
fn ends(mut lines: Vec<Line>, count: usize) -> Vec<Line> {
    if lines.len() > 2 * count + 1 {
        let note = (Tone::Faint, format!("  … {} more lines", lines.len() - 2 * count));
        lines.splice(count..lines.len() - count, [note]);
    }
    lines
}

/// The first row of a visible line, if it has more than one.
fn overflow(line: &str, columns: usize) -> Option<&str> {
    let first = rows(&line[..line.floor_char_boundary(columns * 16)], columns)[0];
    (first.len() < line.len()).then_some(first)
}

pub fn clipped(line: &str, columns: usize) -> String {
    let line = visible(line);
    overflow(&line, columns - 1).map(|row| format!("{row}…")).unwrap_or(line)
}
