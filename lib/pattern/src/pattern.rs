//! A pattern, and whether a call matches it.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::call::{Act, Call};
use crate::path::Places;
use crate::shell::{Simple, Word, texts};
use crate::wrappers;

/// Each tool that a pattern can say more of, Claude Code's names for it, and the other tools that do its work.
const TOOLS: [(&str, &[&str], &[&str]); 8] = [
    ("shell", &["Bash"], &["shell_input"]),
    ("file_read", &["Read"], &["file_grep", "file_glob"]),
    ("file_edit", &["Edit", "MultiEdit"], &["file_write", "apply_patch"]),
    ("file_write", &["Write"], &["apply_patch"]),
    ("file_glob", &["Glob", "LS"], &[]),
    ("file_grep", &["Grep"], &[]),
    ("web_fetch", &["WebFetch"], &[]),
    ("subagent", &["Agent", "Task"], &[]),
];
/// The parameters that `TOOL(NAME:VALUE)` can name in a shipped tool, each with Claude Code's name for it.
const PARAMETERS: [(&str, &str); 6] = [
    ("agent", "subagent_type"),
    ("detach", "run_in_background"),
    ("elevated", "dangerouslyDisableSandbox"),
    ("model", "model"),
    ("timeout", "timeout"),
    ("tty", "tty"),
];
/// The detail of the pattern for every command that may change a file.
const WRITES: &str = "writes:true";
/// These change nothing, so an agent that is limited to some commands may also run them.
const VIEWERS: [&str; 12] =
    [":", "cat", "cd", "echo", "false", "grep", "head", "ls", "pwd", "tail", "true", "wc"];
/// It may also set these, which make no program run another.
const HARMLESS_VARIABLES: [&str; 9] =
    ["CI", "FORCE_COLOR", "LANG", "LC_ALL", "NODE_ENV", "NO_COLOR", "RUST_BACKTRACE", "RUST_LOG", "TZ"];

/// `TOOL` or `TOOL(DETAIL)`. It prints with ollie's name for the tool, and reads back from that.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Pattern {
    /// A `*` in it stands for any text.
    tool: String,
    detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// Only running the call would tell.
    Unsure,
    Yes,
}

