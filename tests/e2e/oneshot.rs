//! `generate`, `complete` and `route`, from a shell.

use serde_json::json;

use crate::harness::{Ollie, quote};
use crate::model::{pieces, say, status, think};
use crate::session::has;

fn rdwr(file: &str, query: &str) -> String {
    format!("printf %s {} | ollie-9p rdwr {file}", quote(query))
}

#[test]
fn each_request_file_answers_bash_dash_and_ollie_9p() {
    let ollie = Ollie::start();
    ollie.model.respond(|_| think("hm").then(pieces(["ot", "her"])));
    for (file, query, answer) in [
        ("generate", "hi", "other\n"),
        ("complete", r#"{"file": "a", "prefix": "an", "suffix": ""}"#, "other"),
        ("route", "a task", "backend=ollama model=other\n"),
        ("tools", "file_read", &ollie.sh(&rdwr("tools", "file_read"))),
    ] {
        let script = format!("exec 3<>$OLLIE/{file}; echo {} >&3; cat <&3", quote(query));
        assert_eq!([ollie.sh(&script), ollie.dash(&script), ollie.sh(&rdwr(file, query))], [answer; 3]);
    }
    has(&ollie.sh(&rdwr("tools", "file_read")), "path");
}

#[test]
fn generate_takes_its_settings_as_json_and_offers_no_tools() {
    let ollie = Ollie::start();
    ollie.model.script([say("\x1b[2Jhello\n")]);
    let query = json!({"prompt": "hi", "system": "be brief", "backend": "openai", "model": "other"});
    assert_eq!(ollie.sh(&rdwr("generate", &query.to_string())), "hello\n");
    let sent = &ollie.model.requests()[0];
    assert_eq!([&sent.path, &sent.model, &sent.system], ["/v1/chat/completions", "other", "be brief"]);
    assert_eq!((sent.last_text(), sent.tools.len()), ("hi", 0));
}

#[test]
fn many_callers_at_once_each_get_their_own_answer() {
    let ollie = Ollie::start();
    let all_have_asked = std::sync::Barrier::new(24);
    ollie.model.respond(move |request| {
        all_have_asked.wait();
        pieces(["to ", request.last_text().lines().last().unwrap()])
    });
    ollie.sh(r#"for n in $(seq 12); do
        (exec 3<>$OLLIE/generate; echo $n >&3; cat <&3 > g$n) &
        printf $n | $OLLIE/u/complete > c$n &
    done; wait"#);
    for n in 1..=12 {
        assert_eq!(ollie.sh(&format!("cat g{n} c{n}")), format!("to {n}\nto {n}"));
    }
}

#[test]
fn bad_queries_are_refused_with_the_cause() {
    let ollie = Ollie::start();
    for (file, query, cause) in [
        ("generate", r#"{"prompt": "#, "bad JSON"),
        ("generate", r#"{"promt": "hi"}"#, "unknown field `promt`"),
        ("generate", r#"{"prompt": "hi", "backend": "olama"}"#, "unknown backend \"olama\""),
        ("generate", " \n", "the prompt is empty"),
        ("complete", "fn main", "bad JSON"),
        ("complete", r#"{"prefix": "", "backend": "olama"}"#, "unknown backend \"olama\""),
        ("route", "\n", "the task is empty"),
    ] {
        has(&ollie.fails(&rdwr(file, query)), cause);
    }
    for file in ["generate", "complete", "route"] {
        has(&ollie.fails(&format!("yes | head -c 5M | ollie-9p rdwr {file}")), "too large");
    }
    has(&ollie.fails("echo x | $OLLIE/u/complete -backend olama"), "unknown backend");
    has(&ollie.fails("$OLLIE/u/complete -file"), "usage: ");
    assert_eq!(ollie.model.requests().len(), 0);
}

#[test]
fn a_model_that_can_fill_a_gap_is_sent_both_sides_unchanged() {
    let ollie = Ollie::new().env("OLLIE_COMPLETE_MODEL", "coder").up();
    ollie.model.models(["coder", "other"]).respond(|_| say("chat"));
    let prefix = "\"内\" \\n %s\t$(x)\n\n";
    let suffix = "'}\n";
    let script = format!("printf %s {} | $OLLIE/u/complete -suffix {}", quote(prefix), quote(suffix));
    assert_eq!(ollie.sh(&script), format!("between {prefix} and {suffix}"));
    assert_eq!(ollie.sh(&format!("{script} -model other")), "chat");
    assert_eq!(ollie.sh(&format!("{script} -backend openai -model other -file a.rs")), "chat");
    assert_eq!(ollie.model.requests()[1].last_text(), format!("File: a.rs\n\n{prefix}<CURSOR>{suffix}"));
}

#[test]
fn a_chat_models_completion_has_no_fences_prose_or_repetition() {
    let ollie = Ollie::start();
    for reply in [
        "1 + 2",
        "```rust\n1 + 2\n```\n",
        "Here it is:\r\n\r\n```\r\n1 + 2\r\n```\r\nThat adds them.",
        "```1 + 2```",
        "```rust\n1 + 2",
        "1 + 2\n```",
        "<think>```</think>\n\nlet x = 1 + 2;",
    ] {
        ollie.model.script([say(reply)]);
        assert_eq!(ollie.sh("printf '{\n  let x = ' | $OLLIE/u/complete -suffix ';'"), "1 + 2", "{reply}");
    }
}

#[test]
fn route_gives_a_listed_model_that_a_new_session_takes() {
    let ollie = Ollie::new().env("OLLIE_ENABLED_BACKENDS", "ollama,openai");
    let ollie = ollie.env("OLLIE_ROUTE_BACKEND", "openai").env("OLLIE_ROUTE_MODEL", "scripted").up();
    ollie.model.script([say("I would use **Other**, on `openai`.")]);
    let id = ollie.session(ollie.sh(&rdwr("route", "fix a typo")).trim());
    assert_eq!(ollie.sh(&format!("cd $OLLIE/session/{id}; cat backend model")), "openai\nother\n");
    let sent = &ollie.model.requests()[0];
    assert_eq!(
        [&sent.path, &sent.model, sent.last_text()],
        ["/v1/chat/completions", "scripted", "fix a typo"]
    );
}

#[test]
fn route_falls_back_and_says_why() {
    let ollie = Ollie::new().env("OLLIE_MODEL", "other").up();
    for (reply, cause) in [
        (say("backend=ollama model=unlisted cwd=/"), "model=unlisted"),
        (say("scripted or qwen3:8b"), "scripted or"),
        (status(400, "out of order"), "out of order"),
    ] {
        ollie.model.script([reply]);
        assert_eq!(ollie.sh(&rdwr("route", "a task")), "backend=ollama model=other\n");
        ollie.sh(&format!("grep 'fell back to backend=ollama model=other: .*{cause}' $OLLIE/errors"));
    }
    ollie.model.models(["embedder", "a", "b"]);
    ollie.sh("echo invalidate > $OLLIE/ctl");
    assert_eq!(ollie.sh(&rdwr("route", "a task")), "backend=ollama model=a\n");
    ollie.model.models([]);
    ollie.sh("echo invalidate > $OLLIE/ctl");
    has(&ollie.fails(&rdwr("route", "a task")), "no enabled backend lists");
}
