//! Text as people type it and as terminals show it. Knows nothing of files, 9P or agents.

mod pairs;

pub use pairs::{pair, pairs, unquote};

/// The text of something a person typed or saved: no byte order mark, and LF line ends.
pub fn typed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// The trimmed lines that are neither blank nor `#` comments, numbered from 1.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// Splits off the first word. Both parts come trimmed.
pub fn first_word(line: &str) -> (&str, &str) {
    let line = line.trim();
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Whether a terminal would obey `c`, or let it reorder or hide its neighbours.
fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` without escape sequences or control characters, newlines and tabs apart.
pub fn plain(text: &str) -> String {
    let pieces = anstream::adapter::strip_str(text);
    pieces.flat_map(str::chars).filter(|&c| matches!(c, '\n' | '\t') || !steers(c)).collect()
}

/// `text` on one line with nothing hidden: control and invisible characters become backslash escapes.
pub fn escaped(text: &str) -> String {
    let invisible =
        |c| matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}');
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c == '\\' || steers(c) || invisible(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// At most about `limit` bytes of `text`: its head and tail, around a note of what was left out.
pub fn abridged(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let text = typed(b"\xef\xbb\xbf# note\r\n\r\n  stop \r\n");
        assert_eq!(lines(&text).collect::<Vec<_>>(), [(3, "stop")]);
    }

    #[test]
    fn plain_text_cannot_steer_a_terminal() {
        assert_eq!(plain("\x1b[31ma\x1b[0m\tb\r\n\x1b]0;title\x07c\u{202e}内"), "a\tb\nc内");
    }

    #[test]
    fn escaping_hides_nothing() {
        assert_eq!(escaped("a\n\x1b\\n\u{202e}内"), r"a\n\u{1b}\\n\u{202e}内");
    }

    #[test]
    fn abridging_cuts_between_characters() {
        assert_eq!(abridged(&"内".repeat(10), 8), "内\n[24 bytes left out]\n内");
    }
}
