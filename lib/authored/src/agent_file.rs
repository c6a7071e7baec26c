//! An agent's prompt, tools, hooks and settings, from `NAME.json` or from `NAME.md`.

use std::collections::BTreeSet;

use config::{Key, READONLY, Values};
use hook::{Hook, Hooks, Skipped, tool_names};
use llm::Message;
use rights::{Grant, Pattern};
use serde_json::{Map, Value};

use crate::{Fault, front_matter, keys};

/// In `tools`, this stands for those that the project brings.
pub const PROJECT_TOOLS: &str = "@project";

/// The fields that can restrict an agent, in which a slip must not pass for a field of another program's.
const RESTRICTING: [&str; 14] = [
    "tools",
    "disallowedTools",
    "permissionMode",
    "readonly",
    "isolation",
    "maxTurns",
    "hooks",
    "grants",
    "view",
    "sandbox",
    "maxSteps",
    "maxCost",
    "workspace",
    "cwd",
];
/// Claude Code's modes other than `plan`. They only say when it asks, and ollie's sandbox takes their place.
const OTHER_MODES: [&str; 7] =
    ["default", "manual", "acceptedits", "auto", "dontask", "delegate", "bypasspermissions"];
/// Each may have a suffix in brackets, as in `opus[1m]`.
const MODEL_ALIASES: [&str; 7] = ["default", "best", "fable", "sonnet", "opus", "opusplan", "haiku"];

#[derive(Clone, Default)]
pub struct AgentFile {
    /// What a Markdown file calls itself.
    pub name: Option<String>,
    pub description: String,
    /// Names of templates in `p/`, or the text itself.
    pub prompt: Vec<String>,
    pub tools: Vec<String>,
    /// The patterns among its tools, as in `Bash(git diff *)`. A tool that has some may do only what they match.
    pub patterns: Vec<Pattern>,
    /// The tools that it disallows, by ollie's names. `SERVER__*` stands for every tool of an MCP server.
    pub denied: Vec<String>,
    /// Sent ahead of the conversation, for models that learn better by example.
    pub examples: Vec<Message>,
    pub hooks: Hooks,
    pub view: Option<String>,
    mcp: Vec<String>,
    pub grants: Vec<Grant>,
    pub cfg: Values,
    /// What it says that has no meaning here.
    pub skipped: Vec<String>,
    /// The fields among those that are not known to be harmless.
    pub unknown_fields: Vec<String>,
    /// The first skipped hook that is a guard.
    skipped_guard: Option<String>,
    /// It must only read, whatever `sandbox` says.
    is_readonly: bool,
}

impl AgentFile {
    /// What it leaves out is as in the shipped default.
    pub fn parse(file: &str, text: &str) -> Result<Self, Fault> {
        let mut agent = Self::default();
        agent.read(settings::shipped::rc("agents/default.json").unwrap_or("{}"))?;
        agent.description.clear();
        let is_json = [".json", ".jsonc"].iter().any(|ending| file.to_lowercase().ends_with(ending));
        if is_json { agent.read(text) } else { agent.read_markdown(text) }?;
        let is_denied = |tool: &String, name: &String| {
            name.strip_suffix('*').map_or(name == tool, |start| tool.starts_with(start))
        };
        agent.tools.retain(|tool| !agent.denied.iter().any(|name| is_denied(tool, name)));
        if agent.is_readonly {
            agent.cfg.set(Key::Sandbox, READONLY);
        }
        Ok(agent)
    }

    /// Like [`Self::parse`], for one of the user's own files. Nothing lists what is skipped in those, so a
    /// guard that cannot run is an error.
    pub fn parse_own(file: &str, text: &str) -> Result<Self, Fault> {
        let agent = Self::parse(file, text)?;
        agent
            .skipped_guard
            .clone()
            .map_or(Ok(agent), |what| Err((1, format!("ollie cannot enforce this: {what}"))))
    }

