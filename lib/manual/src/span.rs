//! Text as roff takes it.

use crate::Page;

/// A line may break at a slash in a word longer than this.
const LONG_WORD: usize = 30;

/// A run of text in roff, and how many columns it takes.
#[derive(Default)]
pub struct Span {
    pub roff: String,
    pub width: usize,
}

impl Span {
    pub fn push(&mut self, font: char, text: &str) {
        let mut roff = escaped(text);
        if text.split(' ').any(|word| word.len() > LONG_WORD) {
            roff = roff.replace('/', r"/\:");
        }
        self.roff += &if font == 'R' { roff } else { format!(r"\f{font}{roff}\fR") };
        self.width += text.chars().count();
    }

    pub fn cite(&mut self, page: &Page) {
        self.push('B', &page.name);
        self.push('R', &format!("({})", page.section));
    }

    /// As a line of input, which must not be taken for a request.
    pub fn line(&self) -> String {
        format!("\\&{}\n", self.roff)
    }
}

/// Keeps roff from obeying a character, and from prettifying one that may be pasted into a shell.
pub fn escaped(text: &str) -> String {
    let escape = |c| match c {
        '\\' => r"\e".into(),
        '-' => r"\-".into(),
        '\'' => r"\(aq".into(),
        '"' => r"\(dq".into(),
        '`' => r"\(ga".into(),
        '^' => r"\(ha".into(),
        '~' => r"\(ti".into(),
        '\t' => "    ".into(),
        '\n' => " ".into(),
        ' '..='}' => c.to_string(),
        _ => format!(r"\[u{:04X}]", u32::from(c)),
    };
    text.chars().map(escape).collect()
}
