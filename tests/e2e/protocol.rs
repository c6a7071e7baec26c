//! ollie against 9P code that is not ours: py9p, from PyPI's p9fs, for 9P2000, and diod for 9P2000.L.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use ninep::Qid;
use ninep::wire::{FCall, Message, NOFID};

use crate::harness::{Ollie, eventually, quote};
use crate::model::say;

const PRELUDE: &str = r#"
import socket, sys
from py9p import py9p

line = socket.socket(socket.AF_UNIX)
line.connect(sys.argv[1])
fs = py9p.Client(line, py9p.Credentials("tester"), ver=py9p.Version.v9P2000)

def rest():
    text = b"".join(iter(lambda: fs.read(4096), b"")).decode()
    fs.close()
    return text

def read(path):
    fs.open(path)
    return rest()

def ask(path, query):
    fs.open(path, py9p.ORDWR)
    fs.write(query.encode())
    return rest()
"#;

/// What `script` prints, with `fs` a client of `server`.
#[track_caller]
fn py9p(ollie: &Ollie, server: &str, script: &str) -> String {
    let socket = ollie.settings().socket(server);
    let program = text::lines(script).fold(PRELUDE.to_owned(), |program, (_, line)| program + line + "\n");
    ollie.sh(&format!("python3 -c {} {}", quote(&program), quote(socket.to_str().unwrap())))
}

#[test]
fn py9p_creates_lists_reads_and_removes_stored_files() {
    let ollie = Ollie::new().file("notes/old", "");
    ollie.server("dirfs", &["notes=~/notes"]);
    let script = r#"
        fs.create("notes/new"); fs.write(b"hello"); fs.close()
        fs.rm("notes/old")
        print(read("notes/new"), fs.stat("notes/new")[0].length)
        fs.open("notes"); print([entry.name for entry in fs.lsdir()])
    "#;
    assert_eq!(py9p(&ollie, "dirfs", script), "hello 5\n[b'new']\n");
    assert_eq!(ollie.sh("cat ~/notes/*"), "hello");
}

