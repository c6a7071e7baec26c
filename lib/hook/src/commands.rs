//! Hooks, as ollie's agent files give them and as Claude Code's settings do.

use std::collections::BTreeMap;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::point::{Hook, Verdict};
use crate::tool_names;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The variables that name the top of the project. In a hook with `args`, only these are expanded.
const PLACEHOLDERS: [&str; 2] = ["${CLAUDE_PROJECT_DIR}", "${OLLIE_PROJECT}"];

/// Their events. The first with each of our hooks is the name that commands are told.
const EVENTS: [(&str, Hook); 9] = [
    ("SessionStart", Hook::AgentSpawn),
    ("UserPromptSubmit", Hook::PreTurn),
    ("PreToolUse", Hook::PreTool),
    ("PostToolUse", Hook::PostTool),
    ("Stop", Hook::PostTurn),
    ("SubagentStop", Hook::PostTurn),
    ("PreCompact", Hook::PreCompact),
    ("PostCompact", Hook::PostCompact),
    ("StopFailure", Hook::TurnError),
];

pub type Hooks = BTreeMap<Hook, Vec<Command>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// A line for bash. For a hook with `args`, it only replaces bash with the program.
    pub script: String,
    pub time_limit: Duration,
    /// Their event, if it was written for one.
    pub event: Option<String>,
    /// A regular expression for the tools, or other subjects, that it runs for.
    pub matcher: Option<String>,
    /// It is a project's, and runs only while that is trusted.
    pub needs_trust: bool,
}

pub fn event_name(hook: Hook) -> &'static str {
    EVENTS.iter().find(|(_, ours)| *ours == hook).map_or("", |(theirs, _)| theirs)
}

/// Adds the hooks of a `hooks` object to `all`, and gives a line for each that cannot run here.
pub fn read(hooks: &Value, all: &mut Hooks) -> Result<Vec<String>, String> {
    let mut skipped = Vec::new();
    for (name, given) in hooks.as_object().ok_or("hooks must be an object")? {
        let find = |table: &[(&'static str, Hook)]| {
            table.iter().copied().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()))
        };
        let entries = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        let (event, hook) = match (find(&Hook::ALL), find(&EVENTS)) {
            (Some((_, hook)), _) => (None, hook),
            (_, Some((event, hook))) => (Some(event), hook),
            _ if entries.iter().all(Value::is_object) => {
                skipped.push(format!("ollie has no event like {name}"));
                continue;
            }
            _ => {
                return Err(format!(
                    "unknown hook {name:?}; the hooks are {}",
                    Hook::ALL.map(|(name, _)| name).join(" ")
                ));
            }
        };
        let command = |script: &str| Command {
            script: script.trim().into(),
            time_limit: TIME_LIMIT,
            event: event.map(String::from),
            matcher: None,
            needs_trust: false,
        };
        for entry in entries {
            if let Some(script) = entry.as_str() {
                all.entry(hook).or_default().push(command(script));
                continue;
            }
            let handlers = entry["hooks"]
                .as_array()
                .ok_or_else(|| format!("{name} must be a string or a list of them"))?;
            let matcher = matcher(entry["matcher"].as_str().unwrap_or_default())
                .map_err(|cause| format!("{name}: {cause}"))?;
            for handler in handlers {
                let Some(script) = handler["command"].as_str() else {
                    skipped.push(format!("a {name} hook of type {} is no command", handler["type"]));
                    continue;
                };
                let script = match &handler["args"] {
                    Value::Null => script.to_owned(),
                    args => exec_line(script, args).map_err(|cause| format!("{name}: {cause}"))?,
                };
                let seconds = handler["timeout"]
                    .as_f64()
                    .and_then(|it| Duration::try_from_secs_f64(it.clamp(1.0, 3600.0)).ok());
                let found = Command {
                    time_limit: seconds.unwrap_or(TIME_LIMIT),
                    matcher: matcher.clone(),
                    ..command(&script)
                };
                all.entry(hook).or_default().push(found);
            }
        }
    }
    Ok(skipped)
}

/// Returns a line that runs `program` with exactly `args`. Every word is quoted, so bash interprets none.
fn exec_line(program: &str, args: &Value) -> Result<String, String> {
    let args = Vec::<String>::deserialize(args).map_err(|_| "args must be a list of strings")?;
    let words = std::iter::once(program.trim()).chain(args.iter().map(String::as_str));
    let words: Result<Vec<_>, _> = words.map(quoted).collect();
    Ok(format!("exec -- {}", words.map_err(|_| "args cannot hold a NUL character")?.join(" ")))
}

/// Quotes `word` for bash, and leaves only the placeholders in it to be expanded.
fn quoted(word: &str) -> Result<String, shlex::QuoteError> {
    let Some((name, (before, after))) =
        PLACEHOLDERS.iter().find_map(|name| Some((name, word.split_once(name)?)))
    else {
        return shlex::try_quote(word).map(String::from);
    };
    let part = |text: &str| if text.is_empty() { Ok(String::new()) } else { quoted(text) };
    Ok(format!("{}\"{name}\"{}", part(before)?, part(after)?))
}

/// A line for each command, for a person who is to allow it.
pub fn describe(hooks: &Hooks) -> Vec<String> {
    let line = |hook: &Hook, command: &Command| {
        let tools = command.matcher.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
        format!("runs at {}{tools}: {}", command.event.as_deref().unwrap_or(hook.name()), command.script)
    };
    hooks.iter().flat_map(|(hook, commands)| commands.iter().map(|it| line(hook, it))).collect()
}

