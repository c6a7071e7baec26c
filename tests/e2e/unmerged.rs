//! Unmerged work outlasts its session's week, until a person merges or discards it.

use serde_json::json;

use crate::harness::Ollie;
use crate::model::say;
use crate::session::{has, shell};

const STATES: &str = "ollie ls --all | cut -f1,2 | sort";
const KILLED: &str = "~/.local/state/ollie/killed";

pub fn repository(ollie: Ollie) -> Ollie {
    ollie.sh("git config --global user.name t; git config --global user.email t@example.com
        git init -qb main; echo old > file; printf '%s\\n' out/ '*.log' > .gitignore; git add .; git commit -qm first");
    ollie
}

fn run_in_workspace(ollie: &Ollie, name: &str, command: &str) -> String {
    ollie.model.script([shell(command), say("done")]);
    ollie.sh(&format!("ollie run -w --cfg name={name} go 2>&1"))
}

/// Restarts the servers as if eight days had passed, and waits until the sweep has left this many killed sessions.
fn let_a_week_pass(ollie: &Ollie, left: usize) {
    ollie.sh(&format!("touch -d '8 days ago' {KILLED}/*; olliesrv stop; olliesrv"));
    ollie.until(&format!("test $(ls {KILLED} | wc -l) = {left}"));
}

#[test]
fn each_kind_of_work_stays_until_it_is_merged_or_discarded() {
    let ollie = repository(Ollie::new());
    run_in_workspace(&ollie, "idle", "git status");
    has(&run_in_workspace(&ollie, "file", "echo new > made"), "ollie merge file");
    run_in_workspace(&ollie, "branch", "git branch side $(git commit-tree -m side HEAD^{tree})");
    run_in_workspace(&ollie, "stash", "echo new > file; git stash -q");
    run_in_workspace(&ollie, "report", "mkdir out; echo new > out/report");
    let unmerged = "branch\tunmerged\nfile\tunmerged\nreport\tunmerged\nstash\tunmerged\n";
    assert_eq!(ollie.sh(STATES), unmerged.replace("report", "idle\tended\nreport"));
    let_a_week_pass(&ollie, 4);
    assert_eq!(ollie.sh(STATES), unmerged);
    has(&ollie.sh("cat $OLLIE/index.unmerged"), "not merged: made");

    assert_eq!(ollie.sh("ollie merge file; cat made"), "new\n");
    ollie.sh("for id in branch stash report; do ollie discard $id; done");
    assert_eq!(ollie.sh(STATES), "file\tended\n");
    let_a_week_pass(&ollie, 0);
    ollie.until("test -z \"$(find ~/.local/share/ollie/work ~/.local/state/ollie/checkpoints -mindepth 1)\"");
    has(&ollie.fails("ollie merge file"), "no session file");
}

#[test]
fn a_merge_says_when_it_brought_nothing_and_names_a_branch_as_people_name_the_session() {
    let ollie = repository(Ollie::new());
    run_in_workspace(&ollie, "idle", "true");
    assert_eq!(ollie.sh("ollie merge idle 2>&1"), "ollie: there was nothing new to merge\n");

    ollie.model.script([shell("echo new > made; git add .; git commit -qm all"), say("done")]);
    let name = ollie.sh("echo mine > notes; ollie run --detach -w go");
    let name = name.trim();
    let merge = format!("cat $OLLIE/session/{name}/done; ollie merge {name} 2>&1");
    has(&ollie.sh(&merge), &format!("1 commit went on ollie/{name},"));
    let again = ollie.sh(&merge);
    has(
        &again,
        &format!("nothing new to merge\nollie: the session's commits are still only on ollie/{name},"),
    );
}

#[test]
fn an_edit_by_hand_after_the_kill_counts_too() {
    let ollie = repository(Ollie::new());
    run_in_workspace(&ollie, "edited", "true");
    run_in_workspace(&ollie, "plain", "true");
    ollie.sh("echo mine > $(ollie ls --all | grep ^edited | cut -f3)/file");
    let_a_week_pass(&ollie, 1);
    assert_eq!(ollie.sh(STATES), "edited\tunmerged\n");
}

#[test]
fn a_childs_work_keeps_the_workspace_that_it_merges_into() {
    let ollie = repository(Ollie::new()).up();
    ollie.session("name=parent workspace=own");
    ollie.model.script([shell("echo name=child workspace=own > $OLLIE/session/new"), say("done")]);
    ollie.turn("parent", "go");
    ollie.model.script([shell("echo new > made"), say("done")]);
    ollie.turn("child", "go");
    assert_eq!(ollie.sh(STATES), "child\tunmerged\nparent\tidle\n");
    ollie.session("name=other");
    ollie.sh("cd $OLLIE/session; rmdir parent other");
    let_a_week_pass(&ollie, 2);
    assert_eq!(ollie.sh(STATES), "child\tunmerged\nparent\tended\n");
    has(&ollie.sh("ollie merge child 2>&1"), "merged into the workspace of parent");
    assert_eq!(ollie.sh(STATES), "child\tended\nparent\tunmerged\n");
    assert_eq!(ollie.sh("ollie merge parent; cat made"), "new\n");
}

#[test]
fn patches_and_workspaces_without_a_session_are_shown_until_they_are_discarded() {
    let ollie = Ollie::new()
        .file(".local/share/ollie/work/1-patch/unmerged.patch", "diff")
        .file(".local/share/ollie/work/2-kept/project/file", "work")
        .file(".local/state/ollie/patches/3-far.patch", "diff")
        .up();
    ollie.sh("echo name=own > $OLLIE/session/new; mkdir $(cat $OLLIE/session/own/cwd)/src");
    assert_eq!(ollie.sh(STATES), "1-patch\tunmerged\n2-kept\tunmerged\n3-far.patch\tunmerged\nown\tidle\n");
    assert_eq!(ollie.sh("cat $(ollie ls --all | grep ^2-kept | cut -f3)/file"), "work");
    has(&ollie.fails("ollie merge 1-patch"), "unmerged.patch is a patch without a session");
    ollie.sh("for id in 1-patch 2-kept 3-far.patch; do ollie discard $id; done");
    assert_eq!(ollie.sh(&format!("{STATES}; ls ~/.local/share/ollie/work | wc -l")), "own\tidle\n1\n");
}

#[test]
fn a_sweep_that_waits_for_a_store_holds_up_no_other_session() {
    let ollie = Ollie::new();
    for dir in ["old", "recent"] {
        ollie.model.script([shell("touch made"), say("done")]);
        ollie.sh(&format!("mkdir ~/{dir}; cd ~/{dir}; ollie run --cfg name={dir} go"));
    }
    ollie.sh(&format!("touch -d '8 days ago' $(ls -d {KILLED}/* | head -1); olliesrv stop"));
    let holder = ollie.spawn(
        "exec 9< $(echo ~/.local/state/ollie/checkpoints/old.*); flock 9; touch ~/held; exec sleep 600",
    );
    ollie.until("test -e ~/held");
    // The sweep starts with what was left in each TMPDIR.
    ollie.sh(&format!("mkdir ~/.local/state/ollie/tmp/$(ls {KILLED} | head -1); olliesrv"));
    ollie.until(&format!("test ! -e ~/.local/state/ollie/tmp/$(ls {KILLED} | head -1)"));
    ollie.model.script([shell("touch more"), say("again")]);
    assert_eq!(
        ollie.sh(&format!("cd ~/recent; ollie run --continue go; {STATES}")),
        "again\nrecent\tended\n"
    );
    ollie.sh(&format!("test $(ls {KILLED} | wc -l) = 2; kill {}", holder.pid));
    ollie.until("! ls -d ~/.local/state/ollie/checkpoints/old.*");
}

#[test]
fn the_patch_of_a_task_that_is_alone_applies_in_its_directory() {
    let task = json!({"id": "t", "cwd": "project/sub", "alone": true, "prompt": "go"});
    let ollie = repository(Ollie::new().file("tasks", task.to_string()));
    ollie.model.script([shell("echo new > made"), say("done")]);
    ollie.sh("mkdir sub; touch sub/file; ollie batch --out ~/out ~/tasks");
    assert_eq!(ollie.sh("git -C sub --git-dir=.git apply ~/out/t/patch.diff; cat sub/made"), "new\n");
}
