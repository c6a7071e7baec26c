//! The keys of `cfg`, and the values that each takes.

use ninep::{Error, Result};

enum Kind {
    Text,
    /// What may be a file's name.
    Name,
    Count,
    Number(f64, f64),
    Dollars,
    Choice(&'static [&'static str]),
}

const KEYS: &[(&str, Kind)] = &[
    ("backend", Kind::Name),
    ("model", Kind::Text),
    ("agent", Kind::Name),
    ("cwd", Kind::Text),
    ("path", Kind::Text),
    ("sandbox", Kind::Name),
    ("exec", Kind::Name),
    ("maxTokens", Kind::Count),
    ("temperature", Kind::Number(0.0, 2.0)),
    ("topP", Kind::Number(0.0, 1.0)),
    ("frequencyPenalty", Kind::Number(-2.0, 2.0)),
    ("presencePenalty", Kind::Number(-2.0, 2.0)),
    ("reasoningEffort", Kind::Choice(&["none", "minimal", "low", "medium", "high", "xhigh", "max"])),
    ("contextWindow", Kind::Count),
    ("maxSteps", Kind::Count),
    ("maxCost", Kind::Dollars),
    ("checkpoints", Kind::Choice(&["on", "off"])),
];

const MAX_VALUE: usize = 16 << 10;

pub fn keys() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|(key, _)| *key)
}

pub fn is_name(value: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || "-_.@ ".contains(c);
    value.len() < 200 && value.chars().all(in_name) && !value.starts_with('.')
}

/// A key as `cfg` spells it, and its value in the form that is kept. An empty value is always fit.
pub fn check(key: &str, value: &str) -> Result<(&'static str, String)> {
    let Some((key, kind)) = KEYS.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)) else {
        let (key, known) = (text::abridged(key, 80), keys().collect::<Vec<_>>().join(" "));
        return Err(Error::invalid(format!("unknown key {key:?}; the keys are {known}")));
    };
    let number = |value: &str| value.parse::<f64>().ok().filter(|number| number.is_finite());
    let (lower, bare) = (value.to_lowercase(), value.trim_start_matches('$'));
    let (fits, wanted, kept) = match kind {
        Kind::Text => {
            let fits =
                value.len() <= MAX_VALUE && text::plain(value) == value && !value.contains(['\n', '\t']);
            (fits, format!("one line of at most {MAX_VALUE} bytes, with no control character"), value)
        }
        Kind::Name => {
            (is_name(value), "a name, not a path".into(), if *key == "backend" { &lower } else { value })
        }
        Kind::Count => {
            let whole = value.strip_suffix(".0").unwrap_or(value);
            (whole.parse::<u32>().is_ok_and(|count| count > 0), "a whole number above 0".into(), whole)
        }
        Kind::Number(least, most) => {
            let fits = number(value).is_some_and(|number| (least..=most).contains(&&number));
            (fits, format!("a number from {least} to {most}"), value)
        }
        Kind::Dollars => {
            (number(bare).is_some_and(|dollars| dollars >= 0.0), "an amount in dollars".into(), bare)
        }
        Kind::Choice(words) => (words.contains(&&*lower), format!("one of {}", words.join(" ")), &*lower),
    };
    if fits || value.is_empty() {
        Ok((key, kept.to_owned()))
    } else {
        Err(Error::invalid(format!("{key} must be {wanted}, not {:?}", text::abridged(value, 80))))
    }
}
