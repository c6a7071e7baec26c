//! ollie beside other agents, all talking to the scripted server.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::figure::{Amount, Figure, race};
use crate::harness::{bin_dir, eventually};
use crate::model::{Gate, call, hold, say};
use crate::others::{JcodeDaemon, codex, jcode, opencode, pi, rig};
use crate::rig::{Rig, memory_of, timed};
use crate::terminal::Terminal;

const IDLE: Duration = Duration::from_secs(5);
/// A chat turns bracketed paste on once it reads the keyboard itself.
const READS_KEYS: &str = "\x1b[?2004h";
/// No chat shows this letter unless it is typed.
const KEY: &str = "Ж";

fn says_hello(command: &mut Command) -> Duration {
    timed(command, |out| out.lines().any(|line| line == "Hello."))
}

fn ollie_run(rig: &Rig) -> Duration {
    // A program that must be found on PATH is started by a slower way than the others are.
    says_hello(rig.command(bin_dir().join("ollie").to_str().unwrap()).args(["run", "Say hello."]))
}

fn jcode_run(rig: &Rig) -> Duration {
    says_hello(jcode(rig).args(["--quiet", "run", "Say hello."]))
}

fn stop(rig: &Rig) {
    rig.until("test -d $OLLIE/session");
    rig.sh("olliesrv stop");
}

fn ollie_run_from_cold(rig: &Rig) -> Duration {
    let taken = ollie_run(rig);
    stop(rig);
    taken
}

pub fn run() -> Vec<Figure> {
    let rig = rig();
    rig.model.respond(|_| say("Hello."));
    let cold = race(30, 1, || ollie_run_from_cold(&rig), || jcode_run(&rig));
    rig.up();
    let warm = race(30, 1, || ollie_run(&rig), || jcode_run(&rig));
    rig.model.respond(|request| match request.messages.last() {
        Some(last) if last.role == "tool" => {
            say(if last.text.contains("42") { "Hello." } else { &last.text })
        }
        _ if request.tools.iter().any(|tool| tool == "shell") => {
            call("shell", json!({"command": "echo $((6*7))"}))
        }
        _ => call("bash", json!({"command": "echo $((6*7))"})),
    });
    let with_command = race(30, 1, || ollie_run(&rig), || jcode_run(&rig));
    vec![
        Figure::of_times("`ollie run`, servers running", "`jcode run`", warm, Some(0.2)),
        Figure::of_times("the same from cold", "`jcode run`", cold, Some(0.5)),
        Figure::of_times(
            "the same, servers running, with one command and undo",
            "`jcode run`",
            with_command,
            Some(0.1),
        ),
    ]
}

pub fn beside_slower_agents() -> Vec<Figure> {
    let rig = rig();
    rig.model.respond(|_| say("Hello."));
    let cold = race(20, 1, || ollie_run_from_cold(&rig), || says_hello(&mut codex(&rig)));
    rig.up();
    let beside = |rounds, other: fn(&Rig) -> Command| {
        race(rounds, 1, || ollie_run(&rig), || says_hello(&mut other(&rig)))
    };
    let figures = vec![
        Figure::of_times("`ollie run` from cold", "`codex exec`", cold, Some(0.15)),
        Figure::of_times("`ollie run`, servers running", "`codex exec`", beside(20, codex), Some(0.05)),
        Figure::of_times("the same", "`pi -p`", beside(5, pi), None),
        Figure::of_times("the same", "`opencode run`", beside(3, opencode), None),
    ];
    // opencode asks for its plugin package whatever it is told.
    rig.model.refusals();
    figures
}

/// Starts a chat, and returns it once it has shown a key that was pressed, with the time that this took.
fn open_chat(command: &Command) -> (Terminal, Duration) {
    let start = Instant::now();
    let mut chat = Terminal::run(command, (80, 24), READS_KEYS);
    chat.press(KEY).wait_for(KEY);
    (chat, start.elapsed())
}

pub fn chat_from_cold() -> Vec<Figure> {
    let rig = rig();
    let ours = || {
        // The chat has to live until it has started the servers.
        let (_chat, taken) = open_chat(&rig.command("ollie"));
        stop(&rig);
        taken
    };
    let theirs = || {
        let _daemon = JcodeDaemon(&rig);
        open_chat(&jcode(&rig)).1
    };
    let times = race(15, 1, ours, theirs);
    // jcode's daemon looks for prices and other providers' models.
    rig.model.refusals();
    vec![Figure::of_times("the chat from cold, until it shows a key", "jcode's", times, Some(0.5))]
}

pub fn memory() -> Vec<Figure> {
    let rig = rig();
    rig.up();
    rig.model.respond(|_| say("Hello."));
    ollie_run(&rig);
    let at_once = rig.memory();
    std::thread::sleep(IDLE);
    let idle = rig.memory();
    let figure = |measure: &str, ours, baseline, theirs, most| Figure {
        measure: measure.into(),
        ollie: Amount::Bytes(ours),
        baseline: (baseline, Amount::Bytes(theirs)),
        most: Some(most),
    };
    let (jcode, codex) = (memory_of_jcode(&rig), memory_of_codex(&rig));
    rig.model.refusals();
    vec![
        figure("memory (PSS) of all servers as a turn ends", at_once, "jcode's chat and daemon", jcode, 0.5),
        figure("the same after 5 idle seconds", idle, "Codex, waiting for the model", codex, 0.1),
    ]
}

fn memory_of_jcode(rig: &Rig) -> u64 {
    // A chat in a home where it has never run opens with an introduction.
    jcode_run(rig);
    let daemon = JcodeDaemon(rig);
    let (mut chat, _) = open_chat(&jcode(rig));
    // It draws only the cells that change, so a longer answer may arrive in pieces.
    rig.model.respond(|_| say("Щ"));
    chat.press("\r").wait_for("Щ");
    memory_of(chat.pid()) + memory_of(daemon.pid())
}

fn memory_of_codex(rig: &Rig) -> u64 {
    let (gate, asked) = (Gate::new(), rig.model.requests().len());
    rig.model.script([hold(&gate).then(say("Hello."))]);
    let mut codex =
        codex(rig).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("Codex to ask", || rig.model.requests().len() > asked);
    std::thread::sleep(IDLE);
    let memory = memory_of(codex.id() as i32);
    gate.release();
    assert!(codex.wait().unwrap().success());
    memory
}
