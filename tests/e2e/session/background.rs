//! Commands that outrun their timeout, the wakes that follow, detached children, and steering.

use serde_json::json;

use super::{has, result_of, shell, with_session};
use crate::harness::Ollie;
use crate::model::{Gate, Reply, call, calls, hold, say};

/// The gate lies in `.git`, where no checkpoint shows it.
const SLOW: &str = "echo began; echo one > early; until test -e .git/go; do sleep 0.01; done; echo two > late; seq 30; exit 3";

fn machine() -> Ollie {
    let ollie = Ollie::new().env("OLLIE_TOOL_TIMEOUT", "1");
    ollie.sh("git init -q");
    ollie.model.hear_wakes();
    ollie
}

fn detached(command: &str) -> Reply {
    call("shell", json!({"command": command, "detach": true}))
}

fn last_text(ollie: &Ollie) -> String {
    ollie.model.requests().last().unwrap().last_text().to_owned()
}

#[test]
fn an_overdue_command_goes_on_wakes_the_model_and_belongs_to_its_turn() {
    let ollie = with_session(machine(), "");
    has(
        &result_of(&ollie, shell(SLOW)),
        "goes on in the background as $OLLIE/session/$OLLIE_SESSION_ID/proc/1",
    );
    ollie.until("grep +one $S/diff");
    ollie.fails("echo undo > $S/ctl");
    has(&ollie.sh("cat $OLLIE/errors"), "cannot undo: proc/1 still runs");

    result_of(&ollie, call("file_write", json!({"path": "second", "content": "2\n"})));
    ollie.model.script([say("it failed")]);
    assert_eq!(ollie.sh("touch .git/go; cat $S/done"), "it failed\n");
    let wake = last_text(&ollie);
    assert!(wake.starts_with("[from proc/1] proc/1 (echo began;") && wake.ends_with("\n29\n30"), "{wake}");
    has(&wake, "ended with exit 3. The end of its file out:\n11\n");
    has(&ollie.sh("head -1 $S/proc/1/out; cat $S/turn/1/diff"), "began\ndiff --git a/early");

    assert_eq!(ollie.sh("echo undo > $S/ctl; echo undo > $S/ctl; ls"), "early\nlate\n");
    assert_eq!(ollie.sh("echo undo > $S/ctl; ls"), "");
}

#[test]
fn an_edit_that_a_person_made_during_a_background_command_is_named_and_kept_by_an_undo() {
    for undo in ["echo undo > $S/ctl; echo undo > $S/ctl", "echo undo mine > $S/ctl"] {
        let ollie = with_session(machine().file("project/mine", "old\n"), "");
        result_of(&ollie, shell(SLOW));
        ollie.model.script([say("it failed")]);
        ollie.sh(&format!("echo new > mine; touch .git/go; cat $S/done; {undo}"));
        let kept = r"sed -n 's/.*you made meanwhile.* a copy in \(.*\) of: .*mine$/\1/p' $S/chat";
        assert_eq!(ollie.sh(&format!("cat mine $({kept})/mine")), "old\nnew\n");
    }
}

#[test]
fn such_an_edit_is_kept_too_if_the_command_ends_within_its_turn() {
    let ollie = with_session(machine().file("project/mine", "old\n"), "");
    let wait = call("shell_input", json!({"proc": 1, "seconds": 60}));
    ollie.model.script([shell("until test -e .git/go; do sleep 0.01; done"), wait]).respond(|_| say("done"));
    ollie.sh("echo go > $S/prompt");
    ollie.until("grep shell_input $S/state");
    ollie.sh("echo new > mine; touch .git/go; cat $S/done; echo undo mine > $S/ctl");
    assert_eq!(ollie.sh("cat mine ~/.local/state/ollie/checkpoints/*/kept/1/mine"), "old\nnew\n");
}

#[test]
fn a_crash_closes_the_checkpoint_that_an_overdue_command_held() {
    let ollie = with_session(machine(), "");
    result_of(&ollie, shell(SLOW));
    ollie.until("test -e early");
    ollie.kill9("sessionfs");
    ollie.until("grep settled ~/.local/state/ollie/sessions/*/journal");
    assert_eq!(ollie.sh("echo mine > mine; echo undo > $S/ctl; ls"), "mine\n");
    assert_eq!(ollie.model.requests().len(), 2);
}

#[test]
fn background_in_ctl_moves_a_command_at_once_and_a_given_timeout_still_kills() {
    let ollie = with_session(Ollie::new(), "");
    ollie.model.hear_wakes();
    ollie.fails("echo background > $S/ctl");
    has(&ollie.sh("cat $OLLIE/errors"), "waiting for no command");
    let command = call("shell", json!({"command": "touch began; sleep 600", "timeout": 8}));
    ollie.model.script([command, say("waiting"), say("woken")]);
    ollie.sh("echo go > $S/prompt");
    ollie.until("test -e began");
    assert_eq!(ollie.sh("echo background > $S/ctl; cat $S/done"), "woken\n");
    has(&last_text(&ollie), "[timed out]");
}

