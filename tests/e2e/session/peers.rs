//! Sessions that prompt each other.

use super::{has, shell, start};
use crate::model::{Gate, hold, say};

#[test]
fn a_link_goes_both_ways_and_follows_renames_and_kills() {
    let ollie = start();
    ollie.session("name=t");
    let script = "cd $OLLIE/session; touch s/peer/t; ls t/peer; mv t u; ls s/peer; rm u/peer/s; ls s/peer
        touch s/peer/u; rm -r u; ls s/peer";
    assert_eq!(ollie.sh(script), "s\nu\n");
    ollie.fails("touch $S/peer/nobody");
    ollie.fails("touch $S/peer/s");
}

#[test]
fn a_prompt_from_a_peer_is_marked_and_waits_for_the_turn() {
    let ollie = start();
    let gate = Gate::new();
    ollie.session("name=t");
    ollie.model.script([hold(&gate).then(shell("true")), say("1"), say("2")]);
    ollie.sh("cd $OLLIE/session; touch t/peer/s; echo work > s/prompt; echo psst > t/peer/s; cat s/state");
    gate.release();
    assert_eq!(ollie.sh("cat $S/reply"), "2\n");
    has(&ollie.sh("cat $S/chat"), "assistant: 1\nuser: [from t] psst\nassistant: 2\n");
}

#[test]
fn a_coder_and_a_reviewer_cooperate() {
    let ollie = start();
    ollie.session("name=reviewer");
    let peer = "$OLLIE/session/$OLLIE_SESSION_ID/peer";
    ollie.model.respond(move |request| match request.last_text() {
        "write it" => shell(&format!("echo helo > work; touch {peer}/reviewer; echo look > {peer}/reviewer")),
        "[from s] look" => shell(&format!("echo \"fix $(cat work)\" > {peer}/s")),
        "[from reviewer] fix helo" => shell("echo hello > work"),
        _ => say("done"),
    });
    ollie.turn("s", "write it");
    ollie.until("grep hello work");
    ollie.sh("cat $S/reply $OLLIE/session/reviewer/reply");
}

#[test]
fn agents_prompting_each_other_stop_until_a_person_joins() {
    let ollie = start();
    ollie.session("name=t");
    ollie.model.respond(|request| match &*request.messages.last().unwrap().role {
        "user" => {
            shell("echo ping > $OLLIE/session/$OLLIE_SESSION_ID/peer/* && echo >> sent || echo >> refused")
        }
        _ => say("done"),
    });
    ollie.sh("touch $S/peer/t");
    for round in 1..=2 {
        ollie.sh("echo begin > $S/prompt");
        ollie.until(&format!("test $(wc -l < refused) = {round}"));
        ollie.sh("cat $S/reply $OLLIE/session/t/reply");
        assert_eq!(ollie.sh("wc -l < sent"), format!("{}\n", 20 * round));
    }
}

#[test]
fn a_link_opens_no_file_that_shows_what_the_peers_commands_read() {
    let ollie = start().file("other/secret", "s3cret\n").file("other/AGENTS.md", "s3cret\n");
    ollie.session("name=other cwd=~/other");
    ollie.model.script([shell("cat secret; echo s3cret >> secret"), say("done")]);
    ollie.turn("other", "s3cret is the word");
    ollie.sh("cd $OLLIE/session; echo s3cret > other/plan; echo work > other/title; touch s/peer/other");
    has(&ollie.sh("cd $OLLIE/session/other; grep -rl s3cret . 2>/dev/null || true"), "./changes\n");
    let refused = ["diff", "changes", "turn/1/diff", ".work", "chat", "events", "output", "stream"];
    let refused = refused.map(|file| format!("cat $N/other/{file}"));
    let mut cases = vec![
        ("! grep -r s3cret $N/other 2>/dev/null | grep .", ""),
        ("cd $N/other; grep done reply; grep done turn/1/reply; cat state cfg cwd usage; ls -l", ""),
    ];
    cases.extend(refused.iter().map(|command| (&**command, "may not read the work of other")));
    crate::view::check(&ollie, &cases);
}

#[test]
fn no_diff_shows_an_agent_a_project_that_its_session_has_left() {
    let ollie = start();
    ollie.model.script([shell("echo s3cret > file"), say("done")]);
    ollie.turn("s", "go");
    has(&ollie.sh("mkdir ~/other; echo cwd=~/other > $S/cfg; cat $S/diff"), "+s3cret");
    crate::view::check(&ollie, &[("! cat $ME/diff $ME/changes $ME/turn/1/diff | grep s3cret", "")]);
}
