//! The hooks of agent files.

use serde_json::json;

use super::{context, has, json_lines, result_of, shell, with_agent};
use crate::model::{say, status};

#[test]
fn each_hook_runs_at_its_point_with_json_on_stdin() {
    let all = [
        "agentSpawn",
        "preTurn",
        "preTool",
        "postTool",
        "postTurn",
        "preTurn",
        "turnError",
        "preCompact",
        "postCompact",
    ];
    let hooks: serde_json::Map<_, _> =
        all.iter().map(|hook| (hook.to_string(), json!("cat >> log"))).collect();
    let ollie = with_agent(json!({"hooks": hooks}));
    ollie.model.script([shell("echo hi"), say("done"), status(400, "no good"), say("summary")]);
    ollie.turn("s", "first");
    ollie.fails("echo second > $S/prompt; cat $S/reply");
    ollie.sh("echo compact > $S/ctl; cat $S/stream");
    let log = json_lines(&ollie.sh("cat log"));
    assert_eq!(log.iter().map(|it| it["hook"].as_str().unwrap()).collect::<Vec<_>>(), all);
    assert_eq!(
        [&log[1]["prompt"], &log[2]["arguments"]["command"], &log[3]["output"]],
        ["first", "echo hi", "hi\n"]
    );
    assert_eq!([&log[4]["reply"], &log[8]["summary"], &log[8]["session"]], ["done", "summary", "s"]);
    has(log[6]["error"].as_str().unwrap(), "no good");
}

#[test]
fn output_joins_the_context_and_a_failure_is_only_noted() {
    let ollie = with_agent(
        json!({"hooks": {"preTurn": ["echo one", "cat ~/.config/ollie/agents/mine.json", "echo two"], "postTool": "echo linted"}}),
    );
    assert_eq!(result_of(&ollie, shell("echo hi")), "hi\n[postTool hook] linted");
    assert_eq!(context(&ollie)[1], "user: [preTurn hook] one\ntwo");
    has(&ollie.sh("cat $S/chat"), ":: the preTurn hook failed (exit 1) cat: ");
}

#[test]
fn exit_2_keeps_a_prompt_from_the_model_and_a_call_from_running() {
    let guard = |word| format!("if grep -q {word}; then echo no {word} >&2; exit 2; fi");
    let ollie = with_agent(json!({"hooks": {"preTurn": guard("secret"), "preTool": guard("touch")}}));
    ollie.fails("echo my secret > $S/prompt; cat $S/reply");
    assert_eq!(result_of(&ollie, shell("touch made")), "not run: blocked by the preTool hook: no touch");
    assert_eq!(result_of(&ollie, shell("ls; echo ran")), "ran\n");
    assert!(ollie.model.requests().iter().all(|request| !request.body.to_string().contains("secret")));
}

#[test]
fn exit_2_after_a_turn_sends_the_model_back_a_few_times() {
    let ollie =
        with_agent(json!({"hooks": {"postTurn": "test -e tested || { echo run the tests; exit 2; }"}}));
    ollie.model.script([say("lazy"), shell("touch tested"), say("done")]);
    assert_eq!(ollie.turn("s", "work"), "done");
    has(ollie.model.requests()[1].last_text(), "run the tests");
    ollie.model.respond(|_| say("lazy"));
    ollie.fails("rm tested; echo again > $S/prompt; cat $S/reply");
    assert_eq!(ollie.model.requests().len(), 3 + 6);
}

#[test]
fn a_prompt_that_its_hook_has_not_passed_is_neither_sent_nor_counted() {
    let hook = "case $(cat) in *slow*) touch began; sleep 600;; *xxxx*) exit 2;; esac";
    let ollie = with_agent(json!({"hooks": {"preTurn": hook}}));
    ollie.sh("echo slow secret > $S/prompt");
    ollie.until("test -e began");
    ollie.sh("echo stop > $S/ctl");
    ollie.fails("head -c 100K /dev/zero | tr '\\0' x > $S/prompt; cat $S/reply");
    assert!(ollie.sh("cat $S/ctxsz").starts_with("0 / "));
    ollie.model.script([say("fine")]);
    ollie.turn("s", "harmless");
    assert_eq!(context(&ollie), ["user: harmless", "assistant: fine"]);
    assert!(!ollie.model.requests()[0].body.to_string().contains("secret"));
}

#[test]
fn a_spawn_hook_that_refuses_refuses_each_prompt() {
    let ollie = with_agent(json!({"hooks": {"agentSpawn": "test -e allowed || exit 2"}}));
    for _ in 0..2 {
        ollie.fails("echo hi > $S/prompt; cat $S/reply");
    }
    assert_eq!(ollie.model.requests().len(), 0);
    ollie.model.script([say("fine")]);
    assert_eq!(ollie.sh("touch allowed; echo hi > $S/prompt; cat $S/reply"), "fine\n");
}
