//! Copilot and Kiro, whose tokens expire, through real sessions.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::harness::Ollie;
use crate::model::{GITHUB_TOKEN, kiro_event, raw, say, think};
use crate::session::{has, shell, with_session};

const OIDC: &str = "kirocli:odic:token";
const PAST: &str = "2020-01-01T00:00:00Z";
const FUTURE: &str = "2100-01-01T00:00:00Z";

fn on(ollie: Ollie, backend: &str) -> Ollie {
    with_session(ollie, &format!("backend={backend} model=scripted"))
}

fn database(ollie: &Ollie) -> Connection {
    Connection::open(ollie.home.join("kiro/login.db")).unwrap()
}

fn logged_in(key: &str, end: &str) -> Ollie {
    let ollie = Ollie::new().file("kiro/login.db", "").env("OLLIE_KIRO_TOKEN", "sqlite://~/kiro/login.db");
    let token = json!({"access_token": "access-5ecre7-0", "refresh_token": "refresh-5ecre7-0", "expires_at": end, "other": 1});
    let client = json!({"client_id": "id", "client_secret": "client-5ecre7"});
    let script = format!(
        r#"CREATE TABLE auth_kv (key, value); CREATE TABLE state (key, value);
        INSERT INTO auth_kv VALUES ('{key}', '{token}'), ('kirocli:odic:device-registration', '{client}');
        INSERT INTO state VALUES ('api.codewhisperer.profile', CAST('{{"arn": "arn:p"}}' AS BLOB));"#
    );
    database(&ollie).execute_batch(&script).unwrap();
    on(ollie, "kiro")
}

fn answers(ollie: &Ollie) {
    ollie.model.script([say("fine")]);
    assert_eq!(ollie.turn("s", "hello"), "fine");
}

/// The error that the next turn ends in, which quotes no token.
fn failure(ollie: &Ollie) -> String {
    ollie.fails("echo hello > $S/prompt; cat $S/reply");
    assert!(!ollie.sh("cat $S/chat").contains("5ecre7"));
    ollie.sh("tail -1 $S/chat")
}

#[test]
fn reasoning_and_parallel_calls_go_there_and_back() {
    for (backend, model, returned) in [
        ("copilot", "scripted", "sealed"),
        ("copilot", "codex", "thought hmm"),
        ("kiro", "scripted", "sealed"),
    ] {
        let ollie = Ollie::new();
        ollie.model.models([model]);
        let ollie = with_session(ollie, &format!("backend={backend}"));
        ollie.model.script([think("hmm").then(shell("echo one")).then(shell("echo two")), say("done")]);
        assert_eq!(ollie.turn("s", "go"), "done");
        let last = ollie.model.requests().pop().unwrap();
        let results: Vec<_> =
            last.messages.iter().filter(|it| it.role == "tool").map(|it| &it.text).collect();
        assert_eq!(results, ["one\n", "two\n"]);
        has(&last.body.to_string(), returned);
        assert_eq!(last.header("x-initiator"), (backend == "copilot").then_some("agent"));
    }
}

#[test]
fn an_overflow_is_answered_by_compacting_a_history_with_calls() {
    for (backend, words) in [("copilot", "model_max_prompt_tokens_exceeded"), ("kiro", "Input is too long.")]
    {
        let ollie = on(Ollie::new(), backend);
        ollie.model.script([
            shell("true"),
            say("one"),
            crate::model::status(400, words),
            say("gist"),
            say("two"),
        ]);
        ollie.turn("s", "first");
        assert_eq!(ollie.turn("s", "second"), "two");
    }
}

#[test]
fn copilots_token_is_kept_until_it_is_refused_or_due() {
    let ollie = on(Ollie::new().env("OLLIE_COPILOT_TOKEN", GITHUB_TOKEN), "copilot");
    answers(&ollie);
    answers(&ollie);
    assert_eq!(ollie.model.logins().issued, 1);
    ollie.model.logins().revoked = true;
    ollie.model.logins().life = 0;
    answers(&ollie);
    assert_eq!((ollie.model.refusals().len(), ollie.model.logins().issued), (1, 2));
    answers(&ollie);
    assert_eq!(ollie.model.logins().issued, 3);
}

#[test]
fn a_bad_token_is_named_by_its_variable_and_never_quoted() {
    for (backend, variable) in [("copilot", "OLLIE_COPILOT_TOKEN"), ("kiro", "OLLIE_KIRO_TOKEN")] {
        let ollie = on(Ollie::new().env(variable, "ghu_wrong5ecre7"), backend);
        has(&failure(&ollie), variable);
        assert!(ollie.model.refusals().len() <= 1);
    }
}

#[test]
fn kiros_login_is_refreshed_and_written_back() {
    for (key, end) in [(OIDC, PAST), ("kirocli:social:token", PAST), (OIDC, FUTURE)] {
        let ollie = logged_in(key, end);
        answers(&ollie);
        ollie.model.logins().revoked = true;
        answers(&ollie);
        assert_eq!(ollie.model.refusals().len(), 1);
        let query = "SELECT value FROM auth_kv WHERE key = ?";
        let token: String = database(&ollie).query_row(query, [key], |row| row.get(0)).unwrap();
        let token: Value = token.parse().unwrap();
        assert_eq!(token["refresh_token"], if end == PAST { "refresh-5ecre7-2" } else { "refresh-5ecre7-1" });
        assert_eq!(token["other"], 1);
        assert_eq!(ollie.model.requests()[0].body["profileArn"], "arn:p");
    }
}

#[test]
fn a_login_that_cannot_be_refreshed_or_saved_says_so() {
    let ollie = logged_in(OIDC, FUTURE);
    ollie.model.logins().issued = 7;
    has(&failure(&ollie), "invalid_grant: [key] (HTTP 400); log in with kiro-cli");
    ollie.model.logins().issued = 0;
    ollie.model.logins().revoked = true;
    ollie.sh("chmod 400 ~/kiro/login.db");
    has(&failure(&ollie), "cannot write");
    assert_eq!((ollie.model.refusals().len(), ollie.model.logins().issued), (2, 0));
}

#[test]
fn a_corrupt_or_truncated_stream_is_asked_for_again() {
    let ollie = on(Ollie::new(), "kiro");
    let good = kiro_event("assistantResponseEvent", json!({"content": "more"}));
    let flipped = |at: usize| {
        let mut frame = good.clone();
        frame[at] ^= 1;
        raw(frame)
    };
    let half_call =
        kiro_event("toolUseEvent", json!({"toolUseId": "a", "name": "shell", "input": "{\"comm"}));
    for (rest, cause) in [
        (flipped(2), "lengths fail their checksum"),
        (flipped(40), "frame fails its checksum"),
        (raw(&good[..20]).break_off(), "broke"),
        (raw(half_call), "broke off"),
        (say("").fail("on fire"), "on fire"),
    ] {
        ollie.model.script([say("half").then(rest)]);
        answers(&ollie);
        has(&ollie.sh("grep retry $S/chat | tail -1"), cause);
    }
}
