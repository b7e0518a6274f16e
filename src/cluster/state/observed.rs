//! The part of a cluster that a plan is made against.

use serde_json::Value;

use super::history::History;
use super::live::Live;
use crate::cluster::kube::api::{Cluster, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{OWNER, Object};
use crate::cluster::{Result, Spec};

/// Everything that was read from the cluster for a plan.
#[derive(Clone, Default)]
pub(crate) struct Observed {
    pub live: Live,
    pub history: History,
    /// For each of the spec's resources: where it is kept if its type is served, and itself if it exists.
    pub resources: Vec<(Option<Collection>, Option<Value>)>,
    /// The resources that earlier releases made, and that the project still owns.
    pub made: Vec<(Collection, Value)>,
}

impl Observed {
    pub async fn read(cluster: &Cluster, spec: &Spec, live: Live, history: History) -> Result<Self> {
        let resources = all(spec.resources.iter().map(async |resource| {
            let Some(home) = cluster.locate(&resource.key()).await? else { return Ok((None, None)) };
            let found = cluster.get(&home, resource.name()).await?;
            Ok((Some(home), found))
        }));
        let recorded = history.latest().into_iter().flat_map(|release| &release.owned).filter(|key| !key.is_package());
        let (resources, made) = tokio::try_join!(resources, all(recorded.map(|key| cluster.find_any_version(key))))?;
        let made = made.into_iter().flatten().filter(|(_, object)| object.label(OWNER) == spec.owner.as_deref());
        Ok(Self { resources, made: made.collect(), live, history })
    }
}
