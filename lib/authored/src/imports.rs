//! The `@file` imports of a `CLAUDE.md`.

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

/// The paths as they are written. Code does not import.
pub fn of(markdown: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut is_code = false;
    for event in TextMergeStream::new(Parser::new(markdown)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_code = true,
            Event::End(TagEnd::CodeBlock) => is_code = false,
            Event::Text(text) if !is_code => {
                let words =
                    text.split_whitespace().filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
                let named = words.map(|word| word.trim_end_matches(['.', ',', ';', ':', ')', '!', '?']));
                paths.extend(named.filter(|path| !path.is_empty()).map(String::from));
            }
            _ => {}
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_prose_imports() {
        let text = "See @docs/a_b.md, and (@../c).\n- @~/d\n\nNot `@e`, me@f or\n```\n@g\n```\n";
        assert_eq!(super::of(text), ["docs/a_b.md", "../c", "~/d"]);
    }
}
