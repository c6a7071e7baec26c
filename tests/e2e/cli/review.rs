//! Reviewing a change: `revert`, the view that `/diff` opens, and `ollie review`.

use super::terminal::Terminal;
use crate::harness::Ollie;
use crate::model::say;
use crate::session::{has, shell, with_session};

const COMMIT: &str = "git add -A && git -c user.name=n -c user.email=n@example.com commit -qm";

/// Starts the session `s` in a repository that has `list`, with the numbers to 20, and `price.py`.
fn project(pairs: &str) -> Ollie {
    let list = String::from_iter((1..=20).map(|number| format!("{number}\n")));
    let ollie = Ollie::new().file("project/list", list).file("project/price.py", "return total * 2\n");
    let ollie = with_session(ollie, "");
    ollie.sh(&format!("git init -qb main && {COMMIT} first"));
    if !pairs.is_empty() {
        ollie.sh(&format!("echo {pairs} > $OLLIE/session/s/cfg"));
    }
    ollie
}

fn turn(ollie: &Ollie, command: &str) {
    ollie.model.script([shell(command), say("made")]);
    ollie.turn("s", "work");
}

fn ctl(command: &str) -> String {
    format!("echo {} | ollie-9p write session/s/ctl", crate::harness::quote(command))
}

fn changes(ollie: &Ollie) -> String {
    ollie.sh("cat $OLLIE/session/s/changes")
}

fn open(ollie: &Ollie, command: &str) -> Terminal {
    let terminal = Terminal::open(ollie, "exec ollie attach s");
    terminal.press(command).press("\r").shows("q close");
    terminal
}

#[test]
fn revert_takes_back_every_turn_and_keeps_the_users_edits() {
    let ollie = project("");
    turn(&ollie, "sed -i 2s/$/a/ list; echo x > other");
    ollie.sh("sed -i 6s/$/mine/ list");
    turn(&ollie, "sed -i 10s/$/b/ list");
    ollie.sh("sed -i 18s/$/mine/ list");
    ollie.sh(&ctl("revert list"));
    assert_eq!(ollie.sh("grep '[a-z]' list; cat other"), "6mine\n18mine\nx\n");
    assert!(!changes(&ollie).contains("list"), "{}", changes(&ollie));
    has(&ollie.sh("cat $OLLIE/session/s/context"), "taken back all your changes to list");

    ollie.sh(&ctl("undo"));
    assert_eq!(ollie.sh("grep '[a-z]' list"), "2a\n6mine\n10b\n18mine\n");
    assert!(changes(&ollie).contains("+10b") && !changes(&ollie).contains("+18mine"));
    ollie.sh(&ctl("redo"));
    assert_eq!(ollie.sh("grep '[a-z]' list"), "6mine\n18mine\n");
}

#[test]
fn revert_last_never_reaches_an_earlier_turn() {
    let ollie = project("");
    turn(&ollie, "sed -i 2s/$/a/ list; echo x > other");
    turn(&ollie, "sed -i 10s/$/b/ list");
    ollie.sh(&ctl("revert last list"));
    has(&ollie.fails(&ctl("revert last list")), "the change to list is gone already");
    has(&ollie.fails(&ctl("revert last other")), "other is not in the last turn's diff");
    assert_eq!(ollie.sh("grep '[a-z]' list; cat other"), "2a\nx\n");
}

#[test]
fn revert_alters_nothing_if_the_users_edits_would_be_lost() {
    let ollie = project("");
    turn(
        &ollie,
        "sed -i 2s/$/a/ list; echo x | tee new other; rm price.py; mkdir price.py; echo x > price.py/x",
    );
    ollie.sh("sed -i 2s/$/mine/ list; echo mine | tee -a new price.py/mine");
    for (command, wanted) in [
        ("revert other list", "later edits to list overlap"),
        ("revert new", "later edits to new overlap"),
        ("revert price.py", "later edits to price.py/mine overlap"),
        ("revert", "revert needs the files"),
        ("revert absent", "absent is not in the session's changes"),
        ("revert ../x", "outside the project"),
    ] {
        has(&ollie.fails(&ctl(command)), wanted);
    }
    assert_eq!(ollie.sh("grep '[a-z]' list; cat other new price.py/mine"), "2amine\nx\nx\nmine\nmine\n");
}

