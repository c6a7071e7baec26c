//! Events as lines for a person to read.

use std::collections::VecDeque;

use llm::Call;
use ratatui::style::Style;
use serde_json::Value;
use session::{Event, Lane, Outcome};

use super::subagents::Subagents;
use crate::advice;
use crate::tui::markdown::Markdown;
use crate::tui::paint::{
    ACTION, ALERT, BAD, FAINT, Line, PLAIN, STRONG, blank, clipped, error, line, notice, toned, verbatim,
};
use crate::tui::patch;

/// How many lines are shown from each end of a tool's output, and of a prompt or a change.
const OUTPUT_ENDS: usize = 4;
const TEXT_ENDS: usize = 30;
/// How many of the things that were cut can be expanded.
const KEPT_CUTS: usize = 50;

#[derive(Default)]
pub struct Transcript {
    /// The model's text, while that may go on.
    voice: Option<Markdown>,
    /// The whole of what was shown in part, oldest first.
    cuts: VecDeque<Vec<Line>>,
    pub subagents: Subagents,
    /// A call of a subagent. A live row stands for it until it has its result.
    delegation: Option<Call>,
}

impl Transcript {
    pub fn pending(&self, columns: usize) -> Vec<Line> {
        self.voice.as_ref().map(|voice| voice.pending(columns)).unwrap_or_default()
    }

    /// The lines that `event` finishes.
    pub fn render(&mut self, event: &Event, columns: usize) -> Vec<Line> {
        if self.subagents.apply(event) {
            return Vec::new();
        }
        let lines = match event {
            Event::Text { text } => return self.speak(PLAIN, text, columns),
            Event::Reasoning { text } => return self.speak(FAINT, text, columns),
            Event::Queued(prompt) => {
                let lane = if prompt.lane == Some(Lane::Queue) { "queued" } else { "next" };
                let text = format!("({lane}) {}", prompt.marked().lines().next().unwrap_or_default());
                return vec![clipped(line(FAINT, &text), columns)];
            }
            Event::Prompt(prompt) => {
                let lines = prompt.marked().lines().map(|text| line(STRONG, &format!("> {text}"))).collect();
                [blank(), self.ends(lines, TEXT_ENDS, usize::MAX)].concat()
            }
            Event::Call(call) if call.name == "subagent" => {
                self.delegation = Some(call.clone());
                Vec::new()
            }
            Event::Result { id, output, is_error, .. }
                if let Some(call) = self.delegation.take_if(|call| call.id == *id) =>
            {
                let name = self.subagents.report(&call).map(|name| format!(" {name}")).unwrap_or_default();
                let task = words(&call.arguments["prompt"]).trim().replace('\n', " ");
                let head = self.ends(toned(ACTION, &format!("subagent{name}: {task}")), 1, columns);
                let answer = indented(if *is_error { BAD } else { FAINT }, output);
                [blank(), head, self.ends(answer, OUTPUT_ENDS, columns * 4)].concat()
            }
            Event::Call(call) => [blank(), self.called(call, columns)].concat(),
            Event::Result { name, output, is_error: false, .. } if name == "file_read" => {
                self.keep(indented(FAINT, output));
                toned(FAINT, &format!("  {} lines", output.lines().count()))
            }
            // An error is there to be read, and output only to be glanced at.
            Event::Result { output, is_error: true, .. } => {
                self.ends(indented(BAD, output), OUTPUT_ENDS, columns * 4)
            }
            Event::Result { output, .. } => self.ends(indented(FAINT, output), OUTPUT_ENDS, columns),
            Event::Ran { command, output, code } => {
                let exit = if *code == 0 { Vec::new() } else { toned(BAD, &format!("  [exit {code}]")) };
                let output = self.ends(indented(PLAIN, output), TEXT_ENDS, usize::MAX);
                [blank(), toned(STRONG, &format!("! {command}")), output, exit].concat()
            }
            Event::Sources(sources) => {
                let pages = sources.lines().map(|page| line(FAINT, &format!("  {page}"))).collect();
                [blank(), toned(ACTION, &sources.heading()), self.ends(pages, TEXT_ENDS, usize::MAX)].concat()
            }
            Event::Response(_) | Event::End { outcome: Outcome::Done, .. } => Vec::new(),
            Event::Notice { text, .. } | Event::End { outcome: Outcome::Stopped, text } => notice(text),
            Event::End { outcome: Outcome::Limited, text } => error(session::split_account(text).0),
            Event::End { text, .. } => error(text),
            Event::Context { source, text } => {
                self.ends(toned(FAINT, &format!("{source}: {text}")), OUTPUT_ENDS, usize::MAX)
            }
            // The rest are notices, in the words of the `chat` file, or else not for people.
            _ => match &*session::Chat::default().render(event) {
                "" => return Vec::new(),
                text => toned(ALERT, &advice::for_chat(text, "")),
            },
        };
        [self.finish(columns), lines].concat()
    }

