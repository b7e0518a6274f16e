//! One release as it is stored: a ConfigMap, and a Secret of the same name for its resources.
//!
//! Any resource may hold a token, so the ConfigMap only names them. It has no digest of them either,
//! against which a reader could test guesses.
//!
//! | Format | Written by | The resources are in |
//! |---|---|---|
//! | 1 | xpkg 0.1 | `spec.resources` |
//! | 2 | xpkg 0.2 | The Secret; `resources` names them |
//!
//! Format 2 also has the trust policy, with its public keys, in `spec.policy`.
//!
//! xpkg 0.1 refuses every format but 1. That keeps it from taking a release of format 2 for one
//! without resources, and pruning them.
//!
//! Other projects read only `spec.lock.roots`, whatever the format. A later format must keep the
//! meaning of that field, or leave it out.

use std::io::Write as _;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::kube::api::{Cluster, Write};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::{Error, Refusal, Result, Spec};
use crate::json::Json;
use crate::oci::Repository;
use crate::package::Requirement;
use crate::project::Lock;
use crate::sign::PolicyRecord;
use crate::{Cause, files};

/// The label on the ConfigMap and the Secret, with the project's name.
pub(super) const LABEL: &str = "xpkg/history";
const FORMAT: u64 = 2;
const RECORD_KEY: &str = "release.json.gz";
const RESOURCES_KEY: &str = "resources.json.gz";
/// The API server allows 1 MiB of data. The rest is room for the state and the time, which change.
const LARGEST_PACKED: usize = (1 << 20) - 1024;
const LARGEST_UNPACKED: usize = 64 << 20;

/// How a release ended.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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

/// Why a stored release cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum RecordError {
    #[error("it has format {format}, and this xpkg reads up to format {FORMAT}")]
    NewerFormat { format: u64 },
    #[error("its ConfigMap is damaged: {cause}")]
    Damaged {
        #[source]
        cause: Cause,
    },
    #[error("the Secret with its resources is missing")]
    NoSecret,
    /// There is no source, since a parser's message could quote the Secret.
    #[error("its Secret does not hold the resources that its ConfigMap names")]
    WrongSecret,
    #[error("it cannot be compressed: {cause}")]
    Unwritable {
        #[source]
        cause: Cause,
    },
}

impl RecordError {
    fn damaged(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Damaged { cause: Cause::new(cause) }
    }

    pub(in crate::cluster) fn hint(&self) -> &'static str {
        match self {
            Self::NewerFormat { .. } => "upgrade xpkg",
            Self::Damaged { .. } => "upgrade xpkg if a newer one wrote it; otherwise delete that ConfigMap",
            Self::NoSecret | Self::WrongSecret => "roll back to another release, or install from that release's files",
            Self::Unwritable { .. } => "run this again",
        }
    }
}

/// One change that a project made to a cluster.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Release {
    format: u64,
    pub number: u64,
    pub state: State,
    pub time: String,
    /// Private, because it lacks the resources once they are in the Secret. See [`Self::read_spec`].
    spec: Spec,
    /// The resources that are in the Secret.
    #[serde(default)]
    resources: Vec<Key>,
    /// The packages and resources that the project owned afterwards, in the lock or not.
    pub owned: Vec<Key>,
    /// The packages that it took over from others, which a rollback must not remove.
    pub adopted: Vec<Key>,
}

/// A package that a project's root file asks for.
#[derive(Clone, Deserialize)]
pub(crate) struct Demand {
    pub package: Repository,
    pub version: Requirement,
}

pub(super) fn config_maps(namespace: &str) -> Collection {
    Collection::of("v1", "ConfigMap").within(namespace)
}

pub(super) fn secrets(namespace: &str) -> Collection {
    Collection::of("v1", "Secret").within(namespace)
}

impl Release {
    /// A pending release of `spec`, which begins now.
    pub fn new(number: u64, spec: &Spec, owned: Vec<Key>, adopted: Vec<Key>) -> Self {
        let mut recorded = spec.without_resources();
        recorded.resources = spec.recorded_resources().cloned().collect();
        let time = format!("{:.0}", jiff::Timestamp::now());
        Self {
            format: FORMAT,
            number,
            state: State::Pending,
            time,
            spec: recorded,
            resources: Vec::new(),
            owned,
            adopted,
        }
    }

    pub fn parse(config_map: &Value) -> Result<Self, RecordError> {
        let record = record_of(config_map)?;
        check_format(&record)?;
        serde_json::from_value(record).map_err(RecordError::damaged)
    }

    /// What the release in a ConfigMap asks for, even if its format is otherwise unknown.
    pub fn parse_demands(config_map: &Value) -> Result<Vec<Demand>, RecordError> {
        let record = record_of(config_map)?;
        Vec::deserialize(&record["spec"]["lock"]["roots"]).or_else(|error| {
            check_format(&record)?;
            Err(RecordError::damaged(error))
        })
    }

    pub fn lock(&self) -> &Lock {
        &self.spec.lock
    }

    pub fn policy(&self) -> Option<&PolicyRecord> {
        self.spec.policy.as_ref()
    }

    pub fn has_secret(&self) -> bool {
        !self.resources.is_empty()
    }

    /// Whether it has resources that are yet to be moved into its Secret.
    pub fn has_inline_resources(&self) -> bool {
        !self.spec.resources.is_empty()
    }

    fn name(&self) -> String {
        format!("xpkg.{}.{}", self.spec.owner.as_deref().unwrap_or_default(), self.number)
    }

