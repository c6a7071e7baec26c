//! Asks an authorization server to revoke the tokens of a login, as RFC 7009 describes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use rmcp::transport::auth::{AuthorizationManager, AuthorizationMetadata};
use serde_json::json;
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::tokens::Login;
use crate::transport;

const PATIENCE: Duration = Duration::from_secs(20);

/// Revokes the tokens that were issued for the MCP server at `url`. It does nothing if their issuer offers no way.
pub async fn revoke(url: &Url, login: &Login) -> Result<()> {
    let revoked = async {
        transport::prepare_tls();
        let found = AuthorizationManager::new(url.clone()).await?.resolve_metadata().await?;
        let metadata = &found.metadata;
        let issuer = metadata.issuer.as_ref().unwrap_or(&metadata.token_endpoint);
        let is_same = login.credentials.issuer.as_ref().is_none_or(|stored| stored == issuer);
        ensure!(found.source.is_discovered() && is_same, "their issuer cannot be found");
        let Some(endpoint) = endpoint(metadata, issuer)? else { return Ok(()) };
        let tokens = json!(login.credentials.token_response);
        for kind in ["refresh_token", "access_token"] {
            if let Some(token) = tokens[kind].as_str() {
                revoke_one(&endpoint, metadata, login, kind, token).await?;
            }
        }
        Ok(())
    };
    tokio::time::timeout(PATIENCE, revoked).await.context("it does not answer")?
}

/// Returns where tokens are revoked. That must be a server which has had them already, or has issued them.
fn endpoint(metadata: &AuthorizationMetadata, issuer: &str) -> Result<Option<Url>> {
    let named = metadata.additional_fields.get("revocation_endpoint").and_then(|named| named.as_str());
    let Some(named) = named else { return Ok(None) };
    oauth::check_secure("its revocation endpoint", named)?;
    let endpoint = Url::parse(named)?;
    let is_beside = |known: &str| Url::parse(known).is_ok_and(|known| known.origin() == endpoint.origin());
    ensure!(
        is_beside(issuer) || is_beside(&metadata.token_endpoint),
        "its revocation endpoint is on another server"
    );
    Ok(Some(endpoint))
}

async fn revoke_one(
    endpoint: &Url,
    metadata: &AuthorizationMetadata,
    login: &Login,
    kind: &str,
    token: &str,
) -> Result<()> {
    let methods = ["revocation_endpoint_auth_methods_supported", "token_endpoint_auth_methods_supported"];
    let methods = methods.iter().find_map(|key| metadata.additional_fields.get(*key)?.as_array());
    let offers =
        |method: &str| methods.is_some_and(|methods| methods.iter().any(|offered| offered == method));
    let mut request = transport::client(endpoint)?.post(endpoint.clone());
    let mut form = vec![("token", token), ("token_type_hint", kind)];
    let client = &*login.credentials.client_id;
    match login.client_secret.as_deref() {
        None => form.push(("client_id", client)),
        Some(secret) if offers("client_secret_post") && !offers("client_secret_basic") => {
            form.extend([("client_id", client), ("client_secret", secret)])
        }
        Some(secret) => {
            let [client, secret] =
                [client, secret].map(|part| String::from_iter(byte_serialize(part.as_bytes())));
            request = request.basic_auth(client, Some(secret));
        }
    }
    let body = Serializer::new(String::new()).extend_pairs(form).finish();
    let reply = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body).send().await?;
    let (status, text) = (reply.status(), reply.text().await?);
    // A server need not be able to revoke access tokens, which soon expire by themselves.
    let is_excused = kind == "access_token" && text.contains("unsupported_token_type");
    ensure!(status.is_success() || is_excused, "it answers {status}: {text}");
    Ok(())
}
