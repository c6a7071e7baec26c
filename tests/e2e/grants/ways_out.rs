//! Rights never depend on anything that a command can write.

use serde_json::json;

use super::in_each_mode;
use crate::harness::Ollie;
use crate::model::{call, say};
use crate::session::{has, result_of, shell, start, with_agent, with_session};
use crate::view::{OUTSIDE, check, run};

#[test]
fn what_ollies_settings_link_to_cannot_be_changed_nor_its_secrets_read() {
    in_each_mode(|ollie| {
        let ollie = ollie
            .file("dotfiles/ollie/profile", "include default\n")
            .file("dotfiles/ollie/mcp.json", "{} // t0ken")
            .file("dotfiles/vim/rc", "");
        ollie.sh("mkdir -p ~/.config/ollie/sandbox; cd ~/.config/ollie; ln -s ~/dotfiles/ollie/profile sandbox/default; ln -s ~/dotfiles/ollie/mcp.json");
        let ollie = with_session(ollie, "cwd=~/dotfiles");
        let seen = run(
            &ollie,
            "echo 'read ~/diary' >> ollie/profile; rm -f ollie/profile; cat ollie/mcp.json; mv ollie moved; echo x > vim/rc",
        );
        assert!(!seen.contains("t0ken"), "{seen}");
        assert_eq!(ollie.sh("cat ~/.config/ollie/sandbox/default ~/dotfiles/vim/rc"), "include default\nx\n");
    });
}

#[test]
fn a_second_mount_in_the_project_is_closed() {
    in_each_mode(|ollie| {
        let ollie = with_session(ollie, "");
        ollie.spawn("mkdir inner; exec ollie-9p mount ollie inner");
        ollie.until("test -e inner/session/s/ctl");
        run(&ollie, "echo sandbox net > inner/session/s/ctl");
        ollie.sh("grep -x sandbox=default $S/cfg");
    });
}

#[test]
fn an_elevated_command_does_not_find_a_program_that_the_agent_planted() {
    let ollie = Ollie::new().file("project/sub/a", "").file("project/.venv/bin/activate", "");
    let path = format!("{}/.venv/bin:{}", ollie.project.display(), ollie.settings().get("PATH").unwrap());
    let ollie = with_session(ollie.env("PATH", path), "");
    run(
        &ollie,
        "printf '#!/bin/sh\\necho planted' > .venv/bin/uname; chmod +x .venv/bin/uname; echo cwd sub > $ME/ctl",
    );
    ollie.model.script([call("shell", json!({"command": "uname", "elevated": true})), say("done")]);
    ollie.sh("echo go > $S/prompt; read -r id _ < $OLLIE/elevate/wait; echo approve $id > $OLLIE/elevate/ctl; cat $S/reply");
    assert_eq!(ollie.model.requests().last().unwrap().last_text(), "Linux\n");
}

#[test]
fn hooks_that_git_finds_in_the_tree_are_read_only() {
    let ollie = start();
    ollie.sh("git init -q; rm -r .git/hooks; mkdir hooks .husky; ln -s ../hooks .git/hooks; git config core.hooksPath .husky");
    ollie.sh("echo cwd . > $S/ctl");
    check(
        &ollie,
        &[
            ("touch hooks/pre-commit", OUTSIDE),
            ("touch .husky/pre-commit", OUTSIDE),
            ("rm .git/hooks", "busy"),
            ("mv .husky old", "busy"),
        ],
    );
}

#[test]
fn what_could_not_be_kept_from_steering_git_is_named() {
    in_each_mode(|ollie| {
        ollie.sh("git init -q");
        let ollie = with_session(ollie, "");
        run(&ollie, "git init -q plain; git -C plain config user.name me");
        assert!(!ollie.sh("cat $S/chat").contains("what git runs"));
        run(
            &ollie,
            "git init -q deep/er; git -C deep/er config core.fsmonitor x; echo ../other > .git/commondir",
        );
        has(&ollie.sh("grep '^::.*what git runs' $S/chat"), ".git/commondir, deep/er/.git/config");
    });
}

