//! Each kind of file as a shell meets it through FUSE.

use std::sync::Arc;

use nix::sys::signal::Signal;
use tokio::runtime::Runtime;

use super::{Sample, mount};
use crate::harness::{Ollie, eventually};

fn mounted() -> (Ollie, Arc<Sample>, Runtime) {
    let ollie = Ollie::new();
    let (sample, runtime) = Sample::post(&ollie);
    mount(&ollie, "mount sample /");
    (ollie, sample, runtime)
}

/// What `script` prints at the root of the mount, in bash and in dash.
#[track_caller]
fn check(script: &str, expected: &str) {
    for shell in [Ollie::sh, Ollie::dash] {
        let (ollie, _, _runtime) = mounted();
        assert_eq!(shell(&ollie, &format!("cd $OLLIE; {script}")), expected);
    }
}

#[test]
fn everything_between_open_and_close_is_one_message() {
    check("{ echo a; /bin/echo b; printf 'c\\nd\\n'; } > inbox; : > inbox; cat messages", "<a\nb\nc\nd>\n");
}

#[test]
fn a_read_after_a_message_sees_it_with_its_true_size() {
    let script = "for n in $(seq 50); do echo x > inbox; test $(stat -c %s messages) = $((n * 4)); done
        echo last > inbox; tail -n 1 messages";
    check(script, "<last>\n");
}

#[test]
fn a_reader_who_starts_in_the_middle_of_a_status_never_gets_the_last_readers_text() {
    check(
        "echo a > inbox; cat messages; echo b > inbox; dd if=messages bs=4 skip=1 status=none",
        "<a>\n<b>\n",
    );
}

#[test]
fn a_status_that_was_just_read_is_read_again_from_a_restarted_server() {
    let (ollie, _, runtime) = mounted();
    assert_eq!(ollie.sh("echo a > $OLLIE/inbox; cat $OLLIE/messages"), "<a>\n");
    drop(runtime);
    let _restarted = Sample::post(&ollie);
    assert_eq!(ollie.sh("cat $OLLIE/messages"), "");
}

#[test]
fn a_message_closed_long_after_its_last_write_is_still_waited_for() {
    check("{ echo slow; sleep 1.2; } > inbox; while read line; do echo $line; done < messages", "<slow>\n");
}

#[test]
fn a_request_is_answered_on_its_own_open() {
    check(
        "exec 3<>shout 4<>shout; echo a >&3; echo b >&4; cat <&4; cat <&3; echo c >&3; cat <&3",
        "B\nA\nC\n",
    );
}

#[test]
fn a_refusal_fails_the_write_and_is_noted_in_errors() {
    check("echo no > ctl 2>/dev/null || tail -n 1 errors | cut -f 2-", "ctl\tinvalid: unknown command\n");
}

#[test]
fn a_signal_ends_a_blocked_read_in_the_server_too() {
    let (ollie, sample, _runtime) = mounted();
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let cat = ollie.spawn("exec cat $OLLIE/never");
        eventually("the read to block", || sample.blocked_reads() == 1);
        ollie.sh("ls -l $OLLIE");
        cat.signal(signal);
        assert_eq!(cat.wait().code, 128 + signal as i32);
        eventually("the read to be cancelled", || sample.blocked_reads() == 0);
    }
}

#[test]
fn searching_the_mount_blocks_on_nothing() {
    check("echo needle > inbox; ls -lR > /dev/null; grep -r needle .", "./messages:<needle>\n");
}

#[test]
fn a_directory_renamed_by_a_command_loses_its_old_name_at_once() {
    for rename in
        ["echo rn hall > ctl", "echo rn hall | ollie-9p write ctl", "ollie-9p mv room hall", "mv room hall"]
    {
        let script =
            format!("test ! -e hall; exec 3<room/name; {rename}; test ! -e room; cat hall/name - <&3");
        check(&script, "hallhall");
    }
}

#[test]
fn a_removed_directory_is_gone_at_once_despite_its_fixed_files() {
    for remove in ["rm -r room", "rmdir room", "ollie-9p rm room"] {
        check(&format!("cat room/name; {remove}; test ! -e room"), "room");
    }
}
