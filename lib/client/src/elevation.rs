//! The commands that wait for leave to run outside the sandbox.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use ninep::{Files, Flow, NodeRef};

use crate::session::Session;

/// `elevate/wait` does not report answers given elsewhere, so `pending` is read again this often.
const RECHECK: Duration = Duration::from_millis(300);

/// A line of `elevate/pending`, whose fields are already escaped.
#[derive(Clone)]
pub struct Request {
    pub id: String,
    pub session: String,
    pub cwd: String,
    pub command: String,
}

pub async fn pending(root: &NodeRef) -> Result<Vec<Request>> {
    let request = |line: &str| {
        let mut fields = line.splitn(4, '\t').map(str::to_owned);
        Some(Request {
            id: fields.next()?,
            session: fields.next()?,
            cwd: fields.next()?,
            command: fields.next()?,
        })
    };
    Ok(root.read("elevate/pending").await?.lines().filter_map(request).collect())
}

/// The waiting requests of `session` and its descendants, whenever they may have changed.
pub(crate) fn watch(root: NodeRef, session: Session) -> BoxStream<'static, Vec<Request>> {
    let next = move |(mut arrivals, had_any): (Option<Flow>, bool)| {
        let root = root.clone();
        let session = session.clone();
        async move {
            let found = async {
                let flow = match &mut arrivals {
                    Some(flow) => flow,
                    None => arrivals.insert(root.follow("elevate/wait").await?),
                };
                tokio::select! {
                    arrived = flow.try_next() => ensure!(arrived?.is_some(), "elevate/wait ended"),
                    () = tokio::time::sleep(RECHECK), if had_any => {}
                }
                of_family(&root, &session).await
            };
            let Ok(requests) = found.await else {
                // elevated is restarting, or another program has its place.
                tokio::time::sleep(RECHECK).await;
                return Some((Vec::new(), (None, false)));
            };
            let has_any = !requests.is_empty();
            Some((requests, (arrivals, has_any)))
        }
    };
    stream::unfold((None, false), next).boxed()
}

async fn of_family(root: &NodeRef, session: &Session) -> Result<Vec<Request>> {
    let own = session.dir.stat().await?.name;
    let mut found = Vec::new();
    for request in pending(root).await? {
        let mut name = request.session.clone();
        while !name.is_empty() && name != own {
            let parent = root.read(&format!("session/{name}/parent")).await.unwrap_or_default();
            name = parent.trim_end_matches('\n').to_owned();
        }
        found.extend((name == own).then_some(request));
    }
    Ok(found)
}
