//! Text as people type it and as terminals show it. It opens no file, and knows nothing of 9P.

pub mod advice;
mod comments;
mod json;
mod names;
mod pairs;
mod quotes;
mod secrets;

use std::io::{self, Read};

pub use comments::{uncommented, uncommented_path};
pub use json::{JsonObjects, strict_json};
pub use names::{folded, is_same_name, near_miss, respelt, switch};
pub use pairs::{pair, pairs};
pub use quotes::{is_quote, unquote};
pub use secrets::Secrets;

/// The text of something a person typed or saved: no byte order mark, and LF line ends. It is UTF-8, unless
/// the mark says UTF-16.
pub fn typed(bytes: &[u8]) -> String {
    let decoded = encoding_rs::UTF_8.decode(bytes).0;
    let text = decoded.trim_start_matches('\u{feff}');
    // One character is found many times faster than two.
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text.to_owned() }
}

/// The most bytes in a file of settings, such as a profile, an agent or a bind script.
pub const MAX_TYPED: usize = 1 << 20;

/// [`typed`], from a file of settings. One that is too long is refused before the rest is read.
pub fn read_typed(file: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if file.take(MAX_TYPED as u64 + 1).read_to_end(&mut bytes)? > MAX_TYPED {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is over {} MiB", MAX_TYPED >> 20),
        ));
    }
    Ok(typed(&bytes))
}

/// The trimmed lines that are neither blank nor `#` comments, numbered from 1. A CR ends a line too.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim);
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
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

/// Stands for a slash in the name of an attached file.
pub const SLASH: &str = "%2F";

/// Returns `path` as one file name, which holds as much of its end as leaves room for a number.
pub fn flat_name(path: &str) -> String {
    let name = path.replace('/', SLASH);
    name[name.ceil_char_boundary(name.len().saturating_sub(240))..].to_owned()
}

/// `name`, then `2-name` and so on, of which to take the first that is free.
pub fn numbered(name: &str) -> impl Iterator<Item = String> {
    std::iter::once(name.to_owned()).chain((2..).map(move |number| format!("{number}-{name}")))
}

/// Whether a terminal would obey `c`, or show nothing for it.
pub fn is_hidden(c: char) -> bool {
    steers(c) || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}')
}

/// `text` without escape sequences or control characters, newlines and tabs apart. A sequence that is
/// never closed ends with its line.
pub fn plain(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for line in text.split('\n') {
        let pieces = anstream::adapter::strip_str(line);
        out.extend(pieces.flat_map(str::chars).filter(|&c| c == '\t' || !steers(c)));
        out.push('\n');
    }
    out.pop();
    out
}

/// `text` on one line with nothing hidden: control and invisible characters become backslash escapes.
pub fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c == '\\' || is_hidden(c) {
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
        assert_eq!(typed(b"\xff\xfea\0\xe9\0\r\0\n\0"), "aé\n");
    }

    #[test]
    fn plain_text_cannot_steer_a_terminal() {
        assert_eq!(plain("\x1b[31ma\x1b[0m\tb\r\n\x1b]0;title\x07c\u{202e}内"), "a\tb\nc内");
    }

    #[test]
    fn a_sequence_that_is_never_closed_costs_only_its_line() {
        for opening in ["\x1b]0;", "\x1bP", "\x1b_", "\x1b^", "\x1bX", "\x1b[1;", "\x1b"] {
            assert_eq!(plain(&format!("a{opening}\nb\n")), "a\nb\n", "{opening:?}");
        }
    }

    #[test]
    fn any_line_end_ends_a_comment() {
        assert_eq!(lines("# a\rb\r\n# c\nd\r").collect::<Vec<_>>(), [(2, "b"), (4, "d")]);
    }

    #[test]
    fn a_file_without_end_is_refused() {
        assert_eq!(read_typed(io::repeat(b'x')).unwrap_err().to_string(), "it is over 1 MiB");
        assert_eq!(read_typed(io::repeat(b'x').take(1 << 20)).unwrap().len(), 1 << 20);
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
