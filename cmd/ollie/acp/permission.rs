//! A session's questions, as requests for permission, or as forms if they ask for no right.

mod inquiry;

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    SessionUpdate, ToolCall, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use ninep::{Files, NodeRef};
use session::{Answer, Event, Question};
use tokio_util::task::AbortOnDropHandle;

use super::editor::{Editor, fenced};

/// The questions that wait. One that a replay shows to be answered is never put to the editor.
#[derive(Default)]
pub struct Questions {
    unasked: Vec<Question>,
    /// Dropping one withdraws its request, as when a shell answers first.
    asked: HashMap<String, AbortOnDropHandle<()>>,
}

impl Questions {
    pub fn note(&mut self, event: &Event) -> Vec<SessionUpdate> {
        match event {
            Event::Asked(question) => {
                self.unasked.push(question.clone());
                Vec::new()
            }
            Event::Answered { id, answer, .. } => {
                self.unasked.retain(|question| question.id != *id);
                let is_given = matches!(answer, Answer::Approved | Answer::Always | Answer::Replied);
                let status = if is_given { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
                let update = ToolCallUpdate::new(call_id(id), ToolCallUpdateFields::new().status(status));
                Vec::from_iter(self.asked.remove(id).map(|_| SessionUpdate::ToolCallUpdate(update)))
            }
            _ => Vec::new(),
        }
    }

    pub fn ask(&mut self, root: &NodeRef, editor: &Editor) {
        for question in self.unasked.drain(..) {
            let call = question.inquiry().map_or_else(
                || describe(&question),
                |(text, _)| inquiry::describe(call_id(&question.id), &question.session, text),
            );
            editor.send(SessionUpdate::ToolCall(call.clone()));
            let id = question.id.clone();
            let task = tokio::spawn(ask(root.clone(), editor.clone(), question, call));
            self.asked.insert(id, AbortOnDropHandle::new(task));
        }
    }
}

fn call_id(question: &str) -> ToolCallId {
    format!("question-{question}").into()
}

/// A question is a call of its own, since it may come from a child or a detached command.
fn describe(asked: &Question) -> ToolCall {
    let Question { id, cwd, question, reason, keeps, .. } = asked;
    let session = asked.asker();
    if let Some(call) = asked.call() {
        let diff = &asked.diff;
        let title = diff.lines().next().filter(|_| !call.starts_with("shell ")).unwrap_or(call);
        let detail = fenced("", &format!("{title}\nSession {session} asks, in {cwd}, because {reason}"));
        let content = [detail].into_iter().chain((!diff.is_empty()).then(|| fenced("diff", diff)));
        return ToolCall::new(call_id(id), title)
            .kind(ToolKind::Other)
            .content(content.map(Into::into).collect());
    }
    let title = match asked.command() {
        Some(command) => format!("Run outside the sandbox: {command}"),
        None if keeps.is_some() => format!("With your login: {question}"),
        None => format!("Grant {question}"),
    };
    let reason = asked.remark().unwrap_or_default();
    let detail = fenced("", &format!("{title}\nSession {session} asks, in {cwd}\n{reason}"));
    ToolCall::new(call_id(id), title).kind(ToolKind::Other).content(vec![detail.into()])
}

/// Each option's id is its verb in `ask/ctl`.
fn options(question: &Question) -> Vec<PermissionOption> {
    let approve = |name| PermissionOption::new("approve", name, PermissionOptionKind::AllowOnce);
    let always =
        PermissionOption::new("always", "Always, in this project", PermissionOptionKind::AllowAlways);
    let deny = PermissionOption::new("deny", "Refuse", PermissionOptionKind::RejectOnce);
    match question.command() {
        Some(_) => vec![approve("Run it, with all your rights"), deny],
        None if !question.has_always() => vec![approve("Do it, this once"), deny],
        None if question.keeps.is_some() => vec![approve("Do it, this once"), always, deny],
        None => vec![approve("Grant it to this session"), always, deny],
    }
}

/// Puts `question` to the editor, and its answer in `ask/ctl`.
async fn ask(root: NodeRef, editor: Editor, question: Question, call: ToolCall) {
    let id = &question.id;
    let verdict = match question.inquiry() {
        Some((text, choices)) if editor.has_forms => inquiry::by_form(&editor, id, text, choices).await,
        Some((_, [])) => Some(format!("deny {id} this editor takes no typed answer, so ask in your reply")),
        Some((_, choices)) => pick(&editor, call, inquiry::options(choices), id).await,
        None => pick(&editor, call, options(&question), id).await,
    };
    // A cancelled turn withdraws its questions itself, and may do so first.
    let is_cancelled = verdict.is_none();
    if let Err(error) = root.write("ask/ctl", verdict.unwrap_or_else(|| format!("deny {id}"))).await
        && !is_cancelled
    {
        editor.notice(&format!("the answer was not taken: {error}"));
    }
}

/// Returns the line of `ask/ctl` for the option that is picked, or `None` if the request is cancelled. Anything
/// but the choice of an offered option is a refusal.
async fn pick(editor: &Editor, call: ToolCall, options: Vec<PermissionOption>, id: &str) -> Option<String> {
    let request = RequestPermissionRequest::new(editor.session.clone(), call.into(), options.clone());
    let response = editor.connection.send_request(request).block_task().await;
    let outcome = response.map(|response| response.outcome);
    let (verb, number) = match &outcome {
        Ok(RequestPermissionOutcome::Cancelled) => return None,
        Ok(RequestPermissionOutcome::Selected(picked))
            if options.iter().any(|option| option.option_id == picked.option_id) =>
        {
            text::first_word(&picked.option_id.0)
        }
        _ => ("deny", ""),
    };
    Some(format!("{verb} {id} {number}"))
}
