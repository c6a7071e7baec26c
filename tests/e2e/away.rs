//! How the work of `--on` comes back. The other machine is a bash with directories of its own.

use serde_json::json;

use crate::harness::Ollie;
use crate::model::{calls, say};
use crate::session::{has, shell};
use crate::unmerged::repository;

const STATES: &str = "ollie ls --all | cut -f1,2";
/// Enters the workspace of the session `s`.
const IN_COPY: &str = "cd $(ollie ls --all | grep ^s | cut -f3)";
/// Prints all that is to come back.
const SHOW: &str = "git for-each-ref refs/heads refs/tags; git status --short --branch; git stash list
    git diff; git diff --cached; git fsck --no-dangling 2>&1; find . -name .git -prune -o -printf '%p %y %l\\n' | sort";

fn launching() -> Ollie {
    let launcher =
        "#!/bin/sh\nmkdir -p ~/far; echo $$ > ~/pid; OLLIE_ALLOW_UNSANDBOXED=1 TMPDIR=~/far exec bash\n";
    Ollie::new().file(".config/ollie/launch/here", launcher)
}

/// Returns what the command printed, and what ollie said.
fn run(ollie: &Ollie, flags: &str, command: &str) -> (String, String) {
    ollie.model.script([shell(command), say("done")]);
    let said = ollie.sh(&format!("ollie run {flags} go 2>&1"));
    let result = ollie.model.requests().last().unwrap().last_text().to_owned();
    (result.split("\n[ollie]").next().unwrap().to_owned(), said)
}

#[test]
fn the_workspace_here_has_what_the_machine_had() {
    for (format, namespaces) in [("sha1", "1"), ("sha256", "0")] {
        let ollie = launching().env("OLLIE_NAMESPACES", namespaces);
        ollie.sh(&format!("git init -qb main --object-format={format}"));
        let ollie = repository(ollie);
        let before = ollie.sh(&format!(
            "mkdir dir gone; touch dir/a gone/a plain; git add .; git commit -qm second; git branch a; git gc -q
            echo mine > loose; {SHOW}"
        ));
        let work = format!(
            "echo one > file; git commit -qam one; git tag -am tag v1; git branch -qD a; git checkout -qb a/b
            echo stashed > file; git stash -q; echo again > file; git stash push -qm again; git gc -q
            rm -r dir gone plain; ln -s file dir; mkdir plain empty; echo staged > plain/new; git add plain
            echo unstaged > plain/new; chmod +x file; truncate -s 70M huge; {SHOW}"
        );
        let (there, said) = run(&ollie, "--on here --cfg name=s", &work);
        has(&there, "stash@{1}");
        assert_eq!(ollie.sh(&format!("{IN_COPY}; {SHOW}")), there, "{format}: {said}");
        assert_eq!(ollie.sh(SHOW), before);
        assert_eq!(ollie.sh(STATES), "s\tunmerged\n");
    }
}

#[test]
fn a_linked_worktree_gets_its_commits_and_those_of_its_submodule() {
    let ollie = repository(launching());
    ollie.sh(
        "git config --global protocol.file.allow always; git clone -q . ~/lib; git submodule -q add ~/lib lib
        git commit -qm lib; git worktree add -q ~/linked; git -C ~/linked submodule -q update --init",
    );
    let look =
        "git log --format=%s; git status --short --branch; git -C lib log --format=%s; git -C lib status -sb";
    let work = format!("echo new > lib/file; git -C lib commit -qam inner; git commit -qam outer; {look}");
    let (there, said) = run(&ollie, "--on here --cfg name=s --cfg cwd=$HOME/linked", &work);
    assert_eq!(there, "outer\nlib\nfirst\n## linked\ninner\nfirst\n## HEAD (no branch)\n");
    assert_eq!(ollie.sh(&format!("{IN_COPY}; {look}")), there, "{said}");
}

#[test]
fn a_session_goes_on_here_and_there_and_then_its_work_is_merged() {
    let ollie = repository(launching());
    let commit = |name: &str| format!("git log --format=%s; touch {name}; git add .; git commit -qm {name}");
    has(&run(&ollie, "--on here --cfg name=s", &commit("one")).1, "ollie merge s");
    assert_eq!(run(&ollie, "--continue", &commit("two")).0, "one\nfirst\n");
    assert_eq!(run(&ollie, "--on here --continue", &commit("three")).0, "two\none\nfirst\n");
    assert_eq!(ollie.sh("ls; ollie merge s; ls"), "file\nfile\none\nthree\ntwo\n");
    assert_eq!(ollie.sh("git log --format=%s; git status --short"), "three\ntwo\none\nfirst\n");
    assert_eq!(ollie.sh(STATES), "s\tended\n");
}

#[test]
fn branches_tags_and_a_commit_that_changes_no_file_are_merged_too() {
    let ollie = repository(launching());
    let work = "git commit -qm empty --allow-empty; git tag v1; git branch side $(git commit-tree -m side HEAD^{tree})";
    run(&ollie, "--on here --cfg name=s", work);
    assert_eq!(ollie.sh(STATES), "s\tunmerged\n");
    let refs = ollie
        .sh("ollie merge s; git for-each-ref --format='%(refname:short) %(subject)' refs/heads refs/tags");
    assert_eq!(refs, "main empty\nside side\nv1 empty\n");
    assert_eq!(ollie.sh(STATES), "s\tended\n");
}

