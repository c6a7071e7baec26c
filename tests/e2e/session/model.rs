//! Models that misbehave.

use serde_json::json;

use super::{has, shell, start};
use crate::model::{call, empty, raw_call, say};

#[test]
fn malformed_calls_never_run_and_end_the_turn_after_a_few() {
    let ollie = super::with_session(crate::harness::Ollie::new(), "backend=openai model=scripted");
    let cut_off = raw_call("shell", r#"{"command": "touch a"}"#).truncated();
    ollie.model.script([
        cut_off,
        call("shell", json!({"command": ["touch", "b"]})),
        call("nothing", json!({})),
    ]);
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    let chat = ollie.sh("cat $S/chat");
    for reason in
        ["output limit", "The parameters are", "no tool \"nothing\"", "error: the model made 3 malformed"]
    {
        has(&chat, reason);
    }
    ollie.model.script([raw_call("shell", r#"{"command": "touch"#), say("sorry")]);
    assert_eq!(ollie.turn("s", "again"), "sorry");
    assert_eq!(ollie.sh("ls"), "");
}

#[test]
fn an_empty_answer_ends_the_turn_and_chat_says_why() {
    let ollie = start();
    ollie.model.script([empty(), say("fine")]);
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    has(&ollie.sh("cat $S/chat"), "error: the model gave neither text nor a tool call");
    assert_eq!(ollie.turn("s", "again"), "fine");
}

#[test]
fn the_same_call_over_and_over_ends_the_turn() {
    for (command, times) in [("true", 5), ("date +%N", 25)] {
        let ollie = start();
        ollie.model.respond(move |_| shell(command));
        ollie.fails("echo hi > $S/prompt; cat $S/reply");
        has(&ollie.sh("cat $S/chat"), &format!("error: the model made the same tool call {times} times"));
    }
}

#[test]
fn an_answer_that_fails_for_good_fails_the_turn_and_leaves_the_session_usable() {
    let ollie = start();
    ollie.model.script([say("half").fail("out of memory"), say("whole")]);
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    assert_eq!(ollie.turn("s", "again"), "whole");
}

#[test]
fn chat_and_reply_hold_no_terminal_control_codes() {
    let ollie = start();
    ollie.model.script([shell(r"printf '\033[31mred\033[0m\a\n'"), say("\x1b]0;title\x07plain")]);
    assert_eq!(ollie.turn("s", "a\x1b[2Jb"), "plain");
    assert!(ollie.sh("cat $S/chat").chars().all(|c| c == '\n' || !c.is_control()));
}

#[test]
fn a_short_cycle_of_calls_with_the_same_results_ends_the_turn() {
    let ollie = start();
    ollie.model.respond(|request| shell(if request.messages.len() % 4 == 1 { "echo a" } else { "echo b" }));
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    has(&ollie.sh("tail -1 $S/chat"), "the same 2 tool calls");
    assert_eq!(ollie.model.requests().len(), 10);
}

#[test]
fn a_terminal_code_that_never_ends_costs_only_its_line() {
    let ollie = start();
    ollie.model.respond(|_| say("one \x1b]0;title\ntwo \x1bP\nthree"));
    assert_eq!(ollie.turn("s", "hi"), "one \ntwo \nthree");
    assert_eq!(ollie.sh("ollie run hi; tail -1 $S/chat"), "one \ntwo \nthree\nthree\n");
}
