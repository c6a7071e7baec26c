//! Where a backend is, its key, and the HTTP client that reaches it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, Url, redirect};
use serde_json::{Map, Value};
use settings::Settings;
use settings::backend::variable;

use crate::{Failure, Kind};

/// Of a list of models, so that a server cannot page for ever.
pub const MOST_PAGES: usize = 100;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_ERROR: usize = 1 << 20;
const LONGEST_DOCUMENT: usize = 32 << 20;

/// What is fixed about a backend.
#[derive(Clone, Copy)]
pub struct Maker<'a> {
    pub name: &'a str,
    /// The maker's own service, or nothing if each user has another. A URL without a path gets the path of this one.
    pub url: &'static str,
    /// The variables in which the maker's SDKs find their address. The first that is set counts.
    pub sdk_urls: &'static [&'static str],
    /// Those in which they find their key, which goes only where they would send it.
    pub sdk_keys: &'static [&'static str],
    /// Turns the path that a user wrote, less its final `/`, into the one that requests extend.
    pub base: fn(&str) -> &str,
}

pub struct Endpoint {
    pub name: String,
    pub env_file: PathBuf,
    /// Whether this is the maker's own service, rather than a compatible one.
    pub official: bool,
    pub key: Option<String>,
    /// The key is for an `Authorization` header, even if the API has a header of its own for keys.
    pub is_bearer: bool,
    /// The variable that gave the URL, or else the one that would.
    pub url_variable: String,
    /// How long an answer may go without progress.
    pub patience: Duration,
    url: Url,
    /// The user's own, for every request that does not set them itself.
    headers: HeaderMap,
    /// The user's own fields for the body of a chat request.
    fields: Map<String, Value>,
    client: OnceLock<Client>,
    /// Tokens other than the key, shared by all the hosts of one backend.
    secrets: Arc<Mutex<Vec<String>>>,
}

fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// Without a scheme, a host that is local or has a port is taken to speak plain HTTP.
fn parse_url(text: &str) -> Option<Url> {
    let with = |scheme| Url::parse(&format!("{scheme}://{text}")).ok();
    let url = if text.contains("://") {
        Url::parse(text).ok()?
    } else {
        with("https").filter(|url| url.port().is_none() && !is_local(url)).or_else(|| with("http"))?
    };
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// A model on the user's own hardware is silent for many minutes while it reads a long prompt, and
/// ollama is also silent while a call is being written.
fn patience(settings: &Settings, self_hosted: bool) -> Result<Duration, String> {
    let Some(text) = settings.get("OLLIE_IDLE_TIMEOUT") else {
        return Ok(Duration::from_secs(if self_hosted { 3600 } else { 300 }));
    };
    let seconds = text.trim().parse().ok().filter(|seconds| (0.001..1e9).contains(seconds));
    let refusal = || format!("OLLIE_IDLE_TIMEOUT must be a number of seconds above 0, not {text:?}");
    seconds.map(Duration::from_secs_f64).ok_or_else(refusal)
}

/// `NAME: VALUE`, separated by semicolons or lines. A fault never quotes them, as a value may be a key.
fn headers(text: &str) -> Option<HeaderMap> {
    let header = |pair: &str| {
        let (name, value) = pair.split_once([':', '='])?;
        let value = Some(text::unquote(value)).filter(|value| value.is_ascii())?;
        Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value).ok()?))
    };
    text.split([';', '\n']).filter(|pair| !pair.trim().is_empty()).map(header).collect()
}

/// Parses the JSON object in `variable`. A fault never quotes it, as a field may hold a key.
fn fields(variable: &str, text: &str) -> Result<Map<String, Value>, String> {
    let fields: Map<_, _> = serde_json::from_str(&text::strict_json(text)).map_err(|error| {
        format!("{variable} must be a JSON object, and goes wrong at column {}", error.column())
    })?;
    let own = ["model", "messages", "input", "stream", "tools"];
    match own.into_iter().find(|name| fields.contains_key(*name)) {
        Some(name) => Err(format!("{variable} cannot set {name}, which ollie writes for each request")),
        None => Ok(fields),
    }
}

