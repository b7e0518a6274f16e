//! cosign's keys and signatures, and the policy that says whose signature a package needs.
//!
//! cosign has two formats. The legacy one is a `sha256-<hex>.sig` tag, and is the only one that
//! Crossplane reads. The bundle is an OCI referrer, and is the default of cosign 3.

mod key;
mod payload;
mod policy;
mod read;
mod record;
mod services;
mod signer;
mod verify;

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

pub use self::read::{Listed, list};
pub use key::{KeySource, PrivateKey, PublicKey, generate_key_files};
pub use policy::{Authority, Matcher, Policy, Rule};
pub(crate) use record::PolicyRecord;
pub use services::{DEFAULT_FULCIO, DEFAULT_REKOR, Keyless, TokenError};
pub use signer::Signer;
pub use verify::{TrustedRoot, Verdict, Verifier};

use crate::diagnostic::{Excerpt, joined};
use crate::{Cause, Diagnostic, Failure, FileError, oci};

/// One of cosign's two ways of storing a signature.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// A layer under the tag `sha256-<hex>.sig` or `.att`.
    Legacy,
    /// A Sigstore bundle in a referrer.
    Bundle,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Legacy { "legacy" } else { "bundle" })
    }
}

/// Why a package is not trusted.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Rejection {
    #[error("no trust rule covers it")]
    Uncovered,
    #[error("it has no signature")]
    Unsigned,
    #[error("it has an attestation of type `{}`, which is not a signature", Excerpt(.0))]
    OnlyAttested(String),
    #[error("it has no attestation of type `{}`", Excerpt(.0))]
    NoAttestation(String),
    #[error("its signature was not made with this key")]
    WrongKey,
    #[error("what was signed has been changed since")]
    Altered,
    #[error("its signature is for another image, {}", Excerpt(.0))]
    OtherImage(String),
    #[error("it was signed with a key, where a keyless signature is required")]
    NotKeyless,
    #[error("it was signed by `{}`, which is not the required subject", Excerpt(.0))]
    WrongSubject(String),
    #[error("its signer was vouched for by `{}`, which is not the required issuer", Excerpt(.0))]
    WrongIssuer(String),
    #[error("it was signed outside the time for which its certificate was valid")]
    OutsideValidity,
    #[error("its certificate is not trusted: {}", Excerpt(.0))]
    Certificate(String),
    #[error("its transparency log entry does not hold: {}", Excerpt(.0))]
    LogEntry(String),
    #[error("its signature cannot be read: {}", Excerpt(.0))]
    Malformed(String),
}

/// A failure to sign or to verify.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("cannot use the key `{origin}`: {cause}")]
    Key {
        origin: String,
        #[source]
        cause: Cause,
    },
    #[error("cannot use the key `{origin}`: cannot read its password: {cause}")]
    NoPassword {
        origin: String,
        #[source]
        cause: std::io::Error,
    },
    #[error("the password does not open `{origin}`")]
    WrongPassword { origin: String },
    #[error("`{}` already exists, and a key is never overwritten", .0.display())]
    KeyExists(PathBuf),
    #[error("cannot use the trusted root `{origin}`: {cause}")]
    TrustedRoot {
        origin: String,
        #[source]
        cause: Cause,
    },
    #[error("a keyless signer needs exactly one {field}, as text or as an expression")]
    IncompleteIdentity { field: &'static str },
    #[error("the {field} `{}` is not a regular expression", Excerpt(.text))]
    Expression {
        field: &'static str,
        text: String,
        #[source]
        cause: regex::Error,
    },
    #[error("there is no usable OIDC token for keyless signing: {0}")]
    NoToken(#[source] TokenError),
    #[error("`{service}` has no TLS")]
    InsecureService { service: String },
    #[error("`{service}` failed: {cause}")]
    Service {
        service: String,
        #[source]
        cause: Cause,
    },
    #[error("`{place}` has no name, and a signature names the repository that it is for")]
    Unnamed { place: String },
    #[error("`{package}` is not trusted: {}", joined(.reasons, "; "))]
    Untrusted { package: String, reasons: Vec<Rejection> },
    /// One error for each package of a graph that fails.
    #[error("{}", joined(.0, "\n"))]
    Several(Vec<Error>),
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            Self::Store(error) => error.failure(),
            Self::Service { .. } => Failure::Remote,
            Self::Untrusted { .. } | Self::Several(_) | Self::KeyExists(_) => Failure::Refused,
            _ => Failure::Input,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Store(error) => return error.hint(),
            Self::WrongPassword { .. } => "give it in `COSIGN_PASSWORD`, or at the prompt".into(),
            Self::KeyExists(_) => "move it away, or choose other names with `--output-key-prefix`".into(),
            Self::NoToken(_) => "in GitHub Actions, grant `id-token: write`; in GitLab, declare `SIGSTORE_ID_TOKEN` under `id_tokens` with `aud: sigstore`".into(),
            Self::Unnamed { .. } => "`xpkg push LOCATION --key KEY` publishes and signs it".into(),
            Self::Untrusted { reasons, .. } if reasons.contains(&Rejection::Uncovered) => "add a rule to `trust` with a `key`, an `issuer` and `subject`, or `unsigned: true`".into(),
            _ => return None,
        })
    }

    fn parts(&self) -> Vec<&dyn Diagnostic> {
        if let Self::Several(errors) = self { errors.iter().map(|error| error as _).collect() } else { Vec::new() }
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;
