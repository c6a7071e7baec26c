//! How a server of each generation is greeted, followed and ended.

use serde_json::{Value, json};

use super::web::{self, Kind};
use super::{CONFIG, await_state, machine};
use crate::session::has;

const WORK: &str = "~/.local/share/ollie/work";

fn program(args: &[&str]) -> Value {
    json!({"command": "~/server", "args": args})
}

#[test]
fn programs_of_both_generations_are_called_and_their_lists_followed() {
    let kinds = ["old", "new", "frail", "deaf"];
    let ollie = machine(kinds.into_iter().map(|kind| (kind, program(&[kind]))).collect(), json!({})).up();
    for kind in kinds {
        assert_eq!(ollie.sh(&format!("$T/{kind}__hello; $T/{kind}__grow")), "hello\ngrowing\n");
        await_state(&ollie, kind, "running\t9 tools");
    }
    ollie.fails(&format!("grep initialize {WORK}/mcp-new/heard"));
    ollie.fails("$T/deaf__die");
    await_state(&ollie, "deaf", "failed");
    assert_eq!(
        ollie.sh(&format!("$T/deaf__hello; grep -c server/discover {WORK}/mcp-deaf/heard")),
        "hello\n1\n"
    );
}

#[test]
fn a_timeout_shorter_than_the_probe_still_reaches_an_old_server() {
    let deaf = json!({"command": "~/server", "args": ["deaf"], "timeout": 3});
    assert_eq!(machine(json!({"a": deaf}), json!({})).up().sh("$T/a__hello"), "hello\n");
}

#[test]
fn a_new_server_that_starts_too_slowly_for_the_probe_is_probed_again() {
    let slow = json!({"command": "sh", "args": ["-c", "test -e heard || sleep 12; exec $0 new", "~/server"]});
    let ollie = machine(json!({"a": slow}), json!({})).up();
    assert_eq!(ollie.sh("$T/a__hello"), "hello\n");
    has(&ollie.sh(&format!("cat {WORK}/mcp-a/heard")), "\"initialize\"");
}

#[test]
fn web_servers_of_both_generations_are_called_and_their_lists_followed() {
    let kinds = [("old", Kind::Old), ("new", Kind::New), ("frail", Kind::Frail)];
    let entry = |kind| json!({"url": web::start_as(kind, "key"), "headers": {"Authorization": "key"}});
    let ollie = machine(kinds.into_iter().map(|(name, kind)| (name, entry(kind))).collect(), json!({})).up();
    for (name, _) in kinds {
        assert_eq!(ollie.sh(&format!(r#"$T/{name}__say_back '{{"text": "hi"}}'"#)), "hi\n");
        await_state(&ollie, name, "running\t2 tools");
    }
    let ollie = ollie.file(CONFIG, json!({"mcpServers": {"bare": {"url": web::start("key")}}}).to_string());
    has(&ollie.fails("$T/bare__say_back"), "run ollie login --mcp bare");
    has(&ollie.fails("ollie login --mcp bare"), "publishes no OAuth metadata");
}

#[test]
fn a_program_loses_its_input_then_gets_sigterm_and_then_is_killed() {
    let servers =
        json!({"a": program(&["old"]), "b": program(&["old", "eof"]), "c": program(&["old", "term"])});
    for ending in [format!("rm ~/{CONFIG}; cat $OLLIE/mcp"), "olliesrv stop".into()] {
        let ollie = machine(servers.clone(), json!({})).up();
        ollie.sh(&format!("$T/a__hello; $T/b__hello; $T/c__hello; {ending}"));
        ollie.until("! pgrep -f \"$HOME/serve[r]\"");
        let heard = ["a", "b", "c"].map(|name| ollie.sh(&format!("grep -v jsonrpc {WORK}/mcp-{name}/heard")));
        assert_eq!(heard, ["EOF\n", "EOF\nSIGTERM\n", "EOF\nSIGTERM\n"], "{ending}");
    }
}
