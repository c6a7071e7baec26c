//! What the board writes to sessions. Each action returns what is to be said of it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use client::board::Row;
use client::{Session, Wanted};
use config::Key;
use ninep::{Files, NodeRef};
use session::Listing;
use settings::Settings;

use crate::chat::{jobs, mentions};
use crate::tui::paint::{GOOD, Line, toned};
use crate::tui::paste;
use crate::tui::question::Answer;
use crate::unmerged;

#[derive(Clone)]
pub struct Actions {
    pub settings: Settings,
    /// What the board was started with, which is for new tasks.
    pub wanted: Wanted,
    pub root: NodeRef,
}

impl Actions {
    pub async fn open(&self, row: &Row) -> Result<Session> {
        Session::open(self.root.clone(), &row.id).await.with_context(|| format!("cannot open {}", row.name))
    }

    pub async fn answer(self, answer: Answer, request: session::Question) -> Result<Vec<Line>> {
        let name = request.asker().to_owned();
        answer.give(self.root, request).await.with_context(|| format!("cannot answer {name}"))?;
        Ok(toned(GOOD, &format!("{name} has your answer.")))
    }

    pub async fn stop(self, row: Row) -> Result<Vec<Line>> {
        self.open(&row).await?.ctl("stop").await.with_context(|| format!("cannot stop {}", row.name))?;
        let jobs = if row.jobs > 0 { " Its jobs go on, and s again stops them." } else { "" };
        Ok(toned(GOOD, &format!("{} was told to stop.{jobs}", row.name)))
    }

    pub async fn stop_jobs(self, row: Row) -> Result<Vec<Line>> {
        let stopped = jobs::stop(&self.root, &self.open(&row).await?, "all").await;
        stopped.with_context(|| format!("cannot stop the jobs of {}", row.name))
    }

    pub async fn restore(self, ended: Listing) -> Result<Vec<Line>> {
        let restored = Session::resume(self.root, &ended.key, &self.wanted.only_variables()).await;
        restored.with_context(|| format!("cannot bring back {}", ended.name))?;
        Ok(Vec::new())
    }

    pub async fn merge(self, row: Row) -> Result<Vec<Line>> {
        let merged = unmerged::merge_in(&self.root, &self.open(&row).await?, "merge").await;
        let said = merged.with_context(|| format!("{} is not merged", row.name))?.join("\n");
        Ok(toned(GOOD, &format!("{}: {said}\n/undo in its chat takes that back.", row.name)))
    }

    pub async fn prompt(self, row: Row, draft: String) -> Result<Vec<Line>> {
        let sent = self.send(&self.open(&row).await?, &draft).await;
        let notices = sent.with_context(|| format!("the prompt was not sent to {}", row.name))?;
        Ok([toned(GOOD, &format!("{} has your prompt.", row.name)), notices].concat())
    }

    /// Makes a session with a workspace of `dir`, and prompts it.
    pub async fn start(self, dir: PathBuf, draft: String) -> Result<Vec<Line>> {
        let mut wanted = self.wanted.clone();
        wanted.pairs.retain(|(key, _)| !matches!(Key::named(key), Ok(Key::Cwd | Key::Workspace)));
        let dir = dir.to_str().context("the directory's name is not UTF-8")?;
        let place = [(Key::Cwd, dir), (Key::Workspace, "own")];
        wanted.pairs.extend(place.map(|(key, value)| (key.to_string(), value.into())));
        let session = Session::create(self.root.clone(), &wanted).await?;
        let started = session.start_task(true, self.send(&session, &draft)).await;
        let notices = started.context("the task was not started")?;
        Ok([toned(GOOD, &format!("{} has started.", session.name().await)), notices].concat())
    }

    /// Sends a prompt, or one of the project's commands or skills, and returns notices about its `@FILE`s.
    async fn send(&self, session: &Session, draft: &str) -> Result<Vec<Line>> {
        let text = paste::restore(draft);
        let is_command = client::command_in(draft).is_some();
        if is_command && session.command(&text).await? {
            return Ok(Vec::new());
        }
        ensure!(
            !is_command && !draft.starts_with('!'),
            "the chat's own commands work only in the chat. To send this as text, start it with a space"
        );
        let notices = mentions::attach(&self.settings, session, draft).await?;
        session.dir.write("prompt", text).await?;
        Ok(notices)
    }
}
