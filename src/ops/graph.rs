//! The operations that describe a graph: `tree`, `why`, `outdated`, `versions` and `sbom`.
//!
//! All but `sbom` leave the trust policy aside, since they are how one finds out what brought an
//! untrusted package in and what could replace it.

use std::path::Path;

use serde_json::Value;

use super::checked_lock::{blame_file, fresh_lock_if_any, solve_unchecked};
use super::{Error, Result, Session};
use crate::files;
use crate::oci::Tag;
use crate::package::repository_for;
use crate::project::{self, Lock, Origin, Project};
use crate::resolve::{self, MovedTag, Outdated, Preferences};
use crate::version::{Constraint, Target};

/// A project's graph, to be looked at through [`project::Graph`].
#[derive(Debug)]
#[non_exhaustive]
pub struct ProjectGraph {
    /// The root file.
    pub origin: Origin,
    /// The packages.
    pub lock: Lock,
}

/// The project's fresh lock as it is written, with no request. If there is none, a solution that is not saved.
pub async fn graph(session: &Session) -> Result<ProjectGraph> {
    let project = session.project()?;
    Ok(ProjectGraph { lock: lock_or_solution(session, &project).await?, origin: Origin::File(project.path) })
}

async fn lock_or_solution(session: &Session, project: &Project) -> Result<Lock> {
    match fresh_lock_if_any(session, project)? {
        Some(lock) => Ok(lock),
        None => Ok(solve_unchecked(&session.reader(project), &project.request(), &Preferences::default()).await?.lock),
    }
}

/// The locked packages that have newer versions, with what holds each back.
pub async fn outdated(session: &Session) -> Result<Vec<Outdated>> {
    let project = session.project()?;
    let lock = lock_or_solution(session, &project).await?;
    let _task = session.reporter().task("Looking for newer versions");
    let client = session.reader(&project);
    let request = project.request();
    let auditing = async {
        match resolve::audit(&client, &lock).await {
            // A release that upstream has withdrawn is the best reason to look for a newer one.
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(resolve::moved_tags(&client, lock.packages()).await),
        }
    };
    let (moved, outdated) = tokio::try_join!(auditing, resolve::outdated(&client, &request, &lock))
        .map_err(|error| blame_file(&project, error.into()))?;
    session.reporter().warnings(&moved.iter().map(MovedTag::warning).collect::<Vec<_>>());
    Ok(outdated)
}

/// A package's versions, oldest first. `matching` is read as the session's target would read it.
pub async fn versions(session: &Session, package: &str, matching: Option<&Constraint>) -> Result<Vec<Tag>> {
    let target = session.target();
    if let Some((constraint, target)) = matching.zip(target)
        && !constraint.is_valid_in(target.dialect())
    {
        return Err(Error::ConstraintDialect { constraint: constraint.clone(), target: target.clone() });
    }
    let package = repository_for(package, target)?;
    let surroundings = session.surroundings()?;
    let _task = session.reporter().task("Listing versions");
    let versions = resolve::versions(surroundings.reader([&package]), &package).await?;
    let dialect = target.map(Target::dialect).unwrap_or_default();
    Ok(match matching {
        Some(constraint) => versions.matching(constraint, dialect).cloned().collect(),
        None => versions.iter().map(|(_, tag)| tag.clone()).collect(),
    })
}

/// A software bill of materials.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sbom {
    /// CycloneDX 1.6.
    pub document: Value,
    /// How many packages it describes.
    pub packages: usize,
}

/// Describes the checked lock, and writes that to `output` if one is given.
pub async fn sbom(session: &Session, output: Option<&Path>) -> Result<Sbom> {
    let name = session.project()?.name;
    let checked = session.checked_lock().await?;
    let document = project::sbom::cyclonedx(&name, checked.lock(), checked.metas());
    if let Some(path) = output {
        files::write_derived(path, format!("{document:#}\n").as_bytes())?;
    }
    Ok(Sbom { document, packages: checked.lock().packages().len() })
}
