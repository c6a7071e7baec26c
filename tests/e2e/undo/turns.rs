//! `turn/`.

use super::{change, ctl};
use crate::model::say;
use crate::session::{has, start};
use crate::view::{ABSENT, DENIED, check};

#[test]
fn each_turn_is_a_directory_that_outlasts_its_undo() {
    let ollie = start();
    ollie.sh("git init -q; mkdir src; echo old > src/x.rs; echo gone > $'odd\\xff'");
    change(&ollie, "echo new > src/x.rs; rm odd*");
    ctl(&ollie, "undo");
    ollie.model.script([say("only talk")]);
    ollie.turn("s", "talk");
    ollie.kill9("snapfs");
    ollie.kill9("execfs");
    let shown = ollie
        .sh("cd $S/turn; ls . 1 2/after; cat 2/prompt 2/reply 2/diff; grep -r . 1/before 1/after | sort");
    let listed = ".:\n1\n2\n\n1:\nafter\nbefore\ndiff\nprompt\nreply\n\n2/after:\n";
    assert_eq!(
        shown,
        format!(
            "{listed}talk\nonly talk\n1/after/src/x.rs:new\n1/before/odd\\xff:gone\n1/before/src/x.rs:old\n"
        )
    );
    has(&ollie.sh("cat $S/turn/1/diff"), "-old\n+new\n");
    assert_eq!(
        ollie.sh("diff -r $S/turn/1/before/src src; cp $S/turn/1/after/src/x.rs .; cat x.rs"),
        "new\n"
    );
    ollie.fails("echo x > $S/turn/1/before/src/x.rs");
    ollie.fails("rm -f $S/turn/1/before/src/x.rs");
    let alone = "p=$(ollie-9p -a snapfs ls | grep -F .); p=$p/$(ollie-9p -a snapfs ls $p); ollie-9p -a snapfs read $p/$(ollie-9p -a snapfs ls $p)/after/src/x.rs";
    assert_eq!(ollie.sh(alone), "new\n");
    ollie.sh("ls -R $S/turn; rm -r $S; test ! -e $S");
}

#[test]
fn an_agent_sees_there_nothing_that_its_sandbox_hides() {
    let ollie = start().file("other/secret", "s3cret").file("project/keys/a", "s3cret");
    change(&ollie, "echo more | tee plain >> keys/a");
    ollie.session("name=other cwd=~/other");
    ollie.model.script([crate::session::shell("echo more >> secret"), say("done")]);
    ollie.turn("other", "go");
    has(&crate::view::run(&ollie, "grep -r s3cret $ME/turn/1"), "before/keys/a:s3cret");
    ollie.sh("echo hide keys > $S/grants; rm -r keys; touch $S/peer/other");
    check(
        &ollie,
        &[
            ("grep more $ME/turn/1/after/plain", ""),
            ("cat $ME/turn/1/before/keys/a", ABSENT),
            ("! grep -r s3cret $ME/turn/1 $ME/changes $N/other/turn", ""),
            ("echo x > $ME/turn/1/after/plain", DENIED),
        ],
    );
    assert_eq!(ollie.sh("cat $S/turn/1/before/keys/a"), "s3cret");
}
