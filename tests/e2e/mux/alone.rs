//! Each server stands alone, and falls alone.

use std::process::Stdio;

use ninep::{Link, Transport};

use crate::harness::Ollie;

/// Each server, and an entry of its root.
const ROOTS: [(&str, &str); 8] = [
    ("backendfs", "backends"),
    ("dirfs", "m"),
    ("execfs", "resolve"),
    ("mcpfs", "mcp"),
    ("muxfs", "ns"),
    ("sessionfs", "session"),
    ("skillfs", "sk"),
    ("toolfs", "t"),
];

/// Each server under olliesrv, and a file of the namespace that needs it.
const SUBTREES: [(&str, &str); 8] = [
    ("elevated", "elevate/pending"),
    ("backendfs", "backends"),
    ("dirfs", "p/system.md"),
    ("execfs", ""),
    ("mcpfs", "mcp"),
    ("sessionfs", "session/idx"),
    ("skillfs", "sk/idx"),
    ("toolfs", "t/idx"),
];

fn read_all_but(server: &str) -> String {
    let files = SUBTREES.iter().filter(|(name, file)| *name != server && !file.is_empty());
    files
        .fold("ls $OLLIE; cat $OLLIE/{ns,help}".into(), |script, (_, file)| format!("{script} $OLLIE/{file}"))
}

#[test]
fn each_server_listens_and_mounts_with_nothing_else_running() {
    for (server, entry) in ROOTS {
        let ollie = Ollie::new();
        ollie.server(server, &["--listen", "./socket"]);
        let mount = ollie.spawn("exec ollie-9p mount ./socket here");
        ollie.until(&format!("ls here | grep -x {entry}"));
        ollie.sh(&format!("stat here/{entry}; fusermount3 -u here"));
        mount.finish();
    }
}

#[test]
fn each_server_serves_its_standard_input_and_output() {
    for (server, entry) in ROOTS {
        let ollie = Ollie::new();
        let outcome = service::block_on(async {
            let mut command = tokio::process::Command::from(ollie.command(server));
            command.arg("--stdio").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
            let mut child = command.spawn()?;
            let pipes: Transport =
                (Box::new(child.stdout.take().unwrap()), Box::new(child.stdin.take().unwrap()));
            let pipes = parking_lot::Mutex::new(Some(pipes));
            let link = Link::new(server, move || std::future::ready(Ok(pipes.lock().take().unwrap())));
            Ok(link.attach("tester", "").list().await?)
        });
        assert!(outcome.unwrap().iter().any(|it| it.name == entry), "{server}");
    }
}

#[test]
fn a_hung_server_holds_up_only_its_own_subtree_and_the_mount_heals_when_it_is_killed() {
    let ollie = Ollie::start();
    let all = read_all_but("");
    let mount_id = r#"grep " $OLLIE " /proc/self/mountinfo"#;
    let muxfs = ollie.pid("muxfs");
    let mounted = ollie.sh(mount_id);
    for (server, file) in SUBTREES {
        ollie.sh(&format!("{all}; kill -STOP {}", ollie.pid(server)));
        let stuck = (!file.is_empty()).then(|| ollie.spawn(&format!("cat $OLLIE/{file}")));
        ollie.sh(&format!("{}; echo mount dirfs /{server} m > $OLLIE/ns", read_all_but(server)));
        assert!(stuck.as_ref().is_none_or(|it| it.running()), "{server}");
        ollie.kill9(server);
        stuck.map(|it| it.wait());
        ollie.sh(&all);
    }
    assert_eq!((ollie.pid("muxfs"), ollie.sh(mount_id)), (muxfs, mounted));
    ollie.kill9("muxfs");
    ollie.sh(&all);
}

#[test]
fn a_server_that_stays_dead_takes_away_only_its_own_subtree() {
    let ollie = Ollie::new();
    let servers = SUBTREES.map(|(server, _)| ollie.server(server, &[]));
    ollie.server("muxfs", &["--mount", ollie.settings().mount_dir().to_str().unwrap()]);
    for ((server, file), process) in SUBTREES.into_iter().zip(servers) {
        ollie.sh(&read_all_but(""));
        ollie.kill9(server);
        process.wait();
        ollie.sh(&read_all_but(server));
        if !file.is_empty() {
            ollie.fails(&format!("cat $OLLIE/{file}"));
        }
        ollie.server(server, &[]);
    }
    ollie.sh(&read_all_but(""));
}
