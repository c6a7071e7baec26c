//! `kill -9` of one server after another, under load. `OLLIE_FAULT_SEED` fixes the victims and the pauses
//! between them, and `OLLIE_FAULT_KILLS` their number. With `OLLIE_FAULT_SECONDS`, the kills end by then.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::promises::{self, all_kept, each_once, told};
use super::{strays, texts, whole};
use crate::harness::{Ollie, Process, eventually};
use crate::model::{Reply, Request, call, pieces};
use crate::srv::SERVERS;

/// Each session, and what the load does with it.
const SESSIONS: [(&str, &str); 5] = [
    ("a", "prompter a mount"),
    ("b", "prompter b mount"),
    ("c", "prompter c 9p"),
    ("w", "merger w"),
    ("q", "granter q"),
];
/// The kills begin once the load has been promised one of each.
const PROMISES: [&str; 7] =
    ["answers", "sessions", "workspaces", "updates", "merges", "approvals", "results"];
/// Those that hold a turn's state die more often than the rest.
const FAVOURITES: [&str; 7] =
    ["sessionfs", "sessionfs", "sessionfs", "muxfs", "execfs", "backendfs", "elevated"];
/// olliesrv soon makes a server that keeps dying wait for seconds. So after this many deaths it is the
/// victim itself, and the next one starts afresh.
const DEATHS: u32 = 4;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

/// Answers each prompt with one call, chosen by its word. A command notes that it ran.
fn respond(request: &Request) -> Reply {
    let is_word = |line: &&str| line.contains('-') && !line.contains(' ');
    let prompts = request.messages.iter().filter(|message| message.role == "user");
    let word = prompts.flat_map(|it| it.text.lines()).rfind(is_word);
    let word = word.unwrap_or_else(|| panic!("no prompt is in {}", request.body["messages"]));
    let last = request.messages.last().unwrap();
    if last.role != "user" || !last.text.contains(word) {
        return pieces(["done ", word]);
    }
    let ran = format!("echo {word} >> ran");
    let arguments = match word.rsplit('-').next().unwrap() {
        "ask" => return call("ask", json!({"grant": format!("read ~/given/{word}"), "reason": "load"})),
        "elevate" => json!({"command": ran, "elevated": true}),
        "edit" => json!({"command": format!("{ran}; for n in $(seq 200); do echo {word} > theirs/$n; done")}),
        "one" | "two" => json!({"command": format!("echo {word} >> ~/told/tasks; {ran}")}),
        // This leaves a process to be cleared up.
        kind => {
            json!({"command": format!("{ran}; setsid sleep 3600 & sleep 0.05"), "detach": kind == "queued"})
        }
    };
    call("shell", arguments)
}

/// Gives the writers, and the answerer, who must outlast them. The readers end with their sessions.
fn start_load(ollie: &Ollie) -> (Vec<Process>, Process) {
    ollie.model.respond(respond);
    ollie.sh("mkdir -p ~/{told,held,dropped,given,batches} seed w/{mine,theirs}
        touch ~/told/tasks w/ran; echo seed > seed/file");
    for (name, _) in SESSIONS {
        ollie.sh(&format!("mkdir -p {name}"));
        ollie.session(&format!("name={name} cwd=$PWD/{name}"));
        ollie.spawn(&format!("exec ~/load reader {name}"));
    }
    ollie.sh("cd $OLLIE/session/w; echo workspace=own > cfg; sed -n s/^cwd=//p cfg > ~/told/copy");
    let start = |role| ollie.spawn(&format!("exec ~/load {role}"));
    let answerer = start("answerer");
    let roles = SESSIONS.map(|(_, role)| role).into_iter().chain(["maker", "batcher"]);
    (roles.map(start).collect(), answerer)
}

/// Gives how often each was killed.
fn kill_at_random(ollie: &Ollie, rng: &mut Rng, kills: u64) -> BTreeMap<&'static str, u32> {
    let victims = [&SERVERS[..], &FAVOURITES].concat();
    let mut all = BTreeMap::new();
    let mut lately = BTreeMap::new();
    let began = Instant::now();
    let seconds = setting("OLLIE_FAULT_SECONDS").unwrap_or(u64::MAX);
    for _ in (0..kills).take_while(|_| began.elapsed().as_secs() < seconds) {
        promises::check_none_broken(ollie);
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
fn drain(ollie: &Ollie) -> [String; SESSIONS.len()] {
    SESSIONS.map(|(name, _)| {
        ollie.sh(&format!(
            r#"cd $OLLIE/session/{name}; cat stream > /dev/null
            echo {name}-last > fifo.in; echo go > ctl; test "$(cat reply)" = 'done {name}-last'
            cat proc/*/wait > /dev/null 2>&1 || true
            cat $(grep -l '"name":"{name}","parent"' ~/.local/state/ollie/sessions/*/journal)"#
        ))
    })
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
    let kills = setting("OLLIE_FAULT_KILLS").unwrap_or(10);
    println!("OLLIE_FAULT_SEED={seed} OLLIE_FAULT_KILLS={kills}");
    let ollie = Ollie::new().file("load", include_str!("load.sh")).up();
    let (writers, answerer) = start_load(&ollie);
    PROMISES.iter().for_each(|name| eventually(name, || !told(&ollie, name).is_empty()));
    let killed = kill_at_random(&ollie, &mut Rng::with_seed(seed), kills);
    println!("{} kills: {killed:?}", killed.values().sum::<u32>());
    ollie.sh("touch ~/halt");
    writers.iter().for_each(|writer| drop(writer.finish()));

    promises::check_none_broken(&ollie);
    promises::check_merges(&ollie, "w");
    // What waited in a queue may still ask a question.
    let journals = drain(&ollie);
    answerer.signal(Signal::SIGKILL);
    let events: Vec<Value> = journals.iter().flat_map(|journal| whole(journal)).collect();
    let index = ollie.sh("cut -f1 $OLLIE/session/idx");
    let ran = ollie.sh("cat */ran");
    all_kept("sessions", &told(&ollie, "sessions"), &each_once("listed", index.lines()));
    all_kept("accepted prompts", &told(&ollie, "accepted"), &each_once("prompted", texts(&events, "prompt")));
    all_kept("answers", &told(&ollie, "answers"), &texts(&events, "end").into_iter().collect());
    println!("{} commands, none run twice", each_once("ran", ran.lines()).len());
    println!("{} turns interrupted", events.iter().filter(|it| it["outcome"] == "interrupted").count());
    check_readers(&ollie, &journals);
    promises::check_workspaces(&ollie);
    promises::check_questions(&ollie, &events);
    promises::check_batches(&ollie);

    ollie.sh("cd $OLLIE/session; rmdir a b c w q");
    eventually("every other process to end", || strays(&ollie).is_empty());
}
