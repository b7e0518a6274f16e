//! The reasons for which a plan changes nothing.

use super::{Key, RecordError};
use crate::diagnostic::{Excerpt, counted, joined};
use crate::oci::{Reference, Repository};
use crate::package::{Kind, Requirement};
use crate::version::Target;
use crate::{Diagnostic, Failure};

/// A check that failed before anything was written.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Refusal {
    #[error("`{package}` is installed more than once, as {}", joined(.objects, " and "))]
    Duplicate { package: Repository, objects: Vec<Key> },
    #[error("{installed} is installed as the wrong kind: the package is a {kind}")]
    WrongKind { installed: Key, kind: Kind },
    #[error("`{package}` would be installed as {key}, but that name is taken by `{}`", Excerpt(.by))]
    NameTaken { package: Repository, key: Key, by: String },
    #[error("{key} belongs to the project `{owner}`, which has it as `{}`; this one locks {wanted}", Excerpt(.has))]
    OtherOwner { key: Key, owner: String, has: String, wanted: String },
    #[error("{0} is being deleted")]
    Terminating(Key),
    #[error("`{package}` {objection}")]
    Incompatible { package: Repository, objection: String, is_detected: bool },
    #[error("the lock is for Crossplane {0}, and the cluster runs 1.x")]
    LockedForV2(Target),
    #[error("{dependant} is outside the lock and depends on `{package}`, which a digest pin would hide from it")]
    HiddenDependency { dependant: Key, package: Repository },
    #[error("{dependant} requires `{package}` at `{wanted}`, which {locked} is not")]
    BrokenDependant { dependant: String, package: Repository, wanted: Requirement, locked: String },
    #[error("`{package}` cannot be pinned by tag: {}", Excerpt(.reason))]
    NoTagPin { package: Repository, reason: String },
    #[error("Crossplane's own resolver stops at the cycle {}", joined(.0, " -> "))]
    Cycle(Vec<Repository>),
    #[error("{key} is activated by hand, and until then `{dependant}` would find it missing")]
    InactiveDependency { key: Key, dependant: Repository },
    #[error("the cluster's ImageConfigs turn `{}` into `{}`, which is not the locked image", Excerpt(.written), Excerpt(.rewritten))]
    BadRewrite { written: String, rewritten: String },
    #[error("the ImageConfig `{other}` also rewrites `{}`, and Crossplane could pick either", Excerpt(.prefix))]
    ConflictingRewrite { prefix: String, other: String },
    #[error("Crossplane's Helm chart lists `{}`, and would put it back when the pod next starts", Excerpt(.reference))]
    ListedInChart { reference: String },
    #[error("the cluster would pull `{image}`, but {reason}")]
    Unreachable { image: Box<Reference>, reason: String },
    #[error("{} would belong to both `{}` and `{}`", Excerpt(.object), Excerpt(.first), Excerpt(.second))]
    Clash { object: String, first: String, second: String },
    #[error("neither the packages nor the cluster provide the type of {key} ({})", Excerpt(&.key.api_version))]
    UnknownType { key: Key },
    #[error("the cluster would not accept {key}: {}", Excerpt(.message))]
    Rejected { key: Key, message: String },
    #[error("`{crd}` has objects stored as {version}, which `{package}` {locked} does not define")]
    StoredVersion { crd: String, version: String, package: Repository, locked: String },
    #[error("`{package}` {locked} drops `{crd}`, leaving {} with no controller", counted(*.count, "object"))]
    Abandoned { crd: String, count: usize, package: Repository, locked: String },
    #[error("removing {key} would delete {}", describe(.instances))]
    Instances { key: Key, instances: Vec<(String, usize)> },
    #[error("{key} is needed by {}: {}", counted(.dependants.len(), "dependant"), joined(.dependants, ", "))]
    Needed { key: Key, dependants: Vec<String> },
    #[error("cannot tell whether the project `{}` needs {key} as it is, because its release `{}` cannot be read: {cause}", Excerpt(.project), Excerpt(.release))]
    UnknownDependant {
        key: Key,
        project: String,
        release: String,
        #[source]
        cause: RecordError,
    },
    #[error("the release is too large to record: its {part} come to {} KiB{}, and the limit is {} KiB", .size.div_ceil(1024), if *.is_compressed { " when compressed" } else { "" }, .limit / 1024)]
    TooLarge { part: &'static str, size: usize, limit: usize, is_compressed: bool },
    #[error("{format} cannot express {what}")]
    Inexpressible { format: &'static str, what: String, remedy: &'static str },
}

fn describe(instances: &[(String, usize)]) -> String {
    joined(instances.iter().map(|(crd, count)| format!("{} of `{crd}`", counted(*count, "object"))), ", ")
}

impl Diagnostic for Refusal {
    fn failure(&self) -> Failure {
        Failure::Refused
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Duplicate { .. } => "`xpkg status` says which of them is safe to delete",
            Self::WrongKind { .. } => "delete that object; Crossplane installs nothing from a package of another kind",
            Self::NameTaken { .. } => {
                "give the package another `name`; or give it this one explicitly, to replace the other in place"
            }
            Self::OtherOwner { .. } => "lock the same version in both projects, and install the owner first",
            Self::Terminating(_) => "wait until it is gone",
            Self::Incompatible { is_detected: false, .. } => "give the version with `--crossplane-version`",
            Self::Incompatible { .. } | Self::LockedForV2(_) => {
                "set `crossplane` in `xpkg.yaml` to the cluster's version and run `xpkg lock`"
            }
            Self::HiddenDependency { .. } => "either add the dependant to this project, or use `pin: tag`",
            Self::BrokenDependant { .. } => "upgrade the dependant first, or add it to this project",
            Self::NoTagPin { .. } | Self::Cycle(_) => "use `pin: digest`",
            Self::InactiveDependency { .. } => "pass `--activate`, or use `pin: digest`",
            Self::BadRewrite { .. } | Self::ConflictingRewrite { .. } => "correct or delete that ImageConfig",
            Self::ListedInChart { .. } => {
                "take it out of the chart's values, which leaves it installed, and run this again"
            }
            Self::Unreachable { .. } => "`xpkg mirror` fills a mirror",
            Self::Clash { .. } => "only one package can control an object; remove one of them",
            Self::UnknownType { .. } => "add the package that defines it, or correct `apiVersion` and `kind`",
            Self::StoredVersion { .. } => {
                "rewrite the objects in a version that remains, then take the old one out of the CRD's `status.storedVersions`"
            }
            Self::Abandoned { .. } | Self::Instances { .. } => {
                "delete or migrate those objects first, while their controller still runs"
            }
            Self::Needed { .. } => "remove the dependants first",
            Self::UnknownDependant { cause, .. } => cause.hint(),
            Self::TooLarge { .. } => "split the project in two, or apply its largest resources by other means",
            Self::Inexpressible { remedy, .. } => remedy,
            Self::Rejected { .. } => return None,
        };
        Some(hint.into())
    }
}