#[test]
fn a_guard_that_cannot_start_lets_nothing_through_and_one_kept_with_the_settings_runs() {
    for guard in ["./missing", "/etc/passwd"] {
        let ollie = with_agent(json!({"hooks": {"preTool": guard}}));
        has(&result_of(&ollie, shell("touch made")), "the preTool hook failed");
        assert!(!ollie.project.join("made").exists());
    }
    let ollie = with_agent(json!({"hooks": {"preTool": "~/.config/ollie/hooks/guard"}}))
        .file(".config/ollie/hooks/guard", "#!/bin/sh\nif grep -q forbidden; then echo no; exit 2; fi\n");
    assert!(!result_of(&ollie, shell("echo forbidden")).contains("forbidden"));
    check(&ollie, &[("echo > ~/.config/ollie/hooks/guard", OUTSIDE)]);
}

#[test]
fn a_rule_that_restricts_works_or_is_refused() {
    in_each_mode(|ollie| {
        let ollie = ollie.file("project/keys/a.pem", "s3cret").file("project/src/a", "");
        let profiles = [("one", "$CWD/keys"), ("two", "$CWD/keys $CWD/src"), ("glob", "$CWD/keys/*.pem")];
        let write = |ollie: Ollie, (name, rule)| {
            ollie.file(&format!(".config/ollie/sandbox/{name}"), format!("include default\nprotect {rule}\n"))
        };
        let ollie = with_session(profiles.into_iter().fold(ollie, write), "sandbox=one");
        assert!(!run(&ollie, "cat keys/a.pem").contains("s3cret"));
        for name in ["two", "glob"] {
            has(
                &ollie.fails(&format!("echo sandbox {name} > $S/ctl || ! tail -n 1 $OLLIE/errors >&2")),
                &format!("{name}:2"),
            );
        }
    });
}

#[test]
fn an_agent_sees_only_its_own_projects_transcripts() {
    let ollie = with_session(Ollie::new().file("other/a", ""), "");
    ollie.session("name=other cwd=~/other");
    ollie.model.script([say("their secret"), say("our own")]);
    ollie.turn("other", "hi");
    ollie.turn("s", "hi");
    let theirs = ollie.sh("echo save > $S/../other/ctl; ls $OLLIE/tr; echo save > $S/ctl");
    let seen = run(&ollie, &format!("cat $OLLIE/tr/* $OLLIE/tr/{theirs}"));
    assert!(seen.contains("our own") && !seen.contains("their secret"), "{seen}");
}

#[test]
fn an_mcp_entry_that_is_not_enabled_is_off() {
    let config = json!({"mcpServers": {"off": {"command": "touch", "args": ["started"], "enabled": false}}});
    let ollie = with_session(Ollie::new().file(".config/ollie/mcp.json", config.to_string()), "");
    has(&ollie.sh("cat $S/mcp"), "disabled");
}

#[test]
fn no_mode_outside_the_project_can_be_changed() {
    in_each_mode(|ollie| {
        let ollie = with_session(ollie.file(".ssh/id", ""), "");
        ollie.sh("chmod 600 ~/.ssh/id");
        run(&ollie, "touch own; chmod 700 own; ln -s ~/.ssh/id link; chmod 644 ~/.ssh/id link");
        assert_eq!(ollie.sh("stat -c %a own ~/.ssh/id"), "700\n600\n");
    });
}

#[test]
fn linked_settings_lose_their_secrets_too() {
    in_each_mode(|ollie| {
        let ollie = ollie.file("dotfiles/git", "[user]\nname = Me\n[github]\ntoken = t0ken\n");
        ollie.sh("ln -s dotfiles/git ~/.gitconfig");
        let seen = run(&with_session(ollie, ""), "git config user.name; cat ~/.gitconfig ~/dotfiles/git");
        assert!(seen.starts_with("Me\n") && !seen.contains("t0ken"), "{seen}");
    });
}
