//! `file_edit`. It works on bytes, so that a file in any encoding keeps all that is outside the edit.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use memchr::{memchr_iter, memmem};
use serde::Deserialize;

use crate::page::{count, say};
use crate::{disk, miss, seen};

/// How many of the places where `old` occurs are named.
const NAMED: usize = 10;

#[derive(Deserialize)]
pub struct Edit {
    path: PathBuf,
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

pub fn edit(edit: Edit) -> Result<()> {
    ensure!(!edit.old.is_empty(), "old is empty; to create or replace a whole file, use file_write");
    ensure!(edit.old != edit.new, "old and new are the same");
    let name = disk::name(&edit.path);
    say(&format!("{name}: {}", apply(&edit).with_context(|| name.clone())?))
}

fn apply(Edit { path, old, new, all }: &Edit) -> Result<String> {
    let content = disk::load(path)?;
    // Whoever spells out a CR that is really there means the line ends as given.
    let literal = old.contains('\r') && memmem::find(&content, old.as_bytes()).is_some();
    let [old, new] = [old, new].map(|text| if literal { text.clone() } else { text.replace("\r\n", "\n") });
    let view = Searchable::new(&content, literal);

    let starts: Vec<_> = memmem::find_iter(&view.text, &old).collect();
    let Some(&first) = starts.first() else {
        bail!(miss::explain(&String::from_utf8_lossy(&view.text), &old, &new));
    };
    let times = count(starts.len(), "time");
    let lines = view.lines(&starts);
    if !all {
        let advice = "Add the text around it to pick one, or set all";
        ensure!(starts.len() == 1, "old occurs {times}, at {lines}. {advice}");
        let overlaps = memmem::find(&view.text[first + 1..], old.as_bytes()).is_some();
        ensure!(!overlaps, "old occurs again, overlapping itself, at {lines}. {advice}");
    }
    // The edit is safe either way, but tells the model nothing of what else has changed.
    let is_stale = seen::has_changed(path);
    disk::replace(path, &view.splice(&starts, old.as_bytes(), new.as_bytes()))?;
    if !is_stale {
        seen::note(path);
    }
    Ok(format!("replaced {times}, at {lines}"))
}

/// A file as `file_read` shows it, with LF for each CRLF, and the way back.
struct Searchable<'a> {
    content: &'a [u8],
    text: Vec<u8>,
    /// Where in `text` each line ends.
    ends: Vec<usize>,
    /// Those of `ends` that lost a CR.
    crlf: Vec<usize>,
}

impl<'a> Searchable<'a> {
    fn new(content: &'a [u8], literal: bool) -> Self {
        let mut text = Vec::with_capacity(content.len());
        let mut crlf = Vec::new();
        let mut done = 0;
        for cr in memmem::find_iter(content, "\r\n").filter(|_| !literal) {
            text.extend_from_slice(&content[done..cr]);
            crlf.push(text.len());
            done = cr + 1;
        }
        text.extend_from_slice(&content[done..]);
        Self { content, ends: memchr_iter(b'\n', &text).collect(), text, crlf }
    }

    /// The index of the line that holds a place in `text`.
    fn line(&self, at: usize) -> usize {
        self.ends.partition_point(|&end| end < at)
    }

    fn lines(&self, places: &[usize]) -> String {
        let mut numbers: Vec<_> =
            places.iter().take(NAMED).map(|&at| (self.line(at) + 1).to_string()).collect();
        numbers.dedup();
        numbers.extend((places.len() > NAMED).then(|| "…".into()));
        format!("{} {}", if numbers.len() == 1 { "line" } else { "lines" }, numbers.join(", "))
    }

    fn original(&self, range: Range<usize>) -> &[u8] {
        let place = |at: usize| at + self.crlf.partition_point(|&end| end < at);
        &self.content[place(range.start)..place(range.end)]
    }

    /// A last line that has no ending goes by the one before.
    fn ends_in_crlf(&self, line: usize) -> bool {
        let end = self.ends.get(line).or(self.ends.last());
        end.is_some_and(|end| self.crlf.binary_search(end).is_ok())
    }

    /// Only what differs is rewritten, so in a file of mixed endings the lines around it keep theirs.
    fn splice(&self, starts: &[usize], old: &[u8], new: &[u8]) -> Vec<u8> {
        let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
        let mut out = Vec::with_capacity(self.content.len());
        let mut done = 0;
        for start in starts {
            out.extend_from_slice(self.original(done..start + head));
            done = start + old.len() - tail;
            let mut line = self.line(start + head);
            let last = self.line(done);
            for &byte in &new[head..new.len() - tail] {
                if byte == b'\n' {
                    out.extend(self.ends_in_crlf(line.min(last)).then_some(b'\r'));
                    line += 1;
                }
                out.push(byte);
            }
        }
        out.extend_from_slice(self.original(done..self.text.len()));
        out
    }
}
