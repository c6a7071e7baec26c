//! `ollie acp`.

pub mod editor;
mod python;

use agent_client_protocol::v1::schema::*;
use serde_json::json;

use self::editor::edit;
use crate::harness::Ollie;
use crate::mcp::{PIXEL, SERVER, web};
use crate::model::{Gate, call, cite, hold, pieces, say, search, status, think};
use crate::session::{has, shell};

const SAID: &str = "agent_message_chunk";
const TYPED: &str = "user_message_chunk";

fn last_text(ollie: &Ollie) -> String {
    ollie.model.requests().last().unwrap().last_text().to_owned()
}

#[test]
fn a_turn_streams_its_text_calls_diffs_and_plan() {
    let ollie = Ollie::new().file("project/a.txt", "one\n");
    ollie.model.script([
        think("hmm").then(call("file_read", json!({"path": "a.txt"}))),
        call("file_edit", json!({"path": "a.txt", "old": "one", "new": "two"})),
        shell("printf -- '- [x] edit\\n- [ ] test\\n' > $OLLIE/session/$OLLIE_SESSION_ID/plan; false"),
        pieces(["all ", "done"]),
    ]);
    edit(&ollie, async |editor| {
        let id = editor.open().await;
        assert_eq!(editor.prompt(&id, "fix it").await, Ok(StopReason::EndTurn));
        has(&editor.text(SAID), "all done");
        assert_eq!([editor.text("agent_thought_chunk"), editor.text(TYPED)], ["hmm", ""]);
        let calls = editor.heard("tool_call");
        let path = ollie.project.join("a.txt");
        assert_eq!(Vec::from_iter(calls.iter().map(|it| &it["kind"])), ["read", "edit", "execute"]);
        assert_eq!(calls[0]["locations"], json!([{"path": path}]));
        let diff = json!({"type": "diff", "path": path, "oldText": "one", "newText": "two"});
        assert_eq!(calls[1]["content"], json!([diff]));
        let updates = editor.heard("tool_call_update");
        let ends: Vec<_> = updates.iter().filter_map(|it| it["status"].as_str()).collect();
        assert_eq!(ends, ["completed", "completed", "failed"]);
        let plan = editor.heard("plan").pop().unwrap();
        assert_eq!([&plan["entries"][0]["status"], &plan["entries"][1]["content"]], ["completed", "test"]);
        assert_eq!(editor.heard("session_info_update")[0]["title"], "fix it");

        editor.prompt(&id, "/diff").await.unwrap();
        has(&editor.text(SAID), "-one\n+two");
        editor.prompt(&id, "/undo a.txt").await.unwrap();
        assert_eq!(ollie.sh("cat a.txt; echo mine > a.txt"), "one\n");
        editor.prompt(&id, "/redo force").await.unwrap();
        assert_eq!(ollie.sh("cat a.txt"), "two\n");
        editor.prompt(&id, "/undo").await.unwrap();
        assert_eq!(ollie.sh("cat a.txt"), "mine\n");
    });
}

#[test]
fn a_loaded_answer_comes_in_few_updates_however_it_was_streamed() {
    let ollie = crate::session::with_session(Ollie::new(), "");
    let words = Vec::from_iter((0..2000).map(|number| format!("{number} ")));
    ollie.model.script([think("hmm").then(pieces(words.clone()))]);
    ollie.turn("s", "count");
    edit(&ollie, async |editor| {
        editor.ask(LoadSessionRequest::new("s", &ollie.project)).await.unwrap();
        editor.hears(SAID, "1999 ").await;
        has(&editor.text(SAID), &words.concat());
        assert_eq!(editor.text("agent_thought_chunk"), "hmm");
        assert!(editor.heard(SAID).len() < 200, "{} updates", editor.heard(SAID).len());
    });
}

