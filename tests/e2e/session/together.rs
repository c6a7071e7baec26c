//! Children side by side, answers between peers, memory, and the shipped agents.

use serde_json::json;

use super::{has, result_of, shell, start};
use crate::harness::eventually;
use crate::model::{Gate, calls, hold, say};

#[test]
fn subagents_run_at_once_and_their_work_is_merged_or_its_conflict_reported() {
    let ollie = start();
    ollie.sh("seq 5 > file");
    let gate = Gate::new();
    let held = gate.clone();
    let task = |prompt| ("subagent", json!({"prompt": prompt}));
    ollie.model.script([calls([task("s/1/one/"), task("s/5/five/"), task("s/5/FIVE/")])]);
    ollie.model.respond(move |request| match request.last_text().split_once("] s/") {
        Some((_, edit)) => hold(&held).then(shell(&format!("sed -i s/{edit} file"))),
        None => say("done"),
    });
    ollie.sh("echo go > $S/prompt");
    eventually("all three to have asked", || ollie.model.requests().len() == 4);
    gate.release();
    assert_eq!(ollie.sh("cat $S/reply; tr A-Z a-z < file"), "done\none\n2\n3\n4\nfive\n");
    let chat = ollie.sh("cat $S/chat");
    has(&chat, ": shell sed -i s/1/one/ file\n");
    assert_eq!(
        chat.matches("both sides have changed: file. Its work is not in your files").count(),
        1,
        "{chat}"
    );
    assert_eq!(ollie.sh("ls ~/.local/share/ollie/work | wc -l; echo undo > $S/ctl; head -1 file"), "1\n1\n");
    has(&ollie.model.requests()[0].body.to_string(), "- explore: Answers a question");
}

#[test]
fn a_peers_final_answer_goes_back_once_and_draws_none() {
    let ollie = start();
    ollie.session("name=t");
    ollie.model.respond(|request| match request.last_text() {
        "begin" => shell("echo why > $OLLIE/session/s/peer/t"),
        "[from s] why" => say("because"),
        "[from t] because" => say("thanks"),
        _ => say("asked"),
    });
    ollie.sh("touch $S/peer/t; echo begin > $S/prompt");
    ollie.until("grep thanks $S/reply");
    assert_eq!(ollie.sh("cat $S/../t/reply; grep -c ^user $S/../t/chat"), "because\n1\n");
    assert_eq!(ollie.model.requests().len(), 4);
}

#[test]
fn a_new_session_is_told_the_titles_in_memory_within_a_bound() {
    let ollie = start();
    ollie.sh("cd ~/.config/ollie/memory; seq -f old-note-%g.md 999 | xargs touch -d yesterday; $OLLIE/t/memory_remember 'Build steps' make");
    let prompt = ollie.sh("cat $S/systemprompt");
    has(&prompt, ": build-steps.md, old-note-");
    assert!(prompt.contains(" more.") && prompt.len() < 3000, "{prompt}");
}

#[test]
fn a_plan_changes_nothing_until_a_person_approves_it() {
    let ollie = start();
    ollie.sh(
        "for agent in review explore plan; do echo $agent > $S/agent; grep -x sandbox=readonly $S/cfg; done",
    );
    ollie.fails("echo approve > $S/ctl");
    result_of(
        &ollie,
        shell("touch made; cd $OLLIE/session/s; echo '- [ ] make it' > plan; echo approve > ctl"),
    );
    ollie.model.script([shell("ls; touch made"), say("made")]);
    assert_eq!(ollie.sh("ls; echo approve > $S/ctl; cat $S/reply $S/agent; ls"), "made\ndefault\nmade\n");
    has(ollie.model.requests()[2].last_text(), "- [ ] make it");
}
