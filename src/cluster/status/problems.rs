//! Recognises the states that Crossplane's package manager does not get out of by itself.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Diagnostic;
use crate::cluster::kube::api::Cluster;
use crate::cluster::kube::object::Object;
use crate::cluster::preflight::removal::definitions;
use crate::cluster::state::installed::Installed;
use crate::cluster::state::live::Live;
use crate::cluster::{Health, Result};
use crate::diagnostic::{Excerpt, counted, joined};
use crate::json::Json;
use crate::package::default_object_name;
use crate::project::organisation;

/// A state of the cluster that needs a person to put it right.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What is wrong.
    pub message: String,
    /// The smallest change that puts it right and loses no data.
    pub fix: String,
}

impl Problem {
    /// An error whose hint is its fix.
    pub(crate) fn of(error: &dyn Diagnostic) -> Self {
        Self { message: error.to_string(), fix: error.hint().unwrap_or_default() }
    }
}

pub(crate) async fn diagnose(cluster: &Cluster, live: &Live) -> Result<Vec<Problem>> {
    let definitions = definitions(cluster).await?;
    Ok([
        duplicates(live, &definitions),
        stale_entries(live),
        split_families(live),
        wrong_controllers(live, &definitions),
    ]
    .concat())
}

fn duplicates(live: &Live, definitions: &[Value]) -> Vec<Problem> {
    let mut by_repository = BTreeMap::<_, Vec<_>>::new();
    for found in live.packages() {
        if let Some(repository) = found.repository() {
            by_repository.entry(repository).or_default().push(found);
        }
    }
    let controlled = |found: Installed<'_>| {
        let uids: Vec<_> = found.revisions().map(Object::uid).collect();
        definitions.iter().filter_map(Object::controller).filter(|owner| uids.contains(&owner.text_at("/uid"))).count()
    };
    let problem = |(repository, mut found): (_, Vec<Installed<'_>>)| {
        // Where neither controls anything, the default name is the one that the resolver would bring back.
        found.sort_by_key(|it| std::cmp::Reverse((controlled(*it), it.name() == default_object_name(&repository))));
        let described = found.iter().map(|it| format!("{} (controls {})", it.key(), counted(controlled(*it), "type")));
        let message = format!("`{repository}` is installed more than once: {}", joined(described, ", "));
        let spare = &found[1..];
        let names =
            joined(spare.iter().map(|it| format!("{}.pkg.crossplane.io/{}", it.kind.lowercase(), it.name())), " ");
        let fix = if spare.iter().any(|it| controlled(*it) > 0) {
            format!(
                "each controls some types, which a plain delete would take along: kubectl delete {names} --cascade=orphan, \
                 then delete the revisions left behind, also with --cascade=orphan"
            )
        } else {
            format!("delete the copy that controls nothing: kubectl delete {names}")
        };
        Problem { message, fix }
    };
    by_repository.into_iter().filter(|(_, found)| found.len() > 1).map(problem).collect()
}

/// The highest index comes first, so that each patch still fits after those before it.
fn stale_entries(live: &Live) -> Vec<Problem> {
    let problem = |(index, entry): (usize, &Value)| {
        let name = entry.text_at("/name");
        let mut revisions = live.objects().filter(|object| object.text_at("/kind").ends_with("Revision"));
        let reason = match revisions.find(|revision| revision.name() == name) {
            None => "no longer exists",
            Some(revision) if revision["spec"]["desiredState"] != "Active" => "is inactive",
            Some(revision) if revision["spec"]["skipDependencyResolution"] == true => "skips dependency resolution",
            Some(_) => return None,
        };
        let is_duplicate = live.entries().iter().filter(|other| other["source"] == entry["source"]).count() > 1;
        let path = format!("/packages/{index}");
        let patch =
            json!([{"op": "test", "path": format!("{path}/name"), "value": name}, {"op": "remove", "path": path}]);
        Some(Problem {
            message: format!(
                "Crossplane's Lock has a {} entry for `{}`: its revision `{}` {reason}",
                if is_duplicate { "duplicate" } else { "stale" },
                Excerpt(entry.text_at("/source")),
                Excerpt(name)
            ),
            fix: format!(
                "remove that one entry: kubectl patch lock.pkg.crossplane.io lock --type=json -p {}",
                quoted(&patch)
            ),
        })
    };
    live.entries().iter().enumerate().rev().filter_map(problem).collect()
}

fn quoted(patch: &Value) -> String {
    format!("'{}'", patch.to_string().replace('\'', r"'\''"))
}

