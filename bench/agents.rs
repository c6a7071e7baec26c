//! ollie beside Codex CLI, pi and opencode, all talking to the scripted server.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::figure::{Amount, Figure, race};
use crate::harness::eventually;
use crate::model::{Gate, KEY, hold, say};
use crate::rig::{Rig, memory_of, timed};

const IDLE: Duration = Duration::from_secs(5);

/// Everything that would have Codex call another host is off, which only makes it quicker.
const CONFIG: &str = r#"
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
approval_policy = "never"
web_search = "disabled"
analytics.enabled = false
features = { plugins = false, apps = false }

[model_providers.scripted]
name = "scripted"
env_key = "SCRIPTED_KEY"
"#;

pub fn rig() -> Rig {
    let rig = Rig::with(&[("OLLIE_OPENAI_API", "responses")]);
    let dir = rig.home.join(".codex");
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("config.toml"), format!("{CONFIG}base_url = \"{}/v1\"\n", rig.model.url())).unwrap();
    rig.sh("git init -q");
    rig
}

/// The program that `scripts/bench` names in `variable`. Should it try another host, the scripted server refuses.
fn other(rig: &Rig, variable: &str) -> Command {
    let mut other = rig.command(&std::env::var(variable).expect("scripts/bench sets it"));
    other
        .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, rig.model.url())))
        .env("NO_PROXY", "127.0.0.1");
    other
}

pub fn codex(rig: &Rig) -> Command {
    let mut codex = other(rig, "CODEX");
    codex.env("SCRIPTED_KEY", KEY).args(["exec", "--sandbox", "workspace-write", "Say hello."]);
    codex
}

fn pi(rig: &Rig) -> Command {
    let url = format!("{}/v1", rig.model.url());
    let provider =
        json!({"baseUrl": url, "api": "openai-completions", "apiKey": KEY, "models": [{"id": "scripted"}]});
    fs::create_dir_all(rig.home.join(".pi/agent")).unwrap();
    fs::write(rig.home.join(".pi/agent/models.json"), json!({"providers": {"own": provider}}).to_string())
        .unwrap();
    let mut pi = other(rig, "PI");
    pi.env("PATH", std::env::var("PATH").unwrap()).args([
        "--offline",
        "--model",
        "own/scripted",
        "-p",
        "Say hello.",
    ]);
    pi
}

fn opencode(rig: &Rig) -> Command {
    let options = json!({"baseURL": format!("{}/v1", rig.model.url()), "apiKey": KEY});
    let provider =
        json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}});
    let mut opencode = other(rig, "OPENCODE");
    opencode.env(
        "OPENCODE_CONFIG_CONTENT",
        json!({"provider": {"own": provider}, "model": "own/scripted"}).to_string(),
    );
    opencode.envs(
        ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]
            .map(|it| (format!("OPENCODE_DISABLE_{it}"), "1")),
    );
    opencode.args(["run", "--title", "hello", "Say hello."]);
    opencode
}

pub fn run() -> Vec<Figure> {
    let rig = rig();
    rig.model.respond(|_| say("Hello."));
    let says_hello = |mut command: Command| timed(&mut command, |out| out.trim() == "Hello.");
    let ours = || {
        let mut ollie = rig.command("ollie");
        ollie.args(["run", "Say hello."]);
        says_hello(ollie)
    };
    let from_cold = || {
        let taken = ours();
        rig.sh("test -d $OLLIE/session; olliesrv stop");
        taken
    };
    let cold = race(20, 1, from_cold, || says_hello(codex(&rig)));
    rig.up();
    let warm = race(20, 1, ours, || says_hello(codex(&rig)));
    let beside_pi = race(5, 1, ours, || says_hello(pi(&rig)));
    let beside_opencode = race(3, 1, ours, || says_hello(opencode(&rig)));
    // opencode asks for its plugin package whatever it is told.
    rig.model.refusals();
    vec![
        Figure::of_times("`ollie run`, servers running", "`codex exec`", warm, Some(0.05)),
        Figure::of_times("the same", "`pi -p`", beside_pi, None),
        Figure::of_times("the same", "`opencode run`", beside_opencode, None),
        Figure::of_times("`ollie run` from cold", "`codex exec`", cold, Some(0.15)),
    ]
}

pub fn memory() -> Vec<Figure> {
    let rig = rig();
    let gate = Gate::new();
    rig.up();
    rig.model.script([say("Hello."), hold(&gate).then(say("Hello."))]);
    rig.sh("ollie run 'Say hello.'");
    let at_once = rig.memory();
    std::thread::sleep(IDLE);
    let idle = rig.memory();
    let mut codex =
        codex(&rig).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("Codex to ask", || rig.model.requests().len() == 2);
    std::thread::sleep(IDLE);
    let theirs = memory_of(codex.id() as i32);
    gate.release();
    assert!(codex.wait().unwrap().success());
    let figure = |measure: &str, ours, most| Figure {
        measure: measure.into(),
        ollie: Amount::Bytes(ours),
        baseline: ("Codex, waiting for the model", Amount::Bytes(theirs)),
        most,
    };
    vec![
        figure("memory (PSS) of all servers, idle for 5 s after a turn", idle, Some(0.1)),
        figure("the same as the turn ends", at_once, None),
    ]
}
