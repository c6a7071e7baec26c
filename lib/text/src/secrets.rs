//! The spellings in which a server may repeat a secret, and text without them.

use std::cmp::Reverse;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What a URL escapes in a value.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// A text of base64 alone that is longer than this is a file, in which any short word turns up by chance.
const LONGEST_WORD: usize = 256;

/// Every spelling of some secrets. The longest comes first, so that no part of one is left showing.
pub struct Secrets(Vec<String>);

impl Secrets {
    /// A spelling with fewer bytes than this would be found inside ordinary words.
    pub const SHORT: usize = 6;

    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut all = Vec::from_iter(secrets.into_iter().flat_map(spellings));
        all.retain(|spelling| !spelling.is_empty());
        all.sort_by(|one, other| (Reverse(one.len()), one).cmp(&(Reverse(other.len()), other)));
        all.dedup();
        Self(all)
    }

    pub fn into_spellings(self) -> Vec<String> {
        self.0
    }

    /// Returns `text` with `mark` in the place of each secret. A short one counts only as a word of its own.
    pub fn hide(&self, text: &str, mark: &str) -> String {
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
        let is_file = text.len() > LONGEST_WORD && text.bytes().all(is_base64);
        self.0.iter().fold(text.to_owned(), |text, secret| match secret.len() {
            _ if !text.contains(secret) => text,
            Self::SHORT.. => text.replace(secret, mark),
            _ if is_file => text,
            _ => replace_word(&text, secret, mark),
        })
    }
}

fn replace_word(text: &str, word: &str, mark: &str) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
        {
            replaced.extend([&text[done..start], mark]);
            done = end;
        }
    }
    replaced + &text[done..]
}

/// Returns `secret` as it is, and as JSON, a URL, HTML, hexadecimal and base64 would spell it.
fn spellings(secret: &str) -> Vec<String> {
    let json = secret.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let url = utf8_percent_encode(secret, RESERVED).to_string();
    let html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    let hex = String::from_iter(secret.bytes().map(|byte| format!("{byte:02x}")));
    let mut all =
        vec![secret.into(), secret.trim_end_matches('=').into(), json.replace('/', "\\/"), json, html];
    all.extend([url.replace("%20", "+"), url.replace("%2F", "/"), url]);
    let within = (0..3).map(|offset| within_base64(secret, offset));
    let within = within.filter(|part| part.len() >= Secrets::SHORT);
    for encoded in within.chain([BASE64_STANDARD.encode(secret)]) {
        all.extend([encoded.replace('+', "-").replace('/', "_"), encoded]);
    }
    all.extend([hex.to_uppercase(), hex].into_iter().filter(|hex| hex.len() >= Secrets::SHORT));
    all
}

/// Returns the characters of base64 that depend on `secret` alone, when it comes `offset` bytes into a longer text.
fn within_base64(secret: &str, offset: usize) -> String {
    let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
    encoded.get((offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6).unwrap_or_default().into()
}

#[test]
fn a_secret_is_found_in_each_spelling_and_a_short_one_only_as_a_word() {
    let secrets = Secrets::new(["s3cr/t <&>?", "pin"]);
    for spelling in
        ["s3cr%2Ft%20%3C%26%3E%3F", "s3cr/t &lt;&amp;&gt;?", "733363722F74203C263E3F", "cGlu", "pin"]
    {
        assert_eq!(secrets.hide(&format!("spin ={spelling}, pins"), "*"), "spin =*, pins");
    }
    for before in ["", "a", "a:", "me:"] {
        let hidden = secrets.hide(&BASE64_STANDARD.encode(format!("{before}s3cr/t <&>?\n")), "*");
        assert!(hidden.contains('*') && hidden.len() < 12, "{hidden}");
    }
}
