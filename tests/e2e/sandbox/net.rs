//! The `net` profile.

use super::Rig;
use crate::harness::Ollie;

/// Brings up the loopback of a private network, and answers every query there with 192.0.2.7.
const RESOLVER: &str = r#"#!/usr/bin/python3
import fcntl, os, socket, struct
server = socket.socket(type=socket.SOCK_DGRAM)
fcntl.ioctl(server, 0x8914, struct.pack("16sH22x", b"lo", 1))
server.bind(("127.0.0.1", 53))
if os.fork():
    os.execvp("execfs", ["execfs"])
while True:
    query, asker = server.recvfrom(512)
    answer = bytes.fromhex("c00c 0001 0001 00000001 0004 c0000207")
    server.sendto(query[:2] + bytes.fromhex("8180 0001 0001 0000 0000") + query[12:] + answer, asker)
"#;

#[test]
fn names_resolve_under_net_when_resolv_conf_is_a_link_out_of_etc() {
    for abi in ["3", "4", ""] {
        let ollie = Ollie::new().env("OLLIE_LANDLOCK_ABI", abi).file("resolver", RESOLVER);
        let ollie = ollie
            .file("etc/nsswitch.conf", "hosts: dns\n")
            .file("stub", "nameserver 127.0.0.1\nsearch test\n");
        ollie.sh("ln -s ~/stub ~/etc/resolv.conf");
        ollie.spawn("exec unshare -Urnm sh -ec 'mount --bind ~/etc /etc; exec ~/resolver'");
        ollie.until("ollie-9p -a execfs ls /");
        let mut rig = Rig::dial(ollie);
        let lookup = "python3 -c 'import socket; print(socket.gethostbyname(\"mine.test\"))'";
        rig.fails(lookup, "gaierror");
        rig.spec.profile = "net".into();
        assert_eq!(rig.sh(&format!("grep -q nameserver /etc/resolv.conf; {lookup}")), "192.0.2.7\n");
    }
}
