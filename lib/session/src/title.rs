//! A session's title, as lists show it.

/// In characters.
const LONGEST_TITLE: usize = 100;

/// The start of `text`'s first paragraph, on one line that is safe to show.
pub(crate) fn title(text: &str) -> String {
    let text = text.trim_start().split("\n\n").next().unwrap_or_default();
    let start =
        text::plain(&text[..text.floor_char_boundary(LONGEST_TITLE * 40)]).replace(text::is_hidden, " ");
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST_TITLE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

#[test]
fn a_title_is_one_short_plain_line() {
    assert_eq!(title("\n Fix\tthe \x1b[31mbug\r\n\u{202e}now"), "Fix the bug now");
    assert_eq!(title(&"é".repeat(101)), "é".repeat(100) + "…");
}
