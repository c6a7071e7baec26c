//! The text to insert at an editor's cursor.

use std::sync::Arc;

use llm::Choice;
use ninep::Result;
use providers::{Backends, Gap};
use serde::Deserialize;

use crate::generate::{answer, refusal, request};

/// The bytes on each side of the cursor that the model sees. Somebody is waiting to type on.
const BEFORE: usize = 12_000;
const AFTER: usize = 4_000;
const SYSTEM: &str = "You complete code and text in an editor. Reply with only the text to insert at \
    <CURSOR>. Do not repeat what is before or after it. Give no explanation and no code fences.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    file: Option<String>,
    prefix: String,
    suffix: Option<String>,
    backend: Option<String>,
    model: Option<String>,
}

pub async fn complete(backends: Arc<Backends>, query: &str) -> Result<String> {
    let Query { file, prefix, suffix, backend, model } = service::parse_json(query)?;
    let suffix = suffix.unwrap_or_default();
    let gap = Gap {
        prefix: &prefix[prefix.ceil_char_boundary(prefix.len().saturating_sub(BEFORE))..],
        suffix: &suffix[..suffix.floor_char_boundary(AFTER)],
    };
    let choice = choice(&backends, backend, model);
    if let Some(middle) = backends.fill(&choice, gap).await.map_err(refusal)? {
        let middle = text::plain(&middle);
        // Such a model writes no prose, so a fence can only be where it runs on past the code.
        return Ok(if is_fence(&middle) { fenced(&middle) } else { before_fence(&middle) }.to_owned());
    }
    let file = text::escaped(&text::abridged(&file.unwrap_or_default(), 400));
    let prompt = format!("File: {file}\n\n{}<CURSOR>{}", gap.prefix, gap.suffix);
    let reply = answer(backends, request(choice, SYSTEM, prompt)).await?;
    Ok(unrepeated(fenced(&reply).trim_end_matches('\n'), gap).replace("<CURSOR>", ""))
}

/// The configured model belongs to the configured backend, and is no default for another.
fn choice(backends: &Backends, backend: Option<String>, model: Option<String>) -> Choice {
    let settings = backends.settings();
    let given = |name: Option<String>| name.filter(|name| !name.trim().is_empty());
    let usual = settings.get("OLLIE_COMPLETE_BACKEND").map_or_else(|| settings.backend(), str::to_owned);
    let backend = given(backend).unwrap_or_else(|| usual.clone());
    let is_usual = backend.trim().eq_ignore_ascii_case(usual.trim());
    let usual_model = settings.get("OLLIE_COMPLETE_MODEL").filter(|_| is_usual).unwrap_or_default();
    Choice { backend, model: given(model).unwrap_or_else(|| usual_model.to_owned()), window: None }
}

fn is_fence(line: &str) -> bool {
    line.trim_start().starts_with("```")
}

fn before_fence(text: &str) -> &str {
    let end = text.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    if end == text.len() { text } else { text[..end].trim_end_matches('\n') }
}

/// What is in the first fenced block, or all of `reply` if it has none.
fn fenced(reply: &str) -> &str {
    let before = before_fence(reply);
    let Some(block) = reply[before.len()..].trim_start().strip_prefix("```") else { return reply };
    let (first_line, rest) = block.split_once('\n').unwrap_or((block, ""));
    match first_line.split_once("```") {
        Some((inline, _)) => inline,
        None if rest.trim().is_empty() => before,
        None => before_fence(rest).trim_end_matches('\n').trim_end_matches("```"),
    }
}

/// A chat model often starts again from the top of the text, or of the cursor's line.
fn unrepeated<'a>(reply: &'a str, gap: Gap) -> &'a str {
    let line = gap.prefix.rsplit('\n').next().unwrap_or_default();
    // A short start, such as `(`, may rightly come twice.
    let mut starts = [gap.prefix, line, line.trim_start()].into_iter().filter(|start| start.len() > 3);
    let Some(rest) = starts.find_map(|start| reply.strip_prefix(start)) else { return reply };
    rest.strip_suffix(gap.suffix.trim_end()).unwrap_or(rest)
}
