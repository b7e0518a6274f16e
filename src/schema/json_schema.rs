//! Turns a CRD's schemas into JSON Schemas for editors.

use serde_json::{Value, json};

use super::{Crd, EMBEDDED, OPEN, builtin};
use crate::json::slot;

impl Crd {
    /// The JSON Schema of one version, which refuses the fields that the API server would.
    pub fn json_schema(&self, version: &str) -> Option<Value> {
        let name = self.type_name();
        let mut schema = self.schema(version).filter(|schema| schema.is_object())?.clone();
        forbid_unknown_fields(&mut schema, true);
        schema["$id"] = format!("{}/{version}/{}.json", name.group, name.kind.to_lowercase()).into();
        schema["x-kubernetes-group-version-kind"] =
            json!([{"group": name.group, "version": version, "kind": name.kind}]);
        Some(schema)
    }
}

/// Sets `additionalProperties: false` wherever the API server would prune an unknown field.
fn forbid_unknown_fields(schema: &mut Value, is_root: bool) {
    if !schema.is_object() {
        return;
    }
    // A CRD leaves the standard fields out, or says only that `metadata` is an object.
    if is_root || schema[EMBEDDED] == true {
        for key in ["apiVersion", "kind", "metadata"] {
            *slot(&mut schema["properties"], &[key]) = builtin::resource()["properties"][key].clone();
        }
    }
    if schema["type"] == "object"
        && schema.get(OPEN) != Some(&true.into())
        && schema.get("additionalProperties").is_none()
    {
        schema["additionalProperties"] = false.into();
    }
    if let Some(kind) = schema.get("type").filter(|_| schema.get("nullable") == Some(&true.into())) {
        schema["type"] = json!([kind, "null"]);
    }
    for (keyword, child) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), child) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| forbid_unknown_fields(field, false))
            }
            ("items" | "additionalProperties", child) => forbid_unknown_fields(child, false),
            _ => {}
        }
    }
}
