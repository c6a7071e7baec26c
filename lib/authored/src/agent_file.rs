//! An agent's prompt, tools, hooks and settings, from `NAME.json` or from `NAME.md`.

use std::collections::BTreeSet;

use config::{Key, READONLY, Values};
use hook::{Hook, Hooks, tool_names};
use llm::Message;
use rights::Grant;
use serde_json::{Map, Value};

use crate::{Fault, front_matter};

/// In `tools`, this stands for those that the project brings.
pub const PROJECT_TOOLS: &str = "@project";

#[derive(Clone, Default)]
pub struct AgentFile {
    /// What a Markdown file calls itself.
    pub name: Option<String>,
    pub description: String,
    /// Names of templates in `p/`, or the text itself.
    pub prompt: Vec<String>,
    pub tools: Vec<String>,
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
}

impl AgentFile {
    /// What it leaves out is as in the shipped default.
    pub fn parse(file: &str, text: &str) -> Result<Self, Fault> {
        let mut agent = Self::default();
        agent.read(settings::shipped::rc("agents/default.json").unwrap_or("{}"))?;
        agent.description.clear();
        if file.ends_with(".md") { agent.read_markdown(text) } else { agent.read(text) }.map(|()| agent)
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
        taken.extend(self.grants.drain(..).map(|grant| format!("grants {grant}")));
        taken.extend(hook::describe(&std::mem::take(&mut self.hooks)));
        taken
    }

    fn read_markdown(&mut self, text: &str) -> Result<(), Fault> {
        let document = front_matter::parse(text)?;
        self.name = Some(document.line("name")).filter(|name| !name.is_empty() && config::is_name(name));
        self.description = document.line("description");
        if self.description.is_empty() {
            return Err((
                document.opening,
                "an agent in Markdown starts with ---, a description: line, and --- again".into(),
            ));
        }
        self.prompt = vec![document.body.clone()];
        if let Some(tools) = document.fields.get("tools").filter(|it| !it.is_null() && *it != "*") {
            self.tools = self.our_tools(tools);
        }
        self.denied = document.fields.get("disallowedtools").map(|it| self.our_tools(it)).unwrap_or_default();
        self.tools.retain(|name| !self.denied.contains(name));
        for (key, value) in &document.fields {
            let is_alias =
                || ["inherit", "sonnet", "opus", "haiku"].contains(&&*document.line(key).to_lowercase());
            let set = match &**key {
                "name" | "description" | "tools" | "disallowedtools" => Ok(()),
                "permissionmode" if *value == "plan" => self.set("sandbox", READONLY.into()),
                "model" if is_alias() => {
                    self.skipped.push(format!("model: {}, so it has the session's", document.line(key)));
                    Ok(())
                }
                "hooks" | "grants" | "view" | "mcp" => self.set(key, value.clone()),
                _ if Key::named(key).is_ok() => self.set(key, value.clone()),
                _ => {
                    self.skipped.push(format!("the field {}", text::escaped(key)));
                    Ok(())
                }
            };
            set.map_err(|cause| (document.opening, cause))?;
        }
        Ok(())
    }

    /// From a list, or from words and commas. A pattern in brackets, as in `Bash(git:*)`, is not enforced.
    fn our_tools(&mut self, given: &Value) -> Vec<String> {
        let listed = strings("tools", given.clone()).unwrap_or_default().join(",");
        let outside = listed
            .split('(')
            .enumerate()
            .map(|(at, part)| if at == 0 { part } else { part.split_once(')').map_or("", |it| it.1) });
        self.skipped.extend(listed.contains('(').then(|| "the patterns in its tools".into()));
        let mut tools = Vec::new();
        for name in outside.flat_map(|part| part.split([',', ' '])).filter(|name| !name.is_empty()) {
            match tool_names::ours(name) {
                Some(ours) => tools.push(ours),
                None => self.skipped.push(format!("the tool {}", text::escaped(name))),
            }
        }
        tools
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
        let fields: Map<_, _> =
            serde_json::from_str(text).map_err(|error| (error.line(), error.to_string()))?;
        for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            let line = text.lines().position(|line| line.contains(&format!("\"{key}\""))).unwrap_or(0) + 1;
            self.set(key.trim(), value).map_err(|cause| (line, cause))?;
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: Value) -> Result<(), String> {
        match key.to_lowercase().as_str() {
            "description" => {
                self.description = text::plain(value.as_str().unwrap_or_default()).replace('\n', " ")
            }
            "prompt" => self.prompt = strings(key, value)?,
            "tools" => self.tools = strings(key, value)?,
            "grants" => {
                self.grants =
                    strings(key, value)?.iter().map(|line| line.parse()).collect::<Result<_, _>>()?
            }
            "mcp" => {
                self.mcp = strings(key, value)?;
                if let Some(name) = self.mcp.iter().find(|name| !is_server(name)) {
                    return Err(format!(
                        "mcp lists names of servers in mcp.json, and {name:?} cannot be one"
                    ));
                }
            }
            "examples" => {
                self.examples = serde_json::from_value(value).map_err(|it| format!("examples: {it}"))?
            }
            "hooks" => self.skipped.extend(hook::read(&value, &mut self.hooks)?),
            "view" => {
                let name = value.as_str().map(str::trim).filter(|name| config::is_name(name));
                let name = name.ok_or("view must be the name of a script in ~/.config/ollie/views")?;
                self.view = (!name.is_empty()).then(|| name.to_owned());
            }
            "agent" => return Err("an agent cannot name another agent".into()),
            _ => {
                let value = match value {
                    Value::String(text) => text.trim().to_owned(),
                    Value::Bool(on) => if on { "on" } else { "off" }.to_owned(),
                    Value::Number(number) => number.to_string(),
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

fn strings(key: &str, value: Value) -> Result<Vec<String>, String> {
    let list = if value.is_string() { vec![value].into() } else { value };
    let list: Vec<String> =
        serde_json::from_value(list).map_err(|_| format!("{key} must be a string or a list of them"))?;
    Ok(list.iter().map(|text| text.trim().to_owned()).collect())
}
