//! Sends one request to one registry: its scheme, login, redirects, rate limit and timeouts.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::auth::Auth;
use super::message::{Reply, Request};
use super::network::classify;
use super::throttle::Throttle;
use super::upload_body::UploadBody;
use super::{Login, Network, restrictions};
use crate::diagnostic::Excerpt;
use crate::oci::retry::{LONGEST_WAIT, retry};
use crate::oci::{Answer, Error, Fault, Host, Result};
use crate::{Cause, Warning};

pub(super) const MAX_REDIRECTS: usize = 10;
/// A warning that counts down is new each time, and must not bury the output.
const MAX_WARNINGS: usize = 10;
/// A shorter password is likely to be part of an ordinary word, and masking that word would give it away.
const SHORTEST_MASKED: usize = 8;

pub(in crate::oci) struct Endpoint {
    pub(super) host: Host,
    pub(super) network: Arc<Network>,
    pub(super) auth: Auth,
    /// Unset for a loopback host until it shows whether it has TLS.
    scheme: OnceLock<&'static str>,
    throttle: Throttle,
    warned_of: Mutex<HashSet<String>>,
}

impl Endpoint {
    /// With no `login`, the stored one is looked up when the registry first asks.
    pub fn new(host: Host, network: Arc<Network>, login: Option<Login>) -> Self {
        let scheme = if network.transport.plain_http.contains(&host) {
            OnceLock::from("http")
        } else if host.is_loopback() {
            OnceLock::new()
        } else {
            OnceLock::from("https")
        };
        Self { host, network, auth: Auth::new(login), scheme, throttle: Throttle::new(), warned_of: Mutex::default() }
    }

    pub async fn ping(&self) -> Result<()> {
        let request = Request::new(Method::GET, "/v2/".into(), Vec::new(), "log in".into());
        let reply = self.fetch(&request).await?;
        if reply.status.is_success() { Ok(()) } else { Err(self.unexpected(&request, &reply)) }
    }

    pub(super) fn fault(&self, request: &Request, fault: Fault) -> Error {
        Error::Registry { host: self.host.clone(), action: request.action.clone(), fault, attempts: 1 }
    }

    /// A reply as it may be shown. A registry or a token service may quote what it was sent.
    pub(super) fn answer(&self, reply: &Reply) -> Answer {
        Answer { status: reply.status.as_u16(), words: self.redact(&reply.words(), &reply.url) }
    }

