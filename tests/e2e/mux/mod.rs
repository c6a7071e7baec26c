//! muxfs: bind scripts and unions here, and the kinds of file through FUSE in `kernel`.

mod alone;
mod kernel;
mod live;
mod manual;
mod model;
mod sample;

use std::sync::atomic::Ordering::SeqCst;

use ninep::Files;
use nix::sys::signal::Signal;

use crate::harness::{Ollie, Process};
use sample::Sample;

/// Runs muxfs on `script`, mounted at `$OLLIE`.
#[track_caller]
pub fn mount(ollie: &Ollie, script: &str) -> Process {
    std::fs::write(ollie.project.join("ns"), script).unwrap();
    ollie.server("muxfs", &["--ns", "ns", "--mount", ollie.settings().mount_dir().to_str().unwrap()])
}

/// Serves `~/NAME` as `d/` of the server NAME.
fn post(ollie: &Ollie, name: &str) -> Process {
    ollie.settings().make_runtime_dir().unwrap();
    ollie.server(
        "dirfs",
        &[&format!("d=~/{name}"), "--listen", ollie.settings().socket(name).to_str().unwrap()],
    )
}

/// The servers `one` and `two`. Each has `d/both`, and a file that bears its own name.
fn two_servers() -> (Ollie, [Process; 2]) {
    let ollie = ["one", "two"].iter().fold(Ollie::new(), |ollie, name| {
        ollie.file(&format!("{name}/both"), name).file(&format!("{name}/{name}"), name)
    });
    let servers = [post(&ollie, "one"), post(&ollie, "two")];
    (ollie, servers)
}

/// What `commands` print in the namespace that `script` makes of [`two_servers`].
#[track_caller]
fn check(script: &str, commands: &str, expected: &str) {
    let (ollie, _) = two_servers();
    mount(&ollie, script);
    assert_eq!(ollie.sh(&format!("cd $OLLIE; {commands}")), expected, "{script}");
}

#[test]
fn a_union_lists_each_name_once_and_the_first_member_wins() {
    let look = "ls u | xargs; cat u/both";
    check("mount one /u d\nmount -a two /u d", look, "both one two\none");
    check("mount one /u d\nmount -b two /u d", look, "both one two\ntwo");
    check("mount one /u d\nmount two /u d", look, "both two\ntwo");
    check("mount -a one /\nmount -a two /", "ls d | xargs", "both one\n");
    check("mount one /\nmount -b two /d d", "ls d | xargs; cat d/both", "both one two\ntwo");
}

#[test]
fn unmount_takes_away_one_member_or_all() {
    let union = "mount one /\nmount -b two /d d\n";
    check(&format!("{union}unmount two /d"), "cat d/both", "one");
    check(
        &format!("{union}bind /d /e\nbind -a /d /d\nunmount /d"),
        "ls d e | xargs",
        "d: both one e: both one two\n",
    );
}

#[test]
fn bind_takes_new_as_it_stands() {
    check("mount one /d d\nbind /d /kept\nmount two /d d", "cat kept/both d/both", "onetwo");
    check("mount one /below\nmount two /", "ls | xargs", "d errors faults help ns view.try\n");
    check("mount one /\nbind / /d/again", "ls d/again/d | xargs", "both one\n");
}

#[test]
fn missing_mount_points_are_made_and_hide_nothing_beside_them() {
    let commands = "touch d/new; ls d ~/one d/x/y | xargs -n1 basename | xargs";
    check("mount one /\nmount two /d/x/y d", commands, "one: both new one d: both new one x y: both two\n");
}

#[test]
fn a_single_file_is_bound_under_its_new_name() {
    let script = "mount one /\nmount two /2 d\nbind /2/two /d/one\nbind /2/two /d/twin";
    let commands =
        "cat d/one; echo changed > d/twin; cat d/one ~/two/two; rm d/twin 2>&1 | grep -o busy; ls d";
    check(script, commands, "twochanged\nchanged\nbusy\nboth\none\ntwin\n");
}

