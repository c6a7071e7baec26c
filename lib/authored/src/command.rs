//! A command: a Markdown file that a person sends as a prompt, with arguments.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static PLACEHOLDER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$(?:ARGUMENTS\[(\d+)\]|ARGUMENTS|(\d)\b)").ok());

/// `body` with its placeholders filled. `$1` is the first word, unless the file counts from `$0`.
pub fn expand(body: &str, arguments: &str) -> String {
    let words =
        shlex::split(arguments).unwrap_or_else(|| arguments.split_whitespace().map(Into::into).collect());
    let first = usize::from(!body.contains("$0"));
    let mut is_placed = arguments.is_empty();
    let fill = |found: &Captures| {
        let number = |group: usize| found.get(group)?.as_str().parse::<usize>().ok();
        let filled = match (number(1), number(2)) {
            (Some(index), _) => words.get(index).cloned().or(Some(String::new())),
            // With no word for it, it may be a price, or a shell's own.
            (_, Some(number)) => number.checked_sub(first).and_then(|index| words.get(index)).cloned(),
            _ => Some(arguments.to_owned()),
        };
        is_placed |= filled.is_some();
        filled.unwrap_or_else(|| found[0].to_owned())
    };
    let mut text = PLACEHOLDER.as_ref().map_or(body.into(), |it| it.replace_all(body, fill).into_owned());
    if !is_placed {
        text += &format!("\n\nARGUMENTS: {arguments}");
    }
    if body.contains("!`") {
        text += "\n\nWhere this has !`COMMAND`, run that command first, and read its output in that place.";
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn arguments_stay_text_and_are_never_dropped() {
        for (body, arguments, sent) in [
            ("Fix $ARGUMENTS.", "a $1 $ARGUMENTS", "Fix a $1 $ARGUMENTS."),
            ("$2 then $1, for $5", "'a b' c", "c then a b, for $5"),
            ("$1 $0 $ARGUMENTS[1]", "a b", "b a b"),
            ("Review.", "it's late", "Review.\n\nARGUMENTS: it's late"),
            ("Review $ARGUMENTS", "", "Review "),
        ] {
            assert_eq!(super::expand(body, arguments), sent);
        }
    }
}