    /// Takes out, and describes, whatever would run code or widen rights.
    pub fn disarm(&mut self) -> Vec<String> {
        let is_narrow = |key: Key, value: &str| key == Key::Sandbox && value == READONLY;
        let settings = self
            .cfg
            .iter()
            .filter(|(key, value)| !is_narrow(*key, value))
            .map(|(key, value)| text::pair(key.name(), value));
        let mut taken: Vec<_> = settings.collect();
        self.cfg = self.cfg.iter().filter(|(key, value)| is_narrow(*key, value)).collect();
        taken.extend(self.servers().iter().map(|name| format!("uses the MCP server {name}")));
        self.mcp.clear();
        self.tools.retain(|name| !name.contains("__"));
        taken.extend(self.view.take().map(|name| format!("has the view {name}")));
        taken.extend(self.grants.iter().map(|grant| format!("grants {grant}")));
        self.grants.retain(|grant| !grant.widens());
        taken.extend(hook::describe(&std::mem::take(&mut self.hooks)));
        taken
    }

    fn read_markdown(&mut self, text: &str) -> Result<(), Fault> {
        let document = front_matter::parse(text)?;
        self.name = Some(document.line("name")).filter(|name| !name.is_empty() && config::is_name(name));
        self.description = document.line("description");
        if self.description.is_empty() {
            let cause = match document.fields.is_empty() {
                true => "an agent in Markdown starts with ---, a description: line, and --- again",
                false => "it has no description: line, which an agent in Markdown needs",
            };
            return Err((document.opening, cause.into()));
        }
        self.prompt = vec![document.body.clone()];
        for (key, value) in &document.fields {
            let model = || document.line(key).split('[').next().unwrap_or_default().trim().to_lowercase();
            let set = match &*text::folded(key) {
                _ if value.is_null() => Ok(()),
                "name" | "description" => Ok(()),
                "tools" | "allowedtools" => self.offer(value),
                "skills" => {
                    let files =
                        document.list(key, ", ").into_iter().map(|name| format!("$OLLIE/sk/{name}.md"));
                    let files = Vec::from_iter(files).join(", ");
                    self.prompt
                        .extend((!files.is_empty()).then(|| format!("Before you start, read {files}.")));
                    Ok(())
                }
                "model" if model() == "inherit" => Ok(()),
                "model" if MODEL_ALIASES.contains(&&*model()) => {
                    self.skipped.push(format!("model: {}, so it has the session's", document.line(key)));
                    Ok(())
                }
                word if RESTRICTING.iter().chain(&["mcp"]).any(|known| text::folded(known) == word)
                    || Key::named(word).is_ok() =>
                {
                    self.set(key, value.clone())
                }
                _ => self.skip(key, value),
            };
            set.map_err(|cause| (document.opening, cause))?;
        }
        Ok(())
    }

    /// Passes over a field of another program's, unless its writer may be relying on it to restrict the agent.
    fn skip(&mut self, key: &str, value: &Value) -> Result<(), String> {
        let key = text::escaped(key);
        if let Some(meant) = text::near_miss(&key, RESTRICTING) {
            return Err(format!("unknown field {key}; did you mean {meant}?"));
        }
        if keys::may_restrict(&key, value) {
            return Err(format!("ollie cannot enforce the field {key}; it has {}", RESTRICTING.join(" ")));
        }
        self.skipped.push(format!("the field {key}"));
        self.unknown_fields.extend((!keys::is_harmless(&key)).then_some(key));
        Ok(())
    }

    /// Takes a list of tools by Claude Code's names or ours.
    fn offer(&mut self, given: &Value) -> Result<(), String> {
        let (names, patterns) = tool_list("tools", given)?;
        self.limit(&patterns, &names)?;
        if names != ["*"] {
            self.tools.clear();
            for name in names {
                match tool_names::ours(&name) {
                    Some(ours) => self.tools.push(ours),
                    None => self.skipped.push(format!("the tool {}", text::escaped(&name))),
                }
            }
        }
        Ok(())
    }