#[test]
fn new_files_go_to_the_first_member_with_c_and_hide_later_ones_at_once() {
    let script = "mount one /u d\nmount -ac two /u d\nmount -c one /1 d";
    check(script, "echo 2 > u/new; cat ~/two/new u/new; echo 1 > 1/new; cat u/new", "2\n2\n1\n");
    check("mount one /u d", "touch u/new 2>/dev/null || grep -o 'with -c' errors", "with -c\n");
}

#[test]
fn a_rename_never_puts_a_file_where_it_would_be_hidden() {
    let script = "mount one /u d\nmount -ac two /u d\nbind /u/one /u/bound";
    let commands = "mv u/two u/2; ls ~/two | xargs
        sed -i s/one/lost/ u/one 2>/dev/null || grep -o hidden errors
        mv u/2 u/bound 2>&1 | grep -o busy";
    check(script, commands, "2 both\nhidden\nbusy\n");
}

#[test]
fn nothing_changes_through_a_read_only_bind() {
    let (ollie, _) = two_servers();
    mount(&ollie, "mount one /\nbind -rc /d /ro\nbind -r /d/one /file");
    for command in [
        "echo x > ro/one",
        ": > file",
        "rm -f ro/one",
        "mv ro/one ro/x",
        "touch ro/x",
        "mkdir ro/x",
        "chmod 0 file",
    ] {
        assert!(ollie.fails(&format!("cd $OLLIE; {command}")).contains("Permission denied"), "{command}");
    }
    assert_eq!(ollie.sh("cd $OLLIE; ls ro | xargs; cat ro/one file"), "both one\noneone");
}

#[test]
fn the_same_qid_from_two_servers_is_two_files() {
    let ollie = Ollie::new();
    ollie.server("toolfs", &[]);
    ollie.server("toolfs", &["--listen", "./other"]);
    mount(&ollie, "mount toolfs /1\nmount ./other /2");
    let qids = service::block_on(async {
        let root = service::connect(&ollie.settings(), "ollie");
        Ok([root.at("1/t/idx").await?.qid(), root.at("2/t/idx").await?.qid()])
    });
    let [first, second] = qids.unwrap();
    assert_ne!(first, second);
}

#[test]
fn a_script_may_have_quotes_variables_comments_includes_and_windows_line_ends() {
    let (ollie, _) = two_servers();
    let ollie = (ollie.env("PLACE", "my place").file("lib/first", ". second"))
        .file("lib/second", "MOUNT -a -c two '/$PLACE' d");
    mount(&ollie, "\u{feff}# note\r\n\r\n  mount one /${PLACE}/\"a#b\"/ d  # why\r. ~/lib/first\r\n");
    assert_eq!(ollie.sh("cd $OLLIE; cat 'my place/a#b/both' '$PLACE/both'"), "onetwo");
}

#[test]
fn a_faulty_script_is_refused_by_file_and_line_and_nothing_is_mounted() {
    let (ollie, _) = two_servers();
    let ollie = ollie.file("project/inner", "\n\nbind /d\n").file("project/loop", ". loop");
    for (line, cause) in [
        ("mnt one /", "ns:2: \"mnt\" is not mount, bind, unmount or ."),
        ("mount -z one /", "ns:2: -z is not"),
        ("mount -ab one /", "ns:2: give -a or -b, not both"),
        ("bind /nope /x", "ns:2: /nope"),
        ("bind /$NOPE /x", "ns:2: $NOPE is not set"),
        ("bind '/d /x", "ns:2: a quote is never closed"),
        ("bind /d/one /d", "ns:2: cannot put a file on the directory /d"),
        ("bind /d /d/one", "ns:2: cannot put a directory on the file /d/one"),
        ("bind /d /d/one/x", "ns:2: /d/one/x is below a file"),
        ("bind -a /d/one /d/both", "ns:2: -a and -b join directories"),
        ("unmount two /", "ns:2: two is not mounted on /"),
        ("mount -r $HOME/project /notes", "then: mount -r /"),
        ("mount $HOME/project /my/notes", "project.dir /my/notes project"),
        (". absent", "not found: ns:2: absent"),
        (". inner", "inner:3: usage: bind [-abcr] NEW OLD"),
        (". loop", "loop:1: includes nest 16 deep"),
        (". /dev/zero", "ns:2: /dev/zero: it is over 1 MiB"),
    ] {
        std::fs::write(ollie.project.join("ns"), format!("mount one /\n{line}\n")).unwrap();
        let said = ollie.fails("muxfs --ns ns --mount $OLLIE");
        assert!(said.contains(cause), "{said}");
    }
    ollie.sh("test ! -e $OLLIE");
}

