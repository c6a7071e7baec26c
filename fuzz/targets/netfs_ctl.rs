//! The commands of netfs's `ctl`: grants read back from how execfs writes them, and only a change can be approved.

#![no_main]

#[path = "../../cmd/netfs/command.rs"]
mod command;

use command::{Command, parse};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for command in text.lines().flat_map(parse) {
        match command {
            Command::Grant(grants) => {
                let lines = Vec::from_iter(grants.iter().map(ToString::to_string));
                let again = parse(&format!("grant {}", lines.join("\t")));
                assert!(matches!(again, Ok(Command::Grant(again)) if again == grants));
            }
            Command::Answer(name, answer) => assert!(answer.is_err() || name.starts_with("change ")),
        }
    }
});
