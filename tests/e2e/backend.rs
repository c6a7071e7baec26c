//! backendfs alone, between a 9P client and the scripted model.

use futures_util::TryStreamExt;
use ninep::{Files, Flow, NodeRef};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::{Ollie, eventually};
use crate::model::{self, Gate, KEY, Model, call, calls, hold, pieces, pings, raw_call, say, status, think};

const BACKENDS: [&str; 2] = ["ollama", "openai"];

struct Backend {
    root: NodeRef,
    runtime: Runtime,
    ollie: Ollie,
}

impl Backend {
    fn start() -> Self {
        Self::on(Ollie::new())
    }

    fn on(ollie: Ollie) -> Self {
        ollie.server("backendfs", &[]);
        Self {
            root: service::connect(&ollie.settings(), "backendfs"),
            runtime: Runtime::new().unwrap(),
            ollie,
        }
    }

    fn model(&self) -> &Model {
        &self.ollie.model
    }

    fn read(&self, file: &str) -> String {
        self.runtime.block_on(self.root.read(file)).unwrap()
    }

    fn ctl(&self, command: &'static str) -> ninep::Result<()> {
        self.runtime.block_on(self.root.write("ctl", command))
    }

    fn ask(&self, file: &str, query: impl ToString) -> ninep::Result<String> {
        self.runtime.block_on(self.root.ask(file, query.to_string()))
    }

    fn info(&self, choice: Value) -> Value {
        self.ask("modelinfo", choice).unwrap().parse().unwrap()
    }

    /// The lines of the answer.
    fn chat(&self, request: Value) -> Vec<Value> {
        self.ask("llm", request).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    }

    /// The last line of the answer.
    fn end(&self, request: Value) -> Value {
        self.chat(request).pop().unwrap()
    }

    fn error(&self, request: Value) -> String {
        let end = self.end(request);
        end["message"].as_str().unwrap_or_else(|| panic!("not an error: {end}")).to_owned()
    }

    /// The first line of an answer, and the rest as it comes.
    fn begin(&self, request: Value) -> (Value, Flow) {
        let mut flow = self.runtime.block_on(self.root.request("llm", request.to_string())).unwrap();
        let first = self.runtime.block_on(flow.try_next()).unwrap().unwrap();
        (serde_json::from_slice(&first).unwrap(), flow)
    }

    fn sent(&self) -> Value {
        self.model().requests().pop().unwrap().body
    }
}

fn hello(backend: &str) -> Value {
    json!({"backend": backend, "model": "qwen3:8b", "messages": [{"role": "user", "content": "hello"}]})
}

fn with(mut request: Value, field: &str, value: impl Into<Value>) -> Value {
    request[field] = value.into();
    request
}

/// `request`, then the answer that `end` closed, then a result for each of its calls.
fn continued(mut request: Value, end: &Value) -> Value {
    let messages = request["messages"].as_array_mut().unwrap();
    messages.push(json!({"role": "assistant", "tool_calls": end["calls"], "opaque": end["opaque"]}));
    for call in end["calls"].as_array().unwrap() {
        messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": "ok"}));
    }
    request
}

fn types(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["type"].as_str().unwrap()).collect()
}

#[test]
fn a_turn_with_parallel_calls_goes_there_and_back_on_one_connection() {
    for name in BACKENDS {
        let backend = Backend::start();
        let both = calls([("ls", json!({"dir": "内"})), ("ls", json!({}))]);
        backend.model().script([think("hm").then(pieces(["a", "b"])).then(both), say("done")]);
        let tools = json!([{"name": "ls", "description": "lists", "parameters": {"type": "object"}}]);
        let request = with(with(hello(name), "tools", tools), "system", "be brief");

        let lines = backend.chat(request.clone());
        assert_eq!(types(&lines), ["reasoning", "text", "text", "done"]);
        assert_eq!(lines[3]["calls"][0]["arguments"], json!({"dir": "内"}));
        assert_eq!(lines[3]["usage"]["input"], backend.model().requests()[0].tokens());

        assert_eq!(backend.chat(continued(request, &lines[3]))[0]["text"], "done");
        let second = &backend.model().requests()[1];
        assert_eq!((&*second.system, second.messages.len(), &*second.tools[0]), ("be brief", 4, "ls"));
        assert_eq!(backend.model().connections(), 1);
    }
}