/// The RBAC manager lets members share a ProviderConfig only within one registry and organisation.
fn split_families(live: &Live) -> Vec<Problem> {
    let mut families = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for found in live.packages() {
        let family = found.revision().and_then(|revision| revision.label("pkg.crossplane.io/provider-family"));
        if let Some((family, repository)) = family.zip(found.repository()) {
            let (host, name) = organisation(&repository);
            families.entry(family).or_default().entry(format!("{host}/{name}")).or_default().push(found);
        }
    }
    let problem = |(family, organisations): (&str, BTreeMap<String, Vec<Installed<'_>>>)| {
        let is_root = |found: &Installed<'_>| found.repository().is_some_and(|name| name.base_name() == family);
        let (organisation, _) =
            organisations.iter().max_by_key(|(_, members)| (members.iter().any(is_root), members.len()))?;
        let stray =
            organisations.iter().filter(|(other, _)| *other != organisation).flat_map(|(_, members)| members).next()?;
        let version = stray.reference()?.tag().map_or("TAG".into(), ToString::to_string);
        Some(Problem {
            message: format!(
                "the provider family `{family}` is split between {}",
                joined(organisations.keys().map(|it| format!("`{it}`")), " and ")
            ),
            fix: format!(
                "move each stray in place, keeping its name: xpkg update provider {organisation}/{}:{version} {}",
                stray.repository()?.base_name(),
                stray.name()
            ),
        })
    };
    families.into_iter().filter_map(problem).collect()
}

fn wrong_controllers(live: &Live, definitions: &[Value]) -> Vec<Problem> {
    let by_uid: BTreeMap<_, _> = live.objects().map(|object| (object.uid(), object)).collect();
    let unhealthy: Vec<_> = live
        .packages()
        .filter_map(|found| if let Health::Waiting(message) = found.health() { Some((found, message)) } else { None })
        .collect();
    let problem = |definition: &Value| {
        let mut owners = definition.owner_references().iter().enumerate();
        let (index, owner) =
            owners.find(|(_, it)| it["controller"] == true && it.text_at("/kind").ends_with("Revision"))?;
        let held = format!("{} is controlled by the revision `{}`", definition.key(), Excerpt(owner.text_at("/name")));
        let reason = match by_uid.get(owner.text_at("/uid")) {
            None => "no longer exists",
            Some(revision) if revision["spec"]["desiredState"] != "Active" => "is inactive",
            Some(revision) => {
                let holder = live.package(&by_uid.get(revision.controller()?.text_at("/uid"))?.key())?;
                let complaint = format!("{} is already controlled by", definition.name());
                let (claimant, _) = unhealthy.iter().find(|(found, message)| {
                    message.contains(&complaint) && found.repository() != holder.repository()
                })?;
                let fix = format!(
                    "keep {}, which has the data: kubectl delete {}.pkg.crossplane.io/{}; `xpkg update` can then move it to another source",
                    holder.key(),
                    claimant.kind.lowercase(),
                    claimant.name()
                );
                return Some(Problem { message: format!("{held}, and {} wants it too", claimant.key()), fix });
            }
        };
        let path = format!("/metadata/ownerReferences/{index}");
        let patch = json!([
            {"op": "test", "path": format!("{path}/uid"), "value": owner["uid"]},
            {"op": "replace", "path": format!("{path}/controller"), "value": false},
        ]);
        let kind = definition.text_at("/kind").to_lowercase();
        let fix = format!(
            "let the active revision take it: kubectl patch {kind} {} --type=json -p {}",
            definition.name(),
            quoted(&patch)
        );
        Some(Problem { message: format!("{held}, which {reason}"), fix })
    };
    definitions.iter().filter_map(problem).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_active_revision_may_control_a_type() {
        let revision =
            |state| json!({"kind": "ProviderRevision", "metadata": {"uid": state}, "spec": {"desiredState": state}});
        let live = Live::new(Default::default(), [revision("Active"), revision("Inactive")]);
        let controlled_by = |uid| {
            let owners = json!([{"kind": "Provider"}, {"kind": "ProviderRevision", "name": "p-1", "uid": uid, "controller": true}]);
            let crd =
                json!({"kind": "CustomResourceDefinition", "metadata": {"name": "a.b", "ownerReferences": owners}});
            wrong_controllers(&live, &[crd]).pop()
        };
        assert!(controlled_by("Active").is_none());
        assert!(controlled_by("gone").unwrap().message.ends_with("no longer exists"));
        let Problem { message, fix } = controlled_by("Inactive").unwrap();
        assert!(message.ends_with("`p-1`, which is inactive"), "{message}");
        assert!(fix.contains(r#""path":"/metadata/ownerReferences/1/controller","value":false"#), "{fix}");
    }
}
