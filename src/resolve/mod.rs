//! Chooses one version of each package, or explains why none fit.
//!
//! PubGrub runs on its own thread and waits only for what it needs next, while the catalog fetches
//! ahead of it. What is fetched ahead never bears on the answer: the same registry contents give
//! the same lock, in whatever order replies arrive.

mod audit;
mod candidate;
mod catalog;
mod outdated;
mod preference;
mod runtime;
mod solver;

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;

pub use self::solver::explain::Conflict;
pub(crate) use audit::{Audit, MovedTag, audit, moved_tags};
pub use catalog::{Versions, versions};
pub use outdated::Outdated;
pub(crate) use outdated::outdated;
pub use preference::{Preferences, Upgrade};

use self::candidate::{Candidate, Registries};
use self::catalog::{Catalog, Universe};
use self::preference::Ranking;
use crate::diagnostic::joined;
use crate::oci::{self, Client, Digest, Reference, Repository};
use crate::package::{self, Kind};
use crate::project::{self, Graph, Lock, Request, Root, Staleness};
use crate::{Diagnostic, Failure, Warning, yaml};

const MAX_PACKAGES: usize = 10_000;

/// A graph that cannot be solved or read.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error(transparent)]
    Package(package::Error),
    #[error(transparent)]
    Project(#[from] project::Error),
    #[error("{0}")]
    Conflict(Conflict),
    #[error("{cause}\n  required through {}", joined(.path, " -> "))]
    Needed {
        #[source]
        cause: Box<Error>,
        path: Vec<String>,
    },
    #[error("`{parent}` depends on a name that cannot be used: {cause}")]
    BadName {
        parent: String,
        #[source]
        cause: oci::NameError,
    },
    #[error("`{0}` has no linux/amd64 image, and Crossplane reads no other")]
    NoClusterPlatform(String),
    #[error("`{package}` is a {actual}, but {file} declares it to be a {declared}")]
    WrongKind { package: Repository, file: String, declared: Kind, actual: Kind },
    /// The lock's entry differs from what its digest holds.
    #[error("the lock is stale: {0}")]
    Edited(#[source] Box<Staleness>),
    #[error("the lock has `{locked}`, but `{place}` holds no such digest; its tag is at {}", .tagged.short())]
    NoSuchDigest { locked: Box<Reference>, package: Repository, place: String, tagged: Digest },
    #[error("the graph has more than the limit of {MAX_PACKAGES} packages")]
    TooLarge,
    #[error("the solver was stopped")]
    Stopped,
}

/// A store's error is always [`Error::Store`], whichever module met it.
impl From<package::Error> for Error {
    fn from(error: package::Error) -> Self {
        match error {
            package::Error::Store(error) => Self::Store(error),
            error => Self::Package(error),
        }
    }
}

impl From<yaml::Error> for Error {
    fn from(error: yaml::Error) -> Self {
        Self::Package(error.into())
    }
}

impl Error {
    /// Whether a store lacks something that the graph needs.
    pub(crate) fn is_not_found(&self) -> bool {
        match self {
            Self::Store(error) => matches!(error, oci::Error::NotFound { .. }),
            Self::Needed { cause, .. } => cause.is_not_found(),
            _ => matches!(self, Self::NoSuchDigest { .. }),
        }
    }
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            Self::Store(error) => error.failure(),
            Self::Edited(_) | Self::NoSuchDigest { .. } => Failure::Refused,
            Self::Package(error) => error.failure(),
            Self::Project(error) => error.failure(),
            Self::Needed { cause, .. } => cause.failure(),
            Self::Conflict(_) | Self::WrongKind { .. } | Self::NoClusterPlatform(_) => Failure::Refused,
            Self::BadName { .. } | Self::TooLarge => Failure::Input,
            Self::Stopped => Failure::Remote,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Store(error) => error.hint(),
            Self::Edited(_) => Some("run `xpkg lock` and commit the result".into()),
            Self::NoSuchDigest { package, .. } => Some(format!("if the lock was edited, restore it; if a mirror is behind, run `xpkg mirror --force`; if you trust what the tag has now, run `xpkg lock --upgrade {package}`")),
            Self::Package(error) => error.hint(),
            Self::Project(error) => error.hint(),
            Self::Needed { cause, .. } => cause.hint(),
            Self::Conflict(conflict) => conflict.hint.clone(),
            Self::BadName { cause: oci::NameError::NoRegistry(_), .. } => Some("only Crossplane 1.x supplies a registry; for such a cluster, give its version with `--crossplane-version`".into()),
            _ => None,
        }
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// A lock that is not yet written. Its entries were read from their packages, but no signature was checked.
#[derive(Debug)]
#[non_exhaustive]
pub struct Solution {
    /// The packages.
    pub lock: Lock,
    /// What was odd but allowed.
    pub warnings: Vec<Warning>,
    /// The packages that name a separate runtime image which the lock could not pin.
    pub(crate) unpinned_runtimes: Vec<Repository>,
}

/// Chooses a version of every package that `request` needs, reading through `client` as it is given.
///
/// This is the solver alone. [`ops::lock`](crate::ops::lock) also applies a project's mirrors and trust policy.
///
/// # Errors
///
/// [`Error::Conflict`] if no set of versions fits, and any other error if a package that is needed cannot be read.
pub async fn resolve(client: &Client, request: &Request, preferences: &Preferences) -> Result<Solution> {
    if let Some(lock) = preferences.settled_lock(request) {
        match tokio::try_join!(audit(client, lock), moved_tags(client, lock.packages()).map(Ok)) {
            Ok((Audit { unpinned_runtimes, .. }, tags)) => {
                let warnings = tags.iter().map(MovedTag::warning).collect();
                return Ok(Solution { lock: lock.clone(), warnings, unpinned_runtimes });
            }
            // An edited entry is made again from its digest.
            Err(Error::Edited(_)) => {}
            Err(error) => return Err(error),
        }
    }
    let chosen = solve(Registries::new(client, request), request, preferences).await?;
    let mut warnings = check_kinds(request, &chosen)?;
    let pinned = runtime::pin_all(client, request, &chosen, preferences).await?;
    warnings.extend(pinned.warnings);
    let lock = Lock::new(request, preferences.resolution, pinned.packages);
    request.check_installable(&lock)?;
    let kept = lock.packages().iter().filter(|locked| preferences.had(&locked.reference()));
    warnings.extend(moved_tags(client, kept).await.iter().map(MovedTag::warning));
    warnings.extend(graph_warnings(&lock));
    Ok(Solution { lock, warnings, unpinned_runtimes: pinned.unpinned })
}

/// The root that asks for what `reference` names now, and that reference with its digest.
pub(crate) async fn exact_root(client: &Client, reference: &Reference) -> Result<(Root, Reference)> {
    let digest = client.image(reference)?.manifest().await?.digest();
    Ok((Root::exactly(reference, digest), reference.repository().pinned(reference.tag(), digest)))
}

async fn solve(
    universe: Arc<dyn Universe>,
    request: &Request,
    preferences: &Preferences,
) -> Result<Vec<Arc<Candidate>>> {
    let catalog = Catalog::new(universe, Ranking::new(request, preferences));
    let _stop_fetching = catalog.stop_on_drop();
    // The last lock is a good guess at the graph, so no level need wait for the one above it.
    for locked in preferences.previous.iter().flat_map(Lock::packages) {
        drop(catalog.versions(&locked.package));
    }
    let request = request.clone();
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || solver::run(&catalog, &request, runtime)).await.map_err(|_| Error::Stopped)?
}

