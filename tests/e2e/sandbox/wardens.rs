//! A warden stays for the next command, and whatever has changed meanwhile still applies to that command.

use super::{Rig, in_each_mode};
use crate::harness::{Ollie, eventually};

/// Runs two commands under one warden, which is then ready for a third. A warden is dropped when anything is
/// mounted, as other tests do, so this may take several tries.
#[track_caller]
fn warm(rig: &Rig) {
    eventually("a warden to stay", || rig.sh("echo $PPID") == rig.sh("echo $PPID"));
}

fn use_profile(rig: &mut Rig, lines: &str) {
    let dir = "~/.config/ollie/sandbox";
    rig.ollie.sh(&format!("mkdir -p {dir}; printf 'include default\\n{lines}\\n' > {dir}/own"));
    rig.spec.profile = "own".into();
}

#[test]
fn the_next_command_inherits_nothing_from_the_last() {
    in_each_mode(Ollie::new, |rig| {
        let look = "echo $PPID; echo $PWD ${LEFT-}; umask; ulimit -n; ls /dev/fd/ 2>/dev/null || true";
        // The warden binds a socket with the command's umask, and in its directory.
        let bind = "rm -f socket; python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"socket\")'";
        eventually("one warden to run all three", || {
            let before = rig.sh(look);
            rig.sh(&format!("export LEFT=1; ulimit -n 99; umask 777; cd $TMPDIR; {bind}; sleep 600 &"));
            assert_eq!(rig.ollie.commands(), [0; 0]);
            let after = rig.sh(look);
            let [before, after] = [&before, &after].map(|seen| seen.split_once('\n').unwrap());
            assert_eq!(after.1, before.1);
            after.0 == before.0
        });
    });
}

#[test]
fn a_git_config_that_was_replaced_is_sealed_for_the_very_next_command() {
    let mut rig = Rig::on(Ollie::new());
    rig.ollie.sh("cd ~/project; git init -q");
    rig.cd("~/project").unwrap();
    let replacements = [
        "git config user.name Other",
        // This one keeps its inode.
        "ln .git/config kept; rm .git/config; mv kept .git/config",
        "cp -a .git copy; mv .git old; mv copy .git",
    ];
    for replacement in replacements {
        warm(&rig);
        rig.ollie.sh(&format!("cd ~/project; {replacement}"));
        rig.denied("echo '[core]' >> .git/config");
        assert_eq!(rig.sh("git config user.name"), "Other\n");
    }
}

#[test]
fn a_file_to_hide_is_hidden_from_the_very_next_command() {
    let mut rig = Rig::on(Ollie::new());
    use_profile(&mut rig, "hide *.key");
    for change in ["echo secret > a.key", "echo secret > new; mv new a.key", "rm a.key; echo secret > a.key"]
    {
        warm(&rig);
        rig.ollie.sh(&format!("cd ~/project; {change}"));
        assert_eq!(rig.sh("cat a.key || true"), "", "{change}");
    }
}

#[test]
fn an_edited_profile_and_a_replaced_directory_apply_to_the_very_next_command() {
    in_each_mode(Ollie::new, |mut rig| {
        let data = rig.ollie.sh("echo ~/data").trim().to_owned();
        use_profile(&mut rig, "read ~/data");
        for (change, text) in [
            ("mkdir -p ~/old/data; touch ~/old/data/file", "made\n"),
            ("rm -r ~/old/data; mv ~/data ~/old", "moved\n"),
            ("rm -r ~/data", "again\n"),
        ] {
            warm(&rig);
            rig.ollie.sh(&format!("{change}; mkdir ~/data; printf '{text}' > ~/data/file"));
            assert_eq!(rig.sh(&format!("cat {data}/file")), text);
            rig.denied(&format!("cat {data}/../old/data/file"));
        }
        warm(&rig);
        use_profile(&mut rig, "");
        rig.denied(&format!("cat {data}/file"));
    });
}

#[test]
fn a_command_runs_though_the_waiting_warden_has_been_killed() {
    in_each_mode(Ollie::new, |rig| {
        let descend =
            "descend() { for child in $(pgrep -P $1 ^ollie-); do echo $child; descend $child; done; }";
        let family = || rig.ollie.sh(&format!("{descend}; descend {}", rig.ollie.pid("execfs")));
        let is_warden = |pid: &&str| {
            std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"ollie-warden\n")
        };
        let wardens = || Vec::from_iter(family().lines().filter(is_warden).map(str::to_owned));
        // The second of the two is the process that would have become the command.
        for (signal, victim) in [("KILL", 0), ("TERM", 0), ("KILL", 1), ("STOP", 1)] {
            eventually("the next command's process", || {
                let waiting = wardens();
                if waiting.is_empty() {
                    warm(&rig);
                }
                waiting.len() == 2
                    && rig
                        .ollie
                        .spawn(&format!("kill -{signal} {}", waiting[victim]))
                        .wait()
                        .stderr
                        .is_empty()
            });
            eventually("the warden to end", || wardens().is_empty());
            assert_eq!(rig.sh("echo ran"), "ran\n");
        }
    });
}
