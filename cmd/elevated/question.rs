//! `ask.new`: how sessionfs puts a question, and learns what becomes of it.

use std::sync::Arc;

use futures_util::StreamExt;
use job::Grant;
use job::ask::{Opened, Query, Verdict};
use ninep::{Error, Flow, Result, once};
use serde::Serialize;

use crate::desk::{Case, Desk, Kind, shown};
use crate::notification;

const MAX_REASON: usize = 500;

/// A question from `ask.new`, which is withdrawn when its asker lets go.
struct Asked(Arc<Desk>, Arc<Case>);

impl Drop for Asked {
    fn drop(&mut self) {
        self.0.decide(&self.1, Verdict::Withdrawn, "requester");
        self.1.is_kept.set(false).ok();
        self.0.held.send_modify(|held| held.retain(|case| case.id != self.1.id));
    }
}

fn line(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).map_err(Error::failed)? + "\n")
}

pub async fn ask(desk: Arc<Desk>, query: String) -> Result<Flow> {
    let Query { session, cwd, grant, change, call, inquiry, reason, is_attended, is_held, .. } =
        service::parse_json(&query)?;
    let of_change = change
        .map(|change| (Kind::Change { has_always: !change.keeps.is_empty() }, change.words, String::new()));
    let of_grant = grant.map(|grant| (Kind::Grant, grant.to_string(), explained(&grant, &reason)));
    let of_call = call.map(|call| (Kind::Call, call, text::abridged(&reason, MAX_REASON)));
    let (of_inquiry, choices) =
        inquiry.map(|inquiry| ((Kind::Inquiry, inquiry.text, String::new()), inquiry.choices)).unzip();
    let Some((kind, subject, reason)) = of_inquiry.or(of_change).or(of_call).or(of_grant) else {
        let session = shown(&session);
        let is_meant = |case: &&Arc<Case>| case.kind == Kind::Elevation && case.session == session;
        let mut pending = desk.pending.subscribe();
        let cases = pending
            .wait_for(|cases| cases.iter().any(|case| is_meant(&case)))
            .await
            .map_err(Error::failed)?;
        let case = cases.iter().rfind(is_meant).cloned().ok_or_else(|| Error::not_found(&session))?;
        case.is_held.send_replace(is_held);
        return Ok(follow(case, async {}));
    };
    let case = desk.admit(kind, &session, &cwd, &subject, &reason, &choices.unwrap_or_default())?;
    case.is_held.send_replace(is_held);
    desk.held.send_modify(|held| held.push(case.clone()));
    let asked = Asked(desk.clone(), case.clone());
    let hold = once(async move {
        let _asked = asked;
        std::future::pending::<Result<String>>().await
    });
    let answer = follow(case.clone(), async move {
        let notified = tokio::spawn(notification::ask(desk.clone(), case.clone()));
        let has_nobody = async {
            !is_attended && !notified.await.unwrap_or(false) && Arc::strong_count(&desk.readers) == 1
        };
        tokio::select! {
            _ = case.verdict.wait() => {}
            true = has_nobody => desk.decide(&case, Verdict::Unattended, "nobody"),
            () = desk.expiry(&case) => desk.decide(&case, Verdict::Expired, "timer"),
        }
    });
    Ok(answer.chain(hold).boxed())
}

/// Returns the model's reason, after a warning if the grant gives more than its line shows.
fn explained(grant: &Grant, reason: &str) -> String {
    let reason = text::abridged(reason, MAX_REASON);
    let Some(warning) = grant.warning() else { return reason };
    if reason.is_empty() { warning } else { format!("{warning} Its reason: {reason}") }
}

/// Notes that the session has recorded the grant that the question `id` was for.
pub fn note_kept(desk: &Desk, id: &str) -> Result<()> {
    let held = desk.held.borrow();
    let case = held.iter().find(|case| case.id == id);
    case.ok_or_else(|| Error::not_found("no session holds that question"))?.is_kept.set(true).ok();
    Ok(())
}

fn follow(case: Arc<Case>, settle: impl Future<Output = ()> + Send + 'static) -> Flow {
    let opened = Opened {
        id: case.id.clone(),
        cwd: case.cwd.clone(),
        question: case.question(),
        reason: case.reason.clone(),
        choices: (case.kind == Kind::Inquiry).then(|| case.choices.clone()),
    };
    let verdict = async move {
        settle.await;
        line(case.verdict.wait().await)
    };
    once(std::future::ready(line(&opened))).chain(once(verdict)).boxed()
}
