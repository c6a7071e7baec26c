//! The names that Claude Code's agents and hooks have for our tools, and for their parameters.

use std::path::Path;

use serde_json::{Map, Value};

/// The first with each of ours is the one that hooks are told.
const NAMES: [(&str, &str); 12] = [
    ("Bash", "shell"),
    ("Read", "file_read"),
    ("Write", "file_write"),
    ("Edit", "file_edit"),
    ("MultiEdit", "file_edit"),
    ("NotebookEdit", "file_edit"),
    ("Glob", "file_glob"),
    ("LS", "file_glob"),
    ("Grep", "file_grep"),
    ("WebFetch", "web_fetch"),
    ("Task", "subagent"),
    ("Agent", "subagent"),
];

const PARAMETERS: [(&str, &str); 5] = [
    ("old_string", "old"),
    ("new_string", "new"),
    ("replace_all", "all"),
    ("subagent_type", "agent"),
    ("run_in_background", "detach"),
];

/// None for one of theirs that we have nothing like. Any other name is taken to be ours already.
pub fn ours(name: &str) -> Option<String> {
    match (name.strip_prefix("mcp__"), NAMES.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name))) {
        (Some(tool), _) if tool.contains("__") => Some(tool.into()),
        (Some(server), _) => Some(format!("{server}__*")),
        (_, Some((_, ours))) => Some((*ours).into()),
        _ => (!name.starts_with(char::is_uppercase)).then(|| name.into()),
    }
}

pub fn theirs(name: &str) -> Vec<String> {
    let mut names: Vec<_> =
        NAMES.iter().filter(|(_, ours)| *ours == name).map(|(theirs, _)| theirs.to_string()).collect();
    names.extend(name.contains("__").then(|| format!("mcp__{name}")));
    names.push(name.into());
    names
}

/// A call's arguments, under their names too. Their paths are absolute.
pub fn input(name: &str, arguments: &Value, cwd: &Path) -> Value {
    let mut input: Map<_, _> = arguments.as_object().cloned().unwrap_or_default();
    if NAMES.iter().any(|(_, ours)| *ours == name) {
        let renamed = PARAMETERS
            .iter()
            .filter_map(|(theirs, ours)| Some((theirs.to_string(), arguments.get(ours)?.clone())));
        input.extend(renamed);
        let path = arguments["path"]
            .as_str()
            .map(|path| cwd.join(path).components().collect::<std::path::PathBuf>());
        input.extend(path.map(|path| ("file_path".into(), path.to_string_lossy().into())));
    }
    input.into()
}
