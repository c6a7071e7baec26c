//! A rule that narrows a session holds from its first moment until a person lifts it.

use serde_json::json;

use crate::grants::grant;
use crate::harness::{Ollie, quote};
use crate::model::{call, say};
use crate::session::{has, result_of, shell, with_session};
use crate::view::{check, run};

const SECRET: &str = "made-up-s3cret";
const RENEW: &str = "rm -r $S; echo name=s cwd=$PWD > $OLLIE/session/new";

fn project(grants: &str) -> Ollie {
    Ollie::new().file("project/.env", SECRET).file("project/.ollie/grants", grants)
}

#[track_caller]
fn is_readable(ollie: &Ollie, path: &str) -> bool {
    run(ollie, &format!("cat {}", quote(path))).contains(SECRET)
}

/// Returns the chat after a turn that must fail without a request to the model.
#[track_caller]
fn refused_turn(ollie: &Ollie) -> String {
    let requests = ollie.model.requests().len();
    ollie.fails("echo go > $S/prompt; cat $S/reply");
    assert_eq!(ollie.model.requests().len(), requests);
    ollie.sh("cat $S/chat")
}

#[test]
fn a_rule_outlives_its_file_in_later_sessions_too_until_a_person_drops_it() {
    let removals = [
        ": > .ollie/grants",
        "rm -r .ollie",
        "echo 'hide other' > .ollie/grants",
        "rm .ollie/grants; git init -q",
    ];
    for removal in removals {
        let ollie = with_session(project("hide .env\n"), "");
        run(&ollie, removal);
        assert!(!is_readable(&ollie, ".env"), "{removal}");
        has(&ollie.sh("cat $S/chat"), "hide .env is no longer in .ollie/grants");
        check(&ollie, &[("echo drop hide .env > $ME/grants", "only a person")]);
        ollie.kill9("sessionfs");
        ollie.sh(RENEW);
        assert!(!is_readable(&ollie, ".env"), "{removal}");
        grant(&ollie, "drop hide .env");
        assert!(is_readable(&ollie, ".env"), "{removal}");
        ollie.sh(RENEW);
        assert!(is_readable(&ollie, ".env"), "{removal}");
    }
}

#[test]
fn a_rule_that_is_dropped_while_its_file_has_it_is_lifted_for_that_session_alone() {
    let ollie = with_session(project("hide .env\n"), "");
    grant(&ollie, "drop hide .env");
    assert!(is_readable(&ollie, ".env"));
    ollie.sh(RENEW);
    assert!(!is_readable(&ollie, ".env"));
}

#[test]
fn a_new_repository_below_the_top_sheds_no_rule() {
    let ollie = project("hide .env\n").file("project/sub/.env", SECRET);
    ollie.sh("git init -q");
    let ollie = with_session(ollie, "cwd=~/project/sub");
    run(&ollie, "git init -q");
    ollie.sh(&format!("cd sub; {RENEW}"));
    assert!(!is_readable(&ollie, ".env"));
    assert!(!ollie.sh("cat $S/chat").contains("no longer"));
}

#[test]
fn a_rule_that_was_seen_holds_from_above_in_a_nested_repository_and_in_a_linked_work_tree() {
    let ollie = project("hide .env\n")
        .file("project/pkg/.ollie/grants", "hide key\n")
        .file("project/pkg/a/key", SECRET)
        .file("project/key", SECRET);
    ollie.sh("git init -q; git -c user.name=t -c user.email=t@t commit -qm first --allow-empty");
    let ollie = with_session(ollie, "cwd=~/project/pkg");
    ollie.sh(RENEW);
    assert!(!is_readable(&ollie, "pkg/a/key") && is_readable(&ollie, "key"));
    for making in ["git init -q nested; cd nested", "git worktree add -q ../linked; cd ../linked"] {
        ollie.sh(&format!("{making}; cp ~/project/.env .; {RENEW}"));
        assert!(!is_readable(&ollie, ".env"), "{making}");
    }
}

#[test]
fn a_hidden_file_is_not_attached_by_any_name() {
    let ollie =
        project("hide .env\nhide keys/\n").file("project/keys/a", SECRET).file("project/plain", "plain").up();
    ollie.sh("ln -s project ~/link; ln -s .env alias");
    for flags in ["--attach .env", "--attach ~/link/keys/a", "--attach alias", "-w --attach keys/a"] {
        has(&ollie.fails(&format!("ollie run {flags} go </dev/null")), "it is hidden");
    }
    ollie.model.script([say("done")]);
    ollie.sh("ollie run --attach plain go </dev/null");
}

