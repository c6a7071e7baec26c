//! Errors in the chat's words, without those that only stand for an errno.

use crate::output;

/// Returns `error` with its causes. Its [advice](crate::advice) is reworded when it is painted.
pub fn worded(error: &anyhow::Error) -> String {
    output::explained_with(error, of_server)
}

fn of_server(error: &ninep::Error) -> String {
    match (error.errno, &*error.detail) {
        (libc::ENOTCONN, _) => {
            format!("a server of ollie's does not answer ({error}); try again, or run ollie doctor")
        }
        (libc::ENOENT | libc::ENOTDIR, detail) if detail.starts_with("cwd \"") => {
            format!("there is no directory {}; enter /cwd with one that exists", &detail["cwd ".len()..])
        }
        (libc::EBUSY, detail) if !detail.is_empty() => detail.to_owned(),
        _ => error.cause(),
    }
}

#[test]
fn an_error_loses_the_words_for_its_number_if_the_rest_says_all() {
    use ninep::Error;
    for (error, expected) in [
        (Error::parse(&Error::unknown("no session is x").to_string()), "no session is x"),
        (Error::not_found("there is no such file.txt"), "not found: there is no such file.txt"),
        (Error::invalid("it has none"), "it has none"),
        (Error::busy("it is working"), "it is working"),
        (Error::not_found("a.txt"), "not found: a.txt"),
        (Error::invalid(""), "invalid"),
    ] {
        assert_eq!(worded(&anyhow::Error::from(error).context("cannot")), format!("cannot: {expected}"));
    }
}
