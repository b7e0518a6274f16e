//! Checks the types of the incoming packages against each other, and against the cluster's types and objects.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::Findings;
use super::removal::Instances;
use crate::Warning;
use crate::cluster::kube::api::{Cluster, Detail, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::plan::changeset::Changeset;
use crate::cluster::plan::desired::Member;
use crate::cluster::state::installed::Installed;
use crate::cluster::{ApiChanges, Refusal, Result};
use crate::diagnostic::counted;
use crate::json::Json;
use crate::package::{Kind, ObjectName};
use crate::schema::{ApiChange, Crd, Impact, Inventory, TypeName, compare};

/// What the cluster has of one incoming package's types.
pub(crate) struct LiveTypes {
    /// The types of the revision that it replaces.
    pub current: Vec<Crd>,
    /// The `status.storedVersions` of each of its CRDs that exists, by the CRD's name.
    pub stored_versions: HashMap<String, Vec<String>>,
    /// The objects of each current type that no incoming package defines.
    pub dropped: Vec<Instances>,
}

pub(crate) fn defines_types(kind: &str) -> bool {
    matches!(kind, "CustomResourceDefinition" | "ManagedResourceDefinition" | "CompositeResourceDefinition")
}

/// The packages whose objects Crossplane is yet to install. Only these are downloaded, so a rerun costs none.
pub(crate) fn incoming(changeset: &Changeset) -> Vec<&Member> {
    // From Crossplane 2.2 a function's CRDs are not installed.
    let is_before_2_2 = changeset.observed.live.crossplane.freezes_tags();
    changeset.unready().filter(|member| member.locked.kind != Kind::Function || is_before_2_2).collect()
}

/// The names of the cluster's CRDs, unless there is no incoming package to compare them with.
pub(super) async fn existing(cluster: &Cluster, incoming: &[&Member]) -> Result<HashSet<String>> {
    if incoming.is_empty() {
        return Ok(HashSet::new());
    }
    let crds = cluster.list(&Collection::crds(), "", Detail::Metadata).await?;
    Ok(crds.iter().map(|crd| crd.name().into()).collect())
}

/// Refuses resources of an unknown type, and objects that two packages would own. `inventories` follows `incoming`.
pub(crate) fn check_together(changeset: &Changeset, incoming: &[&Member], inventories: &[Inventory]) -> Vec<Refusal> {
    let named: Vec<_> = incoming.iter().map(|member| member.locked.package.as_str()).zip(inventories).collect();
    let is_replaced = |found: &Installed<'_>| incoming.iter().any(|member| member.key == found.key());
    let staying: Vec<_> = changeset.observed.live.packages().filter(|found| !is_replaced(found)).collect();
    [unknown_types(changeset, inventories), clashes(&named, &staying, |_| true)].concat()
}

fn unknown_types(changeset: &Changeset, inventories: &[Inventory]) -> Vec<Refusal> {
    let Changeset { resources, observed, .. } = changeset;
    let unserved = resources.iter().zip(&observed.resources).filter(|(_, live)| live.collection.is_none());
    let unserved: Vec<_> = unserved.map(|(resource, _)| resource.key()).collect();
    if unserved.is_empty() {
        return Vec::new();
    }
    let era = changeset.era();
    let own: Vec<_> = resources.iter().flat_map(|resource| Crd::from_object(resource.clone(), era)).collect();
    let is_provided = |key: &Key| {
        let is_it = |name: &TypeName| name.group == key.group() && name.kind == key.kind;
        let version = key.api_version.rsplit('/').next();
        let packaged = inventories.iter().flat_map(|inventory| inventory.crds(era, is_it).unwrap_or_default());
        let mut crds = packaged.chain(own.iter().filter(|crd| is_it(&crd.type_name())).cloned());
        crds.any(|crd| crd.served().any(|served| Some(served) == version))
    };
    unserved.into_iter().filter(|key| !is_provided(key)).map(|key| Refusal::UnknownType { key }).collect()
}

/// Refuses an object that two `incoming` packages hold, or one of them and a package that is `staying`.
///
/// Only the objects whose kind `is_written` count. Two copies of one provider clash on hundreds of
/// objects, so each pair of packages is named once.
pub(crate) fn clashes(
    incoming: &[(&str, &Inventory)],
    staying: &[Installed<'_>],
    is_written: fn(&str) -> bool,
) -> Vec<Refusal> {
    let mut found: Vec<(&ObjectName, &str, &str)> = Vec::new();
    for clash in Inventory::clashes(incoming.iter().copied()) {
        found.push((clash.object, clash.first, clash.second));
    }
    let mut holders = HashMap::new();
    for package in staying {
        for object in package.objects() {
            holders.insert(identity(object.text_at("/kind"), object.text_at("/name")), package.source());
        }
    }
    for (package, inventory) in incoming {
        for object in inventory.items().iter().map(|item| &item.name) {
            if let Some(holder) = holders.get(&identity(&object.kind, &object.name)) {
                found.push((object, holder, package));
            }
        }
    }
    let mut pairs = HashSet::new();
    let mut refusals = Vec::new();
    for (object, first, second) in found {
        if is_written(&object.kind) && pairs.insert((first, second)) {
            let object = format!("the {} `{}`", object.kind, object.name);
            refusals.push(Refusal::Clash { object, first: first.into(), second: second.into() });
        }
    }
    refusals
}

/// Equal for two objects that cannot both exist. Every sort of definition ends up as a CRD of its name.
fn identity<'a>(kind: &'a str, name: &'a str) -> (&'a str, &'a str) {
    (if defines_types(kind) { "CustomResourceDefinition" } else { kind }, name)
}

/// Reads and judges each incoming package's types. `existing` names the cluster's CRDs.
pub(super) async fn check_each(
    cluster: &Cluster,
    changeset: &Changeset,
    incoming: &[&Member],
    inventories: &[Inventory],
    existing: &HashSet<String>,
) -> Result<Findings> {
    let defined = &crd_names(inventories);
    let mut checking = Vec::new();
    for (member, inventory) in incoming.iter().zip(inventories) {
        checking.push(async move {
            let current = current_types(cluster, changeset, member).await?;
            let stored = stored_versions(cluster, inventory, existing);
            let dropped = all(dropped_crds(&current, defined).into_iter().map(|crd| Instances::read(cluster, crd)));
            let (stored_versions, dropped) = tokio::try_join!(stored, dropped)?;
            judge(changeset, member, inventory, &LiveTypes { current, stored_versions, dropped })
        });
    }
    let mut findings = Findings::default();
    for found in all(checking).await? {
        findings.merge(found);
    }
    Ok(findings)
}

async fn current_types(cluster: &Cluster, changeset: &Changeset, member: &Member) -> Result<Vec<Crd>> {
    let references = changeset.installed(member).map(Installed::objects).unwrap_or_default();
    let definitions = references.iter().filter(|reference| defines_types(reference.text_at("/kind")));
    let objects = all(definitions.map(|reference| cluster.referred_to(reference))).await?;
    let era = changeset.era();
    Ok(objects.into_iter().flatten().flat_map(|object| Crd::from_object(object, era)).collect())
}

async fn stored_versions(
    cluster: &Cluster,
    inventory: &Inventory,
    existing: &HashSet<String>,
) -> Result<HashMap<String, Vec<String>>> {
    let read = |name: String| async move {
        let crd = cluster.get(&Collection::crds(), &name).await?;
        Ok(crd.map(|crd| (name, stored_versions_of(&crd))))
    };
    let names = inventory.types().map(TypeName::crd_name).filter(|name| existing.contains(name));
    Ok(all(names.map(read)).await?.into_iter().flatten().collect())
}

pub(crate) fn stored_versions_of(crd: &Value) -> Vec<String> {
    crd.list_at("/status/storedVersions").iter().filter_map(Value::as_str).map(Into::into).collect()
}

pub(crate) fn crd_names(inventories: &[Inventory]) -> HashSet<String> {
    inventories.iter().flat_map(Inventory::types).map(TypeName::crd_name).collect()
}

/// `defined` has the CRDs of every incoming package, since a type may pass from one to another.
pub(crate) fn dropped_crds(current: &[Crd], defined: &HashSet<String>) -> BTreeSet<String> {
    current.iter().map(|crd| crd.type_name().crd_name()).filter(|name| !defined.contains(name)).collect()
}

/// How a package changes its types, and the changes that would strand objects.
pub(crate) fn judge(
    changeset: &Changeset,
    member: &Member,
    inventory: &Inventory,
    live: &LiveTypes,
) -> Result<Findings> {
    let package = &member.locked.package;
    let locked = member.locked.short_version();
    let current: HashSet<_> = live.current.iter().map(|crd| crd.type_name().crd_name()).collect();
    // A type that is wholly new needs no schema parsed.
    let exists =
        |name: &TypeName| current.contains(&name.crd_name()) || live.stored_versions.contains_key(&name.crd_name());
    let replacements = inventory.crds(changeset.era(), exists)?;
    let mut changes = compare(&live.current, &replacements);
    let added = inventory.types().filter(|name| !exists(name));
    changes.extend(added.map(|name| ApiChange::new(Impact::Compatible, &name.to_string(), "was added")));

    let mut findings = Findings::default();
    for replacement in &replacements {
        let crd = replacement.type_name().crd_name();
        let mut stored = live.stored_versions.get(&crd).into_iter().flatten();
        if let Some(version) = stored.find(|version| replacement.version(version).is_none()).cloned() {
            findings.refusals.push(Refusal::StoredVersion {
                crd,
                version,
                package: package.clone(),
                locked: locked.clone(),
            });
        }
    }
    for instances in &live.dropped {
        let count = instances.remaining(changeset);
        if count > 0 {
            let crd = instances.crd.clone();
            findings.refusals.push(Refusal::Abandoned { crd, count, package: package.clone(), locked: locked.clone() });
        }
    }
    for (impact, words) in [(Impact::Breaking, "breaking API change"), (Impact::OneWay, "one-way API change")] {
        let mut matching = changes.iter().filter(|change| change.impact == impact);
        if let Some(first) = matching.next() {
            let count = counted(matching.count() + 1, words);
            let warning = Warning::new(format!("`{package}` {locked} makes {count}: {first}"));
            findings.warnings.push(warning.with_hint("`--dry-run` lists every API change"));
        }
    }
    if !changes.is_empty() {
        findings.api_changes.push(ApiChanges { package: package.clone(), changes });
    }
    Ok(findings)
}
