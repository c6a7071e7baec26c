//! An effort, as the kind of thinking that a model takes.

use llm::Request;
use serde_json::{Value, json};

use crate::optional::{Parameter, Refused, efforts_near};

const LEAST_BUDGET: u64 = 1_024;

pub struct Thinking<'a> {
    /// The model's, which a gateway may leave out.
    pub capabilities: &'a Value,
    pub is_official: bool,
    /// The output limit, unless the conversation is at a point where no budget can begin.
    pub limit: Option<u64>,
}

impl Thinking<'_> {
    pub fn parameters(&self, Request { choice, params, .. }: &Request, refused: &Refused) -> Vec<Parameter> {
        let takes = |kind: &str| self.capabilities["thinking"]["types"][kind]["supported"].as_bool();
        let of = |thinking| refused.usable(&choice.model, [("thinking", thinking)]);
        // Unless it is asked for a summary, a model that thinks sends none of it.
        let adaptive = |effort: Option<&str>| {
            let is_taken = |level: &&str| {
                let effort = &self.capabilities["effort"];
                !["none", "minimal"].contains(level)
                    && effort["supported"] != false
                    && effort[level]["supported"] != false
            };
            let levels = efforts_near(effort).into_iter().filter(is_taken);
            let effort =
                refused.first(&choice.model, levels.map(|level| ("output_config.effort", json!(level))));
            of(json!({"type": "adaptive", "display": "summarized"})).into_iter().chain(effort).collect()
        };
        let is_adaptive = takes("adaptive").unwrap_or(self.is_official);
        let samples = params.temperature.or(params.top_p).is_some();
        match params.reasoning_effort.as_deref() {
            None if is_adaptive && (!samples || takes("disabled") == Some(false)) => adaptive(None),
            None => Vec::new(),
            Some("none") => {
                let off = [
                    ("disabled", takes("disabled") != Some(false)),
                    ("between_tools", takes("between_tools") == Some(true)),
                ];
                let off = off
                    .into_iter()
                    .filter(|kind| kind.1)
                    .map(|(kind, _)| ("thinking", json!({"type": kind})));
                match refused.first(&choice.model, off) {
                    None if takes("adaptive") != Some(false) => adaptive(Some("none")),
                    off => off.into_iter().collect(),
                }
            }
            effort if is_adaptive => adaptive(effort),
            Some(effort) => {
                let budget = self.limit.and_then(|limit| budget(effort, limit));
                of(json!(budget.map(|tokens| json!({"type": "enabled", "budget_tokens": tokens}))))
            }
        }
    }
}

/// The tokens to think in, which leave a quarter of `limit` for the answer.
fn budget(effort: &str, limit: u64) -> Option<u64> {
    let wanted = match effort {
        "minimal" => LEAST_BUDGET,
        "low" => 2_048,
        "medium" => 8_192,
        "high" => 16_384,
        _ => u64::MAX,
    };
    Some(wanted.min(limit / 4 * 3)).filter(|&tokens| tokens >= LEAST_BUDGET)
}