#[test]
fn the_users_script_runs_after_the_shipped_one_and_help_covers_every_server() {
    let ollie = Ollie::new().file(".config/ollie/namespace", "bind /t /bin\nmount one /mine");
    ollie.server("toolfs", &[]);
    ollie.server("dirfs", &[]);
    post(&ollie, "one");
    ollie.server("muxfs", &[]);
    assert!(ollie.sh("ollie-9p read bin/idx").contains("## shell"));
    let help = ollie.sh("ollie-9p read help");
    let paths: Vec<_> = help.lines().map(|line| text::first_word(line).0).collect();
    assert!(["help", "errors", "t/idx", "m/", "mine/d/"].iter().all(|path| paths.contains(path)), "{help}");
}

#[test]
fn a_hung_member_does_not_stall_the_others() {
    let (ollie, [one, _]) = two_servers();
    mount(&ollie, "mount one /u d\nmount -ac two /u d");
    one.signal(Signal::SIGSTOP);
    assert_eq!(ollie.sh("cd $OLLIE/u; touch new; ls | xargs; cat two"), "both new two\ntwo");
    one.signal(Signal::SIGCONT);
    ollie.until("test -e $OLLIE/u/one");
}

#[test]
fn a_dead_member_shows_in_errors_is_not_stood_in_for_and_is_redialled() {
    let (ollie, [one, _]) = two_servers();
    mount(&ollie, "mount -a one /\nmount -a two /\nmount two /2 d");
    assert_eq!(ollie.sh("cat $OLLIE/d/both"), "one");
    one.signal(Signal::SIGKILL);
    one.wait();
    ollie.sh("rm $XDG_RUNTIME_DIR/ollie/one");
    assert!(ollie.fails("ollie-9p read d/both").contains("cannot reach"));
    assert!(ollie.sh("cat $OLLIE/2/both $OLLIE/errors").contains("not connected: cannot reach"));
    post(&ollie, "one");
    assert_eq!(ollie.sh("cat $OLLIE/d/both"), "one");
}

#[test]
fn a_walk_does_not_ask_every_member_each_time() {
    let (ollie, _) = two_servers();
    let (sample, _runtime) = Sample::post(&ollie);
    mount(&ollie, "mount sample /u\nmount -a one /u d");
    ollie.sh("for n in {1..200}; do read -r line < $OLLIE/u/one || test $line = one; done");
    assert!(sample.asked.load(SeqCst) < 100, "{:?}", sample.asked);
}

#[test]
fn a_signal_unmounts() {
    let ollie = Ollie::new();
    let muxfs = mount(&ollie, "");
    assert_eq!(ollie.sh("ls $OLLIE"), "errors\nfaults\nhelp\nns\nview.try\n");
    muxfs.signal(Signal::SIGTERM);
    muxfs.finish();
    assert_eq!(ollie.sh("ls $OLLIE"), "");
}

#[test]
fn a_mount_that_fails_says_what_to_do() {
    let ollie = Ollie::new();
    mount(&ollie, "");
    ollie.kill9("muxfs");
    let said = ollie.fails("muxfs --mount $OLLIE");
    assert!(said.contains("run fusermount3 -uz"), "{said}");
    let said = ollie.fails("FUSERMOUNT_PATH=$PWD/absent muxfs --mount other");
    assert!(said.contains("install the fuse3 package"), "{said}");
}
