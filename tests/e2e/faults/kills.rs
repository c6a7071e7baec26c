//! `kill -9` of one server after another, under load. `OLLIE_FAULT_SEED` fixes the victims and the pauses
//! between them, and `OLLIE_FAULT_KILLS` their number.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{strays, texts, whole};
use crate::harness::{Ollie, Process, eventually};
use crate::model::{Reply, Request, call, pieces};
use crate::srv::SERVERS;

/// Each session, and the way by which it is prompted.
const SESSIONS: [(&str, &str); 4] = [("a", "mount"), ("b", "mount"), ("c", "9p"), ("d", "9p")];
/// Those that hold a turn's state die more often than the rest.
const FAVOURITES: [&str; 5] = ["sessionfs", "sessionfs", "muxfs", "execfs", "backendfs"];
/// olliesrv soon makes a server that keeps dying wait for seconds. So after this many deaths it is the
/// victim itself, and the next one starts afresh.
const DEATHS: u32 = 4;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

/// Answers each prompt with one command, which notes that it ran and leaves a process to be cleared up.
fn respond(request: &Request) -> Reply {
    let word = &request.messages.iter().rfind(|message| message.role == "user").unwrap().text;
    if request.messages.last().unwrap().role != "user" {
        return pieces(["done ", word]);
    }
    let command = format!("echo {word} >> ran; setsid sleep 3600 & sleep 0.05");
    call("shell", json!({"command": command, "detach": word.ends_with("queued")}))
}

fn told(ollie: &Ollie, name: &str) -> Vec<String> {
    let text = fs::read_to_string(ollie.home.join("told").join(name)).unwrap_or_default();
    text.lines().map(String::from).collect()
}

/// Gives the writers. The readers end with their sessions.
fn start_load(ollie: &Ollie) -> Vec<Process> {
    ollie.model.respond(respond);
    ollie.sh("mkdir ~/told");
    let prompter = |(name, way)| {
        ollie.sh(&format!("mkdir {name}"));
        ollie.session(&format!("name={name} cwd=$PWD/{name}"));
        ollie.spawn(&format!("exec ~/load reader {name}"));
        ollie.spawn(&format!("exec ~/load prompter {name} {way}"))
    };
    SESSIONS.into_iter().map(prompter).chain([ollie.spawn("exec ~/load maker")]).collect()
}

/// Gives how often each was killed.
fn kill_at_random(ollie: &Ollie, rng: &mut Rng, kills: u64) -> BTreeMap<&'static str, u32> {
    let victims = [&SERVERS[..], &FAVOURITES].concat();
    let mut all = BTreeMap::new();
    let mut lately = BTreeMap::new();
    for _ in 0..kills {
        let before = told(ollie, "accepted").len();
        eventually("the load to go on", || told(ollie, "accepted").len() > before);
        std::thread::sleep(Duration::from_millis(rng.u64(..400)));
        let mut victim = victims[rng.usize(..victims.len())];
        if *lately.entry(victim).and_modify(|deaths| *deaths += 1).or_insert(1) > DEATHS {
            victim = "olliesrv";
            lately = BTreeMap::new();
        }
        ollie.kill9(victim);
        *all.entry(victim).or_default() += 1;
        ollie
            .sh("olliesrv; cd $OLLIE; cat session/idx session/a/state t/shell sk/idx backends; ls m elevate");
    }
    all
}

/// The journals of [`SESSIONS`], once each has run all that waited in it.
fn drain(ollie: &Ollie) -> [String; 4] {
    SESSIONS.map(|(name, _)| {
        ollie.sh(&format!(
            r#"cd $OLLIE/session/{name}; cat stream > /dev/null
            echo {name}-last > fifo.in; echo go > ctl; test "$(cat reply)" = 'done {name}-last'
            cat proc/*/wait > /dev/null 2>&1 || true
            cat $(grep -l '"name":"{name}","parent"' ~/.local/state/ollie/sessions/*/journal)"#
        ))
    })
}

#[track_caller]
fn each_once<'a>(what: &str, words: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let mut seen = BTreeSet::new();
    words.into_iter().for_each(|word| assert!(seen.insert(word), "{what} twice: {word}"));
    seen
}

#[track_caller]
fn all_kept(what: &str, promised: &[String], kept: &BTreeSet<&str>) {
    let lost: Vec<_> = promised.iter().filter(|it| !kept.contains(it.as_str())).collect();
    assert!(lost.is_empty(), "lost {what}: {lost:?}");
    assert!(!promised.is_empty(), "the load got no {what}");
    println!("{} {what}, none lost", promised.len());
}

/// Whatever a reader was shown, before whichever crash, is still how the journal begins.
fn check_readers(ollie: &Ollie, journals: &[String]) {
    for file in fs::read_dir(ollie.home.join("told")).unwrap().flatten() {
        let name = file.file_name().into_string().unwrap();
        let Some(at) = SESSIONS.iter().position(|it| name.starts_with(&format!("events.{}.", it.0))) else {
            continue;
        };
        assert!(journals[at].as_bytes().starts_with(&fs::read(file.path()).unwrap()), "{name} was rewritten");
    }
}

#[test]
fn killing_servers_at_random_loses_nothing_repeats_nothing_and_leaves_nothing() {
    let seed = setting("OLLIE_FAULT_SEED").unwrap_or(1);
    let kills = setting("OLLIE_FAULT_KILLS").unwrap_or(15);
    println!("OLLIE_FAULT_SEED={seed} OLLIE_FAULT_KILLS={kills}");
    let ollie = Ollie::new().file("load", include_str!("load.sh")).up();
    let writers = start_load(&ollie);
    eventually("a first answer", || !told(&ollie, "answers").is_empty());
    println!("killed {:?}", kill_at_random(&ollie, &mut Rng::with_seed(seed), kills));
    ollie.sh("touch ~/halt");
    writers.iter().for_each(|writer| drop(writer.finish()));

    let journals = drain(&ollie);
    let events: Vec<Value> = journals.iter().flat_map(|journal| whole(journal)).collect();
    let index = ollie.sh("cut -f1 $OLLIE/session/idx");
    let ran = ollie.sh("cat */ran");
    all_kept("sessions", &told(&ollie, "sessions"), &each_once("listed", index.lines()));
    all_kept("accepted prompts", &told(&ollie, "accepted"), &each_once("prompted", texts(&events, "prompt")));
    all_kept("answers", &told(&ollie, "answers"), &texts(&events, "end").into_iter().collect());
    println!("{} commands, none run twice", each_once("ran", ran.lines()).len());
    println!("{} turns interrupted", events.iter().filter(|it| it["outcome"] == "interrupted").count());
    check_readers(&ollie, &journals);

    ollie.sh("cd $OLLIE/session; rmdir a b c d");
    eventually("every other process to end", || strays(&ollie).is_empty());
}
