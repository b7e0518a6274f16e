//! Finds what deleting a package would take with it.
//!
//! A package owns its CRDs, so the garbage collector follows it with them and all their objects.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::cluster::kube::api::{Cluster, Detail, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::plan::changeset::Changeset;
use crate::cluster::{Error, Refusal, Result};
use crate::json::Json;

/// Each has its own requests under way, for up to hundreds of types.
const PACKAGES_AT_ONCE: usize = 4;

/// A package or a definition that a plan deletes, and the types that would go with it.
pub(crate) struct Cascade {
    pub key: Key,
    pub types: Vec<Instances>,
}

/// The objects of one type.
pub(crate) struct Instances {
    pub crd: String,
    pub uids: Vec<String>,
}

impl Instances {
    /// Fails if the objects cannot be listed, since that does not show that there are none.
    pub(super) async fn read(cluster: &Cluster, name: String) -> Result<Self> {
        let Some(crd) = cluster.get(&Collection::crds(), &name).await? else {
            return Ok(Self { crd: name, uids: Vec::new() });
        };
        // Reading the stored version needs no conversion webhook.
        let served = crd.list_at("/spec/versions").iter().filter(|version| version["served"] == true);
        let Some(version) = served.max_by_key(|version| version["storage"] == true) else {
            return Err(Error::Uncountable { crd: name });
        };
        let api_version = format!("{}/{}", crd.text_at("/spec/group"), version.text_at("/name"));
        let plural = crd.text_at("/spec/names/plural").into();
        let collection = Collection { plural, ..Collection::of(&api_version, crd.text_at("/spec/names/kind")) };
        let uids = match cluster.snapshot(&collection, "", Detail::Metadata).await? {
            Some((objects, _)) => objects.iter().map(|object| object.uid().into()).collect(),
            None if !crd.holds("Established") || crd.is_terminating() => Vec::new(),
            None => return Err(Error::Uncountable { crd: name }),
        };
        Ok(Self { crd: name, uids })
    }

    /// How many there are, other than the resources that the plan deletes anyway.
    pub(super) fn remaining(&self, changeset: &Changeset) -> usize {
        let is_removed = |uid: &str| changeset.removed_resources.iter().any(|(_, own)| own.uid() == uid);
        self.uids.iter().filter(|uid| !is_removed(uid)).count()
    }
}

/// The metadata of all that defines a type. XRDs and MRDs stand between a package and its CRDs, and come first.
pub(crate) async fn definitions(cluster: &Cluster) -> Result<Vec<Value>> {
    let collections = [
        Collection::of("apiextensions.crossplane.io/v1", "CompositeResourceDefinition"),
        Collection::of("apiextensions.crossplane.io/v1alpha1", "ManagedResourceDefinition"),
        Collection::crds(),
    ];
    Ok(all(collections.iter().map(|collection| cluster.list(collection, "", Detail::Metadata))).await?.concat())
}

/// Lists the objects of every type that the plan's removals would take along.
pub(crate) async fn read(cluster: &Cluster, changeset: &Changeset) -> Result<Vec<Cascade>> {
    if removed_owners(changeset).is_empty() {
        return Ok(Vec::new());
    }
    let definitions = definitions(cluster).await?;
    let mut reading = Vec::new();
    for (key, crds) in deleted_crds(changeset, &definitions) {
        reading.push(async move {
            let types = all(crds.into_iter().map(|crd| Instances::read(cluster, crd))).await?;
            Ok(Cascade { key, types })
        });
    }
    stream::iter(reading).buffered(PACKAGES_AT_ONCE).try_collect().await
}

/// Each removed object that can own a CRD, with its UID and those of its revisions.
fn removed_owners(changeset: &Changeset) -> Vec<(Key, HashSet<&str>)> {
    let mut owners = Vec::new();
    for package in changeset.packages_to_remove() {
        owners.push((package.key(), package.revisions().chain([package.object]).map(Object::uid).collect()));
    }
    for (collection, resource) in &changeset.removed_resources {
        if collection.kind.ends_with("ResourceDefinition") {
            owners.push((resource.key(), [resource.uid()].into()));
        }
    }
    owners
}

/// For each removal, the names of the CRDs that the garbage collector would delete after it.
pub(crate) fn deleted_crds<'a>(changeset: &'a Changeset, definitions: &'a [Value]) -> Vec<(Key, Vec<String>)> {
    let packages = changeset.observed.live.packages();
    let staying: HashSet<_> =
        packages.filter(|found| !changeset.removed_packages.contains(&found.key())).map(|it| it.object.uid()).collect();
    let mut deleted = Vec::new();
    for (key, mut uids) in removed_owners(changeset) {
        let mut crds = Vec::new();
        for definition in definitions {
            let owners = || definition.owner_references().iter().map(|owner| owner.text_at("/uid"));
            // A type that has passed to a package that stays is kept by that package.
            let is_orphaned = owners().any(|uid| uids.contains(uid)) && !owners().any(|uid| staying.contains(uid));
            if is_orphaned || uids.contains(definition.uid()) {
                uids.insert(definition.uid());
                if definition["kind"] == "CustomResourceDefinition" {
                    crds.push(definition.name().into());
                }
            }
        }
        deleted.push((key, crds));
    }
    deleted
}

/// Refuses each removal that would cascade to objects other than the project's own resources.
pub(crate) fn judge(changeset: &Changeset, cascades: &[Cascade]) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for Cascade { key, types } in cascades {
        let counts = types.iter().map(|instances| (instances.crd.clone(), instances.remaining(changeset)));
        let instances: Vec<_> = counts.filter(|(_, count)| *count > 0).collect();
        if !instances.is_empty() {
            refusals.push(Refusal::Instances { key: key.clone(), instances });
        }
    }
    refusals
}
