//! OpenAI itself, by its Responses API, and the many servers that copy its chat completions.

mod windows;

use std::borrow::Cow;
use std::collections::HashMap;

use async_trait::async_trait;
use llm::Request;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use settings::Settings;
use settings::backend::variable;

use crate::answer::Decoder;
use crate::compatible::{self, SERVICES, Service};
use crate::completions::{self, Deltas};
use crate::endpoint::{Endpoint, Maker, fetch};
use crate::framing::Framed;
use crate::optional::{NOT_IN_RESPONSES, Parameter, Refused, with};
use crate::responses::{self, Items};
use crate::{Failure, IsPriced, Kind, Provider, cache, items};
use windows::Windows;

pub const MAKER: Maker = Maker {
    name: "openai",
    url: "https://api.openai.com",
    sdk_urls: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
    sdk_keys: &["OPENAI_API_KEY"],
    base: compatible::base,
};
pub const DEFAULT_MODEL: &str = "gpt-6.2-sol";

#[derive(Clone, Copy, PartialEq)]
enum Api {
    Chat,
    Responses,
}

/// What earlier answers carry of their reasoning, in chat completions.
#[derive(Clone, Copy, PartialEq)]
enum Recall {
    /// The fields that the server wrote.
    Own,
    /// `reasoning_content`, even on those that another model wrote. DeepSeek refuses less.
    Always,
    Never,
}

/// How a model is spoken to.
#[derive(Clone, Copy)]
struct Manner {
    api: Api,
    recall: Recall,
    /// The model's chat template refuses two of the user's messages in a row.
    alternates: bool,
    /// The first call of every earlier answer must carry a signature, as Gemini demands.
    signs: bool,
}

struct OpenAi {
    endpoint: Endpoint,
    /// The endpoint is OpenAI's own, under whatever name.
    is_openai: bool,
    service: Option<&'static Service>,
    usual: Manner,
    /// By model, where a refusal has shown that the usual one will not do.
    manners: Mutex<HashMap<String, Manner>>,
    windows: Windows,
    refused: Refused,
}

pub fn new(maker: &Maker, settings: &Settings) -> Result<Box<dyn Provider>, String> {
    let endpoint = Endpoint::new(maker, settings)?;
    let is_openai = endpoint.is_at(MAKER.url);
    let api_variable = variable(maker.name, "API");
    let api = match settings.get(&api_variable).map(|api| api.trim().to_lowercase()).as_deref() {
        None if is_openai => Api::Responses,
        Some("responses") => Api::Responses,
        None | Some("chat") => Api::Chat,
        // The value is not quoted, since the name invites a key.
        Some(_) => return Err(format!("{api_variable} must be chat or responses")),
    };
    let is_hosted_by =
        |service: &Service| service.maker.url.starts_with("https:") && endpoint.is_at(service.maker.url);
    let service = SERVICES.iter().find(|service| service.maker.name == maker.name || is_hosted_by(service));
    let is = |name| service.is_some_and(|service| service.maker.name == name);
    let recall = if is("deepseek") { Recall::Always } else { Recall::Own };
    let usual = Manner { api, recall, alternates: false, signs: is("gemini") };
    Ok(Box::new(OpenAi {
        endpoint,
        is_openai,
        service,
        usual,
        manners: Mutex::default(),
        windows: Windows::default(),
        refused: Refused::default(),
    }))
}

/// Gemini refuses an earlier step whose first call has no signature. A call that another model made has none, so it
/// gets the stand-in that Google documents for this case.
fn sign_calls(body: &mut Value) {
    for call in
        completions::messages(body).iter_mut().filter_map(|message| message.pointer_mut("/tool_calls/0"))
    {
        if call["extra_content"].is_null() {
            call["extra_content"] =
                json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        }
    }
}

impl OpenAi {
    fn is(&self, name: &str) -> bool {
        self.service.is_some_and(|service| service.maker.name == name)
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        self.endpoint.require_key()?;
        self.endpoint.request(method, path)
    }

    fn manner(&self, model: &str) -> Manner {
        self.manners.lock().get(model).copied().unwrap_or(self.usual)
    }

    /// Changes the manner if `refusal` asks for that, and says how.
    fn change_manner(&self, model: &str, refusal: &Failure) -> Option<String> {
        let old = Some(self.manner(model)).filter(|it| it.api == Api::Chat)?;
        let cause = refusal.cause.to_lowercase();
        let says =
            |marks: &[&str]| refusal.kind == Kind::Invalid && marks.iter().any(|mark| cause.contains(mark));
        let is_about_recall = says(&["reasoning_content", ".reasoning'", "property 'reasoning'"]);
        let (new, change) = match old.recall {
            _ if responses::is_demanded(refusal) => {
                (Manner { api: Api::Responses, ..old }, responses::SWITCH)
            }
            // Some servers give the error of a template as a 500.
            _ if !old.alternates && cause.contains("must alternate") => {
                (Manner { alternates: true, ..old }, "asking again with the user's messages joined")
            }
            _ if !old.signs && says(&["thought_signature"]) => {
                (Manner { signs: true, ..old }, "asking again with a stand-in for each missing signature")
            }
            Recall::Own if is_about_recall && says(&["passed back", "missing", "required"]) => (
                Manner { recall: Recall::Always, ..old },
                "asking again with reasoning_content on every answer",
            ),
            Recall::Own | Recall::Always if is_about_recall => {
                (Manner { recall: Recall::Never, ..old }, "asking again without earlier reasoning")
            }
            _ => return None,
        };
        self.manners.lock().insert(model.to_owned(), new);
        Some(change.into())
    }

