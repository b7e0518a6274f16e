//! Reads and edits the history of releases without xpkg.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Cluster;
use super::api::{CONFIG_MAPS, SECRETS, name, text};
use crate::support::fixture::gzip;

fn unpack(encoded: &Value) -> Value {
    let packed = BASE64_STANDARD.decode(text(encoded)).unwrap();
    let mut json = String::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut json).unwrap();
    serde_json::from_str(&json).unwrap()
}

impl Cluster {
    /// The names of the history's objects in a collection: `CONFIG_MAPS` or `SECRETS`.
    pub fn history_in(&self, collection: &str) -> Vec<String> {
        self.api.list(&format!("{collection}?labelSelector=xpkg/history")).iter().map(|it| name(it).into()).collect()
    }

    /// The record in a release's ConfigMap.
    pub fn record(&self, release: &str) -> Value {
        unpack(&self.api.get(&format!("{CONFIG_MAPS}/{release}"))["binaryData"]["release.json.gz"])
    }

    pub fn replace_record(&self, release: &str, record: &Value) {
        let encoded = BASE64_STANDARD.encode(gzip(record.to_string().as_bytes(), 1));
        self.api.merge(&format!("{CONFIG_MAPS}/{release}"), &json!({"binaryData": {"release.json.gz": encoded}}));
    }

    /// The resources in a release's Secret.
    pub fn recorded_resources(&self, release: &str) -> Value {
        unpack(&self.api.get(&format!("{SECRETS}/{release}"))["data"]["resources.json.gz"])
    }

    /// All that someone who may read ConfigMaps learns from the history.
    pub fn public_history(&self) -> String {
        let whole =
            |release: &String| format!("{}{}", self.api.get(&format!("{CONFIG_MAPS}/{release}")), self.record(release));
        self.history_in(CONFIG_MAPS).iter().map(whole).collect()
    }
}