    /// Masks our credentials, and the query of `url`, in what the server at `url` said.
    fn redact(&self, text: &str, url: &Url) -> String {
        let mut text = text.to_owned();
        let mut secrets = self.auth.secrets();
        secrets.extend(url.query().map(String::from));
        // One secret may be the start of another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        for secret in secrets.iter().filter(|secret| secret.len() >= SHORTEST_MASKED) {
            text = text.replace(secret, "***");
        }
        text
    }

    /// The error for a reply that names one of the registry's rules.
    pub(super) fn restricted(&self, request: &Request, reply: &Reply) -> Option<Error> {
        let restriction = restrictions::restriction(reply, request.written_path().is_some())?;
        Some(self.fault(request, Fault::Restricted { answer: self.answer(reply), restriction }))
    }

    pub(super) fn unexpected(&self, request: &Request, reply: &Reply) -> Error {
        if let Some(error) = self.restricted(request, reply) {
            return error;
        }
        match reply.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Error::Denied {
                host: self.host.clone(),
                action: request.action.clone(),
                answer: self.answer(reply),
                credentials: self.auth.describe_login(),
                is_nested_write: request.written_path().is_some_and(|path| path.matches('/').count() > 1),
            },
            _ => self.fault(request, Fault::Refused(self.answer(reply))),
        }
    }

    /// Sends a request and reads its reply, trying again after transient faults.
    pub(super) async fn fetch(&self, request: &Request) -> Result<Reply> {
        retry(|| async { self.read(request, self.send(request, None).await?).await }).await
    }

    /// Repeats a HEAD as a GET, whose refusal can give its reason. Content is left unread.
    pub(super) async fn fetch_with_reason(&self, head: &Request) -> Result<Reply> {
        let request = Request { method: Method::GET, ..head.clone() };
        retry(|| async {
            match self.send(&request, None).await? {
                response if response.status().is_success() => Ok(Reply::of(response, Bytes::new())),
                response => self.read(&request, response).await,
            }
        })
        .await
    }

    /// Sends a request whose outcome does not matter, once and without waiting long.
    pub(super) async fn notify(&self, request: &Request) {
        let sending = async {
            let authorization = self.auth.begin(&request.scopes).authorization(self, request).await?;
            self.send_with(request, authorization.as_ref(), None).await
        };
        _ = tokio::time::timeout(Duration::from_secs(2), sending).await;
    }

    pub(super) async fn read(&self, request: &Request, mut response: Response) -> Result<Reply> {
        let too_large = || self.fault(request, Fault::ReplyTooLarge { limit: request.max_reply_size });
        if response.content_length().is_some_and(|length| length > request.max_reply_size) {
            return Err(too_large());
        }
        let mut body = BytesMut::new();
        while let Some(chunk) = self.next_chunk(request, &mut response).await? {
            body.extend_from_slice(&chunk);
            if body.len() as u64 > request.max_reply_size {
                return Err(too_large());
            }
        }
        Ok(Reply::of(response, body.freeze()))
    }

    pub(super) async fn next_chunk(&self, request: &Request, response: &mut Response) -> Result<Option<Bytes>> {
        let timeout = self.network.transport.stall_timeout;
        match tokio::time::timeout(timeout, response.chunk()).await {
            Ok(chunk) => chunk.map_err(|error| self.fault(request, classify(error))),
            Err(_) => Err(self.fault(request, Fault::Silent(timeout))),
        }
    }

    /// Makes one attempt, logging in as often as that takes. A transient fault comes back as an error.
    pub(super) async fn send(&self, request: &Request, upload: Option<&UploadBody>) -> Result<Response> {
        let mut handshake = self.auth.begin(&request.scopes);
        loop {
            let authorization = handshake.authorization(self, request).await?;
            let response = self.send_with(request, authorization.as_ref(), upload).await?;
            // Only the registry itself may ask for a login; where it redirects to may not.
            let is_refusal = matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
                && self.is_own(response.url());
            if !is_refusal || !handshake.recover(self, &response, authorization.is_some()).await {
                return Ok(response);
            }
            // Reading the refusal frees its connection for the next try.
            let reply = self.read(request, response).await?;
            if let Some(error) = self.restricted(request, &reply) {
                return Err(error);
            }
            // The body has been spent, so the caller must start the upload again.
            if upload.is_some() {
                return Err(self.fault(request, Fault::Transient(self.answer(&reply))));
            }
        }
    }

    /// Makes one attempt with the given credentials, which go no further than the first origin.
    pub(super) async fn send_with(
        &self,
        request: &Request,
        authorization: Option<&HeaderValue>,
        upload: Option<&UploadBody>,
    ) -> Result<Response> {
        let _permit = self.throttle.acquire(request.jumps_queue).await;
        let mut response = self.send_first_hop(request, authorization, upload).await?;
        let origin = response.url().origin();
        for _ in 0..MAX_REDIRECTS {
            self.report_warnings(&response);
            let may_follow = response.status().is_redirection() && upload.is_none();
            let location = if may_follow { response.headers().get(LOCATION) } else { None };
            let Some(url) = location.and_then(|location| response.url().join(location.to_str().ok()?).ok()) else {
                return self.fail_if_transient(request, response).await;
            };
            let is_same_origin = url.origin() == origin;
            // The body of a token request is itself a secret.
            if !is_same_origin && request.scopes.is_empty() && request.body.is_some() {
                return Err(self.fault(request, Fault::LoginRedirected));
            }
            let authorization = if is_same_origin { authorization } else { None };
            response = self.send_hop(request, url, authorization, None).await?;
        }
        Err(self.fault(request, Fault::RedirectLoop))
    }

    fn report_warnings(&self, response: &Response) {
        for text in restrictions::warnings(response.headers()) {
            if self.warned_of.lock().len() < MAX_WARNINGS {
                let text = self.redact(&text, response.url());
                self.warn(Warning::new(format!("{} says: {}", self.host, Excerpt(&text))));
            }
        }
    }

    /// Reports each warning once.
    pub(super) fn warn(&self, warning: Warning) {
        if self.warned_of.lock().insert(warning.message.clone()) {
            self.network.reporter.warning(&warning);
        }
    }

    async fn send_first_hop(
        &self,
        request: &Request,
        authorization: Option<&HeaderValue>,
        upload: Option<&UploadBody>,
    ) -> Result<Response> {
        let send = |scheme| async move {
            let url = self
                .base(scheme)
                .and_then(|base| base.join(&request.target))
                .map_err(|error| self.fault(request, Fault::InvalidRequest(Cause::new(error))))?;
            // An upload or a page of tags may be sent to another origin, which gets no login.
            let may_authorize = self.is_own(&url) || request.scopes.is_empty();
            self.send_hop(request, url, if may_authorize { authorization } else { None }, upload).await
        };
        if let Some(scheme) = self.scheme.get() {
            return send(scheme).await;
        }
        // A TLS server answers plain HTTP with 400 or by hanging up.
        let plain = send("http").await;
        let may_have_tls = match &plain {
            Ok(response) => response.status() == StatusCode::BAD_REQUEST,
            Err(error) => matches!(error, Error::Registry { fault: Fault::Interrupted(_), .. }),
        };
        let (scheme, result) = match if may_have_tls { Some(send("https").await) } else { None } {
            Some(Err(Error::Registry { fault: Fault::Tls(cause), .. }))
                if cause.to_string().contains("corrupt message") =>
            {
                ("http", plain)
            }
            Some(secure @ (Ok(_) | Err(Error::Registry { fault: Fault::Tls(_), .. }))) => ("https", secure),
            _ => ("http", plain),
        };
        result.inspect(|_| _ = self.scheme.set(scheme))
    }

    fn base(&self, scheme: &str) -> Result<Url, url::ParseError> {
        format!("{scheme}://{}", if self.host.is_docker_hub() { "registry-1.docker.io" } else { self.host.as_str() })
            .parse()
    }

    fn is_own(&self, url: &Url) -> bool {
        self.base(self.scheme.get().copied().unwrap_or(url.scheme())).is_ok_and(|base| base.origin() == url.origin())
    }

    async fn send_hop(
        &self,
        request: &Request,
        url: Url,
        authorization: Option<&HeaderValue>,
        upload: Option<&UploadBody>,
    ) -> Result<Response> {
        // A distant registry may not steer us to services on this machine.
        let is_inward = is_this_machine(&url) && !self.base("https").is_ok_and(|base| is_this_machine(&base));
        if is_inward {
            return Err(self.fault(request, Fault::PointsToThisMachine { origin: url.origin().ascii_serialization() }));
        }
        if !self.network.is_safe(&url) {
            return Err(self.fault(request, Fault::PointsToPlainHttp { origin: url.origin().ascii_serialization() }));
        }
        let shown = request.describe(&url);
        let mut builder = self.network.client(&url)?.request(request.method.clone(), url);
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        if let Some(authorization) = authorization {
            builder = builder.header(AUTHORIZATION, authorization);
        }
        if let Some(body) = upload.and_then(UploadBody::take_body).or_else(|| request.body.clone().map(Into::into)) {
            builder = builder.body(body);
        }
        let timeout = self.network.transport.stall_timeout;
        let stalled = async {
            match upload {
                Some(upload) => upload.stalled(timeout).await,
                None => tokio::time::sleep(timeout).await,
            }
        };
        let result = tokio::select! {
            response = builder.send() => response.map_err(classify),
            () = stalled => Err(Fault::Silent(timeout)),
        };
        match &result {
            Ok(response) => self.network.reporter.request(&format_args!("{shown}: {}", response.status())),
            Err(fault) => self.network.reporter.request(&format_args!("{shown}: {fault}")),
        }
        result.map_err(|fault| self.fault(request, fault))
    }

    /// Turns the statuses that are worth another try into errors.
    async fn fail_if_transient(&self, request: &Request, response: Response) -> Result<Response> {
        let wait = response.headers().get(RETRY_AFTER).and_then(|value| parse_retry_after(value.to_str().ok()?));
        let is_throttled = response.status() == StatusCode::TOO_MANY_REQUESTS
            || response.status() == StatusCode::SERVICE_UNAVAILABLE && wait.is_some();
        if is_throttled {
            self.throttle.slow_down(
                wait.filter(|wait| *wait <= LONGEST_WAIT).unwrap_or_default().max(Duration::from_millis(100)),
            );
        } else if !matches!(response.status().as_u16(), 408 | 500 | 502..) {
            self.throttle.speed_up();
            return Ok(response);
        }
        let reply = self.read(request, response).await?;
        if let Some(error) = self.restricted(request, &reply) {
            return Err(error);
        }
        let answer = self.answer(&reply);
        Err(self
            .fault(request, if is_throttled { Fault::Throttled { answer, wait } } else { Fault::Transient(answer) }))
    }
}

/// Loopback by any spelling. A connection to the unspecified address goes there too.
fn is_this_machine(url: &Url) -> bool {
    let address = match url.host() {
        Some(url::Host::Ipv4(address)) => address.into(),
        Some(url::Host::Ipv6(address)) => address.to_canonical(),
        Some(url::Host::Domain(name)) => return crate::oci::reference::is_loopback(name.trim_end_matches('.')),
        None => return false,
    };
    address.is_loopback() || address.is_unspecified()
}

fn parse_retry_after(value: &str) -> Option<Duration> {
    let until_date =
        || Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    value.trim().parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_machine_is_known_by_every_spelling() {
        let is_here = |host: &str| is_this_machine(&format!("https://{host}/").parse().unwrap());
        for host in ["localhost", "localhost.", "127.0.0.2", "0.0.0.0", "[::]", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(is_here(host), "{host}");
        }
        assert!(!is_here("localhost.test") && !is_here("192.0.2.1"));
    }
}
