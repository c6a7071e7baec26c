//! A question that is put to a person, and how it ends.

use serde::{Deserialize, Serialize};

/// As `ask/pending` has it, so every field is fit to show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub id: String,
    pub session: String,
    /// That session's short name, if its id is not what people call it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub cwd: String,
    /// A grant, a change, `elevate COMMAND`, `call TOOL ARGUMENTS`, or `question TEXT`.
    pub question: String,
    pub reason: String,
    /// Only a change has this. It holds the grants that the answer `always` keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keeps: Option<Vec<rights::Grant>>,
    /// Only an inquiry has this. That is a question of the model's own, whose answer gives no right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choices: Option<Vec<String>>,
    /// What a call would do to files.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

impl Question {
    /// Returns what to call the session that asks.
    pub fn asker(&self) -> &str {
        if self.name.is_empty() { &self.session } else { &self.name }
    }

    /// The tool and its arguments, if it is a call that a rule or a hook wants approved.
    pub fn call(&self) -> Option<&str> {
        self.question.strip_prefix("call ")
    }

    /// The command, if it is an elevation.
    pub fn command(&self) -> Option<&str> {
        self.question.strip_prefix("elevate ")
    }

    /// Its text and its choices, if it is an inquiry.
    pub fn inquiry(&self) -> Option<(&str, &[String])> {
        self.question.strip_prefix("question ").zip(self.choices.as_deref())
    }

    /// Returns the reason, if there is one, after words that say whether it is ollie's warning or the model's claim.
    pub fn remark(&self) -> Option<String> {
        let is_warning = self.command().is_some()
            || self.question.parse::<rights::Grant>().is_ok_and(|grant| grant.warning().is_some());
        let start = if is_warning { "Take care" } else { "It says" };
        (!self.reason.is_empty()).then(|| format!("{start}: {}", self.reason))
    }

    /// Whether `always` is an answer to it.
    pub fn has_always(&self) -> bool {
        self.command().is_none()
            && self.call().is_none()
            && self.choices.is_none()
            && self.keeps.as_ref().is_none_or(|grants| !grants.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approved,
    Always,
    Denied,
    /// An inquiry has its reply.
    Replied,
    Expired,
    Withdrawn,
    /// Nobody was there to ask.
    Unattended,
}

impl Answer {
    pub fn words(self) -> &'static str {
        match self {
            Self::Approved => "granted",
            Self::Always => "granted, and remembered for this project",
            Self::Denied => "the user said no",
            Self::Replied => "the user answered",
            Self::Expired => "nobody answered in time",
            Self::Withdrawn => "the question was withdrawn",
            Self::Unattended => "not granted, and nobody is there to ask",
        }
    }

    /// Returns what became of an inquiry, with the reply or the reason.
    pub fn words_for_inquiry(self, said: &str) -> String {
        let words = match self {
            Self::Denied => "the user declined to answer",
            Self::Unattended => "nobody is there to answer",
            _ => self.words(),
        };
        if said.is_empty() { words.into() } else { format!("{words}: {said}") }
    }
}
