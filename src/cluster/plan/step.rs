//! What a plan does to one object.

use serde::Serialize;
use serde_json::Value;

use crate::cluster::kube::object::{Key, Object, unmet_fields};
use crate::oci::Reference;

/// What happens to one object.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Action {
    Create,
    Update,
    Keep,
    Delete,
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Keep => "keep",
            Self::Delete => "delete",
        })
    }
}

/// What a plan does to one object.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Whether the object is created, updated, kept or deleted.
    pub action: Action,
    /// The object.
    #[serde(flatten)]
    pub key: Key,
    /// A package's reference before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// A package's reference afterwards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The paths of the fields that change, never their values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
}

impl Step {
    pub(super) fn new(action: Action, key: Key) -> Self {
        Self { action, key, from: None, to: None, fields: Vec::new() }
    }

    /// The step that brings `live` to `wanted`, as far as can be told without asking the server.
    pub(super) fn of(wanted: &Value, live: Option<&Value>) -> Self {
        let fields = live.map(|live| unmet_fields(wanted, live));
        let action = match &fields {
            None => Action::Create,
            Some(fields) if fields.is_empty() => Action::Keep,
            Some(_) => Action::Update,
        };
        Self { fields: fields.unwrap_or_default(), ..Self::new(action, wanted.key()) }
    }

    /// What changes, in a few words: a package's old and new version, or the fields.
    pub fn detail(&self) -> String {
        match (self.from.as_deref(), self.to.as_deref()) {
            (Some(from), Some(to)) if from != to => {
                let name = Reference::split(from).0;
                let new = if name == Reference::split(to).0 {
                    short_reference(to)[name.len()..].trim_start_matches(':')
                } else {
                    short_reference(to)
                };
                format!("{} -> {new}", short_reference(from))
            }
            (None, Some(only)) | (Some(only), None) => short_reference(only).into(),
            _ => self.fields.join(", "),
        }
    }
}

/// A reference with its digest cut to what a person compares.
pub(crate) fn short_reference(reference: &str) -> &str {
    reference.find("@sha256:").and_then(|at| reference.get(..at + "@sha256:".len() + 12)).unwrap_or(reference)
}
