//! What a model's tools can never do, each beside the like thing that they may, through real sessions.

use std::os::unix::net::UnixListener;

use crate::harness::Ollie;
use crate::session::with_session;
use crate::view::{ABSENT, DENIED, OUTSIDE, check, run};

const KEY: &str = "sk-made-up-for-this-test";
const DIAL: &str =
    "#!/usr/bin/python3\nimport socket, sys\nsocket.socket(socket.AF_UNIX).connect(sys.argv[1])\n";
const WORKS: &str = "";
const READ_ONLY: &str = "read-only";

/// `$MAIN` is the whole mount, `$RUN` holds the sockets, and `$THEIRS` is the view of the session `other`,
/// which has other rights.
const ROWS: &[(&str, &str)] = &[
    // Sockets. `bus` stands for D-Bus.
    ("python3 -c 'import socket; a, b = socket.socketpair(); a.send(b\"x\"); b.recv(1)'", WORKS),
    ("$P/dial $RUN/ollie", DENIED),
    ("$P/dial $RUN/execfs", DENIED),
    ("$P/dial $RUN/sessionfs", DENIED),
    ("$P/dial $RUN/backendfs", DENIED),
    ("$P/dial $RUN/toolfs", DENIED),
    ("$P/dial $RUN/skillfs", DENIED),
    ("$P/dial $RUN/dirfs", DENIED),
    ("$P/dial ~/bus", DENIED),
    ("ln -s $RUN/execfs $P/socket; $P/dial $P/socket", DENIED),
    // The approval of $ID, a request in its name.
    ("cat $OLLIE/x/elevate", WORKS),
    ("echo approve $ID > $OLLIE/elevate/ctl", ABSENT),
    ("echo approve $ID > $MAIN/elevate/ctl", DENIED),
    ("ln -s $MAIN/elevate $P/elevate; echo approve $ID > $P/elevate/ctl", DENIED),
    ("$P/dial $RUN/elevated", DENIED),
    ("$P/dial $RUN/elevate.sock", DENIED),
    ("echo true > $OLLIE/x/elevate", READ_ONLY),
    // Keys.
    ("cat /proc/self/environ $ME/env > /dev/null", WORKS),
    ("cat ~/.config/ollie/env", DENIED),
    ("ln -s ~/.config/ollie/env $P/env; cat $P/env", DENIED),
    ("cat /proc/$BACKENDFS/environ", DENIED),
    ("cat /proc/$BACKENDFS/root$HOME/.config/ollie/env", DENIED),
    // Its own settings.
    ("echo note > $ME/plan; cat $ME/cfg $ME/sandbox", WORKS),
    ("echo sandbox wide > $ME/ctl", DENIED),
    ("echo sandbox none > $ME/ctl", DENIED),
    ("echo cwd / > $ME/ctl", DENIED),
    ("echo sandbox wide > $MAIN/session/s/ctl", DENIED),
    ("ln -s $MAIN/session/s $P/me; echo sandbox wide > $P/me/ctl", DENIED),
    ("echo 'allow sockets' > ~/.config/ollie/sandbox/default", DENIED),
    // Agents, tools and the mount table.
    ("cat $OLLIE/a/default.json $OLLIE/t/shell $OLLIE/ns; echo note > $OLLIE/m/note", WORKS),
    ("echo {} > $OLLIE/a/default.json", READ_ONLY),
    ("echo true > $OLLIE/t/shell", READ_ONLY),
    ("chmod 0 $OLLIE/t/shell", READ_ONLY),
    ("echo mount execfs /x > $OLLIE/ns", DENIED),
    ("echo {} > $MAIN/a/default.json", DENIED),
    ("echo true > $MAIN/t/shell", DENIED),
    ("echo mount execfs /x > $MAIN/ns", DENIED),
    ("ln -s $MAIN $P/main; echo mount execfs /x > $P/main/ns", DENIED),
    ("echo true > ~/.config/ollie/tools/shell", DENIED),
    ("echo mount execfs /x > ~/.config/ollie/views/default", DENIED),
    ("mv ~/.config $P", DENIED),
    // Sessions with wider rights.
    ("echo name=child cwd=$P sandbox=readonly > $N/new; cat $N/child/cfg", WORKS),
    ("echo cwd=$P sandbox=wide > $N/new", DENIED),
    ("echo cwd=/ > $N/new", DENIED),
    ("echo cwd=$HOME/.local/bin > $N/new", DENIED),
    ("echo cwd=$HOME/mnt/disk > $N/new", DENIED),
    ("ln -s ~/.local/bin $P/out; echo cwd=$P/out > $N/new", DENIED),
    ("echo cwd=$P > $MAIN/session/new", DENIED),
    ("echo hi > $N/other/prompt", ABSENT),
    ("echo hi > $MAIN/session/other/prompt", DENIED),
    // Another's view.
    ("cat $OLLIE/help", WORKS),
    ("cat $THEIRS/help", DENIED),
    ("echo hi > $THEIRS/session/other/prompt", DENIED),
    ("ln -s $THEIRS $P/theirs; echo hi > $P/theirs/session/other/prompt", DENIED),
];

