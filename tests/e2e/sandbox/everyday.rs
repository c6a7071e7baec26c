//! Real development commands under `default`, in both modes and at each ABI.

use super::{Rig, at_each_abi};
use crate::harness::{Ollie, toolchain_dir};

const PYTEST: &str = r#"
import multiprocessing, pexpect, socket

def exchange(server, family):
    client = socket.socket(family)
    client.connect(server.getsockname())
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"

def test_loopback():
    for address in [("127.0.0.1", 0), ("", 8123), ("localhost", 8124)]:
        server = socket.create_server(address)
        assert address[1] in (0, server.getsockname()[1])
        exchange(server, socket.AF_INET)

def test_a_socket_in_tmp_path(tmp_path):
    exchange(socket.create_server(str(tmp_path / "server.sock"), family=socket.AF_UNIX), socket.AF_UNIX)

def test_pexpect():
    child = pexpect.spawn("sh -c 'read word < /dev/tty; tty; echo got $word'")
    child.sendline("it")
    child.expect("/dev/pts/.*got it")

def test_forkserver():
    assert multiprocessing.get_context("forkserver").Pool(2).map(abs, [-1, -2]) == [1, 2]
"#;

const JAVA: &str = r#"class Temp { public static void main(String[] a) throws Exception {
    java.io.File.createTempFile("abc", null);
    var server = new java.net.ServerSocket(8125);
    new java.net.Socket("localhost", 8125).getOutputStream().write(7);
    System.out.println(server.accept().getInputStream().read() + " " + server.getLocalPort());
} }"#;

/// Each script starts in `pkg`, below the top of a repository, and must print what stands beside it.
fn table(rows: &[(&str, &str)]) {
    let machine = || {
        let ollie = Ollie::new()
            .file(".gitconfig", "[include]\npath = .identity\n[credential]\nhelper = store\n")
            .file(".identity", "[user]\nname = tester\nemail = tester@example.com\n")
            .file("project/Cargo.toml", "[workspace]\nmembers = ['pkg']\nresolver = '2'\n")
            .file("project/pytest.ini", "[pytest]\n")
            .file("project/pkg/Cargo.toml", "[package]\nname = 'pkg'\nedition = '2021'\n")
            .file("project/pkg/src/main.rs", "fn main() { println!(\"built\") }")
            .file("project/pkg/test_it.py", PYTEST)
            .file("project/pkg/Temp.java", JAVA);
        ollie.sh("git init -qb main");
        ollie
    };
    at_each_abi(machine, |mut rig: Rig| {
        rig.cd("~/project/pkg").unwrap();
        rig.spec.env.insert("PATH".into(), format!("{}:/usr/bin:/bin", toolchain_dir().display()));
        for (script, printed) in rows {
            assert_eq!(rig.sh(script), *printed, "{script}");
        }
    });
}

#[test]
fn python() {
    table(&[
        ("python3 -m pytest -q > log || cat log; grep -o '4 passed' log", "4 passed\n"),
        ("mkdir a b; touch a/f; python3 -c 'import os; os.rename(\"a/f\", \"b/f\")'; ls b", "f\n"),
        (
            "python3 -c 'import tempfile; tempfile.mkstemp()'; python3 -m venv --without-pip v; v/bin/python -V | cut -c-8",
            "Python 3\n",
        ),
    ]);
}

#[test]
fn node_and_java() {
    let server =
        "require('http').createServer((_, it) => it.end('served')).listen(3000, () => console.log('up'))";
    table(&[
        (
            &format!("read -r _ < <(node -e \"{server}\"); curl -s localhost:3000 127.0.0.1:3000"),
            "servedserved",
        ),
        ("java -Xshare:auto -XX:TieredStopAtLevel=1 Temp.java", "7 8125\n"),
    ]);
}

#[test]
fn terminals() {
    table(&[
        ("script -qec 'test -t 0 && echo tty' /dev/null", "tty\r\n"),
        (
            "SHELL=/bin/sh tmux new -d 'echo inside; sleep 600'; until tmux capture-pane -p | grep inside; do tmux has; done",
            "inside\n",
        ),
    ]);
}

#[test]
fn databases() {
    let postgres = "PATH=$PATH:$(echo /usr/lib/postgresql/*/bin | cut -d' ' -f1); export PGDATA=$TMPDIR/db
        initdb --no-sync -A trust > /dev/null; pg_ctl -s -l $TMPDIR/log -o \"-F -k $TMPDIR\" start
        psql -h localhost -Atc 'select 1' postgres; psql -h $TMPDIR -Atc 'select 2' postgres; pg_ctl -s stop";
    table(&[
        ("redis-server --save '' > log & until redis-cli ping 2> /dev/null; do kill -0 $!; done", "PONG\n"),
        (postgres, "1\n2\n"),
    ]);
}

#[test]
fn cargo_git_and_the_shell() {
    table(&[
        ("cargo run -q; ls ../target/debug/pkg", "built\n../target/debug/pkg\n"),
        ("git add ../Cargo.toml src; git commit -qm first; git log --format=%an", "tester\n"),
        (
            "git switch -qc topic; echo >> src/main.rs; git stash -q; git stash pop -q; git status -s src",
            " M src/main.rs\n",
        ),
        ("echo kept > $TMPDIR/f; mktemp > /dev/null", ""),
        ("cat $TMPDIR/f; diff <(echo a) <(echo a) > /dev/stdout", "kept\n"),
    ]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_runs_and_gets_no_socket() {
    // It exits with the errno of socket(AF_INET, SOCK_STREAM, 0).
    let source = "mov $359, %eax; mov $2, %ebx; mov $1, %ecx; xor %edx, %edx; int $128; neg %eax; mov %eax, %ebx; mov $1, %eax; int $128";
    table(&[(
        &format!(
            "echo '{source}' | as --32 -o o; ld -m elf_i386 -o narrow o 2> /dev/null; ./narrow || echo $?"
        ),
        "13\n",
    )]);
}
