//! Children that an agent sets to work.

use serde_json::json;

use super::{has, result_of, shell, start, with_session};
use crate::harness::Ollie;
use crate::model::{Reply, call, say, status};

fn delegate(prompt: &str) -> Reply {
    call("subagent", json!({"prompt": prompt}))
}

#[test]
fn a_child_works_in_a_fresh_context_and_its_answer_is_the_result() {
    let ollie = start();
    ollie.model.script([delegate("make it"), shell("touch made"), say("made it"), say("thanks")]);
    assert_eq!(ollie.turn("s", "delegate"), "thanks");
    let requests = ollie.model.requests();
    assert_eq!((requests[1].messages.len(), requests[1].last_text()), (1, "[from s] make it"));
    assert_eq!(requests[3].last_text(), "made it");
    assert_eq!(ollie.sh("ls; cat $OLLIE/session/sub-*/reply"), "made\nmade it\n");
}

#[test]
fn it_needs_no_mount_and_also_runs_from_a_shell() {
    let ollie = start();
    ollie.model.script([
        say("for a person"),
        shell("$OLLIE/t/subagent hi small"),
        say("for a shell"),
        say("ok"),
    ]);
    assert_eq!(ollie.sh("$OLLIE/t/subagent hi"), "for a person\n");
    ollie.turn("s", "go");
    assert_eq!(ollie.model.requests()[3].last_text(), "for a shell\n");
    has(&ollie.fails("$OLLIE/t/subagent hi nobody"), "no agent \"nobody\"");

    ollie.model.script([delegate("hi"), say("unmounted"), say("ok")]);
    ollie.sh("olliesrv stop; olliesrv --no-mount; echo go | ollie-9p write session/s/prompt; ollie-9p read session/s/reply");
    assert_eq!(ollie.model.requests().last().unwrap().last_text(), "unmounted");
}

#[test]
fn a_childs_failure_is_an_error_for_its_parent() {
    let ollie = start();
    ollie.model.script([delegate("try"), status(400, "no"), say("pity")]);
    assert_eq!(ollie.turn("s", "go"), "pity");
    has(ollie.model.requests()[2].last_text(), "the subagent did not finish");
}

#[test]
fn stop_and_kill_reach_a_grandchilds_command() {
    for (command, left) in [("stop", "idle\nidle\nidle\n"), ("kill", "")] {
        let ollie = start();
        ollie.model.script([delegate("a"), delegate("b"), shell("echo $$ > pid; sleep 60")]);
        ollie.sh("echo go > $S/prompt");
        ollie.until("test -s pid");
        let script =
            format!("echo {command} > $S/ctl; test ! -e /proc/$(cat pid); cut -f2 $OLLIE/session/idx");
        assert_eq!(ollie.sh(&script), left);
    }
}

#[test]
fn a_child_may_be_narrower_but_not_wider() {
    let agents = [("wide", r#"{"sandbox": "default"}"#), ("narrow", r#"{"sandbox": "readonly"}"#)];
    let ollie = agents
        .iter()
        .fold(Ollie::new(), |it, (name, file)| it.file(&format!(".config/ollie/agents/{name}.json"), file));
    let ollie = with_session(ollie, "sandbox=readonly");
    has(&result_of(&ollie, call("subagent", json!({"prompt": "hi", "agent": "wide"}))), "permission denied");
    ollie.sh("echo sandbox default > $S/ctl");
    ollie.model.script([
        call("subagent", json!({"prompt": "hi", "agent": "narrow"})),
        shell("touch made"),
        say("no"),
        say("ok"),
    ]);
    ollie.turn("s", "go");
    assert_eq!(ollie.sh("ls"), "");
}

#[test]
fn depth_is_limited_and_finished_children_make_way() {
    let ollie = start();
    ollie.model.respond(|request| match request.last_text() {
        "[from s] once" => say("done"),
        text if text.ends_with("deeper") => delegate("deeper"),
        text if text.starts_with("turn") => delegate("once"),
        text => say(text),
    });
    has(&ollie.turn("s", "deeper"), "nested 4 deep");
    for turn in 0..40 {
        assert_eq!(ollie.turn("s", &format!("turn {turn}")), "done");
    }
    assert_eq!(ollie.sh("wc -l < $OLLIE/session/idx"), "33\n");
}
