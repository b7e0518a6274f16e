//! Schemas for Crossplane's own types, which no package ships.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::Crd;
use super::shorthand::ShorthandFile;
use crate::json::Json;

static BUILTIN: LazyLock<ShorthandFile> = LazyLock::new(|| ShorthandFile::parse(include_str!("builtin.yaml")));

/// `apiVersion`, `kind` and `metadata`, as every object has them.
pub(super) fn resource() -> &'static Value {
    static RESOURCE: LazyLock<Value> = LazyLock::new(|| BUILTIN.schema("resource"));
    &RESOURCE
}

impl Crd {
    /// One of Crossplane's own types, with the fields of both 1.x and 2.x.
    pub fn of_crossplane(group: &str, kind: &str) -> Option<Self> {
        let entry = BUILTIN.entry("types")[group].get(kind)?;
        let version = |name: &Value| {
            let schema = BUILTIN.expand(&entry["object"]);
            json!({"name": name, "served": true, "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}})
        };
        let spec = json!({
            "group": group,
            "names": {"kind": kind},
            "scope": entry["scope"].as_str().unwrap_or("Cluster"),
            "versions": entry["versions"].items().iter().map(version).collect::<Value>(),
        });
        Some(Self::new(json!({}), spec))
    }
}

/// The group and the kind of each of Crossplane's own types.
pub(crate) fn crossplane_kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    let groups = BUILTIN.entry("types").fields();
    groups.flat_map(|(group, kinds)| kinds.fields().map(move |(kind, _)| (group.as_str(), kind.as_str())))
}
