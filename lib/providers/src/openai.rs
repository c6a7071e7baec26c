//! Chat completions, as OpenAI and the many servers that copy it speak them.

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
use crate::{Failure, Kind, Provider, items};

pub const MAKER: Maker = Maker {
    name: "openai",
    url: "https://api.openai.com",
    key: Some("OPENAI_API_KEY"),
    base: |path| if path.is_empty() { "/v1" } else { path.trim_end_matches("/chat/completions") },
};
const DEFAULT_MODEL: &str = "gpt-5.1";
/// For a server that does not tell.
const USUAL_WINDOW: u64 = 128_000;

struct OpenAi {
    endpoint: Endpoint,
    ceilings: Mutex<HashMap<String, Option<u64>>>,
    refused: Refused,
}

pub fn new(settings: &Settings) -> Result<Box<dyn Provider>, String> {
    let endpoint = Endpoint::new(&MAKER, settings)?;
    Ok(Box::new(OpenAi { endpoint, ceilings: Mutex::default(), refused: Refused::default() }))
}

impl OpenAi {
    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        if self.endpoint.official && self.endpoint.key.is_none() {
            return Err(Failure::new(Kind::Key, "there is no API key"));
        }
        self.endpoint.request(method, path)
    }

    /// What a request can do without, less what its model has refused.
    fn parameters(&self, request: &Request) -> Vec<Parameter> {
        let Request { choice, params, conversation, .. } = request;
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
        if !self.endpoint.official && !self.ceilings.lock().contains_key(model) {
            self.models().await?;
        }
        Ok(*self.ceilings.lock().entry(model.to_owned()).or_default())
    }

    fn usual_window(&self, ceiling: Option<u64>) -> u64 {
        ceiling.unwrap_or(USUAL_WINDOW)
    }

    async fn prepare(&self, request: &Request) -> Result<(RequestBuilder, Box<dyn Decoder>), Failure> {
        let Request { choice, .. } = request;
        let reasons =
            self.endpoint.official && !["gpt-3", "gpt-4"].iter().any(|old| choice.model.contains(old));
        let role = if reasons { "developer" } else { "system" };
        let body = with(completions::body(request, role), self.parameters(request));
        Ok((self.request(Method::POST, "/chat/completions")?.json(&body), Box::<Framed<Deltas>>::default()))
    }

    fn adapt(&self, request: &Request, refusal: &Failure) -> Option<String> {
        self.refused.learn(&request.choice.model, self.parameters(request), refusal)
    }
}
