//! Sessions as rows of the screen: one row each on a wide terminal, and two on a narrow one.

use client::board::{Merge, Row};
use ratatui::style::Style;
use session::Outcome;

use super::order::has_failed;
use crate::advice::{self, IN_ITS_CHAT};
use crate::table::{GAP, narrow};
use crate::tui::paint::{ACTION, ALERT, BAD, FAINT, GOOD, Line, PLAIN, STRONG, clipped, line, span};

const HEADINGS: [&str; 8] = ["NAME", "TITLE", "PROJECT", "DOING", "LINES", "MERGE", "JOBS", "COST"];
const NAME: usize = 0;
const TITLE: usize = 1;
const PROJECT: usize = 2;
const DOING: usize = 3;

/// A terminal with fewer columns has two rows for each session.
const WIDE: usize = 139;
/// The columns before a name, which show the selection and whether the session needs the user.
const MARGIN: usize = 4;
/// Deeper descendants are indented no further.
const DEEPEST: usize = 4;
/// Spare room keeps the columns still as texts change. With more, the eye loses the row.
const STRETCH: usize = 56;
/// No terminal shows this many bytes of one cell.
const LONGEST: usize = 2000;

pub struct Entry<'a> {
    pub row: &'a Row,
    pub depth: usize,
    pub is_selected: bool,
}

/// Returns how many sessions fit in `height` rows.
pub fn capacity(columns: usize, height: usize) -> usize {
    (if columns < WIDE { height / 2 } else { height.saturating_sub(1) }).max(1)
}

