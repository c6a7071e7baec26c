//! Events as the protocol's updates, and the end of a turn as its stop reason.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{ContentChunk, SessionUpdate, StopReason};
use llm::Finish;
use ninep::NodeRef;
use session::{Chat, Event, Outcome, Prompt};

use super::auth;
use super::calls::{self, Calls};
use super::commands::Sent;
use super::editor::{coded, fenced, message, notice};

#[derive(Default)]
pub struct Transcript {
    pub calls: Calls,
    /// Someone has put something in the session, or named it.
    pub is_used: bool,
    /// The editor has shown these itself.
    expected: Vec<Sent>,
    /// Of the turn's last answer.
    finish: Finish,
    /// The provider has not accepted the key in this turn.
    is_unauthorized: bool,
    /// The last prompt has led to a request.
    pub has_requested: bool,
    /// A call has ended well since the last prompt.
    pub has_results: bool,
    /// Of the last turn that the editor waited for.
    ending: Option<Result<StopReason, Error>>,
}

impl Transcript {
    pub fn expect(&mut self, sent: Sent) {
        self.expected.push(sent);
    }

    /// A command that took no turn has ended well.
    pub fn take_ending(&mut self) -> Result<StopReason, Error> {
        self.expected.clear();
        self.ending.take().unwrap_or(Ok(StopReason::EndTurn))
    }

    /// `number` is the event's place in the journal. `is_awaited` if a prompt of the editor's is unanswered.
    pub async fn render(
        &mut self,
        session: &NodeRef,
        event: &Event,
        number: u64,
        is_awaited: bool,
    ) -> Option<SessionUpdate> {
        self.is_used |= matches!(
            event,
            Event::Prompt(_)
                | Event::Queued(_)
                | Event::Ran { .. }
                | Event::Renamed { .. }
                | Event::Titled { .. }
        );
        self.calls.originals.note(event);
        match event {
            Event::Configured(setup) => {
                self.calls.setup.clone_from(setup);
                None
            }
            Event::Prompt(prompt) => {
                self.finish = Finish::Complete;
                self.is_unauthorized = false;
                self.has_requested = false;
                self.has_results = false;
                (!self.take_expected(prompt)).then(|| said(prompt.marked()))
            }
            Event::Ran { command, output, code } => {
                Some(said(fenced("", &format!("$ {command}\n{output}[exit {code}]"))))
            }
            Event::Text { text } => Some(message(text::plain(text))),
            Event::Reasoning { text } => {
                Some(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text::plain(text).into())))
            }
            Event::Response(ending) => {
                self.finish = ending.finish;
                None
            }
            Event::Requested => {
                self.has_requested = true;
                None
            }
            Event::Refused => {
                self.finish = Finish::Refused;
                None
            }
            Event::Unauthorized => {
                self.is_unauthorized = true;
                None
            }
            Event::Sources(sources) => Some(calls::sources(sources, number)),
            Event::Call(call) => Some(self.calls.begin(call, number)),
            Event::Result { id, name, output, is_error } => {
                self.has_results |= !is_error;
                Some(self.calls.end(session, id, name, output, *is_error, number).await)
            }
            Event::End { outcome, text } => {
                let reason = stop_reason(*outcome, self.finish);
                // The account of a turn that its budget ended has been streamed already.
                let text = if *outcome == Outcome::Limited { session::split_account(text).0 } else { text };
                if is_awaited {
                    let error = if self.is_unauthorized {
                        auth::required(text)
                    } else {
                        coded(Error::internal_error(), text)
                    };
                    self.ending = Some(reason.ok_or(error));
                }
                // A failure that the editor waits for reaches it as the prompt's error.
                let is_told = *outcome == Outcome::Done || is_awaited && reason.is_none();
                (!is_told).then(|| notice(text))
            }
            Event::Asked(_) => None,
            // The rest are notices, in the words of the `chat` file, or else not for people.
            _ => {
                let line = Chat::default().render(event);
                (!line.is_empty()).then(|| notice(line.trim_start_matches(":: ")))
            }
        }
    }

    fn take_expected(&mut self, prompt: &Prompt) -> bool {
        let is_this = |sent: &Sent| match sent {
            Sent::Text(text) => text.split_whitespace().eq(prompt.text.split_whitespace()),
            Sent::Command => true,
            Sent::Nothing => false,
        };
        let found = self.expected.iter().position(is_this).filter(|_| prompt.from.is_none());
        found.map(|at| self.expected.remove(at)).is_some()
    }
}

/// Joins each run of pieces of text or of reasoning, because an update costs far more than its few letters do.
/// Each event comes with the number of `events` that it stands for.
pub fn joined(events: impl Iterator<Item = Event>) -> Vec<(Event, u64)> {
    let mut joined = Vec::new();
    for event in events {
        match (joined.last_mut(), event) {
            (Some((Event::Text { text }, count)), Event::Text { text: more })
            | (Some((Event::Reasoning { text }, count)), Event::Reasoning { text: more }) => {
                text.push_str(&more);
                *count += 1;
            }
            (_, event) => joined.push((event, 1)),
        }
    }
    joined
}

fn said(text: String) -> SessionUpdate {
    SessionUpdate::UserMessageChunk(ContentChunk::new(text.into()))
}

/// None for a failure, which the protocol has no reason for. A hook's block is one, because an editor erases the
/// turn on `refusal`, and the hook's reason with it.
fn stop_reason(outcome: Outcome, finish: Finish) -> Option<StopReason> {
    match (outcome, finish) {
        (Outcome::Stopped, _) => Some(StopReason::Cancelled),
        (Outcome::Limited, _) => Some(StopReason::MaxTurnRequests),
        (Outcome::Failed, Finish::Refused) => Some(StopReason::Refusal),
        (Outcome::Done, Finish::Cut) => Some(StopReason::MaxTokens),
        (Outcome::Done, _) => Some(StopReason::EndTurn),
        (Outcome::Failed | Outcome::Interrupted | Outcome::Blocked, _) => None,
    }
}
