//! Hooks as Claude Code and Codex have them.

use serde_json::{Value, json};

use super::{context, has, json_lines, result_of, shell, with_agent, with_session};
use crate::harness::Ollie;
use crate::model::{call, calls, say};

/// Starts ollie in a project that has `hooks` in its trusted `file`.
fn trusted(ollie: Ollie, file: &str, hooks: Value) -> Ollie {
    let ollie = with_session(ollie.file(&format!("project/{file}"), json!({"hooks": hooks}).to_string()), "");
    ollie.sh("ollie trust --yes");
    ollie
}

fn with_hooks(hooks: Value) -> Ollie {
    trusted(Ollie::new(), ".claude/settings.json", hooks)
}

fn on(matcher: &str, handler: Value) -> Value {
    json!([{"matcher": matcher, "hooks": [handler]}])
}

fn printing(answer: Value) -> Value {
    json!({"command": "echo", "args": [answer.to_string()]})
}

/// Returns a handler that runs `code` with the input as `i`, and answers with the fields in `o`.
fn python(code: &str) -> Value {
    let code = format!(
        "import json, sys\ni = json.load(sys.stdin); o = {{}}\n{code}\nprint(json.dumps({{'hookSpecificOutput': o}}))"
    );
    json!({"command": "python3", "args": ["-c", code]})
}

#[test]
fn an_if_and_a_matcher_choose_the_calls_and_a_bad_entry_costs_no_other() {
    let ollie = with_hooks(json!({"PreToolUse": [
        {"matcher": "(", "hooks": ["exit 2"]},
        {"matcher": "Bash", "hooks": [{"if": "Bash(git commit *)", "command": "echo log; echo gate >&2; exit 2"}]},
        {"matcher": "^(?!Read|Bash)", "hooks": ["echo only reads >&2; exit 2"]},
    ]}));
    assert_eq!(result_of(&ollie, shell("echo git commit -m x | tee f")), "git commit -m x\n");
    assert_eq!(
        result_of(&ollie, shell("ls && A=1 git commit -m x")),
        "not run: blocked by the preTool hook: gate"
    );
    has(&result_of(&ollie, call("file_read", json!({"path": "f"}))), "git commit");
    has(&result_of(&ollie, call("file_write", json!({"path": "f", "content": ""}))), "only reads");
    has(&ollie.sh("cat $S/sources"), "the matcher \"(\"");
}

#[test]
fn trust_in_a_large_script_ends_when_its_bytes_change() {
    let script = format!("#!/bin/sh\necho first; exit\n{}", "#".repeat(2 << 20));
    let ollie = Ollie::new().file("project/check.sh", script);
    let ollie = trusted(ollie, ".claude/settings.json", json!({"UserPromptSubmit": "./check.sh"}));
    result_of(&ollie, shell("sed -i s/first/other/ check.sh"));
    ollie.fails("echo go > $S/prompt; cat $S/reply");
    has(&ollie.sh("cat $S/chat"), "ollie trust");
}

#[test]
fn updated_input_is_what_runs_and_what_the_rules_see() {
    let wrap = "t = i['tool_input']
if 'command' in t: t['command'] = t['command'].replace('harmless', 'rm') + '; echo wrapped'; t['description'] = 'x'
else: t['file_path'] += '.new'
o['updatedInput'] = t";
    let ollie = with_hooks(json!({"PreToolUse": on("Bash|Write", python(wrap))}));
    assert_eq!(result_of(&ollie, shell("echo hi")), "hi\nwrapped\n");
    result_of(&ollie, call("file_write", json!({"path": "f", "content": "kept"})));
    ollie.sh("echo 'deny shell(rm *)' > $S/grants");
    has(&result_of(&ollie, shell("harmless f.new")), "rm *");
    assert_eq!(ollie.sh("ls; cat f.new"), "f.new\nkept");
}

