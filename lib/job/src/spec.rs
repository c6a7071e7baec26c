//! What a client tells execfs of a sandbox and of a command, and what it is told of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::ask::Change;
use crate::control::Window;
use config::{Copied, Place};
use rights::Grant;
use serde::{Deserialize, Serialize};

/// The query of `resolve`, which turns a path into a [`Place`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Resolve {
    /// Absolute, or starting with `~`. Empty asks for the owner's own directory, which is made if need be.
    pub cwd: String,
    /// As in [`SandboxSpec`].
    pub owner: String,
    /// For a path that an agent chose: a cwd outside this place is refused, and no other git directories count.
    pub within: Option<Place>,
    /// As in [`SandboxSpec`]. A path that leads into the original then means the same path in the copy.
    pub workspace: Option<[PathBuf; 2]>,
}

/// The query of `clone`: where commands run, and with what rights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxSpec {
    /// Letters, digits and `-`. An owner's commands share an enclosure and a private `TMPDIR`.
    pub owner: String,
    pub place: Place,
    /// The name of a sandbox profile. Empty means the user's default one.
    pub profile: String,
    /// These are added to the profile.
    #[serde(default)]
    pub grants: Vec<Grant>,
    /// The variables among which the profile and the grants choose.
    #[serde(default)]
    pub variables: Variables,
    /// These are set over the variables that the profile passes on.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// A directory that commands may write although it is protected. It is a session's view in the mount.
    #[serde(default)]
    pub view: Option<PathBuf>,
    /// The directories that people gave as the cwd, from which an agent may have moved.
    #[serde(default)]
    pub given: Vec<PathBuf>,
    /// Commands cannot change these, whatever the profile says.
    #[serde(default)]
    pub frozen: Vec<PathBuf>,
    /// If `place` is in a workspace: its top, and that of the project which it is a copy of.
    #[serde(default)]
    pub workspace: Option<[PathBuf; 2]>,
    /// The project whose store holds the checkpoints, if that is not the root of `place`.
    #[serde(default)]
    pub project: Option<PathBuf>,
    /// A further directory that projectfs may write, to make or remove a workspace there.
    #[serde(default)]
    pub holder: Option<PathBuf>,
}

/// Where the user's variables come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variables {
    /// They are those that execfs started with, and these.
    Added(BTreeMap<String, String>),
    /// They are those of the program that started the session.
    Own(BTreeMap<String, String>),
    /// The session had its own, of which only the names are left.
    Lost(BTreeSet<String>),
}

impl Default for Variables {
    fn default() -> Self {
        Self::Added(BTreeMap::new())
    }
}

impl SandboxSpec {
    /// Returns the spec of a sandbox that has just what `profile` gives.
    pub fn new(owner: &str, place: Place, profile: &str) -> Self {
        Self {
            owner: owner.into(),
            place,
            profile: profile.into(),
            grants: Vec::new(),
            variables: Variables::default(),
            env: BTreeMap::new(),
            view: None,
            given: Vec::new(),
            frozen: Vec::new(),
            workspace: None,
            project: None,
            holder: None,
        }
    }

    /// Returns the workspace, if `place` lies in it. A sandbox for merging into the original has none.
    pub fn copied(&self) -> Option<Copied> {
        self.workspace.clone().map(Copied::from).filter(|copied| self.place.cwd.starts_with(&copied.copy))
    }
}

/// The first line written to `run`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// The text of a script. Without a `#!` line it is for `sh`.
    pub script: String,
    pub args: Vec<String>,
    pub stdin: String,
    /// These are set over the sandbox's variables.
    pub env: BTreeMap<String, String>,
    /// Keep stdin open after `stdin`, and feed it whatever is written to `run` later.
    pub interactive: bool,
    /// Give it a controlling terminal of this size, in place of `stdin` and the pipes.
    pub terminal: Option<Window>,
    /// Its client settles each `ask` frame with a [`Ruling`].
    pub answers: bool,
    /// Grant the user's directory of hooks too.
    pub hooks: bool,
    /// Leave out of `PATH` whatever a command could have written.
    pub is_guard: bool,
    /// How recent the sandbox's grants are, as in [`Rules`].
    pub edition: i64,
}

/// An owner's grants at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub grants: Vec<Grant>,
    /// The rules with the highest edition stand, in whichever order they arrive.
    pub edition: i64,
}

/// What is written to a sandbox's `ctl`. From then on, the owner's running commands reach what this sandbox grants.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ruling {
    /// As in [`Rules`].
    pub edition: i64,
    /// A grant that requests wait for in vain, and what they are told.
    pub refused: Option<(Grant, String)>,
    /// A change that a request waits for, and the cause if it is refused.
    pub decided: Option<(Change, Option<String>)>,
}

/// The content of `outline`: what each turn must know of a sandbox. It is the same for every owner. Reading it fails if
/// the profile is unknown, malformed or not permitted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outline {
    /// What the person should be told unasked, such as that the cwd is granted only in part.
    pub notices: Vec<String>,
    /// The variables that commands should get, but for which there is no value.
    pub missing: BTreeSet<String>,
    /// The profile lets commands change the cwd.
    pub writable: bool,
    /// As in [`Place`].
    pub is_narrow: bool,
    /// Commands work in a workspace, and see it at the project's path.
    pub is_at_project: bool,
    /// None if commands are not confined.
    pub extent: Option<Extent>,
}

/// How far the effects of confined commands go.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    pub has_network: bool,
    pub has_loopback: bool,
    /// Their `TMPDIR` is `/tmp`.
    pub has_own_tmp: bool,
    /// Where their changes are the user's too. Paths in a workspace are its real ones.
    pub writable: Vec<PathBuf>,
}

/// The content of `survey`: all that one owner's commands may do. It costs more than the outline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    pub outline: Outline,
    /// For people: what commands may touch, and which protections the kernel enforces.
    pub description: String,
    /// The whole environment of a command.
    pub env: BTreeMap<String, String>,
    /// None if commands are not confined.
    pub reach: Option<Reach>,
}

/// What confined commands can get at, with the paths that they see. Those in a workspace are its real ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    /// They have namespaces of their own.
    pub is_full: bool,
    pub readable: Vec<PathBuf>,
    /// Where their changes stay their own.
    pub private: Vec<PathBuf>,
    /// Those of these in which they find the user's files too.
    pub caches: Vec<PathBuf>,
    /// What is read-only inside the writable.
    pub pinned: Vec<PathBuf>,
    /// Globs of the whole paths that are hidden.
    pub hidden: Vec<String>,
}
