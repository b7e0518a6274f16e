//! Keeps Secrets out of an export, which is usually on its way to Git or a CI log.

use serde_json::Value;

use crate::Warning;
use crate::cluster::kube::object::Object;
use crate::cluster::plan::desired::Desired;
use crate::cluster::{Error, Result, Spec};
use crate::json::Json;
use crate::yaml::{is_secret_kind, names_credential};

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

/// Whether an object is a Secret, has one with values inside it as provider-kubernetes' Object may, or
/// sets a credential in an environment as a runtime config may.
pub(super) fn holds_secret(object: &Value) -> bool {
    object.key().is_core("Secret") || embeds_secret(object)
}

fn embeds_secret(value: &Value) -> bool {
    let has_values = ["data", "stringData"].iter().any(|field| value[field].fields().next().is_some());
    if (is_secret_kind(value["kind"].text()) && has_values) || value["env"].items().iter().any(is_credential) {
        return true;
    }
    value.items().iter().chain(value.fields().map(|(_, field)| field)).any(embeds_secret)
}

/// A path or a `$(VARIABLE)` only says where the credential is.
fn is_credential(variable: &Value) -> bool {
    let value = &variable["value"];
    let is_literal =
        value.is_number() || value.as_str().is_some_and(|text| !text.is_empty() && !text.starts_with(['/', '$']));
    let has_login = reqwest::Url::parse(value.text()).is_ok_and(|url| url.password().is_some());
    has_login || (is_literal && names_credential(variable["name"].text()))
}

/// Refuses the Secrets, or takes them out, as the user chose. A config that copies a resource goes with it.
pub(super) fn apply(spec: &mut Spec, desired: &mut Desired, choice: Secrets) -> Result<Vec<Warning>> {
    let objects = spec.resources.iter().chain(&desired.configs);
    let keys: Vec<_> = objects.filter(|object| holds_secret(object)).map(Object::key).collect();
    match choice {
        Secrets::Refuse if !keys.is_empty() => Err(Error::SecretsInExport(keys)),
        Secrets::Omit => {
            spec.resources.retain(|resource| !holds_secret(resource));
            desired.configs.retain(|config| !holds_secret(config));
            Ok(keys
                .iter()
                .map(|key| Warning::new(format!("{key} is left out, and must reach the cluster another way")))
                .collect())
        }
        _ => Ok(Vec::new()),
    }
}
