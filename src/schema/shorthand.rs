//! Expands the shorthand in which our own schemas are written.
//!
//! | Shorthand | Means |
//! |---|---|
//! | `string`, `integer`, `boolean` | That type |
//! | `int64`, `date-time` | An integer or a string of that format |
//! | `One\|Two` | One of these strings |
//! | `any`, `embedded` | Any value; any Kubernetes object |
//! | `open` | A part that we have no schema for, and count as not checked |
//! | `[X]` | A list of X |
//! | `{a: X, b!: Y}` | An object, in which `b` is required |
//! | `{"*": X}` | A map with any keys |
//! | `{.key: value}` | The schema keyword `key` as it stands; `.is` gives the schema to add it to |
//! | `$name` | The top-level entry `name` of the same file |

use serde_json::{Value, json};

use super::{EMBEDDED, OPEN, UNCHECKED};
use crate::json::{Json, slot};
use crate::yaml::Source;

/// A file of named schemas, written in shorthand.
pub(super) struct ShorthandFile(Value);

impl ShorthandFile {
    pub fn parse(text: &'static str) -> Self {
        let source = Source::new("built-in schemas".into(), text.into());
        Self(source.only_document().expect("the embedded file is YAML").root().to_json())
    }

    /// The OpenAPI schema of one entry.
    pub fn schema(&self, name: &str) -> Value {
        self.expand(&self.0[name])
    }

    /// One entry as it was written.
    pub fn entry(&self, name: &str) -> &Value {
        &self.0[name]
    }

    /// The OpenAPI schema that a piece of shorthand stands for.
    pub fn expand(&self, shorthand: &Value) -> Value {
        match shorthand {
            Value::String(word) => match word.as_str() {
                "string" | "integer" | "boolean" => json!({"type": word}),
                "any" => json!({OPEN: true}),
                "embedded" => json!({"type": "object", OPEN: true, EMBEDDED: true}),
                "open" => json!({OPEN: true, UNCHECKED: true}),
                "int64" => json!({"type": "integer", "format": word}),
                "date-time" => json!({"type": "string", "format": word}),
                _ if let Some(name) = word.strip_prefix('$') => self.schema(name),
                _ => json!({"type": "string", "enum": word.split('|').collect::<Value>()}),
            },
            Value::Array(_) => json!({"type": "array", "items": self.expand(&shorthand[0])}),
            _ => self.expand_object(shorthand),
        }
    }

    fn expand_object(&self, shorthand: &Value) -> Value {
        let mut schema = shorthand.get(".is").map_or_else(|| json!({"type": "object"}), |base| self.expand(base));
        for (key, value) in shorthand.fields().filter(|(key, _)| *key != ".is") {
            if let Some(keyword) = key.strip_prefix('.') {
                schema[keyword] = value.clone();
            } else if key == "*" {
                schema["additionalProperties"] = self.expand(value);
            } else {
                let name = key.trim_end_matches('!');
                *slot(&mut schema["properties"], &[name]) = self.expand(value);
                if name != key {
                    schema["required"] = schema["required"].items().iter().cloned().chain([name.into()]).collect();
                }
            }
        }
        schema
    }
}
