//! Very many sessions, a very long chat, and a very large project.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::figure::{Amount, Figure, median, time};
use crate::files::{drain, lengthen};
use crate::model::{live, pieces};
use crate::rig::{Rig, turn};

const STORED: u64 = 10_000;

/// Stores copies of one real session, each under a name of its own.
fn multiply(dir: &Path, count: u64) {
    let original = fs::read_dir(dir).unwrap().next().unwrap().unwrap().path();
    let files =
        ["journal", "chat", "summary"].map(|name| (name, fs::read_to_string(original.join(name)).unwrap()));
    for number in 1..count {
        let name = format!("copy{number:05}");
        fs::create_dir(dir.join(&name)).unwrap();
        for (file, text) in &files {
            fs::write(dir.join(&name).join(file), text.replace("copy00000", &name)).unwrap();
        }
    }
}

pub fn stored() -> Vec<Figure> {
    let measure = |turns| {
        let rig = Rig::start();
        rig.call_shell("true");
        let empty = rig.memory();
        let session = rig.new_session("name=copy00000");
        (0..turns).for_each(|_| drop(turn(&session, "Run true.")));
        rig.sh("olliesrv stop");
        multiply(&rig.settings().state_dir().join("sessions"), STORED);
        let start = || {
            rig.sh("olliesrv stop");
            time(|| rig.up())
        };
        let start = Amount::Time(median((0..5).map(|_| start()).collect()));
        let each = Amount::Bytes(rig.memory().saturating_sub(empty) / STORED);
        assert_eq!(fs::read_to_string(rig.sessions().join("idx")).unwrap().lines().count() as u64, STORED);
        [
            Figure::within(
                format!("start with 10,000 stored sessions of {turns} turns"),
                start,
                Amount::Time(Duration::from_secs(1)),
            ),
            Figure::within("memory for each of them".into(), each, Amount::Bytes(8000)),
        ]
    };
    [10, 100].into_iter().flat_map(measure).collect()
}

/// How long `count` sessions take to stream 100 tokens each to their readers, once all have asked the model.
fn stream_at_once(count: usize) -> Duration {
    let tokens = |prompt: &str| (0..100).map(|number| format!("<{prompt} 内 {number}>")).collect::<Vec<_>>();
    let rig = Rig::start();
    let all_asked = Arc::new(Barrier::new(count + 1));
    let barrier = all_asked.clone();
    rig.model.respond(move |request| {
        let barrier = barrier.clone();
        let wait = live(move || {
            barrier.wait();
            None
        });
        wait.then(pieces(tokens(request.last_text())))
    });
    let start = |number: usize| {
        let session = rig.new_session("");
        fs::write(session.join("prompt"), number.to_string()).unwrap();
        let expected = format!("assistant: {}\n", tokens(&number.to_string()).concat());
        thread::spawn(move || assert_eq!(fs::read_to_string(session.join("stream")).unwrap(), expected))
    };
    let readers: Vec<_> = (0..count).map(start).collect();
    all_asked.wait();
    time(|| readers.into_iter().for_each(|reader| reader.join().unwrap()))
}

pub fn streams() -> Vec<Figure> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let measure = "1,000 sessions stream 100 tokens each at once, every byte checked";
    vec![Figure::of_times(measure, "100 sessions", [1000, 100].map(stream_at_once), None)]
}

pub fn huge_chat() -> Vec<Figure> {
    let rig = Rig::start();
    let session = rig.new_session("");
    let peak_after = |more, all: u64| {
        lengthen(&rig, &session, more);
        assert!(drain(&session.join("chat")) >= all * 1_000_000);
        Amount::Bytes(rig.peak())
    };
    let small = peak_after(50, 50);
    let huge = peak_after(450, 500);
    let measure = "peak memory after writing and reading a 500 MB `chat`".into();
    vec![Figure { measure, ollie: huge, baseline: ("at 50 MB", small), most: Some(1.1) }]
}
