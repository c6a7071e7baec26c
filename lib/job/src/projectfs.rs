//! How execfs starts projectfs, and the names and formats of projectfs's files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ::sandbox::{Kernel, Rule};
use config::Place;
use rights::Closed;
use serde::{Deserialize, Serialize};

pub const NAME: &str = "projectfs";

/// Reading it gives the project's own files, as a `project::Project`.
pub const AUTHORED: &str = "authored";
/// Reading it gives [`Controls`].
pub const CONTROLS: &str = "controls";
/// Reading it gives what commands cannot see or change in the project, as a [`Closed`].
pub const CLOSED: &str = "closed";
/// Reading it gives [`Masks`].
pub const MASKS: &str = "masks";
/// Reading it gives the paths that those mask, without git's copies.
pub const MASKED: &str = "masked";
/// It takes a [`Look`], and gives the git branch, the instructions of the directories, and perhaps an overview.
pub const LOOK: &str = "look";
/// It takes a [`Gather`], and gives the files that match.
pub const GATHER: &str = "gather";
/// It takes an owner and an order about that owner's checkpoints, and gives a report.
pub const CHECKPOINT: &str = "checkpoint";
/// It takes an owner, and gives a tar archive of the work that no patch can hold.
pub const REST: &str = "rest";
/// It takes an owner, and gives a tar archive of the rest of the work, for the workspace that the project was sent from.
pub const CHANGED: &str = "changed";
/// It takes a `checkpoint::Sending`, and gives a tar archive of the project as it goes to another machine.
pub const ARCHIVE: &str = "archive";

/// What projectfs reads on its standard input. Sandboxes that come to the same one share a process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    /// What it confines itself with. There is none under the profile `none`, or on a kernel without Landlock.
    pub cage: Option<(Kernel, Vec<Rule>)>,
    /// What commands may read, which is less than the cage allows.
    pub readable: Vec<PathBuf>,
    pub place: Place,
    pub workspace: Option<[PathBuf; 2]>,
    /// What the profile closes, and the patterns of `hide`.
    pub closed: Closed,
    /// The trees in which the patterns are looked for.
    pub roots: Vec<PathBuf>,
    /// Why this sandbox cannot enforce `hide`.
    pub cannot_hide: Option<String>,
    /// The patterns that must be enforced. For the others, commands may read what cannot be hidden.
    pub strictly_hidden: Vec<String>,
    /// A person has accepted that `hide` may not be enforced.
    pub accepts_weak_hide: bool,
    /// The directories of hooks that git's configs name.
    pub hook_dirs: Vec<PathBuf>,
    /// How a workspace is to be made, if this one is started to make one.
    pub copying: Option<store::overlays::Copying>,
    /// The project's store of checkpoints.
    pub store: PathBuf,
    /// The directory in which git works, and which keeps what `hide` has learnt of repositories.
    pub scratch: PathBuf,
    pub home: PathBuf,
    /// Its whole environment.
    pub env: BTreeMap<String, String>,
}

/// The files of a project that decide what git runs, each with a digest.
pub type Controls = BTreeMap<PathBuf, String>;

/// The mounts that enforce `hide` on the next command.
#[derive(Default, Serialize, Deserialize)]
pub struct Masks {
    /// The hidden files and directories, and git's loose copies of them.
    pub masked: Vec<PathBuf>,
    /// Each of git's packs that holds a copy, with the file that is to stand in for it.
    pub covered: Vec<(PathBuf, PathBuf)>,
}

#[derive(Serialize, Deserialize)]
pub struct Look {
    /// The top of the repository whose branch is wanted.
    pub top: PathBuf,
    pub dirs: Vec<PathBuf>,
    /// A few lines on the project's top and toolchains are wanted too.
    #[serde(default)]
    pub wants_overview: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Gather {
    pub path: PathBuf,
    /// What to match below `path`. Each part is a name, `*` or `**`.
    pub pattern: String,
    /// The most bytes of one file. A longer one comes without its content.
    pub limit: usize,
}
