//! A peer's message is answered by the end of the turn that takes it, unless the agent has written back.

use std::sync::Arc;

use session::{Event, Lane, Outcome, Prompt};

use crate::caller::Caller;
use crate::hub::Hub;
use crate::live::Session;

/// Takes in an event of the turn.
pub fn note(session: &Session, event: &Event) {
    if let Event::Prompt(Prompt { asker: Some(key), .. }) = event {
        session.askers.lock().insert(key.clone());
    }
}

/// An answer names no asker, so it draws none.
pub fn answer(hub: &Arc<Hub>, session: &Arc<Session>, outcome: Outcome, text: &str) {
    let askers = std::mem::take(&mut *session.askers.lock());
    let linked = askers
        .iter()
        .filter(|key| outcome != Outcome::Stopped && session.summary(|summary| summary.peers.contains(*key)));
    let text = if outcome == Outcome::Done { text.to_owned() } else { format!("error: {text}") };
    for peer in linked.filter_map(|key| hub.registry.by_key(key)) {
        let prompt = Caller { hub: hub.clone(), agent: Some(session.clone()) }.prompt();
        if let Err(error) =
            prompt.and_then(|prompt| peer.submit(Prompt { text: text.clone(), ..prompt }, Lane::Peer))
        {
            session
                .record(&Event::notice(format!("{} was not sent the answer: {}", peer.name(), error.cause())))
                .ok();
        }
    }
}
