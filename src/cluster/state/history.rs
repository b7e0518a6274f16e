//! The releases of every project in a cluster. Reading them needs no access to Secrets.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::release::{Demand, LABEL, RecordError, Release, State, config_maps, secrets};
use crate::cluster::kube::api::{Cluster, Detail, all};
use crate::cluster::kube::object::Object;
use crate::cluster::{Error, Result};
use crate::json::Json;

/// How many releases of a project are kept.
const KEPT: usize = 10;

/// The releases of one project, and what the newest release of every other asks for.
#[derive(Clone, Default)]
pub(crate) struct History {
    /// Those that can be read, oldest first.
    records: Vec<Record>,
    /// The name of each that cannot, with the reason.
    unreadable: Vec<(String, RecordError)>,
    pub others: Vec<OtherProject>,
    /// The `resourceVersion` of every ConfigMap.
    versions: Vec<String>,
}

#[derive(Clone)]
struct Record {
    release: Release,
    config_map: Value,
}

/// Another project in the same cluster.
#[derive(Clone)]
pub(crate) struct OtherProject {
    pub name: String,
    /// The name of its newest release's ConfigMap.
    pub release: String,
    /// After an error, it may need any package at any version.
    pub demands: Result<Vec<Demand>, RecordError>,
    config_map: Value,
}

impl OtherProject {
    /// Its newest release, whole. Unlike [`Self::demands`], that cannot be read from a newer format.
    pub fn newest(&self) -> Result<Release> {
        Release::parse(&self.config_map).map_err(|cause| Error::History { name: self.release.clone(), cause })
    }
}

impl fmt::Display for OtherProject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the project `{}`", self.name)
    }
}

impl History {
    /// `owner` is the project at hand, if there is one.
    pub async fn read(cluster: &Cluster, namespace: &str, owner: Option<&str>) -> Result<Self> {
        Ok(Self::new(cluster.list(&config_maps(namespace), LABEL, Detail::Whole).await?, owner))
    }

    pub fn new(mut config_maps: Vec<Value>, owner: Option<&str>) -> Self {
        // One without a number counts as the newest, so that an older release is never taken in its place.
        config_maps.sort_by_key(|map| map.text_at("/data/number").parse().unwrap_or(u64::MAX));
        let mut history = Self::default();
        let mut newest = BTreeMap::new();
        for config_map in config_maps {
            let Some(project) = config_map.label(LABEL) else { continue };
            history.versions.push(config_map.text_at("/metadata/resourceVersion").into());
            if Some(project) != owner {
                newest.insert(project.to_owned(), config_map);
                continue;
            }
            match Release::parse(&config_map) {
                Ok(release) => history.records.push(Record { release, config_map }),
                Err(cause) => history.unreadable.push((config_map.name().into(), cause)),
            }
        }
        for (name, config_map) in newest {
            let demands = Release::parse_demands(&config_map);
            history.others.push(OtherProject { name, release: config_map.name().into(), demands, config_map });
        }
        history
    }

    /// The project's releases that can be read, oldest first.
    pub fn releases(&self) -> impl DoubleEndedIterator<Item = &Release> {
        self.records.iter().map(|record| &record.release)
    }

    pub fn latest(&self) -> Option<&Release> {
        self.releases().next_back()
    }

    /// The newest release that worked.
    pub fn last_deployed(&self) -> Option<&Release> {
        self.releases().rfind(|release| release.state == State::Deployed)
    }

    pub fn next_number(&self) -> u64 {
        self.latest().map_or(1, |latest| latest.number.saturating_add(1))
    }

    /// One error for each of the project's releases that cannot be read.
    pub fn errors(&self) -> impl Iterator<Item = Error> {
        self.unreadable.iter().map(|(name, cause)| Error::History { name: name.clone(), cause: cause.clone() })
    }

    /// Changes whenever any project writes a release.
    pub fn fingerprint(&self) -> &[String] {
        &self.versions
    }

    /// Moves the resources of the releases that xpkg 0.1 wrote out of their ConfigMaps.
    pub async fn migrate(&self, cluster: &Cluster, namespace: &str) -> Result<()> {
        let old = self.releases().filter(|release| release.has_inline_resources());
        all(old.map(|release| release.write(cluster, namespace))).await.map(drop)
    }

    /// Deletes the oldest releases once a newer one is deployed, but never the one that a rollback would restore.
    pub async fn trim(&self, cluster: &Cluster, namespace: &str) -> Result<()> {
        all(self.surplus().map(|record| record.delete(cluster, namespace))).await.map(drop)
    }

    fn surplus(&self) -> impl Iterator<Item = &Record> {
        let fallback = self.last_deployed().map(|release| release.number);
        let others = self.records.iter().filter(move |record| Some(record.release.number) != fallback);
        others.take(self.records.len().saturating_sub(KEPT - 1))
    }

    /// Deletes all of the project's releases.
    pub async fn delete(&self, cluster: &Cluster, namespace: &str) -> Result<()> {
        all(self.records.iter().map(|record| record.delete(cluster, namespace))).await.map(drop)
    }
}

impl Record {
    /// The Secret goes first, because only the ConfigMap would lead a later run to it.
    async fn delete(&self, cluster: &Cluster, namespace: &str) -> Result<()> {
        // Even a release without resources may have a Secret, from a run that died before it wrote its ConfigMap.
        let expects_secret = self.release.has_secret() || self.release.has_inline_resources();
        match cluster.delete_by_name(&secrets(namespace), self.config_map.name()).await {
            Err(Error::Api { code: 403, .. }) if !expects_secret => {}
            result => result?,
        }
        cluster.delete(&config_maps(namespace), &self.config_map).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Spec;

    #[test]
    fn a_run_of_failures_does_not_push_out_the_release_that_worked() {
        let mut history = History::default();
        for number in 1..=12 {
            let mut release = Release::new(number, &Spec::empty("shop"), Vec::new(), Vec::new());
            release.state = if number <= 2 { State::Deployed } else { State::Failed };
            history.records.push(Record { release, config_map: Value::Null });
        }
        assert_eq!(Vec::from_iter(history.surplus().map(|record| record.release.number)), [1, 3, 4]);
    }
}
