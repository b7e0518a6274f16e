//! Kubernetes objects as plain JSON, which keeps the fields of every Crossplane version.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::Json;
use crate::package::Kind;

/// The label with the name of the project that owns an object.
pub(crate) const OWNER: &str = "xpkg/project";

/// The type, namespace and name of one object. The namespace is empty if the object has none.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "Kubernetes defines the fields")]
pub struct Key {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Key {
    /// The API group, which is empty for the core types.
    pub(crate) fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether it is a Provider, a Configuration or a Function.
    pub(crate) fn is_package(&self) -> bool {
        self.group() == "pkg.crossplane.io" && Kind::ALL.iter().any(|kind| kind.name() == self.kind)
    }

    pub(crate) fn is_core(&self, kind: &str) -> bool {
        self.group().is_empty() && self.kind == kind
    }
}

/// One object may be read at several versions of its type.
impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.kind, &self.namespace, self.group())
            == (&other.name, &other.kind, &other.namespace, other.group())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} `{}{slash}{}`", self.kind.escape_debug(), self.namespace.escape_debug(), self.name.escape_debug())
    }
}

/// Reads the usual fields. Whatever is missing reads as empty.
pub(crate) trait Object: Json {
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;

    fn name(&self) -> &str {
        self.text_at("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text_at("/metadata/uid")
    }

    fn key(&self) -> Key {
        Key {
            api_version: self.text_at("/apiVersion").into(),
            kind: self.text_at("/kind").into(),
            namespace: self.text_at("/metadata/namespace").into(),
            name: self.name().into(),
        }
    }

    fn owner_references(&self) -> &[Value] {
        self.list_at("/metadata/ownerReferences")
    }

    fn controller(&self) -> Option<&Value> {
        self.owner_references().iter().find(|owner| owner["controller"] == true)
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        self.list_at("/status/conditions").iter().find(|condition| condition["type"] == name)
    }

    /// A condition, unless it is about an earlier spec. Crossplane 1.x does not say which it is about.
    fn fresh_condition(&self, name: &str) -> Option<&Value>;

    fn holds(&self, condition: &str) -> bool {
        self.condition(condition).is_some_and(|condition| condition["status"] == "True")
    }

    fn is_terminating(&self) -> bool {
        !self.text_at("/metadata/deletionTimestamp").is_empty()
    }
}

impl Object for Value {
    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn fresh_condition(&self, name: &str) -> Option<&Value> {
        let generation = &self["metadata"]["generation"];
        self.condition(name)
            .filter(|condition| condition.get("observedGeneration").is_none_or(|seen| seen == generation))
    }
}

/// The paths at which `live` lacks something that `wanted` says. Never the values, which may be secret.
pub(crate) fn unmet_fields(wanted: &Value, live: &Value) -> Vec<String> {
    fn covers(wanted: &Value, live: &Value) -> bool {
        match (wanted, live) {
            (Value::Object(fields), _) => fields.iter().all(|(key, value)| covers(value, &live[key])),
            (Value::Array(items), _) => {
                items.iter().all(|item| live.list_at("").iter().any(|other| covers(item, other)))
            }
            _ => wanted.is_null() || wanted == live,
        }
    }
    sections(wanted).filter(|path| !covers(at(wanted, path), at(live, path))).map(|path| path.join(".")).collect()
}

/// The paths at which two readings of an object differ, apart from what the server keeps for itself.
pub(crate) fn changed_fields(before: &Value, after: &Value) -> Vec<String> {
    let paths: indexmap::IndexSet<_> = sections(after).chain(sections(before)).collect();
    paths.into_iter().filter(|path| at(before, path) != at(after, path)).map(|path| path.join(".")).collect()
}

fn at<'a>(value: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(value, |value, key| &value[key])
}

/// The paths of an object's content, two keys deep.
fn sections(object: &Value) -> impl Iterator<Item = Vec<&str>> {
    object.as_object().into_iter().flatten().flat_map(|(key, value)| match (key.as_str(), value) {
        ("apiVersion" | "kind" | "status", _) => Vec::new(),
        ("metadata", _) => vec![vec!["metadata", "labels"], vec!["metadata", "annotations"]],
        (key, Value::Object(fields)) => fields.keys().map(|field| vec![key, field]).collect(),
        (key, _) => vec![vec![key]],
    })
}
