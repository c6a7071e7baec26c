//! MCP servers: PyPI's mcp-server-time, and one of our own that can be made to misbehave.

mod limits;
mod lives;
mod login;
mod sdk;
pub mod web;

use serde_json::{Value, json};

use crate::harness::{Ollie, bin_dir};
use crate::model::{call, say};
use crate::session::{has, result_of, shell, with_session};
use crate::view::{ABSENT, check, run};

pub const SERVER: &str = include_str!("mcp/server.sh");
const CONFIG: &str = ".config/ollie/mcp.json";
const AGENT: &str = ".config/ollie/agents/mine.json";

fn machine(servers: Value, agent: Value) -> Ollie {
    let ollie = Ollie::new().file("server", SERVER).file(AGENT, agent.to_string());
    let tools = ollie.home.join("mnt/ollie/t");
    ollie.file(CONFIG, format!("{:#}", json!({"mcpServers": servers}))).env("T", tools.to_str().unwrap())
}

fn start(servers: Value, agent: Value) -> Ollie {
    with_session(machine(servers, agent), "agent=mine")
}

fn ours() -> Value {
    json!({"command": "~/server"})
}

/// scripts/test puts it there.
fn time() -> Value {
    json!({"command": bin_dir().with_file_name("mcp-time").join("bin/mcp-server-time")})
}

fn await_state(ollie: &Ollie, server: &str, state: &str) {
    ollie.until(&format!(r"ollie-9p read mcp | grep -P '^{server}\t{state}'"));
}