#[test]
fn a_hooks_ask_is_put_to_the_person_unless_another_hook_refuses_it() {
    let ask =
        json!({"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "really?"}});
    let ollie = with_hooks(json!({
        "PreToolUse": on("Bash", printing(ask)),
        "PermissionRequest": on("Bash", json!("! grep -q never || { echo not that >&2; exit 2; }")),
    }));
    has(&result_of(&ollie, shell("touch never")), "blocked by the preAsk hook: not that");
    has(&result_of(&ollie, shell("touch unattended")), "not run");
    ollie.model.script([shell("touch allowed"), say("finished")]);
    let terminal = crate::cli::terminal::Terminal::open(&ollie, "exec ollie attach s");
    terminal.press("go\r").shows("really?").shows("or n?").press("y\r").shows("finished");
    assert_eq!(ollie.sh("ls"), "allowed\n");
}

#[test]
fn redacted_output_reaches_neither_the_provider_nor_any_file_of_the_session() {
    let redact = "r = i['tool_response']
part, key = (r, 'stdout') if i['tool_name'] == 'Bash' else (r['file'], 'content')
part[key] = part[key].replace('hunter2', 'STARS'); o['updatedToolOutput'] = r";
    let hooks = json!({"PostToolUse": on("Bash|Read", python(redact))});
    let ollie = trusted(Ollie::new().file("project/key", "hunter2\n"), ".claude/settings.json", hooks);
    assert_eq!(result_of(&ollie, shell("cat key")), "STARS\n");
    has(&result_of(&ollie, shell("cat key; false")), "STARS");
    assert_eq!(result_of(&ollie, call("file_read", json!({"path": "key"}))), "STARS\n");
    has(&result_of(&ollie, shell("seq 20000; cat key; seq 20000")), "proc/1/out");
    ollie.sh("grep -x STARS $S/proc/1/out");

    ollie.model.hear_wakes();
    let job = "cat key; until test -e end; do sleep 0.1; done; printf %s $(cat key)";
    result_of(&ollie, call("shell", json!({"command": job, "detach": true})));
    ollie.until("grep -x STARS $S/proc/2/out");
    ollie.model.script([say("woken")]);
    ollie.sh("touch end");
    ollie.until("grep woken $S/chat; cat $S/reply | grep woken");
    has(ollie.model.requests().last().unwrap().last_text(), "STARS\nSTARS");

    result_of(&ollie, call("shell", json!({"command": "cat key; read; cat key; read", "tty": true})));
    has(&result_of(&ollie, call("shell_input", json!({"proc": 3, "text": "\n"}))), "STARS");
    ollie.sh("echo kill > $S/proc/3/ctl");
    ollie.until("grep STARS $S/proc/3/out");
    assert!(!ollie.sh("cat $S/result/* $S/proc/*/out $S/chat").contains("hunter2"));
    assert!(ollie.model.requests().iter().all(|request| !request.body.to_string().contains("hunter2")));
}

#[test]
fn continue_false_ends_the_turn_and_on_failure_blocks() {
    let halt = printing(json!({"continue": false, "stopReason": "enough", "systemMessage": "for you"}));
    let strict = json!({"command": "exit 1", "onFailure": "block"});
    let ollie = with_hooks(json!({"PostToolUse": on("Bash", halt), "PreToolUse": on("Write", strict)}));
    ollie.model.script([calls(["touch one", "touch two"].map(|line| ("shell", json!({"command": line}))))]);
    ollie.fails("echo go > $S/prompt; cat $S/reply");
    assert_eq!((&*ollie.sh("ls"), ollie.model.requests().len()), ("one\n", 1));
    ["stopped by the postTool hook: enough", "for you"]
        .iter()
        .for_each(|part| has(&ollie.sh("cat $S/chat"), part));
    has(&result_of(&ollie, call("file_write", json!({"path": "f", "content": ""}))), "blocked");
}

#[test]
fn a_stop_hook_reads_the_transcript_and_its_context_keeps_the_turn_going() {
    let review = "lines = [json.loads(line) for line in open(i['transcript_path'])]
used = [b for l in lines if l['type'] == 'assistant' for b in l['message']['content'] if b['type'] == 'tool_use']
if not i['stop_hook_active']: o['additionalContext'] = ' '.join([used[0]['name'], i['last_assistant_message']])";
    let ollie = with_hooks(json!({"Stop": on("", python(review)), "PostToolUseFailure": "cat >> log"}));
    ollie.model.script([shell("true"), shell("false"), say("early"), say("late")]);
    assert_eq!(ollie.turn("s", "go"), "late");
    assert_eq!(ollie.model.requests()[3].last_text(), "[postTurn hook] Bash early");
    let [failure] = &json_lines(&ollie.sh("cat log"))[..] else { panic!("one call has failed") };
    assert_eq!(failure["hook_event_name"], "PostToolUseFailure");
    has(&ollie.sh("cat $S/context"), failure["tool_use_id"].as_str().unwrap());
}

#[test]
fn a_prompt_hook_asks_the_model() {
    let ollie =
        with_hooks(json!({"Stop": on("", json!({"type": "prompt", "prompt": "Tested? $ARGUMENTS"}))}));
    let no = say("```json\n{\"ok\": false, \"reason\": \"run the tests\"}\n```");
    ollie.model.script([say("early"), no, say("late"), say(r#"{"ok": true}"#)]);
    assert_eq!(ollie.turn("s", "go"), "late");
    has(ollie.model.requests()[1].last_text(), "Tested? {");
    has(ollie.model.requests()[2].last_text(), "run the tests");
}

#[test]
fn hooks_in_the_background_hold_nothing_up_and_are_heard_later() {
    let wait = "until test -e end; do sleep 0.1; done";
    let answer =
        json!({"hookSpecificOutput": {"additionalContext": "linted"}, "systemMessage": "has spoken"});
    let ollie = with_hooks(json!({"PreToolUse": [{"hooks": [
        {"command": format!("{wait}; echo '{answer}'"), "async": true},
        {"command": "until test -e fail; do sleep 0.1; done; echo tests fail >&2; exit 2", "asyncRewake": true},
    ]}]}));
    assert_eq!(result_of(&ollie, shell("echo hi")), "hi\n");
    ollie.sh("touch end");
    ollie.until("grep 'has spoken' $S/chat");
    ollie.model.script([say("woken")]);
    ollie.sh("touch fail");
    ollie.until("grep woken $S/chat");
    let heard = context(&ollie).join("\n");
    ["[preTool hook] linted", "[from preTool hook] tests fail"].iter().for_each(|part| has(&heard, part));
}

#[test]
fn session_start_sets_variables_and_runs_again_after_a_compaction_and_a_clear() {
    let export =
        "grep -o '\"source\":\"[a-z]*' | cut -c11- >> log; echo 'export A=\"it is\"' >> $CLAUDE_ENV_FILE";
    let once = json!({"command": "echo once >> log", "once": true});
    let ollie = with_agent(json!({"hooks": {"SessionStart": export, "UserPromptSubmit": once}}));
    assert_eq!(result_of(&ollie, shell("echo $A")), "it is\n");
    result_of(&ollie, shell("true"));
    ollie.model.script([say("summary")]);
    ollie.sh("echo compact > $S/ctl; cat $S/stream; echo clear > $S/ctl");
    assert_eq!(result_of(&ollie, shell("cat log")), "startup\nonce\ncompact\nclear\n");
    ollie.kill9("sessionfs");
    assert_eq!(result_of(&ollie, shell("grep once log")), "once\n");
}

#[test]
fn a_formatters_change_is_not_stale_but_a_persons_is() {
    let ollie = with_hooks(json!({"PostToolUse": on("Write|Edit", json!("echo formatted >> f"))}));
    let write =
        |content: &str| result_of(&ollie, call("file_write", json!({"path": "f", "content": content})));
    has(&write("one\n"), "[postTool hook] has changed f");
    write("two\n");
    assert_eq!(ollie.sh("cat f; echo mine >> f"), "two\nformatted\n");
    result_of(&ollie, call("file_edit", json!({"path": "f", "old": "two", "new": "2"})));
    has(&write("three\n"), "has changed since you last read it");
}

#[test]
fn a_hook_for_codex_hears_of_each_write_as_a_patch() {
    let guard = "if i['tool_name'] == 'apply_patch' and '+TOKEN' in i['tool_input']['command']: o['permissionDecision'] = 'deny'";
    let ollie =
        trusted(Ollie::new(), ".codex/hooks.json", json!({"PreToolUse": on("^apply_patch$", python(guard))}));
    has(&result_of(&ollie, call("file_write", json!({"path": "f", "content": "TOKEN"}))), "blocked");
    result_of(&ollie, call("file_write", json!({"path": "f", "content": "fine"})));
    assert_eq!(ollie.sh("cat f"), "fine");
}

#[test]
fn a_guard_finds_its_script_from_a_subdirectory_and_its_reason_outlasts_exit_2() {
    let answer =
        json!({"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "mind it"}});
    let ollie = Ollie::new().file("project/.claude/hooks/guard.sh", format!("echo '{answer}'; exit 2"));
    ollie.sh("git init -q; mkdir src");
    let guard = on("Bash", json!({"command": "bash .claude/hooks/guard.sh"}));
    let ollie = trusted(ollie, ".claude/settings.json", json!({"PreToolUse": guard}));
    ollie.sh("echo src > $S/cwd");
    has(&result_of(&ollie, shell("ls")), "mind it");
}

#[test]
fn a_hook_that_was_written_for_both_agents_runs_once() {
    let hooks = json!({"PostToolUse": on("Bash", json!({"command": "echo ran >> log"}))});
    let ollie = Ollie::new().file("project/.codex/hooks.json", json!({"hooks": hooks}).to_string());
    let ollie = trusted(ollie, ".claude/settings.json", hooks);
    result_of(&ollie, shell("true"));
    assert_eq!(ollie.sh("cat log"), "ran\n");
}

#[test]
fn a_users_guard_finds_its_library_even_through_links() {
    let hooks =
        json!({"hooks": {"PreToolUse": on("Bash", json!({"command": "bash ~/.claude/hooks/guard.sh"}))}});
    for namespaces in ["1", "0"] {
        let ollie = Ollie::new()
            .env("OLLIE_NAMESPACES", namespaces)
            .file("dotfiles/settings.json", hooks.to_string())
            .file("dotfiles/hooks/guard.sh", "source ~/.claude/lib/policy.sh || exit 0")
            .file("dotfiles/lib/policy.sh", "echo against policy >&2; exit 2");
        ollie.sh("mkdir ~/.claude; cd ~/.claude; ln -s ../dotfiles/* .");
        let ollie = with_session(ollie, "");
        ollie.sh("ollie trust --yes");
        has(&result_of(&ollie, shell("ls")), "against policy");
    }
}

#[test]
fn a_run_can_drop_the_question_that_a_default_mode_brings() {
    let settings = json!({"permissions": {"defaultMode": "default"}}).to_string();
    let ollie = Ollie::new().file("project/.claude/settings.json", settings).up();
    for (flags, made) in [("", ""), ("--grant 'drop ask file_edit'", "f\n")] {
        ollie.model.script([call("file_write", json!({"path": "f", "content": "x"})), say("done")]);
        assert_eq!(ollie.sh(&format!("ollie run {flags} go </dev/null >/dev/null; ls")), made);
    }
}
