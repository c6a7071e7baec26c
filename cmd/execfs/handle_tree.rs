//! The files of one sandbox: `N/` and `N/project/`.

use std::sync::{Arc, LazyLock};

use futures_util::StreamExt;
use job::ask::Wish;
use job::projectfs::{ARCHIVE, AUTHORED, CHANGED, CHECKPOINT, CLOSED, CONTROLS, GATHER, LOOK, MASKS, REST};
use job::{Grant, Rules, Ruling, json};
use ninep::{Directory, Files, Flow, Qid, Result, Row};

use crate::handle::Handle;
use crate::projects::Process;
use crate::run::Run;
use crate::survey::survey;
use crate::vet::vet;
use crate::{entrance, outline};

static ROWS: LazyLock<Vec<Row<Handle>>> = LazyLock::new(|| {
    let row = Row::<Handle>::new;
    vec![
        row("run", "write a job as JSON, read its output; closing kills it").dialogue(Run::open),
        row(
            "ctl",
            "write a ruling as JSON; the owner's running commands then reach what this sandbox grants",
        )
        .control(rule),
        row("ports", "each port that the owner's commands listen on, and its URL")
            .status(|handle| async move { Ok(handle.machine.enclosures.ports(&handle.spec.owner)?) })
            .unmeasured(),
        row("outline", "where its commands may write and connect, as JSON")
            .status(|handle| async move {
                handle.resolved(|handle, resolved| json::line(outline::of(handle, resolved))).await
            })
            .unmeasured(),
        row("survey", "all that its commands may do, as JSON")
            .status(
                |handle| async move { handle.resolved(|handle, resolved| survey(handle, resolved)).await },
            )
            .unmeasured(),
        row("enter", "its cwd and the mounts of its workspace, as JSON")
            .status(entrance::describe)
            .unmeasured(),
        row("drift", "what has changed under its workspace's overlays, as JSON")
            .status(|handle| {
                service::blocking(move || json::line(&crate::drift::describe(&handle.machine, &handle.spec)?))
            })
            .unmeasured(),
        row("vet", "write grants as JSON, read each as it should be kept, or why it cannot be had")
            .query(vet_all),
        row("project", "the files of its projectfs").mount(|handle| Arc::new(ProjectDir(handle)).into_node()),
    ]
});

impl Directory for Handle {
    fn rows() -> &'static [Row<Self>] {
        &ROWS
    }

    fn name(&self) -> String {
        self.number.to_string()
    }
}

async fn rule(handle: Arc<Handle>, line: String) -> Result<()> {
    let Ruling { edition, refused, decided } = service::parse_json(&line)?;
    let refused = refused.map(|(grant, cause)| (Wish::Grant(grant), Some(cause)));
    let answered = refused.or(decided.map(|(change, refusal)| (Wish::Change(change), refusal)));
    let rules = Rules { grants: handle.spec.grants.clone(), edition };
    handle.machine.enclosures.rule(&handle.spec.owner, rules, answered).await;
    Ok(())
}

async fn vet_all(handle: Arc<Handle>, query: String) -> Result<String> {
    let grants: Vec<Grant> = service::parse_json(&query)?;
    let vetted = handle.resolved(move |handle, resolved| {
        let vetted =
            grants.iter().map(|grant| vet(handle, resolved, grant).map_err(|error| error.to_string()));
        json::line(&Vec::from_iter(vetted))
    });
    vetted.await
}

/// Passes each use of a file on to projectfs. No open file holds the process, so it can end while they stay open.
struct ProjectDir(Arc<Handle>);

static PROJECT_ROWS: LazyLock<Vec<Row<ProjectDir>>> = LazyLock::new(|| {
    let status = |file| Row::new(file, "").status(move |dir: Arc<ProjectDir>| dir.read(file)).unmeasured();
    let query = |file| Row::new(file, "").query(move |dir: Arc<ProjectDir>, query| dir.ask(file, query));
    let request =
        |file| Row::new(file, "").request(move |dir: Arc<ProjectDir>, query| dir.request(file, query));
    [AUTHORED, CONTROLS, CLOSED, MASKS]
        .map(status)
        .into_iter()
        .chain([LOOK, GATHER, CHECKPOINT].map(query))
        .chain([REST, CHANGED, ARCHIVE].map(request))
        .collect()
});

impl Directory for ProjectDir {
    fn rows() -> &'static [Row<Self>] {
        &PROJECT_ROWS
    }

    fn name(&self) -> String {
        "project".into()
    }

    fn identity(&self) -> Qid {
        Qid::new(Qid::DIR, (self.0.number, "project"))
    }
}

impl ProjectDir {
    async fn read(self: Arc<Self>, file: &str) -> Result<String> {
        self.0.projectfs(file).await?.files.read(file).await
    }

    async fn ask(self: Arc<Self>, file: &str, query: String) -> Result<String> {
        let process = self.0.projectfs(file).await?;
        let mut unanswered =
            Unanswered { handle: &self.0, process: (file == CHECKPOINT).then_some(&process) };
        let answer = process.files.ask(file, query).await;
        unanswered.process = None;
        answer
    }

    async fn request(self: Arc<Self>, file: &'static str, query: String) -> Result<Flow> {
        let process = self.0.projectfs(file).await?;
        let archive = process.files.root().request(file, query).await?;
        // The closure holds the process until the archive has been read.
        Ok(archive.inspect(move |_| _ = &process).boxed())
    }
}

/// A scan or a copy cannot be cancelled in projectfs, so an order that its client gives up ends the process.
struct Unanswered<'a> {
    handle: &'a Handle,
    process: Option<&'a Process>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.process.inspect(|process| self.handle.machine.projects.retire(process));
    }
}
