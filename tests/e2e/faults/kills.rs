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
use crate::grants::forge::{self, HOST};
use crate::harness::{Ollie, Process, eventually};
use crate::model::{Reply, Request, call, pieces};
use crate::srv::SERVERS;

/// Each session, and what the load does with it.
const SESSIONS: [(&str, &str); 8] = [
    ("a", "prompter a mount"),
    ("b", "prompter b mount"),
    ("c", "prompter c 9p"),
    ("w", "merger w"),
    ("q", "granter q"),
    ("g", "committer g"),
    ("p", "pusher p"),
    ("t", "typist t"),
];
/// The kills begin once the load has been promised one of each.
const PROMISES: [&str; 10] = [
    "answers",
    "sessions",
    "workspaces",
    "updates",
    "merges",
    "approvals",
    "results",
    "commits",
    "pushes",
    "keys",
];
/// execfs starts these, several of each, when they are needed. They are the first victims, so the shortest run has both.
const ON_DEMAND: [&str; 2] = ["projectfs", "netfs"];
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
    // The end of a job wakes the model, and the context may have been cleared since the job began.
    let Some(word) = word else { return pieces(["awake"]) };
    let last = request.messages.last().unwrap();
    if last.role != "user" || !last.text.lines().any(|line| line == word) {
        return pieces(["done ", word]);
    }
    let ran = format!("echo {word} >> ran");
    let arguments = match word.rsplit('-').next().unwrap() {
        "ask" => return call("ask", json!({"grant": format!("read ~/given/{word}"), "reason": "load"})),
        "elevate" => json!({"command": ran, "elevated": true}),
        "edit" => json!({"command": format!("{ran}; for n in $(seq 200); do echo {word} > theirs/$n; done")}),
        "commit" => {
            let files = format!("mkdir {word}; for n in $(seq 10); do echo {word} > {word}/$n; done");
            json!({"command": format!("{ran}; {files}; git add {word} && git commit -qm {word} {word}")})
        }
        "push" => {
            let commit = format!("find .git -name '*.lock' -delete; git commit -qm {word} --allow-empty");
            let push = format!("git push -q https://{HOST}/app.git main && echo {word} >> ~/told/pushes");
            json!({"command": format!("{ran}; {commit} && {push}")})
        }
        "tty" => json!({"command": r#"read -rt 20 line && echo "$line" >> ran"#, "tty": true}),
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
        touch ~/told/{tasks,pushes} w/ran; echo seed > seed/file
        git config --global gc.auto 0; git clone -q ~/forge/app.git p; git clone -q ~/forge/other.git g");
    for (name, _) in SESSIONS {
        ollie.sh(&format!("mkdir -p {name}"));
        ollie.session(&format!("name={name} cwd=$PWD/{name}"));
        ollie.spawn(&format!("exec ~/load reader {name}"));
    }
    ollie.sh(&format!(
        r"cd $OLLIE/session
        for name in w g; do echo workspace=own > $name/cfg; sed -n s/^cwd=//p $name/cfg > ~/told/copy.$name; done
        printf '%s\n' 'login {HOST}/app.git' 'push {HOST}/app.git main' 'write ~/told/pushes' > p/grants"
    ));
    let start = |role| ollie.spawn(&format!("exec ~/load {role}"));
    let answerer = start("answerer");
    let roles = SESSIONS.map(|(_, role)| role).into_iter().chain(["maker", "batcher"]);
    (roles.map(start).collect(), answerer)
}

/// Kills one of the children of execfs that have this name, as soon as there is one.
fn kill_on_demand(ollie: &Ollie, name: &str) {
    ollie.until(&format!("kill -9 $(pgrep -x {name} -P {} | shuf -n 1)", ollie.pid("execfs")));
}

/// Gives how often each was killed.
fn kill_at_random(ollie: &Ollie, rng: &mut Rng, kills: u64) -> BTreeMap<&'static str, u32> {
    let victims = [&SERVERS[..], &FAVOURITES, &ON_DEMAND, &ON_DEMAND, &ON_DEMAND[..1]].concat();
    let mut all = BTreeMap::new();
    let mut lately = BTreeMap::new();
    let began = Instant::now();
    let seconds = setting("OLLIE_FAULT_SECONDS").unwrap_or(u64::MAX);
    for number in (0..kills as usize).take_while(|_| began.elapsed().as_secs() < seconds) {
        promises::check_none_broken(ollie);
        let before = told(ollie, "accepted").len();
        eventually("the load to go on", || told(ollie, "accepted").len() > before);
        std::thread::sleep(Duration::from_millis(rng.u64(..400)));
        let mut victim = *ON_DEMAND.get(number).unwrap_or(&victims[rng.usize(..victims.len())]);
        let is_on_demand = ON_DEMAND.contains(&victim);
        if !is_on_demand && *lately.entry(victim).and_modify(|deaths| *deaths += 1).or_insert(1) > DEATHS {
            victim = "olliesrv";
            lately = BTreeMap::new();
        }
        if is_on_demand {
            kill_on_demand(ollie, victim)
        } else {
            // If a batch has started the supervisor, snapfs is idle until its first connection.
            ollie.until("ollie-9p -a snapfs stat /; olliesrv status | grep -P '^snapfs\\t\\d+\\trunning'");
            ollie.kill9(victim)
        }
        println!("kill {}: {victim}", number + 1);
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
            r#"cd $OLLIE/session/{name}; cat proc/*/wait > /dev/null 2>&1 || true; cat stream > /dev/null
            echo {name}-last > fifo.in; echo go > ctl; test "$(cat reply)" = 'done {name}-last'
            cat proc/*/wait > /dev/null 2>&1 || true
            journal=$(grep -l '"name":"{name}","parent"' ~/.local/state/ollie/sessions/*/journal)
            # The end of a job may start one more turn.
            until cp $journal ~/drained; grep -qx idle state && cmp -s $journal ~/drained; do cat stream > /dev/null; done
            cat ~/drained"#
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
    let (ollie, _, forge) = forge::start(Ollie::new().file("load", include_str!("load.sh")));
    let ollie = ollie.up();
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
    forge.signal(Signal::SIGKILL);
    let events: Vec<Value> = journals.iter().flat_map(|journal| whole(journal)).collect();
    let index = ollie.sh("cut -f1 $OLLIE/session/idx");
    let ran = ollie.sh("cat */ran");
    all_kept("sessions", &told(&ollie, "sessions"), &each_once("listed", index.lines()));
    all_kept("accepted prompts", &told(&ollie, "accepted"), &each_once("prompted", texts(&events, "prompt")));
    all_kept("answers", &told(&ollie, "answers"), &texts(&events, "end").into_iter().collect());
    let ran = each_once("ran", ran.lines());
    println!("{} commands, none run twice", ran.len());
    all_kept("typed lines", &told(&ollie, "keys"), &ran);
    promises::check_commits(&ollie);
    println!("{} turns interrupted", events.iter().filter(|it| it["outcome"] == "interrupted").count());
    check_readers(&ollie, &journals);
    promises::check_workspaces(&ollie);
    promises::check_questions(&ollie, &events);
    promises::check_batches(&ollie);

    ollie.sh("cd $OLLIE/session; rmdir a b c w q g p t");
    eventually("every other process to end", || strays(&ollie).is_empty());
}
