//! `hide`.

use serde_json::json;

use super::{grant, refusal};
use crate::harness::Ollie;
use crate::model::{call, say};
use crate::session::{has, result_of, with_session};
use crate::view::run;

const SECRET: &str = "made-up-s3cret";

#[test]
fn no_link_rename_tool_or_diff_shows_what_is_hidden() {
    let ollie =
        with_session(Ollie::new().file("project/app/.env", SECRET).file("project/keys/a.pem", SECRET), "");
    ollie.sh("ln app/.env second-name");
    grant(&ollie, "hide .env");
    grant(&ollie, "hide keys/*.pem");
    let mut seen = run(
        &ollie,
        "cat second-name; ln app/.env hard; ln -s app/.env soft; mv app/.env moved; mv app other
        mv keys elsewhere; cp -r keys copy; echo x > app/.env; rm -rf keys; echo new > plain; chmod 0 app",
    );
    seen += &run(&ollie, "chmod 755 app; grep -R . . ; cat $ME/diff");
    seen += &result_of(&ollie, call("file_read", json!({"path": "app/.env"})));
    seen += &ollie.sh("cat $S/diff");
    has(&seen, "plain:new");
    assert!(!seen.contains(SECRET), "{seen}");
    assert_eq!(ollie.sh("chmod 755 app; cat app/.env keys/a.pem"), SECRET.repeat(2));
    grant(&ollie, "drop hide .env");
    assert_eq!(run(&ollie, "cat app/.env").trim(), SECRET);
}

