//! OpenAI itself, by its Responses API, and the many servers that copy its chat completions.

use std::collections::HashMap;

use async_trait::async_trait;
use llm::Request;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use settings::Settings;

use crate::answer::Decoder;
use crate::completions::{self, Deltas};
use crate::endpoint::{Endpoint, Maker, fetch};
use crate::framing::Framed;
use crate::optional::{Parameter, Refused, with};
use crate::responses::{self, Items};
use crate::{Failure, Kind, Provider, items};

pub const MAKER: Maker = Maker {
    name: "openai",
    url: "https://api.openai.com",
    key: Some("OPENAI_API_KEY"),
    base: |path| {
        if path.is_empty() {
            "/v1"
        } else {
            path.trim_end_matches("/chat/completions").trim_end_matches("/responses")
        }
    },
};
const DEFAULT_MODEL: &str = "gpt-5.1";
/// For a server that does not tell.
const USUAL_WINDOW: u64 = 128_000;

/// For a model of OpenAI's that is newer than [`WINDOWS`].
const NEWER_WINDOW: u64 = 272_000;
/// OpenAI lists no windows. The first of these that is part of a model's name gives its input limit.
const WINDOWS: [(&str, u64); 12] = [
    ("-chat", 128_000),
    ("gpt-5-", 272_000),
    ("gpt-5.1", 272_000),
    ("gpt-5.2", 272_000),
    ("gpt-4.1", 1_047_576),
    ("gpt-4o", 128_000),
    ("gpt-4-turbo", 128_000),
    ("gpt-4", 8_192),
    ("gpt-3.5", 16_385),
    ("o1", 200_000),
    ("o3", 200_000),
    ("o4", 200_000),
];

#[derive(Clone, Copy, PartialEq)]
enum Api {
    Chat,
    Responses,
}

struct OpenAi {
    endpoint: Endpoint,
    api: Api,
    ceilings: Mutex<HashMap<String, Option<u64>>>,
    refused: Refused,
}

pub fn new(settings: &Settings) -> Result<Box<dyn Provider>, String> {
    let endpoint = Endpoint::new(&MAKER, settings)?;
    let api = match settings.get("OLLIE_OPENAI_API").map(|api| api.trim().to_lowercase()).as_deref() {
        None if endpoint.official => Api::Responses,
        Some("responses") => Api::Responses,
        None | Some("chat") => Api::Chat,
        // The value is not quoted, since the name invites a key.
        Some(_) => return Err("OLLIE_OPENAI_API must be chat or responses".into()),
    };
    Ok(Box::new(OpenAi { endpoint, api, ceilings: Mutex::default(), refused: Refused::default() }))
}

impl OpenAi {
    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        self.endpoint.require_key()?;
        self.endpoint.request(method, path)
    }

    /// What a request can do without, less what its model has refused.
    fn parameters(&self, request: &Request) -> Vec<Parameter> {
        let Request { choice, params, conversation, .. } = request;
        if self.api == Api::Responses {
            return self.refused.usable(&choice.model, responses::parameters(request));
        }
        let official = self.endpoint.official;
        let mut limits = ["max_tokens", "max_completion_tokens"].map(|name| (name, json!(params.max_tokens)));
        limits.rotate_left(official.into());
        let mut wanted = completions::sampling(request);
        wanted.extend(self.refused.usable(&choice.model, limits).into_iter().take(1));
        wanted.extend([
            ("reasoning_effort", json!(params.reasoning_effort)),
            ("stream_options", json!({"include_usage": true})),
            ("prompt_cache_key", json!((official && !conversation.is_empty()).then_some(conversation))),
        ]);
        self.refused.usable(&choice.model, wanted)
    }
}

#[async_trait]
impl Provider for OpenAi {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn models(&self) -> Result<Vec<String>, Failure> {
        let list = fetch(self.request(Method::GET, "/models")?).await?;
        let mut names = Vec::new();
        for model in items(&list["data"]) {
            let Some(name) = model["id"].as_str() else { continue };
            let fields = ["max_model_len", "context_length", "context_window"];
            let ceiling = fields.iter().find_map(|field| model[field].as_u64().filter(|&tokens| tokens > 0));
            self.ceilings.lock().insert(name.to_owned(), ceiling);
            names.push(name.to_owned());
        }
        Ok(names)
    }

    async fn default_model(&self) -> Result<String, Failure> {
        if self.endpoint.official {
            return Ok(DEFAULT_MODEL.to_owned());
        }
        let first = self.models().await?.into_iter().find(|model| !model.contains("embed"));
        first.ok_or_else(|| Failure::new(Kind::NoModel, "the server lists no chat model"))
    }

    async fn ceiling(&self, model: &str) -> Result<Option<u64>, Failure> {
        if self.endpoint.official {
            return Ok(WINDOWS.iter().find(|(mark, _)| model.contains(mark)).map(|(_, tokens)| *tokens));
        }
        if !self.ceilings.lock().contains_key(model) {
            self.models().await?;
        }
        Ok(*self.ceilings.lock().entry(model.to_owned()).or_default())
    }

    fn usual_window(&self, ceiling: Option<u64>) -> u64 {
        ceiling.unwrap_or(if self.endpoint.official { NEWER_WINDOW } else { USUAL_WINDOW })
    }

    fn takes_id(&self, model: &str, id: &str) -> bool {
        if self.api == Api::Chat { completions::takes_id(model, id) } else { crate::history::is_plain_id(id) }
    }

    async fn prepare(&self, request: &Request) -> Result<(RequestBuilder, Box<dyn Decoder>), Failure> {
        if self.api == Api::Responses {
            let body = with(responses::body(request), self.parameters(request));
            return Ok((
                self.request(Method::POST, "/responses")?.json(&body),
                Box::<Framed<Items>>::default(),
            ));
        }
        let reasons = self.endpoint.official && responses::reasons(&request.choice.model);
        let role = if reasons { "developer" } else { "system" };
        let body = with(completions::body(request, role), self.parameters(request));
        Ok((self.request(Method::POST, "/chat/completions")?.json(&body), Box::<Framed<Deltas>>::default()))
    }

    fn adapt(&self, request: &Request, refusal: &Failure) -> Option<String> {
        self.refused.learn(&request.choice.model, self.parameters(request), refusal)
    }
}
