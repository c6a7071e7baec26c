//! Repositories of the less usual layouts, in sessions and batches. `lib/repo` compares many more with git itself.

use serde_json::json;

use crate::batch::{BATCH, results, with_tasks};
use crate::harness::Ollie;
use crate::model::say;
use crate::session::{has, shell};

const CONFIG: &str = "[user]\nname = Me\nemail = me@example.com\n[protocol \"file\"]\nallow = always\n";

fn with_git() -> Ollie {
    Ollie::new().file(".gitconfig", CONFIG)
}

/// Returns what the model is shown of `command`, in a turn of `session`.
fn run(ollie: &Ollie, session: &str, command: &str) -> String {
    ollie.model.script([shell(command), say("done")]);
    ollie.turn(session, "go");
    ollie.model.requests().last().unwrap().last_text().to_owned()
}

#[test]
fn hooks_that_an_included_config_names_are_read_only_or_reported() {
    let ollie = with_git().up();
    ollie.sh("git init -q; mkdir hooks; git config include.path ../first; git config -f first includeIf.gitdir:/.path second
        git config -f second core.hooksPath hooks
        git config --global include.path more; git config -f ~/more core.hooksPath missing");
    let session = ollie.session("name=s");
    let said = run(
        &ollie,
        &session,
        "touch hooks/pre-commit; echo >> second; mkdir missing; touch missing/pre-push",
    );
    assert_eq!(said.matches("Read-only file system").count(), 2, "{said}");
    has(&ollie.sh("grep 'what git runs' $OLLIE/session/s/chat"), "missing/pre-push");
}

#[test]
fn undo_restores_an_ignored_file_that_a_split_index_or_a_submodule_tracks() {
    let ollie = with_git().up();
    ollie.sh("for top in ~/inner .; do (git init -q $top; cd $top; mkdir out; echo old > out/kept; git add .; git commit -qm one); done
        git submodule -q add ~/inner sub; echo out > .gitignore; git update-index --split-index");
    let session = ollie.session("name=s");
    run(&ollie, &session, "echo new | tee out/kept sub/out/kept; git add -u");
    ollie.sh("touch .gitmodules; git status; echo undo > $OLLIE/session/s/ctl");
    assert_eq!(ollie.sh("cat out/kept sub/out/kept; git show :out/kept"), "old\nold\nold\n");
}

#[test]
fn git_works_with_a_separate_directory_and_with_borrowed_objects() {
    let ollie = with_git().up();
    ollie.sh("cd; git init -q lender; git -C lender commit -q --allow-empty -m first
        git clone -q --separate-git-dir=store lender separate; git clone -q --shared lender shared");
    for top in ["separate", "shared"] {
        // The second session starts after commands have been let write the files that name those directories.
        for (count, extra) in [(2, ""), (3, ""), (4, "workspace=own")] {
            let session = ollie.session(&format!("cwd={}/{top} {extra}", ollie.home.display()));
            let commit = "git commit -q --allow-empty -m more; git rev-list --count HEAD
                touch ~/lender/.git/objects/mine ~/store/hooks/pre-commit 2>/dev/null; true";
            assert_eq!(run(&ollie, &session, commit), format!("{count}\n"));
        }
    }
    ollie.sh("cd; test ! -e lender/.git/objects/mine -a ! -e store/hooks/pre-commit");
}

#[test]
fn a_link_that_a_command_has_written_grants_nothing_to_a_later_session() {
    let ollie = with_git().up();
    ollie.sh("git init -q --separate-git-dir ~/store ~/other; cd ~/other; echo hunter2 > a; git add a; git commit -qm one");
    let links = "mkdir led; echo gitdir: ~/store > led/.git
        git init -q lent; echo ~/store/objects > lent/.git/objects/info/alternates";
    run(&ollie, &ollie.session(""), links);
    for top in ["led", "lent"] {
        let session = ollie.session(&format!("cwd={}/{top}", ollie.project.display()));
        let count = "git cat-file --batch-all-objects --batch 2>/dev/null | grep -ac hunter2; true";
        assert_eq!(run(&ollie, &session, count), "0\n");
    }
}

#[test]
fn a_batch_takes_sha256_and_submodules_and_runs_nothing_that_the_repository_names() {
    let task = |(id, repo)| {
        json!({"id": id, "repo": repo, "commit": "HEAD", "prompt": "echo new > sub/a",
        "check": "test $(git rev-parse HEAD | wc -c) = 65 && git submodule status | grep '^ ' && grep new sub/a"})
    };
    let sources = [("local", "app"), ("bare", "bare.git"), ("remote", "ssh://127.0.0.1:9/app")];
    let ollie = with_tasks(with_git(), sources.map(task));
    ollie.sh("cd; git config --global url.$HOME/.insteadOf ssh://127.0.0.1:9/
        for top in lib app; do git init -q --object-format=sha256 $top; echo old > $top/a; git -C $top add a; git -C $top commit -qm one; done
        git -C app submodule -q add ../lib sub; git -C app commit -qm two; git clone -q --bare app bare.git
        git -C bare.git remote remove origin; git -C app config core.fsmonitor 'touch ~/ran'");
    ollie.sh(BATCH);
    assert_eq!(results(&ollie).values().filter(|result| result["outcome"] == "passed").count(), 3);
    has(&ollie.sh("test ! -e ~/ran; cat ~/out/remote/patch.diff"), "+++ b/sub/a\n@@ -1 +1 @@\n-old\n+new\n");
}
