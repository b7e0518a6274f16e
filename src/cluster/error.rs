//! What can go wrong in a cluster, and what to do about it.

use std::time::Duration;

use super::{Key, KubeconfigError, RecordError, Refusal, Result};
use crate::diagnostic::{Excerpt, joined};
use crate::oci::{Reference, Repository};
use crate::{Cause, Diagnostic, Failure, oci, package, project, resolve, sign, yaml};

/// A cluster that cannot be read or changed, or a change that is refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
    /// The lock failed its audit or a trust policy. Nothing was changed.
    #[error("{0}")]
    Guard(Box<dyn Diagnostic>),
    /// Every check that failed. Nothing was changed.
    #[error("{}", joined(.0, "\n"))]
    Refused(Vec<Refusal>),
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(#[from] KubeconfigError),
    #[error("cannot reach the cluster at {server}: {}", Excerpt(&root_cause(.cause)))]
    Unreachable {
        server: String,
        #[source]
        cause: Cause,
    },
    /// The API server refused a request. The values of a resource are masked in `message`.
    #[error("cannot {}: the cluster answered {code}: {}", Excerpt(.action), Excerpt(.message))]
    Api { action: String, code: u16, message: String },
    #[error("cannot count the objects of `{}`: the cluster serves no version of that type", Excerpt(.crd))]
    Uncountable { crd: String },
    #[error("Crossplane is not installed in this cluster")]
    NoCrossplane,
    #[error("the namespace `{name}` does not exist")]
    NoNamespace { name: String },
    #[error("another change is under way: {}", Excerpt(.holder))]
    Busy { holder: String },
    #[error("stopped, because the Lease that keeps other changes out could not be renewed")]
    LeaseLost,
    #[error("cannot use the release `{}`: {cause}", Excerpt(.name))]
    History {
        /// The name of its ConfigMap, and of its Secret if it has one.
        name: String,
        #[source]
        cause: RecordError,
    },
    #[error("the project `{owner}` has no release {number} in this cluster")]
    NoRelease { owner: String, number: u64 },
    #[error("the project `{owner}` has no earlier release that was deployed in this cluster")]
    NoEarlierRelease { owner: String },
    #[error("{key} belongs to the project `{}`, whose trust policy is unknown: the namespace `{namespace}` has no release of it", Excerpt(.owner))]
    NoHistory { key: Box<Key>, owner: String, namespace: String },
    #[error("{key} failed: {}", Excerpt(.message))]
    Failed { key: Key, message: String },
    #[error("timed out after {}:\n  {}", humantime::format_duration(*.after), joined(.waiting, "\n  "))]
    Timeout { after: Duration, waiting: Vec<String> },
    #[error("{cause}\nthe change was rolled back")]
    RolledBack {
        #[source]
        cause: Box<Error>,
    },
    #[error("{cause}\nthe change cannot be rolled back: {reason}")]
    NotRolledBack {
        #[source]
        cause: Box<Error>,
        reason: Box<Error>,
    },
    #[error("{0} was installed before this project took it over, so xpkg has no earlier version of it to restore")]
    Adopted(Key),
    #[error("no {kind} is installed {wanted}")]
    NotInstalled { kind: package::Kind, wanted: String },
    #[error("the export would hold secret values in the clear: {}", joined(.0, ", "))]
    SecretsInExport(Vec<Key>),
    #[error("cannot import: no package was found")]
    NothingToImport,
    #[error("cannot import: `{package}` is there more than once")]
    ImportedTwice { package: Repository },
    #[error("cannot import: {key} runs other content than `{reference}` now names; the tag has moved")]
    ImportedTagMoved { key: Key, reference: Box<Reference> },
    #[error("cannot import: {key}: {cause}")]
    ImportedOptions {
        key: Key,
        #[source]
        cause: Cause,
    },
}

/// The layers of an HTTP client each add a vague message of their own. The innermost says what happened.
fn root_cause(cause: &Cause) -> String {
    let causes = std::iter::successors(Some(&**cause as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl Error {
    /// Whether the same request might succeed in a moment.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Api { code: 429 | 500.., .. })
    }

    /// Fails with the refusals, if there are any.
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
            Self::Refused(_)
            | Self::Busy { .. }
            | Self::SecretsInExport(_)
            | Self::NoRelease { .. }
            | Self::NoEarlierRelease { .. }
            | Self::NoHistory { .. }
            | Self::NotInstalled { .. } => Failure::Refused,
            Self::Kubeconfig(_)
            | Self::NoNamespace { .. }
            | Self::NothingToImport
            | Self::ImportedTwice { .. }
            | Self::ImportedTagMoved { .. }
            | Self::ImportedOptions { .. } => Failure::Input,
            Self::RolledBack { cause } | Self::NotRolledBack { cause, .. } => cause.failure(),
            _ => Failure::Remote,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            _ if let Some(inner) = self.inner() => return inner.hint(),
            Self::Kubeconfig(error) => error.hint(),
            Self::Unreachable { .. } => "`--kubeconfig` and `--context` choose the cluster",
            Self::NoCrossplane => {
                "install it with `helm install crossplane crossplane --repo https://charts.crossplane.io/stable --namespace crossplane-system --create-namespace`; `xpkg install --apis-only` needs no Crossplane"
            }
            Self::NoNamespace { .. } => "name Crossplane's namespace with `--namespace`",
            Self::Busy { .. } | Self::LeaseLost => "run this again once the other change has finished",
            Self::History { cause, .. } => cause.hint(),
            Self::NoRelease { .. } | Self::NoEarlierRelease { .. } => "`xpkg status` lists the releases",
            Self::NoHistory { .. } => {
                "name the namespace of its releases with `-n`, or install from the project's files"
            }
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
