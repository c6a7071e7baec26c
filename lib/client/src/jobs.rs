//! The commands and subagents that a session has in the background.

use anyhow::Result;
use ninep::{Files, NodeRef};
use session::{Row, Status};

use crate::session::Session;

const RUNNING: &str = "running";

pub enum Job {
    /// A directory under `proc/`.
    Command {
        name: String,
        dir: NodeRef,
    },
    Child(Session),
}

/// A job as lists show it.
pub struct Entry {
    /// Such as `proc/1`, `brave-otter` or `brave-otter/proc/1`.
    pub name: String,
    pub state: String,
    /// Its command, or its title.
    pub what: String,
}

impl Entry {
    pub fn is_at_work(&self) -> bool {
        self.state != Row::IDLE
    }
}

/// Splits `3`, `%3`, `proc/3` or `CHILD/proc/3` into the child, which may be empty, and the number.
pub fn numbered(word: &str) -> Option<(&str, u32)> {
    let word = word.trim_end_matches([',', '/']).trim_start_matches(['%', '#']);
    let (child, number) = word.rsplit_once("proc/").unwrap_or(("", word));
    Some((child.trim_end_matches('/'), number.parse().ok()?))
}

/// Returns the number and the command of each job that runs, from a session's file `jobs`.
pub fn running_in(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    listing.lines().filter_map(|line| line.strip_prefix("proc/")?.split_once("\trunning\t"))
}

fn commands(listing: &str, owner: &str) -> Vec<Entry> {
    let entry = |(number, command): (&str, &str)| Entry {
        name: format!("{owner}proc/{number}"),
        state: RUNNING.into(),
        what: command.into(),
    };
    running_in(listing).map(entry).collect()
}

/// Returns the subagents in a session's file `jobs`, each with its status.
async fn children(root: &NodeRef, listing: &str) -> Vec<(Session, Status)> {
    let mut children = Vec::new();
    for (id, _) in listing.lines().filter_map(|line| line.split_once('\t')) {
        // One that has ended since the listing is no longer a child.
        if !id.starts_with("proc/")
            && let Ok(child) = Session::open(root.clone(), id).await
            && let Ok(status) = child.status().await
        {
            children.push((child, status));
        }
    }
    children
}

/// Returns the running commands of `session`, and then each subagent at any depth with its own.
pub async fn all(root: &NodeRef, session: &Session) -> Result<Vec<Entry>> {
    let listing = session.dir.read("jobs").await?;
    let mut entries = commands(&listing, "");
    for (child, Status { listing, jobs, .. }) in children(root, &listing).await {
        let owner = format!("{}/", listing.name);
        entries.push(Entry { name: listing.name, state: listing.state, what: listing.title });
        if jobs > 0 {
            entries.extend(commands(&child.dir.read("jobs").await?, &owner));
        }
    }
    Ok(entries)
}

/// Describes each command of `session` and of its descendants that still runs, such as `proc/1 (npm run dev)`.
pub async fn running(root: &NodeRef, session: &Session) -> Result<Vec<String>> {
    let commands = all(root, session).await?.into_iter().filter(|entry| entry.state == RUNNING);
    Ok(commands.map(|entry| format!("{} ({})", entry.name, text::abridged(&entry.what, 200))).collect())
}

impl Job {
    /// Returns the job of `session` that `word` names, if there is one. A command may have ended.
    pub async fn find(root: &NodeRef, session: &Session, word: &str) -> Result<Option<Self>> {
        let child = async |name: &str| {
            let mut children = children(root, &session.dir.read("jobs").await?).await.into_iter();
            let found = children.find(|(_, status)| status.listing.name == name || status.listing.id == name);
            anyhow::Ok(found.map(|(child, _)| child))
        };
        let (owner, name, number) = match numbered(word) {
            None => return Ok(child(word).await?.map(Self::Child)),
            Some(("", number)) => (Some(session.clone()), String::new(), number),
            Some((owner, number)) => (child(owner).await?, format!("{owner}/"), number),
        };
        let Some(owner) = owner else { return Ok(None) };
        match owner.dir.at(&format!("proc/{number}")).await {
            Err(error) if error.errno == libc::ENOENT => Ok(None),
            dir => Ok(Some(Self::Command { name: format!("{name}proc/{number}"), dir: dir? })),
        }
    }
}

#[test]
fn a_job_is_named_as_the_list_or_a_shell_names_it() {
    for word in ["3", "%3", "#3", "proc/3", "proc/3/", "/proc/3"] {
        assert_eq!(numbered(word), Some(("", 3)), "{word}");
    }
    assert_eq!(numbered("brave-otter/proc/12"), Some(("brave-otter", 12)));
    assert_eq!(["brave-otter", "proc/", "-3", "20270102-094000-257034"].map(numbered), [None; 4]);
}
