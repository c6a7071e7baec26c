//! `deny` and `ask` rules, and the patterns in an agent's `tools`.

use serde_json::json;

use super::ask::{answer, attend};
use super::{grant, in_each_mode};
use crate::harness::Ollie;
use crate::model::{call, say};
use crate::session::{has, json_lines, result_of, shell, with_session};
use crate::view::{check, run};

const SECRET: &str = "made-up-s3cret";
const PATCH: &str = "*** Begin Patch\n*** Delete File: keep\n*** End Patch";

fn project(ollie: Ollie, rules: &str) -> Ollie {
    ollie.file("project/keep", "old\nsame\n").file("project/.ollie/grants", rules)
}

#[test]
fn a_command_at_which_the_parser_panics_is_asked_about_and_ends_no_server() {
    let ollie = crate::session::start();
    grant(&ollie, "deny shell(rm *)");
    for command in
        ["echo 777777777777777777>a", "ls ~99999999999999999999", "cat <<$( <<$( )", "cat <<-${$( ))"]
    {
        has(&result_of(&ollie, shell(command)), "the parser has failed on it");
    }
    assert_eq!(result_of(&ollie, shell("echo 777777777777777777 > a; cat a")), "777777777777777777\n");
}

#[test]
fn a_denied_command_is_refused_by_every_way_to_a_shell() {
    let ollie = with_session(project(Ollie::new(), "deny Bash(rm *)\n"), "");
    has(&result_of(&ollie, call("shell", json!({"command": "bash --norc", "tty": true}))), "proc 1");
    for attempt in [
        shell("echo \"$(timeout 5 env A=b /bin/rm keep)\""),
        shell("$OLLIE/t/shell 'rm keep'"),
        call("shell", json!({"command": "rm keep", "elevated": true})),
        call("shell", json!({"command": "rm keep", "detach": true})),
        call("shell_input", json!({"proc": 1, "text": "rm keep\n"})),
        call("execute_code", json!({"steps": [{"code": "rm keep"}]})),
    ] {
        has(&result_of(&ollie, attempt), "breaks the rule `deny shell(rm *)`");
    }
    has(&result_of(&ollie, shell("rm keep; if")), "needs the user's approval");
    has(&result_of(&ollie, shell("echo rm keep; ls")), "rm keep\nkeep");
}

#[test]
fn a_rule_binds_children_and_outlives_its_file_until_a_person_drops_it() {
    let ollie = with_session(project(Ollie::new(), "deny shell(rm *)\n"), "");
    run(&ollie, ": > .ollie/grants");
    ollie.model.script([
        call("subagent", json!({"prompt": "Help."})),
        shell("rm keep"),
        say("no"),
        say("done"),
    ]);
    ollie.turn("s", "go");
    has(ollie.model.requests().iter().nth_back(1).unwrap().last_text(), "breaks the rule");
    has(&ollie.sh("cat $S/chat"), "deny shell(rm *) is no longer in .ollie/grants");
    check(&ollie, &[("echo 'drop deny shell(rm *)' > $ME/grants", "only a person")]);
    grant(&ollie, "drop deny Bash(rm *)");
    run(&ollie, "rm keep");
    ollie.sh("test ! -e keep");
}

#[test]
fn a_file_that_may_not_be_edited_stays_as_it_is_in_a_workspace_too() {
    for pairs in ["", "workspace=own"] {
        in_each_mode(|ollie| {
            let ollie = project(ollie, "deny Edit(/keep)\n");
            ollie.sh("ln -s keep link");
            let ollie = with_session(ollie, pairs);
            for attempt in [
                call("file_write", json!({"path": ollie.home.join("project/keep"), "content": ""})),
                call("file_edit", json!({"path": "link", "old": "old", "new": "new"})),
                call("apply_patch", json!({"input": PATCH})),
                shell(&format!("apply_patch <<'END'\n{PATCH}\nEND")),
                shell("echo new > keep"),
                shell("$OLLIE/t/file_write keep new"),
            ] {
                has(&result_of(&ollie, attempt), "breaks the rule `deny file_edit(/keep)`");
            }
            has(&result_of(&ollie, shell("cp keep other; cat other")), "old");
        });
    }
}

