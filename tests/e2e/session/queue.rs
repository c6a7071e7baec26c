//! Prompts that wait: steering, and the queue.

use super::{context, has, shell, start};
use crate::model::{Gate, hold, say, status};

#[test]
fn a_prompt_during_tool_calls_joins_after_them() {
    let ollie = start();
    ollie.model.script([shell("touch began; until test -e go; do sleep 0.01; done"), say("done")]);
    ollie.sh("echo first > $S/prompt");
    ollie.until("test -e began");
    ollie.sh("echo also this > $S/prompt; cat $S/state; touch go; cat $S/reply");
    assert_eq!(context(&ollie)[2..], ["tool: [no output]\n", "user: also this", "assistant: done"]);
}

#[test]
fn steering_comes_before_the_queue_and_the_session_is_not_idle_between() {
    let ollie = start();
    let gate = Gate::new();
    ollie.model.script([hold(&gate).then(say("1")), say("2"), say("3"), say("4")]);
    ollie.sh("cd $S; echo a > prompt; echo c > fifo.in; echo d > enqueue; echo b > prompt; cat state");
    gate.release();
    assert_eq!(ollie.sh("cat $S/reply"), "4\n");
    let prompts: Vec<_> = ollie.model.requests().iter().map(|it| it.last_text().to_owned()).collect();
    assert_eq!(prompts, ["a", "b", "c", "d"]);
}

#[test]
fn the_queue_waits_for_go_when_idle_and_after_a_failure() {
    let ollie = start();
    ollie.model.script([status(400, "no"), say("fine")]);
    assert_eq!(
        ollie.sh("cd $S; for i in a b c; do echo $i > enqueue; done; cat state fifo.out"),
        "idle\na\n"
    );
    ollie.fails("echo go > $S/ctl; cat $S/reply");
    assert_eq!(
        ollie.sh("cd $S; cat prompt.prev; echo go > ctl; cat reply prompt.prev dequeue"),
        "b\nfine\nc\n"
    );
}

#[test]
fn a_prompt_past_the_limits_is_refused_at_the_write() {
    let ollie = start();
    has(&ollie.fails("head -c 9M /dev/zero | tr '\\0' x > $S/prompt"), "too large");
    ollie.sh("for i in $(seq 1000); do echo $i > $S/fifo.in; done");
    has(&ollie.fails("echo more > $S/fifo.in"), "No space");
    assert_eq!(ollie.sh("cat $S/state $S/fifo.out"), "idle\n1\n");
}

#[test]
fn transcripts_are_saved_on_request_and_never_overwritten() {
    let ollie = start();
    ollie.model.script([say("hello")]);
    ollie.turn("s", "hi");
    assert_eq!(ollie.sh("ls $OLLIE/tr"), "");
    ollie.sh("echo save > $S/ctl; echo > $S/chat; printf 'a\\nb\\n' >> $S/chat");
    assert_eq!(ollie.sh(r"ls $OLLIE/tr | grep -cE '^[0-9]{8}T[0-9]{6}-chat\.md$'"), "3\n");
    ollie.sh("for saved in $OLLIE/tr/*; do cmp $saved $S/chat; done");
    ollie.fails("rm $OLLIE/tr/*");
}

#[test]
fn a_stopped_steer_waits_for_go_however_later_turns_end() {
    let ollie = start();
    ollie.model.script([shell("touch began; sleep 600")]);
    ollie.model.respond(|request| say(format!("heard {}", request.last_text())));
    ollie.sh("echo first > $S/prompt");
    ollie.until("test -e began");
    ollie.sh("echo steer > $S/prompt; cat $S/state; echo stop > $S/ctl");
    assert_eq!(ollie.turn("s", "other"), "heard other");
    assert_eq!(ollie.sh("echo go > $S/ctl; cat $S/reply"), "heard steer\n");
}

#[test]
fn the_last_place_in_the_queue_goes_to_one_writer() {
    let ollie = start();
    ollie.sh("for i in $(seq 999); do echo $i > $S/fifo.in; done");
    let opened = "exec 3> $S/fifo.in 4> $S/fifo.in 5> $S/fifo.in 6> $S/fifo.in 7> $S/fifo.in";
    let written = "for fd in 3 4 5 6 7; do if echo late $fd >&$fd; then echo $fd; fi; done";
    assert_eq!(ollie.sh(&format!("{opened}; {written}")), "3\n");
    ollie.until("grep 'late 3' ~/.local/state/ollie/sessions/*/journal");
}