#[test]
fn py9p_asks_a_request_file() {
    let ollie = Ollie::new();
    ollie.server("toolfs", &[]);
    assert!(
        py9p(&ollie, "toolfs", r#"print(ask("tools", "shell"))"#).starts_with("## shell\ndescription: Run")
    );
}

/// ollie, with a diod that exports `~/export` mounted at `$OLLIE/far`.
fn with_diod() -> Ollie {
    let script = "mount -c $HOME/diod /far $HOME/export\n";
    let ollie = Ollie::new().file("export/old", "from afar\n").file(".config/ollie/namespace", script);
    ollie.spawn("exec diod -f -n -N -c /dev/null -L stderr -l ~/diod -e ~/export");
    ollie.until("diodls -s ~/diod -a ~/export");
    ollie.up()
}

#[test]
fn diod_is_read_written_listed_renamed_and_removed_through_the_mount() {
    let ollie = with_diod();
    let script = r#"
        cd $OLLIE/far; cat old
        echo first > new; echo one > new; echo two >> new; chmod 750 new; touch -d @1000 new
        mkdir dir; mv new renamed; mv old dir/; ls . dir
        stat -c '%a %s %Y' renamed ~/export/renamed; cat ~/export/renamed
        sed -i s/one/1/ renamed; cat renamed
        head -c 3000000 /dev/urandom > ~/big; cp ~/big big; cmp ~/big big; cmp ~/big ~/export/big
        rm -r dir big; ls ~/export
    "#;
    let expected =
        "from afar\n.:\ndir\nrenamed\n\ndir:\nold\n750 8 1000\n750 8 1000\none\ntwo\n1\ntwo\nrenamed\n";
    assert_eq!(ollie.sh(script), expected);
    assert!(ollie.fails("cat $OLLIE/far/old").contains("No such file"));
    assert!(ollie.fails("cd $OLLIE/far; mkdir d; touch d/f; rmdir d").contains("not empty"));
}

#[test]
fn an_open_file_on_diod_outlives_its_name() {
    let script =
        "cd $OLLIE/far; exec 3>f; mv f g; echo kept >&3; cat g; exec 4<g; rm g; read -r x <&4; echo $x";
    assert_eq!(with_diod().sh(script), "kept\nkept\n");
}

#[test]
fn a_directory_that_diod_does_not_export_is_named() {
    let ollie = with_diod().file("wrong", "mount $HOME/diod /bad /nonesuch\n");
    ollie.server("muxfs", &["--ns", "../wrong", "--listen", "mux"]);
    let refusal = ollie.fails("ollie-9p -a ./mux ls bad");
    assert!(refusal.contains(r#"attaching to "/nonesuch""#), "{refusal}");
}

#[test]
fn a_long_listing_from_diod_has_each_name_once() {
    let script = "cd ~/export; seq -f %060g 1500 | xargs touch; diff <(ls) <(ls $OLLIE/far); ls | wc -l";
    assert_eq!(with_diod().sh(script), "1501\n");
}

#[test]
fn inode_numbers_survive_hard_links_and_a_renamed_directory() {
    let script = r#"
        ln ~/export/old ~/export/twin; cd $OLLIE/far; cat old twin; rm twin; cat old
        mkdir -p a/b; echo deep > a/b/f; cd a/b; mv $OLLIE/far/a $OLLIE/far/z; cat f $OLLIE/far/z/b/f
    "#;
    assert_eq!(with_diod().sh(script), "from afar\n".repeat(3) + "deep\ndeep\n");
}

#[test]
fn links_and_pipes_on_diod_are_listed_and_removed_but_never_followed() {
    let ollie = with_diod().file("outside/secret", "secret");
    ollie.sh("cd ~/export; ln -s ../outside dir; ln -s ../outside/secret file; mkfifo pipe");
    assert_eq!(ollie.sh("cd $OLLIE/far; stat -c '%n %a %s' dir file pipe"), "dir 0 0\nfile 0 0\npipe 0 0\n");
    for script in ["cat $OLLIE/far/pipe", "echo x > $OLLIE/far/file", "chmod 777 $OLLIE/far/file"] {
        assert!(ollie.fails(script).contains("not supported"), "{script}");
    }
    assert!(ollie.fails("ollie-9p read far/file").contains("this is a symbolic link"));
    assert!(ollie.fails("ollie-9p read far/dir/secret").contains("not a directory"));
    assert_eq!(ollie.sh("cd $OLLIE/far; rm -rf dir file pipe; ls; cat ~/outside/secret"), "old\nsecret");
}

#[test]
fn diods_clients_read_a_lone_server() {
    let ollie = Ollie::new().file("notes/a", "alpha\n");
    ollie.server("dirfs", &["notes=~/notes"]);
    let at = "-s $XDG_RUNTIME_DIR/ollie/dirfs";
    assert_eq!(ollie.sh(&format!("diodls {at} -a /notes; diodcat {at} -a / notes/a")), "a\nalpha\n");
    let long =
        ollie.sh(&format!("chmod 640 ~/notes/a; diodls -l {at} -a / notes | awk '{{print $1, $5, $NF}}'"));
    assert!(long.ends_with("\n-rw-r-----. 6 a\n"), "{long}");
    assert!(ollie.fails(&format!("diodcat {at} -a / notes/b")).contains("No such file"));
}

#[test]
fn diods_clients_read_the_namespace_and_wait_on_a_blocking_file() {
    let ollie = Ollie::start();
    let at = "-s $XDG_RUNTIME_DIR/ollie/ollie -a /";
    ollie.sh(&format!(
        "diff <(diodls {at} | sort) <(ls $OLLIE | sort); diodcat {at} help | cmp - $OLLIE/help"
    ));
    ollie.model.respond(|_| say("hi"));
    let id = ollie.session("");
    let blocked = ollie.spawn(&format!("exec diodcat {at} session/{id}/events"));
    let waiting = ollie.spawn(&format!("exec diodcat {at} session/{id}/statewait"));
    assert_eq!(ollie.sh(&format!("diodcat {at} session/{id}/state")), "idle\n");
    assert!(blocked.running() && waiting.running());
    // A change that comes before its open is not one that it waits for.
    eventually("statewait to see a change", || {
        ollie.sh(&format!("echo hello > $OLLIE/session/{id}/prompt; cat $OLLIE/session/{id}/stream"));
        !waiting.running()
    });
    assert!(matches!(&*waiting.finish(), "thinking\n" | "idle\n"));
    ollie.sh(&format!("rmdir $OLLIE/session/{id}"));
    assert!(blocked.wait().stdout.contains("hello"));
}

/// A 9P2000.L connection that sends what it is told to. Fid 0 is `aname`.
struct Raw(UnixStream);

impl Raw {
    fn attach(ollie: &Ollie, server: &str, aname: &str) -> Self {
        let mut raw = Self(UnixStream::connect(ollie.settings().socket(server)).unwrap());
        raw.call(Message::Tversion { msize: 8192, version: "9P2000.L".into() });
        let attach =
            FCall::TAttach { fid: 0, afid: NOFID, uname: "".into(), aname: aname.into(), n_uname: 0 };
        assert!(matches!(raw.call(attach), Message::Rattach { qid } if qid.is(Qid::DIR)));
        raw
    }

    /// The reply, or nothing if the server hangs up.
    fn send(&mut self, bytes: &[u8]) -> Option<Message> {
        self.0.write_all(bytes).unwrap();
        let mut size = [0; 4];
        self.0.read_exact(&mut size).ok()?;
        let mut frame = vec![0; u32::from_le_bytes(size) as usize - 4];
        self.0.read_exact(&mut frame).unwrap();
        Some(Message::decode(frame.into()).unwrap().1.unwrap())
    }

    fn call(&mut self, request: impl Into<Message>) -> Message {
        let mut bytes = bytes::BytesMut::new();
        request.into().encode(1, &mut bytes);
        self.send(&bytes).unwrap()
    }
}

fn errno(errno: i32) -> Message {
    FCall::RlError { ecode: errno as u32 }.into()
}

#[test]
fn a_linux_client_creates_renames_and_removes_stored_files() {
    let ollie = Ollie::new().file("notes/old", "");
    ollie.server("dirfs", &["notes=~/notes"]);
    let mut raw = Raw::attach(&ollie, "dirfs", "notes");
    raw.call(FCall::TMkDir { dfid: 0, name: "dir".into(), mode: 0o755, gid: 0 });
    raw.call(Message::Twalk { fid: 0, newfid: 1, names: vec![] });
    raw.call(FCall::TlCreate { fid: 1, name: "a".into(), flags: libc::O_WRONLY as u32, mode: 0o644, gid: 0 });
    raw.call(Message::Twrite { fid: 1, offset: 0, data: "hello".into() });
    raw.call(FCall::TRename { fid: 1, dfid: 0, name: "b".into() });
    raw.call(Message::Tclunk { fid: 1 });
    raw.call(FCall::TRenameAt { olddirfid: 0, oldname: "b".into(), newdirfid: 0, newname: "c".into() });
    raw.call(FCall::TUnlinkAt { dirfd: 0, name: "old".into(), flags: 0 });
    raw.call(Message::Twalk { fid: 0, newfid: 2, names: vec!["dir".into()] });
    let across = FCall::TRenameAt { olddirfid: 0, oldname: "c".into(), newdirfid: 2, newname: "c".into() };
    assert_eq!(raw.call(across), errno(libc::EXDEV));
    assert_eq!(ollie.sh("cd ~/notes; ls -F; cat c"), "c\ndir/\nhello");
}

#[test]
fn malformed_linux_frames_are_refused_while_the_server_lives_on() {
    let ollie = Ollie::new().file("notes/a", "alive");
    ollie.server("dirfs", &["notes=~/notes"]);
    let mut raw = Raw::attach(&ollie, "dirfs", "");
    let listing_of_4g = &b"\x0b\0\0\0\x29\x01\0\xff\xff\xff\xff"[..];
    let write_of_4g = b"\x17\0\0\0\x76\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff";
    let name_past_the_end = b"\x0d\0\0\0\x48\x01\0\0\0\0\0\xff\xff";
    let name_not_utf8 = b"\x12\0\0\0\x4c\x01\0\0\0\0\0\x01\0\xff\0\0\0\0";
    let cut_short = b"\x08\0\0\0\x0c\x01\0\0";
    let no_such_type = b"\x07\0\0\0\x06\x01\0";
    for frame in [listing_of_4g, write_of_4g, name_past_the_end, name_not_utf8, cut_short, no_such_type] {
        assert_eq!(raw.send(frame), Some(errno(libc::EINVAL)), "{frame:?}");
    }
    for frame in [&b"\xff\xff\xff\xff"[..], b"\0\0\0\0", b"\x05\0\0\0\x0c"] {
        assert_eq!(Raw::attach(&ollie, "dirfs", "").send(frame), None);
    }
    assert_eq!(raw.call(FCall::TFSync { fid: 0 }), FCall::RFSync.into());
    assert_eq!(ollie.sh("diodcat -s $XDG_RUNTIME_DIR/ollie/dirfs -a / notes/a"), "alive");
}