    fn unusable(&self, cause: RecordError) -> Error {
        Error::History { name: self.name(), cause }
    }

    /// The whole spec, for which the Secret is read if there is one.
    pub async fn read_spec(&self, cluster: &Cluster, namespace: &str) -> Result<Spec> {
        let mut spec = self.spec.clone();
        if self.has_secret() {
            let secret = cluster.get(&secrets(namespace), &self.name()).await?;
            let secret = secret.ok_or_else(|| self.unusable(RecordError::NoSecret))?;
            spec.resources = match unpack(secret["data"][RESOURCES_KEY].text()) {
                Ok(Value::Array(found)) if found.iter().map(Object::key).eq(self.resources.iter().cloned()) => found,
                _ => return Err(self.unusable(RecordError::WrongSecret)),
            };
        }
        Ok(spec)
    }

    /// Whether this is a release of `spec`. The Secret is read only if all else is the same.
    pub async fn records(&self, spec: &Spec, cluster: &Cluster, namespace: &str) -> Result<bool> {
        if self.spec.without_resources() != spec.without_resources() {
            return Ok(false);
        }
        match self.read_spec(cluster, namespace).await {
            Ok(recorded) => Ok(recorded.resources.iter().eq(spec.recorded_resources())),
            // A new release then makes up for the Secret that was lost.
            Err(Error::History { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// This release in the current format, and the resources that its Secret has yet to be given.
    fn split(&self) -> (Self, Option<Value>) {
        let mut record = Self { format: FORMAT, ..self.clone() };
        if !self.has_inline_resources() {
            return (record, None);
        }
        let resources = std::mem::take(&mut record.spec.resources);
        record.resources = resources.iter().map(Object::key).collect();
        (record, Some(resources.into()))
    }

    /// Refuses a release that the API server would not store, or that could not be read back.
    pub fn check_size(&self) -> Result<Vec<Refusal>> {
        let (record, resources) = self.split();
        let mut refusals = Vec::new();
        for (part, content) in [("lock and options", Some(json!(record))), ("resources", resources)] {
            let Some(text) = content.map(|content| content.to_string()) else { continue };
            if text.len() > LARGEST_UNPACKED {
                refusals.push(Refusal::TooLarge {
                    part,
                    size: text.len(),
                    limit: LARGEST_UNPACKED,
                    is_compressed: false,
                });
            } else if text.len() > LARGEST_PACKED {
                let size = self.pack(&text)?.len();
                if size > LARGEST_PACKED {
                    refusals.push(Refusal::TooLarge { part, size, limit: LARGEST_PACKED, is_compressed: true });
                }
            }
        }
        Ok(refusals)
    }

    /// Stores the release, and returns it as stored. The Secret goes first, so that no ConfigMap lacks its own.
    pub async fn write(&self, cluster: &Cluster, namespace: &str) -> Result<Self> {
        let (record, resources) = self.split();
        let name = self.name();
        let metadata = json!({"name": name, "labels": {LABEL: self.spec.owner}});
        let encode = |content: &Value| self.pack(&content.to_string()).map(|packed| BASE64_STANDARD.encode(packed));
        if let Some(resources) = resources {
            let data = json!({RESOURCES_KEY: encode(&resources)?});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
            cluster.write(&secrets(namespace), &name, Write::Apply("xpkg"), &secret).await?;
        }
        let config_map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata,
            "data": {"number": self.number.to_string(), "state": self.state, "time": self.time},
            "binaryData": {RECORD_KEY: encode(&json!(record))?},
        });
        cluster.write(&config_maps(namespace), &name, Write::Apply("xpkg"), &config_map).await?;
        Ok(record)
    }

    fn pack(&self, text: &str) -> Result<Vec<u8>> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let packed = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
        packed.map_err(|error| self.unusable(RecordError::Unwritable { cause: Cause::new(error) }))
    }
}

fn unpack(encoded: &str) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
    let packed = BASE64_STANDARD.decode(encoded)?;
    Ok(serde_json::from_slice(&files::read_bounded(GzDecoder::new(&packed[..]), 0, LARGEST_UNPACKED as u64)?)?)
}

fn record_of(config_map: &Value) -> Result<Value, RecordError> {
    unpack(config_map["binaryData"][RECORD_KEY].text()).map_err(RecordError::damaged)
}

fn check_format(record: &Value) -> Result<(), RecordError> {
    match record["format"].as_u64() {
        Some(format) if format > FORMAT => Err(RecordError::NewerFormat { format }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ConfigMaps that xpkg 0.1.0 wrote.
    fn released() -> Vec<Value> {
        let text = include_str!("../../../testdata/released/history/releases.json");
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn a_release_of_format_1_opens_whole() {
        assert_eq!(released().len(), 2);
        for config_map in released() {
            let mut opened = json!(Release::parse(&config_map).unwrap());
            assert_eq!(opened.as_object_mut().unwrap().remove("resources"), Some(json!([])));
            assert_eq!(opened, record_of(&config_map).unwrap());
        }
    }

    #[test]
    fn splitting_a_release_of_format_1_moves_its_resources_and_nothing_else() {
        let config_map = &released()[0];
        let (record, resources) = Release::parse(config_map).unwrap().split();
        let mut expected = record_of(config_map).unwrap();
        let inline = std::mem::replace(&mut expected["spec"]["resources"], json!([]));
        expected["resources"] = json!(Vec::from_iter(inline.items().iter().map(Object::key)));
        expected["format"] = FORMAT.into();
        assert_eq!(json!(record), expected);
        assert_eq!(resources, Some(inline));
    }
}
