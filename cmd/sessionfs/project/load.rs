//! Finding a project's files, and sorting them into what loads, what waits and what is skipped.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use authored::skill::Skill;
use authored::{AgentFile, front_matter};
use config::Exec;
use hook::Hooks;
use job::mcp::Brought;
use job::{Content, Found};
use ninep::Result;
use rights::Grant;
use serde_json::Value;
use session::Setup;
use tool::Header;

use super::files::{self, Files};
use super::scripts::{self, Named};
use super::trust::{self, Claim, Record};
use super::{Project, Source, Status};
use crate::hub::Hub;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Skill,
    Command,
    Agent,
    Template,
    Tool,
    Settings,
    Grants,
    Servers,
}

/// Of two with one name the nearer directory's wins, and then the earlier here.
const PLACES: [(&str, &str, Kind); 16] = [
    (".ollie/skills", "*/SKILL.md", Kind::Skill),
    (".agents/skills", "*/SKILL.md", Kind::Skill),
    (".claude/skills", "*/SKILL.md", Kind::Skill),
    (".codex/skills", "*/SKILL.md", Kind::Skill),
    (".ollie/commands", "**", Kind::Command),
    (".claude/commands", "**", Kind::Command),
    (".ollie/agents", "**", Kind::Agent),
    (".claude/agents", "**", Kind::Agent),
    (".ollie/prompts", "*", Kind::Template),
    (".ollie/tools", "*", Kind::Tool),
    (".ollie/settings.json", "", Kind::Settings),
    (".claude/settings.json", "", Kind::Settings),
    (".claude/settings.local.json", "", Kind::Settings),
    (".ollie/grants", "", Kind::Grants),
    (".ollie/mcp.json", "", Kind::Servers),
    (".mcp.json", "", Kind::Servers),
];
/// How a command names the top of the project.
pub const TOPS: [&str; 2] = ["CLAUDE_PROJECT_DIR", "OLLIE_PROJECT"];

/// A fault of execfs's costs the whole, and is its one source.
pub async fn load(hub: &Hub, key: &str, setup: &Setup) -> Project {
    let loaded = async {
        let files = Files::new(hub, key, setup)?;
        let dirs = files.chain(&setup.bound);
        let places: Vec<_> = dirs
            .iter()
            .rev()
            .flat_map(|dir| PLACES.map(|(name, pattern, kind)| (dir.join(name), pattern, kind)))
            .collect();
        let wanted: Vec<_> = places.iter().map(|(path, pattern, _)| (path.clone(), *pattern)).collect();
        let found = files.gather(wanted, text::MAX_TYPED).await?;
        let record =
            if found.is_empty() { Record::new() } else { trust::record(&hub.projects, setup.project()) };
        let mut loader = Loader { hub, setup, files, record, project: Project::default() };
        for file in found.iter().filter(|it| it.content != Content::Dir) {
            if let Some((place, _, kind)) = places.iter().find(|(place, ..)| file.path.starts_with(place)) {
                loader.take(*kind, file.path.strip_prefix(place).unwrap_or(place), file).await;
            }
        }
        Result::Ok(loader.project)
    };
    let failed = |error: ninep::Error| Source::new("the project's files", Status::Skipped, error.cause());
    loaded.await.unwrap_or_else(|error| Project { sources: vec![failed(error)], ..Project::default() })
}

struct Loader<'a> {
    hub: &'a Hub,
    setup: &'a Setup,
    files: Files,
    record: Record,
    project: Project,
}

type Outcome = Result<(Status, String), String>;

fn taken(what: &str, name: &str) -> Outcome {
    Ok((Status::Skipped, format!("another {what} is {name} already")))
}

