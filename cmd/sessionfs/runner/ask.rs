//! Questions to a person. elevated puts them; here they become events, and their answers grants.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use job::Ruling;
use job::ask::{Change, Inquiry, Opened, Query, Verdict};
use ninep::{Error, Files, Flow, Result};
use rights::{Grant, Rule};
use serde::de::DeserializeOwned;
use serde_json::Value;
use session::{Answer, Event, Question};
use tokio::sync::watch;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use crate::attendance::Patience;
use crate::hub::Hub;
use crate::live::Session;
use crate::sandbox::{self, Owner};
use crate::{grants, resolver, variables};

pub const TOOL: &str = "ask";
/// A question must be short enough for a person to take in.
const MAX_CHOICES: usize = 20;
const MAX_INQUIRY: usize = 8 << 10;
pub const UNSIGNED: &str = "commits and tags are left unsigned, since the user has not given the grant: sign";

/// A question that waits. It is in the journal of its session and of each ancestor, whose chat may be the one
/// that is open.
struct Waiting {
    lineage: Vec<Arc<Session>>,
    id: String,
    question: String,
    answer: Answer,
    reason: String,
}

impl Waiting {
    /// Stops and restarts the question's timer as people come and go.
    async fn follow_attendance(
        &self,
        hub: &Hub,
        mut changes: watch::Receiver<impl Sized>,
        mut is_held: bool,
    ) -> Infallible {
        loop {
            // The hub keeps the sender.
            changes.changed().await.ok();
            if is_held != (hub.attendance.patience(&self.lineage) == Patience::Unlimited) {
                is_held = !is_held;
                let command = format!("{} {}", if is_held { "hold" } else { "release" }, self.id);
                // It fails only if the question has ended, and then its verdict is on the way.
                hub.servers.get("elevated").write("ask/ctl", command).await.ok();
            }
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let Self { id, question, answer, reason, .. } = self;
        let event = Event::Answered {
            id: id.clone(),
            question: question.clone(),
            answer: *answer,
            reason: reason.clone(),
        };
        self.lineage.iter().for_each(|member| drop(member.record(&event)));
    }
}

fn parse<T: DeserializeOwned>(line: Option<Result<String, impl ToString>>) -> Result<T> {
    let line = line
        .ok_or_else(|| Error::failed("elevated has gone"))?
        .map_err(|error| Error::failed(error.to_string()))?;
    serde_json::from_str(&line).map_err(Error::failed)
}

/// What became of a question.
pub struct Settled {
    pub id: String,
    pub answer: Answer,
    /// The reason for a denial, or the reply to an inquiry.
    pub reason: String,
    /// While this is open, the person who approved waits to hear that the grant is recorded.
    pub link: Option<Flow>,
}

impl Settled {
    pub fn unasked(answer: Answer, reason: String) -> Self {
        Self { id: String::new(), answer, reason, link: None }
    }
}

/// Dropping this withdraws the question.
pub async fn put(hub: &Hub, session: &Arc<Session>, mut query: Query) -> Result<Settled> {
    let diff = std::mem::take(&mut query.diff);
    let lineage: Vec<_> = hub.registry.lineage(session).collect();
    let changes = hub.attendance.changes();
    let patience = hub.attendance.patience(&lineage);
    let query = Query {
        session: session.name(),
        cwd: session.setup().config().cwd.clone(),
        is_attended: patience != Patience::Unattended,
        is_held: patience == Patience::Unlimited,
        ..query
    };
    let flow = hub
        .servers
        .get("elevated")
        .request("ask.new", serde_json::to_vec(&query).map_err(Error::failed)?)
        .await?;
    let mut lines = FramedRead::new(StreamReader::new(flow.map_err(io::Error::other)), LinesCodec::new());
    let Opened { id, cwd, question, reason, choices } = parse(lines.next().await)?;
    let asked = Event::Asked(Question {
        id: id.clone(),
        session: session.name(),
        name: Some(session.short_name()).filter(|name| *name != session.name()).unwrap_or_default(),
        cwd,
        question: question.clone(),
        reason,
        choices,
        diff,
        keeps: query.change.map(|change| change.keeps),
    });
    let mut waiting = Waiting { lineage, id, question, answer: Answer::Withdrawn, reason: String::new() };
    waiting.lineage.iter().try_for_each(|member| member.record(&asked))?;
    let verdict = tokio::select! {
        line = lines.next() => parse(line)?,
        never = waiting.follow_attendance(hub, changes, query.is_held) => match never {},
    };
    waiting.answer = match verdict {
        Verdict::Approved => Answer::Approved,
        Verdict::Always => Answer::Always,
        Verdict::Denied(reason) => {
            waiting.reason = reason;
            Answer::Denied
        }
        Verdict::Chosen(index) => {
            let choice = query.inquiry.and_then(|inquiry| inquiry.choices.into_iter().nth(index));
            waiting.reason =
                choice.ok_or_else(|| Error::failed("elevated gave a choice that was not offered"))?;
            Answer::Replied
        }
        Verdict::Typed(reply) => {
            waiting.reason = reply;
            Answer::Replied
        }
        Verdict::Expired => Answer::Expired,
        Verdict::Withdrawn => Answer::Withdrawn,
        Verdict::Unattended => Answer::Unattended,
    };
    Ok(Settled {
        id: waiting.id.clone(),
        answer: waiting.answer,
        reason: waiting.reason.clone(),
        link: Some(lines.into_inner().into_inner().into_inner()),
    })
}

/// Records the session's next elevation. That is elevated's alone to decide, and may be another program's.
pub async fn follow_elevation(hub: Arc<Hub>, session: Arc<Session>) {
    put(&hub, &session, Query::default()).await.ok();
}

/// Has a person decide on a grant that is vetted. A refusal is in words for the model.
async fn decide(hub: &Arc<Hub>, session: &Arc<Session>, grant: &Grant, reason: &str) -> Result<()> {
    let line = grant.to_string();
    if let Grant::Host(host) = grant {
        let denies = |rule: &Rule| rule.denied().is_some_and(|pattern| pattern.has_host(host.name()));
        if let Some(rule) = session.setup().rights.rules().into_iter().find(denies) {
            return Err(Error::failed(format!("{line}: it breaks the rule `{rule}`")));
        }
    }
    if hub.registry.lineage(session).any(|member| member.summary(|summary| summary.denied.contains(&line))) {
        return Err(Error::failed(format!("{line}: {}", Answer::Denied.words())));
    }
    settle(hub, session, Query { grant: Some(grant.clone()), reason: reason.into(), ..Query::default() })
        .await
}

/// Puts the question for a grant or a change, and records the grants that its answer gives.
async fn settle(hub: &Arc<Hub>, session: &Arc<Session>, query: Query) -> Result<()> {
    let is_change = query.change.is_some();
    let (subject, mut wanted) = match &query.change {
        Some(change) => (change.words.clone(), change.keeps.clone()),
        None => (query.grant.iter().map(Grant::to_string).collect(), Vec::from_iter(query.grant.clone())),
    };
    let Settled { id, answer, reason, link } = put(hub, session, query)
        .await
        .unwrap_or_else(|error| Settled::unasked(Answer::Unattended, error.cause()));
    if !matches!(answer, Answer::Approved | Answer::Always) {
        let reason = if reason.is_empty() { reason } else { format!(" ({reason})") };
        let lines = Vec::from_iter(wanted.iter().map(Grant::to_string)).join(", ");
        let advice = match answer {
            Answer::Denied => String::new(),
            _ if wanted.is_empty() => ". Tell the user, who must approve such a change each time".into(),
            _ => format!(". Tell the user that you need the grant: {lines}"),
        };
        return Err(Error::failed(format!("{subject}: {}{reason}{advice}", answer.words())));
    }
    if is_change && answer == Answer::Approved {
        wanted.clear();
    }
    let (hub, session) = (hub.clone(), session.clone());
    // A task, since the command that waited for the grant may end as soon as it has it.
    let kept = tokio::spawn(async move {
        for grant in &wanted {
            grants::approve(&hub, &session, grant, answer == Answer::Always).await?;
        }
        hub.servers.get("elevated").write("ask/ctl", format!("kept {id}")).await.ok();
        drop(link);
        Ok(())
    });
    kept.await.map_err(Error::failed)?
}

/// Tells whether the session has `grant`, which may have been remembered for its project since the turn began.
async fn is_granted(hub: &Hub, session: &Arc<Session>, grant: &Grant) -> bool {
    if let Some(eldest) = hub.registry.lineage(session).last() {
        // If the project cannot be read just now, the person is asked.
        resolver::refresh(hub, &eldest).await.ok();
    }
    grant.is_covered(&session.setup().rights.granted())
}

/// Asks whether the turn may start although `hide` cannot be enforced, for the reason `cause`.
pub async fn for_weak_hide(hub: &Arc<Hub>, session: &Arc<Session>, cause: &str) -> Result<()> {
    decide(
        hub,
        session,
        &Grant::WeakHide,
        &format!("{cause}. Only the file tools would refuse what is hidden."),
    )
    .await
}

/// Answers a call of the tool `ask`.
pub async fn call(hub: &Arc<Hub>, session: &Arc<Session>, call: &llm::Call) -> Result<String> {
    let [grant, reason, question] =
        ["grant", "reason", "question"].map(|name| call.arguments[name].as_str().unwrap_or_default().trim());
    let choices =
        Vec::from_iter(call.arguments["choices"].as_array().into_iter().flatten().filter_map(Value::as_str));
    match (grant, question) {
        ("", "") => Err(Error::invalid("give a grant and a reason, or a question and its choices")),
        ("", _) => inquire(hub, session, question, &choices).await,
        (_, "") if choices.is_empty() => for_grant(hub, session, grant, reason).await,
        _ => Err(Error::invalid("ask for a grant or put a question, but not both in one call")),
    }
}

/// Answers the session's file `ask`, which takes a grant and a reason, or `question TEXT` and a choice a line.
pub async fn for_model(hub: &Arc<Hub>, session: &Arc<Session>, first: &str, rest: &str) -> Result<String> {
    match text::first_word(first) {
        ("question", question) => inquire(hub, session, question, &Vec::from_iter(rest.lines())).await,
        _ => for_grant(hub, session, first, rest).await,
    }
}

/// Puts a question of the model's own. Whatever the answer is, it is only passed on.
async fn inquire(hub: &Hub, session: &Arc<Session>, question: &str, choices: &[&str]) -> Result<String> {
    let choices = Vec::from_iter(choices.iter().map(|choice| choice.trim().to_owned()));
    if question.is_empty() || choices.iter().any(String::is_empty) {
        return Err(Error::invalid("the question or one of its choices is empty"));
    }
    if choices.len() > MAX_CHOICES || question.len() + choices.concat().len() > MAX_INQUIRY {
        return Err(Error::invalid(format!(
            "a question has up to {MAX_CHOICES} choices, and {MAX_INQUIRY} bytes in all"
        )));
    }
    let inquiry = Some(Inquiry { text: question.into(), choices });
    let Settled { answer, reason, .. } = put(hub, session, Query { inquiry, ..Query::default() })
        .await
        .unwrap_or_else(|error| Settled::unasked(Answer::Unattended, error.cause()));
    let outcome = answer.words_for_inquiry(&reason);
    let advice =
        if answer == Answer::Replied { "" } else { ". Use your own judgement, and say what you assumed" };
    Ok(format!("{outcome}{advice}\n"))
}

/// Asks for the grant that the model wants.
async fn for_grant(hub: &Arc<Hub>, session: &Arc<Session>, line: &str, reason: &str) -> Result<String> {
    if line.trim().eq_ignore_ascii_case("env") {
        return Ok(variables::offer(hub, session).await? + "\n");
    }
    let grant: Grant = line.parse().map_err(Error::invalid)?;
    if !grant.widens() || grant == Grant::WeakHide {
        return Err(Error::invalid("ask for a grant that gives a right, such as host NAME or read PATH"));
    }
    let grant = resolver::vet(Owner::of(hub, session), &session.setup(), &grant).await?;
    if let Grant::Env(name, value) = &grant {
        variables::require_askable(hub, session, name, value.is_some()).await?;
    }
    if !is_granted(hub, session, &grant).await {
        decide(hub, session, &grant, reason).await?;
    }
    Ok(format!("granted, from your next call: {grant}\n"))
}

/// Settles the grant or the change that a request to netfs waits for. If it is refused, this gives the cause.
/// The caller then passes that to [`announce`].
pub async fn for_connection(hub: &Arc<Hub>, session: &Arc<Session>, line: &str) -> Option<String> {
    let outcome = if let Ok(change) = line.parse::<Change>() {
        let has_keeps = !change.keeps.is_empty() && is_granted(hub, session, &change.keeps[0]).await;
        match has_keeps && change.is_allowed(&session.setup().rights.granted()) {
            true => Ok(()),
            false => settle(hub, session, Query { change: Some(change), ..Query::default() }).await,
        }
    } else {
        let grant = line
            .parse()
            .ok()
            .filter(|grant| matches!(grant, Grant::Host(_) | Grant::Login(_) | Grant::Sign))?;
        if is_granted(hub, session, &grant).await { Ok(()) } else { decide(hub, session, &grant, "").await }
    };
    let refusal = outcome.err().map(|error| error.cause());
    if refusal.is_some() && line.parse() == Ok(Grant::Sign) {
        // If the journal cannot be written, the turn's next event fails it.
        session.record(&Event::notice_once(UNSIGNED.to_owned())).ok();
    }
    refusal
}

/// Lets the requests that wait for `line` go on, or tells them the `refusal`.
pub async fn announce(hub: &Hub, session: &Session, line: &str, refusal: Option<String>) {
    let decided = line.parse().ok().map(|change| (change, refusal.clone()));
    let ruling =
        Ruling { edition: sandbox::next_edition(), refused: line.parse().ok().zip(refusal), decided };
    // If execfs has gone, so have those requests.
    sandbox::of_commands(hub, session).rule(&ruling).await.ok();
}
