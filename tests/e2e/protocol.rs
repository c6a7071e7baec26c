//! ollie's servers under a 9P2000 client that is not our code: py9p, from PyPI's p9fs.

use crate::harness::{Ollie, quote};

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
