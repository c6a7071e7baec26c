//! Passes a running command's notes to the person, and asks them about each host, login and change that it
//! waits for.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use job::ask::{Change, Wish};
use job::{Output, Running};
use ninep::Result;
use session::Event;

use super::ask;
use crate::hub::Hub;
use crate::live::Session;

/// How many refusals are kept for the model.
const MAX_REFUSALS: usize = 8;

pub struct HostQuestions {
    hub: Arc<Hub>,
    session: Arc<Session>,
    /// What has been asked for and not granted. Each is asked for once.
    asked: BTreeSet<String>,
    questions: FuturesUnordered<BoxFuture<'static, (String, Option<String>)>>,
    /// The answers on their way to netfs. Each is noted first, since the command may end as soon as netfs has it.
    announcements: FuturesUnordered<BoxFuture<'static, ()>>,
    /// Each line that was refused, with the cause.
    refusals: Vec<(String, String)>,
}

impl HostQuestions {
    pub fn new(hub: &Arc<Hub>, session: &Arc<Session>) -> Self {
        Self {
            hub: hub.clone(),
            session: session.clone(),
            asked: BTreeSet::new(),
            questions: FuturesUnordered::new(),
            announcements: FuturesUnordered::new(),
            refusals: Vec::new(),
        }
    }

    pub fn is_asking(&self) -> bool {
        !self.questions.is_empty()
    }

    /// The command's next output, or None after anything that this has seen to. Cancelling it loses nothing.
    pub async fn next(&mut self, running: &mut Running) -> Result<Option<Output>> {
        tokio::select! {
            biased;
            Some((line, refusal)) = self.questions.next() => self.answer(line, refusal),
            Some(()) = self.announcements.next() => {}
            output = running.next() => match output? {
                Output::Note(text) => self.session.record(&Event::notice_once(text))?,
                Output::Ask(line) => self.ask(line),
                output => return Ok(Some(output)),
            },
        }
        Ok(None)
    }

    fn ask(&mut self, line: String) {
        if let Some((_, cause)) = self.refusals.iter().find(|(refused, _)| *refused == line) {
            self.answer(line, Some(cause.clone()));
        } else if self.asked.insert(line.clone()) {
            let (hub, session) = (self.hub.clone(), self.session.clone());
            self.questions.push(Box::pin(async move {
                let refusal = ask::for_connection(&hub, &session, &line).await;
                (line, refusal)
            }));
        }
    }

    /// Notes the answer to `line`, and then passes it on to netfs.
    fn answer(&mut self, line: String, refusal: Option<String>) {
        self.asked.remove(&line);
        let is_new =
            self.refusals.len() < MAX_REFUSALS && self.refusals.iter().all(|(refused, _)| *refused != line);
        self.refusals.extend(refusal.clone().filter(|_| is_new).map(|cause| (line.clone(), cause)));
        let (hub, session) = (self.hub.clone(), self.session.clone());
        self.announcements.push(Box::pin(async move { ask::announce(&hub, &session, &line, refusal).await }));
    }

    /// Withdraws what still waits, and gives the refusals in words for the model.
    pub async fn finish(mut self) -> Vec<String> {
        self.questions.clear();
        // A command may have had its answer, and ended, before the grant is on the disk.
        let grants = self.session.setup().rights.granted();
        self.asked.retain(|line| !line.parse().is_ok_and(|asked: rights::Grant| asked.is_covered(&grants)));
        for line in std::mem::take(&mut self.asked) {
            let cause = match line.parse::<Change>() {
                Ok(change) => Wish::Change(change).unasked(),
                Err(_) => format!("{line} is not granted. To wait for an answer, call ask with that grant"),
            };
            self.answer(line, Some(cause));
        }
        self.announcements.collect::<()>().await;
        let for_model = |(line, cause): (String, String)| match line.parse() {
            Ok(rights::Grant::Sign) => ask::UNSIGNED.into(),
            _ => cause,
        };
        self.refusals.into_iter().map(for_model).collect()
    }
}