/// Applies `fields` as a JSON merge patch: objects are merged, null removes a member, and the rest replaces it.
fn merge(body: &mut Value, fields: &Map<String, Value>) {
    let Some(members) = body.as_object_mut() else {
        *body = Map::new().into();
        return merge(body, fields);
    };
    for (name, value) in fields {
        match value {
            Value::Null => drop(members.remove(name)),
            Value::Object(inner) => merge(members.entry(name).or_insert(Value::Null), inner),
            _ => drop(members.insert(name.clone(), value.clone())),
        }
    }
}

fn is_at(url: &Url, other: &str) -> bool {
    parse_url(other).is_some_and(|other| other.origin() == url.origin())
}

impl Endpoint {
    pub fn new(maker: &Maker, settings: &Settings) -> Result<Self, String> {
        let setting = |name: &str| settings.get(name).map(str::trim);
        let first_set = |names: &[&'static str]| names.iter().copied().find(|name| setting(name).is_some());
        let [own_url, headers_variable, body_variable] =
            ["URL", "HEADERS", "BODY"].map(|what| variable(maker.name, what));
        // The backends that have a token read it themselves, and may not send it as it is.
        let own_key = format!("OLLIE_{}_KEY", maker.name.to_uppercase());
        let sdk_url = first_set(maker.sdk_urls);
        let url_variable = sdk_url.filter(|_| setting(&own_url).is_none()).unwrap_or(&own_url).to_owned();
        if maker.url.is_empty() && setting(&url_variable).is_none() {
            return Err(format!("it has no address; run ollie login {} --url URL", maker.name));
        }
        let url = parse_url(setting(&url_variable).unwrap_or(maker.url));
        let mut url = url.ok_or_else(|| format!("{url_variable} is not an http or https URL"))?;
        let official = is_at(&url, maker.url);
        let follows_sdk = url_variable != own_url && !official && !maker.url.is_empty();
        let secret =
            [&own_key, &headers_variable, &body_variable].into_iter().find(|name| setting(name).is_some());
        if let Some(secret) = secret.filter(|_| follows_sdk) {
            return Err(format!(
                "{secret} may be meant for {} or for {url_variable}; set {own_url} to the right one",
                maker.url
            ));
        }
        if let Some(usual) = parse_url(maker.url).filter(|_| url.path() == "/") {
            url.set_path(usual.path());
        }
        // The SDKs add nothing to a URL that has no path.
        if !follows_sdk || url.path() != "/" {
            let base = (maker.base)(url.path().trim_end_matches('/')).to_owned();
            url.set_path(&base);
        }
        let sdk_key = first_set(maker.sdk_keys).filter(|_| {
            setting(&own_key).is_none() && is_at(&url, sdk_url.and_then(setting).unwrap_or(maker.url))
        });
        let key = setting(sdk_key.unwrap_or(&own_key));
        if key.is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err("the key holds a curly quote, a space or another character that no key has".into());
        }
        let headers = headers(setting(&headers_variable).unwrap_or_default()).ok_or_else(|| {
            format!("{headers_variable} must be NAME: VALUE, with a semicolon before the next")
        })?;
        let values = headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        Ok(Self {
            secrets: Arc::new(Mutex::new(values.map(str::to_owned).collect())),
            name: maker.name.to_owned(),
            env_file: settings.env_file(),
            official,
            key: key.map(str::to_owned),
            is_bearer: sdk_key.is_some_and(|name| name.ends_with("_AUTH_TOKEN")),
            url_variable,
            patience: patience(settings, is_local(&url) || maker.name == "ollama")?,
            url,
            headers,
            fields: fields(&body_variable, setting(&body_variable).unwrap_or("{}"))?,
            client: OnceLock::new(),
        })
    }

    /// Another host of the same backend, to which the key does not go.
    pub fn beside(&self, url: &str) -> Option<Self> {
        let url = parse_url(url.trim())?;
        [url.password(), url.query()].into_iter().flatten().for_each(|secret| self.conceal(secret));
        let env_file = self.env_file.clone();
        let secrets = self.secrets.clone();
        let client = OnceLock::new();
        Some(Self {
            env_file,
            official: false,
            key: None,
            url_variable: self.url_variable.clone(),
            url,
            name: self.name.clone(),
            headers: HeaderMap::new(),
            fields: Map::new(),
            client,
            secrets,
            ..*self
        })
    }

    /// The same for a host that serves the models, and so gets the user's headers.
    pub fn serving(&self, url: &str) -> Option<Self> {
        Some(Self { headers: self.headers.clone(), ..self.beside(url)? })
    }

