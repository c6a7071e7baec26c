//! Running `ollie-tool checkpoint`, under a site's profile with the project's store added.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use ninep::{Error, Flow, Result};
use store::order::{Order, Report};

use crate::{Execfs, Job, Output, Running, Site};

const SCAN_TIME: Duration = Duration::from_secs(120);
const COPY_TIME: Duration = Duration::from_secs(1800);
const RETRIES: usize = 3;

fn job(command: &str, site: &Site) -> Job {
    let git = site.place.git.iter().map(|dir| dir.to_string_lossy().into_owned());
    let args = [command.into(), site.owner.clone()].into_iter().chain(git).collect();
    Job { site: site.clone(), tool: true, args, ..Job::default() }
}

impl Execfs {
    /// A refusal of the tool's own is EINVAL. Dropping this kills it, which it is made to survive.
    pub async fn order(&self, site: &Site, order: Order) -> Result<Report> {
        let limit =
            if matches!(order, Order::Copy { .. } | Order::Retire { .. }) { COPY_TIME } else { SCAN_TIME };
        let job =
            Job { stdin: serde_json::to_string(&order).map_err(Error::invalid)?, ..job("checkpoint", site) };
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

    /// The archive of the work that no patch can hold. It runs git, which no command may have planted.
    pub async fn rest(&self, site: &Site) -> Result<Flow> {
        self.printed(&job("rest", &Site { is_guard: true, ..site.clone() })).await
    }

    async fn report_of(&self, job: &Job) -> Result<Report> {
        let pieces: Vec<_> = self.printed(job).await?.try_collect().await?;
        serde_json::from_slice(&pieces.concat()).map_err(Error::failed)
    }

    /// It ends with an error if the tool fails.
    async fn printed(&self, job: &Job) -> Result<Flow> {
        let next = |(mut running, mut trouble): (Running, String)| async move {
            loop {
                match running.next().await? {
                    Output::Stdout(data) => return Ok(Some((data, (running, trouble)))),
                    Output::Stderr(data) => trouble += &String::from_utf8_lossy(&data),
                    Output::Exit(0) => return Ok(None),
                    Output::Exit(1) => return Err(Error::invalid(trouble.trim())),
                    Output::Exit(code) => return Err(Error::failed(format!("exit {code} {trouble}").trim())),
                    Output::Note(_) | Output::Ask(_) => {}
                }
            }
        };
        Ok(stream::try_unfold((self.run(job).await?, String::new()), next).boxed())
    }
}
