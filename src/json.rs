//! Lenient access to JSON that others wrote: whatever is absent, or of another type, reads as empty.

use serde_json::Value;

/// Views of a value that cannot fail.
pub(crate) trait Json {
    /// The value as a string.
    fn text(&self) -> &str;
    /// The items of an array.
    fn items(&self) -> &[Value];
    /// The fields of an object.
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The string at a pointer such as `/metadata/name`.
    fn text_at(&self, pointer: &str) -> &str;
    /// The items of the array at a pointer.
    fn list_at(&self, pointer: &str) -> &[Value];
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn text_at(&self, pointer: &str) -> &str {
        follow(self, pointer).map_or("", Json::text)
    }

    fn list_at(&self, pointer: &str) -> &[Value] {
        follow(self, pointer).map_or(&[], Json::items)
    }
}

/// `Value::pointer` allocates at every step, to undo escapes that none of our pointers have.
fn follow<'a>(value: &'a Value, pointer: &str) -> Option<&'a Value> {
    pointer.split('/').skip(1).try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

/// The value under a path of keys, ready to be written. Indexing would panic at a parent that is no
/// object; this replaces that parent.
pub(crate) fn slot<'a>(mut value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    for key in path {
        if !value.is_object() {
            *value = Value::Object(serde_json::Map::new());
        }
        value = &mut value[*key];
    }
    value
}
