//! Limits on requests and dollars.

use serde_json::json;

use super::{has, shell, start, with_session};
use crate::harness::{Ollie, eventually};
use crate::model::{Gate, call, hold, say};

#[test]
fn max_steps_ends_the_turn_and_it_goes_on_once_raised() {
    let ollie = with_session(Ollie::new(), "maxSteps=2");
    ollie.model.script([shell("echo 1"), shell("echo 2"), say("done")]);
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    has(&ollie.sh("tail -1 $S/chat"), "error: s has reached maxSteps=2");
    ollie.fails("olliesrv stop; olliesrv; echo go > $S/ctl; cat $S/reply");
    assert_eq!(ollie.model.requests().len(), 2);
    assert_eq!(ollie.sh("echo maxSteps=3 > $S/cfg; echo go > $S/ctl; cat $S/reply"), "done\n");
}

#[test]
fn a_budget_names_the_session_as_people_do() {
    let ollie = Ollie::new();
    ollie.model.script([shell("echo 1"), shell("echo 2")]);
    let said = ollie.fails("ollie run --cfg maxSteps=1 go");
    has(&said, &format!("{} has reached maxSteps=1", ollie.sh("ollie ls --all | cut -f7").trim()));
}

#[test]
fn children_draw_on_their_parents_budget_even_once_killed() {
    let ollie = with_session(Ollie::new(), "maxSteps=3");
    ollie.model.script([call("subagent", json!({"prompt": "work"})), shell("echo 1"), shell("echo 2")]);
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    has(&ollie.sh("cat $OLLIE/session/sub-*/chat"), "error: s has reached maxSteps=3");
    ollie.fails("rmdir $OLLIE/session/sub-*; echo again > $S/prompt; cat $S/reply");
    has(&ollie.sh("cat $S/usage"), " 3 requests");
}

#[test]
fn children_who_ask_at_once_cannot_overdraw() {
    let ollie = with_session(Ollie::new(), "maxSteps=3");
    let gate = Gate::new();
    ollie
        .model
        .script([shell("for name in a b; do echo name=$name > $OLLIE/session/new; done"), say("made")]);
    ollie.turn("s", "go");
    ollie.model.script([hold(&gate).then(say("mine"))]);
    ollie.sh("echo hi > $OLLIE/session/a/prompt");
    eventually("the first child's request", || ollie.model.open_streams() == 1);
    ollie.fails("cd $OLLIE/session/b; echo hi > prompt; cat reply");
    gate.release();
    assert_eq!(ollie.sh("cat $OLLIE/session/a/reply"), "mine\n");
}

#[test]
fn max_cost_counts_dollars_and_does_not_take_unknown_for_free() {
    let ollie = Ollie::new().file(".config/ollie/prices", "openai scripted 1000 1000\n");
    let ollie = with_session(ollie, r"backend=openai model=scripted maxCost=\$0.10");
    ollie.model.script([shell("echo 1"), shell("echo 2")]);
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    has(&ollie.sh("tail -1 $S/chat"), "and maxCost=0.1; raise");
    ollie.fails("echo maxCost=100 model=other > $S/cfg; echo go > $S/ctl; cat $S/reply");
    has(&ollie.sh("tail -1 $S/chat"), "price of its last request is unknown");
    assert_eq!(ollie.model.requests().len(), 2);
}

#[test]
fn a_local_model_is_free() {
    let ollie = start();
    ollie.model.script([shell("true"), say("done")]);
    assert_eq!(ollie.sh("echo maxCost=0.01 > $S/cfg; echo hi > $S/prompt; cat $S/reply"), "done\n");
}

#[test]
fn a_request_counts_even_if_its_answer_breaks_off() {
    let ollie = with_session(Ollie::new(), "maxSteps=2");
    ollie.model.respond(|_| say("hal").break_off());
    for _ in 0..6 {
        ollie.fails("echo hi > $S/prompt; cat $S/reply");
    }
    assert_eq!(ollie.model.requests().len(), 2);
    has(&ollie.sh("cat $S/usage"), " 2 requests");
}
