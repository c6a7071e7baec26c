//! A journal that an earlier ollie wrote, whole and cut short.

use std::fs::{self, File};
use std::time::SystemTime;

use super::whole;
use crate::harness::Ollie;
use crate::model::say;
use crate::session::{context, has, shell};

/// A journal with every type of event, and what its files gave when it was written. Never edit the journal:
/// a new format gets a directory of its own.
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/journal-1");
const SESSIONS: &str = ".local/state/ollie/sessions";

fn fixture(name: &str) -> String {
    fs::read_to_string(format!("{FIXTURE}/{name}")).unwrap()
}

#[test]
fn a_journal_of_format_1_opens_whole() {
    let ollie = Ollie::new().file(&format!("{SESSIONS}/20260101-000000-000000/journal"), fixture("journal"));
    let session = ollie.home.join("mnt/ollie/session/kept").display().to_string();
    let ollie = ollie.env("S", session).up();
    for file in ["chat", "context", "usage", "cost", "prompt.prev"] {
        assert_eq!(ollie.sh(&format!("cat $S/{file}")), fixture(file), "{file}");
    }
    assert_eq!(ollie.sh(&format!("cat ~/{SESSIONS}/*/journal")), fixture("journal"));
    assert_eq!(ollie.sh("cat $S/proc/1/status $S/dequeue"), "exit 3\nsteering\n");

    let earlier = context(&ollie).len();
    ollie.model.script([shell("echo here"), say("went on")]);
    assert_eq!(
        ollie.sh(r#"echo "cwd=$PWD agent=default" > $S/cfg; echo go > $S/ctl; cat $S/reply"#),
        "went on\n"
    );
    assert_eq!(
        context(&ollie)[earlier..],
        ["user: waiting", "assistant: ", "tool: here\n", "assistant: went on"]
    );
}

#[test]
fn a_journal_cut_at_any_byte_keeps_every_whole_line_and_is_repaired() {
    let ollie = Ollie::new();
    let journal = fixture("journal");
    let dir = |cut: usize| ollie.home.join(format!("{SESSIONS}/{cut}"));
    for cut in 0..=journal.len() {
        fs::create_dir_all(dir(cut)).unwrap();
        fs::write(dir(cut).join("journal"), &journal.as_bytes()[..cut]).unwrap();
        // Long ago, so that an open checkpoint is given up at once.
        File::open(dir(cut).join("journal")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    let ollie = ollie.patience(std::time::Duration::from_secs(300));
    ollie.server("sessionfs", &[]);
    let first_line = journal.find('\n').unwrap() + 1;
    let listed = ollie.sh("ollie-9p -a sessionfs read session/idx | cut -f1,2 | sort -u | grep -c idle$");
    assert_eq!(listed, format!("{}\n", journal.len() + 1 - first_line));
    has(&ollie.sh("ollie-9p -a sessionfs read .errors"), "its journal has no first line");

    let stored =
        |cut: usize, name| fs::read_to_string(ollie.home.join(format!("{SESSIONS}/{cut}/{name}"))).unwrap();
    let mut kept = 0;
    let mut chat = String::new();
    for cut in first_line..=journal.len() {
        let repaired = stored(cut, "journal");
        if journal.as_bytes()[cut - 1] == b'\n' {
            whole(&repaired);
            kept = cut;
            chat = stored(cut, "chat");
        }
        let added =
            repaired.strip_prefix(&journal[..kept]).unwrap_or_else(|| panic!("cut at {cut}: {repaired}"));
        assert!(
            added.lines().all(|line| serde_json::from_str::<::session::Event>(line).is_ok()),
            "cut at {cut}"
        );
        assert_eq!(stored(cut, "chat"), chat, "cut at {cut}");
    }
    assert_eq!(chat, fixture("chat"));
}
