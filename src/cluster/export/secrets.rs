//! Keeps Secrets out of an export, which is usually on its way to Git or a CI log.

use serde_json::Value;

use crate::Warning;
use crate::cluster::kube::object::Object;
use crate::cluster::{Error, Result, Spec};
use crate::json::Json;

/// What an export does with the Secrets among a project's `resources`.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Secrets {
    /// Export nothing if there is one.
    #[default]
    Refuse,
    /// Leave them out, to reach the cluster some other way.
    Omit,
    /// Write them in the clear.
    Include,
}

/// Whether an object is a Secret, or has one with values inside it, as provider-kubernetes' Object may.
pub(super) fn holds_secret(object: &Value) -> bool {
    object.key().is_core("Secret") || embeds_secret(object)
}

fn embeds_secret(value: &Value) -> bool {
    let has_values = ["data", "stringData"].iter().any(|field| value[field].fields().next().is_some());
    if value["kind"] == "Secret" && has_values {
        return true;
    }
    value.items().iter().chain(value.fields().map(|(_, field)| field)).any(embeds_secret)
}

/// Refuses the spec's Secrets, or takes them out of it, as the user chose.
pub(super) fn apply(spec: &mut Spec, choice: Secrets) -> Result<Vec<Warning>> {
    let keys: Vec<_> = spec.resources.iter().filter(|resource| holds_secret(resource)).map(Object::key).collect();
    match choice {
        Secrets::Refuse if !keys.is_empty() => Err(Error::SecretsInExport(keys)),
        Secrets::Omit => {
            spec.resources.retain(|resource| !holds_secret(resource));
            Ok(keys
                .iter()
                .map(|key| Warning::new(format!("{key} is left out, and must reach the cluster another way")))
                .collect())
        }
        _ => Ok(Vec::new()),
    }
}