enum Detail<'a> {
    Any,
    Command(&'a str),
    Writes,
    Path(&'a str),
    Domain(&'a str),
    Parameter(&'a str, &'a str),
}

impl Pattern {
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Tells whether it is for every call of its tool.
    pub fn is_bare(&self) -> bool {
        self.detail.is_none()
    }

    /// Tells whether it is for the commands that may change files.
    pub fn is_for_writing(&self) -> bool {
        matches!(self.detail(), Detail::Writes)
    }

    /// Tells whether it is for the tool `name`, or for one whose work that does.
    pub fn is_for(&self, name: &str) -> bool {
        wildcard(&self.tool, name)
            || TOOLS.iter().any(|(tool, _, others)| *tool == self.tool && others.contains(&name))
    }

    /// Returns what it says of paths, if it is for some files.
    pub fn path(&self) -> Option<&str> {
        if let Detail::Path(path) = self.detail() { Some(path) } else { None }
    }

    /// Returns the same pattern for another path.
    pub fn with_path(&self, path: String) -> Self {
        Self { tool: self.tool.clone(), detail: Some(path) }
    }

    /// Returns globs of whole paths for the files whose reading it matches.
    pub fn read_globs(&self, places: &Places) -> Vec<String> {
        self.path().filter(|_| self.tool == "file_read").map_or(Vec::new(), |path| places.globs(path, true))
    }

    /// Tells whether it names `host` with `domain:`.
    pub fn has_host(&self, host: &str) -> bool {
        matches!(self.detail(), Detail::Domain(domain) if is_domain(domain, host))
    }

    fn detail(&self) -> Detail<'_> {
        let Some(detail) = self.detail.as_deref() else { return Detail::Any };
        let pair = detail.split_once(':').map(|(name, value)| (name.trim(), value.trim()));
        let parameter = pair.and_then(|(name, value)| {
            let (ours, _) = PARAMETERS.iter().find(|(ours, theirs)| [*ours, *theirs].contains(&name))?;
            Some(Detail::Parameter(ours, value))
        });
        match (self.tool.as_str(), pair) {
            ("shell", _) if detail == WRITES => Detail::Writes,
            // `Bash(timeout:*)` is for the program.
            ("shell", _) if detail.ends_with(":*") => Detail::Command(detail),
            ("shell", _) => parameter.unwrap_or(Detail::Command(detail)),
            ("subagent", _) => parameter.unwrap_or(Detail::Parameter("agent", detail)),
            ("web_fetch", Some(("domain", domain))) => Detail::Domain(domain),
            (tool, _) if tool.starts_with("file_") => Detail::Path(detail),
            (_, Some((name, value))) => Detail::Parameter(name, value),
            (_, None) => Detail::Any,
        }
    }

    /// Tells whether anything that `call` does matches. This errs towards a match, as a rule that protects must.
    pub fn matches(&self, call: &Call) -> Match {
        let covers = self.path().map(|path| call.places.matcher(path, true));
        let of_act = |act: &Act| {
            let is_match = match (self.detail(), act) {
                (Detail::Command(_) | Detail::Writes, Act::Unknown(_)) => return Match::Unsure,
                (Detail::Writes, Act::Run { command, is_inner: false }) => !only_looks(command),
                // Any key may make a program write.
                (Detail::Writes, Act::Tool { name, arguments }) => {
                    name == "shell_input" && arguments["text"].as_str().is_some_and(|text| !text.is_empty())
                }
                (Detail::Command(pattern), Act::Run { command, .. }) => {
                    return match_command(pattern, &command.words);
                }
                (Detail::Command(pattern), Act::Text(text)) => {
                    pattern.contains(['|', '&', ';', '<', '>', '=', '\'', '"']) && is_command(pattern, text)
                }
                (Detail::Any, Act::Tool { name, .. }) => self.is_for(name),
                (Detail::Parameter(..), Act::Tool { name, arguments }) => {
                    self.is_for(name) && self.has_value(arguments)
                }
                (Detail::Domain(_), Act::Fetch { host, .. }) => self.has_host(host),
                (Detail::Path(_), Act::File { names, is_written, tool }) => {
                    let by_command = ["file_edit", "file_write"].contains(&&*self.tool) == *is_written;
                    tool.as_ref().map_or(by_command, |tool| self.is_for(tool))
                        && names.iter().any(|name| {
                            covers.as_ref().is_some_and(|covers| covers(&call.places.in_project(name)))
                        })
                }
                _ => false,
            };
            if is_match { Match::Yes } else { Match::No }
        };
        call.acts.iter().map(of_act).max().unwrap_or(Match::No)
    }

    /// Tells whether `call` writes a file whose reading this matches.
    pub fn matches_written(&self, call: &Call) -> bool {
        let Some(path) = self.path().filter(|_| self.tool == "file_read") else { return false };
        let covers = call.places.matcher(path, true);
        call.acts.iter().any(|act| match act {
            Act::File { names, is_written: true, .. } => {
                names.iter().any(|name| covers(&call.places.in_project(name)))
            }
            _ => false,
        })
    }

    fn has_value(&self, arguments: &Value) -> bool {
        let Detail::Parameter(name, wanted) = self.detail() else { return false };
        let value = match &arguments[name] {
            Value::Null if name == "agent" => "default".into(),
            Value::Null => return false,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        wanted.split(',').any(|wanted| wildcard(&wanted.trim().to_lowercase(), &value.trim().to_lowercase()))
    }

    /// Returns the first thing that `call` does with a tool that some of `allowed` are for, and that none of them
    /// matches. This errs towards finding one.
    pub fn first_outside(allowed: &[Self], call: &Call) -> Option<String> {
        let is_outside = |tool: &str, allows: &dyn Fn(&Self) -> bool| {
            let mut own = allowed.iter().filter(|pattern| pattern.is_for(tool)).peekable();
            own.peek().is_some() && !own.any(|pattern| pattern.is_bare() || allows(pattern))
        };
        call.acts.iter().find_map(|act| match act {
            Act::Run { command, is_inner: false } => {
                is_outside("shell", &|pattern| pattern.allows(command)).then(|| describe(command))
            }
            Act::File { names, tool: Some(tool), .. } => {
                let allows = |pattern: &Self| {
                    let covers = pattern.path().map(|path| call.places.matcher(path, false));
                    covers
                        .is_some_and(|covers| names.iter().all(|name| covers(&call.places.in_project(name))))
                };
                is_outside(tool, &allows).then(|| format!("{tool} of {}", names[0].display()))
            }
            Act::Fetch { host, is_by_tool: true } => {
                is_outside("web_fetch", &|pattern| pattern.has_host(host))
                    .then(|| format!("fetching from {host}"))
            }
            Act::Tool { name, arguments } if name == "subagent" || name.contains("__") => {
                is_outside(name, &|pattern| pattern.has_value(arguments))
                    .then(|| format!("this call of {name}"))
            }
            _ => None,
        })
    }

    fn allows(&self, command: &Simple) -> bool {
        let Detail::Command(pattern) = self.detail() else { return false };
        let is_listed = is_command(pattern, &texts(wrappers::plain(&command.words)).join(" "))
            || is_command(pattern, &command.texts().join(" "));
        let whole = [texts(&command.assignments), command.texts()].concat().join(" ");
        only_looks(command)
            || !redirects(command) && (is_listed && !sets_variable(command) || is_command(pattern, &whole))
    }
}

fn only_looks(command: &Simple) -> bool {
    let program = wrappers::plain(&command.words).first();
    program.is_none_or(|program| VIEWERS.contains(&&*program.text))
        && !redirects(command)
        && !sets_variable(command)
}

fn redirects(command: &Simple) -> bool {
    command.writes.iter().any(|file| file.text != "/dev/null")
}

/// Tells whether `command` sets a variable that could make it run another program.
fn sets_variable(command: &Simple) -> bool {
    let is_harmless =
        |word: &Word| word.text.split_once('=').is_some_and(|(name, _)| HARMLESS_VARIABLES.contains(&name));
    !command.assignments.iter().all(is_harmless)
}

fn describe(command: &Simple) -> String {
    let words = command.assignments.iter().chain(&command.words).map(|word| word.text.clone());
    Vec::from_iter(words.chain(command.writes.iter().map(|file| format!("> {}", file.text)))).join(" ")
}

fn match_command(pattern: &str, words: &[Word]) -> Match {
    let usual = wrappers::usual(words).unwrap_or_default();
    if [words, &usual].iter().any(|words| !words.is_empty() && is_command(pattern, &texts(words).join(" "))) {
        return Match::Yes;
    }
    // A variable in the place of a subcommand, as in `git $verb`, may be the one that the pattern names.
    let mut wanted = pattern.trim_end_matches(":*").split(' ');
    match (&usual[..], wanted.next(), wanted.next()) {
        ([program, verb, ..], Some(name), Some(subcommand))
            if program.text == name
                && subcommand.starts_with(char::is_alphabetic)
                && !verb.is_literal
                && verb.text.starts_with(['$', '`']) =>
        {
            Match::Unsure
        }
        _ => Match::No,
    }
}

/// A pattern that ends in ` *` or `:*` also matches the command with no more arguments.
fn is_command(pattern: &str, command: &str) -> bool {
    match (pattern.strip_suffix(":*"), pattern.strip_suffix(" *")) {
        // `npm run test:*` is also written for `npm run test:unit`, and `rm -rf /:*` for `rm -rf /usr`.
        (Some(start), _) => {
            let ends_word = start.ends_with(char::is_alphanumeric);
            let ends: &[&str] = if ends_word { &["", " *", ":*"] } else { &["*"] };
            ends.iter().any(|end| wildcard(&format!("{start}{end}"), command))
        }
        (_, Some(start)) if !start.contains('*') && start == command => true,
        _ => wildcard(pattern, command),
    }
}

/// A leading `*.` stands for subdomains at any depth, and any other `*` stays between two dots.
fn is_domain(pattern: &str, host: &str) -> bool {
    let [pattern, host] = [pattern, host].map(|name| name.trim_end_matches('.').to_lowercase());
    let [wanted, labels] = [&pattern, &host].map(|name| Vec::from_iter(name.rsplit('.')));
    let fits =
        if wanted.last() == Some(&"*") { labels.len() >= wanted.len() } else { labels.len() == wanted.len() };
    fits && wanted.iter().zip(labels).all(|(wanted, label)| wildcard(wanted, label))
}

/// Tells whether `text` is `pattern` with any text in the place of each `*`.
fn wildcard(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = parts.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some_and(|rest| rest.ends_with(last))
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        // Text that was pasted from a page may have no-break spaces.
        let written = &*written.trim().replace(['\u{a0}', '\u{202f}'], " ");
        let fault = |cause: &str| format!("{:?} {cause}", text::abridged(written, 80));
        let (name, detail) = match written.split_once('(') {
            Some((name, rest)) => {
                (name.trim(), rest.strip_suffix(')').ok_or_else(|| fault("does not end with )"))?.trim())
            }
            None => (written, ""),
        };
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.*".contains(c)) {
            return Err(fault("is not TOOL or TOOL(PATTERN), such as shell(git push *)"));
        }
        if detail.contains(|c: char| c.is_control() || text::is_hidden(c)) {
            return Err(fault("must be one line of visible characters"));
        }
        let is_name = |known: &&str| text::folded(known) == text::folded(name) && !name.contains('*');
        let shipped = TOOLS.iter().find(|(ours, theirs, _)| is_name(ours) || theirs.iter().any(is_name));
        let tool = match (shipped, name.strip_prefix("mcp__")) {
            (Some((ours, ..)), _) => ours.to_string(),
            (None, Some(tool)) if tool.contains("__") => tool.replace('.', "_"),
            (None, Some(server)) => format!("{}__*", server.replace('.', "_")),
            (None, None) => name.into(),
        };
        let detail = Some(detail.replace("\\(", "(").replace("\\)", ")"))
            .filter(|detail| !["", "*"].contains(&&**detail));
        let pattern = Self { tool, detail };
        match (pattern.detail(), &*pattern.tool) {
            (Detail::Path(path), _) if path.starts_with('!') => {
                Err(fault("is an exception, and rules have none"))
            }
            (Detail::Any | Detail::Parameter(..), "web_fetch") if !pattern.is_bare() => {
                Err(fault("must name a host, as in web_fetch(domain:example.com)"))
            }
            (Detail::Any, _) if !pattern.is_bare() => {
                Err(fault("must name a parameter, as in TOOL(NAME:VALUE)"))
            }
            _ => Ok(pattern),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.detail.iter().try_for_each(|detail| write!(f, "({detail})"))
    }
}
