//! `ollie --on`: a chat or a run whose tools are on a machine that lasts only as long as it does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use client::{Session, Wanted, listings};
use far::{Far, Launcher, Project};
use futures_util::future::{join_all, try_join_all};
use ninep::{Files, Flow, NodeRef};
use settings::Settings;
use store::order::Work;
use tokio::time::timeout;

use crate::output::note;
use crate::{keep, start};

const DEADLINE: Duration = Duration::from_secs(24 * 3600);
/// How often the sessions are looked at for news. The pause after a slow save is `PAUSES` times as long as that.
const GLANCE: Duration = Duration::from_millis(500);
const PAUSES: u32 = 4;
/// How long a turn has to stop before the last save.
const STOPPING: Duration = Duration::from_secs(150);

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
    let project = Project::of(settings, wanted, Vec::new()).await?;
    let top = project.top.clone();
    let far = Far::start(settings, &launcher, image, project, DEADLINE).await?;
    let stem = format!("{}-{:04x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..));
    let dir = settings.state_dir().join("patches");
    let mut patches = Patches {
        root,
        far: &far,
        dir,
        stem,
        events: 0,
        patches: BTreeSet::new(),
        archives: BTreeMap::new(),
        lacks: Vec::new(),
    };
    far.notes.iter().for_each(|it| note(it));

    let ended = async {
        far.mark().await.context("the work could not be brought back")?;
        let placed = far.place(wanted);
        tokio::select! {
            ended = front_end(&placed) => ended,
            never = patches.follow() => never,
        }
    };
    let ended = ended.await;
    let parted = patches.part().await;
    patches.lacks.iter().for_each(|lack| note(&format!("left behind: {lack}")));
    for archive in patches.archives.keys() {
        note(&format!("its commits, and the files that no patch holds, are in {}", archive.display()));
    }
    for patch in &patches.patches {
        let [top, patch] = [&top, patch].map(|path| path.to_string_lossy());
        let [top, patch] = [shlex::try_quote(&top)?, shlex::try_quote(&patch)?];
        note(&format!("its work is in a patch. To take it: git -C {top} apply {patch}"));
    }
    far.close().await;
    parted.context("its latest work may be in no patch").and(ended)
}

/// Keeps on this machine what is done on the far one.
struct Patches<'a> {
    root: NodeRef,
    far: &'a Far,
    dir: PathBuf,
    /// How their names start.
    stem: String,
    /// How many the sessions had at the last save.
    events: u64,
    patches: BTreeSet<PathBuf>,
    /// Each with its edition.
    archives: BTreeMap<PathBuf, String>,
    lacks: Vec<String>,
}

impl Patches<'_> {
    /// A chat can make more than one. A child's work reaches its parent.
    async fn sessions(&self) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        for listing in listings::living(&self.root).await? {
            if listing.parent.is_none() && listing.dir.starts_with(&self.far.top) {
                sessions.push(Session::open(self.root.clone(), &listing.id).await?);
            }
        }
        Ok(sessions)
    }

    /// Saves as the work goes on. Once the machine is lost it stops each turn, which could only fail call after call.
    async fn follow<T>(&mut self) -> T {
        let mut pause = GLANCE;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            let sessions = self.sessions().await.unwrap_or_default();
            if self.far.check().await.is_ok() {
                // What fails is tried again, and at last by `part`, which reports it.
                self.save_news(&sessions).await.ok();
            } else {
                join_all(sessions.iter().map(|it| it.ctl("stop"))).await;
            }
            pause = GLANCE.max(began.elapsed() * PAUSES);
        }
    }

    async fn save_news(&mut self, sessions: &[Session]) -> Result<()> {
        let events =
            try_join_all(sessions.iter().map(Session::status)).await?.iter().map(|it| it.events).sum();
        if events != self.events {
            self.save(sessions).await?;
            self.events = events;
        }
        Ok(())
    }

    async fn save(&mut self, sessions: &[Session]) -> Result<()> {
        let mut lacks = self.keep("", self.far.work().await?, self.far.rest()).await?;
        for session in sessions {
            if session.dir.read("cfg").await?.lines().any(|line| line == "workspace=own") {
                let key = session.status().await?.listing.key;
                let rest = session.dir.follow("rest");
                lacks.extend(self.keep(&format!(".workspace-{key}"), session.work().await?, rest).await?);
            }
        }
        self.lacks = lacks;
        Ok(())
    }

    /// Gives what is lacking. `rest` is asked for only if it has changed.
    async fn keep(
        &mut self,
        kind: &str,
        work: Work,
        rest: impl Future<Output = ninep::Result<Flow>>,
    ) -> Result<Vec<String>> {
        settings::make_private_dir(&self.dir)?;
        let [patch, archive] =
            ["patch", "tar"].map(|end| self.dir.join(format!("{}{kind}.{end}", self.stem)));
        if !work.patch.is_empty() {
            keep::replace(&patch, |file| Ok(file.write_all(work.patch.as_bytes())?))?;
            self.patches.insert(patch);
        } else if self.patches.remove(&patch) {
            fs::remove_file(patch)?;
        }
        match work.rest {
            Some(edition) if self.archives.get(&archive) == Some(&edition) => {}
            Some(edition) => {
                keep::archive(&archive, rest.await?).await?;
                self.archives.insert(archive, edition);
            }
            None if self.archives.remove(&archive).is_some() => fs::remove_file(archive)?,
            None => {}
        }
        Ok(work.lacks)
    }

    async fn part(&mut self) -> Result<()> {
        let sessions = self.sessions().await?;
        for session in &sessions {
            session.ctl("stop").await?;
            // It fails if the turn did, and either way the session is then idle.
            timeout(STOPPING, session.dir.read("reply")).await.ok();
        }
        let far = self.far;
        let saved = tokio::select! {
            saved = self.save(&sessions) => saved,
            loss = far.lost() => Err(loss),
        };
        try_join_all(sessions.iter().map(|it| it.ctl("kill"))).await?;
        far.check().await.and(saved)
    }
}