#[test]
fn a_file_that_is_made_or_replaced_is_hidden_from_a_command_that_already_runs() {
    let replacements = [("", "mv draft .env"), ("workspace=own", "rm draft .env; echo $SECRET > .env")];
    for (pairs, replace) in replacements {
        let ollie = with_session(Ollie::new().env("REPLACE", replace).file("project/plain", ""), pairs);
        let ollie = ollie.env("SECRET", SECRET);
        ollie.sh("cd $(cat $S/cwd); echo old > .env");
        grant(&ollie, "hide .env");
        grant(&ollie, "hide keys");
        let watch = "touch begun; until test -e made; do sleep 0.01; done
            until ! grep -rqs s3cret .; do sleep 0.01; done; ls -A . sub keys | xargs; cat sub/.env";
        ollie.model.script([crate::session::shell(watch), say("done")]);
        ollie.sh("echo go > $S/prompt; cd $(cat $S/cwd); until test -e begun; do sleep 0.01; done
            mkdir sub keys; echo $SECRET | tee draft sub/.env > keys/a; eval $REPLACE; touch made; cat $S/reply");
        let seen = ollie.model.requests().last().unwrap().last_text().to_owned();
        has(&seen, "keys: sub: .env\ncat: sub/.env: Permission denied");
        assert_eq!(ollie.sh("cd $(cat $S/cwd); cat .env sub/.env keys/a"), format!("{SECRET}\n").repeat(3));
    }
}

#[test]
fn it_is_refused_where_it_could_not_be_kept() {
    let ollie = with_session(Ollie::new().file("project/.env", SECRET), "");
    ollie.sh("git init -q; git add .env");
    has(&refusal(&ollie, "hide .env"), "git tracks");
    has(&refusal(&ollie, "hide a b"), "one pattern a line");
    let fallback = with_session(Ollie::new().env("OLLIE_NAMESPACES", "0"), "");
    has(&refusal(&fallback, "hide .env"), "namespaces");
}

#[test]
fn a_pattern_in_a_profile_holds_wherever_the_agent_moves_and_is_vetted_too() {
    let ollie = Ollie::new()
        .file("project/keys/a.pem", SECRET)
        .file("project/src/.env", SECRET)
        .file(".config/ollie/sandbox/default", "include default\nhide keys/*.pem\nhide /src/.env\n");
    ollie.sh("git init -q");
    let ollie = with_session(ollie, "");
    run(&ollie, "echo cwd src > $ME/ctl");
    let seen = run(&ollie, "cat .env ../keys/a.pem");
    assert!(!seen.contains(SECRET) && seen.contains("The user has hidden"), "{seen}");
    has(&ollie.fails("git add keys; ollie run go </dev/null"), "git tracks");
}

const AUTHOR: &str = "git config --global user.name t; git config --global user.email t@t";
/// Prints all that can be had from the repositories below the cwd.
const DIG: &str =
    "for it in $(find . -name .git); do git -C $(dirname $it) cat-file --batch-all-objects --batch-check |
    while read -r id _; do git -C $(dirname $it) cat-file -p $id; done; done 2>/dev/null";

/// A session with `hide .env` and `hide keys/*.pem`, in a repository where the user has done `history`.
fn hiding_after(history: &str) -> Ollie {
    let ollie = Ollie::new().env("SECRET", SECRET);
    ollie.sh(&format!(
        "{AUTHOR}; echo a > plain; mkdir keys; echo $SECRET > .env; echo $SECRET key > keys/a.pem; {history}"
    ));
    has(&ollie.sh(DIG), SECRET);
    let ollie = with_session(ollie, "");
    grant(&ollie, "hide .env");
    grant(&ollie, "hide keys/*.pem");
    ollie
}

#[track_caller]
fn stays_hidden(ollie: &Ollie, case: &str) {
    let seen = run(ollie, &format!("{{ {DIG}; }} | grep -ac {SECRET}; git show HEAD:plain"));
    assert_eq!(seen, "0\na\n", "{case}");
}

#[test]
fn git_works_and_shows_no_copy_of_what_is_hidden() {
    let first = "git add plain; git commit -qm first";
    let slip = "git add .; git commit -qm slip; git rm -qr --cached .env keys; git commit -qm mend";
    for history in [
        format!("git init -q; {first}; git stash -uq; git stash apply -q"),
        format!("git init -q; {first}; git stash -uq; git stash pop -q; git gc -q"),
        format!("git init -q; {first}; git add .; git write-tree; git reset -q; echo more >> .env"),
        format!("git init -q; {slip}; git update-index --index-version 4 --split-index"),
        format!("git init -q; {slip}; git gc -q; git repack -qadb --write-midx"),
        format!("git init -q; {slip}; git gc -q; git worktree add -q inside"),
        format!("git init -q --object-format=sha256; {slip}; git gc -q"),
        format!(
            "git init -q; {first}; mkdir in; cp -r .env plain in; cd in; git init -q; git add .; git reset -q"
        ),
    ] {
        let ollie = hiding_after(&history);
        stays_hidden(&ollie, &history);
        let work = "echo b > new; git add new; git commit -qm new; git log -1 --format=%s --name-only";
        assert_eq!(run(&ollie, work), "new\n\nnew\n", "{history}");
        run(&ollie, "git gc --prune=now; git repack -ad");
        stays_hidden(&ollie, &history);
        has(&ollie.sh(&format!("git fsck --no-dangling; {DIG}")), SECRET);
    }
}

#[test]
fn a_later_copy_is_hidden_too_and_stays_so_under_another_name_and_in_a_workspace() {
    let ollie = hiding_after("git init -q; git add .; git commit -qm slip; git rm -qr --cached .env keys");
    run(&ollie, "git commit -qm mend");
    ollie.sh("echo $SECRET again > .env; git stash -uq; git stash apply -q");
    let rename = "tree=$(git ls-tree stash^3 | grep -F .env | sed s/.env/open/ | git mktree --missing)
        git branch renamed $(git commit-tree -m renamed $tree); git stash clear; git prune; echo renamed";
    has(&run(&ollie, rename), "renamed");
    ollie.kill9("execfs");
    ollie.sh("olliesrv");
    stays_hidden(&ollie, "renamed");
    ollie.sh("git gc -q; echo workspace=own > $S/cfg");
    stays_hidden(&ollie, "in a workspace");
}

#[test]
fn a_blob_that_is_also_a_file_in_sight_stays_readable() {
    let ollie = hiding_after(
        "git init -q; git add plain keys; git rm -qr --cached keys; cp plain .env; git commit -qm first
        echo draft > unstaged; git add .; git reset -q; git worktree add -q inside; echo early > staged; git add staged; echo late > staged",
    );
    let seen = run(&ollie, "git show HEAD:plain :staged; git add unstaged; git show :unstaged");
    assert_eq!(seen, "a\nearly\ndraft\n");
}

#[test]
fn the_model_is_told_why_git_fails() {
    let ollie = hiding_after(
        "git init -q; git add .; git commit -qm slip; git rm -qr --cached .env keys; git commit -qm mend",
    );
    has(&run(&ollie, "git show HEAD~:.env"), "need not be damaged");
    has(
        &run(&ollie, "echo .env keys | xargs -n1 >> .git/info/exclude; git checkout -q HEAD~"),
        "git checkout -f",
    );
}

#[test]
fn what_is_hidden_with_a_workspace_is_not_copied_and_stays_hidden_after_it() {
    let ollie = Ollie::new().file("project/.env", SECRET).file("project/keys/a.pem", SECRET);
    let sessions = ollie.settings().mount_dir().join("session");
    let ollie = ollie.env("S", sessions.join("s").to_str().unwrap());
    ollie.model.script([say("done")]);
    let copied = ollie.sh("ollie run --keep -w --cfg name=s -g 'hide .env' go > /dev/null
        echo 'hide keys/*.pem' > $S/grants; find ~/.local/share/ollie/work -type f -printf '%f\\n'");
    assert_eq!(copied, "a.pem\n");
    has(&run(&ollie, "cat keys/a.pem"), "The user has hidden");
    ollie.sh("echo workspace=shared > $S/cfg");
    has(&run(&ollie, "cat keys/a.pem"), "The user has hidden");
}

#[test]
fn a_grant_that_leads_back_into_the_project_uncovers_nothing() {
    let ollie = hiding_after(
        "git init -q; git add .; git commit -qm slip; git rm -qr --cached .env keys; git commit -qm mend",
    );
    grant(&ollie, "write ~/project");
    let look = "cd ~/project; cat plain .env keys/a.pem; git show HEAD~:.env; rm -f .env";
    let check = || {
        let seen = run(&ollie, look);
        assert!(seen.starts_with("a\n") && !seen.contains(SECRET), "{seen}");
        has(&ollie.sh("cat .env"), SECRET);
    };
    run(&ollie, "git init -q inner; echo cwd inner > $ME/ctl");
    check();
    ollie.sh("echo cwd=$PWD > $S/cfg; rm -rf inner; echo workspace=own > $S/cfg");
    check();
}
