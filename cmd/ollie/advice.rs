//! A server's [advice](text::advice), with the chat's commands in place of the session's files.

use std::sync::LazyLock;

use config::Key;
use regex::{Captures, Regex};
use text::advice;

/// Follows a command that is advised where it cannot be entered.
pub const IN_ITS_CHAT: &str = " in its chat";

/// The files that list things, each with what lists the same in the chat.
const LISTS: [(&str, &str); 3] = [("agents", "Tab after /agent"), ("changes", "/diff all"), ("mcp", "/mcp")];

static ADVICE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        advice::ctl(r"(?<command>\w+(?: NAME)?)"),
        advice::set(r"(?<key>\w+)(?:=(?<value>\w+)$|\b)"),
        advice::lists(r"(?<file>\w+)"),
        format!("(?<cfg>{})", advice::IN_CFG),
        r"`(?<quoted>(?:undo|redo) \w+)`".into(),
    ];
    Regex::new(&patterns.join("|")).expect("it is valid")
});

/// Returns a server's words with the chat's way of doing what they advise. `place` follows each command.
pub fn for_chat(text: &str, place: &str) -> String {
    let reworded = |found: &Captures| reworded(found, place).unwrap_or_else(|| found[0].to_owned());
    ADVICE.replace_all(text, reworded).into_owned()
}

fn reworded(found: &Captures, place: &str) -> Option<String> {
    let part = |name| found.name(name).map(|part| part.as_str());
    if let Some(command) = part("command") {
        Some(format!("enter /{command}{place}"))
    } else if let Some(key) = part("key") {
        // Without a value, a plain word such as `path` may mean something other than the setting.
        let value = part("value").or(key.contains(char::is_uppercase).then_some("VALUE"))?;
        let is_setting = Key::ALL.iter().any(|known| known.name() == key);
        is_setting.then(|| format!("; enter /{key} {value}{place}"))
    } else if let Some(file) = part("file") {
        LISTS.iter().find(|(known, _)| *known == file).map(|(_, list)| format!("{list}{place} lists"))
    } else if let Some(command) = part("quoted") {
        Some(format!("/{command}{place}"))
    } else {
        part("cfg").map(|_| "with /cfg".into())
    }
}

#[test]
fn each_piece_of_advice_becomes_a_command_and_other_words_stay() {
    for (said, expected) in [
        (advice::ctl("sandbox NAME"), "enter /sandbox NAME there"),
        (advice::set("workspace=own"), "; enter /workspace own there"),
        (advice::set("maxSteps") + " to go on", "; enter /maxSteps VALUE there to go on"),
        (advice::lists("mcp"), "/mcp there lists"),
        (advice::IN_CFG.into(), "with /cfg"),
        ("`undo force` overwrites it".into(), "/undo force there overwrites it"),
    ] {
        assert_eq!(for_chat(&said, " there"), expected);
        assert_eq!(for_chat(expected, ""), expected);
    }
    for other in ["; set PATH2=x", "; set it again", "; set path first", "the file notes lists"] {
        assert_eq!(for_chat(other, ""), other);
    }
}
