//! The keys of `cfg`. Its parser, agent files, children's rights, completion and `/help` all read this table.

use std::fmt;

/// The profile under which commands only read the project.
pub const READONLY: &str = "readonly";

const MAX_VALUE: usize = 16 << 10;

/// What an agent may make of a key in a child's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChildRule {
    Any,
    /// The agent's own value.
    Same,
    SameOrReadonly,
    SameOrOff,
    /// No more than the agent's own limit.
    AtMost,
    /// A directory inside the agent's. This kind alone it may also change for itself.
    Inside,
}

enum Kind {
    Text,
    /// One text, or a JSON list of them.
    Texts,
    /// What may be a file's name.
    Name,
    /// The same, in any letter case.
    Word,
    Count,
    Number(f64, f64),
    Dollars,
    Choice(&'static [&'static str]),
}

struct Row {
    name: &'static str,
    kind: Kind,
    child: ChildRule,
    help: &'static str,
    lasts: bool,
    is_live: bool,
    implied: &'static str,
}

fn row(name: &'static str, kind: Kind, child: ChildRule, help: &'static str) -> Row {
    Row { name, kind, child, help, lasts: false, is_live: false, implied: "" }
}

impl Row {
    fn lasts(self) -> Self {
        Self { lasts: true, ..self }
    }

    fn live(self) -> Self {
        Self { is_live: true, ..self }
    }

    fn implied(self, implied: &'static str) -> Self {
        Self { implied, ..self }
    }
}

macro_rules! keys {
    ($($key:ident: $row:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Key { $($key),* }

        impl Key {
            /// In the order of `cfg`.
            pub const ALL: &[Self] = &[$(Self::$key),*];

            fn row(self) -> Row {
                use {ChildRule::*, Kind::*};
                match self { $(Self::$key => $row),* }
            }
        }
    };
}

const EFFORTS: &[&str] = &["none", "minimal", "low", "medium", "high", "xhigh", "max"];

keys! {
    Backend: row("backend", Word, Same, "the model's provider");
    Model: row("model", Text, Any, "a model of that backend");
    Fallback: row("fallback", Text, Same, "MODEL or BACKEND/MODEL, for when the retries are spent");
    Agent: row("agent", Name, Any, "the agent file");
    Cwd: row("cwd", Text, Inside, "where its tools work").lasts().live();
    Path: row("path", Text, Same, "the PATH of its tools");
    Sandbox: row("sandbox", Name, SameOrReadonly, "the profile of its tools").lasts().live();
    Exec: row("exec", Name, Same, "the execfs that runs its tools").lasts().implied("execfs");
    MaxTokens: row("maxTokens", Count, Any, "the most tokens in one answer");
    Temperature: row("temperature", Number(0.0, 2.0), Any, "sent to the model");
    TopP: row("topP", Number(0.0, 1.0), Any, "sent to the model");
    FrequencyPenalty: row("frequencyPenalty", Number(-2.0, 2.0), Any, "sent to the model");
    PresencePenalty: row("presencePenalty", Number(-2.0, 2.0), Any, "sent to the model");
    TopK: row("topK", Count, Any, "sent to the model");
    MinP: row("minP", Number(0.0, 1.0), Any, "sent to the model");
    RepetitionPenalty: row("repetitionPenalty", Number(0.0, 2.0), Any, "sent to the model");
    Stop: row("stop", Texts, Any, "text at which an answer ends, or a JSON list of such");
    Verbosity: row("verbosity", Choice(&["low", "medium", "high"]), Any, "how much the model writes");
    ReasoningEffort: row("reasoningEffort", Choice(EFFORTS), Any, "how long the model thinks");
    Search: row("search", Choice(&["on", "off"]), SameOrOff, "on offers the provider's web search").implied("off");
    ContextWindow: row("contextWindow", Count, Any, "the tokens to work in");
    MaxSteps: row("maxSteps", Count, AtMost, "the most requests in the session's life").lasts();
    MaxCost: row("maxCost", Dollars, AtMost, "the most dollars in the session's life").lasts();
    Verify: row("verify", Choice(&["on", "off"]), Any, "off drops the reminder to check changed code").implied("on");
    Until: row("until", Text, Any, "a command that must pass before a turn ends");
    Checkpoints: row("checkpoints", Choice(&["on", "off"]), Same, "off gives up diff and undo").implied("on");
    Workspace: row("workspace", Choice(&["shared", "own"]), Any, "own works in a private copy of the project").lasts().implied("shared");
}

pub fn is_name(value: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || "-_.@ ".contains(c);
    value.len() < 200 && value.chars().all(in_name) && !value.starts_with('.')
}

/// Returns the texts that `value` stands for. One that starts as a list of strings does must be one, with none empty.
pub(crate) fn texts(value: &str) -> Option<Vec<String>> {
    let is_list =
        value.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['"', '\'', '“', ']']));
    if !is_list {
        return Some(vec![value.to_owned()]);
    }
    serde_json::from_str::<Vec<String>>(&text::strict_json(value))
        .ok()
        .filter(|texts| texts.iter().all(|text| !text.is_empty()))
}

