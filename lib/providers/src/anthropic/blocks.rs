//! Anthropic's stream of content blocks.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::answer::{Answer, Draft, extend};
use crate::framing::Events;
use crate::{items, string};

#[derive(Default)]
pub struct Blocks {
    /// The fingerprint of the request.
    prefix: Value,
    /// By index. A call is held as its place in the answer.
    blocks: BTreeMap<u64, Value>,
    uncached: u64,
    is_in_block: bool,
}

impl Events for Blocks {
    fn event(&mut self, event: &Value, answer: &mut Answer) {
        let index = event["index"].as_u64().unwrap_or(0);
        match string(&event["type"]) {
            "message_start" => self.message(&event["message"], answer),
            "content_block_start" => {
                self.is_in_block = true;
                self.start(index, &event["content_block"], answer)
            }
            "content_block_stop" => self.is_in_block = false,
            // Thinking that is not shown, and input that is buffered, send nothing else.
            "ping" if self.is_in_block => answer.beats += 1,
            "content_block_delta" => self.delta(index, &event["delta"], answer),
            "message_delta" => {
                self.usage(&event["usage"], answer);
                self.stop(&event["delta"], answer);
            }
            "message_stop" => answer.closed = true,
            // A server that does not stream sends the message alone.
            "message" => self.message(event, answer),
            _ => {}
        }
    }
}

impl Blocks {
    pub fn after(prefix: Value) -> Self {
        Self { prefix, ..Self::default() }
    }

    fn message(&mut self, message: &Value, answer: &mut Answer) {
        (0..).zip(items(&message["content"])).for_each(|(index, block)| self.start(index, block, answer));
        self.usage(&message["usage"], answer);
        self.stop(message, answer);
    }

    fn start(&mut self, index: u64, block: &Value, answer: &mut Answer) {
        let kept = match string(&block["type"]) {
            "tool_use" => {
                let id = string(&block["id"]).into();
                let name = string(&block["name"]).into();
                let mut call = Draft { id, name, ..Draft::default() };
                if block["input"] != json!({}) {
                    call.append(&block["input"]);
                }
                answer.calls.push(call);
                json!({"type": "tool_use", "place": answer.calls.len() - 1})
            }
            "text" | "thinking" | "redacted_thinking" => block.clone(),
            _ => return,
        };
        answer.text(string(&block["text"]));
        answer.reasoning(string(&block["thinking"]));
        answer.hidden += kept.to_string().len();
        self.blocks.insert(index, kept);
    }

    fn delta(&mut self, index: u64, delta: &Value, answer: &mut Answer) {
        let Some(block) = self.blocks.get_mut(&index) else { return };
        answer.text(string(&delta["text"]));
        answer.reasoning(string(&delta["thinking"]));
        answer.hidden += string(&delta["signature"]).len();
        for field in ["text", "thinking", "signature"].into_iter().filter(|field| delta[field].is_string()) {
            extend(&mut block[field], string(&delta[field]));
        }
        if let Some(call) = block["place"].as_u64().and_then(|place| answer.calls.get_mut(place as usize)) {
            call.append(&delta["partial_json"]);
        }
    }

    /// Counts are totals so far, and any may be left out.
    fn usage(&mut self, counts: &Value, Answer { usage, .. }: &mut Answer) {
        for (field, count) in [
            ("input_tokens", &mut self.uncached),
            ("output_tokens", &mut usage.output),
            ("cache_read_input_tokens", &mut usage.cache_read),
            ("cache_creation_input_tokens", &mut usage.cache_write),
        ] {
            *count = counts[field].as_u64().unwrap_or(*count);
        }
        usage.input = self.uncached.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
    }

    fn stop(&mut self, message: &Value, answer: &mut Answer) {
        let Some(reason) = message["stop_reason"].as_str() else { return };
        answer.stop = reason.to_owned();
        // Thinking that was cut off has no signature, and would be refused.
        self.blocks.retain(|_, block| block["type"] != "thinking" || !string(&block["signature"]).is_empty());
        if self.blocks.values().any(|block| string(&block["type"]).ends_with("thinking")) {
            answer.opaque = json!({"prefix": self.prefix, "blocks": Vec::from_iter(self.blocks.values())});
        }
    }
}
