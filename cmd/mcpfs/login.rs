//! Logging in to a server by MCP's OAuth, and logging out.

use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use ninep::{Error, Flow, once};
use oauth::{Redirect, check_secure};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthorizationCallback, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
};
use tokio_util::task::AbortOnDropHandle;

use crate::registry::Registry;
use crate::revocation::revoke;
use crate::server::Server;
use crate::tokens::{Login, Tokens};
use crate::transport;
use crate::vitals::Vitals;

/// Gives the URL for a browser at once, and a last line when the tokens are stored.
pub async fn login(registry: Arc<Registry>, server: Arc<Server>) -> ninep::Result<Flow> {
    let tokens = tokens_of(&server.vitals)?;
    let pending = Box::pin(Pending::begin(&server.vitals, tokens.url())).await;
    let pending = pending.map_err(|error| failure(&server.vitals, &error))?;
    let first = format!("{}\n", pending.page);
    // A task, since the browser must be answered even while nobody reads.
    let outcome = AbortOnDropHandle::new(tokio::spawn(async move {
        let stored =
            async { tokens.replace(&pending.finish().await?).await.context("cannot store the tokens") };
        stored.await.map_err(|error| failure(&server.vitals, &error))?;
        restart(&registry, &tokens);
        Ok(format!("logged in to {}\n", server.vitals.name))
    }));
    let last = async { outcome.await.map_err(Error::failed)? };
    Ok(once(async { Ok(first) }).chain(once(last)).boxed())
}

/// The tokens are removed first, so that a server which cannot be reached keeps nobody logged in.
pub async fn logout(registry: &Registry, server: &Server) -> ninep::Result<()> {
    let tokens = tokens_of(&server.vitals)?;
    let held = tokens.remove().await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::invalid(format!("you are not logged in to {}", server.vitals.name)),
        _ => Error::from(error).about("cannot remove the tokens"),
    })?;
    restart(registry, &tokens);
    let revoked = async { Box::pin(revoke(tokens.url(), &held?.context("they are gone")?)).await };
    let unrevoked =
        "the tokens are removed, but the server may still accept them, so revoke them in its settings";
    revoked.await.context(unrevoked).map_err(|error| failure(&server.vitals, &error))
}

fn tokens_of(server: &Vitals) -> ninep::Result<Tokens> {
    let refusal =
        || Error::invalid(format!("{} is a program; only a server with a url has a login", server.name));
    server.tokens.clone().ok_or_else(refusal)
}

fn failure(server: &Vitals, error: &anyhow::Error) -> Error {
    Error::failed(format!("{}: {}", server.name, server.diagnosis(&format!("{error:#}"))))
}

fn restart(registry: &Registry, tokens: &Tokens) {
    let has_them = |server: &&Arc<Server>| server.vitals.tokens.as_ref().is_some_and(|its| its.is(tokens));
    registry.servers().iter().filter(has_them).for_each(Server::restart);
}

/// A login that waits for the browser. The old one holds until this is complete.
struct Pending {
    manager: AuthorizationManager,
    store: InMemoryCredentialStore,
    client_secret: Option<String>,
    redirect: Redirect,
    page: Url,
}

impl Pending {
    async fn begin(server: &Vitals, url: &Url) -> Result<Self> {
        ensure!(
            !server.has_own_authorization(),
            "its entry has an Authorization header; remove that to log in"
        );
        check_secure("its url", url.as_str())?;
        transport::prepare_tls();
        let mut manager = AuthorizationManager::new(url.clone()).await?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        let found = manager.resolve_metadata().await?;
        check_secure("its authorization endpoint", &found.metadata.authorization_endpoint)?;
        check_secure("its token endpoint", &found.metadata.token_endpoint)?;
        let refusal = if found.source.is_discovered() {
            "it does not register ollie as a client; give oauth.clientId, or a token in its headers"
        } else {
            "it publishes no OAuth metadata; if it needs a token, put that in its headers"
        };
        manager.set_metadata(found.metadata);
        let oauth = &server.spec.oauth;
        let redirect = Redirect::listen(oauth.callback, "/callback").await?;
        let scopes = oauth.scopes.clone().unwrap_or_else(|| manager.select_scopes(None, &[]));
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client_secret = match &oauth.client_id {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, redirect.url.as_str());
                client.client_secret.clone_from(&oauth.client_secret);
                manager.configure_client(client)?;
                oauth.client_secret.clone()
            }
            None => {
                manager
                    .register_client("ollie", redirect.url.as_str(), &scopes)
                    .await
                    .context(refusal)?
                    .client_secret
            }
        };
        let page = manager.get_authorization_url(&scopes).await?.parse()?;
        Ok(Self { manager, store, client_secret, redirect, page })
    }

    async fn finish(self) -> Result<Login> {
        let back = self.redirect.wait(&self.page).await?;
        let AuthorizationCallback { code, csrf_token, issuer, .. } =
            AuthorizationCallback::from_redirect_url(back.as_str())?;
        self.manager.exchange_code_for_token_with_issuer(&code, &csrf_token, issuer.as_deref()).await?;
        let credentials = self.store.load().await?.context("it gave no tokens")?;
        Ok(Login { credentials, client_secret: self.client_secret })
    }
}
