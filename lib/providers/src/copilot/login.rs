//! The exchange of a GitHub token for Copilot's own, and its renewal.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use reqwest::{Method, RequestBuilder};
use settings::Settings;
use tokio::sync::Mutex;

use super::EDITOR;
use crate::endpoint::{Endpoint, fetch};
use crate::{Failure, Kind, string};

const GITHUB: &str = "https://api.github.com";
const LONGEST_LIFE: u64 = 25 * 60;

/// A token for the chat service.
struct Pass {
    token: String,
    /// By the wall clock, which goes on while a laptop sleeps.
    renew_at: SystemTime,
    /// Where the issuer says that this account is served.
    service: Option<Endpoint>,
}

pub struct Login {
    token: Option<String>,
    issuer: Endpoint,
    /// The user named the chat service, so the issuer has no say in it.
    pinned: bool,
    /// Locked during an exchange, so that many requests share one.
    pass: Mutex<Option<Pass>>,
    exchanged: AtomicBool,
    refused: AtomicBool,
}

impl Login {
    pub fn new(endpoint: &Endpoint, settings: &Settings) -> Result<Self, String> {
        let token = settings.get("OLLIE_COPILOT_TOKEN").map(|token| token.trim().to_owned());
        token.iter().for_each(|token| endpoint.conceal(token));
        let pinned = settings.get("OLLIE_COPILOT_URL");
        // A token that is meant for somebody else's server must not reach GitHub.
        let usual = pinned.filter(|_| !endpoint.is_under("githubcopilot.com")).unwrap_or(GITHUB);
        let issuer = endpoint.beside(settings.get("OLLIE_COPILOT_AUTH_URL").unwrap_or(usual));
        let issuer = issuer.ok_or("OLLIE_COPILOT_AUTH_URL is not an http or https URL")?;
        Ok(Self {
            token,
            issuer,
            pinned: pinned.is_some(),
            pass: Default::default(),
            exchanged: Default::default(),
            refused: Default::default(),
        })
    }

    /// A request for `path` at the account's service, with a token that is in date.
    pub async fn request(
        &self,
        usual: &Endpoint,
        method: Method,
        path: &str,
    ) -> Result<RequestBuilder, Failure> {
        let token = self.token.as_deref().ok_or_else(|| Failure::new(Kind::Key, "there is no token"))?;
        if !token.starts_with("gh") {
            return Ok(usual.request(method, path)?.bearer_auth(token));
        }
        let mut held = self.pass.lock().await;
        let refused = self.refused.swap(false, Relaxed);
        let pass = match held.take().filter(|pass| !refused && SystemTime::now() < pass.renew_at) {
            Some(pass) => held.insert(pass),
            None => held.insert(self.exchange(usual, token).await?),
        };
        Ok(pass.service.as_ref().unwrap_or(usual).request(method, path)?.bearer_auth(&pass.token))
    }

    /// Gives up the token in use. False if there is no other to be had.
    pub fn renew(&self) -> bool {
        self.refused.store(true, Relaxed);
        self.exchanged.load(Relaxed)
    }

    async fn exchange(&self, usual: &Endpoint, github: &str) -> Result<Pass, Failure> {
        let request = self.issuer.request(Method::GET, "/copilot_internal/v2/token")?;
        let request =
            request.header("authorization", format!("token {github}")).header("editor-version", EDITOR);
        let reply = match fetch(request).await {
            // The tokens of some OAuth apps have no exchange, and work as they are.
            Err(failure) if failure.status == Some(404) => serde_json::json!({"token": github}),
            reply => reply.map_err(|failure| failure.during("the token exchange"))?,
        };
        let token = string(&reply["token"]).to_owned();
        if token.is_empty() {
            return Err(Failure::new(Kind::Garbled, "the token exchange gave no token"));
        }
        self.issuer.conceal(&token);
        self.exchanged.store(token != github, Relaxed);
        let life =
            Duration::from_secs(reply["refresh_in"].as_u64().unwrap_or(LONGEST_LIFE).min(LONGEST_LIFE));
        let service = self.service(usual, reply["endpoints"]["api"].as_str())?;
        Ok(Pass { token, renew_at: SystemTime::now() + life, service })
    }

    /// The service that the issuer `named`, unless the usual one is to be used.
    fn service(&self, usual: &Endpoint, named: Option<&str>) -> Result<Option<Endpoint>, Failure> {
        if self.pinned || (named.is_none() && self.issuer.address() == GITHUB) {
            return Ok(None);
        }
        let is_encrypted = |endpoint: &Endpoint| endpoint.address().starts_with("https:");
        let service = named.and_then(|url| usual.serving(url));
        let service = service.filter(|service| is_encrypted(service) || !is_encrypted(&self.issuer));
        let refusal = || Failure::new(Kind::Garbled, "the token exchange names no safe address for chat");
        service.map(Some).ok_or_else(refusal)
    }
}
