//! The life of projectfs, and what it knows of a tree that changes under it.

use crate::grants::grant;
use crate::harness::Ollie;
use crate::session::{has, start, with_session};
use crate::view::run;

/// Returns a command that prints the pid of each projectfs.
fn find(ollie: &Ollie) -> String {
    format!("pgrep -x projectfs -P {}", ollie.pid("execfs"))
}

#[test]
fn sessions_with_the_same_rights_share_one_which_is_confined_and_ends_after_them() {
    let ollie = start();
    run(&ollie, "echo one > file");
    let pid = ollie.sh(&find(&ollie));
    ollie.sh("echo name=t cwd=$PWD > $OLLIE/session/new; cat $OLLIE/session/t/sources");
    assert_eq!(ollie.sh(&find(&ollie)), pid);
    let status = ollie.sh(&format!("cat /proc/{}/status", pid.trim()));
    ["NoNewPrivs:\t1", "Seccomp:\t2"].iter().for_each(|line| has(&status, line));
    ollie.sh("rm -r $S $OLLIE/session/t");
    ollie.until(&format!("! {}", find(&ollie)));
}

#[test]
fn one_that_is_killed_is_started_again_and_has_lost_nothing() {
    let ollie = with_session(Ollie::new().file("project/.env", "secret"), "");
    grant(&ollie, "hide .env");
    run(&ollie, "echo one > file");
    ollie.sh(&format!("kill -9 $({})", find(&ollie)));
    ollie.until(&format!("! {} -r R,S,D", find(&ollie)));
    has(&run(&ollie, "echo two > file; cat .env"), "The user has hidden");
    assert_eq!(ollie.sh("echo undo > $S/ctl; cat file"), "one\n");
}

#[test]
fn hide_holds_for_what_appears_between_turns_even_in_an_ignored_directory() {
    let ollie = Ollie::new().file("project/.gitignore", "build\n").file("project/build/a/b/file", "");
    ollie.sh("git init -q");
    let ollie = with_session(ollie, "");
    grant(&ollie, "hide .env");
    let changes = [
        "echo s3cret > build/a/b/.env",
        "mkdir -p build/c/d; echo s3cret > build/c/d/.env",
        "mv build/c moved",
        "mkdir -p ~/made/deep; echo s3cret > ~/made/deep/.env; mv ~/made build",
        "echo s3cret > draft; mv draft build/a/b/.env",
        "ln moved/d/.env build/second-name",
        "cp -a build copy; rm -r build; mv copy build; rm build/second-name",
    ];
    for change in changes {
        run(&ollie, "true");
        ollie.sh(change);
        assert_eq!(run(&ollie, "grep -rs s3cret .; echo looked"), "looked\n", "{change}");
    }
}
