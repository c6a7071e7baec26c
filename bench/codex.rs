//! ollie beside Codex CLI, both talking to the scripted server's Responses API.

use std::process::{Command, Stdio};

use crate::figure::{Amount, Figure, race};
use crate::harness::eventually;
use crate::model::{Gate, KEY, hold, say};
use crate::rig::{Rig, memory_of, timed};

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

fn rig() -> Rig {
    let rig = Rig::with(&[("OLLIE_OPENAI_API", "responses")]);
    let dir = rig.home.join(".codex");
    std::fs::create_dir(&dir).unwrap();
    std::fs::write(dir.join("config.toml"), format!("{CONFIG}base_url = \"{}/v1\"\n", rig.model.url()))
        .unwrap();
    rig.sh("git init -q");
    rig
}

fn codex(rig: &Rig) -> Command {
    let mut codex = rig.command(&std::env::var("CODEX").expect("scripts/bench sets CODEX"));
    // Should it try another host after all, the scripted server refuses, and the run fails.
    codex.env("HTTPS_PROXY", rig.model.url()).env("SCRIPTED_KEY", KEY);
    codex.args(["exec", "--sandbox", "workspace-write", "Say hello."]);
    codex
}

pub fn run() -> Vec<Figure> {
    let rig = rig();
    rig.model.respond(|_| say("Hello."));
    let says_hello = |mut command: Command| timed(&mut command, |out| out == "Hello.\n");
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
    vec![
        Figure::of_times("`ollie run`, servers running", "`codex exec`", warm, Some(0.1)),
        Figure::of_times("`ollie run` from cold", "`codex exec`", cold, Some(0.5)),
    ]
}

pub fn memory() -> Vec<Figure> {
    let rig = rig();
    let gate = Gate::new();
    rig.up();
    rig.model.script([say("Hello."), hold(&gate).then(say("Hello."))]);
    rig.sh("ollie run 'Say hello.'");
    let ours = rig.memory();
    let mut codex =
        codex(&rig).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("Codex to ask", || rig.model.requests().len() == 2);
    let theirs = memory_of(codex.id() as i32);
    gate.release();
    assert!(codex.wait().unwrap().success());
    vec![Figure {
        measure: "memory (PSS) of all servers, idle after a turn".into(),
        ollie: Amount::Bytes(ours),
        baseline: ("that Codex process, waiting for the model", Amount::Bytes(theirs)),
        most: Some(1.0 / 6.0),
    }]
}
