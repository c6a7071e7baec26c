//! `ollie --on`: a chat or a run whose tools are on a machine that lasts only as long as it does. The session has a
//! workspace here, which is what is sent, and which gets the work when the machine goes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use client::{Session, Wanted, listings};
use config::Key;
use far::{Far, Launcher, Project};
use futures_util::future::{join_all, try_join_all};
use ninep::{Files, NodeRef};
use rights::Grant;
use session::Listing;
use settings::Settings;
use tokio::time::timeout;

use crate::output::note;
use crate::saved::Saved;
use crate::start::{self, Which};
use crate::unmerged;

const DEADLINE: Duration = Duration::from_secs(24 * 3600);
/// How often the sessions are looked at for news. The pause after a slow save is `PAUSES` times as long as that.
const GLANCE: Duration = Duration::from_millis(500);
const PAUSES: u32 = 4;
/// A running command changes files without any news, so the work is then saved this often. After a slow save, the
/// wait is `BUSY_PAUSES` times as long as that.
const BUSY_PERIOD: Duration = Duration::from_secs(2);
const BUSY_PAUSES: u32 = 10;
/// How long a turn has to stop before the last save.
const STOPPING: Duration = Duration::from_secs(150);

/// Which session goes where.
#[derive(Clone, Copy)]
pub struct Trip<'a> {
    pub launcher: &'a str,
    pub image: Option<&'a str>,
    pub which: Which<'a>,
    /// The session is to stay alive afterwards.
    pub keep: bool,
}

/// Runs `front_end` in a session that has been moved to a new machine.
pub async fn run<T>(
    settings: &Settings,
    trip: Trip<'_>,
    wanted: &Wanted,
    front_end: impl AsyncFnOnce(&Wanted, Which) -> Result<T>,
) -> Result<T> {
    let launcher = Launcher::find(settings, trip.launcher)?;
    let root = start::reach(settings)?;
    let is_name = |(key, _): &(String, String)| key.eq_ignore_ascii_case("name");
    let mut here = far::at_home(wanted)?;
    here.pairs.extend(wanted.pairs.iter().filter(|pair| is_name(pair)).cloned());
    let grants = std::mem::take(&mut here.grants);
    let (session, was_alive) = trip.which.open(&root, &here).await?;
    let had_workspace = session.status().await?.workspace;
    let left = async {
        let project = pack(settings, &session, grants, wanted).await?;
        let top = project.top.clone();
        let far = Far::start(settings, &launcher, trip.image, project, DEADLINE).await?;
        match leave(&session, &far).await {
            Ok(listing) => Ok((far, top, listing)),
            Err(error) => {
                far.close().await;
                Err(error)
            }
        }
    };
    let (far, top, Listing { key, copy, .. }) = match left.await {
        Err(error) if !was_alive => {
            session.ctl(if trip.which == Which::New { "discard" } else { "kill" }).await?;
            return Err(error);
        }
        left => left?,
    };
    far.notes.iter().for_each(|text| note(text));
    let copy = copy.context("the session has no workspace")?;
    let saved = Saved::new(settings, key.clone(), copy.clone());
    let mut stay = Stay { root: root.clone(), far: &far, key: &key, saved, events: 0, due: Instant::now() };

    let mut placed = far.place(wanted);
    placed.pairs.retain(|pair| !is_name(pair));
    let ended = tokio::select! {
        ended = front_end(&placed, Which::Named(&session.id)) => ended,
        never = stay.follow() => never,
    };
    let parted = stay.part().await;
    let mut saved = stay.saved;
    // A patch from the other machine starts from the workspace that was sent, which may have held earlier work.
    let mut applies_to = if had_workspace { copy } else { top.clone() };
    let complete = async |session: &Session| {
        if had_workspace {
            saved.save_returned(session).await.context("the patch lacks the session's earlier work")?;
            applies_to = top;
        }
        Ok(())
    };
    let returned = come_back(&root, far, &key, trip.keep || was_alive, complete).await;
    if let Some(id) = returned.as_ref().ok().filter(|_| !saved.is_empty()) {
        note(&unmerged::advice(id)?);
    }
    saved.report(&applies_to)?;
    parted.context("its latest work may be in no patch").and(returned).and(ended)
}

/// Gives `session` a workspace that lacks what `grants` hide, unless it has one, and packs that.
async fn pack(
    settings: &Settings,
    session: &Session,
    mut grants: Vec<String>,
    wanted: &Wanted,
) -> Result<Project> {
    let status = session.status().await?;
    ensure!(status.listing.home.is_none(), "session {} is on another machine already", status.listing.name);
    Project::top(settings, session).await?;
    let is_weak = |line: &str| line.parse() == Ok(Grant::WeakHide);
    let held = session.dir.read("grants").await?;
    let is_accepted = held.lines().chain(wanted.grants.iter().map(String::as_str)).any(is_weak);
    grants.sort_by_key(|line| !is_weak(line));
    session.grant(&grants).await?;
    let packed = async {
        if !status.workspace {
            session.dir.write("cfg", "workspace=own").await?;
        }
        Project::of_session(settings, session, Vec::new()).await
    };
    let packed = packed.await;
    // The session may run commands here once it is back.
    if !is_accepted {
        session.grant(&[format!("drop {}", Grant::WeakHide)]).await?;
    }
    packed
}

