//! An agent's view, as the model's sandboxed shell meets it.

mod bound;
mod generation;
mod lives;
mod named;
mod rights;
mod tree;

use serde_json::json;

use crate::harness::{Ollie, quote};
use crate::model::{call, say};
use crate::session::{has, result_of, shell};

pub const DENIED: &str = "Permission denied";
pub const ABSENT: &str = "No such file";
/// In the full mode, what is not granted is out of sight or read-only.
pub const OUTSIDE: &str = "Permission denied|No such file|Read-only file system";

/// What `script` prints when the agent of `s` runs it. `$N` is its `session/`, and `$ME` its own directory.
pub fn run(ollie: &Ollie, script: &str) -> String {
    let result = result_of(
        ollie,
        shell(&format!("export N=$OLLIE/session ME=$OLLIE/session/$OLLIE_SESSION_ID\n{script}")),
    );
    result.split("\n[ollie] Today").next().unwrap().into()
}

/// Runs the commands in order, in one call. Each is paired with part of its refusal, or with nothing if
/// it must work. A refusal is what the command printed, and then what it added to the view's `errors`.
#[track_caller]
pub fn check(ollie: &Ollie, cases: &[(&str, &str)]) {
    let step = |(command, _): &(&str, &str)| {
        let noted = "grep -vxF \"$before\" $OLLIE/errors";
        let attempt = format!("bash -ec {} 2>&1 && echo WORKED || {noted}", quote(command));
        format!("before=$(echo none; cat $OLLIE/errors); {attempt}; echo ====\n")
    };
    let output = run(ollie, &cases.iter().map(step).collect::<String>());
    let outcomes: Vec<_> = output[..output.rfind("====\n").expect(&output)].split("====\n").collect();
    assert_eq!(outcomes.len(), cases.len(), "{output}");
    for ((command, refusal), outcome) in cases.iter().zip(outcomes) {
        let as_expected = outcome.ends_with("WORKED\n") == refusal.is_empty()
            && refusal.split('|').any(|it| outcome.contains(it));
        assert!(as_expected, "{command}\nexpected {refusal:?}, got:\n{outcome}");
    }
}

/// Has the model of every session run what follows `RUN` in a prompt, and answer with the output.
fn obey(ollie: &Ollie) {
    ollie.model.respond(|request| match request.last_text().split_once("RUN ") {
        Some((_, command)) => shell(command),
        None => say(request.last_text()),
    });
}

/// A machine whose agent has a tool to detach a command with, and is told where its view is.
fn furnished() -> Ollie {
    let tool = "#!/bin/sh\n# description: Run a command.\n# args: COMMAND\n# param: command string\n\
                # param: detach boolean?\nexec bash -c \"$1\"\n";
    let agent = json!({"prompt": ["Be brief.", "Look in {{.OllieMountPath}}."], "tools": ["shell", "spawn"]});
    Ollie::new()
        .file(".config/ollie/tools/spawn", tool)
        .file(".config/ollie/agents/default.json", agent.to_string())
}

fn detach(ollie: &Ollie, command: &str) {
    has(&result_of(ollie, call("spawn", json!({"command": command, "detach": true}))), "running as");
}
