//! The Sigstore services that signing may use: an OIDC issuer, Fulcio and Rekor.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sigstore_crypto::KeyPair;
use sigstore_sign::fulcio::FulcioClient;
use sigstore_sign::oidc::IdentityToken;
use sigstore_sign::rekor::LogEntry;
use url::Url;

use super::key::to_pem;
use super::{Error, PrivateKey, Result};
use crate::oci::{self, Client};

/// The public certificate authority.
pub const DEFAULT_FULCIO: &str = "https://fulcio.sigstore.dev";
/// The public transparency log. It speaks version 1, whose signed receipts Crossplane needs.
pub const DEFAULT_REKOR: &str = "https://rekor.sigstore.dev";

const PATIENCE: Duration = Duration::from_secs(60);

/// How to get a short-lived certificate.
pub struct Keyless {
    /// The certificate authority.
    pub fulcio: Url,
    /// An OIDC token with the audience `sigstore`; with none, GitHub Actions is asked for one.
    pub token: Option<String>,
}

fn failed(url: &Url, reason: impl ToString) -> Error {
    Error::Service { service: url.origin().ascii_serialization(), reason: reason.to_string() }
}

fn http<'a>(client: &'a Client, url: &Url) -> Result<&'a reqwest::Client> {
    match () {
        () if client.is_offline() => Err(failed(url, "xpkg is offline")),
        () if !client.network().is_safe(url) => Err(failed(url, "it has no TLS")),
        () => Ok(client.network().client(url)?),
    }
}

async fn call(url: &Url, request: reqwest::RequestBuilder) -> Result<Value> {
    let describe = |error: reqwest::Error| failed(url, oci::root_cause(&error));
    let response = request.timeout(PATIENCE).send().await.map_err(describe)?;
    let (status, body) = (response.status(), response.json::<Value>().await.unwrap_or_default());
    if status.is_success() {
        Ok(body)
    } else {
        Err(failed(url, format!("{status} {}", body["message"].as_str().unwrap_or_default())))
    }
}

impl Keyless {
    /// A new key, and its certificate chain in PEM with the leaf first.
    pub(super) async fn certify(&self, client: &Client) -> Result<(PrivateKey, Vec<String>)> {
        let token = match &self.token {
            Some(token) => token.clone(),
            None => github_token(client).await?,
        };
        let token = IdentityToken::from_jwt(token.trim())
            .map_err(|_| Error::NoToken("the one that was given is not a JWT".into()))?;
        if token.is_expired() {
            return Err(Error::NoToken("it has expired".into()));
        }
        let key =
            KeyPair::generate_ecdsa_p256().and_then(PrivateKey::new).map_err(|error| failed(&self.fulcio, error))?;
        let fulcio = FulcioClient::builder(self.fulcio.as_str().trim_end_matches('/'))
            .with_http_client(http(client, &self.fulcio)?.clone())
            .build();
        let request = async { fulcio?.create_signing_certificate(&token, &key.pair).await };
        let issued =
            tokio::time::timeout(PATIENCE, request).await.map_err(|_| failed(&self.fulcio, "it did not answer"))?;
        let issued = issued
            .map_err(|error| failed(&self.fulcio, error.to_string().replace(token.expose_secret(), "(token)")))?;
        Ok((
            key,
            issued
                .certificate_chain()
                .iter()
                .map(|certificate| to_pem("CERTIFICATE", certificate.as_bytes()))
                .collect(),
        ))
    }
}

async fn github_token(client: &Client) -> Result<String> {
    let variables =
        ["ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"].map(|name| std::env::var(name).ok());
    let [Some(url), Some(secret)] = variables else {
        return Err(Error::NoToken("`SIGSTORE_ID_TOKEN` is not set, and GitHub Actions offers none".into()));
    };
    let mut url: Url = url.parse().map_err(|_| Error::NoToken("`ACTIONS_ID_TOKEN_REQUEST_URL` is not a URL".into()))?;
    url.query_pairs_mut().append_pair("audience", "sigstore");
    let reply = call(&url, http(client, &url)?.get(url.clone()).bearer_auth(secret)).await?;
    reply["value"].as_str().map(Into::into).ok_or_else(|| failed(&url, "it gave no token"))
}

/// Records a signature over `message`, where `signer` is the PEM of its key or certificate.
pub(super) async fn log_message(
    client: &Client,
    rekor: &Url,
    message: &[u8],
    signature: &str,
    signer: &str,
) -> Result<LogEntry> {
    let data = json!({"hash": {"algorithm": "sha256", "value": oci::Digest::of(message).hex()}});
    let signature = json!({"content": signature, "publicKey": {"content": BASE64_STANDARD.encode(signer)}});
    log(client, rekor, "hashedrekord", json!({"data": data, "signature": signature})).await
}

/// Records a DSSE envelope.
pub(super) async fn log_envelope(client: &Client, rekor: &Url, envelope: &Value, signer: &str) -> Result<LogEntry> {
    log(
        client,
        rekor,
        "dsse",
        json!({"proposedContent": {"envelope": envelope.to_string(), "verifiers": [BASE64_STANDARD.encode(signer)]}}),
    )
    .await
}

async fn log(client: &Client, rekor: &Url, kind: &str, spec: Value) -> Result<LogEntry> {
    let request = http(client, rekor)?.post(format!("{}/api/v1/log/entries", rekor.as_str().trim_end_matches('/')));
    let reply = call(rekor, request.json(&json!({"apiVersion": "0.0.1", "kind": kind, "spec": spec}))).await?;
    let entry = reply.as_object().and_then(|entries| entries.values().next()).cloned().unwrap_or_default();
    serde_json::from_value(entry).map_err(|error| failed(rekor, format!("its entry is invalid: {error}")))
}
