//! The conversation stays whole through stops, crashes and restarts.

use serde_json::json;

use super::{context, has, shell, start};
use crate::harness::eventually;
use crate::model::{Gate, call, calls, hold, say};

const JOURNAL: &str = "~/.local/state/ollie/sessions/*/journal";

#[test]
fn a_stop_gives_every_call_one_result() {
    let ollie = start();
    let sleep = || ("shell", json!({"command": "echo $$ >> pids; sleep 60"}));
    ollie.model.script([calls([sleep(), sleep()]), say("again")]);
    ollie.sh("echo hi > $S/prompt");
    ollie.until("test -s pids");
    assert_eq!(ollie.sh("cat $S/state; echo stop > $S/ctl; cat $S/state"), "calling: shell\nidle\n");
    ollie.sh("test ! -e /proc/$(cat pids)");
    ollie.fails("cat $S/reply");
    assert_eq!(context(&ollie).iter().filter(|it| it.starts_with("tool: interrupted")).count(), 2);
    assert_eq!(ollie.turn("s", "go on"), "again");
}

#[test]
fn a_stop_keeps_the_partial_answer_closes_the_stream_and_holds_the_queue() {
    let ollie = start();
    ollie.model.script([say("half an").then(hold(&Gate::new()))]);
    ollie.sh("echo hi > $S/prompt; echo steer > $S/prompt; echo later > $S/fifo.in");
    ollie.until("grep half $S/chat");
    ollie.sh("echo stop > $S/ctl");
    eventually("the stream to close", || ollie.model.open_streams() == 0);
    assert_eq!(context(&ollie), ["user: hi", "assistant: half an"]);
    assert_eq!(ollie.sh("cat $S/state $S/dequeue $S/dequeue"), "idle\nsteer\nlater\n");
}

#[test]
fn a_crash_during_a_command_neither_repeats_it_nor_leaves_it_running() {
    let ollie = start();
    ollie.model.script([shell("echo $$ >> pids; sleep 60"), say("again"), say("a summary")]);
    ollie.sh("echo hi > $S/prompt");
    ollie.until("test -s pids");
    ollie.kill9("sessionfs");
    ollie.until("test ! -e /proc/$(cat pids)");
    has(&ollie.sh("cat $S/chat"), "error: ollie was stopped during this turn");
    assert_eq!(ollie.turn("s", "go on"), "again");
    assert_eq!(ollie.sh("echo compact > $S/ctl; cat $S/reply; wc -l < pids"), "again\n1\n");
    has(&context(&ollie)[0], "a summary");
}

#[test]
fn the_journal_alone_brings_everything_back() {
    let ollie = start();
    ollie.model.script([shell("echo hi"), say("one"), say("two")]);
    ollie.turn("s", "first");
    ollie.sh("echo later > $S/enqueue; echo topP=0.5 > $S/cfg");
    let state = "cd $S; cat chat cfg context usage offset reply prompt.prev ../idx";
    let before = ollie.sh(state);
    for damage in
        ["true", "rm summary", "rm chat", "echo junk > summary", "printf '{\"seq\":99,\"ty' >> journal"]
    {
        ollie.sh(&format!("olliesrv stop; cd ~/.local/state/ollie/sessions/*; {damage}; olliesrv"));
        assert_eq!(ollie.sh(state), before, "after {damage}");
    }
    assert_eq!(ollie.sh("echo go > $S/ctl; cat $S/reply"), "two\n");
}

#[test]
fn a_session_that_no_one_has_needed_since_the_start_keeps_its_name_and_its_family() {
    let ollie = start();
    ollie.model.script([call("subagent", json!({"prompt": "Help."})), say("helped"), say("done")]);
    ollie.turn("s", "go");
    ollie.session("name=t");
    let restart = "olliesrv stop; olliesrv";
    ollie.sh(restart);
    ollie.fails("echo name=t > $OLLIE/session/new");
    has(&ollie.sh("cat $OLLIE/errors"), "the name t is in use");
    assert_eq!(ollie.sh(&format!("{restart}; echo kill > $S/ctl; cut -f1 $OLLIE/session/idx")), "t\n");
}

#[test]
fn a_journal_from_a_later_release_is_reported_and_left_alone() {
    let ollie = start();
    ollie.sh(&format!(
        r#"olliesrv stop; sed -i '1s/"version":1/"version":2/' {JOURNAL}; rm $(dirname {JOURNAL})/summary
        cp {JOURNAL} before; olliesrv; cmp before {JOURNAL}; test ! -e $S"#
    ));
    has(&ollie.sh("cat $OLLIE/errors"), "upgrade ollie");
}

#[test]
fn clear_empties_the_context_and_chat_only_grows() {
    let ollie = start();
    ollie.model.script([say("one"), say("two")]);
    ollie.turn("s", "first");
    ollie.sh("echo clear > $S/ctl");
    ollie.turn("s", "second");
    assert_eq!(ollie.model.requests()[1].messages.len(), 1);
    assert_eq!(
        ollie.sh("cat $S/chat"),
        "user: first\nassistant: one\n:: context cleared\nuser: second\nassistant: two\n"
    );
}
