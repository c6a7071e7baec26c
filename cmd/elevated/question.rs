//! `.ask`: how sessionfs puts a question, and learns what becomes of it.

use std::sync::Arc;

use futures_util::StreamExt;
use job::ask::{Opened, Query, Verdict};
use ninep::{Error, Flow, Result, once};
use serde::Serialize;

use crate::desk::{Case, Desk, Kind, shown};
use crate::notification;

const MAX_REASON: usize = 500;

/// A question for a grant, which is withdrawn when its asker lets go.
struct Asked(Arc<Desk>, Arc<Case>);

impl Drop for Asked {
    fn drop(&mut self) {
        self.0.decide(&self.1, Verdict::Withdrawn, "requester");
    }
}

fn line(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).map_err(Error::failed)? + "\n")
}

pub async fn ask(desk: Arc<Desk>, query: String) -> Result<Flow> {
    let Query { session, cwd, grant, reason, is_attended } = service::parse_json(&query)?;
    let Some(grant) = grant else {
        let session = shown(&session);
        let is_meant = |case: &&Arc<Case>| case.kind == Kind::Elevation && case.session == session;
        let mut pending = desk.pending.subscribe();
        let cases = pending
            .wait_for(|cases| cases.iter().any(|case| is_meant(&case)))
            .await
            .map_err(Error::failed)?;
        let case = cases.iter().rfind(is_meant).cloned().ok_or_else(|| Error::not_found(&session))?;
        return Ok(follow(case, async {}));
    };
    let case =
        desk.admit(Kind::Grant, &session, &cwd, &grant.to_string(), &text::abridged(&reason, MAX_REASON))?;
    let asked = Asked(desk, case.clone());
    Ok(follow(case, async move {
        let Asked(desk, case) = &asked;
        let notified = tokio::spawn(notification::ask(desk.clone(), case.clone()));
        let has_nobody = async {
            !is_attended && !notified.await.unwrap_or(false) && Arc::strong_count(&desk.readers) == 1
        };
        tokio::select! {
            _ = case.verdict.wait() => {}
            true = has_nobody => desk.decide(case, Verdict::Unattended, "nobody"),
            () = tokio::time::sleep(desk.patience) => desk.decide(case, Verdict::Expired, "timer"),
        }
    }))
}

fn follow(case: Arc<Case>, settle: impl Future<Output = ()> + Send + 'static) -> Flow {
    let opened = Opened {
        id: case.id.clone(),
        cwd: case.cwd.clone(),
        question: case.question(),
        reason: case.reason.clone(),
    };
    let verdict = async move {
        settle.await;
        line(case.verdict.wait().await)
    };
    once(std::future::ready(line(&opened))).chain(once(verdict)).boxed()
}
