//! The projectfs processes. Each is started when it is first asked something, and ended once it is idle.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use enclosure::in_memory;
use job::projectfs::{Launch, NAME};
use memo::Stamp;
use ninep::{Kept, Link, Result, Transport};
use parking_lot::Mutex;
use service::Recent;
use tokio::process::{Child, Command};

/// Each may hold one of the user's inotify instances, of which there are usually 128.
const MAX_IDLE: usize = 16;
/// A new process must walk the project again, so one outlasts a person's pause between prompts.
const IDLE: Duration = Duration::from_secs(600);
/// Once its last owner is gone, a process waits this long for a script's next session.
const LINGER: Duration = Duration::from_secs(5);

pub struct Projects(Recent<Process>);

/// Says which projectfs a sandbox needs.
pub struct Wanted {
    /// Its [`Launch`], as JSON.
    launch: String,
    env: BTreeMap<String, String>,
    root: PathBuf,
    store: PathBuf,
    /// The identities of what its cage grants. Landlock knows a file by its inode, so these must be the same too.
    granted: Vec<Option<Stamp>>,
}

/// Dropping this kills the process.
pub struct Process {
    pub files: Kept,
    wanted: Arc<Wanted>,
    stamps: Stamps,
    /// Those who have used it, and are not forgotten.
    owners: Mutex<BTreeSet<String>>,
    last_use: Mutex<Instant>,
    child: Arc<Mutex<Option<Child>>>,
}

/// The identities of the project and of its store, which come and go more often than other grants.
pub type Stamps = [Option<Stamp>; 2];

impl Wanted {
    /// This blocks.
    pub fn new(launch: Launch) -> Result<Self> {
        let paths =
            launch.cage.iter().flat_map(|(_, grants)| grants).filter(|(_, path)| *path != launch.store);
        let granted = paths.map(|(_, path)| Stamp::of_identity(path)).collect();
        Ok(Self {
            launch: job::json::line(&launch)?,
            root: launch.place.root().into(),
            store: launch.store,
            env: launch.env,
            granted,
        })
    }

    /// A project gets a store only once it has a checkpoint to keep. This blocks.
    pub fn stamps(&self, needs_store: bool) -> io::Result<Stamps> {
        if needs_store {
            settings::make_private_dir(&self.store)?;
        }
        Ok([&self.root, &self.store].map(|dir| Stamp::of_identity(dir)))
    }
}

impl Default for Projects {
    fn default() -> Self {
        Self(Recent::new(MAX_IDLE, IDLE))
    }
}

impl Projects {
    pub fn get(&self, owner: &str, wanted: &Arc<Wanted>, stamps: Stamps) -> Arc<Process> {
        let is_same = |process: &Process| process.wanted.launch == wanted.launch;
        self.0.forget(|process| {
            is_same(process) && (process.stamps != stamps || process.wanted.granted != wanted.granted)
        });
        let process = self.0.get(is_same, || Process::new(wanted.clone(), stamps));
        process.owners.lock().insert(owner.into());
        *process.last_use.lock() = Instant::now();
        process
    }

    /// Retires those that only `owner` has used, unless another owner comes soon.
    pub fn forget(self: &Arc<Self>, owner: &str) {
        let was_last = |process: &Arc<Process>| {
            let mut owners = process.owners.lock();
            owners.remove(owner) && owners.is_empty()
        };
        if self.0.values().into_iter().filter(was_last).count() > 0 {
            let projects = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LINGER).await;
                projects.0.forget(|process| {
                    process.owners.lock().is_empty() && process.last_use.lock().elapsed() >= LINGER
                });
            });
        }
    }

    /// Has `process` end as soon as it has answered those who still wait for it.
    pub fn retire(&self, process: &Process) {
        self.0.forget(|other| std::ptr::eq(other, process));
    }

    /// Retires those whose project lies in `dir`.
    pub fn retire_within(&self, dir: &Path) {
        self.0.forget(|process| process.wanted.root.starts_with(dir));
    }
}

impl Process {
    /// The link starts the process, and starts another if it dies.
    pub fn new(wanted: Arc<Wanted>, stamps: Stamps) -> Self {
        let child = Arc::new(Mutex::new(None));
        let (what, started) = (wanted.clone(), child.clone());
        let link = Link::new(NAME, move || {
            let (what, started) = (what.clone(), started.clone());
            async move {
                let (process, transport) = tokio::task::spawn_blocking(move || start(&what)).await??;
                *started.lock() = Some(process);
                Ok(transport)
            }
        });
        Self {
            files: Kept::new(link.attach("execfs", "")),
            wanted,
            stamps,
            owners: Mutex::default(),
            last_use: Mutex::new(Instant::now()),
            child,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.lock().take();
    }
}

fn start(Wanted { launch, env, .. }: &Wanted) -> io::Result<(Child, Transport)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::from(program::command(NAME));
    command.env_clear().envs(env).stdin(in_memory(launch)?).stdout(OwnedFd::from(theirs)).kill_on_drop(true);
    Ok((command.spawn()?, ninep::transport(ours)?))
}
