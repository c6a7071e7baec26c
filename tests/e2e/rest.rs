//! The work of a batch's task that no patch can hold.

use serde_json::json;

use crate::batch::{BATCH, results, with_tasks};
use crate::harness::Ollie;
use crate::session::has;

const AUTHOR: &str = "git config --global user.name t; git config --global user.email t@t";

#[test]
fn ignored_and_large_files_come_in_the_archive_and_what_it_lacks_is_kept() {
    let files =
        "echo new > a; echo more >> .env; mkdir out node_modules; echo made | tee out/report node_modules/a
        ln -s report out/latest; truncate -s 70M huge; git init -q fresh";
    let tasks = [
        json!({"id": "files", "prompt": files}),
        json!({"id": "plain", "prompt": "echo new > a"}),
        json!({"id": "vast", "prompt": "truncate -s 5G vast"}),
    ];
    let ollie = with_tasks(Ollie::new(), tasks).file("project/.gitignore", ".env\nout/\nnode_modules/\n");
    ollie.sh(&format!("{AUTHOR}; git init -q; git add .; git commit -qm one; echo secret > .env"));
    let said = ollie.sh(&format!("{BATCH} 2>&1"));
    has(&said, "1 of the tasks have commits or files that no patch holds");
    assert_eq!(ollie.sh("git apply ~/out/files/patch.diff; cat a .env"), "new\nsecret\n");
    let unpack = "cd ~/out/files; stat -c %a rest.tar; tar -xf rest.tar; cd files
        ls -A; cat .env out/latest; stat -c %s huge; git -C fresh rev-parse --git-dir";
    assert_eq!(ollie.sh(unpack), "600\n.env\nfresh\nhuge\nout\nsecret\nmore\nmade\n73400320\n.git\n");
    assert_eq!(ollie.sh("ls ~/out/plain"), "chat.txt\npatch.diff\n");

    let vast = &results(&ollie)["vast"];
    assert_eq!(vast["lacks"], json!(["what is unreadable, or past 4 GB: vast"]));
    let kept = vast["session"].as_str().unwrap();
    has(&said, &format!("ollie attach {kept}"));
    let show = "basename ~/.local/share/ollie/work/*/project/vast; ollie ls | cut -f1";
    assert_eq!(ollie.sh(&format!("{BATCH} > /dev/null; {show}")), format!("vast\n{kept}\n"));
}

#[test]
fn commits_come_back_wherever_git_keeps_them() {
    let commit = "echo fix > a; git commit -qam fix";
    let side = format!("git checkout -qb side; {commit}; git checkout -q -");
    let stashes = "echo fix > a; git stash -q; echo later > a; git stash -q";
    let cases = [
        ("current", commit.into(), ".", "commits.bundle main"),
        ("packed", format!("{side}; git gc -q"), ".", "commits.bundle side"),
        ("nested", format!("cd inner; {side}"), "inner", "inner/commits.bundle side"),
        ("detached", format!("git checkout -q --detach; {commit}"), ".", "commits.bundle refs/detached"),
        (
            "linked",
            format!("git worktree add -q --detach /tmp/w; cd /tmp/w; {commit}"),
            ".",
            "commits.bundle refs/worktrees/w",
        ),
        ("stashed", stashes.into(), ".", "commits.bundle refs/stashes/1"),
        ("whole", format!("{side}; printf %040d 1 > .git/refs/tags/damaged"), ".", "files side"),
        ("set-up", format!("git branch old HEAD~2; {side}"), ".", "commits.bundle side"),
    ];
    let task = |(id, prompt, ..): &(&str, String, _, _)| json!({"id": id, "prompt": prompt, "setup": (*id == "set-up").then_some("git commit --allow-empty -m up")});
    let ollie = with_tasks(Ollie::new(), cases.iter().map(task));
    ollie.sh(&format!(
        "{AUTHOR}; git init -qb main; git init -q --object-format=sha256 inner
        for it in inner .; do (cd $it; touch a; git add a; git commit -qm one; git commit -qm two --allow-empty); done
        {BATCH}"
    ));
    for (id, _, repository, source) in cases {
        let fetch = format!(
            "tar -C ~/out/{id} -xf ~/out/{id}/rest.tar; cd {repository}; git fetch -q ~/out/{id}/{source}
            git show FETCH_HEAD:a; git prune"
        );
        assert_eq!(ollie.sh(&fetch), "fix\n", "{id}");
    }
    assert_eq!(ollie.sh("ollie ls"), "");
}

#[test]
fn a_new_name_for_an_old_commit_comes_back_and_a_deleted_one_is_named() {
    let task = json!({"id": "t", "prompt": "git tag release HEAD~; git branch copy; git branch -D gone"});
    let ollie = with_tasks(Ollie::new(), [task]);
    let fetched = ollie.sh(&format!(
        "{AUTHOR}; git init -q; git add .; git commit -qm one; git commit -qm two --allow-empty; git branch gone
        {BATCH} > /dev/null; tar -C ~ -xf ~/out/t/rest.tar
        git fetch -q --no-tags --no-recurse-submodules ~/commits.bundle '+refs/*:refs/ollie/t/*'
        git for-each-ref --format='%(refname) %(subject)' refs/ollie refs/tags"
    ));
    assert_eq!(fetched, "refs/ollie/t/heads/copy two\nrefs/ollie/t/tags/release one\n");
    assert_eq!(results(&ollie)["t"]["lacks"], json!(["the deletion of these: .git/refs/heads/gone"]));
}

#[test]
fn a_linked_worktree_in_which_nothing_is_done_leaves_nothing() {
    let ollie = with_tasks(Ollie::new(), [json!({"id": "t", "prompt": "git status"})]);
    ollie.sh(&format!(
        "{AUTHOR}; git init -q ~/main; cd ~/main; git commit -qm one --allow-empty
        git worktree add -q ~/linked; mv ~/linked/.git ~/project; git worktree repair ~/project; {BATCH}"
    ));
    let result = &results(&ollie)["t"];
    assert_eq!((result.get("lacks"), result.get("rest")), (None, None));
}
