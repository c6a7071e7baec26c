//! A write is done whole, or changes nothing.

use super::{has, result_of, shell, start};
use crate::harness::Ollie;

fn everything(ollie: &Ollie) -> String {
    ollie.sh("cd $OLLIE; cat session/idx session/*/{cfg,plan,context}; ls tr ~/project")
}

#[test]
fn a_refused_restore_leaves_the_session_to_be_restored() {
    let ollie = start();
    ollie.session("name=taken");
    let before = ollie.sh("echo my plan > $S/plan; cat $S/plan $S/cfg; rmdir $S");
    for refused in [
        "restore=s cwd=/no/such",
        r"restore=s\ncwd=/no/such",
        "restore=s name=taken",
        r"restore=s name=new maxSteps=1\nwhat=1",
    ] {
        ollie.fails(&format!(r"printf '{refused}\n' > $OLLIE/session/new"));
        assert_eq!(ollie.sh("cut -f1 $OLLIE/session/idx"), "taken\n", "{refused}");
    }
    assert_eq!(ollie.sh("echo restore=s > $OLLIE/session/new; cat $S/plan $S/cfg"), before);
}

#[test]
fn one_write_to_ctl_does_all_of_its_commands_or_none() {
    let ollie = start();
    result_of(&ollie, shell("echo one > file"));
    ollie.sh("echo mine > file");
    let before = everything(&ollie);
    for commands in [
        r"rn x\nfork x",
        r"fork x\nrn x",
        r"fork x\nfork x",
        r"sandbox readonly\nfork s",
        r"kill\nrn x",
        r"clear\nundo",
        r"rn x\nredo",
        r"rn x\nfork y\nsave\nsandbox net\nundo",
    ] {
        ollie.fails(&format!(r"env printf '{commands}\n' > $S/ctl"));
        assert_eq!(everything(&ollie), before, "{commands}");
    }
    ollie.sh(r"env printf 'rn x\nfork s\n' > $S/ctl; test -d $OLLIE/session/x -a -d $S");
}

#[test]
fn a_long_value_is_kept_whole_or_refused() {
    let ollie = start();
    for length in [4091, 5000, 8187, 12_000] {
        let value = "/a".repeat(length)[..length].to_owned();
        assert_eq!(
            ollie.sh(&format!("echo path={value} > $S/cfg; grep ^path $S/cfg")),
            format!("path={value}\n")
        );
        let made = ollie.session(&format!("path={value}"));
        assert_eq!(ollie.sh(&format!("grep ^path $OLLIE/session/{made}/cfg")), format!("path={value}\n"));
    }
    let before = everything(&ollie);
    ollie.fails(&format!("echo path={} > $S/cfg", "x".repeat(20_000)));
    has(&ollie.sh("tail -1 $OLLIE/errors"), "at most 16384 bytes");
    assert_eq!(everything(&ollie), before);
}

#[test]
fn a_name_that_only_resembles_an_agents_is_not_a_persons() {
    let ollie = start();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for server in ["sessionfs", "mcpfs", "elevated", "toolfs"] {
        let list = |user: &str| {
            runtime.block_on(async {
                ninep::Link::unix(ollie.settings().socket(server)).attach(user, "").list().await
            })
        };
        list("ann").unwrap();
        for user in ["session=", " session=x", "Session=x"] {
            has(&list(user).unwrap_err().to_string(), "neither a person's name nor");
        }
    }
}
