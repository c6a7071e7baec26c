//! Running `ollie-tool checkpoint`, under a site's profile with the project's store added.

use std::time::Duration;

use ninep::{Error, Result};
use store::order::{Order, Report};

use crate::{Execfs, Job, Output, Site};

const SCRIPT: &str = "exec \"$OLLIE_TOOL\" checkpoint \"$@\"";
const SCAN_TIME: Duration = Duration::from_secs(120);
const COPY_TIME: Duration = Duration::from_secs(1800);
const RETRIES: usize = 3;

impl Execfs {
    /// A refusal of the tool's own is EINVAL. Dropping this kills it, which it is made to survive.
    pub async fn order(&self, site: &Site, order: Order) -> Result<Report> {
        let limit = if matches!(order, Order::Copy { .. } | Order::Retire { .. } | Order::Discard) {
            COPY_TIME
        } else {
            SCAN_TIME
        };
        let git = site.place.git.iter().map(|dir| dir.to_string_lossy().into_owned());
        let job = Job {
            site: site.clone(),
            script: SCRIPT.into(),
            args: [site.owner.clone()].into_iter().chain(git).collect(),
            stdin: serde_json::to_string(&order).map_err(Error::invalid)?,
            ..Job::default()
        };
        let late = |_| Error::invalid(format!("timed out after {} s", limit.as_secs()));
        let mut retries = 0..RETRIES;
        loop {
            match tokio::time::timeout(limit, self.report_of(&job)).await.map_err(late)? {
                // A store goes with its last owner, perhaps just as the sandbox of this order was granted it.
                Err(error) if error.cause().contains(store::UNOPENED) && retries.next().is_some() => {}
                ended => return ended,
            }
        }
    }

    async fn report_of(&self, job: &Job) -> Result<Report> {
        let mut running = self.run(job).await?;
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
