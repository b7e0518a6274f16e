//! Finds what deleting a package would take with it.
//!
//! A package owns its CRDs, so the garbage collector follows it with them and all their objects.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::cluster::kube::api::{Cluster, Detail, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::plan::Work;
use crate::cluster::state::installed::Installed;
use crate::cluster::{Error, Refusal, Result};
use crate::json::Json;

/// Each has its own requests under way, for up to hundreds of types.
const PACKAGES_AT_ONCE: usize = 4;

/// The metadata of all that defines a type. XRDs and MRDs stand between a package and its CRDs, and come first.
pub(crate) async fn definitions(cluster: &Cluster) -> Result<Vec<Value>> {
    let collections = [
        Collection::of("apiextensions.crossplane.io/v1", "CompositeResourceDefinition"),
        Collection::of("apiextensions.crossplane.io/v1alpha1", "ManagedResourceDefinition"),
        Collection::crds(),
    ];
    Ok(all(collections.iter().map(|collection| cluster.list(collection, "", Detail::Metadata))).await?.concat())
}

/// The metadata of every object of a CRD's type. Fails if they cannot be counted.
async fn instances(cluster: &Cluster, crd: &Value) -> Result<Vec<Value>> {
    // Reading the stored version needs no conversion webhook.
    let served = crd.list_at("/spec/versions").iter().filter(|version| version["served"] == true);
    let uncountable = |message: &str| Error::Api {
        action: format!("count the objects of `{}`", crd.name()),
        code: 404,
        message: message.into(),
    };
    let version =
        served.max_by_key(|version| version["storage"] == true).ok_or_else(|| uncountable("no version is served"))?;
    let api_version = format!("{}/{}", crd.text_at("/spec/group"), version.text_at("/name"));
    let plural = crd.text_at("/spec/names/plural").into();
    let collection = Collection { plural, ..Collection::of(&api_version, crd.text_at("/spec/names/kind")) };
    match cluster.snapshot(&collection, "", Detail::Metadata).await? {
        Some((objects, _)) => Ok(objects),
        None if !crd.holds("Established") || crd.is_terminating() => Ok(Vec::new()),
        None => Err(uncountable("the type is not served")),
    }
}

impl Work {
    /// How many objects a CRD has, other than the resources that this plan deletes anyway.
    pub async fn count_instances(&self, cluster: &Cluster, crd: &str) -> Result<usize> {
        let Some(crd) = cluster.get(&Collection::crds(), crd).await? else { return Ok(0) };
        let is_removed = |object: &Value| self.removed_resources.iter().any(|(_, own)| own.uid() == object.uid());
        Ok(instances(cluster, &crd).await?.iter().filter(|object| !is_removed(object)).count())
    }

    /// Refuses each removal that would cascade to objects other than the project's own resources.
    pub async fn check_removals(&self, cluster: &Cluster) -> Result<Vec<Refusal>> {
        let packages = self.removed_packages.iter().filter_map(|key| self.observed.live.package(key));
        let with_revisions = |found: Installed<'_>| {
            let uids = found.revisions().chain([found.object]).map(|object| object.uid().to_owned());
            (found.key(), uids.collect())
        };
        let mut doomed: Vec<(Key, HashSet<String>)> = packages.map(with_revisions).collect();
        let own = self.removed_resources.iter().filter(|(home, _)| home.kind.ends_with("ResourceDefinition"));
        doomed.extend(own.map(|(_, object)| (object.key(), [object.uid().to_owned()].into())));
        if doomed.is_empty() {
            return Ok(Vec::new());
        }
        let definitions = definitions(cluster).await?;
        let check = async |(key, mut uids): (Key, HashSet<String>)| {
            let mut names = Vec::new();
            for definition in &definitions {
                if uids.contains(definition.uid()) || self.is_held_only_by(definition, &uids) {
                    uids.insert(definition.uid().into());
                    names.extend((definition["kind"] == "CustomResourceDefinition").then(|| definition.name()));
                }
            }
            let counts = all(names.into_iter().map(async |name| {
                let count = self.count_instances(cluster, name).await?;
                Ok((count > 0).then(|| (name.to_owned(), count)))
            }));
            let instances: Vec<_> = counts.await?.into_iter().flatten().collect();
            Ok::<_, Error>((!instances.is_empty()).then_some(Refusal::Instances { key, instances }))
        };
        let refusals: Vec<_> = stream::iter(doomed).map(check).buffered(PACKAGES_AT_ONCE).try_collect().await?;
        Ok(refusals.into_iter().flatten().collect())
    }

    /// A type that has passed to a package that stays is kept by that package.
    fn is_held_only_by(&self, definition: &Value, uids: &HashSet<String>) -> bool {
        let owners = || definition.owner_references().iter().map(|owner| owner.text_at("/uid"));
        let stays = |uid: &str| {
            let mut packages = self.observed.live.packages();
            packages.any(|found| found.object.uid() == uid && !self.removed_packages.contains(&found.key()))
        };
        owners().any(|uid| uids.contains(uid)) && !owners().any(stays)
    }
}
