//! The sandbox refuses with a bare errno. This tells the model what that probably was, and how to ask.

use config::Exec;
use session::Setup;

/// What common programs say when they have no network, in lower case.
const OFFLINE: [&str; 7] = [
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "network is unreachable",
    "eai_again",
    "couldn't connect to server",
    "socket: operation not permitted",
];
const REFUSED: [&str; 4] =
    ["permission denied", "operation not permitted", "read-only file system", "eacces"];

/// A note for the output of a command that failed, if that looks like the sandbox's doing.
pub fn explain(output: &str, setup: &Setup) -> Option<String> {
    let profile = &*setup.config().sandbox;
    let cwd = &setup.config().cwd;
    let says = |line: &str, phrases: &[&str]| phrases.iter().any(|it| line.to_lowercase().contains(it));
    let is_offline = |line: &str| profile != "net" && says(line, &OFFLINE);
    let line = output.lines().rev().take(200).find(|line| is_offline(line) || says(line, &REFUSED))?;
    let (rule, wider) = match (is_offline(line), setup.writable) {
        (true, _) => ("The network is off".into(), "net"),
        (false, true) => {
            (format!("You may write only in {cwd} and $TMPDIR, and read little else of the user's"), "net")
        }
        (false, false) => ("You may write only in $TMPDIR".into(), "default"),
    };
    let ask = match (&setup.config().exec, wider == profile) {
        (Exec::Local, false) => {
            format!("call shell with elevated: true, which asks the user, or ask them for sandbox={wider}")
        }
        (Exec::Local, true) => "call shell with elevated: true, which asks the user".into(),
        _ => "ask the user".into(),
    };
    let line = text::abridged(line.trim(), 200);
    (profile != "none").then(|| {
        format!("the sandbox ({profile}) may have refused this: {line:?}. {rule}. If you need more, {ask}")
    })
}
