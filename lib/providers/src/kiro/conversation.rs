//! A request in the one shape that Kiro accepts: user and assistant in strict turns, no system
//! prompt, and no call to a tool that is not on offer.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use llm::{Image, Message, Request, Role, Tool};
use serde_json::{Value, json};

use super::ORIGIN;
use crate::answer::{own_opaque, replayed};
use crate::completions::without_nulls;
use crate::string;

const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 10_000;

/// Each tool's name, and the one that Kiro knows it by: a letter, then letters, digits and `_`.
#[derive(Default)]
pub struct Names(Vec<(String, String)>);

impl Names {
    pub fn of(tools: &[Tool]) -> Self {
        let mut names = Self::default();
        for (place, Tool { name, .. }) in tools.iter().enumerate() {
            let legal = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
            let mut theirs: String = name.chars().map(legal).take(LONGEST_NAME).collect();
            while !theirs.starts_with(|c: char| c.is_ascii_alphabetic())
                || (theirs != *name && tools.iter().any(|tool| tool.name == theirs))
                || names.0.iter().any(|(_, taken)| *taken == theirs)
            {
                theirs = format!("t{place}_{theirs}");
                theirs.truncate(LONGEST_NAME);
            }
            names.0.push((name.clone(), theirs));
        }
        names
    }

    fn theirs(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(ours, _)| ours == name).map(|(_, theirs)| theirs.as_str())
    }

    pub fn ours<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.iter().find(|(_, theirs)| theirs == name).map_or(name, |(ours, _)| ours)
    }
}

#[derive(Default)]
struct Turn {
    texts: Vec<String>,
    /// The assistant's calls, or the user's results.
    tools: Vec<Value>,
    reasoning: Value,
    images: Vec<Value>,
}

/// The user has the even turns.
#[derive(Default)]
struct Turns {
    turns: Vec<Turn>,
    /// The ids of the latest calls, less those that had to be told as text.
    sent: HashSet<String>,
}

impl Turns {
    /// The latest turn, which is a new one if the other side spoke last.
    fn of(&mut self, role: Role) -> &mut Turn {
        while self.turns.is_empty() || self.turns.len().is_multiple_of(2) != (role == Role::Assistant) {
            self.turns.push(Turn::default());
        }
        let last = self.turns.len() - 1;
        &mut self.turns[last]
    }

    fn say(&mut self, role: Role, text: &str) {
        self.of(role).texts.extend((!text.trim().is_empty()).then(|| text.to_owned()));
    }

    fn user(&mut self, Message { content, images, .. }: &Message) {
        self.say(Role::User, content);
        for Image { media_type, data, .. } in images {
            let format = media_type.trim_start_matches("image/");
            self.of(Role::User).images.push(json!({"format": format, "source": {"bytes": data}}));
        }
    }

    fn assistant(&mut self, message: &Message, opaque: &Value, names: &Names) {
        self.say(Role::Assistant, &message.content);
        if opaque["signature"].is_string() {
            let signed = json!({"text": string(&opaque["text"]), "signature": opaque["signature"]});
            self.of(Role::Assistant).reasoning = json!({"reasoningText": signed});
        } else if opaque["redactedContent"].is_string() {
            self.of(Role::Assistant).reasoning = json!({"redactedContent": opaque["redactedContent"]});
        }
        self.sent.clear();
        for call in &message.tool_calls {
            let Some(name) = names.theirs(&call.name) else {
                self.say(Role::Assistant, &format!("[called {} with {}]", call.name, call.arguments));
                continue;
            };
            let id = &call.id;
            self.of(Role::Assistant)
                .tools
                .push(json!({"toolUseId": id, "name": name, "input": replayed(call).1}));
            self.sent.insert(id.clone());
        }
    }

    fn result(&mut self, Message { content, tool_call_id, is_error, .. }: &Message) {
        let text = if content.trim().is_empty() { "(no output)" } else { content };
        let Some(id) = tool_call_id.as_ref().and_then(|id| self.sent.take(id)) else {
            return self.say(Role::User, &format!("[result of the call]\n{text}"));
        };
        let status = if *is_error { "error" } else { "success" };
        self.of(Role::User)
            .tools
            .push(json!({"toolUseId": id, "status": status, "content": [{"text": text}]}));
    }
}

impl Turn {
    fn wire(self, role: Role) -> Value {
        // A turn with nothing in it is refused.
        let is_empty = self.texts.is_empty() && self.tools.is_empty();
        let content = if is_empty { "(nothing)".to_owned() } else { self.texts.join("\n\n") };
        let tools = (!self.tools.is_empty()).then_some(self.tools);
        if role == Role::Assistant {
            let message = json!({"content": content, "toolUses": tools, "reasoningContent": self.reasoning});
            return json!({"assistantResponseMessage": without_nulls(message)});
        }
        let context = tools.map(|results| json!({"toolResults": results}));
        let images = (!self.images.is_empty()).then_some(self.images);
        let message = json!({"content": content, "userInputMessageContext": context, "images": images});
        json!({"userInputMessage": without_nulls(message)})
    }
}

fn specification((tool, (_, name)): (&Tool, &(String, String))) -> Value {
    let description = if tool.description.trim().is_empty() { &tool.name } else { &tool.description };
    let description = &description[..description.floor_char_boundary(LONGEST_DESCRIPTION)];
    json!({"toolSpecification": {"name": name, "description": description, "inputSchema": {"json": tool.parameters}}})
}

/// A UUID that is the same for every request of a conversation.
fn uuid(conversation: &str) -> String {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, conversation).hash(&mut hasher);
        if conversation.is_empty() { fastrand::u64(..) } else { hasher.finish() }
    };
    let hex = format!("{:016x}{:016x}", half(0), half(1));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

/// The `conversationState` of a request.
pub fn state(request: &Request, names: &Names) -> Value {
    let mut turns = Turns::default();
    if !request.system.is_empty() {
        turns.say(Role::User, &request.system);
        turns.say(Role::Assistant, "I will follow these instructions.");
    }
    for message in &request.messages {
        match message.role {
            Role::User => turns.user(message),
            Role::Assistant => turns.assistant(message, own_opaque(message, &request.choice), names),
            Role::Tool => turns.result(message),
        }
    }
    let mut current = std::mem::take(turns.of(Role::User)).wire(Role::User);
    turns.turns.pop();
    let message = &mut current["userInputMessage"];
    message["origin"] = ORIGIN.into();
    message["modelId"] = request.choice.model.as_str().into();
    if !request.tools.is_empty() {
        message["userInputMessageContext"]["tools"] =
            request.tools.iter().zip(&names.0).map(specification).collect();
    }
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    let history: Vec<_> = turns.turns.into_iter().zip(roles).map(|(turn, role)| turn.wire(role)).collect();
    json!({
        "conversationId": uuid(&request.conversation),
        "chatTriggerType": "MANUAL",
        "history": history,
        "currentMessage": current,
    })
}
