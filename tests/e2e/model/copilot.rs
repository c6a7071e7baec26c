//! GitHub's token exchange, and Copilot's two formats. A model with `codex` in its name has only Responses.

use serde_json::{Value, json};

use super::openai::{OpenAi, delta};
use super::reply::Event;
use super::request::{Refusal, require, string};
use super::responses::Responses;
use super::{Dialect, KEY, Offer, Request};

pub const GITHUB_TOKEN: &str = "ghu_5ecre7scripted";

pub enum Copilot {
    Chat,
    Responses,
}

fn authorize(request: &Request, offer: &Offer) -> Result<(), Refusal> {
    offer.logins.lock().admit(request, 401)?;
    let needed = ["editor-version", "copilot-integration-id", "user-agent"];
    needed
        .iter()
        .try_for_each(|name| require(request.header(name).is_some(), format!("missing {name} header")))
}

fn entry(id: &String, offer: &Offer) -> Value {
    let limits = json!({"max_prompt_tokens": offer.window, "max_context_window_tokens": 2 * offer.window});
    let kind = if id.contains("embed") { "embeddings" } else { "chat" };
    let endpoints = id.contains("codex").then_some(["/responses"]);
    let can = json!({"type": kind, "limits": limits, "supports": {"vision": !id.contains("blind")}});
    json!({"id": id, "capabilities": can, "supported_endpoints": endpoints})
}

impl Copilot {
    fn format(&self) -> &dyn Dialect {
        match self {
            Self::Chat => &OpenAi,
            Self::Responses => &Responses,
        }
    }
}

impl Dialect for Copilot {
    fn path(&self) -> &'static str {
        self.format().path().trim_start_matches("/v1")
    }

    fn describe(&self, request: &Request, offer: &Offer) -> Option<Result<Value, Refusal>> {
        let models: Vec<_> = offer.models.iter().map(|id| entry(id, offer)).collect();
        let given = request.header("authorization").unwrap_or_default();
        Some(match request.path.as_str() {
            "/models" => authorize(request, offer).map(|()| json!({"data": models})),
            "/copilot_internal/v2/token" if given.strip_prefix("token ") == Some(GITHUB_TOKEN) => {
                let mut logins = offer.logins.lock();
                let api = format!("http://{}", request.header("host")?);
                Ok(json!({"token": logins.issue(), "refresh_in": logins.life, "endpoints": {"api": api}}))
            }
            "/copilot_internal/v2/token" => {
                Err(Refusal { status: 401, code: "", message: format!("Bad credentials: {given}") })
            }
            _ => return None,
        })
    }

    fn read(&self, request: &mut Request, offer: &Offer) -> Result<(), Refusal> {
        authorize(request, offer)?;
        require(matches!(request.header("x-initiator"), Some("user" | "agent")), "invalid X-Initiator")?;
        let fits = string(&request.body["model"]).contains("codex") == matches!(self, Self::Responses);
        require(fits, format!("the model is not accessible via the {} endpoint", self.path()))?;
        let mut inner = request.clone();
        inner.headers.insert("authorization".into(), format!("Bearer {KEY}"));
        self.format().read(&mut inner, &Offer { window: u64::MAX, ..offer.clone() })?;
        *request = Request { headers: request.headers.clone(), ..inner };
        let is_announced = request.header("copilot-vision-request") == Some("true");
        require(request.images.is_empty() || is_announced, "missing required Copilot-Vision-Request header")?;
        let message = "prompt token count exceeds the limit".into();
        let overflow = Refusal { status: 400, code: "model_max_prompt_tokens_exceeded", message };
        if request.tokens() > offer.window { Err(overflow) } else { Ok(()) }
    }

    fn error(&self, refusal: &Refusal) -> Value {
        OpenAi.error(refusal)
    }

    fn content_type(&self) -> &'static str {
        "text/event-stream"
    }

    fn encode(&self, event: Event, request: &Request, place: usize) -> String {
        match (self, event) {
            (Self::Chat, Event::Reasoning(text)) => {
                delta(json!({"reasoning_text": text, "reasoning_opaque": "sealed"}))
            }
            (_, event) => self.format().encode(event, request, place),
        }
    }
}
