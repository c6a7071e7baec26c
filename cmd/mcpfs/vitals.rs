//! What a server's lives share with those who call it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rmcp::service::ClientInitializeError;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::{Notify, watch};

use crate::config::{Address, Spec};
use crate::context::Context;
use crate::secrets::Secrets;
use crate::tokens::Tokens;
use crate::tool::Tool;

#[derive(Clone)]
pub enum State {
    Starting,
    Running(Peer<RoleClient>),
    Failed(String),
}

pub struct Vitals {
    pub name: String,
    pub spec: Spec,
    pub context: Arc<Context>,
    /// Those of its URL, if it has one.
    pub tokens: Option<Tokens>,
    pub state: watch::Sender<State>,
    /// The last that it listed. They outlast its death, so that a call can bring it back.
    pub tools: parking_lot::Mutex<Option<Arc<[Tool]>>>,
    /// Raised when a call ends with no answer.
    pub doubt: Notify,
    pub calls: AtomicUsize,
    /// It last spoke a revision that has `initialize`, so its next start needs no probe.
    pub is_old: AtomicBool,
}

impl Vitals {
    pub fn new(name: &str, spec: Spec, context: &Arc<Context>) -> Self {
        let tokens = match &spec.address {
            Address::Web { url, .. } => Some(context.vault.of(url)),
            Address::Program(_) => None,
        };
        Self {
            name: name.to_owned(),
            spec,
            context: context.clone(),
            tokens,
            state: watch::Sender::new(State::Starting),
            tools: Default::default(),
            doubt: Notify::new(),
            calls: AtomicUsize::new(0),
            is_old: AtomicBool::new(false),
        }
    }

    fn seen_tokens(&self) -> Vec<String> {
        self.tokens.as_ref().map(Tokens::seen).unwrap_or_default()
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::all(&self.spec.address, &self.seen_tokens())
    }

    pub fn credentials(&self) -> Secrets {
        Secrets::credentials(&self.spec.address, &self.seen_tokens())
    }

    /// One line, with no secret in it.
    pub fn diagnosis(&self, cause: &str) -> String {
        let cause = text::plain(&self.secrets().hide(cause));
        text::abridged(&cause, 800).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn note(&self, cause: &str) {
        self.context.notes.note("mcp", format!("{}: {}", self.name, self.diagnosis(cause)));
    }

    /// Whether its entry says who is asking, which leaves no room for a login.
    pub fn has_own_authorization(&self) -> bool {
        let Address::Web { headers, .. } = &self.spec.address else { return false };
        headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// The cause, or for a 401 its cure.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        let cure = format!("run ollie login --mcp {}", self.name);
        if self.tokens.is_none() || !is_unauthorized(error) {
            format!("{error:#}")
        } else if self.has_own_authorization() {
            format!("it refuses its Authorization header (HTTP 401): correct that, or remove it and {cure}")
        } else {
            format!("it needs a login (HTTP 401): {cure}")
        }
    }
}

pub fn is_unauthorized(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(ClientInitializeError::is_authorization_required)
        || error.downcast_ref().is_some_and(ServiceError::is_authorization_required)
        // rmcp gives a 401 that has no challenge only as text.
        || format!("{error:#}").contains("401 Unauthorized")
}
