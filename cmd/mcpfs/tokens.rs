//! What logins gave, in a file for each URL. They lie in the state directory, which no grant can open.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::Url;
use ring::digest::{SHA256, digest};
use rmcp::transport::auth::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::json;
use settings::Settings;

/// How many of a URL's latest secrets are kept, to be hidden in what its server says.
const REMEMBERED: usize = 16;

pub fn dir(settings: &Settings) -> PathBuf {
    settings.state_dir().join("mcp-tokens")
}

pub struct Vault {
    dir: PathBuf,
    in_use: Mutex<HashMap<Url, Weak<Shared>>>,
}

impl Vault {
    pub fn new(settings: &Settings) -> Self {
        Self { dir: dir(settings), in_use: Mutex::default() }
    }

    pub fn of(&self, url: &Url) -> Tokens {
        let mut in_use = self.in_use.lock();
        in_use.retain(|_, it| it.strong_count() > 0);
        let shared = in_use.get(url).and_then(Weak::upgrade).unwrap_or_else(|| {
            let hash = digest(&SHA256, url.as_str().as_bytes());
            let name: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            Arc::new(Shared {
                url: url.clone(),
                path: self.dir.join(name),
                change: Arc::default(),
                seen: Mutex::default(),
            })
        });
        in_use.insert(url.clone(), Arc::downgrade(&shared));
        Tokens(shared)
    }
}

/// The file of one URL. All the servers that have that URL share it.
#[derive(Clone)]
pub struct Tokens(Arc<Shared>);

struct Shared {
    url: Url,
    path: PathBuf,
    /// Held through a refresh, since a refresh token may be good only once.
    change: Arc<tokio::sync::Mutex<()>>,
    seen: Mutex<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Login {
    pub credentials: StoredCredentials,
    /// Some servers give one at registration, though none is asked for.
    pub client_secret: Option<String>,
}

impl Tokens {
    pub fn url(&self) -> &Url {
        &self.0.url
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn seen(&self) -> Vec<String> {
        self.0.seen.lock().clone()
    }

    fn remember(&self, login: &Login) {
        let given = json!(login.credentials.token_response);
        let secrets =
            [given["access_token"].as_str(), given["refresh_token"].as_str(), login.client_secret.as_deref()];
        let mut seen = self.0.seen.lock();
        for secret in secrets.into_iter().flatten() {
            seen.retain(|it| it != secret);
            seen.insert(0, secret.to_owned());
        }
        seen.truncate(REMEMBERED);
    }

    pub fn read(&self) -> io::Result<Option<Login>> {
        Ok(oauth::load(&self.0.path)?.inspect(|login| self.remember(login)))
    }

    fn write(&self, login: &Login) -> io::Result<()> {
        self.remember(login);
        oauth::save(&self.0.path, login)
    }

    pub async fn replace(&self, login: &Login) -> io::Result<()> {
        let _change = self.0.change.lock().await;
        self.write(login)
    }

    /// Removes the file, and returns what it held. The inner error says why that could not be read.
    pub async fn remove(&self) -> io::Result<io::Result<Option<Login>>> {
        let _change = self.0.change.lock().await;
        let held = self.read();
        oauth::remove(&self.0.path).map(|()| held)
    }
}

fn store_error(error: io::Error) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(store_error)?.map(|login| login.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let old = self.read().map_err(store_error)?.ok_or(AuthError::AuthorizationRequired)?;
        self.write(&Login { credentials, ..old }).map_err(store_error)
    }

    /// rmcp asks for this when discovery finds another issuer, and then goes on without the tokens. An outage
    /// can look the same, so the file stays until a login or a logout.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let alone = self.0.change.clone().lock_owned().await;
        Ok(Some(CredentialRefreshGuard::new((alone, oauth::begin_renewal().await))))
    }
}
