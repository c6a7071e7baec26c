//! `ollie run` and `ollie ls`.

use super::without_fuse;
use crate::harness::{Ollie, eventually};
use crate::model::{Gate, hold, say, status};
use crate::session::{has, json_lines, shell};

#[test]
fn run_starts_the_servers_and_prints_only_the_answer() {
    let ollie = Ollie::new();
    ollie.model.script([say("Looking.").then(shell("pwd; echo $PATH")), say("It is \x1b]0;x\x07fine.")]);
    let output = ollie.spawn("printf 'a\\r\\nb' | PATH=$PATH:/opt/mine ollie run Review this").wait();
    assert_eq!((output.code, &*output.stdout, &*output.stderr), (0, "It is fine.\n", ""));
    let requests = ollie.model.requests();
    has(requests[0].last_text(), "Review this\n\na");
    has(requests[1].last_text(), ollie.project.to_str().unwrap());
    has(requests[1].last_text(), ":/opt/mine");
    assert_eq!(ollie.sh("ollie ls; cat $OLLIE/session/idx"), "");
}

#[test]
fn run_works_without_fuse_and_says_so() {
    let ollie = without_fuse();
    ollie.model.script([shell("echo made > file"), say("done")]);
    let output = ollie.spawn("ollie run go; cat file").wait();
    assert_eq!(output.stdout, "done\nmade\n");
    has(&output.stderr, "running without a mount");
}

#[test]
fn runs_that_start_together_share_one_ollie() {
    let ollie = Ollie::new();
    ollie.model.respond(|_| say("hi"));
    assert_eq!(ollie.sh("for i in 1 2 3 4; do ollie run go 2>&1 & done; wait"), "hi\n".repeat(4));
}

#[test]
fn flags_configure_a_session_that_keep_leaves() {
    let ollie = Ollie::start();
    ollie.model.script([say("hi")]);
    ollie.sh("mkdir 'a b=c'; ollie run --keep -b openai -m other -s readonly -c name=k -c topP=0.5 -c \"cwd='a b=c'\" go");
    assert_eq!(ollie.sh("ollie ls"), format!("k\tidle\t{}/a b=c\topenai\tother\n", ollie.project.display()));
    ollie.sh("grep -x sandbox=readonly $OLLIE/session/k/cfg; grep -x topP=0.5 $OLLIE/session/k/cfg");
}

#[test]
fn json_gives_the_events_with_no_bare_control() {
    let ollie = Ollie::start();
    ollie.model.script([say("a\u{9b}2J\u{202e}内")]);
    let output = ollie.sh("ollie run --json go");
    assert!(!output.contains(['\u{9b}', '\u{202e}']));
    let events = json_lines(&output);
    assert_eq!(events[0]["type"], "created");
    assert_eq!(events.last().unwrap()["type"], "end");
    assert_eq!(events.last().unwrap()["text"], "a\u{9b}2J\u{202e}内");
}

#[test]
fn a_failure_has_a_status_and_a_cause_and_no_answer() {
    let ollie = Ollie::start();
    ollie.model.script([status(400, "no thanks")]);
    for (script, cause) in [
        ("ollie run go", "no thanks"),
        ("ollie run -c colour=red go", "colour"),
        ("ollie run ' '", "needs a prompt"),
        ("yes | ollie run go", "over 8 MB"),
        ("ollie run -m $'a\\nsandbox=net' go", "model cannot be"),
        ("ollie frob", "usage"),
    ] {
        let output = ollie.spawn(script).wait();
        assert_eq!((output.code, &*output.stdout), (1, ""), "{script}");
        has(&output.stderr, cause);
    }
    assert_eq!(ollie.sh("ollie ls"), "");
}

#[test]
fn ctrl_c_stops_the_turn() {
    let ollie = Ollie::start();
    let gate = Gate::new();
    ollie.model.script([say("so far").then(hold(&gate))]);
    let run = ollie.spawn("exec ollie run --json --keep go");
    run.shows("so far");
    run.interrupt();
    let output = run.wait();
    assert_eq!(output.code, 130);
    assert_eq!(json_lines(&output.stdout).last().unwrap()["outcome"], "stopped");
    has(&ollie.sh("ollie ls"), "\tidle\t");
}

#[test]
fn a_closed_pipe_stops_the_turn_before_there_is_anything_to_write() {
    let ollie = Ollie::start();
    let gate = Gate::new();
    ollie.model.script([hold(&gate)]);
    let run = ollie.spawn("ollie run go | until test -e leave; do sleep 0.01; done; echo ${PIPESTATUS[0]}");
    eventually("the request", || ollie.model.open_streams() == 1);
    ollie.sh("touch leave");
    let output = run.wait();
    assert_eq!((&*output.stdout, &*output.stderr), ("141\n", ""));
    eventually("the request's end", || ollie.model.open_streams() == 0);
    assert_eq!(ollie.sh("ollie ls"), "");
}

#[test]
fn attached_files_go_with_the_prompt_and_a_missing_one_stops_the_run() {
    let long = "a line of the log\n".repeat(1000) + "the end\n";
    let ollie = Ollie::new().file("a/notes.txt", long).file("b/notes.txt", "the other\n");
    ollie.model.script([say("seen")]);
    has(&ollie.fails("ollie run --attach none.png go"), "cannot attach none.png");
    assert_eq!(ollie.sh("ollie run --attach ~/a/notes.txt --attach ~/b/notes.txt go; ollie ls"), "seen\n");
    let sent = ollie.model.requests()[0].body.to_string();
    has(&sent, "the end");
    has(&sent, "the other");
}
