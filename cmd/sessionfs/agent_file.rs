//! `a/NAME.json`: an agent's prompt, tools, hooks and settings.

use std::collections::{BTreeMap, BTreeSet};

use agent::Hook;
use config::{Grant, Key, Values};
use futures_util::future::join_all;
use llm::Message;
use ninep::{Error, Files, Result};
use serde_json::{Map, Value};

use crate::servers::Servers;

#[derive(Default)]
pub struct AgentFile {
    /// Names of templates in `p/`, or the text itself.
    pub prompt: Vec<String>,
    pub tools: Vec<String>,
    /// Sent ahead of the conversation, for models that learn better by example.
    pub examples: Vec<Message>,
    pub hooks: BTreeMap<Hook, Vec<String>>,
    pub view: Option<String>,
    mcp: Vec<String>,
    pub grants: Vec<Grant>,
    pub cfg: Values,
}

impl AgentFile {
    pub async fn load(servers: &Servers, name: &str) -> Result<Self> {
        let path = format!("a/{name}.json");
        let text =
            servers.get("dirfs").read_typed(&path, text::MAX_TYPED).await.map_err(|error| {
                match error.errno {
                    libc::ENOENT => {
                        Error::invalid(format!("there is no agent {name:?}; the file agents lists them"))
                    }
                    _ => error.about(&path),
                }
            })?;
        // What it leaves out is as in the shipped default.
        let mut file = Self::default();
        for text in [settings::shipped::rc("agents/default.json").unwrap_or("{}"), &text] {
            file.read(text).map_err(|(line, cause)| Error::invalid(format!("{path}:{line}: {cause}")))?;
        }
        Ok(file)
    }

    /// Each agent's name, and whether it loads.
    pub async fn survey(servers: &Servers) -> Result<Vec<(String, Result<()>)>> {
        let entries = servers.get("dirfs").at("a").await?.list().await?;
        let names = entries.iter().filter_map(|entry| entry.name.strip_suffix(".json"));
        let names = names.filter(|name| !name.starts_with('.'));
        let load = |name: String| async move {
            let loaded = async {
                Self::load(servers, &Key::Agent.parse(&name).map_err(Error::invalid)?).await.map(drop)
            }
            .await;
            (name, loaded)
        };
        Ok(join_all(names.map(str::to_owned).map(load)).await)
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

    /// A fault is a line number and a cause.
    fn read(&mut self, text: &str) -> Result<(), (usize, String)> {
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
            "description" => {}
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
            "hooks" => {
                let Value::Object(hooks) = value else { return Err("hooks must be an object".into()) };
                for (name, commands) in hooks {
                    let known = Hook::ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
                    let all = || Hook::ALL.map(|(name, _)| name).join(" ");
                    let (_, hook) =
                        known.ok_or_else(|| format!("unknown hook {name:?}; the hooks are {}", all()))?;
                    self.hooks.insert(*hook, strings(&name, commands)?);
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
