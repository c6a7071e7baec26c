//! `ollie --on`: a chat or a run whose tools are on a machine that lasts only as long as it does.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use client::{Session, Wanted, listings};
use far::{Far, Launcher, Project};
use ninep::{Files, NodeRef};
use settings::Settings;

use crate::output::note;
use crate::start;

const DEADLINE: Duration = Duration::from_secs(24 * 3600);
/// How often the sessions are looked at for a turn that has ended.
const GLANCE: Duration = Duration::from_millis(500);
/// How long the last patch may take.
const PARTING: Duration = Duration::from_secs(150);

/// Runs `front_end` with what is `wanted` moved to a new machine. Its sessions end with that machine.
pub async fn run<T>(
    settings: &Settings,
    launcher: &str,
    image: Option<&str>,
    wanted: &Wanted,
    front_end: impl AsyncFnOnce(&Wanted) -> Result<T>,
) -> Result<T> {
    let launcher = Launcher::find(settings, launcher)?;
    let root = start::reach(settings)?;
    let project = Project::of(settings, wanted).await?;
    let top = project.top().to_owned();
    let far = Far::start(settings, &launcher, image, project, DEADLINE).await?;
    let dir = settings.state_dir().join("patches");
    let mut patches = Patches { root, far: &far, dir, saved: BTreeMap::new() };

    let placed = far.place(wanted);
    let ended = tokio::select! {
        ended = front_end(&placed) => ended,
        never = patches.follow() => never,
    };
    let parted = tokio::time::timeout(PARTING, patches.part()).await;
    let parted = parted.context("the last changes did not come in time").flatten();
    for patch in patches.saved.keys().map(|key| patches.path(key)).filter(|patch| patch.exists()) {
        let [top, patch] = [&top, &patch].map(|path| path.to_string_lossy());
        let [top, patch] = [shlex::try_quote(&top)?, shlex::try_quote(&patch)?];
        note(&format!("its work is in a patch. To take it: git -C {top} apply {patch}"));
    }
    far.close().await;
    parted.and(ended)
}

/// Keeps on this machine the `changes` of each session that works on the far one.
struct Patches<'a> {
    root: NodeRef,
    far: &'a Far,
    dir: PathBuf,
    /// For each session's key, how many events it had when its patch was made.
    saved: BTreeMap<String, u64>,
}

impl Patches<'_> {
    fn path(&self, key: &str) -> PathBuf {
        self.dir.join(format!("{key}.patch"))
    }

    /// A chat can make more than one. A child's work is in its parent's `changes`.
    async fn sessions(&self) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        for listing in listings::living(&self.root).await? {
            if listing.parent.is_none() && listing.dir.starts_with(&self.far.top) {
                sessions.push(Session::open(self.root.clone(), &listing.id).await?);
            }
        }
        Ok(sessions)
    }

    /// Saves after each turn. Once the machine is lost it stops each turn, which could only fail call after call.
    async fn follow<T>(&mut self) -> T {
        loop {
            tokio::time::sleep(GLANCE).await;
            let is_lost = self.far.check().await.is_err();
            // What fails is tried again, and at last by `part`, which reports it.
            for session in self.sessions().await.unwrap_or_default() {
                if is_lost {
                    session.ctl("stop").await.ok();
                } else {
                    self.save(&session).await.ok();
                }
            }
        }
    }

    async fn save(&mut self, session: &Session) -> Result<()> {
        let status = session.status().await?;
        let key = status.listing.key;
        if status.listing.state != "idle" || self.saved.get(&key) == Some(&status.events) {
            return Ok(());
        }
        let cfg = session.dir.read("cfg").await?;
        ensure!(cfg.lines().all(|line| line != "checkpoints=off"), "it has no checkpoints");
        let changes = session.dir.read("changes").await?;
        let path = self.path(&key);
        if !changes.is_empty() {
            settings::make_private_dir(&self.dir)?;
            let draft = path.with_extension("new");
            fs::write(&draft, changes)?;
            fs::rename(draft, path)?;
        } else if path.exists() {
            fs::remove_file(path)?;
        }
        self.saved.insert(key, status.events);
        Ok(())
    }

    async fn part(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for session in self.sessions().await? {
            session.ctl("stop").await?;
            // It fails if the turn did, and either way the session is then idle.
            session.dir.read("reply").await.ok();
            let saved = self.save(&session).await;
            outcome = outcome.and(saved.with_context(|| format!("cannot save the work of {}", session.id)));
            session.ctl("kill").await?;
        }
        self.far.check().await.and(outcome)
    }
}
