//! Rules for the keys of any file of settings, so that a restriction is never lost among them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::Fault;

/// Other programs' keys that are known to restrict nothing, whatever their value.
const HARMLESS: &str = "alwaysallow alwaysapply alwaysload argumenthint author autoapprove background category \
    color comment debug description icon infer license metadata name oauth proactive required role schema tags \
    title trust userinvocable verbose version";
/// A key whose name holds one of these restricts unless it is off.
const FORBIDDING: &str =
    "approv block confirm denied deny disable disallow exclude forbid hide only protect restrict sandbox";
/// A key whose name holds one of these restricts unless it is on.
const PERMITTING: &str = "access allow budget guard hook limit network permission policy tool whitelist";
/// These values restrict under any other key.
const RESTRICTING: &str =
    "ask denied deny disabled never none plan read readonly restricted ro strict untrusted";

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Tells whether `key` is another program's, and so common and harmless that nobody need be told of it.
pub fn is_harmless(key: &str) -> bool {
    let name = text::folded(key);
    name.is_empty() || is_among(&name, HARMLESS)
}

/// Tells whether the writer of a key that ollie does not read may be relying on it as a restriction.
pub fn may_restrict(key: &str, value: &Value) -> bool {
    let name = text::folded(key);
    let name_holds = |words: &str| words.split(' ').any(|word| name.contains(word));
    let word = if value.is_object() { String::new() } else { text::folded(&value.to_string()) };
    let switch = text::switch(&word);
    match value {
        _ if is_harmless(key) || value.is_null() || *value == json!([]) => false,
        _ if name == "off" || name_holds(FORBIDDING) => switch != Some(false) && word != "never",
        _ if name_holds(PERMITTING) => switch != Some(true) && *value != json!(["*"]),
        Value::Object(fields) => fields.iter().any(|(key, value)| may_restrict(key, value)),
        Value::Number(_) => false,
        _ => switch == Some(false) || is_among(&word, RESTRICTING),
    }
}

fn twice(key: &str) -> String {
    format!("the key {key:?} is given twice; keep one")
}

/// Refuses two spellings of one key, of which only one would count.
pub fn check_spellings<'a>(keys: impl IntoIterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    let repeated = keys.into_iter().find(|key| !is_harmless(key) && !seen.insert(text::folded(key)));
    repeated.map_or(Ok(()), |key| Err(twice(key)))
}

/// Refuses valid JSON in which an object has a key twice, since the parser keeps only the last.
pub fn check_repeats(json: &str) -> Result<(), Fault> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""((?:[^"\\]|\\.)*)"\s*(:)?|[{}]"#).expect("a valid pattern"));
    let mut objects = Vec::new();
    for token in TOKEN.captures_iter(json) {
        match (&token[0], token.get(1).filter(|_| token.get(2).is_some())) {
            ("{", _) => objects.push(BTreeSet::new()),
            ("}", _) => drop(objects.pop()),
            (_, Some(key))
                if !is_harmless(key.as_str())
                    && objects.last_mut().is_some_and(|seen| !seen.insert(key.as_str())) =>
            {
                return Err((json[..key.start()].matches('\n').count() + 1, twice(key.as_str())));
            }
            _ => {}
        }
    }
    Ok(())
}

#[test]
fn a_key_repeats_only_within_one_object() {
    for (json, line) in [
        (r#"{"a": {"a": 1, "b": "a"}, "b": [{"c": "\"c\": }"}, {"c": 1}], "//": 1, "//": 2}"#, None),
        ("{\"a\": {\"b\": \"{\"},\n\"a\" : 2}", Some(2)),
        (r#"{"hooks": [{"a": 1, "a": 2}]}"#, Some(1)),
    ] {
        assert_eq!(check_repeats(json).err().map(|(line, _)| line), line, "{json}");
    }
}
