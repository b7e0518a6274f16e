//! Finds what deleting a package would take with it.
//!
//! A package owns its CRDs, so the garbage collector follows it with them and all their objects.

use std::collections::HashSet;

use serde_json::Value;

use super::api::{Cluster, Collection, Detail, all};
use super::live::Installed;
use super::object::{Key, Object};
use super::plan::Work;
use super::types::instances;
use super::{Refusal, Result};

/// The metadata of all that defines a type. XRDs and MRDs stand between a package and its CRDs, and come first.
pub(super) async fn definitions(cluster: &Cluster) -> Result<Vec<Value>> {
    let collections = [
        Collection::of("apiextensions.crossplane.io/v1", "CompositeResourceDefinition"),
        Collection::of("apiextensions.crossplane.io/v1alpha1", "ManagedResourceDefinition"),
        Collection::crds(),
    ];
    Ok(all(collections.iter().map(|collection| cluster.list(collection, "", Detail::Metadata))).await?.concat())
}

impl Work {
    /// How many of `objects` are not resources that this plan deletes anyway.
    pub fn count_others(&self, objects: &[Value]) -> usize {
        objects.iter().filter(|object| !self.removed_resources.iter().any(|(_, own)| own.uid() == object.uid())).count()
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
        let mut refusals = Vec::new();
        for (key, mut uids) in doomed {
            let mut names = Vec::new();
            for definition in &definitions {
                if uids.contains(definition.uid()) || self.is_held_only_by(definition, &uids) {
                    uids.insert(definition.uid().into());
                    names.extend((definition["kind"] == "CustomResourceDefinition").then(|| definition.name()));
                }
            }
            let counts = all(names.into_iter().map(async |name| {
                let Some(crd) = cluster.get(&Collection::crds(), name).await? else { return Ok(None) };
                let count = self.count_others(&instances(cluster, &crd).await?);
                Ok((count > 0).then(|| (name.to_owned(), count)))
            }));
            let instances: Vec<_> = counts.await?.into_iter().flatten().collect();
            refusals.extend((!instances.is_empty()).then_some(Refusal::Instances { key, instances }));
        }
        Ok(refusals)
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
