//! Large projects, and what goes on in ignored directories.

use serde_json::json;

use super::{change, ctl, notices, state};
use crate::harness::eventually;
use crate::model::call;
use crate::session::{has, result_of, start};

/// Makes more files than a project has that is always scanned in full.
const MANY: &str = "mkdir many; (cd many; seq 2500 | xargs touch)";

#[test]
fn turns_in_a_large_project_are_undone_and_a_persons_edits_stay() {
    let ollie = start();
    ollie.sh(&format!("{MANY}; git init -q; echo old > file"));
    change(&ollie, "echo one > many/1");
    ollie.sh("echo mine > many/2; mv many moved");
    let before = state(&ollie);
    change(&ollie, "echo two >> moved/2; rm moved/3; mkdir -p new/deep; echo made > new/deep/file");
    change(&ollie, "echo more >> new/deep/file; mv new moved; git add file");
    ollie.sh("echo undo > $S/ctl; echo undo > $S/ctl");
    assert_eq!(ollie.sh("cat moved/2; git ls-files; ls"), "mine\nfile\nmoved\n");
    let outside_git =
        |state: String| Vec::from_iter(state.lines().filter(|line| !line.contains(".git")).map(String::from));
    assert_eq!(outside_git(state(&ollie)), outside_git(before));
}

#[test]
fn writes_through_an_outside_link_or_an_old_mapping_reach_the_checkpoints() {
    let ollie = start();
    ollie.sh(&format!("{MANY}; echo old | tee linked > mapped"));
    ollie.spawn(
        r#"python3 -c "import mmap, os
file = open('mapped', 'r+b'); view = mmap.mmap(file.fileno(), 0); file.close(); os.mkfifo('../go')
open('../go').read(); view[:3] = b'new'; open('../go').read()""#,
    );
    ollie.until("test -e ~/go");
    change(&ollie, "true");
    ollie.sh("ln linked ~/outside; echo new > ~/outside; : > ~/go");
    let mut turns = 1;
    eventually("a checkpoint to have both writes", || {
        change(&ollie, "date +%N > many/1");
        turns += 1;
        ollie.sh(&format!("cd $S/turn/{turns}/before; cat linked mapped")) == "new\nnew\n"
    });
    assert_eq!(ollie.sh("grep -c ^diff $S/changes"), "1\n");
}

#[test]
fn a_removed_file_comes_back_although_the_project_has_outgrown_the_checkpoint() {
    let ollie = start();
    ollie.sh("echo old > a");
    change(&ollie, "rm a; truncate -s 60M $(seq 200)");
    assert_eq!(ollie.sh("cat $S/turn/1/before/a"), "old\n");
    has(&ollie.sh("cat $S/diff"), "-old\nChanged, but in no checkpoint: 1, 10, 100,");
}

#[test]
fn undo_names_what_changed_deep_in_an_ignored_directory() {
    for setup in ["true", MANY] {
        let ollie = start();
        ollie.sh(&format!(
            "{setup}; echo data > .gitignore; mkdir -p data/raw data/out; echo 1 | tee data/raw/{{a,b,c}}.csv"
        ));
        change(&ollie, "true");
        change(
            &ollie,
            "rm data/raw/a.csv; echo 2 >> data/raw/b.csv; cat data/raw/c.csv > /dev/null; cd data/out; touch $(seq 500)",
        );
        assert_eq!(ollie.sh("cat $S/turn/2/diff"), "");
        ctl(&ollie, "undo");
        has(&notices(&ollie), "not brought back, having no checkpoint: data/raw/a.csv\n");
        has(&notices(&ollie), "left as they are, having no checkpoint: data/out, data/raw/b.csv\n");
    }
}

#[test]
fn a_diff_shows_the_files_that_git_status_does() {
    let ollie = start();
    ollie.sh("git init -q; printf '*.pyc\\n.env\\n' > .git/info/exclude");
    change(
        &ollie,
        "mkdir -p .ruff_cache/0.9 __pycache__; echo '*' > .ruff_cache/.gitignore; echo x | tee .ruff_cache/{TAG,0.9/1} \
         __pycache__/a.pyc a.py > b.py",
    );
    let shown = ollie.sh("sed -n 's|^diff --git a/.* b/|?? |p' $S/diff");
    assert_eq!((&shown, shown.lines().count()), (&ollie.sh("git status --porcelain -uall"), 2));
    has(&ollie.sh("cat $S/diff"), "Changed, but new and ignored: __pycache__/a.pyc\n");

    result_of(&ollie, call("file_write", json!({"path": ".env", "content": "key\n"})));
    has(&ollie.sh("cat $S/diff"), "+key\n");
    assert_eq!(ollie.sh("echo undo > $S/ctl; echo undo > $S/ctl; ls -A"), ".git\n.ruff_cache\n");
}

#[test]
fn repositories_that_the_first_walk_finds_late_are_reported_only_if_a_turn_changed_them() {
    let ollie = start();
    ollie.sh("echo deps > .gitignore; mkdir -p deps/{1..3000}/in; for name in old new; do git init -q deps/7/in/$name; done
        echo : | tee deps/7/in/{old,new}/.git/hooks/pre-commit");
    change(&ollie, "echo evil > deps/7/in/new/.git/hooks/pre-commit");
    for _ in 0..100 {
        if notices(&ollie).contains("what git runs") {
            break;
        }
        change(&ollie, "true");
    }
    change(&ollie, "true");
    has(&notices(&ollie), "run git here: deps/7/in/new/.git/hooks/pre-commit\n");
    assert!(!notices(&ollie).contains("in/old"), "{}", notices(&ollie));
}

#[test]
fn a_session_that_is_given_up_while_its_workspace_is_copied_leaves_nothing() {
    let ollie = start();
    ollie.sh(
        "for n in 1 2; do mkdir $n; (cd $n; seq 5000 | xargs touch); done; work=~/.local/share/ollie/work
        ollie-9p write session/new <<< \"name=never cwd=$PWD workspace=own\" &
        until compgen -G \"$work/*/.ollie-copying\" > /dev/null; do :; done; kill -9 $!",
    );
    ollie.until("test -z \"$(ls -A ~/.local/share/ollie/work)\"");
    assert_eq!(ollie.sh("ls $OLLIE/session | grep -c never || true; cat $OLLIE/errors"), "0\n");
}