impl Loader<'_> {
    /// `below` is its path inside its place.
    async fn take(&mut self, kind: Kind, below: &Path, file: &Found) {
        let name = self.files.name(&file.path);
        let own = below.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let ends = |end| own.ends_with(end) && own != "README.md";
        let outcome = match (kind, files::text(file)) {
            _ if tool::is_leftover(&own) => return,
            (Kind::Command | Kind::Template, Ok(_)) if !ends(".md") => {
                Ok((Status::Skipped, "it is not NAME.md".into()))
            }
            (Kind::Agent, Ok(_)) if !ends(".md") && !ends(".json") => {
                Ok((Status::Skipped, "it is not NAME.md or NAME.json".into()))
            }
            (_, Err(cause)) => Err(cause),
            (Kind::Skill, Ok(text)) => self.skill(&file.path, text),
            (Kind::Command, Ok(text)) => self.command(below, text),
            (Kind::Template, Ok(text)) => self.serve(format!("p/{own}"), text, "template"),
            (Kind::Agent, Ok(text)) => self.agent(&name, &own, text).await,
            (Kind::Tool, Ok(text)) => self.tool(&name, &own, text, file.is_executable).await,
            (Kind::Settings, Ok(text)) => self.settings(&name, &text).await,
            (Kind::Grants, Ok(text)) => self.grants(&name, &text).await,
            (Kind::Servers, Ok(text)) => self.servers(&name, &text).await,
        };
        let (status, detail) = outcome.unwrap_or_else(|cause| (Status::Failed, cause));
        self.note(&name, status, detail);
    }

    fn note(&mut self, name: &str, status: Status, detail: impl ToString) {
        self.project.sources.push(Source::new(name, status, detail));
    }

    fn serve(&mut self, path: String, text: String, what: &str) -> Outcome {
        if self.project.layer.contains_key(&path) {
            return taken(what, &path);
        }
        self.project.layer.insert(path.clone(), text);
        Ok((Status::Loaded, format!("{what} {path}")))
    }

    fn skill(&mut self, path: &Path, text: String) -> Outcome {
        let dir = path.parent().unwrap_or(path);
        let skill = Skill::parse(&dir.file_name().unwrap_or_default().to_string_lossy(), &text)?;
        self.project.skills.entry(skill.name.clone()).or_insert(dir.to_owned());
        let (status, detail) = self.serve(format!("sk/{}.md", skill.name), text, "skill")?;
        Ok((status, if skill.is_for_model { detail } else { detail + ", for people only" }))
    }

    /// One in a directory is `DIR:NAME`, and also `NAME` if that is free.
    fn command(&mut self, below: &Path, text: String) -> Outcome {
        front_matter::parse(&text).map_err(|(line, cause)| format!("line {line}: {cause}"))?;
        let name = below.with_extension("").to_string_lossy().replace('/', ":");
        let commands = &mut self.project.commands;
        if commands.get(&name).is_some_and(|old| {
            !commands.iter().any(|(other, it)| other.ends_with(&format!(":{name}")) && it == old)
        }) {
            return taken("command", &name);
        }
        commands.entry(name.rsplit(':').next().unwrap_or(&name).into()).or_insert(text.clone());
        commands.insert(name.clone(), text);
        Ok((Status::Loaded, format!("command /{name}")))
    }

    async fn agent(&mut self, name: &str, own: &str, text: String) -> Outcome {
        let mut whole =
            AgentFile::parse(own, &text).map_err(|(line, cause)| format!("line {line}: {cause}"))?;
        let (stem, extension) = own.rsplit_once('.').unwrap_or_default();
        let called = config::Key::Agent.parse(whole.name.as_deref().unwrap_or(stem))?;
        if self.project.agents.contains_key(&called)
            || crate::agents::text(&self.hub.servers, &called).await.is_ok()
        {
            return taken("agent", &called);
        }
        whole.skipped.iter().for_each(|what| self.note(name, Status::Skipped, what));
        whole.hooks.values_mut().flatten().for_each(|command| command.needs_trust = true);
        let mut safe = whole.clone();
        let lines = safe.disarm();
        let scripts = scripts(&whole.hooks);
        let is_trusted = lines.is_empty()
            || self.claim(Claim { name: name.into(), lines, ..Claim::default() }, &scripts).await?;
        self.project.agents.insert(called.clone(), if is_trusted { whole } else { safe });
        self.project.layer.insert(format!("a/{called}.{extension}"), text);
        Ok(verdict(
            is_trusted,
            format!("agent {called}{}", if is_trusted { "" } else { ", less its settings" }),
        ))
    }

    async fn tool(&mut self, name: &str, own: &str, text: String, is_executable: bool) -> Outcome {
        Header::parse(&text).map_err(|(line, cause)| format!("line {line}: {cause}"))?;
        if !is_executable {
            return Ok((Status::Skipped, "it is not executable".into()));
        }
        let lines = vec![format!("is the tool {own}, which runs in the session's sandbox:"), text.clone()];
        match self.claim(Claim { name: name.into(), lines, ..Claim::default() }, &[]).await? {
            true => self.serve(format!("t/{own}"), text, "tool"),
            false => Ok(verdict(false, format!("tool t/{own}"))),
        }
    }

    async fn settings(&mut self, name: &str, text: &str) -> Outcome {
        let settings = object(text)?;
        let mut found = Hooks::new();
        for (key, value) in &settings {
            let skipped = if key.eq_ignore_ascii_case("hooks") {
                hook::read(value, &mut found)?.into_iter().map(|skipped| skipped.what).collect()
            } else {
                vec![format!("the key {key}")]
            };
            skipped
                .iter()
                .filter(|_| key != "$schema")
                .for_each(|what| self.note(name, Status::Skipped, what));
        }
        if found.is_empty() || settings.get("disableAllHooks") == Some(&true.into()) {
            return Ok((Status::Skipped, "it has no hooks".into()));
        }
        let is_trusted = self
            .claim(
                Claim { name: name.into(), lines: hook::describe(&found), ..Claim::default() },
                &scripts(&found),
            )
            .await?;
        for (hook, commands) in found.into_iter().filter(|_| is_trusted) {
            self.project
                .hooks
                .entry(hook)
                .or_default()
                .extend(commands.into_iter().map(|it| hook::Command { needs_trust: true, ..it }));
        }
        Ok(verdict(is_trusted, "hooks".into()))
    }

    async fn grants(&mut self, name: &str, text: &str) -> Outcome {
        let mut grants = Vec::new();
        for (number, line) in text::lines(text) {
            let vetted = async {
                self.files.execfs.vet(&self.files.site, &line.parse()?).await.map_err(|it| it.cause())
            };
            grants.push(vetted.await.map_err(|cause: String| format!("line {number}: {cause}"))?);
        }
        // As they are written, so that a workspace asks for the same.
        let lines = text::lines(text)
            .flat_map(|(_, line)| line.parse())
            .map(|grant: Grant| format!("grants {grant}"))
            .collect();
        let is_trusted = self.claim(Claim { name: name.into(), lines, ..Claim::default() }, &[]).await?;
        self.project.grants.extend(grants.into_iter().filter(|it| is_trusted || !it.widens()));
        Ok(verdict(is_trusted, "grants".into()))
    }

    async fn servers(&mut self, name: &str, text: &str) -> Outcome {
        let top = object(text)?;
        let list = top
            .iter()
            .find(|(key, _)| ["mcpservers", "servers"].contains(&&*key.to_lowercase()))
            .map(|it| it.1);
        let list = list.and_then(Value::as_object).unwrap_or(&top);
        if self.setup.config().exec != Exec::Local {
            return Ok((Status::Skipped, "the project is on another machine".into()));
        }
        let mut are_trusted = true;
        for (server, entry) in list {
            if self.project.claims.iter().any(|it| it.server.as_ref() == Some(server)) {
                self.note(name, Status::Skipped, format!("another server is {server} already"));
                continue;
            }
            are_trusted &= self.server(name, server, entry).await?;
        }
        Ok(verdict(are_trusted, format!("MCP servers {}", Vec::from_iter(list.keys().cloned()).join(", "))))
    }

    async fn server(&mut self, name: &str, server: &str, entry: &Value) -> Result<bool, String> {
        let text = entry.to_string();
        let root = self.setup.bound.root().to_owned();
        let home = self.hub.servers.settings.home();
        let known = TOPS.iter().chain(&["PWD"]).map(|name| (*name, &root)).chain([("HOME", &home)]);
        let known: Vec<_> = known.map(|(name, dir)| (name.to_owned(), dir.display().to_string())).collect();
        let named = text.split("${").skip(1).filter_map(|rest| rest.split(['}', ':']).next());
        let named = named.filter(|name| {
            !name.is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && known.iter().all(|it| it.0 != *name)
        });
        let (keys, variables): (BTreeSet<_>, _) =
            named.map(String::from).partition(|name| settings::is_model_key(name));
        let what = if entry.get("command").is_some() {
            ", which runs with the network and may change the project"
        } else {
            ""
        };
        let mut lines = vec![format!("is the MCP server {server}{what}: {text}")];
        lines.extend(keys.iter().map(|name| format!("wants {name}, a model's key, and will not get it")));
        let claim =
            Claim { name: name.into(), server: Some(server.into()), lines, variables, ..Claim::default() };
        let is_trusted = self.claim(claim, &[scripts::of_server(entry)]).await?;
        if let Some(given) = self.project.claims.last().and_then(|it| self.record.get(&it.digest)) {
            let variables = given.clone().into_iter().chain(known).collect();
            self.project.servers.push(Brought { name: server.into(), entry: text, root, variables });
        }
        Ok(is_trusted)
    }

    /// Ties `claim` to the project's files that `commands` name, and says whether it is trusted.
    async fn claim(&mut self, mut claim: Claim, commands: &[String]) -> Result<bool, String> {
        let root = &self.files.root;
        let mut code = Named::default();
        commands.iter().for_each(|command| code.add(command, &[root, &self.setup.bound.cwd]));
        let is_inside = |path: &&PathBuf| path.starts_with(root) || path.starts_with(self.setup.project());
        let mut wanted: BTreeSet<_> =
            code.paths.iter().filter(is_inside).map(|it| (it.clone(), "")).collect();
        // A hook's script may run others that lie beside it.
        let dirs = [".claude/hooks", ".ollie/hooks"].map(|dir| root.join(dir));
        let named: Vec<_> =
            dirs.into_iter().filter(|dir| wanted.iter().any(|it| it.0.starts_with(dir))).collect();
        wanted.extend(named.into_iter().map(|dir| (dir, "**")));
        let found = self.files.gather(wanted, text::MAX_TYPED).await.map_err(|it| it.cause())?;
        let is_code = |it: &&Found| {
            let is_written = it
                .path
                .extension()
                .is_some_and(|end| ["log", "jsonl", "pyc", "txt", "lock"].iter().any(|it| end == *it));
            let is_script = it.is_executable || it.path.extension().is_some();
            it.content != Content::Dir && (is_script && !is_written || code.interpreted.contains(&it.path))
        };
        let contents: std::collections::BTreeMap<_, _> = found
            .iter()
            .filter(is_code)
            .map(|it| (self.files.name(&it.path), (&it.content, it.size)))
            .collect();
        claim.lines.extend(contents.keys().map(|name| format!("with {name} as it is now")));
        claim.digest = trust::digest((&claim.name, &claim.lines, contents));
        let given = self.record.get(&claim.digest);
        claim.is_trusted = given.is_some();
        claim.stored = given.into_iter().flat_map(|it| it.keys().cloned()).collect();
        let is_trusted = claim.is_trusted;
        self.project.claims.push(claim);
        Ok(is_trusted)
    }
}

fn verdict(is_trusted: bool, what: String) -> (Status, String) {
    if is_trusted { (Status::Loaded, what) } else { (Status::Waiting, format!("{what}: run ollie trust")) }
}

fn object(text: &str) -> Result<serde_json::Map<String, Value>, String> {
    if text.trim().is_empty() {
        Ok(Default::default())
    } else {
        let mut fields: serde_json::Map<_, _> =
            serde_json::from_str(&text::strict_json(text)).map_err(|it| it.to_string())?;
        // Trust is in a digest of these, which the order of keys must not change.
        fields.sort_keys();
        fields.values_mut().for_each(Value::sort_all_objects);
        Ok(fields)
    }
}

fn scripts(hooks: &Hooks) -> Vec<String> {
    hooks.values().flatten().map(|command| command.script.clone()).collect()
}
