//! Checks the types of the packages that move against the types and objects in the cluster.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::Warning;
use crate::cluster::kube::api::{Cluster, Detail, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::plan::desired::Member;
use crate::cluster::plan::{ApiChanges, ChangePlan, Work};
use crate::cluster::state::installed::Installed;
use crate::cluster::{Refusal, Result};
use crate::diagnostic::counted;
use crate::json::Json;
use crate::oci::Client;
use crate::package::Kind;
use crate::schema::{ApiChange, Crd, Era, Impact, Inventory, TypeName, compare};

fn defines_types(kind: &str) -> bool {
    matches!(kind, "CustomResourceDefinition" | "ManagedResourceDefinition" | "CompositeResourceDefinition")
}

/// Equal for two objects that cannot both exist. Every sort of definition ends up as a CRD of its name.
fn identity<'a>(kind: &'a str, name: &'a str) -> (&'a str, &'a str) {
    (if defines_types(kind) { "CustomResourceDefinition" } else { kind }, name)
}

/// The stored versions of a live CRD that its replacement lacks.
fn lost_versions<'a>(live: &'a Value, new: &'a Crd) -> impl Iterator<Item = &'a str> {
    live.list_at("/status/storedVersions").iter().filter_map(Value::as_str).filter(|name| new.version(name).is_none())
}

impl ChangePlan {
    /// Reads only the packages that are not yet running, so a settled cluster costs no download.
    pub(crate) async fn check_types(&mut self, cluster: &Cluster, reader: &Client) -> Result<Vec<Refusal>> {
        let work = &self.work;
        let crossplane = &work.observed.live.crossplane;
        // From 2.2 a function's CRDs are not installed.
        let has_objects = |member: &&Member| member.locked.kind != Kind::Function || crossplane.freezes_tags();
        let moving: Vec<_> = work.unsettled().filter(has_objects).collect();
        if moving.is_empty() {
            return Ok(work.unknown_types(&[]));
        }
        let reading =
            async { Ok(Inventory::read_all(reader, moving.iter().map(|member| member.locked.reference())).await?) };
        let crds = Collection::crds();
        let (inventories, existing) = tokio::try_join!(reading, cluster.list(&crds, "", Detail::Metadata))?;
        let mut refusals = work.unknown_types(&inventories);
        refusals.extend(work.clashes(&moving, &inventories));

        let survey = Survey {
            cluster,
            work,
            existing: existing.iter().map(Object::name).collect(),
            arriving: inventories.iter().flat_map(Inventory::types).map(TypeName::crd_name).collect(),
        };
        let reports =
            all(moving.iter().zip(&inventories).map(|(member, inventory)| survey.of(member, inventory))).await?;
        for (member, (changes, found)) in moving.iter().zip(reports) {
            let package = member.locked.package.clone();
            for (impact, words) in [(Impact::Breaking, "breaking API change"), (Impact::OneWay, "one-way API change")] {
                let mut matching = changes.iter().filter(|change| change.impact == impact);
                if let Some(first) = matching.next() {
                    let count = counted(matching.count() + 1, words);
                    let warning =
                        Warning::new(format!("`{package}` {} makes {count}: {first}", member.locked.short_version()));
                    self.warnings.push(warning.with_hint("`--dry-run` lists every API change"));
                }
            }
            self.api_changes.extend((!changes.is_empty()).then_some(ApiChanges { package, changes }));
            refusals.extend(found);
        }
        Ok(refusals)
    }
}

impl Work {
    fn era(&self) -> Era {
        Era::of(self.observed.live.crossplane.assumed().as_ref())
    }

    fn unknown_types(&self, inventories: &[Inventory]) -> Vec<Refusal> {
        let own: Vec<_> =
            self.resources.iter().flat_map(|resource| Crd::from_object(resource.clone(), self.era())).collect();
        let is_provided = |key: &Key| {
            let is_it = |name: &TypeName| name.group == key.group() && name.kind == key.kind;
            let version = key.api_version.rsplit('/').next();
            let packaged =
                inventories.iter().flat_map(|inventory| inventory.crds(self.era(), is_it).unwrap_or_default());
            let mut crds = packaged.chain(own.iter().filter(|crd| is_it(&crd.type_name())).cloned());
            crds.any(|crd| crd.served().any(|served| Some(served) == version))
        };
        let unserved = self.resources.iter().zip(&self.observed.resources).filter(|(_, (home, _))| home.is_none());
        let keys = unserved.map(|(resource, _)| resource.key());
        keys.filter(|key| !is_provided(key)).map(|key| Refusal::UnknownType { key }).collect()
    }

