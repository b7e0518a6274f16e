//! A request that can be sent any number of times, and a reply that has been read.

use bytes::Bytes;
use reqwest::header::{CONTENT_LENGTH, HeaderMap, HeaderName};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::auth::Scope;
use crate::diagnostic::joined;
use crate::oci::Manifest;

#[derive(Clone)]
pub(super) struct Request {
    pub method: Method,
    /// A path on the registry, or a whole URL that the registry gave us.
    pub target: String,
    /// The path that xpkg first asked for, which unlike a later `target` is known to hold no secret.
    pub public_path: String,
    pub scopes: Vec<Scope>,
    /// Completes "failed to ...".
    pub action: String,
    pub max_reply_size: u64,
    /// Set on a request that an upload is waiting for, which would deadlock behind that upload.
    pub jumps_queue: bool,
    pub headers: Vec<(HeaderName, String)>,
    pub body: Option<Bytes>,
}

impl Request {
    pub fn new(method: Method, target: String, scopes: Vec<Scope>, action: String) -> Self {
        Self {
            method,
            public_path: target.clone(),
            target,
            scopes,
            action,
            max_reply_size: Manifest::MAX_SIZE,
            jumps_queue: false,
            headers: Vec::new(),
            body: None,
        }
    }

    pub fn header(mut self, name: HeaderName, value: String) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn body(self, body: Bytes) -> Self {
        // Some registries demand the length even when it is zero.
        Self { body: Some(body.clone()), ..self.header(CONTENT_LENGTH, body.len().to_string()) }
    }

    /// How a log shows this request when it goes to `url`.
    ///
    /// The address of an upload or of a redirect to storage is a credential. Most registries put the
    /// secret part in the query, but nothing stops one from putting it in the path.
    pub fn describe(&self, url: &Url) -> String {
        let origin = url.origin().ascii_serialization();
        match url.path().strip_prefix(&self.public_path) {
            Some("") => format!("{} {origin}{}", self.method, self.public_path),
            Some(_) => format!("{} {origin}{}...", self.method, self.public_path),
            None => format!("{} {origin}/...", self.method),
        }
    }

    /// The path of the repository, if this request is part of a write to it.
    pub fn written_path(&self) -> Option<&str> {
        self.scopes.first()?.written_path()
    }
}

/// A response that has been read to its end.
pub(super) struct Reply {
    pub status: StatusCode,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn of(mut response: Response, body: Bytes) -> Self {
        Self {
            status: response.status(),
            url: response.url().clone(),
            headers: std::mem::take(response.headers_mut()),
            body,
        }
    }

    /// Where the `Location` header points.
    pub fn location(&self) -> Option<Url> {
        self.url.join(self.header("location")?).ok()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The codes and messages of the registry's errors, for matching. To show them, use `Endpoint::answer`.
    ///
    /// A body of any other form gives nothing, since it may echo the whole request.
    pub fn words(&self) -> String {
        let json: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let errors = json["errors"].as_array().into_iter().flatten().take(3);
        // Quay gives the reason for an invalid manifest only in the detail.
        let fields = ["/code", "/message", "/detail/message"];
        let words = errors.map(|error| joined(fields.iter().filter_map(|field| error.pointer(field)?.as_str()), ": "));
        joined(words, "; ")
    }
}
