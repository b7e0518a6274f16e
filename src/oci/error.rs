//! What goes wrong with stores.

use std::path::PathBuf;

use super::fault::SHORTER_NAMES;
use super::{Answer, Digest, Fault, Host, Identifier, NameError};
use crate::diagnostic::{Excerpt, counted};
use crate::{Cause, Diagnostic, Failure, FileError};

/// A store that failed, or lacks what was asked of it.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Name(#[from] NameError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("`{what}` was not found{}", in_mirror(.mirror.as_deref()))]
    NotFound { what: String, identifier: Option<Identifier>, mirror: Option<String>, remote: bool },
    #[error("not allowed to {action}: {host} answered {answer}")]
    Denied { host: Host, action: String, answer: Answer, credentials: String, is_nested_write: bool },
    #[error("`{what}` is not cached, and xpkg is offline")]
    NotCached { what: String },
    #[error("cannot reach {0}, because xpkg is offline")]
    Offline(Host),
    #[error("{host} failed to {action}: {fault}{}", after(*.attempts))]
    Registry {
        host: Host,
        action: String,
        #[source]
        fault: Fault,
        attempts: u32,
    },
    #[error("`{place}` gave content that does not match {digest}{}", after(*.attempts))]
    Corrupt { place: String, digest: Digest, remote: bool, attempts: u32 },
    #[error("cannot read `{what}`: {cause}")]
    Malformed {
        what: String,
        #[source]
        cause: Cause,
        remote: bool,
    },
    #[error("`{layout}` holds {}, so the one to use must be named", counted(.names.len(), "image"))]
    Ambiguous { layout: String, names: Vec<String> },
    #[error("`{reference}` already holds {}, which is not {}", .held.short(), .offered.short())]
    TagTaken { reference: String, held: Digest, offered: Digest },
    #[error("`{reference}` should list referrers, but holds something other than an index")]
    FallbackTaken { reference: String },
    #[error("another writer changed `{tag}` at the same time{}", after(*.attempts))]
    Contended { tag: String, attempts: u32 },
    #[error("`{reference}` names a digest, but the content is {actual}")]
    WrongDigest { reference: String, actual: Digest },
    #[error("`{first}` and `{second}` would both go to `{target}`")]
    SharedTarget { first: String, second: String, target: String },
    #[error("`{}` is not a valid Docker configuration: {cause}", .path.display())]
    DockerConfig {
        path: PathBuf,
        #[source]
        cause: Cause,
    },
    /// This has no source, because the parser's error may quote the login.
    #[error("its entry for {host} is damaged")]
    DamagedLogin { host: Host },
    #[error("there is nowhere to keep logins: set `HOME` or `DOCKER_CONFIG`")]
    NoLoginDirectory,
    #[error("cannot run `{program}`: {cause}")]
    HelperNotRun {
        program: String,
        #[source]
        cause: Cause,
    },
    #[error("`{program}` did not store the login")]
    HelperRefused { program: String },
    #[error("`{}` holds no PEM certificate", .path.display())]
    NoCertificate { path: PathBuf },
    /// This has no source, because the PEM parser's error may quote the key.
    #[error("cannot use the client certificate `{}`: it or its key is missing or is not valid PEM", .path.display())]
    ClientCertificate { path: PathBuf },
    #[error("cannot use the TLS settings: {0}")]
    TlsSettings(#[source] Cause),
}

/// A JSON document within an image or a layout that does not parse.
#[derive(Debug, thiserror::Error)]
#[error("its {part} is invalid: {cause}")]
pub(super) struct InvalidJson {
    pub part: &'static str,
    #[source]
    pub cause: serde_json::Error,
}

/// What is wrong with malformed content: an error, or a message where there is none.
pub(super) type Defect = Box<dyn std::error::Error + Send + Sync>;

impl Error {
    /// Whether a registry heard the request and said no, or gave an answer that is of no use.
    pub(super) fn is_refusal(&self) -> bool {
        match self {
            Self::Denied { .. } => true,
            Self::Registry { fault, .. } => fault.is_final(),
            _ => false,
        }
    }

    /// For content on this machine, which makes it a fault of the input.
    pub(super) fn malformed_locally(what: impl ToString, defect: impl Into<Defect>) -> Self {
        Self::Malformed { what: what.to_string(), cause: Cause::new(defect), remote: false }
    }
}

fn after(attempts: u32) -> String {
    if attempts > 1 { format!(" (tried {attempts} times)") } else { String::new() }
}

fn in_mirror(mirror: Option<&str>) -> String {
    mirror.map(|mirror| format!(" in `{mirror}`")).unwrap_or_default()
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            Self::NotFound { remote: true, .. }
            | Self::Corrupt { remote: true, .. }
            | Self::Malformed { remote: true, .. } => Failure::Remote,
            Self::Denied { .. } | Self::NotCached { .. } | Self::Offline(_) | Self::Registry { .. } => Failure::Remote,
            Self::Contended { .. } => Failure::Remote,
            Self::TagTaken { .. } | Self::FallbackTaken { .. } | Self::WrongDigest { .. } => Failure::Refused,
            _ => Failure::Input,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NotFound { mirror: Some(_), .. } => {
                "xpkg never falls back from a mirror; `xpkg mirror` fills one".into()
            }
            Self::Denied { host, credentials, is_nested_write, .. } => format!(
                "{credentials}; `xpkg login {host}` stores a login. Some registries answer this way when a repository does not exist{}",
                if *is_nested_write {
                    format!(", or when names are nested this deep; {SHORTER_NAMES}")
                } else {
                    String::new()
                }
            ),
            Self::Registry { fault, host, .. } => fault.hint(host)?,
            Self::Contended { .. } => "run the command again; it adds only what is missing".into(),
            Self::FallbackTaken { .. } => "xpkg does not overwrite it; move or delete that tag".into(),
            Self::NotCached { .. } => {
                "run the command once without `--offline`, or read from a layout with `--mirror oci:PATH`".into()
            }
            Self::ClientCertificate { .. } => {
                "give the key with `--client-key FILE` or in the same file, unencrypted and with its line breaks".into()
            }
            Self::Ambiguous { layout, names } => format!("for example `{layout}:{}`", Excerpt(names.first()?)),
            Self::TagTaken { .. } => "publish a new version, or pass `--force` to overwrite the release".into(),
            _ => return None,
        })
    }
}