    /// Takes the `patterns` of a list of tools, whose `names` have one for each. A tool that is also listed by
    /// itself has no limit.
    fn limit(&mut self, patterns: &[String], names: &[String]) -> Result<(), String> {
        self.patterns.clear();
        for written in patterns {
            let name = pattern_tool(written);
            let count = patterns.iter().filter(|other| pattern_tool(other) == name).count();
            if tool_names::ours(name).is_some()
                && names.iter().filter(|other| *other == name).count() == count
            {
                self.patterns.push(written.parse().map_err(|cause| format!("tools: {cause}"))?);
            }
        }
        Ok(())
    }

    /// Whether any hook of its has a say in which prompts are sent.
    pub fn examines_prompts(&self) -> bool {
        [Hook::AgentSpawn, Hook::PreTurn]
            .iter()
            .any(|hook| self.hooks.get(hook).is_some_and(|it| !it.is_empty()))
    }

    /// The MCP servers that it names, in `mcp` or through one of their tools.
    pub fn servers(&self) -> BTreeSet<String> {
        let offered = self.tools.iter().filter_map(|tool| Some(tool.split_once("__")?.0));
        self.mcp
            .iter()
            .map(String::as_str)
            .chain(offered)
            .filter(|it| is_server(it))
            .map(Into::into)
            .collect()
    }

    fn read(&mut self, text: &str) -> Result<(), Fault> {
        let text = &text::strict_json(text);
        let fields: Map<_, _> =
            serde_json::from_str(text).map_err(|error| (error.line(), error.to_string()))?;
        keys::check_repeats(text)?;
        keys::check_spellings(fields.keys()).map_err(|cause| (1, cause))?;
        for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            let line = text.lines().position(|line| line.contains(&format!("\"{key}\""))).unwrap_or(0) + 1;
            self.set(key.trim(), value).map_err(|cause| (line, cause))?;
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: Value) -> Result<(), String> {
        let word = || text::folded(&value.to_string());
        match text::folded(key).as_str() {
            "description" => {
                self.description = text::plain(value.as_str().unwrap_or_default()).replace('\n', " ")
            }
            "prompt" => self.prompt = strings(key, value)?,
            "tools" if value.to_string().contains('(') => self.offer(&value)?,
            "tools" => self.tools = tool_list(key, &value)?.0.into_iter().map(function_name).collect(),
            "disallowedtools" => {
                // A pattern, as in `Bash(rm:*)`, denies the whole tool.
                for name in tool_list(key, &value)?.0 {
                    let ours = tool_names::to_deny(&name).map_err(|cause| format!("{key}: {cause}"))?;
                    // mcpfs gives a tool `_` for each `.` in the name that its server has for it.
                    self.denied.extend(
                        ours.map(|name| if name.contains("__") { name.replace('.', "_") } else { name }),
                    );
                }
            }
            "permissionmode" if word() == "plan" => self.is_readonly = true,
            "permissionmode" if OTHER_MODES.contains(&&*word()) => {
                self.skipped.push(format!("the field {key}"))
            }
            "permissionmode" => return Err(format!("{key} must be plan or default, not {value}")),
            "readonly" => {
                self.is_readonly |= text::switch(&word()).ok_or("readonly must be true or false")?
            }
            "isolation" if word() == "worktree" => self.set("workspace", "own".into())?,
            "isolation" => return Err(format!("isolation must be worktree, not {value}")),
            "maxturns" => self.set("maxSteps", value)?,
            "grants" => {
                let grants = strings(key, value)?.join("\n");
                self.grants = text::lines(&grants).map(|(_, line)| line.parse()).collect::<Result<_, _>>()?
            }
            "mcp" => {
                let names = strings(key, value)?.join(",");
                self.mcp = names.split([',', ' ']).filter(|name| !name.is_empty()).map(Into::into).collect();
                if let Some(name) = self.mcp.iter().find(|name| !is_server(name)) {
                    return Err(format!(
                        "mcp lists names of servers in mcp.json, and {name:?} cannot be one"
                    ));
                }
            }
            "examples" => {
                self.examples = serde_json::from_value(value).map_err(|it| format!("examples: {it}"))?
            }
            "hooks" => {
                for Skipped { what, is_guard } in hook::read(&value, &mut self.hooks)? {
                    self.skipped_guard = self.skipped_guard.take().or(is_guard.then(|| what.clone()));
                    self.skipped.push(what);
                }
            }
            "view" => {
                let name = value.as_str().map(str::trim).filter(|name| config::is_name(name));
                let name = name.ok_or("view must be the name of a script in ~/.config/ollie/views")?;
                self.view = (!name.is_empty()).then(|| name.to_owned());
            }
            "agent" => return Err("an agent cannot name another agent".into()),
            _ => {
                let value = match value {
                    Value::String(text) => text::unquote(&text).to_owned(),
                    Value::Bool(on) => if on { "on" } else { "off" }.to_owned(),
                    Value::Number(number) => number.to_string(),
                    Value::Array(_) if Key::named(key) == Ok(Key::Stop) => value.to_string(),
                    _ => return Err(format!("{key} must be a string or a number")),
                };
                let key = Key::named(key)?;
                if !value.is_empty() {
                    self.cfg.set(key, key.parse(&value)?);
                }
            }
        }
        Ok(())
    }
}