/// Plain names match whole, and anything else is a regular expression.
fn matcher(given: &str) -> Result<Option<String>, regex::Error> {
    let is_list = given.chars().all(|c| c.is_alphanumeric() || "_-|, ".contains(c));
    match given.trim() {
        "" | "*" => Ok(None),
        list if is_list => Ok(Some(format!("^({})$", list.replace(' ', "").replace(',', "|")))),
        pattern => Regex::new(pattern).map(|_| Some(pattern.into())),
    }
}

impl Command {
    pub fn applies(&self, payload: &Value, is_child: bool) -> bool {
        let subjects = match payload["tool"].as_str() {
            Some(tool) => tool_names::theirs(tool),
            None => {
                ["source", "trigger"].iter().filter_map(|key| payload[key].as_str()).map(Into::into).collect()
            }
        };
        // A matcher was checked when it was read. If a stored one is damaged, the hook runs for everything.
        let matcher = self.matcher.as_ref().and_then(|pattern| Regex::new(pattern).ok());
        let is_matched = subjects.is_empty()
            || matcher.is_none_or(|matcher| subjects.iter().any(|name| matcher.is_match(name)));
        is_matched && self.event.as_deref() != Some(if is_child { "Stop" } else { "SubagentStop" })
    }

    /// Whether nothing passes if it cannot run.
    pub fn is_guard(&self, hook: Hook) -> bool {
        hook.is_guard() && self.event.as_deref() != Some("SessionStart")
    }

    /// What it means by printing `output` and exiting 0.
    pub fn verdict(&self, hook: Hook, output: &str) -> Verdict {
        let starts =
            output.match_indices('{').map(|(at, _)| at).filter(|&at| at == 0 || output[..at].ends_with('\n'));
        let parse =
            |at: usize| serde_json::Deserializer::from_str(&output[at..]).into_iter::<Value>().next()?.ok();
        let is_verdict = |it: &Value| {
            ["decision", "hookSpecificOutput", "continue"].iter().any(|key| it.get(key).is_some())
        };
        let Some(said) = starts.take(16).filter_map(parse).find(is_verdict) else {
            // Their tool hooks print for a log.
            let is_heard = self.event.is_none() || matches!(hook, Hook::AgentSpawn | Hook::PreTurn);
            return Verdict { output: if is_heard { output.into() } else { String::new() }, blocks: false };
        };
        let specific = &said["hookSpecificOutput"];
        let decision = specific["permissionDecision"]
            .as_str()
            .or(said["decision"].as_str())
            .unwrap_or_default()
            .to_lowercase();
        let rewrite =
            specific.get("updatedInput").map(|input| format!("Make the call with this instead: {input}"));
        let asks = (decision == "ask").then_some("The user must allow this, so ask them.");
        let texts = [
            &specific["permissionDecisionReason"],
            &said["reason"],
            &said["stopReason"],
            &specific["additionalContext"],
        ];
        let texts: Vec<_> =
            texts.into_iter().filter_map(Value::as_str).chain(asks).chain(rewrite.as_deref()).collect();
        let halts = said["continue"] == false && hook != Hook::PostTurn;
        Verdict {
            output: texts.join("\n"),
            blocks: ["deny", "block", "ask"].contains(&&*decision) || halts || rewrite.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn guard(matcher: &str) -> Command {
        let mut all = Hooks::new();
        read(
            &json!({"PreToolUse": [{"matcher": matcher, "hooks": [{"type": "command", "command": "x"}]}]}),
            &mut all,
        )
        .unwrap();
        all[&Hook::PreTool][0].clone()
    }

    #[test]
    fn a_matcher_takes_their_names_and_ours() {
        for (matcher, tool, applies) in [
            ("Bash", "shell", true),
            ("Write|MultiEdit", "file_edit", true),
            ("Edit", "file_write", false),
            ("Read", "ReadMore", false),
            ("mcp__wiki__.*", "wiki__find", true),
            ("*", "deploy", true),
            ("shell", "shell", true),
        ] {
            assert_eq!(guard(matcher).applies(&json!({"tool": tool}), false), applies, "{matcher} {tool}");
        }
    }

    #[test]
    fn a_program_gets_exactly_its_arguments() {
        let args =
            ["", "a b", "it's", "`id` $(id) $HOME *", "a\r\nb", "\\", "~", "-n", "é", "$OLLIE_PROJECT"];
        let given = [&["%s|"], &args[..], &["${OLLIE_PROJECT}:${CLAUDE_PROJECT_DIR}/x y"]].concat();
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", &exec_line("printf", &json!(given)).unwrap()]);
        let printed = bash.env("CLAUDE_PROJECT_DIR", "/p *").env("OLLIE_PROJECT", "/q").output().unwrap();
        assert_eq!(String::from_utf8(printed.stdout).unwrap(), args.join("|") + "|/q:/p */x y|");
        for args in [json!("g.py"), json!([1]), json!(["\0"])] {
            assert!(exec_line("python3", &args).is_err(), "{args}");
        }
    }

    #[test]
    fn a_verdict_in_json_counts() {
        for (output, blocks, said) in [
            (
                r#"{"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "no"}}"#,
                true,
                "no",
            ),
            ("a warning\n{\n\"decision\": \"block\", \"reason\": \"no\"}\n", true, "no"),
            (
                r#"{"hookSpecificOutput": {"permissionDecision": "allow", "additionalContext": "fyi"}}"#,
                false,
                "fyi",
            ),
            (r#"{"continue": false, "stopReason": "halt"}"#, true, "halt"),
            ("{\"other\": 1}", false, ""),
        ] {
            let verdict = guard("").verdict(Hook::PreTool, output);
            assert_eq!((verdict.blocks, &*verdict.output), (blocks, said), "{output}");
        }
    }
}
