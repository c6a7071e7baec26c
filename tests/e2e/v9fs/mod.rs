//! Linux's own 9P client, under qemu. `scripts/test --v9fs` makes the guest and runs these.

use std::time::Duration;

use crate::harness::{Ollie, bin_dir};
use crate::model::{Gate, Reply, Request, hold, say};
use crate::session::shell;

const BOOT: &str = r#"
    cd; cp -r "$GUEST/root/." guest; printf %s ~/project > guest/project
    (cd guest; find . | bin/busybox cpio -o -H newc) > initramfs
    qemu-system-x86_64 -m 256 -nodefaults -nic none -display none -no-reboot \
        -kernel "$GUEST/vmlinuz" -initrd initramfs -append "console=ttyS0 quiet panic=-1 version=$VERSION" \
        -serial file:/dev/stderr -serial stdio \
        -device virtio-serial -chardev "socket,id=ollie,path=$SOCKET" -device virtserialport,chardev=ollie
"#;

/// v9fs repeats a short read until the caller's buffer is full, so only reads of one byte see a stream live.
const FINDINGS: &str = "\
new: s|
id: other|
turn: heard made|idle|
stream: assistant: heard made|
chat: 1|
append: heard again|
large: 40000|
truncate: short|more|
listing: 1|
missing: cat: can't open 'session/s/absent': No such file or directory|
refused: sh: write error: Invalid argument|1|
rename: s|moved|
remove: s|
open stream by the byte: assistant: begun|
open stream by the block:
open stream by cat:
events by the byte: 1|
after a reader is killed: thinking|idle|
";

fn respond(request: &Request) -> Reply {
    match request.last_text().trim() {
        "hello" => shell("echo made | tee file"),
        "slowly" => say("begun\n").then(hold(&Gate::new())),
        text => say(format!("heard {text}")),
    }
}

fn check(version: &str) {
    let guest = bin_dir().with_file_name("v9fs");
    assert!(guest.join("vmlinuz").exists(), "there is no guest: run scripts/test --v9fs");
    let ollie = Ollie::start();
    let socket = ollie.settings().socket("ollie");
    let ollie = ollie
        .file("guest/init", include_str!("init"))
        .file("guest/script", include_str!("script"))
        .env("GUEST", guest.to_str().unwrap())
        .env("SOCKET", socket.to_str().unwrap())
        .env("VERSION", version)
        .patience(Duration::from_secs(90));
    ollie.model.respond(respond);
    let found = ollie.sh(BOOT).replace(" \r", "").replace('\r', "");
    assert!(found == FINDINGS, "the guest found:\n{found}");
    assert_eq!(ollie.sh("cat file"), "made\n");
}

#[test]
#[ignore = "needs qemu and a guest: scripts/test --v9fs"]
fn v9fs_takes_a_turn_in_9p2000() {
    check("9p2000");
}

#[test]
#[ignore = "needs qemu and a guest: scripts/test --v9fs"]
fn v9fs_takes_a_turn_in_9p2000_l() {
    check("9p2000.L");
}
