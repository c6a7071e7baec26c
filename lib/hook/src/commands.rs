//! One command of a hook, and the occasions on which it runs.

use std::collections::BTreeMap;
use std::time::Duration;

use pattern::{Call, Match, Pattern, Places};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::point::Hook;
use crate::{matcher, tool_names};

/// The field of a payload that has, for each file in a patch, the payload of a call that changes it alone.
pub const PATCHED: &str = "patched";
/// The field of a payload of `shell_input` that has the payload of the call of `shell` which started that job.
pub const JOB: &str = "job";
/// The field of a payload of `shell_input` that has the payloads of the calls of `shell` which its text amounts to.
pub const TYPED: &str = "typed";

pub type Hooks = BTreeMap<Hook, Vec<Command>>;

#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Command {
    /// A line for bash. For a hook with `args`, it only replaces bash with the program.
    pub script: String,
    pub time_limit: Duration,
    /// Their event, if it was written for one.
    pub event: Option<String>,
    /// A regular expression for the tools, or other subjects, that it runs for.
    pub matcher: Option<String>,
    /// The project's file that it comes from. Such a hook runs only while that file is trusted and still has it.
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Options::is_usual")]
    pub options: Options,
    /// What the person is told when it first runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// What the model is told first when the command wakes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake_message: Option<String>,
}

/// The fields that change when a command runs, or what comes of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// A rule such as `Bash(git commit *)`, which a call must match.
    pub condition: Option<Pattern>,
    pub timing: Timing,
    /// It runs only once in a session.
    pub is_once: bool,
    /// Any failure counts as exit 2.
    pub blocks_on_failure: bool,
    /// The model is asked this, and no script runs.
    pub prompt: Option<String>,
    /// When the model says no to `prompt` after a call, the turn goes on.
    pub continues_on_block: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    #[default]
    Awaited,
    Background,
    /// It runs in the background, and exit 2 wakes the model.
    Waking,
}

impl Options {
    fn is_usual(&self) -> bool {
        *self == Self::default()
    }
}

/// A guard stays the same guard when only its messages or its time limit change, since running out of time blocks.
impl PartialEq for Command {
    fn eq(&self, other: &Self) -> bool {
        (&self.script, &self.event, &self.matcher, &self.file, &self.options)
            == (&other.script, &other.event, &other.matcher, &other.file, &other.options)
    }
}

/// A line for each command, for a person who is to allow it.
pub fn describe(hooks: &Hooks) -> Vec<String> {
    hooks.iter().flat_map(|(hook, commands)| commands.iter().map(|command| command.describe(*hook))).collect()
}

impl Command {
    pub fn describe(&self, hook: Hook) -> String {
        let Options { condition, timing, is_once, prompt, .. } = &self.options;
        let verb = if prompt.is_some() { "asks the model" } else { "runs" };
        let mut line = format!("{verb} at {}", self.event.as_deref().unwrap_or(hook.name()));
        line.extend(self.matcher.as_ref().map(|matcher| format!(" of {matcher}")));
        // These narrow a hook, so only for a guard do they need a person's trust.
        if self.is_guard(hook) {
            line.extend(condition.as_ref().map(|condition| format!(" if {condition}")));
            line.extend(is_once.then_some(" once"));
        }
        let is_unawaited_guard = hook.is_guard() && !self.is_start() && *timing != Timing::Awaited;
        line.extend(is_unawaited_guard.then_some(" in the background"));
        format!("{line}: {}", prompt.as_ref().unwrap_or(&self.script))
    }

    /// Returns what it is run with for `payload`: that itself, and each of its [`PATCHED`] and [`TYPED`], as its
    /// event, its matcher and its condition say.
    pub fn inputs<'a>(&self, payload: &'a Value, places: &Places) -> Vec<&'a Value> {
        if !self.is_occasion(payload) {
            return Vec::new();
        }
        let job = payload.get(JOB).filter(|_| self.event.is_some() || !self.matches(&self.subjects(payload)));
        if let Some(inputs) = job.map(|job| self.inputs(job, places)).filter(|inputs| !inputs.is_empty()) {
            return inputs;
        }
        let files = payload[PATCHED].as_array().filter(|_| self.matches_patch());
        let is_only_files = payload["tool"] == tool_names::PATCH && files.is_some();
        let whole = (!is_only_files && self.matches(&self.subjects(payload))).then_some(payload);
        let typed = payload[TYPED].as_array().into_iter().flatten();
        whole
            .into_iter()
            .chain(typed.filter(|call| self.matches(&self.subjects(call))))
            .chain(files.into_iter().flatten())
            .filter(|input| self.is_met_by(input, places))
            .collect()
    }

    fn is_occasion(&self, payload: &Value) -> bool {
        let is_child = payload.get("agent_id").is_some();
        match self.event.as_deref() {
            Some("SessionStart") => !is_child,
            // An agent's own Stop hook is about that agent, wherever it runs.
            Some("Stop") => !is_child || self.file.as_ref().is_none_or(|file| file.contains("agents/")),
            Some("SubagentStart" | "SubagentStop") => is_child,
            Some("PostToolUseFailure") => payload["is_error"] == true,
            _ => true,
        }
    }

    /// Returns the names of what `payload` is about, beginning with the one that this command would use.
    fn subjects(&self, payload: &Value) -> Vec<String> {
        let Some(tool) = payload["tool"].as_str() else {
            let is_about_child = self.event.as_ref().is_some_and(|event| event.starts_with("Subagent"));
            let keys = if is_about_child { &["agent_type"][..] } else { &["source", "trigger"] };
            return keys.iter().filter_map(|key| payload[key].as_str()).map(Into::into).collect();
        };
        let is_patch = self.is_for_codex() && tool_names::PATCH_REPLACES.contains(&tool);
        let first = if is_patch { Some(tool_names::PATCH) } else { self.event.is_none().then_some(tool) };
        first.map(String::from).into_iter().chain(tool_names::theirs(tool)).collect()
    }

    fn matches(&self, names: &[String]) -> bool {
        self.matcher.as_ref().is_none_or(|pattern| matcher::matches(pattern, names))
    }

    fn matches_patch(&self) -> bool {
        self.matches(&[tool_names::PATCH.into()])
            || tool_names::PATCH_REPLACES.iter().any(|tool| self.matches(&tool_names::theirs(tool)))
    }

    /// A command that cannot be parsed may be the one that the condition means, so it meets it.
    fn is_met_by(&self, input: &Value, places: &Places) -> bool {
        self.options.condition.as_ref().is_none_or(|condition| {
            let call =
                input["tool"].as_str().map(|tool| Call::new(tool, &input["arguments"], places.clone()));
            call.is_some_and(|call| condition.matches(&call) != Match::No)
        })
    }

    /// Whether nothing passes if it cannot run.
    pub fn is_guard(&self, hook: Hook) -> bool {
        hook.is_guard() && !self.is_start() && self.options.timing == Timing::Awaited
    }

    /// Whether it was written for their start of a session, at which no hook can block.
    pub fn is_start(&self) -> bool {
        matches!(self.event.as_deref(), Some("SessionStart" | "SubagentStart"))
    }

    /// Whether it expects Codex's input, in which every change of a file is a patch.
    pub fn is_for_codex(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.contains(".codex/"))
    }
}
