//! Images in a request: where they go, and doing without them.

use llm::{Message, Role};

use crate::{Failure, Kind};

/// The text of a message that only holds the images of tool results.
pub const OF_RESULTS: &str = "[the images of the results above]";

/// How a refusal names images. They are whole words, so that "provisioned" is none of them.
const WORDS: [&str; 5] = ["image", "images", "vision", "multimodal", "modal"];

/// Most formats take images only from the user, so those of results follow them as a message.
pub fn lift(messages: &mut Vec<Message>) {
    let mut images = Vec::new();
    let mut rest = std::mem::take(messages).into_iter().peekable();
    while let Some(mut message) = rest.next() {
        if message.role == Role::Tool {
            images.append(&mut message.images);
        }
        messages.push(message);
        if !images.is_empty() && rest.peek().is_none_or(|next| next.role != Role::Tool) {
            messages.push(Message { images: std::mem::take(&mut images), ..Message::user(OF_RESULTS) });
        }
    }
}

pub fn any(messages: &[Message]) -> bool {
    messages.iter().any(|message| !message.images.is_empty())
}

/// Takes every image out, and gives their ids.
pub fn withhold(messages: &mut [Message]) -> Vec<String> {
    let ids: Vec<_> = messages.iter().flat_map(|it| &it.images).map(|image| image.id.clone()).collect();
    messages.iter_mut().for_each(|message| message.withhold(&ids));
    ids
}

/// Takes out the images that `refusal` may be about: those that no answer has followed, or else all.
pub fn withhold_refused(messages: &mut [Message], refusal: &Failure) -> Vec<String> {
    let cause = refusal.cause.to_lowercase();
    let names_them = cause.split(|c: char| !c.is_alphabetic()).any(|word| WORDS.contains(&word));
    let is_named = names_them
        && !matches!(refusal.kind, Kind::Key | Kind::Quota | Kind::Unreachable)
        && refusal.status != Some(429);
    let fresh = messages.iter().rposition(|it| it.role == Role::Assistant).unwrap_or(0);
    if any(&messages[fresh..]) && (is_named || refusal.kind == Kind::Invalid || refusal.status == Some(413)) {
        return withhold(&mut messages[fresh..]);
    }
    if is_named { withhold(messages) } else { Vec::new() }
}
