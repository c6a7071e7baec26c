//! Orders to `ollie-tool checkpoint`, which runs under a session's profile with the project's store added.

use std::path::PathBuf;
use std::time::Duration;

use config::Exec;
use job::{Job, Output, Place, Rules, Site};
use ninep::{Error, Result};
use session::{Checkpoint, Setup};
use store::order::{Order, Report};

use crate::hub::Hub;
use crate::live::Session;

const SCRIPT: &str = "exec \"$OLLIE_TOOL\" checkpoint \"$@\"";
const SCAN_TIME: Duration = Duration::from_secs(120);
const COPY_TIME: Duration = Duration::from_secs(1800);
const RETRIES: usize = 3;

/// Whose records an order is about, and in which directory.
pub struct Target {
    pub site: Site,
    exec: Exec,
}

impl Target {
    /// For the session `key`, which may not exist yet.
    pub fn new(hub: &Hub, key: &str, setup: &Setup, place: &Place) -> Result<Self> {
        let grants = hub.grants_of(key, setup)?;
        // The agent's directory may lie as far below the top here as it does there.
        let below = setup.bound.cwd.strip_prefix(setup.bound.root()).unwrap_or("".as_ref());
        let site = Site {
            owner: key.into(),
            place: place.clone(),
            profile: setup.config().sandbox.clone(),
            checkpoints: true,
            project: Some(setup.project().into()),
            rules: Rules { grants, edition: 0 },
            given: vec![place.cwd.join(below), place.cwd.clone()],
            ..Site::default()
        };
        Ok(Self { site, exec: setup.config().exec.clone() })
    }

    pub fn of(hub: &Hub, session: &Session, checkpoint: &Checkpoint) -> Result<Self> {
        let Self { site, .. } = Self::new(hub, &session.key, &session.setup(), &checkpoint.place)?;
        Ok(Self {
            site: Site { project: Some(checkpoint.project().into()), ..site },
            exec: checkpoint.exec.clone(),
        })
    }

    /// With the right to write `dir` too.
    pub fn with(mut self, dir: PathBuf) -> Self {
        self.site.grants.push(dir);
        self
    }

    /// A refusal of the tool's own is EINVAL. Dropping this kills it, which it is made to survive.
    pub async fn order(&self, hub: &Hub, order: Order) -> Result<Report> {
        let limit = if matches!(order, Order::Copy { .. } | Order::Retire { .. } | Order::Discard) {
            COPY_TIME
        } else {
            SCAN_TIME
        };
        let git = self.site.place.git.iter().map(|dir| dir.to_string_lossy().into_owned());
        let job = Job {
            site: self.site.clone(),
            script: SCRIPT.into(),
            args: [self.site.owner.clone()].into_iter().chain(git).collect(),
            stdin: serde_json::to_string(&order).map_err(Error::invalid)?,
            ..Job::default()
        };
        let late = |_| Error::invalid(format!("timed out after {} s", limit.as_secs()));
        let mut retries = 0..RETRIES;
        loop {
            match tokio::time::timeout(limit, self.run(hub, &job)).await.map_err(late)? {
                // A store goes with its last owner, perhaps just as the sandbox of this order was granted it.
                Err(error) if error.cause().contains(store::UNOPENED) && retries.next().is_some() => {}
                ended => return ended,
            }
        }
    }

    async fn run(&self, hub: &Hub, job: &Job) -> Result<Report> {
        let mut running = hub.servers.execfs(&self.exec).run(job).await?;
        let mut report = Vec::new();
        let mut trouble = String::new();
        loop {
            match running.next().await? {
                Output::Stdout(data) => report.extend_from_slice(&data),
                Output::Stderr(data) => trouble += &String::from_utf8_lossy(&data),
                Output::Exit(0) => return serde_json::from_slice(&report).map_err(Error::failed),
                Output::Exit(1) => return Err(Error::invalid(trouble.trim())),
                Output::Exit(code) => return Err(Error::failed(format!("exit {code} {trouble}").trim())),
                Output::Note(_) | Output::Ask(_) => {}
            }
        }
    }
}
