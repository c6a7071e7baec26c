//! A view over time: renames, kills, and servers that fail.

use super::{check, detach, furnished, obey, run};
use crate::harness::Ollie;
use crate::session::{has, start, with_session};

/// Runs `command` in a new session `t`, by way of sessionfs's own socket.
fn without_the_mount(command: &str) -> String {
    format!(
        "p() {{ ollie-9p -a sessionfs \"$@\"; }}; echo name=t cwd=$PWD | p write session/new
        echo 'RUN {command}' | p write session/t/prompt; p read session/t/reply"
    )
}

#[test]
fn a_detached_command_keeps_its_view_through_a_rename_and_loses_writing_to_readonly() {
    let ollie = with_session(furnished(), "");
    let path = run(&ollie, "echo $OLLIE");
    has(&ollie.sh("cat $S/systemprompt"), path.trim());
    let command = "after() { until test -e ~/project/$1; do sleep 0.02; done; }; after renamed
        cat $OLLIE/session/t/state > $OLLIE/m/f; cd $OLLIE/m; touch ready; after narrowed; rm f";
    detach(&ollie, command);
    ollie.sh("echo rn t > $S/ctl; touch renamed");
    ollie.until("test -e $OLLIE/m/@projects/*/ready");
    let output = ollie.sh("T=$OLLIE/session/t; echo sandbox readonly > $T/ctl; touch narrowed
        cat $T/proc/1/wait $T/proc/1/out");
    has(&output, "cannot remove 'f': Permission denied");
    assert_eq!(ollie.sh("cat $OLLIE/m/@projects/*/f"), "idle\n");
    has(&ollie.sh("cat $OLLIE/session/t/env"), &format!("OLLIE={path}"));
}

#[test]
fn a_change_on_either_side_shows_at_once_on_the_other() {
    let ollie = start();
    let view = run(&ollie, "touch $OLLIE/m/first; echo $OLLIE");
    ollie.sh(&format!(
        "set -e; for pair in \"$OLLIE {0}\" \"{0} $OLLIE\"; do set -- $pair
            memory() {{ if test -d $1/m/@projects; then echo $1/m/@projects/*; else echo $1/m; fi; }}
            a=$(memory $1) b=$(memory $2)
            test ! -e $b/f; echo one > $a/f; grep one $b/f
            echo longer > $a/g; mv $a/g $a/f; grep longer $b/f; rm $a/f; test ! -e $b/f
            cat $2/session/s/state; echo rn t > $1/session/s/ctl; test ! -e $2/session/s
            echo rn s > $2/session/t/ctl; test ! -e $1/session/t
        done",
        view.trim()
    ));
}

#[test]
fn a_view_ends_with_its_session_and_returns_with_it() {
    let ollie = start();
    let view = run(&ollie, "cat $ME/state > /dev/null; echo $OLLIE");
    ollie.sh("rmdir $S; echo restore=s > $OLLIE/session/new");
    check(&ollie, &[("echo name=kid > $N/new; echo rn t > $N/kid/ctl; echo x > $ME/plan", "")]);
    ollie.sh("echo kill > $S/ctl");
    has(&ollie.fails(&format!("ls {view}")), "No such file");
}

#[test]
fn the_kernel_is_made_to_forget_the_views_of_ended_sessions() {
    let ollie = Ollie::start();
    let ended = ollie.session("");
    let living = ollie.session("");
    let held = ollie.sh(&format!(
        "exec 4<$OLLIE/.view/{ended} 5<$OLLIE/.view/{living}; rmdir $OLLIE/session/{ended}
        for n in $(seq 16); do
            exec 3<>$OLLIE/session/new; echo cwd=$PWD >&3; test -d $OLLIE/.view/$(cat <&3)
        done
        until readlink /proc/$$/fd/4 | grep -q deleted; do sleep 0.02; done; readlink /proc/$$/fd/5"
    ));
    assert!(held.ends_with(&format!("{living}\n")), "{held}");
}

#[test]
fn a_view_outlasts_the_restart_of_any_server() {
    let ollie = start();
    for server in ["dirfs", "sessionfs", "muxfs"] {
        check(&ollie, &[("cat $ME/state $OLLIE/agents; echo x >> $OLLIE/m/f", "")]);
        ollie.kill9(server);
    }
    assert_eq!(run(&ollie, "cat $OLLIE/m/f"), "x\nx\nx\n");
}

#[test]
fn tools_run_while_the_mount_hangs() {
    let ollie = Ollie::start();
    obey(&ollie);
    let muxfs = ollie.pid("muxfs");
    let turn = without_the_mount("echo ran");
    assert_eq!(ollie.sh(&format!("trap 'kill -CONT {muxfs}' EXIT; kill -STOP {muxfs}; {turn}")), "ran\n");
}

#[test]
fn with_no_mount_tools_run_and_are_promised_no_view() {
    let ollie = furnished();
    ollie.sh("olliesrv --no-mount");
    obey(&ollie);
    assert_eq!(ollie.sh(&without_the_mount("echo ${OLLIE-unset}")), "unset\n");
    let prompt = ollie.sh("ollie-9p read session/t/systemprompt");
    assert!(prompt.contains("Be brief.") && !prompt.contains("Look in"), "{prompt}");
}