#[test]
fn revert_removes_only_the_directories_that_it_empties() {
    let ollie = project("");
    ollie.sh("mkdir old; echo kept > old/file");
    turn(&ollie, "rm -r old; mkdir -p a/b c; touch a/b/x c/x \"c/$(printf 'odd\\n\\377')\"");
    ollie.sh("touch c/mine");
    ollie.sh(&ctl("revert a/b/x c old/file"));
    assert_eq!(ollie.sh("ls . c; cat old/file"), ".:\nc\nlist\nold\nprice.py\n\nc:\nmine\nkept\n");
    assert_eq!(changes(&ollie), "");
}

#[test]
fn revert_in_a_workspace_leaves_what_was_merged() {
    let ollie = project("workspace=own");
    turn(&ollie, "sed -i 2s/$/a/ list");
    ollie.sh(&ctl("merge"));
    turn(&ollie, "sed -i 10s/$/b/ list; echo x > other");
    ollie.sh(&ctl("revert list"));
    assert!(!changes(&ollie).contains("list") && changes(&ollie).contains("other"));
    ollie.sh(&ctl("undo"));
    has(&changes(&ollie), "+10b");
    ollie.sh(&ctl("redo\nmerge"));
    assert_eq!(ollie.sh("grep '[a-z]' list; cat other"), "2a\nx\n");
}

#[test]
fn the_view_marks_words_and_gives_a_binary_file_or_a_rename_one_line() {
    let ollie = project("");
    turn(&ollie, "sed -i s/total/cost/ price.py; mv list moved; head -c 900 /dev/urandom > a.pyc");
    let terminal = open(&ollie, "/diff");
    terminal.shows("─\n list → moved +0 -0 ─").shows("a.pyc (new, binary) ─").shows("1 +return cost * 2");
    let emulator = terminal.emulator();
    let cells = (0..60).flat_map(|row| (0..80).map(move |column| (row, column)));
    let cells = cells.filter_map(|(row, column)| emulator.screen().cell(row, column));
    assert_eq!(
        String::from_iter(cells.filter(|cell| cell.inverse()).map(|cell| cell.contents())),
        "totalcost"
    );
}

#[test]
fn text_that_is_not_utf8_or_has_control_characters_is_shown_with_escapes() {
    let ollie = project("");
    ollie.sh(r"{ seq 20000; printf 'caf\351 old\r\n'; } > latin");
    turn(&ollie, r"sed -i s/old/new/ latin; printf 'a\033]0;owned\007\rb' > codes; printf 'a\0b' > nul");
    let terminal = open(&ollie, "/diff");
    terminal.shows("latin +1 -1 ─").shows("@@ -19998,4 +19998,4 @@").shows("nul (new, binary) ─");
    terminal.shows("20001 -caf\\xe9 old\n").shows("20001 +caf\\xe9 new\n");
    terminal.shows(r"1 +a\x1b]0;owned\x07\x0db").shows("No newline at end of file");
    terminal.press("jj\r").shows("> codes:1").shows(r"> a\x1b]0;owned");
    assert!(!terminal.raw().contains("\x1b]0;owned"));
}

#[test]
fn errors_name_the_commands_of_the_chat() {
    let ollie = project("workspace=own");
    turn(&ollie, "echo theirs > price.py");
    ollie.sh("echo mine > price.py");
    let terminal = Terminal::sized(&ollie, "exec ollie attach s", 200, 50);
    terminal.shows("/help lists").press("/merge\r").shows("Nothing was merged; enter /update, and");
    terminal
        .press("/undo nosuch\r")
        .shows("no change to nosuch left to undo; /diff all lists what has changed");
    terminal
        .press("/cwd /nosuch\r")
        .shows("there is no directory \"/nosuch\"; enter /cwd with one that exists");
    terminal
        .press("/maxSteps 1\r")
        .shows("\nok\n")
        .press("go on\r")
        .shows("raise that with /cfg, then enter /go");
}

