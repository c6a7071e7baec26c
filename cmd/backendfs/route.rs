//! Chooses a model for a task by asking a small one.

use std::sync::Arc;
use std::time::Duration;

use llm::Choice;
use ninep::{Error, Notes, Result};
use providers::Backends;

use crate::generate::{answer, request};

const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_TASK: usize = 8_000;
const SYSTEM: &str = "Choose the model for the user's task: a small, cheap one if the task is simple, and the \
    most capable if it is hard. Do not do the task. Reply with exactly one of these lines:";

#[derive(Clone, Copy)]
struct Candidate<'a> {
    backend: &'a str,
    model: &'a str,
}

impl Candidate<'_> {
    fn line(self) -> String {
        format!("{} {}\n", text::pair("backend", self.backend), text::pair("model", self.model))
    }
}

/// One of the lines of `models`, as pairs. Why it is only the fallback goes in `notes`.
pub async fn route(backends: Arc<Backends>, models: &str, task: &str, notes: &Notes) -> Result<String> {
    if task.trim().is_empty() {
        return Err(Error::invalid("the task is empty"));
    }
    let listed = models.lines().filter_map(|line| line.split_once('\t'));
    let can_chat = listed.filter(|(_, model)| !model.contains("embed"));
    let candidates: Vec<_> = can_chat.map(|(backend, model)| Candidate { backend, model }).collect();
    let first = match candidates[..] {
        [] => return Err(Error::invalid("no enabled backend lists a chat model; errors says why")),
        [only] => return Ok(only.line()),
        [first, ..] => first,
    };
    let cause = match classify(backends.clone(), &candidates, task).await {
        Ok(chosen) => return Ok(chosen.line()),
        Err(cause) => cause,
    };
    let usual = backends.info(&Choice::default()).await.ok();
    let is_usual = |it: &Candidate| usual.iter().any(|to| to.backend == it.backend && to.model == it.model);
    let fallback = candidates.into_iter().find(is_usual).unwrap_or(first).line();
    notes.note("route", format!("fell back to {}: {cause}", fallback.trim_end()));
    Ok(fallback)
}

async fn classify<'a>(
    backends: Arc<Backends>,
    candidates: &[Candidate<'a>],
    task: &str,
) -> Result<Candidate<'a>, String> {
    let settings = backends.settings();
    let backend = settings.get("OLLIE_ROUTE_BACKEND").unwrap_or("ollama").trim().to_lowercase();
    let usual_model = if backend == "ollama" { "qwen3:8b" } else { "" };
    let model = settings.get("OLLIE_ROUTE_MODEL").unwrap_or(usual_model).to_owned();
    let menu: String = candidates.iter().map(|candidate| candidate.line()).collect();
    let effort = (backend == "ollama").then(|| "none".to_owned());
    let choice = Choice { backend, model, window: None };
    let task = text::abridged(task.trim(), LONGEST_TASK);
    let mut request = request(choice, &format!("{SYSTEM}\n\n{menu}"), task);
    request.params.reasoning_effort = effort;
    let late = |_| format!("the classifier gave no answer in {} s", PATIENCE.as_secs());
    let reply = tokio::time::timeout(PATIENCE, answer(backends, request)).await.map_err(late)?;
    let reply = reply.map_err(|error| error.detail.to_string())?;
    named(&reply, candidates).ok_or_else(|| {
        format!("the classifier named no one listed model: {:?}", text::abridged(reply.trim(), 200))
    })
}

/// The one candidate that `reply` names. Its backend matters only if two have the model.
fn named<'a>(reply: &str, candidates: &[Candidate<'a>]) -> Option<Candidate<'a>> {
    if let Some(exact) = candidates.iter().find(|it| it.line().trim() == reply.trim()) {
        return Some(*exact);
    }
    let words = reply.split(|c: char| c.is_whitespace() || "=\"'`*,(){}".contains(c));
    let words: Vec<_> = words.map(|word| word.trim_end_matches(['.', ':'])).collect();
    let says = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name));
    let mut named: Vec<_> = candidates.iter().filter(|it| says(it.model)).collect();
    if named.len() > 1 {
        named.retain(|it| says(it.backend));
    }
    if let [only] = named[..] { Some(*only) } else { None }
}