/// The author of the root file can correct a wrong kind. A third party's is installed as what it is.
fn check_kinds(request: &Request, chosen: &[Arc<Candidate>]) -> Result<Vec<Warning>> {
    let kinds: HashMap<_, _> =
        chosen.iter().map(|candidate| (&candidate.entry.package, candidate.entry.kind)).collect();
    let mismatch = |package, declared: Option<Kind>| {
        declared.zip(kinds.get(package).copied()).filter(|(declared, actual)| declared != actual)
    };
    for root in &request.roots {
        if let Some((declared, actual)) = mismatch(&root.package, root.kind) {
            let file = request.origin.to_string();
            return Err(Error::WrongKind { package: root.package.clone(), file, declared, actual });
        }
    }
    let mut warnings = Vec::new();
    for parent in chosen {
        for (edge, declared) in &parent.declared {
            if let Some((declared, actual)) = mismatch(&edge.package, *declared) {
                warnings.push(Warning::new(format!(
                    "`{}` declares `{}` to be a {declared}, but it is a {actual}, and is locked as one",
                    parent.entry.package, edge.package
                )));
            }
        }
    }
    Ok(warnings)
}

fn graph_warnings(lock: &Lock) -> Vec<Warning> {
    let graph = Graph::new(lock);
    let cycle = graph.cycle().map(|cycle| {
        Warning::new(format!("the graph has a cycle: {}", joined(cycle, " -> ")))
            .with_hint("Crossplane's own resolver stops at a cycle, so install with `pin: digest`")
    });
    let behind = lock.packages().iter().filter(|locked| locked.is_family_root()).filter_map(|root| {
        let members = graph
            .above(&root.package)
            .iter()
            .filter_map(|link| link.parent)
            .filter(|parent| parent.family == root.family);
        let newest = members
            .max_by_key(|member| member.semver())
            .filter(|member| root.semver().is_some() && member.semver() > root.semver())?;
        let message = format!(
            "`{}` {} is older than its member `{}` {}",
            root.package,
            root.version,
            newest.package.base_name(),
            newest.version
        );
        Some(Warning::new(message).with_hint(format!(
            "`xpkg lock --upgrade {}` moves it as far as the constraints allow",
            root.package.base_name()
        )))
    });
    cycle.into_iter().chain(behind).collect()
}

#[cfg(test)]
mod tests;
