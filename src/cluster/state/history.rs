//! What each project installed, kept in the cluster as one ConfigMap for each release.

use std::io::Write as _;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::kube::api::{Cluster, Detail, Write, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::{Error, Result, Spec};
use crate::files;
use crate::json::Json;

const FORMAT: u64 = 1;
const LABEL: &str = "xpkg/history";
const KEPT: usize = 10;
const LARGEST: u64 = 64 << 20;

/// How a release ended.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It is being applied, or was interrupted.
    Pending,
    /// Every package became healthy.
    Deployed,
    /// It stopped with an error.
    Failed,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Pending => "pending",
            Self::Deployed => "deployed",
            Self::Failed => "failed",
        })
    }
}

/// One change to a cluster.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Release {
    format: u64,
    pub number: u64,
    pub state: State,
    pub time: String,
    /// Holds no Secret.
    pub spec: Spec,
    /// The packages and resources that the project owned afterwards, in the lock or not.
    pub owned: Vec<Key>,
    /// The packages that it took over from others, which a rollback must not remove.
    pub adopted: Vec<Key>,
}

/// The releases of one project, oldest first, and the newest of every other.
#[derive(Clone, Default)]
pub(crate) struct History {
    pub releases: Vec<Release>,
    pub others: Vec<Spec>,
    stored: Vec<Value>,
}

fn config_maps(namespace: &str) -> Collection {
    Collection::of("v1", "ConfigMap").within(namespace)
}

impl History {
    pub async fn read(cluster: &Cluster, namespace: &str, owner: Option<&str>) -> Result<Self> {
        let mut stored = cluster.list(&config_maps(namespace), LABEL, Detail::Whole).await?;
        stored.sort_by_key(|map| map.text_at("/data/number").parse::<u64>().ok());
        let (stored, foreign): (Vec<_>, Vec<_>) = stored.into_iter().partition(|map| map.label(LABEL) == owner);
        let newest: std::collections::BTreeMap<_, _> = foreign.iter().map(|map| (map.label(LABEL), map)).collect();
        let others = newest.into_values().map(|map| decode(map).map(|release| release.spec));
        let releases = stored.iter().map(decode).collect::<Result<_>>()?;
        Ok(Self { releases, others: others.collect::<Result<_>>()?, stored })
    }

    pub fn latest(&self) -> Option<&Release> {
        self.releases.last()
    }

    pub fn policy(&self) -> Option<&crate::sign::PolicyRecord> {
        self.releases.iter().rfind(|release| !release.spec.lock.packages().is_empty())?.spec.policy.as_ref()
    }

    /// Changes whenever a release is written.
    pub fn fingerprint(&self) -> Vec<&str> {
        self.stored.iter().map(|map| map.text_at("/metadata/resourceVersion")).collect()
    }

    /// The release to write for `spec`. One that was interrupted is finished under its own number.
    pub fn next(&self, spec: &Spec, owned: Vec<Key>, mut adopted: Vec<Key>) -> Release {
        let spec = spec.without_secrets();
        let unfinished = self.latest().filter(|latest| latest.state != State::Deployed && latest.spec == spec);
        adopted.extend(unfinished.into_iter().flat_map(|release| release.adopted.clone()));
        let following = self.latest().map_or(1, |latest| latest.number.saturating_add(1));
        let number = unfinished.map_or(following, |release| release.number);
        let time = format!("{:.0}", jiff::Timestamp::now());
        Release { format: FORMAT, number, state: State::Pending, time, spec, owned, adopted }
    }

    /// Forgets the oldest releases once a newer one is deployed, but never the one that a rollback would restore.
    pub async fn trim(&self, cluster: &Cluster, namespace: &str) -> Result<()> {
        delete(cluster, namespace, self.surplus()).await
    }

    fn surplus(&self) -> impl Iterator<Item = &Value> {
        let fallback = self.releases.iter().rposition(|release| release.state == State::Deployed);
        let others = self.stored.iter().enumerate().filter(move |(index, _)| Some(*index) != fallback);
        others.map(|(_, map)| map).take(self.stored.len().saturating_sub(KEPT - 1))
    }

    pub async fn forget(&self, cluster: &Cluster, namespace: &str) -> Result<()> {
        delete(cluster, namespace, &self.stored).await
    }
}

async fn delete(cluster: &Cluster, namespace: &str, maps: impl IntoIterator<Item = &Value>) -> Result<()> {
    let home = config_maps(namespace);
    all(maps.into_iter().map(|map| cluster.delete(&home, map))).await.map(drop)
}

impl Release {
    pub async fn write(&self, cluster: &Cluster, namespace: &str) -> Result<()> {
        let Some(owner) = &self.spec.owner else { return Ok(()) };
        let name = format!("xpkg.{owner}.{}", self.number);
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let packed = encoder.write_all(json!(self).to_string().as_bytes()).and_then(|()| encoder.finish());
        let packed = packed.map_err(|error| Error::History { name: name.clone(), reason: error.to_string() })?;
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "labels": {LABEL: owner}},
            "data": {"number": self.number.to_string(), "state": self.state, "time": self.time},
            "binaryData": {"release.json.gz": BASE64_STANDARD.encode(packed)},
        });
        cluster.write(&config_maps(namespace), &name, Write::Apply("xpkg"), &map).await.map(drop)
    }
}

fn decode(map: &Value) -> Result<Release> {
    let read = || -> Result<Release, Box<dyn std::error::Error>> {
        let packed = BASE64_STANDARD.decode(map.text_at("/binaryData/release.json.gz"))?;
        let release: Value = serde_json::from_slice(&files::read_bounded(GzDecoder::new(&packed[..]), 0, LARGEST)?)?;
        if release["format"] != FORMAT {
            return Err(format!("it has format {}, and this xpkg reads format {FORMAT}", release["format"]).into());
        }
        Ok(serde_json::from_value(release)?)
    };
    read().map_err(|error| Error::History { name: map.name().into(), reason: error.to_string() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_failures_does_not_push_out_the_release_that_worked() {
        let mut history = History::default();
        for number in 1..=12 {
            let state = if number <= 2 { State::Deployed } else { State::Failed };
            let release = History::default().next(&Spec::empty("shop"), Vec::new(), Vec::new());
            history.releases.push(Release { number, state, ..release });
            history.stored.push(number.into());
        }
        assert_eq!(history.surplus().cloned().collect::<Value>(), json!([1, 3, 4]));
    }
}
