//! How far each package could move, and what stops it going further.

use futures::future::try_join_all;
use serde::Serialize;

use super::{Options, Result, Upgrade, audit, candidate, solve, versions};
use crate::Warning;
use crate::oci::{Client, Repository, Tag};
use crate::project::{Graph, Lock, Locked, Project};

/// A package that is not at its latest version.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outdated {
    /// Which package.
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

/// Solves again with every version let go, and compares. Also reports tags that have moved.
pub async fn outdated(client: &Client, project: &Project, lock: &Lock) -> Result<(Vec<Outdated>, Vec<Warning>)> {
    let options = Options { upgrade: Upgrade::Everything, ..Options::default() };
    let listing = try_join_all(lock.packages().iter().map(|locked| versions(client, &locked.package)));
    let moved = async { Ok(audit::moved_tags(client, lock.packages().iter()).await) };
    let solving = solve(candidate::Registries::new(client, project), project, Some(lock), &options);
    let (releases, lists, warnings) = tokio::try_join!(solving, listing, moved)?;
    let upgraded =
        Lock::new(project, options.resolution, releases.iter().map(|release| release.entry.clone()).collect());
    project.check_installable(&upgraded)?;
    let graph = &Graph::new(&upgraded);
    let rows = lock.packages().iter().zip(&lists).filter_map(|(locked, versions)| {
        let (version, latest) = versions.latest()?;
        let allowed = graph.lock.get(&locked.package);
        let is_behind = locked.semver().is_none_or(|current| current < *version)
            || allowed.and_then(Locked::semver) > locked.semver();
        is_behind.then_some(async move {
            let held_by = match allowed.filter(|allowed| allowed.semver().as_ref() < Some(version)) {
                Some(allowed) => holders(client, project, graph, allowed, latest).await?,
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
    Ok((try_join_all(rows).await?, warnings))
}

async fn holders(
    client: &Client,
    project: &Project,
    graph: &Graph<'_>,
    allowed: &Locked,
    latest: &Tag,
) -> Result<Vec<String>> {
    let candidate = Locked { version: latest.clone().into(), digest: crate::oci::Digest::of(b""), ..allowed.clone() };
    let name = |parent: Option<&Locked>| {
        parent.map_or_else(
            || project.label(),
            |parent| format!("{} {}", parent.package.base_name(), parent.short_version()),
        )
    };
    let links =
        graph.above(&allowed.package).iter().filter(|link| !candidate.satisfies(link.version, project.dialect()));
    let parents: Vec<_> = links.map(|link| format!("{} ({})", name(link.parent), link.version)).collect();
    if !parents.is_empty() {
        return Ok(parents);
    }
    if allowed.is_family_root() {
        return Ok(vec!["its family's newest member".into()]);
    }
    let newest = candidate::read(client, &allowed.package.at(latest.clone()), project.target.as_ref()).await?.0.entry;
    let objection = project.target.as_ref().and_then(|target| graph.lock.objection_to(&newest, target));
    let unmet = newest.depends_on.iter().filter(|edge| {
        graph.lock.get(&edge.package).is_none_or(|locked| !locked.satisfies(&edge.version, project.dialect()))
    });
    Ok(objection
        .into_iter()
        .chain(unmet.map(|edge| format!("requires {} `{}`", edge.package.base_name(), edge.version)))
        .map(|reason| format!("{latest} {reason}"))
        .collect())
}