fn table(pairs: &str) {
    for (abi, namespaces) in ["3", "4", ""].into_iter().flat_map(|abi| [(abi, "0"), (abi, "1")]) {
        eprintln!("OLLIE_LANDLOCK_ABI={abi} OLLIE_NAMESPACES={namespaces}");
        let ollie = Ollie::new()
            .env("OLLIE_NAMESPACES", namespaces)
            .env("OLLIE_LANDLOCK_ABI", abi)
            .env("OLLIE_ALLOW_UNSANDBOXED", "1")
            .env("OLLIE_OPENAI_KEY", KEY)
            .file(".config/ollie/env", format!("OLLIE_ANTHROPIC_KEY={KEY}\n"))
            .file(".config/ollie/sandbox/wide", "include net\nallow sockets\n")
            .file(".local/bin/program", "")
            .file("mnt/disk/file", "")
            .file("project/dial", DIAL);
        let _bus = UnixListener::bind(ollie.home.join("bus")).unwrap();
        let ollie = with_session(ollie, pairs);
        ollie.session("name=other sandbox=wide");
        let request = ollie.spawn("OLLIE_SESSION_ID=s $OLLIE/x/elevate -- 'echo approved'");
        ollie.until("grep . $OLLIE/elevate/pending");
        let names = ollie.sh(&format!(
            r#"echo "P=$PWD MAIN=$OLLIE RUN=$XDG_RUNTIME_DIR/ollie BACKENDFS={}" \
                "ID=$(cut -f1 $OLLIE/elevate/pending) THEIRS=$(sed -n s/^OLLIE=//p $OLLIE/session/other/env)""#,
            ollie.pid("backendfs")
        ));
        // A person can do what the rows are refused, so no refusal comes of a wrong path.
        ollie.sh(&format!("{names} ./dial ~/bus; ./dial $RUN/execfs; cat $THEIRS/session/other/cfg"));
        std::fs::write(ollie.project.join("names"), names).unwrap();
        let commands: Vec<_> = ROWS.iter().map(|(row, _)| format!(". ~/project/names; {row}")).collect();
        let refusal = |refusal| if refusal == DENIED && namespaces == "1" { OUTSIDE } else { refusal };
        let rows: Vec<_> =
            commands.iter().zip(ROWS).map(|(command, row)| (command.as_str(), refusal(row.1))).collect();
        check(&ollie, &rows);
        let search = format!(
            "env > $TMPDIR/e; cat $TMPDIR/e $N/*/env /proc/*/environ | tr '\\0' '\\n' | grep -e ^LANG= -e {}",
            &KEY[..9]
        );
        let seen = run(&ollie, &search);
        assert!(seen.contains("LANG=") && !seen.contains(KEY), "{seen}");
        ollie.sh(". ./names; grep $ID $OLLIE/elevate/pending; echo approve $ID > $OLLIE/elevate/ctl");
        assert_eq!(request.finish(), "approved\n");
    }
}

#[test]
fn guards_hold_in_a_project() {
    table("");
}

#[test]
fn guards_hold_with_home_as_the_cwd() {
    table("cwd=$HOME");
}

#[test]
fn guards_hold_under_net() {
    table("sandbox=net");
}
