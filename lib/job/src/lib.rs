//! The formats of execfs's files, and a client for them. Knows nothing of tools, sessions or models.

pub mod ask;
mod client;
pub mod elevation;
mod frame;
pub mod handover;
pub mod mcp;
mod orders;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use client::{Execfs, Running, Stdin};
pub use config::Place;
pub use frame::{Frame, Output};
pub use rights::{Closed, Grant, Host};

/// The most bytes in a [`Job`]'s line.
pub const MAX_JOB: usize = 64 << 20;
/// The most bytes that `read` gives.
pub const MAX_EXCERPT: usize = 32 << 10;

pub const MAX_OWNER: usize = 128;

/// Whether `name` may be a [`Site`]'s owner.
pub fn is_owner(name: &str) -> bool {
    (1..=MAX_OWNER).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// The query of `resolve`: turn a path into a [`Place`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Resolve {
    /// Absolute, or starting with `~`. Empty asks for the owner's own directory, made if need be.
    pub cwd: String,
    /// As in [`Site`].
    pub owner: String,
    /// Refuse a cwd outside this place, and take its git directories instead of looking for them.
    /// For a path that an agent chose.
    pub within: Option<Place>,
}

/// Where a command runs, and with what rights. The query of `survey`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// Letters, digits and `-`. An owner's commands share one private `TMPDIR`.
    pub owner: String,
    pub place: Place,
    /// The name of a sandbox profile.
    pub profile: String,
    /// Granted for reading and writing besides, even inside a protected directory.
    pub grants: Vec<PathBuf>,
    /// Grant the project's store of checkpoints too, and name it in `OLLIE_CHECKPOINTS`.
    pub checkpoints: bool,
    /// That project, if it is not the root of `place`.
    pub project: Option<PathBuf>,
    /// If the owner has a workspace: its top, and that of the project which it is a copy of.
    pub workspace: Option<[PathBuf; 2]>,
    /// Set over the variables that execfs passes on.
    pub env: BTreeMap<String, String>,
    /// Added to the profile.
    pub rules: Rules,
    /// The directories that people gave as the cwd, from which an agent may have moved.
    pub given: Vec<PathBuf>,
    /// Grant the user's directory of hooks too.
    pub hooks: bool,
    /// Leave out of `PATH` whatever a command could have written.
    pub is_guard: bool,
}

impl Site {
    /// What a path in the workspace is a copy of. Any other stays as it is.
    pub fn in_original(&self, path: &Path) -> PathBuf {
        self.workspace.as_ref().map_or(path.into(), |[copy, original]| moved(path, copy, original))
    }

    pub fn in_workspace(&self, path: &Path) -> PathBuf {
        self.workspace.as_ref().map_or(path.into(), |[copy, original]| moved(path, original, copy))
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or(path.into(), |below| to.iter().chain(below).collect())
}

/// An owner's grants at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub grants: Vec<Grant>,
    /// Those with a higher one stand, in whichever order they arrive.
    pub edition: i64,
}

/// The query of `rule`: what an owner's running commands may reach from now on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ruling {
    pub owner: String,
    pub rules: Rules,
    /// A host that connections wait for in vain, and what they are told.
    pub refused: Option<(Grant, String)>,
}

/// The query of `vet`, which is answered with the grant as it should be kept, or with why it cannot be had.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vet {
    pub site: Site,
    pub grant: Grant,
}

/// The answer of `steering`: the files of a project that decide what git runs, each with a digest.
pub type Steering = BTreeMap<PathBuf, String>;

/// The answer of `survey`, which fails if the profile is unknown, malformed or not permitted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    /// For people: what commands may touch, and which protections the kernel enforces.
    pub description: String,
    /// What the person should be told unasked, such as that the cwd is granted only in part.
    pub notices: Vec<String>,
    /// The whole environment of a command.
    pub env: BTreeMap<String, String>,
    /// The profile lets commands change the cwd.
    pub writable: bool,
    /// As in [`Place`].
    pub is_narrow: bool,
    /// None if commands are not confined.
    pub reach: Option<Reach>,
}

/// What confined commands can get at, with the paths that they see.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    /// They have namespaces of their own.
    pub is_full: bool,
    pub has_network: bool,
    pub has_loopback: bool,
    pub tmpdir: PathBuf,
    pub readable: Vec<PathBuf>,
    /// Where their changes are the user's too.
    pub writable: Vec<PathBuf>,
    /// Where their changes stay their own.
    pub private: Vec<PathBuf>,
    /// What is read-only inside the writable.
    pub pinned: Vec<PathBuf>,
    /// The hosts and ports, and what is hidden, with those of the profile.
    pub extras: Vec<Grant>,
    /// As the `patterns` of [`Closed`].
    pub hidden: Vec<String>,
}

/// The query of `read`, which is answered with a JSON string.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Excerpt {
    pub site: Site,
    /// A file in the cwd.
    pub name: String,
}

/// The query of `gather`, which is answered with each path that is there, in the order asked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gather {
    pub site: Site,
    /// A path, and a pattern below it, which may be empty. Each part of a pattern is a name, `*`, or `**`.
    pub wanted: Vec<(PathBuf, String)>,
    /// The most bytes of one file. A longer one comes without its content.
    pub limit: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub path: PathBuf,
    pub content: Content,
    pub size: u64,
    pub is_executable: bool,
    /// Where links lead it.
    pub real: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Dir,
    Text(String),
    /// It is not UTF-8.
    Bytes(Vec<u8>),
    TooLong,
    /// Why a command could not read it.
    Refused(String),
}

/// The first line written to `run`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub site: Site,
    /// The text of a script. Without a `#!` line it is for `sh`.
    pub script: String,
    /// Run `ollie-tool` in place of a script, which saves starting a shell and a launcher.
    pub tool: bool,
    pub args: Vec<String>,
    pub stdin: String,
    /// Keep stdin open after `stdin`, and feed it whatever is written to `run` later.
    pub interactive: bool,
    /// Its client settles each `ask` frame with a [`Ruling`].
    pub answers: bool,
}
