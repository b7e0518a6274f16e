//! The operations on a cluster: `install`, `update`, `status`, `rollback` and `uninstall`.
//!
//! For these, the session's target is the cluster's Crossplane version, in place of the one detected.

use super::checked_lock::fresh_lock_for_cluster;
use super::guard::ProjectGuard;
use super::{Result, Session};
use crate::cluster::{Access, Cluster, Established, Installer, Options, Outcome, Problem, Single, Spec, Status};
use crate::diagnostic::counted;
use crate::oci::{Client, Reference};
use crate::project::{self, LOCK_FILE, Project};
use crate::{Diagnostic, Failure, Warning};

/// A cluster, with the client and the guard that go with a project.
struct Connection<'a> {
    cluster: Cluster,
    client: Client,
    guard: ProjectGuard<'a>,
    options: Options,
}

impl<'a> Connection<'a> {
    async fn open(session: &Session, project: Option<&'a Project>, access: &Access, options: &Options) -> Result<Self> {
        Ok(Self {
            cluster: Cluster::connect(access).await?,
            client: project.map_or_else(|| session.direct_client().clone(), |project| session.reader(project)),
            guard: ProjectGuard { project },
            options: Options { crossplane: session.target().cloned(), ..options.clone() },
        })
    }

    fn installer(&self) -> Installer<'_> {
        Installer { cluster: &self.cluster, client: &self.client, guard: &self.guard, options: self.options.clone() }
    }
}

fn spec_of(session: &Session, project: &Project) -> Result<Spec> {
    Ok(Spec::new(project, fresh_lock_for_cluster(session, project)?, session.mirror_overrides())?)
}

/// Brings a cluster to the project's lock, and waits until every package is healthy. Nothing is
/// written unless every check passes.
///
/// ```no_run
/// use xpkg::cluster::{Access, Options};
/// use xpkg::oci::{Client, Settings};
/// use xpkg::ops::{self, Session};
///
/// # async fn install() -> ops::Result<()> {
/// let session = Session::new(Client::new(Settings::default())).with_project("platform");
/// let mut options = Options::default();
/// options.atomic = true;
/// for package in ops::install(&session, &Access::default(), &options).await?.packages {
///     println!("{}: {}", package.name, package.health);
/// }
/// # Ok(())
/// # }
/// ```
pub async fn install(session: &Session, access: &Access, options: &Options) -> Result<Outcome> {
    let project = session.project()?;
    let spec = spec_of(session, &project)?;
    let connection = Connection::open(session, Some(&project), access, options).await?;
    Ok(Box::pin(connection.installer().install(&spec)).await?)
}

/// Establishes only the CRDs of the project's packages, so that an API server with no Crossplane can validate manifests.
pub async fn install_apis(session: &Session, access: &Access, options: &Options) -> Result<Established> {
    let project = session.project()?;
    let spec = spec_of(session, &project)?;
    let connection = Connection::open(session, Some(&project), access, options).await?;
    let crds = Box::pin(connection.installer().install_apis(&spec)).await?;
    if let Some(first) = crds.skipped.first() {
        let count = counted(crds.skipped.len(), "CRD");
        let message = format!("left alone {count} that Crossplane controls, such as `{first}`");
        session.reporter().warning(&Warning::new(message));
    }
    Ok(crds)
}

/// Installs or updates one package that is in no lock, with whatever it lacks.
///
/// It must pass the trust policy of a project that is at hand. If it is a package of a project
/// whose files are not, it must pass the policy that the project's last release recorded.
pub async fn install_package(
    session: &Session,
    access: &Access,
    package: &Single,
    options: &Options,
) -> Result<Outcome> {
    let surroundings = session.surroundings()?;
    let name = Reference::split(&package.reference).0.parse().ok();
    surroundings.report_mirrors(&name);
    surroundings.report_policy();
    let project = surroundings.project.as_ref();
    let mirrors = project.map_or(&[][..], |project| &project.mirrors);
    let connection = Connection::open(session, project, access, options).await?;
    Ok(Box::pin(connection.installer().install_single(package, session.mirror_overrides(), mirrors)).await?)
}

/// Reports on a cluster's packages, on what keeps Crossplane stuck, and on a project's history and drift.
///
/// `owner` names a project whose files are not at hand, which leaves the drift out. No package is
/// read, so this works while a registry does not.
pub async fn status(session: &Session, access: &Access, owner: Option<&str>) -> Result<Status> {
    let project = if owner.is_none() { session.surroundings()?.project } else { None };
    let (spec, lock_problem) = match project.as_ref().map(|project| spec_of(session, project)).transpose() {
        Ok(spec) => (spec, None),
        // A lock that is stale or missing hides only the drift.
        Err(error) if error.failure() == Failure::Refused => (None, Some(Problem::of(&error))),
        Err(error) => return Err(error),
    };
    let connection = Connection::open(session, None, access, &Options::default()).await?;
    let mut status = match &spec {
        Some(spec) => connection.installer().status_against(spec).await?,
        None => connection.installer().status(owner.or(project.as_ref().map(|project| &*project.name))).await?,
    };
    status.problems.extend(lock_problem);
    Ok(status)
}

/// Restores an earlier release from the cluster's history: the one numbered, or else the last that
/// was deployed before the newest. It must pass today's trust policy.
///
/// `owner` names the project, for when its files are not at hand.
pub async fn rollback(
    session: &Session,
    access: &Access,
    owner: Option<&str>,
    release: Option<u64>,
    options: &Options,
) -> Result<Outcome> {
    let (owner, project) = match owner {
        Some(owner) => {
            let surroundings = session.surroundings()?;
            surroundings.report_policy();
            (owner.to_owned(), surroundings.project)
        }
        None => {
            let project = session.project()?;
            (project.name.clone(), Some(project))
        }
    };
    let connection = Connection::open(session, project.as_ref(), access, options).await?;
    let outcome = Box::pin(connection.installer().rollback(&owner, release)).await?;
    // A lock that cannot be read must not fail a rollback that has worked.
    if !options.dry_run
        && let Some(project) = project.as_ref().filter(|project| project.name == owner)
        && let Ok(Some(lock)) = project.read_lock()
        && !project::changes(Some(&lock), outcome.plan.lock()).is_empty()
    {
        let message = format!("`{LOCK_FILE}` has other versions, and the next `xpkg install` would return to them");
        let hint = format!("revert the change to `{LOCK_FILE}` and its root file too");
        session.reporter().warning(&Warning::new(message).with_hint(hint));
    }
    Ok(outcome)
}

/// Removes what a project owns from a cluster, and then its history.
///
/// `owner` names the project, for when its files are not at hand.
pub async fn uninstall(session: &Session, access: &Access, owner: Option<&str>, options: &Options) -> Result<Outcome> {
    let owner = match owner {
        Some(owner) => owner.to_owned(),
        None => session.project()?.name,
    };
    let connection = Connection::open(session, None, access, options).await?;
    Ok(Box::pin(connection.installer().uninstall(&owner)).await?)
}
