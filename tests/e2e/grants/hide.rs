//! `hide`.

use serde_json::json;

use super::{grant, refusal};
use crate::harness::Ollie;
use crate::model::call;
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