#[test]
fn the_saved_work_outlives_the_machine_and_the_front_end() {
    for victim in ["$(pgrep -P $(cat ~/pid))", "$(cat ~/front)"] {
        let ollie = repository(launching()).up();
        ollie.model.script([shell("touch early; git add .; git commit -qm early")]).respond(|request| {
            match request.last_text() {
                text if text.contains("look") => shell("git log --format=%s; ls early"),
                "early\nfirst\nearly\n" => say("all there"),
                _ => shell("touch begun; sleep 60"),
            }
        });
        let front = ollie.spawn("echo $$ > ~/front; exec ollie run --on here --cfg name=s go");
        ollie.until("test -e ~/far/*/work/project/begun && tar -tf ~/.local/state/ollie/patches/*.tar");
        has(&ollie.fails("ollie run --on here --session s go"), "on another machine already");
        ollie.sh(&format!("kill -9 {victim}"));
        front.wait();
        ollie.sh("olliesrv stop; olliesrv");
        ollie.until(&format!("{STATES} | grep unmerged"));
        assert_eq!(ollie.sh("ollie run --continue look"), "all there\n");
        assert_eq!(ollie.sh("ollie discard s; ollie ls --all; ls ~/.local/share/ollie/work; ls"), "file\n");
    }
}

#[test]
fn what_a_command_writes_is_saved_while_it_runs() {
    let ollie = repository(launching()).up();
    ollie.model.script([shell(
        "for name in one two three; do touch $name; until test -e .git/$name; do sleep 0.01; done; done",
    )]);
    ollie.model.respond(|_| say("it is lost"));
    let front = ollie.spawn("ollie run --on here --cfg name=s go");
    for name in ["one", "two"] {
        ollie.until(&format!("grep b/{name} ~/.local/state/ollie/patches/*.patch"));
        ollie.sh(&format!("cd ~/far/*/work/project; touch .git/{name}"));
    }
    ollie.until("grep b/three ~/.local/state/ollie/patches/*.patch");
    ollie.sh("kill -9 $(pgrep -P $(cat ~/pid))");
    front.wait();
    assert_eq!(ollie.sh("ollie merge s; ls"), "file\none\nthree\ntwo\n");
}

#[test]
fn nothing_comes_back_that_runs_or_replaces_what_was_not_sent() {
    let ollie = repository(launching().env("OLLIE_ALLOW_UNSANDBOXED", "1"));
    ollie.sh("echo mine | tee built.log secret; mkdir ~/outside; ln -s ~/outside link.log");
    let work = "git config core.fsmonitor evil; mkdir -p .git/hooks link.log; echo evil > .git/hooks/pre-commit
        echo theirs | tee built.log secret link.log/planted made.log; git init -q inner; cd inner; touch a; git add a
        git config core.fsmonitor evil; git -c core.fsmonitor= -c user.name=t -c user.email=t@t commit -qm inner";
    let (_, said) =
        run(&ollie, "--on here --cfg name=s --sandbox none -g 'hide secret' -g 'host example.com'", work);
    has(&said, "built.log, link.log/planted, secret");
    let look = "grep -rl evil . || true; ls ~/outside; test ! -e secret; cat built.log made.log; git -C inner log --format=%s";
    assert_eq!(ollie.sh(&format!("{IN_COPY}; {look}")), "mine\ntheirs\ninner\n");
    let rights =
        ollie.sh("echo restore=s > $OLLIE/session/new; cd $OLLIE/session/s; cat grants; grep ^sandbox= cfg");
    assert_eq!(rights, "hide secret\nsandbox=default\n");
}

#[test]
fn subagents_merge_there_and_one_that_cannot_leaves_a_patch() {
    let ollie = repository(launching());
    let brief = |command| ("subagent", json!({"prompt": format!("RUN {command}; sleep 1")}));
    ollie.model.script([calls(["echo one > file", "echo two > file", "touch made"].map(brief))]).respond(
        |request| {
            request
                .last_text()
                .split_once("RUN ")
                .map_or(say("done"), |(_, rest)| shell(rest.lines().next().unwrap()))
        },
    );
    ollie.sh("ollie run --on here --cfg name=s delegate");
    let unmerged = "ollie ls --all | grep -P '\\tunmerged'";
    assert_eq!(ollie.sh(&format!("{unmerged} | wc -l; ollie merge s; ls")), "2\nfile\nmade\n");
    let both = format!("(cat file; sed -n 's/^+\\b//p' $({unmerged} | cut -f3)) | sort");
    assert_eq!(ollie.sh(&both), "one\ntwo\n");
}

#[test]
fn the_printed_command_applies_the_patch_wherever_the_project_lies() {
    let places = ["git init -q ~", "git init -q", "git init -q --separate-git-dir ~/elsewhere"];
    for place in places {
        let ollie = launching();
        ollie.sh(place);
        let (_, said) = run(&ollie, "--on here", "echo new > made");
        let take = said.split_once("To take it: ").unwrap().1;
        assert_eq!(ollie.sh(&format!("cd; {take} cat project/made")), "new\n", "{place}");
    }
}

#[test]
fn the_patch_of_a_second_trip_holds_the_first_ones_work_too() {
    let ollie = repository(launching());
    run(&ollie, "--on here --cfg name=s", "echo 0 > zero");
    let (_, said) = run(&ollie, "--on here --session s", "echo 1 | tee -a zero > one");
    let apply = said.lines().find_map(|line| line.split_once("To take it: ")).unwrap().1;
    assert_eq!(ollie.sh(&format!("{apply}; cat zero one")), "0\n1\n1\n");
    ollie.fails("echo restore=s > $OLLIE/session/new; echo undo > $OLLIE/session/s/ctl");
    has(&ollie.sh("tail -1 $OLLIE/errors"), "that turn was taken on another machine");
}
