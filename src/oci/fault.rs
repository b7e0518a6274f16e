//! Why one request to a registry failed.

use std::fmt;
use std::time::Duration;

use reqwest::StatusCode;

use super::{Digest, Host};
use crate::Cause;
use crate::diagnostic::Excerpt;

pub(super) const SHORTER_NAMES: &str = "`xpkg mirror --to FROM=TO` gives shorter ones";

/// Why a request failed. In the messages, "it" is the registry.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Fault {
    /// No connection could be made.
    #[error("{0}")]
    Unreachable(#[source] Cause),
    /// The server's certificate is not trusted, or it refused ours.
    #[error("{0}")]
    Tls(#[source] Cause),
    /// The connection broke.
    #[error("{0}")]
    Interrupted(#[source] Cause),
    #[error("the connection was silent for {0:?}")]
    Silent(Duration),
    /// A large upload broke off.
    #[error("{cause}, {} s into the upload", .after.as_secs())]
    UploadCut {
        #[source]
        cause: Cause,
        after: Duration,
    },
    /// An answer that may be different next time, such as 503.
    #[error("{0}")]
    Transient(Answer),
    /// The registry asked for fewer requests.
    #[error("{answer}{}", .wait.map(|wait| format!("; it asks for a wait of {wait:?}")).unwrap_or_default())]
    Throttled { answer: Answer, wait: Option<Duration> },
    /// An answer that trying again would not change.
    #[error("{0}")]
    Refused(Answer),
    /// A rule of the registry forbids the request.
    #[error("{answer}")]
    Restricted { answer: Answer, restriction: Restriction },
    #[error("it changed the manifest, and stored it as {stored}")]
    Rewritten { stored: Digest },
    /// The HTTP client would not make the request.
    #[error("{0}")]
    InvalidRequest(#[source] Cause),
    #[error("the reply is larger than the limit of {} MiB", .limit >> 20)]
    ReplyTooLarge { limit: u64 },
    #[error("it redirects in a loop")]
    RedirectLoop,
    #[error("it redirects the login to another host")]
    LoginRedirected,
    #[error("it points to `{origin}`, which is on this machine")]
    PointsToThisMachine { origin: String },
    #[error("it points to `{origin}`, which has no TLS")]
    PointsToPlainHttp { origin: String },
    #[error("its token service has an invalid address: {0}")]
    InvalidTokenService(#[source] url::ParseError),
    /// This has no source, because the JSON parser's error may quote the token.
    #[error("its token service gave no token")]
    NoToken,
    #[error("its token service gave an invalid token")]
    InvalidToken,
    #[error("its list is invalid: {0}")]
    InvalidList(#[source] Cause),
    #[error("it has more than the limit of {limit} tags")]
    TooManyTags { limit: usize },
    #[error("its link to the next page is broken, and it ignores `last`")]
    BrokenPaging,
    #[error("its pages never end")]
    EndlessPages,
    #[error("the list ends at exactly {length} entries, where this registry cuts it short")]
    ListCut { length: usize },
}

impl Fault {
    /// Whether the same request would fail in the same way again, though the registry can be reached.
    pub(super) fn is_final(&self) -> bool {
        !matches!(
            self,
            Self::Unreachable(_)
                | Self::Tls(_)
                | Self::Interrupted(_)
                | Self::Silent(_)
                | Self::UploadCut { .. }
                | Self::Transient(_)
                | Self::Throttled { .. }
                | Self::Rewritten { .. }
        )
    }

    pub(super) fn hint(&self, host: &Host) -> Option<String> {
        Some(match self {
            Self::Restricted { restriction, .. } => restriction.hint(host),
            Self::Throttled { .. } => "try again later; a rerun sends only what is missing".into(),
            Self::UploadCut { .. } => format!(
                "{host}, or a proxy in front of it, may limit how long an upload takes, as GHCR does to ten minutes; use a faster link or smaller layers"
            ),
            Self::Tls(_) => format!(
                "`--ca-file FILE` trusts a private authority, `--client-cert FILE` presents a certificate, and `--plain-http {host}` is for a registry with no TLS"
            ),
            Self::ListCut { .. } => {
                "a version is never chosen from part of a list; delete old tags and images, or pin the package by digest".into()
            }
            _ => return None,
        })
    }
}

/// What a registry said when it did not do as it was asked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// The codes and messages in the body, if any. Credentials that the registry quoted are masked.
    pub words: String,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match StatusCode::from_u16(self.status) {
            Ok(status) => status.fmt(f)?,
            Err(_) => self.status.fmt(f)?,
        }
        if self.words.is_empty() { Ok(()) } else { write!(f, " ({})", Excerpt(&self.words)) }
    }
}

/// A rule that a registry enforces beyond the specification.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Restriction {
    /// A push does not create its repository or project.
    MissingRepository,
    /// The repository's name is too long, too deep or of the wrong form.
    Name,
    /// A tag may be written only once.
    ImmutableTag,
    /// The registry, repository or image is locked.
    Locked,
    /// The storage quota is used up.
    Quota,
    /// A layer or manifest is too large.
    Size,
    /// The image is held back as unsigned or vulnerable.
    Policy,
    /// The allowance of pulls is used up.
    Pulls,
}

impl Restriction {
    fn hint(self, host: &Host) -> String {
        match self {
            Self::MissingRepository => format!(
                "{host} does not create this repository or its project on a push, so create it first; `xpkg mirror --dry-run` lists those that a mirror needs"
            ),
            Self::Name => format!("{host} limits the form or depth of names; {SHORTER_NAMES}"),
            Self::ImmutableTag => "the tag is immutable, or this login may not overwrite it. Use another tag; the `sha256-*` tags change with each signature, so exempt them from the rule".into(),
            Self::Locked => format!("{host} is read-only or full, or the repository or image is locked; its administrator can lift that"),
            Self::Quota => format!("free some storage at {host} or raise its quota; a rerun sends only what is missing"),
            Self::Size => format!("{host}, or a proxy in front of it, limits the size of an upload; raise that limit or use smaller layers"),
            Self::Policy => format!("a policy at {host} holds back unsigned or vulnerable images; sign the image, or have it exempted"),
            Self::Pulls => format!("the allowance of pulls is used up; `xpkg login {host}` may give a larger one, and `--mirror` reads from elsewhere"),
        }
    }
}