    pub fn finish(&mut self, columns: usize) -> Vec<Line> {
        self.voice.take().map(|voice| voice.finish(columns)).unwrap_or_default()
    }

    /// The last thing that was cut, whole. Each call goes further back.
    pub fn expand(&mut self) -> Vec<Line> {
        let whole = |lines| [blank(), toned(ACTION, "In full:"), lines].concat();
        self.cuts
            .pop_back()
            .map_or_else(|| toned(FAINT, "nothing more to expand; the session's file chat has all"), whole)
    }

    fn speak(&mut self, tone: Style, mut text: &str, columns: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        if self.voice.as_ref().is_none_or(|voice| voice.tone != tone) {
            text = text.trim_start();
            if text.is_empty() {
                return lines;
            }
            lines = [self.finish(columns), blank()].concat();
        }
        lines.extend(self.voice.get_or_insert_with(|| Markdown::new(tone)).push(text, columns));
        lines
    }

    fn called(&mut self, call: &Call, columns: usize) -> Vec<Line> {
        let text = |key| call.arguments[key].as_str();
        let head = |text: String| toned(ACTION, &text);
        let changes = tool::Change::all_in(&call.name, &call.arguments);
        match (&*call.name, text("command"), text("path")) {
            ("shell", Some(command), _) => head(format!("$ {}", command.replace('\n', "\n$ "))),
            ("file_read", _, Some(path)) => head(format!("read {path}")),
            (name, ..) if changes.is_empty() => {
                self.ends(head(format!("{name} {}", words(&call.arguments))), 1, columns * 4)
            }
            _ => {
                let show = |(title, lines): (_, Vec<Line>)| {
                    let lines = lines.into_iter().map(verbatim).collect();
                    [head(title), self.ends(lines, TEXT_ENDS, usize::MAX)].concat()
                };
                changes.iter().map(patch::of_change).flat_map(show).collect()
            }
        }
    }

    /// The first and last `count` lines around a note of the rest, each of at most `width`.
    fn ends(&mut self, mut lines: Vec<Line>, count: usize, width: usize) -> Vec<Line> {
        let is_long = lines.len() > 2 * count + 1;
        if is_long || lines.iter().any(|line| line.width() > width) {
            self.keep(lines.clone());
        }
        if is_long {
            let note = line(FAINT, &format!("  … {} more lines (Ctrl-O)", lines.len() - 2 * count));
            lines.splice(count..lines.len() - count, [note]);
        }
        lines.into_iter().map(|line| clipped(line, width)).collect()
    }

    fn keep(&mut self, whole: Vec<Line>) {
        self.cuts.drain(..self.cuts.len().saturating_sub(KEPT_CUTS - 1));
        self.cuts.push_back(whole);
    }
}

/// Returns a call's arguments without the quotes and escapes of JSON.
fn words(value: &Value) -> String {
    let inner = |value: &Value| match value {
        Value::Object(_) => format!("({})", words(value)),
        Value::Array(_) => format!("[{}]", words(value)),
        _ => words(value),
    };
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(inner)).join(", "),
        Value::Object(fields) => {
            Vec::from_iter(fields.iter().map(|(key, value)| format!("{key}: {}", inner(value)))).join(", ")
        }
        _ => value.to_string(),
    }
}

/// A command's output. Of a line that was drawn over and over, as a progress bar is, the last state shows.
pub fn indented(style: Style, output: &str) -> Vec<Line> {
    let last = |text: &str| text::plain(text.rsplit('\r').find(|it| !it.is_empty()).unwrap_or_default());
    output.lines().map(|text| line(style, &format!("  {}", last(text)))).collect()
}