#[test]
fn no_job_wakes_the_model_after_a_kill_or_a_stop_but_the_next_turn_hears_of_it() {
    let ollie = with_session(machine(), "");
    result_of(&ollie, detached("sleep 600"));
    assert_eq!(ollie.sh("echo kill > $S/proc/1/ctl; cat $S/state"), "idle\n");
    let gate = Gate::new();
    ollie.model.script([detached(SLOW), hold(&gate)]);
    ollie.sh("echo go > $S/prompt");
    crate::harness::eventually("the second request", || ollie.model.requests().len() == 4);
    assert_eq!(ollie.sh("echo stop > $S/ctl; touch .git/go; cat $S/proc/2/wait $S/state"), "exit 3\nidle\n");
    ollie.model.script([say("heard")]);
    assert_eq!(ollie.turn("s", "and?"), "heard");
    has(&ollie.sh("cat $S/context"), "[ollie] proc/2 (echo began");
}

#[test]
fn wakes_end_after_twenty_with_no_person() {
    let ollie = with_session(machine(), "");
    let idle = "until grep -qx idle $OLLIE/session/$OLLIE_SESSION_ID/state; do sleep 0.01; done";
    ollie.model.respond(move |request| {
        if request.last_text().starts_with("running as") { say("waiting") } else { detached(idle) }
    });
    ollie.sh("echo go > $S/prompt");
    ollie.until("grep 'the model is not woken' $S/chat");
    assert_eq!(ollie.sh("grep -c '^user: .from proc/' $S/chat"), "20\n");
}

#[test]
fn run_waits_for_an_overdue_command_and_names_the_jobs_that_it_kills() {
    let ollie = machine().up();
    ollie.model.script([detached("sleep 600"), shell(SLOW), say("waiting"), say("it failed")]);
    let run = ollie.spawn("ollie run go </dev/null 2> ~/notes");
    ollie.until("grep 'waiting for work' ~/notes");
    ollie.sh("touch .git/go");
    assert_eq!(run.finish(), "it failed\n");
    has(&ollie.sh("cat ~/notes"), "killing proc/1 (sleep 600)");
}

#[test]
fn a_batch_waits_only_so_long_and_leaves_a_server_for_its_check() {
    let ollie = machine().env("OLLIE_JOB_WAIT", "1").up();
    let check = "until curl -s --noproxy '*' localhost:8123; do sleep 0.05; done";
    let task = json!({"id": "t", "cwd": ollie.project, "prompt": "serve", "check": check});
    let ollie = ollie.file("tasks.jsonl", task.to_string());
    ollie.model.script([shell("python3 -m http.server 8123"), say("it serves")]);
    let said = ollie.sh("ollie batch ~/tasks.jsonl --out ~/out 2>&1; cat ~/out/results.jsonl");
    has(&said, "t: killing proc/1 (python3 -m http.server 8123)");
    has(&said, r#""outcome":"passed""#);
}

#[test]
fn steering_cancels_the_calls_that_have_not_started() {
    let ollie = with_session(Ollie::new().file("project/docs/a", "a"), "");
    let first = json!({"command": "touch began; until test -e go; do sleep 0.01; done; echo ran"});
    ollie
        .model
        .script([calls([("shell", first), ("shell", json!({"command": "rm -rf docs"}))]), say("kept")]);
    ollie.sh("echo tidy > $S/prompt");
    ollie.until("test -e began");
    ollie.sh("echo 'wait, do not delete docs' > $S/prompt");
    ollie.until("grep '\"queued\":1' $S/status");
    assert_eq!(ollie.sh("touch go; cat $S/reply docs/a"), "kept\na");
    has(
        &ollie.sh("cat $S/chat"),
        "ran\n-> shell({\"command\":\"rm -rf docs\"})\nnot run: a new message came first",
    );
}

#[test]
fn a_detached_child_with_its_own_model_wakes_its_parent_whose_turn_merges_its_work() {
    let ollie = with_session(machine(), "");
    let gate = Gate::new();
    let held = gate.clone();
    ollie.model.models(["big", "little"]).respond(move |request| {
        match (request.model.as_str(), request.last_text()) {
            ("little", text) if text.ends_with("write it") => {
                hold(&held).then(shell("echo child > made; echo ok"))
            }
            ("little", _) => say("it is written"),
            (_, "go") => call("subagent", json!({"prompt": "write it", "detach": true, "model": "little"})),
            (_, text) if text.starts_with("[from proc/1]") && text.ends_with("it is written") => say("woken"),
            _ => say("waiting"),
        }
    });
    ollie.sh("echo big > $S/model");
    assert_eq!(ollie.turn("s", "go"), "waiting");
    ollie.fails("echo undo > $S/ctl");
    gate.release();
    assert_eq!(ollie.sh("cat $S/done made"), "woken\nchild\n");
    assert_eq!(ollie.sh("echo undo > $S/ctl; ls; grep -c '^:: the work of .* is merged' $S/chat"), "1\n");
}

#[test]
fn one_signal_ends_a_run_that_waits_and_its_job() {
    let ollie = machine().up();
    ollie.model.script([shell(SLOW), say("waiting")]);
    let run = ollie.spawn("exec ollie run go </dev/null 2> ~/notes");
    ollie.until("grep 'waiting for work' ~/notes");
    run.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(run.wait().code, 143);
    has(&ollie.sh("cat ~/notes"), "killing proc/1");
}
