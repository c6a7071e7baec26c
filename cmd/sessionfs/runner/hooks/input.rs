//! What a hook reads: the loop's payload, with the fields that hooks for Claude Code and Codex expect.

use std::path::Path;

use hook::{Command, Hook, JOB, PATCHED, TYPED, tool_names};
use serde_json::{Value, json};
use tool::{Change, Edit, Effect};

use crate::hub::Hub;
use crate::live::Session;
use crate::runner::exchange;
use crate::sandbox;

/// What one turn's hooks are told of where they are.
pub struct Context {
    pub model: String,
    /// The session's workspace is seen at the project's path.
    pub is_at_project: bool,
}

impl Context {
    /// Returns `payload` as hooks get it. A guard that was written for one edit of one file must hold for every call
    /// that changes files, so a patch is told as a call for each of its files, and several edits as one too.
    pub fn complete(&self, hub: &Hub, session: &Session, hook: Hook, mut payload: Value) -> Value {
        let tool = payload["tool"].as_str().unwrap_or_default();
        let changes = Change::all_in(tool, &payload["arguments"]);
        let recast = |tool: &str, arguments: Value| {
            let mut call = json!({"tool": tool, "arguments": arguments, "is_part": true});
            for key in
                ["tool_use_id", "output", "is_error"].into_iter().filter(|key| payload.get(key).is_some())
            {
                call[key] = payload[key].clone();
            }
            self.with_their_fields(hub, session, hook, call)
        };
        if tool == exchange::TOOL && hook == Hook::PostTool {
            // A hook that redacts a command's output must also see what the command prints later.
            let number = exchange::job_of(&payload["arguments"]);
            if let Some(Ok(command)) = number.map(|number| session.command_of(number)) {
                payload[JOB] = recast("shell", json!({"command": command}));
            }
        } else if tool == exchange::TOOL {
            let typed = exchange::typed(session, &payload["arguments"]).into_iter();
            payload[TYPED] = typed.map(|command| recast("shell", json!({"command": command}))).collect();
        } else if !tool_names::PATCH_REPLACES.contains(&tool) {
            let calls = changes.iter().flat_map(|change| as_calls(change, hook));
            let files = Vec::from_iter(calls.map(|(tool, arguments)| recast(tool, arguments)));
            if !files.is_empty() {
                payload[PATCHED] = files.into();
            }
        } else if payload["arguments"]["edits"].is_array()
            && let [Change { path, effect: Effect::Edit { edits, .. } }] = &changes[..]
        {
            payload["arguments"] = edit_arguments(path, edits);
        }
        self.with_their_fields(hub, session, hook, payload)
    }

    fn with_their_fields(&self, hub: &Hub, session: &Session, hook: Hook, mut payload: Value) -> Value {
        let (setup, name) = (session.setup(), session.name());
        let cwd = setup.seen(&setup.place.cwd, self.is_at_project);
        let transcript = sandbox::view(hub, session)
            .map_or("/dev/null".into(), |view| format!("{view}/session/{name}/transcript"));
        let turn = session.summary(|summary| format!("{}-{}", session.key, summary.prompt.unwrap_or(0)));
        let mut more = vec![json!({
            "hook": hook.name(), "session": name, "cwd": cwd, "session_id": name, "transcript_path": transcript,
            "prompt_id": turn, "turn_id": turn, "model": self.model, "agent_type": setup.config().agent,
            "permission_mode": if setup.rights.is_writable { "default" } else { "plan" },
        })];
        if session.parent.is_some() {
            more.push(json!({"agent_id": name, "agent_transcript_path": transcript}));
        }
        if let Some(tool) = payload["tool"].as_str() {
            let mut input = tool_names::input(tool, &payload["arguments"], &cwd);
            // A guard that compares this with the project's directory must hold under both names of a workspace.
            if let Some(Value::String(path)) = input.get_mut("file_path") {
                *path = setup.seen(path.as_ref(), self.is_at_project).display().to_string();
            }
            if hook == Hook::PostTool {
                more.push(json!({"tool_response": response(tool, &payload, &input["file_path"])}));
                more.extend((payload["is_error"] == true).then(|| json!({"error": payload["output"]})));
            }
            more.push(json!({"tool_name": tool_names::theirs(tool)[0], "tool_input": input}));
        }
        let trigger = if payload["automatic"] == true { "auto" } else { "manual" };
        more.extend(match hook {
            Hook::PostTurn => Some(json!({"last_assistant_message": payload["reply"]})),
            Hook::PreCompact => Some(json!({"trigger": trigger})),
            Hook::PostCompact => Some(json!({"trigger": trigger, "compact_summary": payload["summary"]})),
            Hook::TurnError => Some(json!({"error_details": payload["error"]})),
            _ => None,
        });
        for (key, value) in more.iter().filter_map(Value::as_object).flatten() {
            payload[key] = value.clone();
        }
        payload
    }
}

