//! Keeps the values of an object out of the API server's message about it.
//!
//! Validation quotes the offending value, and an admission webhook may quote anything. Besides
//! Secrets, any of a project's resources may hold a token, such as a runtime config's environment.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::core::Status;
use serde_json::Value;

use super::collection::Collection;
use crate::diagnostic::joined;
use crate::json::Json;
use crate::yaml::is_ordinary_key;

const MASK: &str = "***";
/// A shorter value is masked only where it is quoted, since it may also be a word of the message.
const SHORTEST_DISTINCT: usize = 8;

/// How much of the objects of a type may be secret.
#[derive(Clone, Copy)]
pub(super) enum Sensitivity {
    /// Packages, their bookkeeping and CRDs, which hold no credentials.
    Public,
    /// Any value may be secret.
    Values,
    /// A Secret, which the server may also quote in encodings that cannot be recognised.
    Secret,
}

impl Sensitivity {
    pub fn of(collection: &Collection) -> Self {
        let group = collection.api_version.split_once('/').map_or("", |(group, _)| group);
        match (group, collection.kind.as_str()) {
            ("", "Secret") => Self::Secret,
            ("pkg.crossplane.io", "DeploymentRuntimeConfig" | "ControllerConfig") => Self::Values,
            ("pkg.crossplane.io" | "apiextensions.k8s.io" | "coordination.k8s.io", _) => Self::Public,
            _ => Self::Values,
        }
    }

    /// What may be shown of the server's refusal to write `object`.
    pub fn message(self, status: &Status, object: &Value) -> String {
        match self {
            Self::Public => status.message.clone(),
            // These say which permission is missing, or which policy objects.
            Self::Secret if matches!(status.code, 401 | 403) => masked(&status.message, object),
            Self::Secret => summary(status),
            Self::Values => masked(&status.message, object),
        }
    }
}

/// The server's reason and the fields at fault, without its message.
fn summary(status: &Status) -> String {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let fields: Vec<_> = causes.map(|cause| &cause.field).filter(|field| !field.is_empty()).collect();
    let reason = if status.reason.is_empty() { "Invalid" } else { &status.reason };
    let place = if fields.is_empty() { String::new() } else { format!(" at {}", joined(fields, ", ")) };
    format!("{reason}{place} (the server's message is not shown, because it may quote the Secret)")
}

fn masked(message: &str, object: &Value) -> String {
    let mut values = Vec::new();
    collect_values(object, &mut values);
    // A webhook sees a Secret's values in base64, and may decode them.
    values.extend(object["stringData"].fields().map(|(_, value)| BASE64_STANDARD.encode(value.text())));
    let decoded = object["data"].fields().filter_map(|(_, value)| BASE64_STANDARD.decode(value.text()).ok());
    values.extend(decoded.filter_map(|bytes| String::from_utf8(bytes).ok()));
    values.retain(|value| !value.is_empty());
    // Longest first, or masking one value could leave the rest of another that contains it.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));

    let mut message = message.to_owned();
    for value in values {
        // The server quotes a whole object as a string, which escapes its values a second time.
        let escaped = escape(&value);
        for spelling in [escape(&escaped), escaped, value] {
            if spelling.len() >= SHORTEST_DISTINCT {
                message = message.replace(&spelling, MASK);
                continue;
            }
            for (before, after) in [("\"", "\""), ("\"", "\\\""), ("'", "'"), ("Value:", "}"), ("value: ", ":")] {
                message = message.replace(&format!("{before}{spelling}{after}"), &format!("{before}{MASK}{after}"));
            }
        }
    }
    message
}

/// Every string and number, except those that name something: a message is no use without them.
fn collect_values(value: &Value, values: &mut Vec<String>) {
    match value {
        Value::String(text) => values.push(text.clone()),
        Value::Number(number) => values.push(number.to_string()),
        Value::Array(items) => {
            for item in items {
                collect_values(item, values);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if !is_ordinary_key(key) {
                    values.push(key.clone());
                }
                let is_name = matches!(key.as_str(), "apiVersion" | "kind" | "name" | "namespace") && field.is_string();
                if !is_name && key != super::object::OWNER {
                    collect_values(field, values);
                }
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// `text` as it stands between the quotes of a string in JSON or Go.
fn escape(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mask(value: impl Into<Value>, message: &str) -> String {
        let variable = json!({"name": "API_TOKEN", "value": value.into()});
        masked(message, &json!({"kind": "DeploymentRuntimeConfig", "spec": {"env": [variable]}}))
    }

    #[test]
    fn a_long_value_is_masked_anywhere_and_names_stay() {
        assert_eq!(mask("correct-horse", "API_TOKEN=correct-horse is denied"), "API_TOKEN=*** is denied");
    }

    #[test]
    fn a_short_value_is_masked_only_where_it_is_quoted() {
        assert_eq!(mask("valid", r#"is invalid: Invalid value: "valid""#), r#"is invalid: Invalid value: "***""#);
    }

    #[test]
    fn a_value_that_became_a_key_is_masked() {
        let object = json!({"env": [{"name": "T", "value:hunter2": null}]});
        assert_eq!(masked("env[0].value:hunter2: field not declared", &object), "env[0].***: field not declared");
    }

    #[test]
    fn a_number_is_masked_as_go_prints_it() {
        assert_eq!(mask(4711, "got &value.valueUnstructured{Value:4711}"), "got &value.valueUnstructured{Value:***}");
    }

    #[test]
    fn a_value_is_masked_however_often_it_was_escaped() {
        assert_eq!(mask("line one\nline two", r"line one\nline two, line one\\nline two"), "***, ***");
    }

    #[test]
    fn a_secrets_values_are_masked_in_either_encoding() {
        let secret = json!({"data": {"a": "Y29ycmVjdC1ob3JzZQ=="}, "stringData": {"b": "battery-staple"}});
        assert_eq!(masked("correct-horse and YmF0dGVyeS1zdGFwbGU=", &secret), "*** and ***");
    }
}