/// Such a name is also safe in an attach name.
fn is_server(name: &str) -> bool {
    (1..=32).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// Returns the names in a list, or between commas and spaces, and the entries that have a pattern in brackets.
fn tool_list(key: &str, given: &Value) -> Result<(Vec<String>, Vec<String>), String> {
    let mut depth = 0_usize;
    let is_separator = |c: char| {
        depth = (depth + usize::from(c == '(')).saturating_sub((c == ')').into());
        depth == 0 && (c.is_whitespace() || text::is_quote(c) || ",;|[]".contains(c))
    };
    let listed = strings(key, given.clone())?.join(",").replace(" (", "(");
    let entries = Vec::from_iter(listed.split(is_separator).filter(|entry| !entry.is_empty()));
    if depth > 0 {
        return Err(format!("a bracket in {key} is never closed"));
    }
    let names = unnegated(key, entries.iter().map(|entry| pattern_tool(entry).into()).collect())?;
    Ok((names, entries.into_iter().filter(|entry| entry.contains('(')).map(String::from).collect()))
}

/// Returns our name for a tool that is spelt as Claude Code spells it. Any other name stays, because the user may
/// have a tool of their own called `grep`.
fn function_name(name: String) -> String {
    let is_theirs = name.starts_with(char::is_uppercase) || name.starts_with("mcp__");
    tool_names::ours(&name).filter(|_| is_theirs).unwrap_or(name)
}

fn pattern_tool(entry: &str) -> &str {
    entry.split_once('(').map_or(entry, |(name, _)| name)
}

/// Refuses a name such as `!Bash`, which would otherwise be taken for `Bash`.
fn unnegated(key: &str, names: Vec<String>) -> Result<Vec<String>, String> {
    match names.iter().find(|name| name.starts_with(['!', '-', '^', '~'])) {
        Some(name) => {
            Err(format!("{key} takes plain names, not {name:?}; list a tool in disallowedTools to deny it"))
        }
        None => Ok(names),
    }
}

fn strings(key: &str, value: Value) -> Result<Vec<String>, String> {
    let list = if value.is_string() { vec![value].into() } else { value };
    let list: Vec<String> =
        serde_json::from_value(list).map_err(|_| format!("{key} must be a string or a list of them"))?;
    Ok(list.iter().map(|text| text.trim().to_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own(fields: &str) -> Result<AgentFile, Fault> {
        AgentFile::parse_own("a.md", &format!("---\ndescription: d\n{fields}\n---\nBody"))
    }

    #[test]
    fn a_restriction_holds_however_it_is_spelt() {
        for fields in [
            "disallowedTools: Bash",
            "disallowed-tools: [WebSearch, bash]",
            "DISALLOWED_TOOLS: “Write”,\u{a0}“Shell”",
            "disallowed tools: Bash(rm:*); mcp__wiki",
            "disallowedTools: Bash\ntools: Bash, Read",
            "allowed-tools: Read",
        ] {
            assert!(!own(fields).unwrap().tools.contains(&"shell".into()), "{fields}");
        }
        for (fields, key, value) in [
            ("permissionMode: Plan", Key::Sandbox, READONLY),
            ("permission_mode: “plan”\nsandbox: net", Key::Sandbox, READONLY),
            ("read-only: yes", Key::Sandbox, READONLY),
            ("max-steps: 3", Key::MaxSteps, "3"),
            ("maxTurns: 3\ncolor: red", Key::MaxSteps, "3"),
            ("isolation: worktree", Key::Workspace, "own"),
        ] {
            assert!(own(fields).unwrap().cfg.iter().any(|pair| pair == (key, value)), "{fields}");
        }
        let json =
            AgentFile::parse_own("a.json", r#"{"disallowed_tools": ["mcp__wiki", "Edit", "mcp__a__b.c"]}"#)
                .unwrap();
        assert_eq!(json.denied, ["wiki__*", "file_edit", "a__b_c"]);
    }

    #[test]
    fn a_list_in_json_may_be_one_string_and_have_claude_codes_names() {
        for tools in [r#"["Bash", "Read", "grep", "mcp__wiki"]"#, r#""shell, file_read grep,wiki__*""#] {
            let json = format!(r#"{{"tools": {tools}, "mcp": "a, b", "grants": "hide x\nhide y"}}"#);
            let agent = AgentFile::parse_own("a.json", &json).unwrap();
            assert_eq!(agent.tools, ["shell", "file_read", "grep", "wiki__*"]);
            assert_eq!(agent.mcp, ["a", "b"]);
            assert_eq!(Vec::from_iter(agent.grants.iter().map(Grant::to_string)), ["hide x", "hide y"]);
        }
    }

    #[test]
    fn a_restriction_that_cannot_hold_is_refused() {
        for fields in [
            "disalowedTools: Bash",
            "deniedTools: Bash",
            "permissions: {deny: [Bash]}",
            "sandbx: readonly",
            "permissionMode: plann",
            "permissionMode: true",
            "readonly: maybe",
            "tools: Read, !Bash",
            "tools: !Bash",
            "tools: [Read, -Bash]",
            "mode: plan",
            "access: read-only",
            "write: false",
            "enabled: no",
            "approval_policy: untrusted",
            "capabilities: {shell: off}",
            "sandbox: readonly\nSandbox: default",
            "disallowedTools: {Bash: true}",
            "disallowedTools: Bsah",
            "disallowedTools: file_wrte",
            "disallowedTools: Terminal",
            "disallowedTools: mcp__*",
            "disallowedTools: Bash(rm, Write",
            "hooks: {PreToolUse: [{hooks: [{type: agent, prompt: Judge it}]}]}",
        ] {
            assert!(own(fields).is_err(), "{fields}");
        }
        for json in [
            r#"{"sandbox": "readonly", "sandbox": "default"}"#,
            r#"{"maxSteps": 1, "max_steps": 9}"#,
            r#"{"hooks": {"preTool": "exit 2", "preTool": "true"}}"#,
            r#"{"tools": ["!shell"]}"#,
        ] {
            assert!(AgentFile::parse_own("a.json", json).is_err(), "{json}");
        }
    }

    #[test]
    fn other_programs_fields_load_and_the_unfamiliar_ones_are_named() {
        let fields = "color: red\nversion: 0\nbackground: false\nmode: subagent\nallowNetwork: true";
        assert_eq!(
            BTreeSet::from_iter(own(fields).unwrap().unknown_fields),
            ["allownetwork".into(), "mode".into()].into()
        );
    }

    #[test]
    fn a_fault_in_the_front_matter_is_named() {
        let fault = |text| AgentFile::parse_own("a.md", text).err().unwrap().1;
        assert!(fault("---\nname: a\n---\nBody").starts_with("it has no description: line"));
        assert_eq!(fault("---\nsandbox: a\nsandbox: b\n---"), "duplicate mapping key: sandbox");
    }
}
