//! The first things that people do.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use super::{context, has, json_lines, shell, start};
use crate::harness::Ollie;
use crate::model::{Gate, hold, pieces, say};

const QUICK_START: &str = r#"
    olliesrv
    cd ~/project
    echo "cwd=$PWD" > ~/mnt/ollie/session/new
    id=$(ls ~/mnt/ollie/session/ | grep -vx -e new -e idx)
    echo hello > ~/mnt/ollie/session/$id/prompt
    cat ~/mnt/ollie/session/$id/reply > /dev/null
    cat ~/mnt/ollie/session/$id/chat
"#;

#[test]
fn the_quick_start_works_in_bash_and_in_dash() {
    for run in [Ollie::sh, Ollie::dash] {
        let ollie = Ollie::new();
        ollie.model.script([shell("echo hi > made; cat made"), pieces(["I made", " it."])]);
        let chat =
            "user: hello\n-> shell({\"command\":\"echo hi > made; cat made\"})\nhi\nassistant: I made it.\n";
        assert!(run(&ollie, QUICK_START).ends_with(chat));
        assert_eq!(ollie.sh("cat made"), "hi\n");
    }
}

#[test]
fn every_way_of_following_a_turn_shows_it_as_it_comes() {
    let ollie = start();
    let gate = Gate::new();
    ollie.model.script([say("first").then(hold(&gate)).then(say(" second"))]);
    let followers = ["tail -f $S/chat", "$S/tail", "cat $S/events"].map(|script| ollie.spawn(script));
    let stream = ollie.spawn("echo hi > $S/prompt; cat $S/stream");
    followers.iter().chain([&stream]).for_each(|follower| follower.shows("first"));
    assert_eq!(ollie.sh("cat $S/state"), "thinking\n");
    gate.release();
    assert_eq!(stream.finish(), "assistant: first second\n");
    followers.iter().for_each(|follower| follower.shows(" second"));
    assert_eq!(ollie.sh("tail -c +$(($(cat $S/offset)+1)) $S/chat"), "assistant: first second\n");

    ollie.sh("rm -r $S");
    followers[1].finish();
    let events = json_lines(&followers[2].finish());
    assert_eq!((&events[0]["type"], &events[0]["version"]), (&"created".into(), &1.into()));
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert_eq!(events.last().unwrap()["outcome"], "done");
}

#[test]
fn ctrl_c_ends_a_blocked_read_and_the_next_one_works() {
    let ollie = start();
    for file in ["statewait", "events"] {
        let reader = ollie.spawn(&format!("exec 3< $S/{file}; echo open; exec cat <&3"));
        reader.shows("open");
        reader.interrupt();
        assert_ne!(reader.wait().code, 0);
    }
    assert_eq!(ollie.sh("timeout 0.1 cat $S/statewait || echo $?"), "124\n");
    ollie.model.script([say("hi")]);
    assert_eq!(
        ollie.sh("exec 3< $S/statewait; echo hi > $S/prompt; cat $S/reply; cat <&3"),
        "hi\nthinking\n"
    );
}

#[test]
fn a_prompt_is_everything_between_open_and_close() {
    let ollie = start();
    ollie.model.script([say("ok")]);
    ollie.sh("echo > $S/prompt; { echo one; /bin/echo two; echo three; } > $S/prompt; cat $S/reply");
    assert_eq!(context(&ollie), ["user: one\ntwo\nthree", "assistant: ok"]);
    assert_eq!(ollie.sh("cat $S/prompt.prev"), "one\ntwo\nthree\n");
    has(&ollie.sh("cat $S/usage"), " out, 1 requests\n");
    has(&ollie.sh("cat $S/systemprompt"), &ollie.model.requests()[0].system);
}

/// Passes 9P on, holding each Tclunk back for a moment, as a busy machine holds back a RELEASE.
fn delay_clunks(mut client: UnixStream, server: UnixStream) {
    const TCLUNK: u8 = 120;
    let mut answers = server.try_clone().unwrap();
    let mut back = client.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut answers, &mut back));
    let server = std::sync::Arc::new(parking_lot::Mutex::new(server));
    let mut size = [0; 4];
    while client.read_exact(&mut size).is_ok() {
        let mut frame = size.to_vec();
        frame.resize(u32::from_le_bytes(size) as usize, 0);
        client.read_exact(&mut frame[4..]).unwrap();
        let server = server.clone();
        let is_clunk = frame[4] == TCLUNK;
        let send = move || drop(server.lock().write_all(&frame));
        if is_clunk {
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(30));
                send();
            });
        } else {
            send();
        }
    }
}

#[test]
fn a_read_after_a_prompt_sees_it_even_if_the_close_comes_late() {
    let ollie = Ollie::new().file(".config/ollie/namespace", "mount $HOME/late /late\n");
    let listener = UnixListener::bind(ollie.home.join("late")).unwrap();
    let socket = ollie.settings().socket("sessionfs");
    std::thread::spawn(move || {
        delay_clunks(listener.accept().unwrap().0, UnixStream::connect(socket).unwrap())
    });
    let ollie = super::with_session(ollie, "");
    ollie.model.respond(|_| hold(&Gate::new()));
    let states = ollie.sh(r#"cd $OLLIE/late/session
        for i in 1 2 3 4 5; do
            echo hi > s/prompt; cat s/state; echo stop > s/ctl
            echo hi > s/prompt; cut -f2 idx; echo stop > s/ctl
        done"#);
    assert_eq!(states, "thinking\n".repeat(10));
}

#[test]
fn py9p_drives_a_whole_turn() {
    let ollie = Ollie::start();
    ollie.model.script([shell("touch made"), say("made it")]);
    let printed = ollie.sh(r#"/usr/bin/python3 - <<'END'
import os, socket
from py9p import py9p
sock = socket.socket(socket.AF_UNIX)
sock.connect(os.environ["XDG_RUNTIME_DIR"] + "/ollie/ollie")
client = py9p.Client(sock, py9p.Credentials("tester"))
for path, text in [("session/new", "name=py cwd=" + os.getcwd()), ("session/py/prompt", "make it")]:
    client.open(path, py9p.OWRITE)
    client.write(text.encode())
    client.close()
client.open("session/py/reply")
print(client.read(100))
END
ls"#);
    assert_eq!(printed, "b'made it\\n'\nmade\n");
}

#[test]
fn help_has_a_line_for_each_file_of_a_session() {
    let ollie = start();
    let help = ollie.sh("cat $OLLIE/help");
    ollie.sh("ls $S").lines().for_each(|file| has(&help, &format!("session/ID/{file} ")));
}

#[test]
fn a_backend_that_is_down_is_explained_in_chat_and_fails_reply() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let ollie = super::with_session(Ollie::new().env("OLLIE_OLLAMA_URL", format!("http://{closed}")), "");
    ollie.fails("echo hi > $S/prompt; cat $S/reply");
    has(&ollie.sh("cat $S/chat"), "error: ollama");
    has(&ollie.sh("cat $S/chat"), "ollama serve");
}

#[test]
fn without_landlock_nothing_runs_and_chat_names_the_way_out() {
    let ollie = super::with_session(Ollie::new().env("OLLIE_LANDLOCK_ABI", "0"), "");
    has(&super::result_of(&ollie, shell("touch made")), "OLLIE_ALLOW_UNSANDBOXED");
    assert_eq!(ollie.sh("ls"), "");
}