#[test]
fn reasoning_goes_back_only_to_the_model_that_wrote_it() {
    for (name, field) in [("ollama", "thinking"), ("openai", "reasoning_content")] {
        let backend = Backend::start();
        backend.model().respond(|_| think("hm").then(call("ls", json!({}))));
        let next = continued(hello(name), &backend.end(hello(name)));
        backend.chat(next.clone());
        assert_eq!(backend.sent()["messages"][1][field], "hm");
        backend.chat(with(next, "model", "other"));
        assert_eq!(backend.sent()["messages"][1].get(field), None);
    }
}

#[test]
fn a_malformed_call_is_passed_on_as_text_and_does_not_spoil_the_history() {
    let backend = Backend::start();
    for name in BACKENDS {
        backend.model().script([raw_call("no such.tool", r#"{"dir": "/ho"#).truncated(), say("sorry")]);
        let end = backend.end(hello(name));
        assert_eq!(
            [&end["calls"][0]["arguments"], &end["truncated"]],
            [&json!(r#"{"dir": "/ho"#), &json!(true)]
        );
        assert_eq!(backend.chat(continued(hello(name), &end))[0]["text"], "sorry");
    }
}

#[test]
fn text_comes_before_the_answer_ends_and_closing_the_file_closes_the_stream() {
    let backend = Backend::start();
    for name in BACKENDS {
        backend.model().script([say("first").then(hold(&Gate::new()))]);
        let (first, rest) = backend.begin(hello(name));
        assert_eq!((&first["text"], backend.model().open_streams()), (&json!("first"), 1));
        backend.runtime.block_on(async { drop(rest) });
        eventually("the stream to close", || backend.model().open_streams() == 0);
    }
}

#[test]
fn parameters_are_sent_under_each_providers_names_and_only_when_set() {
    let backend = Backend::start();
    backend.model().respond(|_| say("hi"));
    let params = json!({"max_tokens": 9, "temperature": 0.5, "reasoning_effort": "high"});
    backend.chat(with(hello("ollama"), "params", params.clone()));
    assert_eq!(backend.sent()["options"], json!({"num_ctx": 32768, "num_predict": 9, "temperature": 0.5}));
    assert_eq!(backend.sent()["think"], "high");
    backend.chat(with(with(hello("ollama"), "params", params.clone()), "model", "other"));
    assert_eq!(backend.sent().get("think"), None);
    backend.chat(with(hello("openai"), "params", params.clone()));
    params.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&backend.sent()[name], value));
    assert_eq!(backend.sent().get("top_p"), None);
}

#[test]
fn a_parameter_that_a_server_refuses_is_dropped_or_renamed_from_then_on() {
    let backend = Backend::start();
    backend.model().respond(|request| match (request.body.get("max_tokens"), request.body.get("top_p")) {
        (Some(_), _) => status(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."),
        (_, Some(_)) => status(400, "top_p is not supported"),
        _ => say("hi"),
    });
    let request = with(hello("openai"), "params", json!({"max_tokens": 9, "top_p": 0.5}));
    assert_eq!(types(&backend.chat(request.clone())), ["notice", "notice", "text", "done"]);
    assert_eq!(types(&backend.chat(request)), ["text", "done"]);
    assert_eq!(backend.sent()["max_completion_tokens"], 9);
}

#[test]
fn ollama_is_sent_the_window_that_modelinfo_gives() {
    let backend = Backend::start();
    backend.model().respond(|_| say("hi"));
    for (asked, given) in [(json!(null), 32768), (json!(4096), 4096), (json!(1_000_000), 128_000)] {
        assert_eq!(backend.info(json!({"window": asked}))["window"], given);
        backend.chat(with(hello("ollama"), "window", asked));
        assert_eq!(backend.sent()["options"]["num_ctx"], given);
    }
}

#[test]
fn a_request_past_the_window_is_flagged_as_overflow() {
    let backend = Backend::start();
    backend.model().window(1000);
    for name in BACKENDS {
        assert_eq!(backend.info(json!({"backend": name}))["window"], 1000);
        assert_eq!(backend.end(with(hello(name), "system", "x".repeat(9 << 20)))["overflow"], true);
        assert_eq!(backend.model().refusals().len(), 1);
    }
}

#[test]
fn a_window_that_was_guessed_is_not_remembered() {
    let backend = Backend::start();
    backend.model().models([]).window(1000);
    assert_eq!(backend.info(json!({"model": "late"}))["window"], 32768);
    backend.model().models(["late"]);
    assert_eq!(backend.info(json!({"model": "late"}))["window"], 1000);
}

#[test]
fn the_default_model_is_ollie_model_for_its_backend_and_else_one_that_calls_tools() {
    let backend = Backend::on(Ollie::new().env("OLLIE_BACKEND", "OpenAI").env("OLLIE_MODEL", "mine"));
    let info = backend.info(json!({}));
    assert_eq!([&info["backend"], &info["model"]], ["openai", "mine"]);
    backend.model().models(["embedder", "llama", "qwen3:8b"]);
    assert_eq!(backend.info(json!({"backend": "ollama"}))["model"], "qwen3:8b");
    backend.model().models(["embedder", "llama"]);
    assert_eq!(backend.info(json!({"backend": "ollama"}))["model"], "llama");
    backend.model().models(["embedder"]);
    assert!(backend.error(with(hello("ollama"), "model", "")).contains("ollama pull qwen3:8b"));
}

#[test]
fn failures_that_may_pass_are_retried_with_a_notice_each_and_not_for_ever() {
    let backend = Backend::start();
    let busy = || status(429, "slow down").header("retry-after", "0");
    backend.model().script([model::empty().break_off(), busy(), say("hi")]).respond(move |_| busy());
    let lines = backend.chat(hello("openai"));
    assert_eq!(types(&lines), ["notice", "notice", "text", "done"]);
    assert_eq!(lines[1]["text"], "openai: slow down (HTTP 429); retry 2 of 8 in 0.0 s");
    assert_eq!(types(&backend.chat(hello("ollama"))), [&["notice"; 8][..], &["error"]].concat());

    backend.model().script([status(429, "slow down").header("retry-after", "3600")]);
    assert!(backend.error(hello("openai")).contains("a wait of 3600 s"));
}

#[test]
fn an_answer_that_fails_after_it_began_is_not_repeated_to_a_caller_who_cannot_discard_it() {
    let backend = Backend::start();
    for name in BACKENDS {
        backend.model().script([say("half").break_off(), say("half").fail("out of memory")]);
        assert_eq!(types(&backend.chat(hello(name))), ["text", "error"]);
        assert!(backend.error(hello(name)).starts_with(&format!("{name}: out of memory; ")));
    }
}

#[test]
fn silence_times_out_and_so_do_pings() {
    let backend = Backend::on(Ollie::new().env("OLLIE_IDLE_TIMEOUT", "0.5"));
    for (name, stall) in [("ollama", hold(&Gate::new())), ("openai", pings())] {
        backend.model().script([say("first").then(stall)]);
        assert!(backend.error(hello(name)).contains("raise OLLIE_IDLE_TIMEOUT"));
        eventually("the stream to close", || backend.model().open_streams() == 0);
    }
}

#[test]
fn a_backend_that_is_down_says_how_to_start_it_and_is_left_out_of_models() {
    // A port that is bound but not listening refuses connections, and no other test can take it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap();
    let ollie = Ollie::new().env("OLLIE_OLLAMA_URL", format!("http://me:hunter2@{address}"));
    let backend = Backend::on(ollie.env("OLLIE_ENABLED_BACKENDS", "Ollama, openai,"));
    let error = backend.error(hello("ollama"));
    assert!(error.starts_with(&format!("ollama: cannot reach http://{address}: ")), "{error}");
    assert!(error.contains("ollama serve"), "{error}");
    assert_eq!(backend.info(json!({"model": "named"}))["window"], 32768);

    backend.model().models(["a", "b\n\x1b[2J"]);
    assert_eq!(backend.read("models"), "openai\ta\nopenai\tb\\n\\u{1b}[2J\n");
    backend.read("models");
    assert_eq!(backend.read("faults").matches("ollama: cannot reach").count(), 1);
}

#[test]
fn a_missing_model_says_how_to_get_it() {
    let error = Backend::start().error(with(hello("ollama"), "model", "absent"));
    assert!(error.starts_with("ollama: model 'absent' not found") && error.contains("`ollama pull absent`"));
}

#[test]
fn a_missing_or_wrong_key_is_explained_never_shown_and_mended_without_a_restart() {
    let backend = Backend::on(Ollie::new().unset("OLLIE_OPENAI_KEY"));
    let save = |line: &str| {
        backend.ollie.sh(&format!("mkdir -p ~/.config/ollie; echo {line} > ~/.config/ollie/env"))
    };
    assert!(backend.error(hello("openai")).contains("set OLLIE_OPENAI_KEY in "));

    save("OLLIE_OPENAI_KEY=sk-wrong");
    backend.ctl("invalidate").unwrap();
    assert!(
        backend.error(hello("openai")).starts_with("openai: Incorrect API key provided: [key] (HTTP 401)")
    );
    assert_eq!(backend.model().refusals().len(), 2);

    save(&format!("OLLIE_OPENAI_KEY={KEY}"));
    backend.ctl("invalidate").unwrap();
    save("nonsense");
    assert!(backend.ctl("invalidate").unwrap_err().detail.ends_with("env:1: expected KEY=VALUE"));
    backend.model().script([say("hi")]);
    assert_eq!(backend.chat(hello("openai"))[0]["text"], "hi");
}

#[test]
fn a_redirect_is_not_followed() {
    let backend = Backend::start();
    let elsewhere = Model::start();
    backend
        .model()
        .script([status(307, "moved").header("location", &(elsewhere.url() + "/v1/chat/completions"))]);
    assert!(backend.error(hello("openai")).contains("redirects are not followed"));
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn model_lists_are_cached_until_invalidated() {
    let backend = Backend::start();
    assert!(backend.read("backends").starts_with("ollama\nopenai\nopenrouter\nanthropic\n"));
    backend.model().models(["old"]);
    assert_eq!(backend.read("models"), "ollama\told\n");
    backend.model().models(["new"]);
    assert_eq!(backend.ask("backend.models", "ollama\n").unwrap(), "old\n");
    backend.ctl("# afresh\r\ninvalidate\r\n").unwrap();
    assert_eq!(backend.read("models"), "ollama\tnew\n");
}

#[test]
fn bad_input_is_refused_with_the_cause() {
    let backend = Backend::on(Ollie::new().env("OLLIE_OPENAI_URL", "ftp://127.0.0.1"));
    let refusal = |file, query: &str| backend.ask(file, query).unwrap_err().to_string();
    assert!(refusal("llm", "{").starts_with("invalid: bad JSON: "));
    assert_eq!(refusal("llm", "{}"), "invalid: the request has no messages");
    assert!(refusal("llm", &" ".repeat((64 << 20) + 1)).starts_with("too large"));
    assert!(
        refusal("modelinfo", r#"{"backend": "olama"}"#).starts_with(r#"invalid: unknown backend "olama""#)
    );
    assert_eq!(
        refusal("backend.models", "openai"),
        "invalid: openai: OLLIE_OPENAI_URL is not an http or https URL"
    );
    assert!(backend.ctl("reboot").unwrap_err().detail.contains("reboot"));
}