    /// Returns the breakpoint for the end of the shared part, if the model needs one and has not refused it. A request
    /// that belongs to no conversation gets none, since writing to the cache costs extra.
    fn breakpoint(&self, Request { choice, conversation, .. }: &Request) -> Option<Parameter> {
        let is_wanted = cache::needs_breakpoint(&choice.model) && !conversation.is_empty();
        self.refused.first(&choice.model, is_wanted.then(|| (cache::BREAKPOINT, json!({"mode": "explicit"}))))
    }

    /// What a request can do without, less what its model has refused.
    fn parameters(&self, request: &Request) -> Vec<Parameter> {
        let Request { choice, params, .. } = request;
        if self.manner(&choice.model).api == Api::Responses {
            return responses::parameters(request, &self.refused);
        }
        let official = self.is_openai;
        let mut limits = ["max_tokens", "max_completion_tokens"].map(|name| (name, json!(params.max_tokens)));
        limits.rotate_left(official.into());
        let mut wanted = completions::sampling(request);
        if self.is("llamacpp") || self.is("lmstudio") || self.windows.is_llamacpp() {
            let penalty = wanted.iter_mut().filter(|(name, _)| *name == "repetition_penalty");
            penalty.for_each(|(name, _)| *name = "repeat_penalty");
        }
        wanted.extend(self.refused.first(&choice.model, limits));
        wanted.extend(self.refused.effort(request, "reasoning_effort"));
        wanted.extend([
            ("stream_options", json!({"include_usage": true})),
            ("prompt_cache_key", json!(official.then(|| cache::key(request)))),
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
        self.windows.note(items(&list["data"]));
        // Gemini lists each model under a longer name than people use.
        let prefix = if self.is("gemini") { "models/" } else { "" };
        let names = items(&list["data"]).iter().filter_map(|model| model["id"].as_str());
        Ok(names.map(|name| name.strip_prefix(prefix).unwrap_or(name).to_owned()).collect())
    }

    async fn default_model(&self, _: IsPriced<'_>) -> Result<String, Failure> {
        if self.is_openai {
            return Ok(DEFAULT_MODEL.to_owned());
        }
        let usual = self.service.map_or("", |service| service.usual_model);
        let chat = self.models().await?.into_iter().filter(|model| !model.contains("embed"));
        let first = chat.min_by_key(|model| !model.contains(usual));
        first.ok_or_else(|| Failure::new(Kind::NoModel, "the server lists no chat model"))
    }

    async fn ceiling(&self, model: &str) -> Result<Option<u64>, Failure> {
        if self.is_openai {
            return Ok(windows::at_openai(model));
        }
        if !self.windows.has_sought(model) {
            self.models().await?;
        }
        Ok(self.windows.find(&self.endpoint, model).await)
    }

    async fn search_obstacle(&self, request: &Request) -> Result<Option<String>, Failure> {
        let obstacle = format!(
            "chat completions have no web search. If the server has one in its Responses API, set {}=responses",
            variable(&self.endpoint.name, "API")
        );
        Ok((self.manner(&request.choice.model).api == Api::Chat).then_some(obstacle))
    }

    async fn lacks(&self, request: &Request) -> Result<Vec<&'static str>, Failure> {
        Ok(match self.manner(&request.choice.model).api {
            Api::Responses => NOT_IN_RESPONSES.to_vec(),
            Api::Chat if self.is_openai => vec!["topK", "minP", "repetitionPenalty"],
            Api::Chat => self.service.map_or(Vec::new(), |service| service.lacks.to_vec()),
        })
    }

    fn usual_window(&self, ceiling: Option<u64>) -> u64 {
        self.windows.usual(self.is_openai, ceiling)
    }

    fn takes_id(&self, model: &str, id: &str) -> bool {
        if self.manner(model).api == Api::Chat {
            completions::takes_id(model, id)
        } else {
            crate::history::is_plain_id(id)
        }
    }

    async fn prepare(&self, request: &Request) -> Result<(RequestBuilder, Box<dyn Decoder>), Failure> {
        let Manner { api, recall, alternates, signs } = self.manner(&request.choice.model);
        if api == Api::Responses {
            let mut body = with(responses::body(request), self.parameters(request));
            if let Some(breakpoint) = self.breakpoint(request) {
                responses::mark_cache(request, breakpoint, &mut body);
            }
            return Ok((
                self.request(Method::POST, "/responses")?.json(&self.endpoint.extended(body)),
                Box::<Framed<Items>>::default(),
            ));
        }
        let reasons = self.is_openai && responses::reasons(&request.choice.model);
        let role = if reasons { "developer" } else { "system" };
        let mut request = Cow::Borrowed(request);
        if alternates {
            completions::alternate(&mut request.to_mut().messages);
        }
        let request = &*request;
        let mut body = with(completions::body(request, role), self.parameters(request));
        let answers = completions::messages(&mut body).iter_mut().filter(|it| it["role"] == "assistant");
        for answer in answers.filter_map(|it| it.as_object_mut()) {
            match recall {
                Recall::Own => {}
                Recall::Always => drop(answer.entry("reasoning_content").or_insert(" ".into())),
                Recall::Never => answer.retain(|name, _| !completions::REASONING.contains(&name.as_str())),
            }
        }
        if signs {
            sign_calls(&mut body);
        }
        Ok((
            self.request(Method::POST, "/chat/completions")?.json(&self.endpoint.extended(body)),
            Box::<Framed<Deltas>>::default(),
        ))
    }

    fn adapt(&self, request: &Request, refusal: &Failure) -> Option<String> {
        let model = &request.choice.model;
        let sent = self.parameters(request).into_iter().chain(self.breakpoint(request)).collect();
        self.change_manner(model, refusal).or_else(|| self.refused.learn(model, sent, refusal))
    }
}
