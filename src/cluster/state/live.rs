//! What a cluster's package manager holds.

use std::collections::BTreeMap;

use serde_json::Value;

use super::crossplane::Crossplane;
use super::installed::Installed;
use crate::cluster::kube::api::{Cluster, Detail, all};
use crate::cluster::kube::collection::{CONFIGS, Collection, PACKAGES};
use crate::cluster::kube::object::{Key, OWNER, Object};
use crate::cluster::{Error, Result};
use crate::json::Json;
use crate::oci::{Reference, Repository};
use crate::package::{Kind, repository_for};
use crate::version::Target;

/// The objects of `pkg.crossplane.io`, at one moment.
#[derive(Clone, Default)]
pub(crate) struct Live {
    pub crossplane: Crossplane,
    /// Each kind's objects, sorted by name for a binary search: an install looks up every package after every event.
    kinds: BTreeMap<String, Vec<(String, Value)>>,
}

impl Live {
    pub fn new(crossplane: Crossplane, objects: impl IntoIterator<Item = Value>) -> Self {
        let mut live = Self { crossplane, kinds: BTreeMap::new() };
        for object in objects {
            live.insert(object);
        }
        live
    }

    pub fn collections() -> Vec<Collection> {
        let packages = Kind::ALL
            .into_iter()
            .flat_map(|kind| [Collection::of(PACKAGES, kind.name()), Collection::revisions_of(kind)]);
        packages
            .chain(["Lock", "ImageConfig", "DeploymentRuntimeConfig"].map(|kind| Collection::of(CONFIGS, kind)))
            .collect()
    }

    /// Fails if Crossplane is not installed. `version` stands in for the one that would be detected.
    pub async fn read(cluster: &Cluster, version: Option<&Target>) -> Result<Self> {
        let collections = Self::collections();
        let lists = all(collections.iter().map(|collection| cluster.list(collection, "", Detail::Whole)));
        let (crossplane, lists) = tokio::try_join!(Crossplane::detect(cluster, version), lists)?;
        Ok(Self::new(crossplane.ok_or(Error::NoCrossplane)?, lists.into_iter().flatten()))
    }

    /// Adds an object, beside any other of its name.
    pub fn insert(&mut self, object: Value) {
        let objects = self.kinds.entry(object.text_at("/kind").into()).or_default();
        let name = object.name().to_owned();
        objects.insert(objects.partition_point(|(other, _)| *other <= name), (name, object));
    }

    /// Takes out the earlier reading of this very object.
    pub fn remove(&mut self, object: &Value) -> Option<Value> {
        let objects = self.kinds.get_mut(object.text_at("/kind"))?;
        let index = objects.iter().position(|(name, known)| name == object.name() && known.uid() == object.uid())?;
        Some(objects.remove(index).1)
    }

    pub fn clear(&mut self, kind: &str) {
        self.kinds.remove(kind);
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.kinds.values().flatten().map(|(_, object)| object)
    }

    pub fn of_kind<'a>(&'a self, kind: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.kinds.get(kind).into_iter().flatten().map(|(_, object)| object)
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<&Value> {
        let objects = self.kinds.get(kind)?;
        objects.binary_search_by(|(other, _)| other.as_str().cmp(name)).ok().map(|index| &objects[index].1)
    }

    pub fn packages(&self) -> impl Iterator<Item = Installed<'_>> {
        let of = move |kind: Kind| self.of_kind(kind.name()).map(move |object| Installed { live: self, kind, object });
        Kind::ALL.into_iter().flat_map(of)
    }

    pub fn package(&self, key: &Key) -> Option<Installed<'_>> {
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == key.kind)?;
        Some(Installed { live: self, kind, object: self.get(&key.kind, &key.name)? })
    }

    /// The entries of Crossplane's own Lock.
    pub fn entries(&self) -> &[Value] {
        self.get("Lock", "lock").map_or(&[], |lock| lock.list_at("/packages"))
    }

    /// The repository that a name means to this cluster.
    pub fn repository(&self, written: &str) -> Option<Repository> {
        repository_for(Reference::split(written).0, self.crossplane.assumed().as_ref()).ok()
    }

    /// Equal for two readings between which nobody changed what is asked of Crossplane.
    pub fn fingerprint(&self) -> Vec<(&str, &Value, Option<&str>)> {
        let asked = self.objects().filter(|object| object["kind"] != "Lock" && object.controller().is_none());
        asked.map(|object| (object.uid(), &object["metadata"]["generation"], object.label(OWNER))).collect()
    }
}
