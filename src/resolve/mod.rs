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
mod solver;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use self::solver::explain::Conflict;
pub use audit::{Audit, audit};
pub use catalog::{Versions, versions};
pub use outdated::{Outdated, outdated};

use self::candidate::Registries;
use self::catalog::{Catalog, Universe};
use self::preference::Preferences;
use crate::diagnostic::joined;
use crate::oci::{self, Client, Repository};
use crate::package::{self, Kind};
use crate::project::{self, Graph, Lock, Locked, Project, Resolution};
use crate::{Diagnostic, Failure, Warning, yaml};

const MAX_PACKAGES: usize = 10_000;

/// A graph that cannot be solved or read.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Package(#[from] package::Error),
    #[error(transparent)]
    Project(#[from] project::Error),
    #[error("{0}")]
    Conflict(Conflict),
    #[error("{cause}\n  required through {}", joined(.path, " -> "))]
    Needed { cause: Box<Error>, path: Vec<String> },
    #[error("`{parent}` depends on a name that cannot be used: {cause}")]
    BadName { parent: String, cause: oci::NameError },
    #[error("`{0}` has no linux/amd64 image, and Crossplane reads no other")]
    NoClusterPlatform(String),
    #[error("`{package}` is a {actual}, but {file} declares it to be a {declared}")]
    WrongKind { package: Repository, file: String, declared: Kind, actual: Kind },
    #[error("the graph has more than the limit of {MAX_PACKAGES} packages")]
    TooLarge,
    #[error("the solver was stopped")]
    Stopped,
}

impl From<oci::Error> for Error {
    fn from(error: oci::Error) -> Self {
        Self::Package(error.into())
    }
}

impl From<yaml::Error> for Error {
    fn from(error: yaml::Error) -> Self {
        Self::Package(error.into())
    }
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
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

/// Which locked versions to let go of.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub enum Upgrade {
    /// Only those that no longer fit.
    #[default]
    Nothing,
    /// These, and whatever must move for them.
    Packages(HashSet<Repository>),
    /// All of them.
    Everything,
}

/// How to solve.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which locked versions to let go of.
    pub upgrade: Upgrade,
    /// Which end of a range to try first.
    pub resolution: Resolution,
}

/// A lock, not yet written.
#[derive(Debug)]
pub struct Solution {
    /// The packages.
    pub lock: Lock,
    /// What was odd but allowed.
    pub warnings: Vec<Warning>,
}

/// Solves a project's graph, keeping the versions of `previous` where it can.
pub async fn resolve(
    client: &Client,
    project: &Project,
    previous: Option<&Lock>,
    options: &Options,
) -> Result<Solution> {
    let is_settled = |lock: &&Lock| {
        options.upgrade == Upgrade::Nothing
            && lock.resolution == options.resolution
            && project.check_fresh(lock).is_ok()
    };
    if let Some(lock) = previous.filter(is_settled) {
        match audit(client, project, lock).await {
            Ok(Audit { warnings, .. }) => return Ok(Solution { lock: lock.clone(), warnings }),
            // An edited entry is made again from its digest.
            Err(Error::Project(project::Error::Stale { .. })) => {}
            Err(error) => return Err(error),
        }
    }
    let releases = solve(Registries::new(client, project), project, previous, options).await?;
    let mut warnings = check_kinds(project, &releases)?;
    let packages = candidate::with_runtimes(client, project, &releases, previous, options, &mut warnings).await?;
    let lock = Lock::new(project, options.resolution, packages);
    project.check_installable(&lock)?;
    let is_kept = |locked: &&Locked| {
        previous
            .and_then(|lock| lock.get(&locked.package))
            .is_some_and(|old| old.version == locked.version && old.digest == locked.digest)
    };
    warnings.extend(audit::moved_tags(client, lock.packages().iter().filter(is_kept)).await);
    warnings.extend(graph_warnings(&lock));
    Ok(Solution { lock, warnings })
}

async fn solve(
    universe: Arc<dyn Universe>,
    project: &Project,
    previous: Option<&Lock>,
    options: &Options,
) -> Result<Vec<Arc<candidate::Candidate>>> {
    let catalog = Catalog::new(universe, Preferences::new(project, previous, options));
    let _stop_fetching = catalog.stop_on_drop();
    // The last lock is a good guess at the graph, so no level need wait for the one above it.
    previous.iter().flat_map(|lock| lock.packages()).for_each(|locked| drop(catalog.versions(&locked.package)));
    let (project, runtime) = (project.clone(), tokio::runtime::Handle::current());
    tokio::task::spawn_blocking(move || solver::run(&catalog, &project, runtime)).await.map_err(|_| Error::Stopped)?
}

/// The author of the root file can correct a wrong kind. A third party's is installed as what it is.
fn check_kinds(project: &Project, releases: &[Arc<candidate::Candidate>]) -> Result<Vec<Warning>> {
    let kinds: HashMap<_, _> = releases.iter().map(|release| (&release.entry.package, release.entry.kind)).collect();
    let mismatch = |package, declared: Option<Kind>| {
        declared.zip(kinds.get(package).copied()).filter(|(declared, actual)| declared != actual)
    };
    for root in &project.roots {
        if let Some((declared, actual)) = mismatch(&root.package, root.kind) {
            return Err(Error::WrongKind { package: root.package.clone(), file: project.label(), declared, actual });
        }
    }
    let declarations = releases.iter().flat_map(|release| {
        release.declared.iter().map(move |(edge, kind)| (&release.entry.package, &edge.package, *kind))
    });
    let warn = |(parent, package, declared)| {
        let (declared, actual) = mismatch(package, declared)?;
        Some(Warning::new(format!(
            "`{parent}` declares `{package}` to be a {declared}, but it is a {actual}, and is locked as one"
        )))
    };
    Ok(declarations.filter_map(warn).collect())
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