/// Moves `session` to `far`, and returns its listing.
async fn leave(session: &Session, far: &Far) -> Result<Listing> {
    far.mark().await.context("the work could not be brought back")?;
    let place = [(Key::Exec, far.exec.clone()), (Key::Cwd, far.cwd.to_string_lossy().into_owned())];
    session.dir.write("away", client::form(&place.map(|(key, value)| (key.to_string(), value)))?).await?;
    Ok(session.status().await?.listing)
}

/// Removes `far`, has the session `key` return to its workspace, calls `then`, and kills the session unless it `stays`.
/// Returns its id.
async fn come_back(
    root: &NodeRef,
    far: Far,
    key: &str,
    stays: bool,
    then: impl AsyncFnOnce(&Session) -> Result<()>,
) -> Result<String> {
    // It may have been renamed or killed meanwhile.
    let listing = listings::living(root).await?.into_iter().find(|listing| listing.key == key);
    let session = Session::find(root.clone(), listing.as_ref().map_or(key, |listing| &listing.id)).await?;
    let seen = session.status().await?.events;
    far.close().await;
    let returned = session.dir.write("away", "return").await;
    for event in session.events_since(seen).await? {
        if let session::Event::Notice { text, .. } = event {
            note(&text);
        }
    }
    let returned = async {
        returned?;
        then(&session).await
    };
    let returned = returned.await;
    if !stays {
        session.ctl("kill").await?;
    }
    returned.map(|()| session.id)
}

/// The time that the session `key` spends on `far`.
struct Stay<'a> {
    root: NodeRef,
    far: &'a Far,
    key: &'a str,
    saved: Saved,
    /// How many the sessions had at the last save.
    events: u64,
    /// When the next save is due if a command is running.
    due: Instant,
}

impl Stay<'_> {
    /// Returns all that work there, since a chat can make more than one, and each may have children.
    async fn listings(&self) -> Result<Vec<Listing>> {
        let mut all = listings::living(&self.root).await?;
        all.retain(|listing| listing.project.starts_with(&self.far.top));
        Ok(all)
    }

    async fn sessions(&self) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        for listing in self.listings().await? {
            sessions.push(Session::open(self.root.clone(), &listing.id).await?);
        }
        Ok(sessions)
    }

    /// Saves as the work goes on. Once the machine is lost it stops each turn, which could only fail call after call.
    async fn follow<T>(&mut self) -> T {
        let mut pause = GLANCE;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            // What fails is tried again, and at last by `part`, which reports it.
            let sessions = self.sessions().await.unwrap_or_default();
            if self.far.check().await.is_ok() {
                self.save_news(&sessions).await.ok();
            } else {
                join_all(sessions.iter().map(|session| session.ctl("stop"))).await;
            }
            pause = GLANCE.max(began.elapsed() * PAUSES);
        }
    }

    async fn save_news(&mut self, sessions: &[Session]) -> Result<()> {
        let statuses = try_join_all(sessions.iter().map(Session::status)).await?;
        let events = statuses.iter().map(|status| status.events).sum();
        let is_busy = statuses.iter().any(|status| status.jobs > 0 || status.listing.state != "idle");
        let began = Instant::now();
        if events != self.events || is_busy && began >= self.due {
            self.saved.save(self.far, sessions).await?;
            self.events = events;
            self.due = Instant::now() + BUSY_PERIOD.max(began.elapsed() * BUSY_PAUSES);
        }
        Ok(())
    }

    /// Saves for the last time, and kills the sessions that have no workspace here to return to.
    async fn part(&mut self) -> Result<()> {
        let sessions = self.sessions().await?;
        for session in &sessions {
            session.ctl("stop").await?;
            // It fails if the turn did, and either way the session is then idle.
            timeout(STOPPING, session.dir.read("reply")).await.ok();
        }
        let far = self.far;
        let saved = tokio::select! {
            saved = async {
                self.saved.save(far, &sessions).await?;
                self.saved.drop_merged(&self.root).await
            } => saved,
            loss = far.lost() => Err(loss),
        };
        // A child is younger than its parent, whose death would take it.
        for listing in self.listings().await?.iter().rev().filter(|listing| listing.key != self.key) {
            Session::open(self.root.clone(), &listing.id).await?.ctl("kill").await?;
        }
        far.check().await.and(saved)
    }
}
