//! Styled lines: making them, and fitting them to a width.

use std::sync::LazyLock;

use ratatui::style::Style;
use ratatui::text::Span;
use regex::Regex;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::advice::{self, IN_ITS_CHAT};
use crate::output::at_words;

pub type Line = ratatui::text::Line<'static>;

// Only the terminal's own sixteen colours are used, so the chat suits any theme.
pub const PLAIN: Style = Style::new();
pub const STRONG: Style = PLAIN.bold();
pub const FAINT: Style = PLAIN.dim();
pub const BAD: Style = PLAIN.red();
pub const GOOD: Style = PLAIN.green();
/// Yellow would be hard to read on a light background.
pub const ALERT: Style = PLAIN.magenta();
pub const ACTION: Style = PLAIN.cyan();

/// Part of a line, with spaces for a tab and an escape for whatever would not show.
pub fn visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => out.push_str("    "),
            c if text::is_hidden(c) => out.extend(c.escape_default()),
            c => out.push(c),
        }
    }
    out
}

pub fn span(style: Style, text: &str) -> Span<'static> {
    Span::styled(visible(text), style)
}

pub fn line(style: Style, text: &str) -> Line {
    span(style, text).into()
}

/// `text` as lines of one style.
pub fn toned(style: Style, text: &str) -> Vec<Line> {
    text.lines().map(|text| line(style, text)).collect()
}

pub fn notice(text: &str) -> Vec<Line> {
    toned(ALERT, &advice::for_chat(&format!(":: {text}"), ""))
}

pub fn error(text: &str) -> Vec<Line> {
    toned(BAD, &advice::for_chat(&format!("error: {text}"), ""))
}

/// Does the same where the chat's commands cannot be entered.
pub fn error_outside_chat(text: &str) -> Vec<Line> {
    error(&advice::for_chat(text, IN_ITS_CHAT))
}

pub fn blank() -> Vec<Line> {
    vec![Line::default()]
}

/// The part of `line` between these bytes of its text.
fn slice(line: &Line, start: usize, end: usize) -> Line {
    let mut at = 0;
    let part = |span: &Span| {
        let [from, to] = [start, end].map(|edge| edge.saturating_sub(at).min(span.content.len()));
        at += span.content.len();
        (from < to).then(|| Span::styled(span.content[from..to].to_owned(), span.style))
    };
    Line::from_iter(line.spans.iter().filter_map(part)).style(line.style)
}

/// `line` folded between words. There is at least one row.
pub fn wrapped(line: &Line, columns: usize) -> Vec<Line> {
    rows(line, at_words(columns).break_words(true))
}

/// Marks a line of code, which [`folded`] leaves for the terminal to fold, so that it can be copied.
pub fn verbatim(line: Line) -> Line {
    line.left_aligned()
}

/// Returns the rows in which `line` stays in the terminal's history. Later rows start under its first word, past any
/// indentation and any mark such as `>` or `$`.
pub fn folded(line: Line, columns: usize) -> Vec<Line> {
    static LEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^ *((::|!!|[>$!•+-]) +)?").expect("it is valid"));
    if line.alignment.is_some() || line.width() <= columns {
        return vec![line];
    }
    let text = line.to_string();
    let lead = LEAD.find(&text).map(|lead| lead.as_str()).filter(|lead| lead.len() <= columns / 2);
    let (start, indent) = lead.map_or((0, 0), |lead| (lead.len(), lead.width()));
    let mut rows = rows(&slice(&line, start, text.len()), at_words(columns - indent));
    for (number, row) in rows.iter_mut().enumerate() {
        let lead = if number == 0 { slice(&line, 0, start) } else { " ".repeat(indent).into() };
        row.spans.splice(..0, lead.spans);
    }
    rows
}

fn rows(line: &Line, options: textwrap::Options) -> Vec<Line> {
    let text = line.to_string();
    let mut at = 0;
    let row = |row: std::borrow::Cow<str>| {
        let start = at + text[at..].find(&*row).unwrap_or(0);
        at = start + row.len();
        slice(line, start, at)
    };
    textwrap::wrap(&text, options).into_iter().map(row).collect()
}

/// As much of `line` as fits.
pub fn clipped(line: Line, columns: usize) -> Line {
    if line.width() <= columns {
        return line;
    }
    let mut used = 0;
    let overflows = |c: char| {
        used += c.width().unwrap_or(0);
        used >= columns
    };
    let end = line.to_string().find(overflows).unwrap_or(0);
    slice(&line, 0, end) + span(FAINT, "…")
}

#[test]
fn folding_keeps_every_word_and_its_style() {
    let line = Line::from(vec![span(PLAIN, "one t"), span(STRONG, "wo 内内内"), span(PLAIN, " \x1b")]);
    let rows = wrapped(&line, 5);
    assert_eq!(
        rows.iter().map(Line::to_string).collect::<Vec<_>>(),
        ["one", "two", "内内", "内", "\\u{1b", "}"]
    );
    assert_eq!(rows[1].spans, [span(PLAIN, "t"), span(STRONG, "wo")]);
    assert_eq!(clipped(line, 10).to_string(), "one two …");
}

#[test]
fn a_line_for_good_is_folded_under_its_first_word() {
    let table: [(&str, &[&str]); 6] = [
        ("> one two three four", &["> one two", "  three four"]),
        (":: one two three", &[":: one two", "   three"]),
        ("    one two-three", &["    one", "    two-three"]),
        ("see /a/very/long/path now", &["see", "/a/very/long/path", "now"]),
        ("内内 内内 内内", &["内内 内内", "内内"]),
        ("just  twelve", &["just  twelve"]),
    ];
    for (text, expected) in table {
        assert_eq!(Vec::from_iter(folded(line(PLAIN, text), 12).iter().map(Line::to_string)), expected);
        assert_eq!(folded(verbatim(line(PLAIN, text)), 12).len(), 1);
    }
}

#[test]
fn folding_loses_nothing_and_only_a_single_word_overflows() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = [" ", " ", "  ", "a", "word", "内", "> ", "• ", "e\u{301}", "-"];
    for _ in 0..2000 {
        let text = String::from_iter((0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]));
        let columns = random.usize(4..30);
        let rows = Vec::from_iter(folded(line(PLAIN, &text), columns).iter().map(Line::to_string));
        assert!(rows.join(" ").split_whitespace().eq(text.split_whitespace()), "{text:?}: {rows:?}");
        let fits = |row: &String| row.width() <= columns || row.split_whitespace().count() <= 2;
        assert!(rows.iter().all(fits), "{text:?} in {columns}: {rows:?}");
    }
}