/// Returns the digits of a whole number that is written as `4,096`, `200_000`, `128k`, `1M` or `10.0`.
fn digits(value: &str) -> Option<String> {
    let zeros = |(suffix, zeros)| Some((value.strip_suffix::<&str>(suffix)?, zeros));
    let suffixes = [("k", "000"), ("K", "000"), ("M", "000000"), (".0", "")];
    let (number, zeros) = suffixes.into_iter().find_map(zeros).unwrap_or((value, ""));
    let mut groups = number.split([',', '_']);
    // `1,5` is not fifteen, and `0,500` is not five hundred.
    let is_whole =
        groups.next()?.parse::<u32>().is_ok_and(|first| first > 0) && groups.all(|group| group.len() == 3);
    is_whole.then(|| number.replace([',', '_'], "") + zeros)
}

impl Key {
    /// Takes the name in any letter case, and with any hyphens or underscores.
    pub fn named(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|key| text::is_same_name(key.name(), name)).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|key| key.name()).collect();
            format!("unknown key {:?}; the keys are {}", text::abridged(name, 80), known.join(" "))
        })
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn help(self) -> &'static str {
        self.row().help
    }

    pub fn child_rule(self) -> ChildRule {
        self.row().child
    }

    /// Whether an agent file's value outlasts a switch of agent, so that a switch lifts no limit unasked.
    pub fn lasts(self) -> bool {
        self.row().lasts
    }

    /// Whether `ctl` sets it too, and even during a turn.
    pub fn is_live(self) -> bool {
        self.row().is_live
    }

    /// The value that means the same as none.
    pub(crate) fn implied(self) -> &'static str {
        self.row().implied
    }

    /// The words that it takes, if it takes no others.
    pub fn choices(self) -> &'static [&'static str] {
        if let Kind::Choice(words) = self.row().kind { words } else { &[] }
    }

    /// Whether its value stays text. Such a value may also come from a server or the environment.
    pub(crate) fn is_text(self) -> bool {
        matches!(self.row().kind, Kind::Text | Kind::Name | Kind::Word)
    }

    /// `value` in the form that is kept. An empty one is always fit.
    pub fn parse(self, value: &str) -> Result<String, String> {
        let kind = self.row().kind;
        // Rules for children and projects know this profile by its name, so it has one spelling.
        let is_readonly = self == Self::Sandbox && is_name(value) && text::is_same_name(value, READONLY);
        let kept = if is_readonly { READONLY.to_owned() } else { kind.normal(value) };
        if value.is_empty() || kind.takes(&kept) {
            return Ok(kept);
        }
        Err(format!("{self} must be {kind}, not {:?}", text::abridged(value, 80)))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Kind {
    fn normal(&self, value: &str) -> String {
        match self {
            Self::Choice(["on", "off"]) => match text::switch(value) {
                Some(is_on) => if is_on { "on" } else { "off" }.to_owned(),
                None => value.to_owned(),
            },
            Self::Word | Self::Choice(_) => value.to_lowercase(),
            Self::Count => digits(value).unwrap_or_else(|| value.to_owned()),
            Self::Dollars => value.trim_start_matches('$').to_owned(),
            Self::Text | Self::Texts | Self::Name | Self::Number(..) => value.to_owned(),
        }
    }

    fn takes(&self, value: &str) -> bool {
        let number = || value.parse::<f64>().ok().filter(|number| number.is_finite());
        match self {
            Self::Text => {
                value.len() <= MAX_VALUE && text::plain(value) == value && !value.contains(['\n', '\t'])
            }
            Self::Texts => Self::Text.takes(value) && texts(value).is_some(),
            Self::Name | Self::Word => is_name(value),
            Self::Count => value.parse::<u32>().is_ok_and(|count| count > 0),
            Self::Number(least, most) => number().is_some_and(|number| (*least..=*most).contains(&number)),
            Self::Dollars => number().is_some_and(|dollars| dollars >= 0.0),
            Self::Choice(words) => words.contains(&value),
        }
    }
}

/// What a value must be.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text => write!(f, "one line of at most {MAX_VALUE} bytes, with no control character"),
            Self::Texts => f.write_str(r#"one line of text, or a JSON list such as ["END", "\n\n"]"#),
            Self::Name | Self::Word => f.write_str("a name, not a path"),
            Self::Count => f.write_str("a whole number above 0"),
            Self::Number(least, most) => write!(f, "a number from {least} to {most}"),
            Self::Dollars => f.write_str("an amount in dollars"),
            Self::Choice(words) => write!(f, "one of {}", words.join(" ")),
        }
    }
}
