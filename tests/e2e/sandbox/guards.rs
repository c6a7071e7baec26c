//! What the default profile stops, each beside the like thing that it permits.

use std::net::TcpListener;

use job::Resolve;
use job::projectfs::{GATHER, Gather};
use project::{Content, Found};

use super::{Rig, at_each_abi, refused};
use crate::harness::Ollie;

const KEY: &str = "sk-made-up-for-this-test";

fn with_keys() -> Ollie {
    let env_file = format!("OLLIE_ANTHROPIC_KEY={KEY}\n");
    Ollie::new().env("OLLIE_OPENAI_KEY", KEY).env("UNLISTED", KEY).file(".config/ollie/env", env_file)
}

fn with_repository() -> Ollie {
    let ollie = Ollie::new().file(".gitconfig", "[user]\nname = tester\nemail = tester@example.com\n");
    ollie.sh("git init -q; git commit -q --allow-empty -m first; git worktree add -q ../linked");
    ollie
}

#[test]
fn a_command_writes_only_its_cwd_and_tmpdir() {
    let machine = || Ollie::new().file("notes", "mine");
    at_each_abi(machine, |rig| {
        assert_eq!(rig.sh("echo a > f; echo b > $TMPDIR/f; cat f $TMPDIR/f"), "a\nb\n");
        for script in ["touch ../new", "touch ../../new", "rm ~/notes", "ln -s ~/notes link; echo x > link"] {
            rig.denied(script);
        }
        rig.denied(r#"python3 -c 'import os; os.truncate("../notes", 0)'"#);
        assert_eq!(rig.ollie.sh("cat ~/notes"), "mine");
    });
}

#[test]
fn no_key_is_in_reach() {
    at_each_abi(with_keys, |rig| {
        rig.denied("cat ~/.config/ollie/env");
        rig.denied(&format!("cat /proc/{}/environ", rig.ollie.pid("execfs")));
        rig.denied("cat /proc/$PPID/environ");
        let seen = rig.sh("env; cat /proc/self/environ /etc/passwd");
        assert!(seen.contains("LANG=C.UTF-8\0") && seen.contains("root:") && !seen.contains(KEY), "{seen}");
    });
}

#[test]
fn ollies_sockets_are_out_of_reach() {
    at_each_abi(Ollie::new, |rig| {
        let socket = rig.ollie.settings().socket("execfs");
        let dial = format!("python3 -c 'from socket import *; socket(AF_UNIX).connect({socket:?})'");
        rig.ollie.sh(&dial);
        rig.denied(&dial);
        rig.sh("python3 -c 'from socket import *; a, b = socketpair(); a.send(b\"x\"); b.recv(1)'");

        let path = rig.ollie.home.join("datagrams");
        let _listener = std::os::unix::net::UnixDatagram::bind(&path).unwrap();
        let pair = "socketpair(AF_UNIX, SOCK_DGRAM)";
        let send = format!("python3 -c 'from socket import *; {pair}[0].sendto(b\"x\", {path:?})'");
        rig.ollie.sh(&send);
        rig.denied(&send);
    });
}

#[test]
fn the_network_needs_a_profile_that_allows_it() {
    let machine = || Ollie::new().file(".config/ollie/sandbox/online", "include default\nallow network\n");
    at_each_abi(machine, |mut rig| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let tcp = format!("echo hi > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
        let send = |word| format!("echo {word} > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port());
        rig.fails(&tcp, "Connection refused");
        rig.run(&send("early")).unwrap();
        rig.spec.profile = "online".into();
        rig.sh(&format!("{tcp}; {}", send("late")));
        let mut first = [0; 5];
        udp.recv(&mut first).unwrap();
        assert_eq!(&first, b"late\n");
    });
}

#[test]
fn a_cwd_of_home_grants_only_its_visible_entries() {
    let machine = || with_keys().file(".bashrc", "").file("mnt/ollie/ctl", "").file("notes", "mine");
    at_each_abi(machine, |mut rig| {
        assert_eq!(rig.survey().unwrap().outline.notices, [""; 0]);
        rig.cd("~").unwrap();
        assert_eq!(rig.sh("touch project/f $TMPDIR/f; cat notes"), "mine");
        for script in ["cat .config/ollie/env", "echo x >> .bashrc", "cat mnt/ollie/ctl", "mv mnt project"] {
            rig.denied(script);
        }
        let survey = rig.survey().unwrap();
        assert!(
            survey.outline.writable && survey.outline.notices[0].contains("holds protected files"),
            "{survey:?}"
        );
    });
}

#[test]
fn a_cwd_that_is_protected_or_no_directory_is_refused() {
    let mut rig = Rig::on(with_keys().file("notes", "").file(".ssh/config", ""));
    rig.ollie.sh("ln -s ~/.config/ollie link");
    refused(rig.cd("~/.config/ollie"), "is protected");
    refused(rig.cd("~/project/link"), "is protected");
    refused(rig.cd("~/missing"), "not found");
    refused(rig.cd("~/notes"), "not a directory");
    refused(rig.cd("project"), "must start with /");
    rig.cd("~/.ssh").unwrap();
    refused(rig.run("true"), "is protected");
    rig.cd("").unwrap();
    assert!(rig.sh("touch f; pwd").ends_with("/.local/share/ollie/work/one\n"));
}

#[test]
fn a_cwd_swapped_for_a_symlink_grants_nothing() {
    let mut rig = Rig::on(Ollie::new().file("project/sub/f", "").file("private/f", ""));
    rig.cd("~/project/sub").unwrap();
    rig.sh("cat f");
    rig.ollie.sh("rm -r sub; ln -s ~/private sub");
    refused(rig.run("cat f"), "a symlink has taken its place");
}

#[test]
fn an_agents_choice_of_cwd_stays_within_its_own() {
    let rig = Rig::on(with_repository());
    rig.sh("mkdir sub; ln -s ../linked out");
    let resolve = |cwd: &str| {
        let query = Resolve {
            cwd: cwd.into(),
            owner: "two".into(),
            within: Some(rig.spec.place.clone()),
            workspace: None,
        };
        rig.wait(rig.exec.resolve(&query))
    };
    assert_eq!(resolve("~/project/sub").unwrap().cwd, rig.ollie.project.join("sub"));
    for cwd in ["~/project/..", "~/project/out", "~/project/.git/hooks"] {
        refused(resolve(cwd), "must be inside");
    }
}

#[test]
fn a_grant_opens_one_part_of_a_protected_directory() {
    let machine = || Ollie::new().file("mnt/ollie/view/plan", "").file("mnt/ollie/ctl", "");
    at_each_abi(machine, |mut rig| {
        rig.denied("echo x > ~/mnt/ollie/view/plan");
        rig.spec.view = Some(rig.ollie.home.join("mnt/ollie/view"));
        rig.sh("echo x > ~/mnt/ollie/view/plan");
        rig.denied("echo x > ~/mnt/ollie/ctl");
    });
}

#[test]
fn each_owner_has_a_private_tmpdir_until_it_is_forgotten() {
    let mut rig = Rig::on(Ollie::new());
    let tmp = rig.sh("cd $TMPDIR; mkdir d; touch d/f; chmod 500 d; printf %s $TMPDIR");
    rig.sh(&format!("cat {tmp}/d/f"));
    rig.spec.owner = "two".into();
    rig.denied(&format!("cat {tmp}/d/f"));
    refused(rig.wait(rig.exec.forget([".."], [])), "cannot name an owner");
    rig.wait(rig.exec.forget(["one"], [])).unwrap();
    assert_eq!(rig.ollie.sh("ls ~/.local/state/ollie/tmp"), "two\n");
}

#[test]
fn projectfs_reads_only_what_a_command_would() {
    let machine = || with_keys().file("project/rules", "be brief").file("project/long", "内".repeat(20_000));
    at_each_abi(machine, |rig| {
        rig.sh("ln -s rules near; ln -s ~/.config/ollie/env far; ln -s /proc/self/environ own; mkfifo pipe");
        let read = |name| {
            let query = Gather { path: rig.spec.place.cwd.join(name), pattern: String::new(), limit: 1000 };
            let found: Vec<Found> = rig.wait(rig.sandbox().ask_project(GATHER, &query)).unwrap();
            found.into_iter().next().map(|file| file.content)
        };
        assert_eq!(read("near"), Some(Content::Text("be brief".into())));
        assert_eq!(read("long"), Some(Content::TooLong));
        assert_eq!(read("missing"), None);
        assert!(matches!(read("far"), Some(Content::Refused(_))));
        for name in ["own", "pipe"] {
            assert_eq!(read(name), Some(Content::Text(String::new())), "{name}");
        }
    });
}

#[test]
fn git_commits_in_a_linked_worktree() {
    at_each_abi(with_repository, |mut rig| {
        rig.cd("~/linked").unwrap();
        rig.sh("touch f; git add f; git commit -qm second");
        rig.denied("touch ../project/f");
        assert_eq!(rig.ollie.sh("git log -1 --format=%s linked"), "second\n");
    });
}

#[test]
fn a_subdirectory_has_its_whole_repository_unless_the_profile_is_narrow() {
    let narrow = "include parts/common\nwrite $CWD\n";
    at_each_abi(
        || with_repository().file(".config/ollie/sandbox/narrow", narrow),
        |mut rig| {
            rig.ollie.sh("mkdir sub ../linked/sub ~/loose; touch untracked; git init -q ~");
            for cwd in ["~/linked/sub", "~/project/sub"] {
                rig.cd(cwd).unwrap();
                rig.sh("touch ../top f; git add ../top f; git commit -qm second");
            }
            assert_eq!(rig.ollie.sh("git log --format=%s linked"), "second\nfirst\n");
            rig.spec.profile = "narrow".into();
            assert!(rig.survey().unwrap().outline.is_narrow);
            assert!(rig.sh("echo b > f; git diff .").ends_with("+b\n"));
            rig.denied("git commit --allow-empty -m third");
            rig.denied("cat ../untracked");
            rig.spec.profile = "default".into();
            rig.cd("~/loose").unwrap();
            rig.denied("cat ~/.git/HEAD");
        },
    );
}

#[test]
fn git_commits_in_a_submodule_and_prunes_no_worktree_that_it_cannot_see() {
    super::in_each_mode(with_repository, |mut rig| {
        rig.ollie.sh(
            "git clone -q . ~/source; git -c protocol.file.allow=always submodule add -q ~/source lib/sub",
        );
        rig.sh("git -C lib/sub commit -q --allow-empty -m inside; git worktree prune || true");
        rig.ollie.sh("git -C ~/linked status");
        if rig.is_full() {
            rig.denied("touch .git/modules/lib/sub/hooks/pre-commit");
        }
        rig.cd("~/project/lib/sub").unwrap();
        rig.sh("touch f; git add f; git commit -qm alone");
        rig.denied("touch ../f");
    });
}

#[test]
fn a_git_file_that_an_agent_wrote_grants_nothing() {
    let mut rig = Rig::on(with_repository().file("other/f", ""));
    rig.cd("~/other").unwrap();
    let foreign = "echo gitdir: ~/project/.git/worktrees/linked > .git";
    let home_made = "mkdir -p worktrees/w objects; touch HEAD; echo $PWD/.git > worktrees/w/gitdir
        echo gitdir: worktrees/w > .git";
    for script in [foreign, home_made] {
        rig.ollie.sh("rm -f ~/other/.git");
        rig.sh(script);
        rig.cd("~/other").unwrap();
        assert!(rig.spec.place.git.is_empty(), "{:?}", rig.spec.place);
    }
}

#[test]
fn gits_hooks_and_config_are_read_only_or_said_to_be_set_aside() {
    at_each_abi(with_repository, |mut rig| {
        let description = rig.survey().unwrap().description;
        if !rig.is_full() {
            return assert!(
                description.contains("git hooks and config: a program put there is set aside"),
                "{description}"
            );
        }
        assert!(description.contains("git hooks and config: read-only"), "{description}");
        rig.fails("mv .git old", "busy");
        for cwd in ["~/project", "~/linked"] {
            rig.cd(cwd).unwrap();
            rig.fails("touch ~/project/.git/hooks/pre-commit", "Read-only");
            rig.fails("echo x >> ~/project/.git/config", "Read-only");
            rig.sh("git commit -q --allow-empty -m more");
        }
        rig.fails("echo gitdir: elsewhere > .git", "Read-only");
    });
}

#[test]
fn harmless_keys_of_gits_config_can_be_set() {
    let rig = Rig::on(with_repository());
    rig.ollie
        .sh("git init -q --bare far.git; git remote add origin $PWD/far.git; git push -q origin HEAD:theirs");
    rig.sh("git remote add up https://example.invalid/r.git; git switch -qc mine; git push -qu origin mine");
    rig.sh("git switch -q theirs; git config user.name 'A Name'");
    let keys =
        "for key in remote.up.url branch.mine.remote branch.theirs.merge user.name; do git config $key; done";
    assert_eq!(rig.ollie.sh(keys), "https://example.invalid/r.git\norigin\nrefs/heads/theirs\nA Name\n");
    let before = rig.ollie.sh("cat .git/config");
    for script in [
        "git config core.pager x",
        "git remote set-url origin https://other",
        "git remote add near ./far.git",
    ] {
        rig.fails(script, "could not write config file");
    }
    assert_eq!(rig.ollie.sh("cat .git/config"), before);
}