#[test]
fn a_quoted_line_waits_in_the_prompt_with_its_place() {
    let ollie = project("");
    turn(&ollie, "sed -i s/total/cost/ price.py");
    ollie.model.script([say("because")]);
    let terminal = open(&ollie, "/diff");
    terminal.press("G\r").shows("price.py:1\n").press("why?\r").shows("because");
    assert_eq!(ollie.model.requests()[2].last_text(), "price.py:1\n> return cost * 2\nwhy?");
}

#[test]
fn the_view_takes_back_a_file_once_that_is_confirmed() {
    let ollie = project("");
    turn(&ollie, r#"mv list "it's #1 \"é\""; echo x > other"#);
    let terminal = open(&ollie, "/diff all");
    terminal.press("m").shows("there is nothing to merge");
    terminal.press("x").shows("Take back all changes to it's #1").press("n").shows("q close");
    terminal.press("xy").shows("is taken back");
    assert_eq!(ollie.sh("ls"), "list\nother\nprice.py\n");
    terminal.press("u").shows("is no longer taken back");
    assert_eq!(ollie.sh("ls"), "it's #1 \"é\"\nother\nprice.py\n");

    terminal.press("xy").shows("is taken back");
    turn(&ollie, "echo x > later");
    terminal.press("u").shows("the session has gone on since");
    assert_eq!(ollie.sh("cat later"), "x\n");
}

#[test]
fn the_view_merges_one_file_of_a_workspace() {
    let ollie = project("workspace=own");
    turn(&ollie, "echo 1 > one; echo 2 > two");
    let terminal = open(&ollie, "/diff all");
    terminal.press("nmy").shows("two is merged").shows("file 1 of 1: one");
    assert_eq!(ollie.sh("ls"), "list\nprice.py\ntwo\n");
    terminal.press("xy").shows("No changes.");
    assert_eq!(changes(&ollie), "");
}

/// Runs `ollie review`, and returns all that the model was sent.
fn reviewed(ollie: &Ollie, arguments: &str) -> String {
    ollie.model.script([say("no faults")]);
    assert_eq!(ollie.sh(&format!("ollie review {arguments} </dev/null")), "no faults\n");
    let request = ollie.model.requests().pop().unwrap();
    has(&request.system, "reviewing a change");
    format!("{request:?}")
}

#[test]
fn review_is_given_just_the_change_that_is_named() {
    let ollie = project("");
    ollie.sh(&format!(
        "git checkout -qb work && echo committed > a && {COMMIT} second && \
         git checkout -q main && echo upstream > b && {COMMIT} third && \
         git checkout -q work && echo edited >> list && echo untracked > 'c d'"
    ));
    for (arguments, wanted) in [
        ("", &["+edited", "+untracked"][..]),
        ("--base main mind the locks", &["+committed", "+edited", "+untracked", "mind the locks"]),
        ("--commit main", &["upstream"]),
    ] {
        let sent = reviewed(&ollie, arguments);
        let all = ["+committed", "upstream", "+edited", "+untracked", "mind the locks", "merge-base"];
        assert_eq!(Vec::from_iter(all.into_iter().filter(|part| sent.contains(part))), wanted, "{sent}");
    }
    assert_eq!(ollie.sh("cut -f1 $OLLIE/session/idx"), "s\n");
}

#[test]
fn review_does_not_send_a_hidden_file() {
    let ollie = project("");
    ollie.sh("echo new-password > vault; echo edited >> list");
    let sent = reviewed(&ollie, "--grant 'hide vault'");
    assert!(sent.contains("+edited") && !sent.contains("-password"), "{sent}");
}

#[test]
fn review_asks_no_model_without_a_change() {
    let ollie = project("");
    has(&ollie.sh("ollie review 2>&1"), "nothing to review");
    has(&ollie.sh("ollie review --base main 2>&1"), "nothing has changed since main");
    has(&ollie.fails("ollie review --base 'x; true'"), "git knows no branch or commit called \"x; true\"");
    has(&ollie.fails("ollie review --base main --commit HEAD"), "give only one");
    has(&ollie.fails("rm -rf .git; ollie review"), "review needs a git repository");
    assert!(ollie.model.requests().is_empty());
    ollie.sh("git init -q");
    has(&reviewed(&ollie, ""), "+return total");
}
