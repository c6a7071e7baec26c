//! Limits on processes, memory and temporary files. Every limit here is small, and every command bounded.

use super::{Rig, in_each_mode};
use crate::harness::{Ollie, eventually};
use crate::model::say;
use crate::session::{has, shell};

fn limited(rule: &str) -> Ollie {
    Ollie::new().file(".config/ollie/sandbox/default", format!("include default\nlimit {rule}\n"))
}

#[track_caller]
fn is_killed(rig: &Rig, script: &str, cause: &str) {
    let ran = rig.run(script).unwrap();
    assert!(ran.code == 137 && ran.stderr.contains(cause), "{script} should say {cause:?}: {ran:?}");
}

#[test]
fn the_defaults_are_listed_and_leave_address_space_alone() {
    in_each_mode(Ollie::new, |rig| {
        let survey = rig.survey().unwrap();
        has(&survey.description, "limit processes 4096\nlimit memory 75%\nlimit tmp 75%\n");
        assert_eq!(rig.sh("ulimit -v; cat /proc/self/oom_score_adj"), "unlimited\n500\n");
        rig.sh("test $(ulimit -Hu) -gt 0");
    });
}

#[test]
fn too_many_processes_end_their_command_and_no_other() {
    in_each_mode(
        || limited("processes 50"),
        |rig| {
            let (bystander, _) = rig.serve("echo up; until test -e over; do sleep 0.05; done");
            is_killed(&rig, "for _ in {1..80}; do setsid sleep 100 & done; wait", "limit processes 100");
            let threads = "import threading, time\nfor _ in range(80): threading.Thread(target=time.sleep, args=[100]).start()";
            is_killed(&rig, &format!("python3 -c '{threads}'"), "more than 50 processes");
            rig.fails("for _ in {1..80}; do sleep 100 & done; exit 1", "more than 50 processes");
            rig.sh("for _ in {1..30}; do sleep 0.6 & done; wait; touch over");
            assert_eq!(rig.finish(bystander).unwrap().code, 0);
            eventually("every process to end", || rig.ollie.commands().is_empty());
        },
    );
}

#[test]
fn the_kernel_refuses_processes_before_any_look() {
    let rig = Rig::on(limited("processes 10"));
    assert_eq!(rig.sh("ulimit -Hu"), "20\n");
    let forks =
        "import os, time\nfor _ in range(40): os.fork() or (time.sleep(100), os._exit(0))\nprint(\"all\")";
    let ran = rig.run(&format!("python3 -c '{forks}'")).unwrap();
    assert!(ran.stdout.is_empty() && ran.stderr.contains("more than 10 processes"), "{ran:?}");
}

#[test]
fn memory_counts_when_it_is_used_and_once_when_it_is_shared() {
    in_each_mode(
        || limited("memory 100M"),
        |rig| {
            let hog = "python3 -c 'import time; held = b\"x\" * (60 << 20); time.sleep(100)'";
            is_killed(&rig, &format!("{hog} & {hog}"), "more than 100M of memory");
            rig.sh("python3 -c 'import mmap, os, time
reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
shared = b\"x\" * (40 << 20)
os.fork(); os.fork(); time.sleep(1)'");
        },
    );
}

#[test]
fn full_temporary_directories_end_the_writer_and_can_be_emptied() {
    in_each_mode(
        || limited("tmp 8M"),
        |rig| {
            let dirs = if rig.is_full() { "/tmp /var/tmp /dev/shm" } else { "$TMPDIR/{a,b,c}" };
            rig.sh("head -c 12M /dev/zero > in-project; touch $TMPDIR/small; sleep 0.6");
            let fill = format!("for d in {dirs}; do mkdir -p $d; head -c 4M /dev/zero > $d/big; done");
            is_killed(&rig, &format!("{fill}; sleep 100"), "more than 8M");
            rig.sh(&format!("for d in {dirs}; do rm $d/big; done"));
            // Slowly, so that what others delete on this disk cannot hide all of it.
            let unnamed =
                "exec > $TMPDIR/f; rm $TMPDIR/f; for _ in {1..40}; do head -c 2M /dev/zero; sleep 0.2; done";
            is_killed(&rig, unnamed, "limit tmp 16M");
        },
    );
}

#[test]
fn the_model_and_the_person_are_told_of_a_limit() {
    let ollie = limited("processes 50").up();
    ollie.session("name=s");
    ollie.model.script([shell("for _ in $(seq 80); do sleep 100 & done; wait"), say("done")]);
    ollie.turn("s", "go");
    has(ollie.model.requests()[1].last_text(), "`limit processes 100` to ~/.config/ollie/sandbox/default");
    ollie.sh("grep 'more than 50 processes' $OLLIE/session/s/chat");
}
