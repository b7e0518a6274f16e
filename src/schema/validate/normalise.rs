//! What the API server does while decoding: prune unknown fields, drop nulls, fill in defaults.

use serde_json::Value;

use super::{Run, ViolationKind};
use crate::json::Json;
use crate::schema::lookup::{closest_field, field, unknown_field_hint};
use crate::schema::{EMBEDDED, FieldPath, OPEN, builtin};

fn is_absent(value: &Value, schema: &Value) -> bool {
    value.is_null() && schema["nullable"] != true
}

/// A default may be a list whose items have defaults, so a small schema can stand for a vast object.
pub(super) const MAX_DEFAULTED: usize = 400_000;

fn weight(value: &Value) -> usize {
    let fields = value.fields().map(|(key, value)| key.len() / 64 + weight(value));
    1 + value.text().len() / 64 + fields.chain(value.items().iter().map(weight)).sum::<usize>()
}

impl Run<'_> {
    /// Null once the budget is spent.
    fn default_of(&mut self, schema: &Value) -> Value {
        if self.defaulted > MAX_DEFAULTED || schema["default"].is_null() {
            return Value::Null;
        }
        self.defaulted += weight(&schema["default"]);
        schema["default"].clone()
    }

    pub(super) fn normalise(&mut self, schema: &Value, value: &mut Value, path: &FieldPath, is_root: bool) {
        if self.defaulted > MAX_DEFAULTED {
            return;
        }
        let is_open = schema[OPEN] == true;
        // Elsewhere the wrong type is the better message, but the types in a status are never checked.
        let wanted = if path.0.first() == Some(&"status".into()) { "" } else { schema["type"].text() };
        match (&mut *value, wanted) {
            (Value::Object(_), "object" | "") => self.normalise_object(schema, value, path, is_root),
            (Value::Array(items), "array" | "") if !is_open => {
                let schema = &schema["items"];
                for (index, item) in items.iter_mut().enumerate() {
                    if is_absent(item, schema) {
                        *item = self.default_of(schema);
                    }
                    self.normalise(schema, item, &path.child(index), false);
                }
            }
            _ => {}
        }
    }

    fn normalise_object(&mut self, schema: &Value, object: &mut Value, path: &FieldPath, is_root: bool) {
        let is_resource = is_root || schema[EMBEDDED] == true;
        let schema_of = |key: &str| {
            let standard = builtin::resource()["properties"].get(key).filter(|_| is_resource);
            standard.or_else(|| field(schema, key))
        };
        let is_closed = schema[OPEN] != true && schema["additionalProperties"] != true;
        for (key, _) in object.fields().filter(|(key, _)| is_closed && schema_of(key).is_none()) {
            self.misspelt.extend(closest_field(schema, key).map(|name| path.child(name)));
            let hint = Some(unknown_field_hint(schema, key, object));
            self.refuse(ViolationKind::Unknown, &path.child(key.as_str()), "is not a known field", hint);
        }
        let Some(fields) = object.as_object_mut() else { return };
        fields.retain(|key, value| match schema_of(key) {
            Some(child) if is_absent(value, child) => {
                *value = self.default_of(child);
                !value.is_null()
            }
            known => known.is_some() || !is_closed,
        });
        for (key, child) in schema["properties"].fields().filter(|(_, child)| !child["default"].is_null()) {
            fields.entry(key).or_insert_with(|| self.default_of(child));
        }
        for (key, value) in fields {
            // The server prunes inside a value that `additionalProperties: true` admits, having no schema for it.
            if let Some(child) = schema_of(key).or((schema[OPEN] != true).then_some(&Value::Null)) {
                self.normalise(child, value, &path.child(key.as_str()), false);
            }
        }
    }
}