    fn clashes(&self, moving: &[&Member], inventories: &[Inventory]) -> Vec<Refusal> {
        let named = || moving.iter().map(|member| member.locked.package.as_str()).zip(inventories);
        let mut refusals: Vec<_> =
            Inventory::clashes(named()).iter().map(|it| Refusal::clash(it.object, it.first, it.second)).collect();
        let others =
            self.observed.live.packages().filter(|found| !moving.iter().any(|member| member.key == found.key()));
        let held: HashMap<_, _> = others
            .flat_map(|found| found.objects().iter().map(move |object| (object, found.source())))
            .map(|(object, source)| (identity(object.text_at("/kind"), object.text_at("/name")), source))
            .collect();
        for (package, inventory) in named() {
            let names = inventory.items().iter().map(|item| &item.name);
            refusals.extend(names.filter_map(|object| {
                let holder = held.get(&identity(&object.kind, &object.name))?;
                Some(Refusal::clash(object, holder, package))
            }));
        }
        // Two copies of one provider clash on hundreds of objects, and one says it all.
        let mut pairs = HashSet::new();
        refusals.retain(
            |it| matches!(it, Refusal::Clash { first, second, .. } if pairs.insert((first.clone(), second.clone()))),
        );
        refusals
    }
}

struct Survey<'a> {
    cluster: &'a Cluster,
    work: &'a Work,
    /// The names of the cluster's CRDs.
    existing: HashSet<&'a str>,
    /// The names of the CRDs of every package that moves, since a type may pass from one to another.
    arriving: HashSet<String>,
}

impl Survey<'_> {
    async fn live_crd(&self, name: &str) -> Result<Option<Value>> {
        if self.existing.contains(name) { self.cluster.get(&Collection::crds(), name).await } else { Ok(None) }
    }

    async fn of(&self, member: &Member, inventory: &Inventory) -> Result<(Vec<ApiChange>, Vec<Refusal>)> {
        let (era, package, locked) = (self.work.era(), &member.locked.package, member.locked.short_version());
        let references = self.work.installed(member).map(Installed::objects).unwrap_or_default();
        let definitions = references.iter().filter(|reference| defines_types(reference.text_at("/kind")));
        let objects = all(definitions.map(|it| self.cluster.referred_to(it))).await?.into_iter().flatten();
        let old: Vec<_> = objects.flat_map(|object| Crd::from_object(object, era)).collect();
        let old_names: HashSet<_> = old.iter().map(|crd| crd.type_name().crd_name()).collect();

        // A type that is wholly new needs no schema parsed.
        let is_known =
            |name: &TypeName| old_names.contains(&name.crd_name()) || self.existing.contains(name.crd_name().as_str());
        let new = inventory.crds(era, is_known)?;
        let mut changes = compare(&old, &new);
        let added = inventory.types().filter(|name| !is_known(name));
        changes.extend(added.map(|name| ApiChange::new(Impact::Compatible, &name.to_string(), "was added")));

        let stored = all(new.iter().map(async |crd| {
            let name = crd.type_name().crd_name();
            let live = self.live_crd(&name).await?.unwrap_or_default();
            Ok(lost_versions(&live, crd).next().map(|version| Refusal::StoredVersion {
                crd: name,
                version: version.into(),
                package: package.clone(),
                locked: locked.clone(),
            }))
        }));
        let mut dropped: Vec<_> = old_names.iter().filter(|name| !self.arriving.contains(*name)).collect();
        dropped.sort();
        let abandoned = all(dropped.into_iter().map(async |name| {
            let count = self.work.count_instances(self.cluster, name).await?;
            Ok((count > 0).then(|| Refusal::Abandoned {
                crd: name.clone(),
                count,
                package: package.clone(),
                locked: locked.clone(),
            }))
        }));
        let (stored, abandoned) = tokio::try_join!(stored, abandoned)?;
        Ok((changes, stored.into_iter().chain(abandoned).flatten().collect()))
    }
}
