//! The user's programs, settings and caches.

use super::{Rig, in_each_mode};
use crate::harness::{Ollie, toolchain_dir};

const TOKEN: &str = "made-up-t0ken";

fn with_path(rig: &mut Rig, dirs: &str) {
    let path = format!("{dirs}:/usr/bin:/bin").replace('~', rig.ollie.home.to_str().unwrap());
    rig.spec.env.insert("PATH".into(), path);
}

#[test]
fn what_is_on_path_runs_with_its_libraries_and_opens_nothing_else() {
    let beside = "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/data\"\n";
    let machine = || {
        let ollie = Ollie::new()
            .file("opt/odd/bin/odd", beside)
            .file("opt/odd/lib/data", "odd\n")
            .file("opt/diary", "")
            .file("apps/linked/bin/linked", beside)
            .file("apps/linked/lib/data", "linked\n")
            .file("apps/linked/notes", "")
            .file("apps/wrapped/bin/wrapped", beside)
            .file("apps/wrapped/lib/data", "wrapped\n")
            .file("bin/wrapper", "#!/bin/sh\nexec \"$HOME/apps/wrapped/bin/wrapped\"\n")
            .file(".npm-global/lib/node_modules/cli/cli.js", "#!/usr/bin/env node\nrequire('dep')\n")
            .file(".npm-global/lib/node_modules/dep/index.js", "console.log('npm')\n")
            .file(".npm-global/etc/npmrc", TOKEN);
        ollie.sh("cd; ln -s ~/apps/linked/bin/linked ~/opt/diary bin; mkdir .npm-global/bin
            ln -s ../lib/node_modules/cli/cli.js .npm-global/bin/cli
            python3 -m venv --without-pip .virtualenvs/v; echo 'print(\"venv\")' > $(echo .virtualenvs/v/lib/*/site-packages)/mine.py");
        ollie
    };
    in_each_mode(machine, |mut rig| {
        with_path(&mut rig, "~/.virtualenvs/v/bin:~/opt/odd/bin:~/bin:~/.npm-global/bin:~:~/project/bin");
        assert_eq!(rig.sh("odd; linked; wrapper; cli; python -m mine"), "odd\nlinked\nwrapped\nnpm\nvenv\n");
        // A link that a command makes on PATH opens nothing.
        rig.ollie.sh("mkdir -p ~/private/bin; cp /bin/true ~/private/bin/python");
        rig.sh("mkdir bin; ln -s ~/private/bin/python bin");
        for file in ["opt/diary", "apps/linked/notes", ".npm-global/etc/npmrc", "private/bin/python"] {
            rig.denied(&format!("cat ~/{file}"));
        }
    });
}

#[test]
fn tools_follow_the_users_settings_and_cannot_read_the_tokens_in_them() {
    let files = [
        (".gitconfig", format!("[include]\npath = ~/dotfiles/git\n[github]\ntoken = {TOKEN}\n")),
        (
            "dotfiles/git",
            format!(
                "[user]\nname = Me\nemail = me@example.com\n[core]\nhooksPath = ~/hooks\n[url \"https://me:{TOKEN}@host/\"]\ninsteadOf = h:\n"
            ),
        ),
        (".npmrc", format!("registry=http://127.0.0.1:9/npm/\n//127.0.0.1:9/:_authToken={TOKEN}\n")),
        (".config/pip/pip.conf", format!("[global]\nindex-url = http://me:{TOKEN}@127.0.0.1:9/simple\n")),
        (
            ".cargo/config.toml",
            format!("[build]\ntarget-dir = 'project/out'\n[registry]\ntoken = '{TOKEN}'\n"),
        ),
    ];
    let machine = || {
        let ollie =
            Ollie::new().file("hooks/post-commit", "#!/bin/sh\ntouch hooked\n").file("dotfiles/other", "");
        files.iter().fold(ollie, |ollie, (path, text)| ollie.file(path, text))
    };
    in_each_mode(machine, |mut rig| {
        with_path(&mut rig, toolchain_dir().to_str().unwrap());
        let shown = rig.sh("cargo init -q --name it; git commit -q --allow-empty -m m; git log --format=%an; cargo check -q; ls -d hooked out
            npm config get registry; python3 -m pip config get global.index-url");
        assert_eq!(shown, "Me\nhooked\nout\nhttp://127.0.0.1:9/npm/\nhttp://127.0.0.1:9/simple\n");
        for (path, _) in &files {
            let seen = rig.sh(&format!("cat ~/{path}; python3 -c 'import os, sys; print(os.read(os.open(sys.argv[1], os.O_RDWR), 999))' ~/{path} || true"));
            assert!(!seen.is_empty() && !seen.contains(TOKEN), "{path}: {seen}");
        }
        rig.denied("cat ~/dotfiles/other");
    });
}

#[test]
fn caches_are_warm_and_what_commands_write_there_stays_theirs() {
    let files = [
        ".cargo/registry/src/host/old/f",
        ".cargo/credentials.toml",
        ".cache/ms-playwright/old/f",
        ".cache/pip/old",
        ".cache/browser/cookies",
    ];
    let machine = || files.iter().fold(Ollie::new(), |ollie, file| ollie.file(file, "warm\n"));
    in_each_mode(machine, |mut rig| {
        let before = rig.ollie.sh("cd; grep -r '' .cargo .cache");
        rig.spec.profile = "net".into();
        let dirs = "for dir in $CARGO_HOME/registry/src/host $XDG_CACHE_HOME/ms-playwright; do";
        let _running = rig.serve(&format!("{dirs} echo new > $dir/new; done; echo up; sleep 600"));
        assert_eq!(rig.sh(&format!("{dirs} cat $dir/old/f $dir/new; done")), "warm\nnew\nwarm\nnew\n");
        if rig.is_full() {
            assert_eq!(rig.sh("echo more >> ~/.cache/pip/old; cat ~/.cache/pip/old"), "warm\nmore\n");
        }
        rig.run(&format!("{dirs} echo spoilt > $dir/old/f; done")).unwrap();
        rig.denied("cat ~/.cargo/credentials.toml");
        rig.denied("cat ~/.cache/browser/cookies");
        rig.spec.owner = "two".into();
        assert_eq!(rig.sh(&format!("{dirs} ls $dir; cat $dir/old/f; done")), "old\nwarm\nold\nwarm\n");
        assert_eq!(rig.ollie.sh("cd; grep -r '' .cargo .cache"), before);
    });
}
