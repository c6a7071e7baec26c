//! The patch that the chat and the board show: no file or line is made up.

#![no_main]

#[path = "../../cmd/ollie/tui/diff.rs"]
#[allow(dead_code, reason = "only the chat and the board draw it")]
mod diff;
#[path = "../../cmd/ollie/tui/literal.rs"]
mod literal;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let files = diff::Diff::parse(text).files;
    assert!(files.len() <= text.matches("diff --git ").count());
    let added: usize = files.iter().map(|file| file.count(diff::Kind::Added)).sum();
    assert!(added <= text.matches("\n+").count());
});