#[test]
fn a_web_search_shows_as_a_call_with_its_sources() {
    let ollie = Ollie::new()
        .env("OLLIE_BACKEND", "anthropic")
        .file(".config/ollie/agents/default.json", r#"{"search": "on"}"#);
    ollie.model.script([search("tides").then(cite("tides"))]);
    edit(&ollie, async |editor| {
        let id = editor.open().await;
        assert_eq!(editor.prompt(&id, "go").await, Ok(StopReason::EndTurn));
        let calls = editor.heard("tool_call");
        let titles = Vec::from_iter(calls.iter().map(|call| &call["title"]));
        assert_eq!(titles, ["searched the web for \"tides\"", "sources of the answer"]);
        has(
            calls[1]["content"][0]["content"]["text"].as_str().unwrap(),
            "```\nhttps://example.com/tides On tides",
        );
    });
}

#[test]
fn a_shell_shares_the_session_and_another_editor_loads_it() {
    let ollie = Ollie::start();
    ollie.model.script([say("first"), say("second"), say("third"), say("fourth")]);
    let id = edit(&ollie, async |editor| {
        editor.open().await;
        let id = editor.open().await;
        editor.prompt(&id, "one").await.unwrap();
        ollie.sh(&format!("mv $OLLIE/session/{id} $OLLIE/session/s"));
        ollie.turn("s", "two");
        editor.hears(SAID, "second").await;
        assert_eq!(editor.prompt(&id, "three").await, Ok(StopReason::EndTurn));
        assert_eq!(editor.text(TYPED).trim_end(), "two");
        id
    });
    assert_eq!(ollie.sh("cut -f1 $OLLIE/session/idx; echo kill > $OLLIE/session/s/ctl"), "s\n");
    edit(&ollie, async |editor| {
        let listed =
            editor.ask(ListSessionsRequest::new().cwd(ollie.project.clone())).await.unwrap().sessions;
        assert_eq!(Vec::from_iter(listed.iter().map(|it| &it.session_id)), [&id]);
        has(&editor.prompt(&id, "early").await.unwrap_err().message, "load it first");
        let absent = editor.ask(LoadSessionRequest::new("absent", &ollie.project)).await;
        has(&absent.unwrap_err().message, "no session absent");
        editor.ask(LoadSessionRequest::new(id.clone(), &ollie.project)).await.unwrap();
        assert_eq!(editor.heard(TYPED).len(), 3);
        has(&editor.text(SAID), "firstsecondthird");
        assert_eq!(editor.prompt(&id, "four").await, Ok(StopReason::EndTurn));
    });
}

#[test]
fn each_ending_has_its_stop_reason() {
    let ollie = Ollie::start();
    let ticking = shell("while :; do echo tick; sleep 0.05; done");
    ollie.model.script([ticking, say("cut").truncated(), status(400, "no good")]);
    edit(&ollie, async |editor| {
        let id = editor.open().await;
        let cancel = async {
            editor.hears("tool_call_update", "tick").await;
            editor.connection.send_notification(CancelNotification::new(id.clone())).unwrap();
        };
        assert_eq!(tokio::join!(editor.prompt(&id, "a"), cancel).0, Ok(StopReason::Cancelled));
        assert_eq!(editor.prompt(&id, "b").await, Ok(StopReason::MaxTokens));
        has(&editor.prompt(&id, "c").await.unwrap_err().message, "no good");
        ollie.sh(&format!("echo maxSteps=1 > $OLLIE/session/{id}/cfg"));
        assert_eq!(editor.prompt(&id, "d").await, Ok(StopReason::MaxTurnRequests));
        ollie.sh(&format!("echo kill > $OLLIE/session/{id}/ctl"));
        editor.hears(SAID, "was killed").await;
        editor.prompt(&id, "e").await.unwrap_err();
    });
}

#[test]
fn a_restart_of_the_server_fails_only_the_turn() {
    let ollie = Ollie::start();
    ollie.model.script([say("begun").then(hold(&Gate::new())), say("back")]);
    edit(&ollie, async |editor| {
        let id = editor.open().await;
        let crash = async {
            editor.hears(SAID, "begun").await;
            ollie.kill9("sessionfs");
        };
        tokio::join!(editor.prompt(&id, "a"), crash).0.unwrap_err();
        assert_eq!(editor.prompt(&id, "b").await, Ok(StopReason::EndTurn));
        assert_eq!(editor.text(SAID).matches("begun").count(), 1);
    });
}

#[test]
fn a_question_is_a_request_for_permission_that_a_shell_may_answer_first() {
    let ollie = Ollie::new().file("a/x", "").file("b/x", "").file("c/x", "").up();
    edit(&ollie, async |editor| {
        let id = editor.open().await;
        let script = |dir: &str| {
            let arguments = json!({"grant": format!("read ~/{dir}"), "reason": "the spec"});
            ollie.model.script([call("ask", arguments), say("done")]);
        };
        for (dir, choice) in [("a", "approve"), ("b", "deny"), ("b", "not offered")] {
            script(dir);
            *editor.choice.lock() = Some(choice);
            editor.prompt(&id, "go").await.unwrap();
        }
        has(&editor.heard("permission")[0].to_string(), "the spec");
        script("c");
        *editor.choice.lock() = None;
        let answer = async {
            editor.hears("permission", "home/c").await;
            ollie.sh("echo approve $(cut -f1 $OLLIE/ask/pending) > $OLLIE/ask/ctl");
        };
        assert_eq!(tokio::join!(editor.prompt(&id, "go"), answer).0, Ok(StopReason::EndTurn));
        let home = ollie.home.display();
        assert_eq!(
            ollie.sh(&format!("cat $OLLIE/session/{id}/grants")),
            format!("read {home}/a\nread {home}/c\n")
        );
    });
}

#[test]
fn an_elevation_shows_its_command_and_cannot_be_allowed_always() {
    let ollie = Ollie::start();
    let elevated = |command: &str| call("shell", json!({"command": command, "elevated": true}));
    ollie.model.script([elevated("touch ~/no"), say("done"), elevated("touch ~/yes"), say("done")]);
    edit(&ollie, async |editor| {
        let id = editor.open().await;
        for choice in ["always", "approve"] {
            *editor.choice.lock() = Some(choice);
            editor.prompt(&id, "go").await.unwrap();
        }
        has(&editor.heard("permission")[0].to_string(), "Run outside the sandbox: touch ~/no");
    });
    ollie.sh("test -e ~/yes; test ! -e ~/no");
}

#[test]
fn an_editor_that_leaves_stops_its_turn_and_the_session_stays() {
    let ollie = Ollie::start();
    ollie.model.script([say("begun").then(hold(&Gate::new()))]);
    let id = edit(&ollie, async |editor| {
        let id = editor.open().await;
        editor.connection.send_request(PromptRequest::new(id.clone(), vec!["go".into()])).detach();
        editor.hears(SAID, "begun").await;
        id
    });
    assert_eq!(ollie.sh(&format!("cd $OLLIE/session/{id}; cat state; tail -1 chat")), "idle\n:: stopped\n");
}

#[test]
fn images_and_mentions_are_attached_and_a_link_gets_no_more_than_the_sandbox_has() {
    let ollie = Ollie::new().file("project/my notes", "noted").file("private", "unseen").up();
    ollie.sh("ln -s ~/private link");
    ollie.model.script([say("seen")]);
    edit(&ollie, async |editor| {
        let id = editor.open().await;
        let uri = |name: &str| format!("file://{}/{name}", ollie.project.display());
        let link = |name| ContentBlock::ResourceLink(ResourceLink::new(name, uri(name)));
        let buffer = TextResourceContents::new("unsaved", uri("b.rs#L1:2"));
        let buffer = EmbeddedResource::new(EmbeddedResourceResource::TextResourceContents(buffer));
        let image = |data| ContentBlock::Image(ImageContent::new(data, "image/png"));
        let bad = editor.ask(PromptRequest::new(id.clone(), vec![image(PIXEL), image("?")])).await;
        has(&bad.unwrap_err().message, "not base64");
        let blocks = vec![
            "see".into(),
            link("my%20notes"),
            link("link"),
            ContentBlock::Resource(buffer),
            image(PIXEL),
        ];
        editor.ask(PromptRequest::new(id, blocks)).await.unwrap();
        has(&editor.text(SAID), "link is not attached");
    });
    let sent = ollie.model.requests()[0].body.to_string();
    ["see @my notes @link @b.rs#L1:2", "noted", "unsaved"].iter().for_each(|part| has(&sent, part));
    assert_eq!([sent.matches("iVBOR").count(), sent.matches("unseen").count()], [1, 0]);
}

#[test]
fn modes_options_and_commands_are_the_session_s_files() {
    let ollie = Ollie::new().file("project/.claude/commands/greet.md", "Greet $ARGUMENTS.").up();
    ollie.model.script([say("hello"), say("so it is")]);
    edit(&ollie, async |editor| {
        let made = editor.ask(NewSessionRequest::new(&ollie.project)).await.unwrap();
        has(&json!(made.modes).to_string(), "\"plan\"");
        let id = made.session_id;
        editor.hears("available_commands_update", "greet").await;
        editor.prompt(&id, "/greet Ada").await.unwrap();
        has(&last_text(&ollie), "Greet Ada.");
        editor.prompt(&id, "/tmp is full").await.unwrap();
        has(&last_text(&ollie), "/tmp is full");
        assert_eq!(editor.text(TYPED), "");

        editor.ask(SetSessionModeRequest::new(id.clone(), "plan")).await.unwrap();
        editor.hears("config_option_update", "\"currentValue\":\"readonly\"").await;
        editor.ask(SetSessionModeRequest::new(id.clone(), "absent")).await.unwrap_err();
        let net = SetSessionConfigOptionRequest::new(
            id.clone(),
            "sandbox",
            SessionConfigOptionValue::value_id("net"),
        );
        has(&json!(editor.ask(net).await.unwrap()).to_string(), "\"currentValue\":\"net\"");
        ollie.sh(&format!("echo default > $OLLIE/session/{id}/agent"));
        editor.hears("current_mode_update", "default").await;
    });
}

#[test]
fn the_editor_s_mcp_servers_work_and_keep_their_secrets() {
    const KEY: &str = "hush-${hush}";
    let ollie = Ollie::new().file("server", SERVER).up();
    let program = McpServerStdio::new("My tools", ollie.home.join("server"));
    let remote = McpServerHttp::new("web", web::start("Bearer hush-web"));
    let servers = vec![
        McpServer::Stdio(program.env(vec![EnvVariable::new("API_KEY", KEY)])),
        McpServer::Http(remote.headers(vec![HttpHeader::new("Authorization", "Bearer hush-web")])),
        McpServer::Sse(McpServerSse::new("old", ollie.model.url())),
    ];
    let own = "cd $OLLIE/session/$OLLIE_SESSION_ID; cat mcp.json mcp sources trust env
        echo '{\"mcpServers\": {}}' > mcp.json || echo refused";
    ollie.model.script([call("My-tools__key", json!({})), shell(own), say("done")]);
    let id = edit(&ollie, async |editor| {
        let id =
            editor.ask(NewSessionRequest::new(&ollie.project).mcp_servers(servers)).await.unwrap().session_id;
        editor.prompt(&id, "go").await.unwrap();
        has(&editor.text(SAID), "\"old\" is left out");
        id
    });
    let requests = ollie.model.requests();
    has(&requests[0].body["tools"].to_string(), "web__");
    has(requests[1].last_text(), &format!("{} [hidden]", KEY.len()));
    has(requests[2].last_text(), "refused");
    assert!(!requests[2].body.to_string().contains("hush"));
    ollie.fails("grep -r hush ~/.local/state/ollie");
    assert_eq!(ollie.sh(&format!("cat $OLLIE/session/{id}/mcp")), "");
    ollie.fails(&format!("echo '[\"hush\"]' > $OLLIE/session/{id}/mcp.json"));
    ollie.fails("grep hush $OLLIE/errors");
}
