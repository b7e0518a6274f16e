//! The types that packages define: list them, turn XRDs into CRDs, validate objects, compare versions.

mod builtin;
mod compare;
mod crd;
mod inventory;
mod json_schema;
mod lookup;
mod path;
mod shorthand;
mod validate;
mod xrd;

use serde_json::Value;

use crate::json::slot;

pub(crate) use builtin::crossplane_kinds;
pub use compare::{ApiChange, Impact, compare};
pub use crd::{Crd, Era, TypeName};
pub(crate) use inventory::Clash;
pub use inventory::{Inventory, Item};
pub(crate) use lookup::{Lookup, lookup};
pub use path::{FieldPath, Step};
pub use validate::{Validation, Validator, Violation, ViolationKind};

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
/// Marks the parts that our own schemas leave out.
const UNCHECKED: &str = "x-xpkg-unchecked";
/// How the message ends of a rule with which Upjet requires a field.
const REQUIRED_PARAMETER: &str = " is a required parameter";

/// Copies those of `keys` that have a value.
fn copy_fields(from: &Value, to: &mut Value, keys: &[&str]) {
    for key in keys.iter().filter(|key| !from[key].is_null()) {
        *slot(to, &[key]) = from[key].clone();
    }
}

#[cfg(test)]
mod tests;