/// Returns a call's output in the fields in which their tool of that kind gives it.
fn response(tool: &str, payload: &Value, path: &Value) -> Value {
    let output = payload["output"].as_str().unwrap_or_default();
    let mut response = json!({"stdout": output, "stderr": "", "interrupted": false, "success": payload["is_error"] == false});
    match tool {
        "shell" => {}
        "file_read" => {
            let content = String::from_iter(output.split_inclusive('\n').map(without_number));
            response["type"] = "text".into();
            response["file"] = json!({"filePath": path, "content": content});
        }
        "file_write" | "file_edit" => response["filePath"] = path.clone(),
        "file_grep" => response["content"] = output.into(),
        "web_fetch" => response["result"] = output.into(),
        _ => response["content"] = json!([{"type": "text", "text": output}]),
    }
    response
}

fn without_number(line: &str) -> &str {
    line.split_once('\t').filter(|(number, _)| number.parse::<u64>().is_ok()).map_or(line, |(_, rest)| rest)
}

/// Returns one of the [`Command::inputs`] as `command` reads it.
pub fn for_command(command: &Command, hook: Hook, input: &Value) -> Value {
    let mut input = input.clone();
    input["hook_event_name"] = command.event.as_deref().unwrap_or(hook.event()).into();
    if command.is_for_codex() {
        let tool = input["tool"].as_str().unwrap_or_default();
        if let Some(patch) = as_patch(tool, &input["arguments"]) {
            input["tool_name"] = tool_names::PATCH.into();
            input["tool_input"]["command"] = patch.into();
        }
        if hook == Hook::PostTool && input["tool"].as_str().is_some_and(|tool| !tool.contains("__")) {
            input["tool_response"] = input["output"].clone();
        }
    }
    input
}

/// Returns the patch that does what a call of `file_write` or `file_edit` does.
fn as_patch(tool: &str, arguments: &Value) -> Option<String> {
    let marked = |mark: char, key: &str| {
        String::from_iter(
            arguments[key].as_str().unwrap_or_default().lines().map(|line| format!("{mark}{line}\n")),
        )
    };
    let path = arguments["path"].as_str()?;
    let section = match tool {
        "file_write" => format!("Add File: {path}\n{}", marked('+', "content")),
        "file_edit" => format!("Update File: {path}\n@@\n{}{}", marked('-', "old"), marked('+', "new")),
        _ => return None,
    };
    Some(format!("*** Begin Patch\n*** {section}*** End Patch\n"))
}

/// Returns the calls of `file_write` and `file_edit` that stand for one section of a patch. To a guard, a file
/// that goes is one that is emptied. Afterwards it is left out, since a formatter would fail on it.
fn as_calls(change: &Change, hook: Hook) -> Vec<(&'static str, Value)> {
    let write = |content: &str| ("file_write", json!({"path": change.path, "content": content}));
    let stays = match &change.effect {
        Effect::Write(content) => Some(write(content)),
        Effect::Edit { edits, .. } => {
            Some(("file_edit", edit_arguments(change.move_to().unwrap_or(&change.path), edits)))
        }
        Effect::Delete => None,
    };
    let goes = hook == Hook::PreTool && (stays.is_none() || change.move_to().is_some());
    goes.then(|| write("")).into_iter().chain(stays).collect()
}

/// `old` and `new` hold the texts of all the edits, for a hook that looks no further.
fn edit_arguments(path: &Path, edits: &[Edit]) -> Value {
    let (old, new): (Vec<_>, Vec<_>) = edits.iter().map(|edit| (&*edit.old, &*edit.new)).unzip();
    let each = Vec::from_iter(
        edits.iter().map(|Edit { old, new, all }| json!({"old": old, "new": new, "all": all})),
    );
    json!({"path": path, "old": old.join("\n"), "new": new.join("\n"), "edits": each})
}