pub fn count(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

fn cell(style: Style, text: &str) -> Line {
    line(style, &text[..text.floor_char_boundary(LONGEST)].replace('\n', " "))
}

/// Returns a sign for the session's state, and the words for it. Neither relies on colour.
fn doing(row: &Row) -> (&'static str, Style, String) {
    if let Some(first) = row.questions.first() {
        let subject = first.inquiry().map(|(text, _)| text).or(first.call()).unwrap_or(&first.question);
        let times =
            if row.questions.len() > 1 { format!(" ({})", row.questions.len()) } else { String::new() };
        return ("?", STRONG, format!("asks{times}: {subject}"));
    }
    if row.is_working() {
        return ("•", ACTION, if row.doing.is_empty() { &row.state } else { &row.doing }.clone());
    }
    let words = match row.outcome {
        None => "idle",
        Some(Outcome::Done) => "done",
        Some(Outcome::Stopped) => "stopped",
        Some(Outcome::Failed) => "failed",
        Some(Outcome::Interrupted) => "interrupted",
        Some(Outcome::Blocked) => "refused by a hook",
        Some(Outcome::Limited) => "reached its limit",
    };
    match (has_failed(row), &*row.cause) {
        (false, _) => (" ", FAINT, words.into()),
        (true, "") => ("!", BAD, words.into()),
        (true, cause) => ("!", BAD, format!("{words}: {}", advice::for_chat(cause, IN_ITS_CHAT))),
    }
}

fn indent(depth: usize) -> String {
    "  ".repeat(depth.min(DEEPEST))
}

fn cells(&Entry { row, depth, is_selected }: &Entry) -> [Line; 8] {
    let branch = if depth == 0 { String::new() } else { indent(depth.min(DEEPEST) - 1) + "└ " };
    let name = line(FAINT, &branch) + span(if is_selected { STRONG.reversed() } else { STRONG }, &row.name);
    let project = row.project.file_name().unwrap_or(row.project.as_os_str()).to_string_lossy();
    let mut project = cell(PLAIN, &project);
    if !row.branch.is_empty() {
        project += span(FAINT, &format!(" ({})", row.branch));
    }
    let (_, style, doing) = doing(row);
    let mut changed = match (row.added, row.removed) {
        (0, 0) => Line::default(),
        (added, removed) => line(GOOD, &format!("+{added}")) + span(BAD, &format!(" -{removed}")),
    };
    let merge = match row.merge {
        Some(Merge::Unmerged) => line(PLAIN, "unmerged"),
        Some(Merge::Merged) => line(GOOD, "merged"),
        None if !row.workspace && changed.width() > 0 => line(FAINT, "in place"),
        None => Line::default(),
    };
    if row.outdated && !row.is_working() {
        changed += span(FAINT, "?");
    }
    let jobs = if row.jobs == 0 { Line::default() } else { line(PLAIN, &count(row.jobs, "job")) };
    let cost = line(FAINT, if row.cost.starts_with('$') { &row.cost } else { "$?" });
    [name, cell(PLAIN, &row.title), project, cell(style, &doing), changed, merge, jobs, cost]
}

/// Aligns `rows` within `columns`, if they can be narrowed to that. The column `elastic` takes spare room until it is
/// `most` wide.
fn aligned(
    rows: &[&[Line]],
    shrinking: &[(usize, usize)],
    (elastic, most): (usize, usize),
    columns: usize,
) -> Vec<Line> {
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let mut widths = Vec::from_iter((0..rows.first().map_or(0, |row| row.len())).map(widest));
    if widths.is_empty() {
        return Vec::new();
    }
    // A column with nothing in it needs no gap.
    let unused = |column: &usize| *column != elastic && widths[*column] == 0;
    let unused = Vec::from_iter((0..widths.len()).filter(unused));
    let columns = columns + GAP.len() * unused.len();
    narrow(&mut widths, shrinking, columns);
    let spare = columns.saturating_sub(widths.iter().sum::<usize>() + GAP.len() * (widths.len() - 1));
    widths[elastic] += spare.min(most.saturating_sub(widths[elastic]));
    let join = |row: &&[Line]| {
        let mut joined = Line::default();
        for (column, cell) in row.iter().enumerate().filter(|(column, _)| !unused.contains(column)) {
            let cell = clipped(cell.clone(), widths[column]);
            let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
            joined.extend((column > 0).then(|| span(PLAIN, GAP)));
            joined.extend(cell.spans.into_iter().chain([span(PLAIN, &padding)]));
        }
        joined
    };
    rows.iter().map(join).collect()
}

pub fn draw(entries: &[Entry], columns: usize) -> Vec<Line> {
    let room = columns.saturating_sub(MARGIN);
    let marked = |entry: &Entry, row: Line| {
        let (sign, style, _) = doing(entry.row);
        let style = if entry.row.questions.is_empty() { style } else { ALERT.bold() };
        let margin =
            [span(STRONG, if entry.is_selected { "▸ " } else { "  " }), span(style, &format!("{sign} "))];
        Line::from_iter(margin.into_iter().chain(row.spans))
    };
    let unmarked =
        |row: Line| Line::from_iter([span(PLAIN, &" ".repeat(MARGIN))].into_iter().chain(row.spans));
    let mut cells = Vec::from_iter(entries.iter().map(cells));
    if columns >= WIDE {
        let headings = HEADINGS.map(|heading| line(FAINT, heading));
        let table = Vec::from_iter([&headings].into_iter().chain(&cells).map(|row| &row[..]));
        let shrinking =
            [(DOING, 50), (TITLE, 50), (PROJECT, 30), (NAME, 26), (DOING, 28), (TITLE, 20), (PROJECT, 16)];
        let mut rows = aligned(&table, &shrinking, (DOING, STRETCH), room).into_iter();
        let headings = rows.next().map(unmarked);
        return headings
            .into_iter()
            .chain(entries.iter().zip(rows).map(|(entry, row)| marked(entry, row)))
            .collect();
    }
    for (entry, cells) in entries.iter().zip(&mut cells) {
        cells[DOING].spans.insert(0, span(PLAIN, &(indent(entry.depth) + GAP)));
    }
    let (upper, lower): (Vec<_>, Vec<_>) = cells.iter().map(|row| row.split_at(DOING)).unzip();
    let shrinking = [(TITLE, 32), (PROJECT, 20), (NAME, 22), (TITLE, 10), (PROJECT, 8), (NAME, 12)];
    let pairs = aligned(&upper, &shrinking, (TITLE, room), room).into_iter().zip(aligned(
        &lower,
        &[(0, 10)],
        (0, room),
        room,
    ));
    entries
        .iter()
        .zip(pairs)
        .flat_map(|(entry, (upper, lower))| [marked(entry, upper), unmarked(lower)])
        .collect()
}

#[test]
fn every_field_shows_at_any_usual_width_however_long_the_others_are() {
    let row = Row {
        name: "brave-otter".into(),
        title: "Mend 内容\x1b[2J\n".repeat(40),
        project: "/src/shop".into(),
        branch: "main-".repeat(30),
        state: "calling: shell".into(),
        doing: "shell make ".repeat(5000),
        added: 1200,
        removed: 34,
        merge: Some(Merge::Unmerged),
        jobs: 2,
        cost: "$12.3456".into(),
        ..Row::default()
    };
    for columns in 4..250 {
        let rows = draw(&[0, 1].map(|depth| Entry { row: &row, depth, is_selected: depth == 0 }), columns);
        assert_eq!(capacity(columns, rows.len()), 2);
        let text = Vec::from_iter(rows.iter().map(Line::to_string)).join("\n");
        assert!(!text.contains('\x1b'));
        if columns >= 59 {
            assert!(rows.iter().all(|row| row.width() == columns), "{columns}\n{text}");
            for part in [
                "└ brave-otter",
                "Mend 内容",
                "shop (main",
                "shell make",
                "+1200 -34",
                "unmerged",
                "2 jobs",
                "$12.3456",
            ] {
                assert!(text.contains(part), "{part} at {columns}\n{text}");
            }
        }
    }
}
