//! The part of a cluster that a plan is made against.

use serde_json::Value;

use super::history::History;
use super::live::Live;
use crate::cluster::kube::api::{Cluster, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{OWNER, Object};
use crate::cluster::{Result, Spec};

/// Everything that was read from the cluster for a plan.
#[derive(Clone)]
pub(crate) struct Observed {
    pub live: Live,
    pub history: History,
    /// One for each of the spec's resources, in the same order.
    pub resources: Vec<LiveResource>,
    /// The resources that earlier releases created, and that the project still owns.
    pub owned: Vec<(Collection, Value)>,
}

/// What the cluster has for one of a spec's resources.
#[derive(Clone)]
pub(crate) struct LiveResource {
    /// `None` if its type is not served.
    pub collection: Option<Collection>,
    /// `None` if it does not exist.
    pub object: Option<Value>,
}

impl Observed {
    /// Adds the resources of `spec` and of the latest release to what has been read already.
    pub async fn read(cluster: &Cluster, spec: &Spec, live: Live, history: History) -> Result<Self> {
        let resources = all(spec.resources.iter().map(|resource| LiveResource::read(cluster, resource)));
        let recorded = history.latest().into_iter().flat_map(|release| &release.owned).filter(|key| !key.is_package());
        let recorded = all(recorded.map(|key| cluster.find_any_version(key)));
        let (resources, recorded) = tokio::try_join!(resources, recorded)?;
        let owned = recorded.into_iter().flatten().filter(|(_, object)| object.label(OWNER) == spec.owner.as_deref());
        Ok(Self { resources, owned: owned.collect(), live, history })
    }
}

impl LiveResource {
    async fn read(cluster: &Cluster, resource: &Value) -> Result<Self> {
        let collection = cluster.locate(&resource.key()).await?;
        let object = match &collection {
            Some(collection) => cluster.get(collection, resource.name()).await?,
            None => None,
        };
        Ok(Self { collection, object })
    }
}
