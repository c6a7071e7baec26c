//! docs/guides/guide.md, run as printed.

use crate::cli::terminal::Terminal;
use crate::grants::forge;
use crate::harness::Ollie;
use crate::model::{KEY, say};
use crate::pages::{allow, blocks, enter};
use crate::session::{has, shell};

/// The one line that is not run, because the programs are built already.
const INSTALL: &str = "cargo install --locked --path .\n";

#[test]
fn the_guide_leads_from_the_chat_to_a_pushed_change_and_then_to_the_files() {
    let (ollie, ..) = forge::start(Ollie::new().unset("OLLIE_ANTHROPIC_KEY"));
    ollie.model.script([
        shell("echo 'echo Hello $1' > greet.sh"),
        say("It greets by name."),
        shell("rm greet.sh"),
        say("It is gone."),
        shell("git switch -qc greeting; git add .; git commit -qm Greet; git push -qu origin greeting"),
        say("It is pushed."),
        shell("echo 'echo Hello $1!' > greet.sh"),
        say("It exclaims."),
    ]);

    let [install, login] = blocks("guide", "Install");
    ollie.sh(&format!("exec <<< {KEY}\n{}{login}", install.strip_prefix(INSTALL).unwrap()));

    let [start, prompt] = blocks("guide", "Ask for a change");
    let mut chat = Terminal::open(&ollie, &start);
    enter(&chat, &prompt, &["greet.sh +1 -0 (new)"]);

    let [diff, run] = blocks("guide", "Check the change");
    enter(&chat, &diff, &["q close"]);
    chat.shows("echo Hello $1").press("q").shows("It greets by name.");
    enter(&chat, &run, &["Hello Ann"]);

    let [undo] = blocks("guide", "Undo a turn");
    enter(&chat, &undo, &["greet.sh +0 -1", "undid"]);

    let [push, quit] = blocks("guide", "Push the change");
    enter(&chat, &push, &["asks for this"]);
    allow(
        &chat,
        &[
            "host git.example.com",
            "login git.example.com/team/app.git",
            "push to git.example.com/team/app.git: create refs/heads/greeting",
        ],
    );
    chat.shows("It is pushed.");
    // The answer shows before its turn has ended.
    ollie.sh("cat $OLLIE/session/*/reply");
    enter(&chat, &quit, &["the session stays"]);
    chat.finish();
    assert_eq!(ollie.sh("git -C ~/forge/team/app.git show greeting:greet.sh"), "echo Hello $1\n");

    let shown = ollie.sh(&blocks::<2>("guide", "The files underneath").concat());
    has(&shown, "assistant: It exclaims.");
    has(&shown, "-echo Hello $1\n+echo Hello $1!\n");
    assert_eq!(ollie.sh("test ! -e $OLLIE/session/hello; sh ~/src/app/greet.sh you"), "Hello you\n");
}
