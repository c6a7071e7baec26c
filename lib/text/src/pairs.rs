//! `key=value` text.

/// The pairs in `text`, in order. They are split by newlines or spaces, and a value runs to the next
/// ` word=` unless it is quoted.
pub fn pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut found = Vec::new();
    for (_, mut rest) in crate::lines(text) {
        while !rest.is_empty() {
            let Some((key, after)) = rest.split_once('=').filter(|(key, _)| is_word(key.trim_end())) else {
                return Err(format!("expected key=value, not {:?}", crate::abridged(rest, 80)));
            };
            let key = key.trim_end();
            let (value, after) = value(after).ok_or_else(|| format!("the quote in {key} is never closed"))?;
            found.push((key.to_owned(), value.to_owned()));
            rest = after.trim_start();
        }
    }
    Ok(found)
}

/// A pair as [`pairs`] reads it back, in quotes only if it needs them.
pub fn pair(key: &str, value: &str) -> String {
    let quoted = |quote| format!("{key}={quote}{value}{quote}");
    let reads_back = |text: &String| pairs(text).is_ok_and(|found| found == [(key.into(), value.into())]);
    ["", "'", "\""].into_iter().map(quoted).find(reads_back).unwrap_or_else(|| quoted(""))
}

/// `text`, trimmed, without the pair of quotes around it.
pub fn unquote(text: &str) -> &str {
    let text = text.trim();
    ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(in_word)
}

/// Splits `text` into the value that opens it and what follows.
fn value(text: &str) -> Option<(&str, &str)> {
    let start = text.trim_start();
    if let Some(quote) = start.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        return start[1..].split_once(quote);
    }
    let opens_pair = |rest: &str| {
        let after = rest.trim_start_matches(in_word);
        after.len() < rest.len() && after.starts_with('=')
    };
    let end = text.match_indices([' ', '\t']).map(|(at, _)| at).find(|at| opens_pair(&text[at + 1..]));
    let (value, rest) = text.split_at(end.unwrap_or(text.len()));
    Some((value.trim(), rest))
}

#[cfg(test)]
mod tests {
    use super::pairs;

    fn check(text: &str, expected: &[(&str, &str)]) {
        let found = pairs(text).unwrap();
        assert_eq!(found.iter().map(|(k, v)| (k.as_str(), v.as_str())).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_value_runs_to_the_next_pair() {
        check("cwd=/my project model=a:b\nname=", &[("cwd", "/my project"), ("model", "a:b"), ("name", "")]);
        check("name= cwd=/it's", &[("name", ""), ("cwd", "/it's")]);
        check(" cwd = '/a b=c'  x=\"\" ", &[("cwd", "/a b=c"), ("x", "")]);
    }

    #[test]
    fn anything_else_is_refused_with_the_cause() {
        assert_eq!(pairs("hello").unwrap_err(), "expected key=value, not \"hello\"");
        assert_eq!(pairs("cwd='/a").unwrap_err(), "the quote in cwd is never closed");
    }
}