#[test]
fn the_real_time_server_answers_a_person_and_the_agent() {
    let ollie = start(json!({"time": time()}), json!({"tools": ["shell", "time__convert_time"]}));
    let noon = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    has(&ollie.dash(&format!("$T/time__convert_time '{noon}'")), "T21:00:00+09:00");
    has(&ollie.sh(&format!("echo '{noon}' | $T/time__convert_time")), "T21:00:00+09:00");
    has(&ollie.fails(r#"$T/time__get_current_time '{"timezone": "Mars"}'"#), "Invalid timezone");
    has(&ollie.fails("$T/time__get_current_time '[1'"), "must be a JSON object");
    assert_eq!(ollie.sh("cat $S/mcp"), "time\trunning\t2 tools\n");
    let index = ollie.sh("cat $T/idx");
    has(&index, "## shell\n");
    has(&index, "args: '{\"timezone\": string}'\n");
    has(&ollie.sh("exec 3<>$OLLIE/tools; echo time__convert_time >&3; cat <&3"), "target_timezone");

    has(&result_of(&ollie, call("time__convert_time", noon.clone())), "T21:00:00+09:00");
    let offered = &ollie.model.requests()[0].body["tools"][1]["function"];
    assert_eq!(offered["parameters"]["required"], json!(["source_timezone", "time", "target_timezone"]));
    has(&run(&ollie, &format!("$OLLIE/t/time__convert_time '{noon}'")), "T21:00:00+09:00");
}

#[test]
fn functions_work_with_no_mount() {
    let ollie = machine(json!({"a": ours()}), json!({"tools": ["a__*"]}));
    ollie.model.script([call("a__hello", json!({})), say("done")]);
    ollie.sh(r#"olliesrv --no-mount; echo "name=s cwd=$PWD agent=mine" | ollie-9p write session/new
        echo go | ollie-9p write session/s/prompt; ollie-9p read session/s/reply"#);
    assert_eq!(ollie.model.requests()[1].last_text(), "hello\n");
}

/// A PNG that the server draws, in base64.
pub const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

#[test]
fn a_tool_s_image_reaches_the_model_and_a_broken_one_is_named() {
    let ollie = machine(json!({"a": ours()}), json!({"tools": ["a__*"]}));
    ollie.model.script([call("a__draw", json!({})), say("done")]);
    ollie.sh("ollie run -a mine go");
    let sent = ollie.model.requests()[1].body.to_string();
    assert!(sent.contains(PIXEL) && sent.contains("an image is left out"), "{sent}");
}

#[test]
fn a_result_gives_the_images_beside_the_text() {
    let ollie = machine(json!({"a": ours()}), json!({})).up();
    let result = |query: &str| -> Value {
        serde_json::from_str(&ollie.sh(&format!("exec 3<>$OLLIE/mcp.result; echo '{query}' >&3; cat <&3")))
            .unwrap()
    };
    let text = "look\n[image image/png]\n[resource image/gif x:a]\n[resource application/zip x:b]";
    assert_eq!(result("a__draw {}"), json!({"is_error": false, "text": text, "images": [PIXEL, "dHdv"]}));
    let text = "there is no tool \"b__draw\"; t/idx lists them";
    assert_eq!(result("b__draw"), json!({"is_error": true, "text": text, "images": []}));
}

#[test]
fn an_agent_has_the_servers_that_its_file_names_and_no_others() {
    let ollie = start(json!({"a": ours(), "b": ours()}), json!({"mcp": ["a"]}))
        .file(".config/ollie/agents/wide.json", r#"{"mcp": ["a", "b"]}"#);
    assert_eq!(ollie.sh("$T/a__hello; $T/b__hello"), "hello\nhello\n");
    has(&ollie.sh("grep ^b $S/mcp"), "not named by this agent");
    ollie.session("name=wide agent=wide");
    ollie.session("name=twin agent=mine");
    check(
        &ollie,
        &[
            ("$OLLIE/t/a__hello | grep -x hello", ""),
            ("$OLLIE/t/b__hello", ABSENT),
            ("grep a__hello $OLLIE/t/idx; test $(cat $OLLIE/t/idx $ME/mcp | grep -cP 'b__|^b\\t') = 0", ""),
            ("exec 3<>$OLLIE/tools; echo a__hello >&3; cat <&3", ""),
            ("exec 3<>$OLLIE/tools; echo b__hello >&3; cat <&3", "there is no tool"),
            ("exec 3<>$OLLIE/t/mcp.call; echo b__hello >&3; grep 'there is no tool' <&3", ""),
            ("cat $N/twin/state", ""),
            ("echo hi > $N/wide/prompt", ABSENT),
            ("echo name=kid agent=wide > $N/new", ""),
        ],
    );
    let named =
        |session: &str| ollie.sh(&format!("grep -v 'not named' $OLLIE/session/{session}/mcp | cut -f1"));
    assert_eq!([named("kid"), named("wide")], ["a\n", "a\nb\n"]);
    ollie.sh("echo default > $S/agent");
    check(&ollie, &[("$OLLIE/t/a__hello", ABSENT)]);
    ollie.sh("echo wide > $S/agent");
    check(&ollie, &[("$OLLIE/t/b__hello", "")]);
}

#[test]
fn a_server_that_never_starts_delays_nothing_else() {
    let mute = json!({"command": "sleep", "args": [1000]});
    let ollie = start(json!({"a": ours(), "mute": mute}), json!({"mcp": ["a", "mute"]}));
    let waiting = ollie.spawn("$T/mute__anything");
    assert_eq!(result_of(&ollie, shell("$OLLIE/t/a__hello")), "hello\n");
    has(&ollie.sh("ls -l $T; cat $T/idx"), "## a__hello");
    has(&ollie.sh("cat $S/mcp"), "mute\tstarting");
    assert!(waiting.running());
}

#[test]
fn a_server_that_dies_or_hangs_is_restarted_on_use_and_stop_cancels_a_call() {
    let ollie = start(json!({"a": ours()}), json!({"tools": ["a__*"]}));
    has(&ollie.fails("$T/a__die"), "a: ");
    await_state(&ollie, "a", "failed\texit 3: dying");
    assert_eq!(ollie.sh("$T/a__hello"), "hello\n");

    ollie.model.script([call("a__ignore", json!({}))]);
    let heard = "~/.local/share/ollie/work/mcp-a/heard";
    ollie.sh("echo go > $S/prompt");
    ollie.until(&format!("grep '\"ignore\"' {heard}"));
    ollie.sh("echo stop > $S/ctl");
    ollie.until(&format!("grep notifications/cancelled {heard} && grep -x idle $S/state"));

    ollie.model.script([call("a__hang", json!({}))]);
    ollie.sh("echo go > $S/prompt");
    ollie.until(&format!("grep '\"hang\"' {heard}"));
    ollie.sh("echo stop > $S/ctl");
    await_state(&ollie, "a", "failed\tit stopped answering");
    assert_eq!(ollie.sh("$T/a__hello"), "hello\n");
}

#[test]
fn a_secret_is_hidden_although_it_is_short_or_encoded() {
    let keyed = |key| json!({"command": "~/server", "env": {"API_KEY": key}});
    let ollie = start(json!({"long": keyed("sesame-1234"), "short": keyed("4711")}), json!({}));
    let spelt = |server| ollie.sh(&format!(r#"$T/{server}__key '{{"how": "spell"}}'"#));
    assert_eq!(spelt("long"), "[hidden], x[hidden]x, [hidden], [hidden]\n");
    assert_eq!(spelt("short"), "[hidden], x4711x, [hidden], [hidden]\n");
}

#[test]
fn a_secret_reaches_only_its_own_server_which_is_confined() {
    let keyed = json!({"command": "~/server", "env": {"API_KEY": "sesame-1234"}});
    let ollie = start(json!({"a": keyed, "b": ours()}), json!({})).file("private", "x");
    assert_eq!(ollie.sh("$T/a__key; $T/b__key"), "11 [hidden]\n0 \n");
    assert_eq!(ollie.sh("$T/a__pry"), "denied\n");
    ollie.fails("$T/a__die");
    await_state(&ollie, "a", r"failed\texit 3: dying \[hidden\]");
    ollie.fails("grep -r sesame $T/ $OLLIE/{mcp,errors} $S/{mcp,env} ~/.local/state/ollie/log");

    let wider = json!({"mcpServers": {"a": {"command": "~/server", "sandbox": "wider"}}});
    let ollie = ollie.file(".config/ollie/sandbox/wider", "include mcp\nread ~/private\n");
    assert_eq!(ollie.file(CONFIG, wider.to_string()).sh("$T/a__pry"), "x\n");
}

#[test]
fn an_http_server_gets_its_headers() {
    let ollie = machine(json!({}), json!({})).up();
    let url = web::start("Bearer sesame-1234");
    let entry = |token| json!({"type": "http", "url": url, "headers": {"Authorization": token}});
    let servers =
        json!({"mcpServers": {"web": entry("Bearer sesame-1234"), "bad": entry("Bearer mistaken")}});
    let ollie = ollie.file(CONFIG, servers.to_string());
    assert_eq!(ollie.sh(r#"$T/web__say_back '{"text": "内 $(id)"}'"#), "内 $(id)\n");
    let refusal = ollie.fails("$T/bad__say_back");
    assert!(refusal.contains("403") && !refusal.contains("mistaken"), "{refusal}");
}

#[test]
fn a_bad_entry_is_named_by_line_and_edits_need_no_restart() {
    let text = "\u{feff}{\"mcpServers\": {\r\n\"a\": {\"command\": \"~//server\",}, // ours\r\n\
                \"b\": {\"command\": \"x\", \"env\": \"sesame\"},\r\n\"c\": {\"disabled\": true}}}";
    let ollie = machine(json!({}), json!({})).up().file(CONFIG, text);
    ollie.sh("$T/a__hello");
    let states = "a\trunning\t8 tools\nb\tinvalid\tmcp.json:3: env must be an object\nc\tdisabled\t\n";
    assert_eq!(ollie.sh("cat $OLLIE/mcp"), states);
    let ollie = ollie.file(CONFIG, "{\n\"mcpServers\": {,?");
    has(&ollie.sh("$T/a__hello; cat $OLLIE/errors"), "mcp.json:2: ");
    assert_eq!(ollie.sh(&format!("rm ~/{CONFIG}; cat $OLLIE/mcp")), "");
    ollie.until("! pgrep -f \"$HOME/serve[r]\"");
}

#[test]
fn the_other_tools_outlive_mcpfs() {
    let ollie = start(json!({"a": ours()}), json!({}));
    let others = "grep -q '## mine' $T/idx; exec 3<>$OLLIE/tools; echo mine >&3; cat <&3; $T/mine";
    ollie
        .sh(r"$T/a__hello; printf '#!/bin/sh\n# description: Mine.\necho ran\n' > $T/mine; chmod +x $T/mine");
    ollie.sh(&format!("kill -STOP {}", ollie.pid("mcpfs")));
    assert_eq!(ollie.sh(others), "## mine\ndescription: Mine.\nran\n");
    ollie.kill9("mcpfs");
    assert_eq!(ollie.sh("$T/a__hello"), "hello\n");
}
