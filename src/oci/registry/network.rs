//! The HTTP clients that every request goes through, so that TLS and proxy settings always apply.

use std::error::Error as _;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Certificate, Identity};
use url::Url;

use crate::oci::reference::is_loopback;
use crate::oci::{Error, Fault, Host, Manifest, Result};
use crate::{Cause, Reporter, files};

/// TLS settings and timeouts. Proxies come from `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
///
/// Start from [`Transport::default`], and set the fields that you need.
#[derive(Clone)]
#[non_exhaustive]
pub struct Transport {
    /// PEM files of authorities to trust beside the system's.
    pub ca_files: Vec<PathBuf>,
    /// Accept any certificate.
    pub skip_verify: bool,
    /// PEM files that together hold a client certificate and its key.
    pub client_identity: Vec<PathBuf>,
    /// Hosts to reach without TLS. Loopback needs no mention.
    pub plain_http: Vec<Host>,
    /// How long a connection may be silent before it is given up and tried again.
    pub stall_timeout: Duration,
}

impl Default for Transport {
    fn default() -> Self {
        Self {
            ca_files: Vec::new(),
            skip_verify: false,
            client_identity: Vec::new(),
            plain_http: Vec::new(),
            stall_timeout: Duration::from_secs(20),
        }
    }
}

pub(crate) struct Network {
    pub(super) transport: Transport,
    pub reporter: Arc<dyn Reporter>,
    /// Made on first use, since loading the system's roots takes longer than some whole commands.
    clients: [OnceLock<Result<reqwest::Client>>; 3],
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Route {
    Remote,
    Loopback,
    PlainLoopback,
}

impl Network {
    pub fn new(transport: Transport, reporter: Arc<dyn Reporter>) -> Self {
        Self { transport, reporter, clients: Default::default() }
    }

    /// The client for `url`. It follows no redirects.
    pub fn client(&self, url: &Url) -> Result<&reqwest::Client> {
        let route = match (url.host_str().is_some_and(is_loopback), url.scheme()) {
            (false, _) => Route::Remote,
            (true, "https") => Route::Loopback,
            (true, _) => Route::PlainLoopback,
        };
        self.clients[route as usize].get_or_init(|| self.build(route)).as_ref().map_err(Error::clone)
    }

    /// Whether `url` has TLS, or is a place where the user accepts its absence.
    pub fn is_safe(&self, url: &Url) -> bool {
        let is_named = |host: &Host| host.as_str() == url.authority();
        url.scheme() == "https"
            || url.scheme() == "http"
                && (url.host_str().is_some_and(is_loopback) || self.transport.plain_http.iter().any(is_named))
    }

    fn build(&self, route: Route) -> Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("xpkg/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            // Unpacking a response would break a blob's digest.
            .no_gzip()
            .no_deflate()
            .http2_adaptive_window(true)
            .tls_danger_accept_invalid_certs(self.transport.skip_verify);
        if route != Route::Remote {
            builder = builder.no_proxy();
        }
        let mut roots = Vec::new();
        for path in &self.transport.ca_files {
            match Certificate::from_pem_bundle(&files::read(path, Manifest::MAX_SIZE)?) {
                Ok(certificates) if !certificates.is_empty() => roots.extend(certificates),
                _ => return Err(Error::NoCertificate { path: path.clone() }),
            }
        }
        builder =
            if route == Route::PlainLoopback { builder.tls_certs_only(roots) } else { builder.tls_certs_merge(roots) };
        if let Some(first) = self.transport.client_identity.first() {
            let parts: Vec<_> = self
                .transport
                .client_identity
                .iter()
                .map(|path| files::read(path, Manifest::MAX_SIZE))
                .collect::<Result<_, _>>()?;
            let identity = Identity::from_pem(&parts.join(&b'\n'))
                .map_err(|_| Error::ClientCertificate { path: first.clone() })?;
            builder = builder.identity(identity);
        }
        builder.build().map_err(|error| Error::TlsSettings(HttpError::cause(error)))
    }
}

/// The innermost cause, which says the most and never quotes a signed URL.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .map_or_else(|| "the request failed".into(), ToString::to_string)
}

/// An error of the HTTP client, shown as its innermost cause.
#[derive(Debug, thiserror::Error)]
#[error("{}", root_cause(.0))]
struct HttpError(#[source] reqwest::Error);

impl HttpError {
    /// Drops the URL, which may be signed, so that a caller who prints every source does not show it.
    fn cause(error: reqwest::Error) -> Cause {
        Cause::new(Self(error.without_url()))
    }
}

pub(super) fn classify(error: reqwest::Error) -> Fault {
    let text = root_cause(&error);
    // rustls errors reach us wrapped in I/O errors that hide their type.
    let is_tls = ["certificate", "corrupt message", "fatal alert"].iter().any(|words| text.contains(words));
    let is_cut = ["reset", "eof", "closed"].iter().any(|word| text.contains(word));
    if is_tls {
        Fault::Tls(HttpError::cause(error))
    } else if error.is_builder() {
        Fault::InvalidRequest(HttpError::cause(error))
    } else if error.is_connect() && !is_cut {
        Fault::Unreachable(HttpError::cause(error))
    } else {
        Fault::Interrupted(HttpError::cause(error))
    }
}