    /// Tells whether this has the scheme, host and port of `url`.
    pub fn is_at(&self, url: &str) -> bool {
        is_at(&self.url, url)
    }

    /// Returns the body of a chat request with the user's own fields.
    pub fn extended(&self, mut body: Value) -> Value {
        merge(&mut body, &self.fields);
        body
    }

    /// Whether the host is in `domain`.
    pub fn is_under(&self, domain: &str) -> bool {
        self.url.host_str().is_some_and(|host| host.ends_with(&format!(".{domain}")))
    }

    /// Keeps `secret` out of every message from now on.
    pub fn conceal(&self, secret: &str) {
        let mut secrets = self.secrets.lock();
        if !secrets.iter().any(|known| known == secret) {
            secrets.push(secret.to_owned());
            // One that is a part of another must not break that one up.
            secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    /// The name of ollie's variable for this backend's key.
    pub fn key_variable(&self) -> String {
        variable(&self.name, "KEY")
    }

    /// The part of the URL that holds no credential.
    pub fn address(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// `text` without this backend's credentials. The stand-in keys of local servers, such as `x`, stay.
    pub fn scrub(&self, text: &str) -> String {
        let concealed = self.secrets.lock();
        let secrets = [self.key.as_deref(), self.url.password(), self.url.query()].into_iter().flatten();
        let secrets = concealed.iter().map(String::as_str).chain(secrets);
        text::Secrets::new(secrets.filter(|secret| secret.len() > 3)).hide(text, "[key]")
    }

    /// Built at first use, because loading the system's certificates would slow every start.
    fn client(&self) -> Result<&Client, Failure> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        // This fails only if it has been done before.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(concat!("ollie/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.headers.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(redirect::Policy::none());
        if is_local(&self.url) {
            builder = builder.no_proxy();
        }
        if is_local(&self.url) && self.url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build()?;
        Ok(self.client.get_or_init(|| client))
    }

    /// Spares the maker's own service a request that it is sure to refuse.
    pub fn require_key(&self) -> Result<(), Failure> {
        if self.official && self.key.is_none() && !is_local(&self.url) {
            return Err(Failure::new(Kind::Key, "there is no API key"));
        }
        Ok(())
    }

    /// A request for `path` below the base.
    pub fn keyless(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));
        self.at(method, url)
    }

    /// A user and a password in the URL become a header, which a server may quote.
    fn at(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        let request = self.client()?.request(method, url);
        if let Some(Ok(built)) = request.try_clone().map(RequestBuilder::build)
            && let Some(Ok(header)) = built.headers().get(AUTHORIZATION).map(HeaderValue::to_str)
        {
            self.conceal(header.trim_start_matches("Basic "));
        }
        Ok(request)
    }

    /// A request to a server's own API, which lies beside its `/v1`.
    pub fn native(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", self.url.path().trim_end_matches("/v1").trim_end_matches('/')));
        Ok(self.key.iter().fold(self.at(method, url)?, RequestBuilder::bearer_auth))
    }

    /// A request for `path` below the base, with the key as its bearer token.
    pub fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        Ok(self.key.iter().fold(self.keyless(method, path)?, RequestBuilder::bearer_auth))
    }
}

/// Sends a request. Any status but a success is a failure.
pub async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    let response = request.send().await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    Err(Failure::of_response(status, &headers, &body(response, LONGEST_ERROR).await.unwrap_or_default()))
}

/// Sends a request whose answer is one JSON document.
pub async fn fetch(request: RequestBuilder) -> Result<Value, Failure> {
    let body = body(send(request).await?, LONGEST_DOCUMENT).await?;
    let document =
        serde_json::from_slice(&body).map_err(|_| Failure::new(Kind::Garbled, "the answer is not JSON"))?;
    Failure::check(&document).map(|()| document)
}

