//! The `@file` imports of a `CLAUDE.md`.

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

/// The paths, less any `#section`. Code does not import.
pub fn of(markdown: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut is_code = false;
    for event in TextMergeStream::new(Parser::new(markdown)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::Text(text) if !is_code => {
                paths.extend(words(&text).iter().filter_map(|word| path(word)));
            }
            _ => {}
        }
    }
    paths
}

/// A space after a backslash is part of its word.
fn words(text: &str) -> Vec<String> {
    // Markdown has no NUL, so that can stand in for it.
    text.replace("\\ ", "\0").split_whitespace().map(|word| word.replace('\0', " ")).collect()
}

fn path(word: &str) -> Option<String> {
    let named = word.trim_start_matches('(').strip_prefix('@')?.split('#').next()?;
    Some(named.trim_end_matches(['.', ',', ';', ':', ')', '!', '?']).to_owned()).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_prose_imports() {
        let text = "See @docs/a_b.md, and (@../c).\n- @~/d\n\nNot `@e`, me@f or\n```\n@g\n```\n";
        assert_eq!(super::of(text), ["docs/a_b.md", "../c", "~/d"]);
    }

    #[test]
    fn a_path_may_hold_spaces_and_name_a_section() {
        let text = r"@a\ b.md and @x.md#section, (@my\ docs/c\ d.md#e) but not @#f";
        assert_eq!(super::of(text), ["a b.md", "x.md", "my docs/c d.md"]);
    }
}
