//! Tools on another machine, which here is another home directory behind a real sshd on loopback.

use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::harness::{Ollie, Process, bin_dir, eventually};
use crate::model::{KEY, call, say};
use crate::session::{has, result_of, shell, with_session};

/// sshd looks its user up, and the one that tests run as may have no shell. So it gets a user database
/// of its own, from nss_wrapper.
fn sshd(ollie: &Ollie) -> u16 {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let daemon = ollie.spawn(&format!(
        r#"mkdir -p ~/far/work; cd ~
        ssh-keygen -q -t ed25519 -N '' -f host; ssh-keygen -q -t ed25519 -N '' -f id
        echo "tester:x:$(id -u):$(id -g)::$HOME/far:/bin/sh" > passwd; echo "tester:x:$(id -g):" > group
        export LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$HOME/passwd NSS_WRAPPER_GROUP=$HOME/group
        exec $(command -v sshd) -De -f /dev/null -h ~/host -p {port} -o ListenAddress=127.0.0.1 \
            -o AuthorizedKeysFile=$HOME/id.pub -o StrictModes=no -o PidFile=none"#
    ));
    eventually("sshd to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok() || !daemon.running());
    assert!(daemon.running(), "{}", daemon.stderr());
    port
}

/// Session `s`, whose tools run in `~/far/work`, and the `ollie-9p srv` that carries them.
fn far_away() -> (Ollie, Process) {
    let ollie = Ollie::new();
    let port = sshd(&ollie);
    let bin = bin_dir().display();
    let srv = ollie.spawn(&format!(
        "exec ollie-9p srv box -- ssh -F /dev/null -i ~/id -p {port} -o IdentityAgent=none -o BatchMode=yes \
         -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null tester@127.0.0.1 {bin}/execfs --stdio"
    ));
    eventually("the post", || ollie.settings().socket("box").exists() || !srv.running());
    assert!(srv.running(), "{}", srv.stderr());
    (with_session(ollie, "exec=box cwd=~/work"), srv)
}

#[test]
fn ssh_carries_a_turn_under_the_far_sandbox() {
    let (ollie, _srv) = far_away();
    ollie.sh("echo Far rules. > ~/far/work/AGENTS.md");
    result_of(&ollie, call("file_write", json!({"path": "made", "content": "there\n"})));
    assert_eq!(ollie.sh("cat ~/far/work/made; ls"), "there\n");
    let system = &ollie.model.requests()[0].system;
    assert!(system.contains("Far rules.") && !system.contains("OLLIE"));

    let env = result_of(&ollie, shell("env"));
    assert!(env.contains("/far/work\n") && !env.contains("OLLIE=") && !env.contains(KEY));
    has(&result_of(&ollie, shell("touch ~/outside")), "Read-only file system");
}

#[test]
fn a_dropped_link_fails_the_call_kills_the_command_and_is_made_again() {
    let (ollie, srv) = far_away();
    ollie.model.script([shell("echo $$ > pid; sleep 60"), shell("echo back"), say("done")]);
    ollie.sh("echo go > $S/prompt");
    ollie.until("test -s ~/far/work/pid");
    ollie.sh(&format!("kill -9 $(pgrep -P {}); cat $S/reply", srv.pid));
    ollie.until("test ! -e /proc/$(cat ~/far/work/pid)");
    let requests = ollie.model.requests();
    has(requests[1].last_text(), "not connected");
    assert_eq!(requests[2].last_text(), "back\n");

    srv.interrupt();
    srv.wait();
    assert!(!ollie.settings().socket("box").exists());
    has(&result_of(&ollie, shell("true")), "cannot reach");
}

#[test]
fn a_command_that_is_no_server_or_a_name_in_use_is_refused() {
    let ollie = Ollie::start();
    has(&ollie.fails("ollie-9p srv box -- echo hello there"), "no 9P server answers");
    has(&ollie.fails("ollie-9p srv box -- no-such-program"), "No such file");
    has(&ollie.fails("ollie-9p srv execfs -- execfs --stdio"), "another server is listening");
    ollie.fails("echo exec=box > $OLLIE/session/new");
}
