//! What `ollie-tool checkpoint` reads and prints, as JSON. An order is about the job's cwd and its owner.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::parts::Parts;
use crate::record::Side;

/// What a workspace is called until it is whole.
pub const COPYING: &str = ".ollie-copying";
/// The archives of projectfs's `changed` and `rest` on another machine have these names while they wait beside a workspace.
pub const CHANGED: &str = ".ollie-changed.tar";
pub const REST: &str = ".ollie-rest.tar";

/// Tells whether `name` is that of one of those archives, or of a draft of one.
pub fn is_waiting_work(name: &str) -> bool {
    name.contains(CHANGED) || name.contains(REST)
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Commands of the turn `number` are about to run. One may write `path`, as a tool in `cwd` names it.
    Begin {
        number: u64,
        is_first: bool,
        cwd: PathBuf,
        path: Option<PathBuf>,
        doing: Doing,
    },
    /// They have ended. If that was a while ago, `until` says when, in nanoseconds.
    End {
        number: u64,
        until: Option<i64>,
    },
    /// The turn is over, and `command` goes on. The record takes in what has changed so far, and stays open beside those
    /// of later turns until its `End`.
    Linger {
        number: u64,
        command: String,
    },
    Diff {
        number: u64,
    },
    /// The diff of all that the owner has done, or of its workspace.
    Changes {
        is_workspace: bool,
    },
    /// The owner's work starts here. In a workspace it otherwise starts at the copy.
    Mark,
    /// Reports all the work since then, whoever did it.
    Work,
    /// Fails as `Cross` would, and alters nothing in the project. With force, it keeps a copy of what is in the way.
    /// It reports `has_more` if the record has changed the paths that are named.
    Prepare(Crossing),
    /// Takes files to one side of a record. If it is cut short, the same order finishes it.
    Cross(Crossing),
    /// The same for a whole record.
    Restore {
        number: u64,
        to: Side,
    },
    /// Makes the owner's workspace at `to`. It shares the base of the owner `like`, if there is one.
    Copy {
        to: PathBuf,
        like: Option<String>,
    },
    /// Notes the cwd as what the next `Merge` brings in.
    Offer(Flow),
    /// Makes the record that brings the offer into the cwd once it is restored to its `After`. An update
    /// marks conflicts, and a merge is refused by them.
    Merge {
        number: u64,
        flow: Flow,
    },
    /// Makes the record whose `After` lacks what `shown` has changed at and below `paths`.
    Revert {
        number: u64,
        shown: Shown,
        paths: Vec<PathBuf>,
    },
    /// Reports what would be lost with the workspace, but for what a build makes again. The text is empty if nothing would.
    Unmerged,
    /// Writes into the workspace the work from another machine that waits beside it. The same order finishes it.
    Receive,
    /// Removes the workspace, and is refused if that has unmerged work.
    Retire,
    /// Takes these records over from the owner's store in format 1, each with whether it is undone.
    Convert {
        numbers: Vec<(u64, bool)>,
    },
}

/// The change that a diff shows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    /// That of the record with this number.
    Turn(u64),
    /// All that the owner has done.
    Session,
    /// All that a merge would bring.
    Workspace,
}

/// What tells a call's changes from those of other sessions.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Doing {
    /// The text of the call, unless it can change nothing but its path.
    pub command: Option<String>,
    /// The sessions that the owner works for.
    pub elders: Vec<String>,
}

/// An undo, a redo or a merge, of all of a record or a part of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crossing {
    pub number: u64,
    pub to: Side,
    /// The paths that are taken back so far, and those that will be afterwards. It restores the difference.
    pub undone: [Parts; 2],
    /// The paths that a person has asked for, if not all.
    pub named: Vec<PathBuf>,
    pub is_forced: bool,
    /// A person's edits may be among the record's changes, so each file that is replaced is copied first.
    #[serde(default)]
    pub keeps_copies: bool,
    /// The sessions that the owner works for.
    pub elders: Vec<String>,
}

impl Crossing {
    pub fn whole(number: u64, to: Side) -> Self {
        let mut undone = [Parts::default(), Parts::all()];
        undone.rotate_left(usize::from(to == Side::After));
        Self {
            number,
            to,
            undone,
            named: Vec::new(),
            is_forced: false,
            keeps_copies: false,
            elders: Vec::new(),
        }
    }
}

/// What goes between a workspace and its project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    /// The user's commits and files go to the workspace.
    Update,
    /// The commits, branches, tags and files of the session with this name go to the project.
    Merge(String),
    /// Only its files do.
    Squash,
    /// Only the files at and below these paths do.
    Part(Vec<PathBuf>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Of the record that `Merge` has made, or has found unfinished.
    pub number: u64,
    /// How many files have changed.
    pub paths: u64,
    /// Something else has: a repository, or an ignored directory.
    pub has_more: bool,
    /// A diff, or the sentences on what a checkpoint or a restore leaves out.
    pub text: String,
    /// For the person.
    pub notes: Vec<String>,
    pub work: Work,
    /// `Prepare` has done nothing, as these paths must go with those that are named. They are the rest of a database.
    pub companions: Vec<PathBuf>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub patch: String,
    /// There is work that no patch can hold, for an archive. This changes whenever that does.
    pub rest: Option<String>,
    /// Each names paths of one kind, which are in neither.
    pub lacks: Vec<String>,
    /// They lack more than deletions and modes.
    pub is_incomplete: bool,
}
