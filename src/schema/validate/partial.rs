//! Validates a template, some of whose fields get their values later.

use serde_json::{Value, json};

use super::{Validation, Validator, ViolationKind};
use crate::json::{Json, slot};
use crate::schema::{Crd, FieldPath, Lookup, Step, lookup};

/// Crossplane refuses to grow a list further in order to set one item.
const LARGEST_INDEX: usize = 1024;

impl Validator {
    /// Validates an object whose fields at `supplied` will be set to values that are not known yet.
    pub(crate) fn validate_partial(
        &self,
        crd: &Crd,
        version: &str,
        object: &Value,
        supplied: &[FieldPath],
    ) -> Validation {
        let schema = crd.schema(version).unwrap_or(&Value::Null);
        let mut object = object.clone();
        let mut unknown = Vec::new();
        for path in supplied {
            let placeholder = match lookup(schema, path) {
                Lookup::Found(field) => placeholder(field),
                Lookup::Open => "x".into(),
                Lookup::Missing { .. } => continue,
            };
            place(&mut object, &path.0, &placeholder, FieldPath::default(), &mut unknown);
        }
        let Validation { violations, mut unchecked } = self.validate(crd, version, &object);
        let mut kept = Vec::new();
        for violation in violations {
            let is_supplied = unknown.iter().any(|path| violation.path.is_within(path));
            let holds_supplied = unknown.iter().any(|path| path.is_within(&violation.path));
            match violation.kind {
                ViolationKind::Unknown => kept.push(violation),
                _ if is_supplied => {}
                ViolationKind::Value | ViolationKind::Rule if holds_supplied => {
                    unchecked.push((violation.path, "a rule depends on a value that is supplied later".into()));
                }
                _ => kept.push(violation),
            }
        }
        Validation { violations: kept, unchecked }
    }
}

fn placeholder(schema: &Value) -> Value {
    match schema["type"].text() {
        "object" => json!({}),
        "array" => json!([]),
        "integer" | "number" => 1.into(),
        "boolean" => true.into(),
        _ => "x".into(),
    }
}

/// Puts `placeholder` at the end of `steps` unless something is written there, and lists the places.
fn place(value: &mut Value, steps: &[Step], placeholder: &Value, here: FieldPath, places: &mut Vec<FieldPath>) {
    let Some((step, rest)) = steps.split_first() else {
        if std::mem::discriminant(value) != std::mem::discriminant(placeholder) {
            *value = placeholder.clone();
        }
        return places.push(here);
    };
    match step {
        Step::Key(key) if key == "*" => {
            let keys = value.fields().map(|(key, _)| Step::Key(key.clone())).filter(|other| other != step);
            for each in keys.chain((0..value.items().len()).map(Step::Index)).collect::<Vec<_>>() {
                place(value, &[&[each], rest].concat(), placeholder, here.clone(), places);
            }
        }
        Step::Key(key) if value.is_null() || value.is_object() => {
            place(slot(value, &[key]), rest, placeholder, here.child(step.clone()), places);
        }
        Step::Index(index @ ..=LARGEST_INDEX) if value.is_null() || value.is_array() => {
            let mut items = value.items().to_vec();
            // Other patches usually fill the gap.
            places.extend((items.len()..*index).map(|gap| here.child(gap)));
            items.resize(items.len().max(index + 1), Value::Null);
            place(&mut items[*index], rest, placeholder, here.child(*index), places);
            *value = items.into();
        }
        _ => {}
    }
}
