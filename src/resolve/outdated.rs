//! How far each package could move, and what stops it going further.

use futures::future::try_join_all;
use serde::Serialize;

use super::{Preferences, Result, Upgrade, candidate, solve, versions};
use crate::oci::{Client, Repository, Tag};
use crate::package::Requirement;
use crate::project::{Graph, Lock, Locked, Request};

/// A package that is not at its latest version.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outdated {
    /// The package's upstream name.
    pub package: Repository,
    /// What is locked.
    pub current: String,
    /// What `lock --upgrade` would choose; nothing if it would drop the package.
    pub allowed: Option<String>,
    /// The newest release.
    pub latest: Tag,
    /// What keeps `allowed` below `latest`.
    pub held_by: Vec<String>,
}

/// Solves again with every version let go, and compares.
pub(crate) async fn outdated(client: &Client, request: &Request, lock: &Lock) -> Result<Vec<Outdated>> {
    let preferences =
        Preferences { previous: Some(lock.clone()), upgrade: Upgrade::Everything, ..Preferences::default() };
    let listing = try_join_all(lock.packages().iter().map(|locked| versions(client, &locked.package)));
    let solving = solve(candidate::Registries::new(client, request), request, &preferences);
    let (chosen, lists) = tokio::try_join!(solving, listing)?;
    let entries = chosen.iter().map(|candidate| candidate.entry.clone()).collect();
    let upgraded = Lock::new(request, preferences.resolution, entries);
    request.check_installable(&upgraded)?;
    let graph = &Graph::new(&upgraded);
    let rows = lock.packages().iter().zip(&lists).filter_map(|(locked, versions)| {
        let (version, latest) = versions.latest()?;
        let allowed = graph.lock.get(&locked.package);
        let is_behind = locked.semver().is_none_or(|current| current < *version)
            || allowed.and_then(Locked::semver) > locked.semver();
        is_behind.then_some(async move {
            let held_by = match allowed.filter(|allowed| allowed.semver().as_ref() < Some(version)) {
                Some(allowed) => holders(client, request, graph, allowed, latest).await?,
                None => Vec::new(),
            };
            Ok::<_, super::Error>(Outdated {
                package: locked.package.clone(),
                current: locked.short_version(),
                allowed: allowed.map(Locked::short_version),
                latest: latest.clone(),
                held_by,
            })
        })
    });
    try_join_all(rows).await
}

/// What keeps a package below its latest version: its dependants, or else what that version needs.
async fn holders(
    client: &Client,
    request: &Request,
    graph: &Graph<'_>,
    allowed: &Locked,
    latest: &Tag,
) -> Result<Vec<String>> {
    let admits_latest = |requirement: &Requirement| match (requirement, latest.version()) {
        (Requirement::Range(constraint), Some(version)) => constraint.matches(&version, request.dialect()),
        _ => false,
    };
    let name = |parent: Option<&Locked>| {
        parent.map_or_else(
            || request.origin.to_string(),
            |parent| format!("{} {}", parent.package.base_name(), parent.short_version()),
        )
    };
    let links = graph.above(&allowed.package).iter().filter(|link| !admits_latest(link.version));
    let parents: Vec<_> = links.map(|link| format!("{} ({})", name(link.parent), link.version)).collect();
    if !parents.is_empty() {
        return Ok(parents);
    }
    if allowed.is_family_root() {
        return Ok(vec!["its family's newest member".into()]);
    }
    let newest = candidate::read(client, &allowed.package.at(latest.clone()), request.target.as_ref()).await?.0.entry;
    let objection = request.target.as_ref().and_then(|target| graph.lock.objection_to(&newest, target));
    let unmet = newest.depends_on.iter().filter(|edge| {
        graph.lock.get(&edge.package).is_none_or(|locked| !locked.satisfies(&edge.version, request.dialect()))
    });
    Ok(objection
        .into_iter()
        .chain(unmet.map(|edge| format!("requires {} `{}`", edge.package.base_name(), edge.version)))
        .map(|reason| format!("{latest} {reason}"))
        .collect())
}
