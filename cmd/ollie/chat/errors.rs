//! Errors in the chat's words. A server words them for someone who writes to its files.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::catalog;
use crate::output;

/// Returns `error` with its causes, and with the slash command for whatever a server advises.
pub fn worded(error: &anyhow::Error) -> String {
    output::explained_with(error, of_server)
}

fn of_server(error: &ninep::Error) -> String {
    let words = match (error.errno, &*error.detail) {
        (libc::ENOTCONN, _) => {
            return format!("a server of ollie's does not answer ({error}); try again, or run ollie doctor");
        }
        (libc::ENOENT | libc::ENOTDIR, detail) if detail.starts_with("cwd \"") => {
            format!("there is no directory {}; enter /cwd with one that exists", &detail["cwd ".len()..])
        }
        (libc::EBUSY, detail) if !detail.is_empty() => detail.to_owned(),
        _ => error.cause(),
    };
    let words = words
        .replace("the file agents lists", "Tab after /agent lists")
        .replace("the file changes lists", "/diff all lists")
        .replace("the file mcp lists", "/mcp lists");
    static ADVICE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"; set (\w+)=(\w+)$|`((?:undo|redo) \w+)`").expect("it is valid"));
    let command = |found: &Captures| match found.get(3) {
        Some(verb) => format!("/{}", verb.as_str()),
        None if catalog::setting(&found[1]).is_some() => format!("; enter /{} {}", &found[1], &found[2]),
        None => found[0].to_owned(),
    };
    ADVICE.replace_all(&words, command).into_owned()
}

#[test]
fn an_error_loses_its_number_and_names_the_chats_command() {
    use ninep::Error;
    for (error, expected) in [
        (Error::invalid("it has none; set workspace=own"), "it has none; enter /workspace own"),
        (Error::invalid("it has none; set PATH2=x"), "it has none; set PATH2=x"),
        (Error::busy("`undo force` overwrites it"), "/undo force overwrites it"),
        (Error::parse(&Error::unknown("no session is x").to_string()), "no session is x"),
        (Error::not_found("there is no such file.txt"), "not found: there is no such file.txt"),
        (Error::invalid("no x; the file mcp lists them"), "no x; /mcp lists them"),
        (Error::not_found("a.txt"), "not found: a.txt"),
        (Error::invalid(""), "invalid"),
    ] {
        assert_eq!(worded(&anyhow::Error::from(error).context("cannot")), format!("cannot: {expected}"));
    }
}