#[test]
fn a_projects_readonly_agent_stays_so_until_a_person_agrees() {
    let agent = "---\ndescription: Reviews.\npermissionMode: plan\n---\nReview.\n";
    let ollie = with_session(project("").file("project/.claude/agents/rev.md", agent), "");
    run(&ollie, "sed -i /permissionMode/d .claude/agents/rev.md");
    let profile = || ollie.sh(&format!("{RENEW}; echo rev > $S/agent; grep ^sandbox $S/cfg"));
    assert_eq!(profile(), "sandbox=readonly\n");
    has(&ollie.sh("ollie trust --revoke; ollie trust --yes"), "no longer has the profile readonly");
    assert_eq!(profile(), "sandbox=default\n");
}

#[test]
fn a_file_that_does_not_load_is_named_where_a_person_looks_for_it() {
    let ollie = project("")
        .file("project/.claude/agents/rev.md", "---\ndescription: Reviews.\ndisallowedTools: Bsah\n---\n")
        .file("project/.claude/settings.json", r#"{"hook": {"PreToolUse": []}}"#)
        .up();
    has(&ollie.fails("ollie run -a rev go </dev/null"), "did you mean Bash");
    has(&ollie.sh("ollie trust --yes"), "did you mean hooks");
    ollie.sh("echo hid x > .ollie/grants");
    has(&ollie.fails("ollie trust --yes"), "line 1");
    has(&ollie.spawn("ollie doctor").wait().stdout, "rules cannot be read");
}

#[test]
fn a_rule_holds_before_the_first_turn() {
    let attempts = [
        "echo .env > $S/mention || true; grep -r . $S/in || true",
        "exec 3<> $S/shell; echo cat .env >&3; cat <&3",
        "echo workspace=own > $S/cfg; grep -r . ~/.local/share/ollie/work",
        "echo name=w cwd=$PWD workspace=own > $OLLIE/session/new; grep -r . ~/.local/share/ollie/work",
        "echo fork f workspace=own > $S/ctl; grep -r . ~/.local/share/ollie/work",
    ];
    for attempt in attempts {
        let ollie = with_session(project("hide .env\n"), "");
        let seen = ollie.sh(attempt);
        assert!(!seen.contains(SECRET), "{attempt}: {seen}");
        // Without the rule, the same gets the secret.
        has(&with_session(project(""), "").sh(attempt), SECRET);
    }
}

#[test]
fn a_stale_line_is_named_and_the_others_hold() {
    let ollie = project("read /nonexistent/x\nhide .env\nport none\nread ~/notes\n").file("notes", "noted\n");
    let ollie = with_session(ollie, "");
    assert!(!is_readable(&ollie, ".env"));
    ollie.sh("ollie trust --yes");
    assert!(!is_readable(&ollie, ".env"));
    assert_eq!(run(&ollie, "cat ~/notes"), "noted\n");
    let chat = ollie.sh("cat $S/chat");
    ["line 1: ", "/nonexistent/x", "line 3: "].iter().for_each(|part| has(&chat, part));
}

#[test]
fn no_turn_starts_while_the_rules_cannot_be_read() {
    let faults = [
        ("mkdir .ollie/commands; cd .ollie/commands; seq -f %g.md 10001 | xargs touch", "over 10000 files"),
        ("chmod 0 .ollie/grants", ".ollie/grants"),
        ("ln -sf missing .ollie/grants", "leads nowhere"),
        ("mv .ollie away; ln -s missing .ollie", "leads nowhere"),
        ("truncate -s 2M .ollie/grants", ".ollie/grants"),
        ("echo 'hdie key' >> .ollie/grants", "line 2"),
        ("echo 'hide $cwb/key' >> .ollie/grants", "no other variable"),
        ("echo 'hide ~/diary' >> .ollie/grants", "for files inside"),
    ];
    let ollie = with_session(project("hide .env\n"), "");
    for (fault, cause) in faults {
        ollie.sh(&format!("echo clear > $S/ctl; {fault}"));
        let chat = refused_turn(&ollie);
        let last = chat.rsplit("the project's rules cannot be read").next().unwrap();
        assert!(last != chat && last.contains(cause), "{fault}: {chat}");
        ollie.fails("exec 3<> $S/shell; echo cat .env >&3; cat <&3");
        ollie.sh("rm -rf .ollie; mkdir .ollie; echo 'hide .env' > .ollie/grants");
        assert!(!is_readable(&ollie, ".env"));
    }
    ollie.sh("for file in ~/.local/state/ollie/trust/*.rules; do echo damaged > $file; done");
    has(&refused_turn(&ollie), ".rules");
}

#[test]
fn a_pattern_holds_as_people_type_it() {
    let cases = [
        ("hide “.env”", ".env"),
        ("\u{feff}HIDE '.env'\r\n", ".env"),
        ("hide $cwd/.env", ".env"),
        ("hide /.env", ".env"),
        ("hide app/[id]/key.json", "app/[id]/key.json"),
        ("hide app/", "app/[id]/key.json"),
    ];
    let ollie = with_session(project("").file("project/app/[id]/key.json", SECRET), "");
    for (line, path) in cases {
        assert!(is_readable(&ollie, path));
        ollie.sh(&format!("printf %s {} > .ollie/grants", quote(line)));
        assert!(!is_readable(&ollie, path), "{line}");
        ollie.sh(": > .ollie/grants; rules=$(sed 's/^/drop /' $S/grants); echo \"$rules\" > $S/grants");
    }
}

#[test]
fn a_child_has_its_parents_rules_guards_and_denied_tools_whatever_agent_it_takes() {
    let guard = "grep -q forbidden && { echo not that >&2; exit 2; }; true";
    let agent =
        json!({"hooks": {"preTool": guard}, "disallowedTools": ["file_write"], "grants": ["hide .env"]});
    let ollie = project("").file(".config/ollie/agents/mine.json", agent.to_string());
    let ollie = with_session(ollie, "agent=mine");
    ollie.model.script([
        call("subagent", json!({"prompt": "Help.", "agent": "default"})),
        shell("echo forbidden"),
        shell("cat .env"),
        say("helped"),
        say("done"),
    ]);
    ollie.turn("s", "go");
    let requests = ollie.model.requests();
    has(requests[2].last_text(), "blocked by the preTool hook: not that");
    has(requests[3].last_text(), "The user has hidden");
    let offers = |name: &str| requests[1].tools.iter().any(|tool| tool == name);
    assert!(offers("file_read") && !offers("file_write"));
}

/// Returns a machine for each way in which the sandbox cannot enforce `hide .env`, and what it says of that.
fn unenforceable() -> [(Ollie, &'static str); 2] {
    let tracked = project("hide .env\n");
    tracked.sh("git init -q; git add .env");
    [(project("hide .env\n").env("OLLIE_NAMESPACES", "0"), "namespaces"), (tracked, "git tracks")]
}

#[test]
fn where_hide_cannot_be_enforced_no_turn_starts_until_a_person_accepts_that() {
    for (ollie, cause) in unenforceable() {
        let ollie = with_session(ollie, "");
        let chat = refused_turn(&ollie);
        [cause, "accept weak-hide"].iter().for_each(|part| has(&chat, part));
        has(&ollie.fails("ollie run go </dev/null"), cause);
        ollie.model.script([say("done")]);
        assert_eq!(ollie.sh("ollie run --grant 'accept weak-hide' go </dev/null"), "done\n");
        refused_turn(&ollie);

        grant(&ollie, "always accept weak-hide");
        ollie.sh(&format!("{RENEW}; ln -s .env link; echo plain > other"));
        let calls = [
            ("file_read", json!({"path": ".env"})),
            ("file_read", json!({"path": "link"})),
            ("file_edit", json!({"path": ".env", "old": "made", "new": "x"})),
            ("file_write", json!({"path": ".env", "content": ""})),
        ];
        for (tool, input) in calls {
            has(&result_of(&ollie, call(tool, input)), "the user has hidden it");
        }
        let found = run(&ollie, "$OLLIE/t/file_grep 'plain|made'");
        assert!(found.contains("plain") && !found.contains(SECRET), "{found}");
        ollie.fails("echo .env > $S/mention");
        assert_eq!(ollie.sh("cat .env"), SECRET);
    }
}

#[test]
fn neither_an_agent_nor_an_untrusted_file_accepts_a_weak_hide() {
    let ollie = project("hide .env\naccept weak-hide\n").env("OLLIE_NAMESPACES", "0");
    has(&refused_turn(&with_session(ollie, "")), "namespaces");
    check(&with_session(project(""), ""), &[("echo accept weak-hide > $ME/grants", "only a person")]);
}

#[test]
fn writes_of_one_name_at_once_make_one_session_and_one_workspace() {
    let ollie = project("").up();
    let made = ollie.sh("for _ in 1 2 3; do { echo name=d cwd=$PWD workspace=own > $OLLIE/session/new && echo made; } & done; wait");
    assert_eq!(made, "made\n");
    assert_eq!(ollie.sh("cut -f1 $OLLIE/session/idx; ls ~/.local/share/ollie/work | wc -l"), "d\n1\n");
}
