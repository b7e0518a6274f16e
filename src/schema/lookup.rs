//! Finds a field in a schema, and says what was probably meant when it is not there.

use serde_json::Value;

use super::{EMBEDDED, FieldPath, OPEN, Step, builtin};
use crate::diagnostic::{Excerpt, closest, joined};
use crate::json::Json;

/// What a schema says about a path.
#[derive(Debug)]
pub(crate) enum Lookup<'a> {
    /// The field exists, and has this schema.
    Found(&'a Value),
    /// The path leads into a part that may hold anything.
    Open,
    /// No object of the type has the field.
    Missing {
        /// The path as far as its first wrong step.
        path: FieldPath,
        /// What was probably meant.
        hint: Option<String>,
    },
}

/// Follows a path from the root of a type's schema.
pub(crate) fn lookup<'a>(root: &'a Value, path: &FieldPath) -> Lookup<'a> {
    let (mut schema, mut is_resource) = (root, true);
    for (depth, step) in path.0.iter().enumerate() {
        let is_list = schema["type"] == "array";
        let next = match step {
            Step::Key(key) if is_resource && let Some(field) = builtin::resource()["properties"].get(key) => {
                Some(field)
            }
            Step::Key(key) if key == "*" && !is_list && schema["properties"].is_object() => return Lookup::Open,
            Step::Key(key) if is_list => schema.get("items").filter(|_| key == "*"),
            Step::Key(key) => field(schema, key),
            Step::Index(_) => schema.get("items"),
        };
        match next {
            Some(next) => (schema, is_resource) = (next, next[EMBEDDED] == true),
            None if schema[OPEN] == true || schema["additionalProperties"] == true => return Lookup::Open,
            None => {
                let parent = FieldPath(path.0[..depth].to_vec());
                let hint = match (step, schema["type"].text()) {
                    (Step::Key(_), "array") => Some(format!("`{parent}` is a list; name an item, as in `{parent}[0]`")),
                    (Step::Key(key), "object") => Some(unknown_field_hint(schema, key, &Value::Null)),
                    (_, "") => None,
                    (_, other) => Some(format!("{} is of type {}", parent.quoted(), Excerpt(other))),
                };
                return Lookup::Missing { path: parent.child(step.clone()), hint };
            }
        }
    }
    Lookup::Found(schema)
}

/// The schema of one field of an object or a map.
pub(super) fn field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|rest| rest.is_object()))
}

/// The field of `schema` that `key` is probably a misspelling of.
pub(super) fn closest_field<'a>(schema: &'a Value, key: &str) -> Option<&'a str> {
    closest(key, schema["properties"].fields().map(|(name, _)| name.as_str()))
}

/// What to do about `key`, which `schema` lacks. `object` is the value that has it, if there is one.
pub(super) fn unknown_field_hint(schema: &Value, key: &str, object: &Value) -> String {
    const MOST_LISTED: usize = 12;
    // Every key of a large object may be unknown.
    const MOST_SEARCHED: usize = 200;
    let properties = || schema["properties"].fields();
    let position = object.fields().take(MOST_SEARCHED).position(|(name, _)| name == key);
    let before = object.fields().take(position.unwrap_or(0)).filter(|(name, _)| field(schema, name).is_some());
    // A key that is indented too little leaves the map above it empty, or is plainly no field name.
    let map_above = before.last().filter(|(name, value)| {
        schema["properties"][name]["additionalProperties"].is_object() && (value.is_null() || key.contains(['/', '.']))
    });
    let mut owners: Vec<_> = properties().filter(|(_, child)| child["properties"].get(key).is_some()).collect();
    owners.sort_by_key(|(name, _)| object.get(name).is_none());
    match (map_above, closest_field(schema, key), owners.first()) {
        (Some((name, _)), ..) => format!("indent it under `{}`", Excerpt(name)),
        (_, Some(name), _) => format!("did you mean `{}`?", Excerpt(name)),
        (.., Some((name, _))) if object.get(name).is_some() => format!("indent it under `{}`", Excerpt(name)),
        (.., Some((name, _))) => format!("it belongs under `{}`", Excerpt(name)),
        _ if properties().count() == 0 => "the schema lists no field here".into(),
        _ => {
            let names = properties().take(MOST_LISTED).map(|(name, _)| format!("`{}`", Excerpt(name)));
            let more = if properties().count() > MOST_LISTED { " and more" } else { "" };
            format!("the fields here are {}{more}", joined(names, ", "))
        }
    }
}