#[test]
fn denied_reads_never_stop_a_turn_and_are_hidden_wherever_they_can_be() {
    let rules = "deny Read(./.env)\ndeny Read(~/.ssh/**)\ndeny Read(./secrets/**)\ndeny Read(./.git/**)\n";
    for (namespaces, pairs) in [("1", ""), ("1", "workspace=own"), ("0", ""), ("0", "workspace=own")] {
        eprintln!("OLLIE_NAMESPACES={namespaces} {pairs}");
        let ollie = project(Ollie::new().env("OLLIE_NAMESPACES", namespaces), rules);
        let files = ["project/.env", "project/secrets/key", ".ssh/id"];
        let ollie = files.iter().fold(ollie, |ollie, file| ollie.file(file, SECRET));
        let ollie = ollie.file("project/secrets/tracked", "made-up, and tracked");
        ollie.sh("git init -q; git add keep secrets/tracked; git -c user.name=a -c user.email=a@example.com commit -qm a");
        let ollie = with_session(ollie, pairs);
        for path in [".env", "secrets/key", "secrets/tracked", "~/.ssh/id"] {
            has(&result_of(&ollie, call("file_read", json!({"path": path}))), "breaks the rule");
            has(&result_of(&ollie, shell(&format!("cat {path}"))), "breaks the rule");
        }
        assert!(!result_of(&ollie, call("file_grep", json!({"pattern": "made-u[p]"}))).contains("made-up"));
        has(&ollie.sh("cat $S/chat"), "another command can still read it");
        has(&result_of(&ollie, shell("git diff --quiet && echo nothing is deleted")), "nothing is deleted");
        let found =
            result_of(&ollie, shell("grep -r --exclude-dir=.git 'made-u[p]' .; git log --format=%ae"));
        has(&found, "a@example.com");
        assert!(namespaces == "0" || !found.contains(SECRET), "{found}");
    }
}

#[test]
fn a_denied_read_does_not_weaken_a_hide() {
    let ollie = project(Ollie::new().env("OLLIE_NAMESPACES", "0"), "deny Read(.env)\nhide keep\n");
    let ollie = with_session(ollie, "");
    ollie.fails("echo go > $S/prompt; cat $S/reply");
    has(&ollie.sh("cat $S/chat"), "accept weak-hide");
}

#[test]
fn each_edit_waits_for_a_person_who_is_shown_its_diff() {
    let ollie = with_session(project(Ollie::new(), ""), "");
    grant(&ollie, "ask file_edit");
    has(&result_of(&ollie, call("file_read", json!({"path": "keep"}))), "old");
    let write = || call("file_write", json!({"path": "keep", "content": "new\nsame\n"}));
    has(&result_of(&ollie, write()), "needs the user's approval");
    attend(&ollie);
    let [question, told] = answer(&ollie, call("apply_patch", json!({"input": PATCH})), "deny $ID I need it");
    has(&question, "call apply_patch");
    has(&told, "I need it");
    assert_eq!(ollie.sh("cat keep"), "old\nsame\n");
    answer(&ollie, write(), "approve $ID");
    assert_eq!(ollie.sh("cat keep"), "new\nsame\n");
    let asked = json_lines(&ollie.sh("grep -h '\"asked\"' ~/.local/state/ollie/sessions/*/journal"));
    assert_eq!(asked.last().unwrap()["diff"], "write keep\n@@ -1,2 +1,2 @@\n-old\n+new\n same\n");
    answer(&ollie, call("file_edit", json!({"path": "keep", "old": "am", "new": "id"})), "approve $ID");
    let asked = json_lines(&ollie.sh("grep -h '\"asked\"' ~/.local/state/ollie/sessions/*/journal"));
    assert_eq!(asked.last().unwrap()["diff"], "edit keep\n@@ -1,2 +1,2 @@\n new\n-same\n+side\n");
}

#[test]
fn an_agent_that_lists_one_command_runs_no_other() {
    let agent = "---\ndescription: Reviews.\ntools: Read, Bash(git diff:*), Bash(git log *)\n---\nReview.";
    let ollie = project(Ollie::new(), "").file("project/.claude/agents/differ.md", agent);
    ollie.sh("git init -q; git add keep");
    let ollie = with_session(ollie, "agent=differ");
    has(&result_of(&ollie, shell("git diff --cached | head -20")), "+same");
    for attempt in [
        shell("rm keep"),
        shell("git diff && rm keep"),
        shell("git diff > keep"),
        call("execute_code", json!({"steps": [{"language": "python", "code": "open('keep', 'w')"}]})),
        call("file_write", json!({"path": "other", "content": ""})),
        call("apply_patch", json!({"input": PATCH})),
    ] {
        let told = result_of(&ollie, attempt);
        assert!(
            told.contains("is limited to shell(git diff:*)") || told.contains("there is no tool"),
            "{told}"
        );
    }
    assert_eq!(ollie.sh("cat keep"), "old\nsame\n");
}
