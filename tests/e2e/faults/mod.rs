//! Crashes, full disks and damaged journals.

mod acceptance;
mod damage;
mod disk;
mod journal;
mod kills;
mod promises;
mod upgrade;

use std::fs;

use serde_json::Value;

use crate::harness::Ollie;

/// The command lines of this machine's processes, apart from olliesrv, the servers that it knows of, and a projectfs
/// that waits for its sessions.
pub fn strays(ollie: &Ollie) -> Vec<String> {
    let known = ollie.sh("olliesrv status | cut -f2");
    let home = format!("HOME={}\0", ollie.home.display());
    let stray = |process: fs::DirEntry| {
        let read =
            |name| Some(String::from_utf8_lossy(&fs::read(process.path().join(name)).ok()?).into_owned());
        let is_known = known.lines().any(|pid| process.file_name() == pid);
        (!is_known && read("environ")?.contains(&home)).then(|| read("cmdline"))?
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(stray).filter(|line| line != "projectfs\0").collect()
}

/// The `text` of each event of one type.
fn texts<'a>(events: &'a [Value], kind: &str) -> Vec<&'a str> {
    events.iter().filter(|it| it["type"] == kind).map(|it| it["text"].as_str().unwrap()).collect()
}

/// The events of a journal, which must be whole: numbered in order, each call answered, each turn ended.
#[track_caller]
fn whole(journal: &str) -> Vec<Value> {
    let events = crate::session::json_lines(journal);
    let mut in_turn = false;
    let mut unanswered = Vec::new();
    for (event, seq) in events.iter().zip(1..) {
        assert_eq!(event["seq"], seq, "{event}");
        match event["type"].as_str().unwrap() {
            "prompt" => in_turn = true,
            "response" => {
                unanswered.extend(event["calls"].as_array().into_iter().flatten().map(|it| &it["id"]))
            }
            "result" => assert_eq!(unanswered.remove(0), &event["id"], "{event}"),
            "end" => assert!(std::mem::take(&mut in_turn) && unanswered.is_empty(), "{event}"),
            _ => {}
        }
    }
    assert!(!in_turn && journal.ends_with('\n'), "the journal breaks off: {:?}", events.last());
    events
}