async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(bytes) = response.chunk().await? {
        body.extend_from_slice(&bytes);
        if body.len() > limit {
            return Err(Failure::new(Kind::Garbled, format!("the answer is over {} MB", limit >> 20)));
        }
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ollama, openai};

    fn endpoint(maker: &Maker, url: &str) -> Endpoint {
        let vars = [(variable(maker.name, "URL"), url.into()), ("OPENAI_API_KEY".into(), "sk-own".into())];
        Endpoint::new(maker, &vars.into_iter().collect()).unwrap()
    }

    #[test]
    fn urls_are_taken_as_people_write_them() {
        for (maker, written, meant) in [
            (&ollama::MAKER, "box:11434/api/", "http://box:11434/"),
            (&ollama::MAKER, " http://box/llm/v1 ", "http://box/llm"),
            (&openai::MAKER, "example.com", "https://example.com/v1"),
            (&openai::MAKER, "localhost/v1/", "http://localhost/v1"),
            (
                &openai::MAKER,
                "https://example.com/openai/v1/chat/completions",
                "https://example.com/openai/v1",
            ),
        ] {
            assert_eq!(endpoint(maker, written).url.as_str(), meant);
        }
    }

    #[test]
    fn a_makers_own_variable_goes_only_to_its_own_service() {
        assert_eq!(endpoint(&openai::MAKER, "").key.as_deref(), Some("sk-own"));
        for url in ["http://api.openai.com", "https://api.openai.com.example.com", "localhost:8080"] {
            assert_eq!(endpoint(&openai::MAKER, url).key, None, "{url}");
        }
    }

    #[test]
    fn a_key_goes_only_to_the_address_that_it_was_given_with() {
        let sdk = "OPENAI_API_KEY=sdk OPENAI_BASE_URL=https://gate.test/x";
        for (vars, expected) in [
            (sdk.to_owned(), Some(("https://gate.test/x", Some("sdk")))),
            (
                "OPENAI_API_KEY=sdk OPENAI_API_BASE=https://gate.test".into(),
                Some(("https://gate.test/", Some("sdk"))),
            ),
            (format!("{sdk} OLLIE_OPENAI_URL=gate.test"), Some(("https://gate.test/v1", Some("sdk")))),
            (format!("{sdk} OLLIE_OPENAI_URL=api.openai.com"), Some(("https://api.openai.com/v1", None))),
            (
                format!("{sdk} OLLIE_OPENAI_URL=a.test OLLIE_OPENAI_KEY=own"),
                Some(("https://a.test/v1", Some("own"))),
            ),
            (
                "OLLIE_OPENAI_KEY=own OPENAI_BASE_URL=https://api.openai.com".into(),
                Some(("https://api.openai.com/v1", Some("own"))),
            ),
            (format!("{sdk} OLLIE_OPENAI_KEY=own"), None),
            (format!("{sdk} OLLIE_OPENAI_HEADERS=key:own"), None),
            ("OPENAI_API_KEY=sdk OPENAI_BASE_URL=ftp://gate.test".into(), None),
        ] {
            let pairs = vars.split(' ').filter_map(|pair| pair.split_once('='));
            let settings = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            let found = Endpoint::new(&openai::MAKER, &settings).ok();
            assert_eq!(
                found.as_ref().map(|found| (found.url.as_str(), found.key.as_deref())),
                expected,
                "{vars}"
            );
        }
    }

    #[test]
    fn a_users_fields_are_merged_into_the_body() {
        let mut body = serde_json::json!({"a": 1, "b": {"c": 2}, "d": 3});
        merge(&mut body, &fields("V", r#"{"a": null, "b": {"e": 4}, "d": {"f": [5]}}"#).unwrap());
        assert_eq!(body, serde_json::json!({"b": {"c": 2, "e": 4}, "d": {"f": [5]}}));
        for bad in ["[]", "{sk-secret", r#"{"model": "sk-secret"}"#] {
            assert!(!fields("V", bad).unwrap_err().contains("sk-"));
        }
    }

    #[test]
    fn headers_are_taken_as_people_write_them() {
        let found = headers("A-b: x, y; c=\"http://z\" ;\n").unwrap();
        assert_eq!([&found["a-b"], &found["c"]], ["x, y", "http://z"]);
        assert_eq!(["no colon", "a b: c", "a: “c"].map(headers), [None, None, None]);
    }

    #[test]
    fn a_slow_local_model_is_given_an_hour() {
        assert_eq!(endpoint(&openai::MAKER, "example.com").patience.as_secs(), 300);
        assert_eq!(endpoint(&openai::MAKER, "[::1]:8080").patience.as_secs(), 3600);
        assert_eq!(endpoint(&ollama::MAKER, "box:11434").patience.as_secs(), 3600);
    }
}
