//! What can go wrong in a cluster, and what to do about it.

use std::time::Duration;

use super::{Key, Refusal, Result};
use crate::diagnostic::{Excerpt, joined};
use crate::{Diagnostic, Failure, oci, package, project, resolve, sign, yaml};

/// A cluster that cannot be read or changed, or a change that is refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error(transparent)]
    Package(#[from] package::Error),
    #[error(transparent)]
    Project(#[from] project::Error),
    #[error(transparent)]
    Resolve(#[from] resolve::Error),
    #[error(transparent)]
    Trust(#[from] sign::Error),
    #[error("{0}")]
    Guard(Box<dyn Diagnostic>),
    /// Every check that failed. Nothing was changed.
    #[error("{}", joined(.0, "\n"))]
    Refused(Vec<Refusal>),
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error("cannot reach the cluster at {server}: {}", Excerpt(.reason))]
    Unreachable { server: String, reason: String },
    #[error("cannot {}: the cluster answered {code}: {}", Excerpt(.action), Excerpt(.message))]
    Api { action: String, code: u16, message: String },
    #[error("Crossplane is not installed in this cluster")]
    NoCrossplane,
    #[error("the namespace `{0}` does not exist")]
    NoNamespace(String),
    #[error("another change is under way: {}", Excerpt(.0))]
    Busy(String),
    #[error("stopped, because the Lease that keeps other changes out could not be renewed")]
    LeaseLost,
    #[error("cannot use the history in the ConfigMap `{name}`: {}", Excerpt(.reason))]
    History { name: String, reason: String },
    #[error("the project `{owner}` has no {wanted} in this cluster")]
    NoRelease { owner: String, wanted: String },
    #[error("{key} failed: {}", Excerpt(.message))]
    Failed { key: Key, message: String },
    #[error("timed out after {}:\n  {}", humantime::format_duration(*.after), joined(.waiting, "\n  "))]
    Timeout { after: Duration, waiting: Vec<String> },
    #[error("{cause}\nthe change was rolled back")]
    RolledBack { cause: Box<Error> },
    #[error("{cause}\nthe change cannot be rolled back: {reason}")]
    NotRolledBack { cause: Box<Error>, reason: Box<Error> },
    #[error("{0} was adopted by it, and no release records how that was before")]
    Adopted(Key),
    #[error("no {kind} is installed {wanted}")]
    NotInstalled { kind: package::Kind, wanted: String },
    #[error("the export would hold secret values in the clear: {}", joined(.0, ", "))]
    SecretsInExport(Vec<Key>),
    #[error("cannot import: {0}")]
    Import(String),
}

impl Error {
    /// Whether the same request might succeed in a moment.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Api { code: 429 | 500.., .. })
    }

    pub(super) fn refuse(refusals: Vec<Refusal>) -> Result<()> {
        if refusals.is_empty() { Ok(()) } else { Err(Self::Refused(refusals)) }
    }

    fn inner(&self) -> Option<&dyn Diagnostic> {
        Some(match self {
            Self::Yaml(error) => error,
            Self::Store(error) => error,
            Self::Package(error) => error,
            Self::Project(error) => error,
            Self::Resolve(error) => error,
            Self::Trust(error) => error,
            Self::Guard(error) => error.as_ref(),
            _ => return None,
        })
    }
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            _ if let Some(inner) = self.inner() => inner.failure(),
            Self::Refused(_) | Self::Busy(_) | Self::NoRelease { .. } | Self::NotInstalled { .. } => Failure::Refused,
            Self::SecretsInExport(_) => Failure::Refused,
            Self::Kubeconfig(_) | Self::NoNamespace(_) | Self::Import(_) => Failure::Input,
            Self::RolledBack { cause } | Self::NotRolledBack { cause, .. } => cause.failure(),
            _ => Failure::Remote,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            _ if let Some(inner) = self.inner() => return inner.hint(),
            Self::Kubeconfig(_) | Self::Unreachable { .. } => "`--kubeconfig` and `--context` choose the cluster",
            Self::NoCrossplane => {
                "install it with `helm install crossplane crossplane --repo https://charts.crossplane.io/stable --namespace crossplane-system --create-namespace`; `xpkg install --apis-only` needs no Crossplane"
            }
            Self::NoNamespace(_) => "name Crossplane's namespace with `--namespace`",
            Self::Busy(_) | Self::LeaseLost => "run this again once the other change has finished",
            Self::History { .. } => "upgrade xpkg if a newer one wrote it; otherwise delete that ConfigMap",
            Self::NoRelease { .. } => "`xpkg status` lists the releases",
            Self::Failed { .. } | Self::Timeout { .. } => {
                "running this again carries on from here, and `xpkg rollback` goes back"
            }
            Self::NotRolledBack { reason, .. } => return reason.hint(),
            Self::Adopted(_) => "lock a version that works, and run `xpkg install` again",
            Self::Refused(refusals) => return refusals.iter().find_map(Diagnostic::hint),
            Self::SecretsInExport(_) => "`--secrets omit` leaves them out, and `--secrets include` writes them",
            Self::NotInstalled { .. } => "`xpkg install KIND REF` installs one",
            _ => return None,
        };
        Some(hint.into())
    }

    fn parts(&self) -> Vec<&dyn Diagnostic> {
        match self {
            Self::Refused(refusals) => refusals.iter().map(|refusal| refusal as _).collect(),
            _ => self.inner().map(Diagnostic::parts).unwrap_or_default(),
        }
    }
}
