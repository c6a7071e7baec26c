//! What is said in elevated's `ask.new`: a query in JSON, then a line of JSON as the question goes on.
//! Once an approved grant is recorded, and before it closes `ask.new`, the asker writes `kept ID` to `ask/ctl`.

use serde::{Deserialize, Serialize};

use rights::Grant;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    pub session: String,
    pub cwd: String,
    /// With none, it asks nothing, and follows the next elevation in that session's name.
    pub grant: Option<Grant>,
    pub reason: String,
    /// A front end shows that session's questions.
    pub is_attended: bool,
}

/// The first line. Its fields are as in `ask/pending`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    pub id: String,
    pub cwd: String,
    pub question: String,
    pub reason: String,
}

/// The second and last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    /// For this project, from now on.
    Always,
    /// With the reason, which may be empty.
    Denied(String),
    Expired,
    Withdrawn,
    /// Nobody is there to ask.
    Unattended,
}
