//! Tables that can be read in 80 columns.

use crate::span::Span;

/// What is left of 80 columns inside man's margins.
const ROOM: usize = 70;
const GAP: usize = 3;

/// The first row is the heading. Most tables hold sentences, which read better as a list.
pub fn render(rows: &[Vec<Span>]) -> String {
    let Some((heading, body)) = rows.split_first() else { return String::new() };
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &Span| cell.width).max();
    let width: usize = (0..heading.len()).filter_map(widest).map(|width| width + GAP).sum();
    if width <= ROOM + GAP { columns(heading, body) } else { list(heading, body) }
}

fn columns(heading: &[Span], body: &[Vec<Span>]) -> String {
    let row = |cells: &[Span]| {
        cells.iter().map(|cell| format!(r"\&{}", cell.roff)).collect::<Vec<_>>().join("\t") + "\n"
    };
    let [italic, plain] = ["li ", "l "].map(|format| format.repeat(heading.len()));
    let rows: String = body.iter().map(|cells| row(cells)).collect();
    format!(".PP\n.TS\n{italic}\n{plain}.\n{}{rows}.TE\n", row(heading))
}

/// Each row's first cell, with the others indented below it. Several are told apart by their headings.
fn list(heading: &[Span], body: &[Vec<Span>]) -> String {
    let are_labelled = heading.len() > 2;
    let legend = heading.iter().take(if are_labelled { 1 } else { 2 }).filter(|cell| cell.width > 0);
    let legend: Vec<_> = legend.map(|cell| format!(r"\fI{}\fR", cell.roff)).collect();
    let mut roff = if legend.is_empty() { String::new() } else { format!(".PP\n{}:\n", legend.join(" / ")) };
    for (first, others) in body.iter().filter_map(|row| row.split_first()) {
        let filled = others.iter().zip(&heading[1..]).filter(|(cell, _)| cell.width > 0);
        let lines = filled.map(|(cell, label)| match are_labelled && label.width > 0 {
            true => format!("\\fI{}\\fR: {}\n", label.roff, cell.roff),
            false => cell.line(),
        });
        roff += &format!(".PP\n{}.RS 4\n{}.RE\n", first.line(), lines.collect::<Vec<_>>().join(".br\n"));
    }
    roff
}
