//! What an owner's commands share with each other, and with nobody else.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::{Rig, at_each_abi, in_each_mode};
use crate::harness::{Ollie, eventually};

/// Serves its second argument at the address that is its first, over HTTP.
const SERVE: &str = r#"#!/usr/bin/python3
import socket, sys
address = eval(sys.argv[1])
server = socket.create_server(address, family=socket.AF_UNIX if type(address) is str else socket.AF_INET)
print("up", flush=True)
while True:
    with server.accept()[0] as client:
        client.recv(999)
        client.send(b"HTTP/1.0 200 OK\r\n\r\n" + sys.argv[2].encode())
"#;

fn machine() -> Ollie {
    Ollie::new().file("project/serve", SERVE)
}

#[test]
fn two_owners_serve_one_port_and_a_person_reaches_each_at_another() {
    at_each_abi(machine, |mut rig| {
        // The user's own service has the number too.
        let theirs = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = theirs.local_addr().unwrap().port();
        let mut servers = Vec::new();
        for owner in ["one", "two"] {
            rig.spec.owner = owner.into();
            rig.fails(&format!("echo > /dev/tcp/127.0.0.1/{port}"), "Connection refused");
            servers.push(rig.serve(&format!(r#"./serve '("0.0.0.0", {port})' {owner}"#)));
            assert_eq!(rig.sh(&format!("curl -s localhost:{port}")), owner);
            rig.fails(&format!(r#"./serve '("127.0.0.1", {port})' again"#), "Address already in use");
        }
        rig.spec.owner = "one".into();
        let ports = rig.wait(rig.sandbox().ports()).unwrap();
        let url = ports.trim_end().strip_prefix(&format!("{port}\t")).unwrap();
        assert!(url.starts_with("http://127.0.0.1:") && !url.ends_with(&format!(":{port}/")), "{url}");
        assert_eq!(rig.ollie.sh(&format!("curl -s {url}")), "one");
        rig.spec.owner = "two".into();
        rig.fails(&format!("curl -sS {url}"), "connect");
        servers.into_iter().for_each(|(server, _)| rig.wait(server.kill()));
        assert_eq!(rig.wait(rig.sandbox().ports()).unwrap(), "");
    });
}

#[test]
fn its_unix_sockets_work_from_call_to_call_and_the_users_are_out_of_reach() {
    at_each_abi(machine, |mut rig| {
        let name = rig.ollie.home.display().to_string();
        let theirs = [
            UnixListener::bind(rig.ollie.project.join("theirs")).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        for profile in ["default", "net"] {
            rig.spec.profile = profile.into();
            let _servers = [format!("\"{profile}\""), format!("\"\\0{name}{profile}\"")]
                .map(|it| rig.serve(&format!("./serve '{it}' mine")));
            let fetch = format!(
                "curl -s --unix-socket {profile} x; curl -s --abstract-unix-socket {name}{profile} x"
            );
            assert_eq!(rig.sh(&fetch), "minemine");
            rig.fails("curl -sS --unix-socket theirs x", "connect");
            rig.fails(&format!("curl -sS --abstract-unix-socket {name} x"), "connect");
        }
        for listener in theirs {
            listener.set_nonblocking(true).unwrap();
            listener.accept().unwrap_err();
        }
    });
}

#[test]
fn a_connect_rule_opens_one_of_the_users_sockets() {
    let machine =
        || Ollie::new().file(".config/ollie/sandbox/default", "include default\nconnect ~/daemon\n");
    at_each_abi(machine, |rig| {
        let _theirs = ["daemon", "other"].map(|name| UnixListener::bind(rig.ollie.home.join(name)).unwrap());
        let dial = |name| {
            format!(
                "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' ~/{name}"
            )
        };
        rig.sh(&dial("daemon"));
        rig.denied(&dial("other"));
    });
}

#[test]
fn the_users_terminal_and_limits_are_out_of_reach() {
    in_each_mode(Ollie::new, |rig| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let name = nix::unistd::ttyname(&terminal.slave).unwrap();
        rig.ollie.sh(&format!("exec 3<> {}", name.display()));
        rig.denied(&format!("python3 -c 'import os; os.open({name:?}, os.O_RDWR)'"));
        let pid = rig.ollie.pid("execfs");
        assert_ne!(rig.run(&format!("prlimit --pid {pid} --core=0:0")).unwrap().code, 0);
    });
}

#[test]
fn in_the_full_mode_nothing_else_of_the_users_can_be_touched() {
    let machine = || Ollie::new().file(".ssh/id", "").file(".local/bin/tool", "#!/bin/sh\n");
    at_each_abi(machine, |rig| {
        if !rig.is_full() {
            return rig.denied("touch /tmp/made-by-a-command");
        }
        let queue = rig.ollie.sh("ipcmk -Q | grep -o '[0-9]*$'");
        for script in ["chmod 644 ~/.ssh/id", "stat ~/.ssh", "chmod 0 ~/.local/bin/tool", "touch ~/new"] {
            rig.denied(script);
        }
        rig.fails(&format!("ipcrm -q {queue}"), "invalid id");
        rig.ollie.sh(&format!("ipcrm -q {queue}"));
        assert_eq!(rig.sh("ps -eo comm= | grep -c execfs || true"), "0\n");
        let name = rig.ollie.home.parent().unwrap().file_name().unwrap().display().to_string();
        let files = format!("{{/tmp,/var/tmp,/dev/shm}}/{name}.own");
        rig.sh(&format!("touch {files}"));
        rig.sh(&format!("ls {files}"));
        rig.ollie.sh(&format!("for file in {files}; do test ! -e $file; done"));
    });
}

#[test]
fn an_idle_enclosure_is_dropped_and_its_files_are_kept() {
    let rig = Rig::on(Ollie::new());
    let holders = || rig.ollie.spawn(&format!("pgrep -P {}", rig.ollie.pid("execfs"))).wait().stdout;
    rig.sh("echo kept > /tmp/f");
    assert_ne!(holders(), "");
    rig.sandbox.take();
    eventually("the holder to end", || holders().is_empty());
    assert_eq!(rig.sh("cat /tmp/f"), "kept\n");
}

#[test]
fn a_machine_that_refuses_user_namespaces_gets_the_fallback_and_is_told_why() {
    let ollie = machine();
    // The limit is set in an outer namespace, and leaves room only for the one in which execfs is no root.
    let limit =
        "echo 1 > /proc/sys/user/max_user_namespaces; exec unshare -U --map-user 1000 --map-group 1000";
    ollie.spawn(&format!("exec unshare -Ur sh -ec '{limit} execfs'"));
    ollie.until("ollie-9p -a execfs ls /");
    let rig = Rig::dial(ollie);
    let description = rig.survey().unwrap().description;
    for part in [
        "mode: fallback\n",
        "lacks: its own /tmp",
        "fix: the full mode needs user namespaces. They are refused",
    ] {
        crate::session::has(&description, part);
    }
    let _server = rig.serve(r#"./serve '("", 3000)' served"#);
    assert_eq!(rig.sh("curl -s localhost:3000; script -qec tty /dev/null | cut -c-8"), "served/dev/pts\n");
}
