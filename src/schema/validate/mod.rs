//! Validates an object as the API server validates a create with strict field validation.
//!
//! The steps are the server's: find unknown fields, drop nulls, fill in defaults, drop the status,
//! then check values and rules. No message quotes a value, which may be a secret.

mod formats;
mod interpreter;
mod metadata;
mod normalise;
mod partial;
mod rules;
mod values;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;

use super::{Crd, FieldPath};

/// Why the API server would refuse an object.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ViolationKind {
    /// A field that the schema does not have.
    Unknown,
    /// A required field is absent.
    Missing,
    /// A value of the wrong type.
    Type,
    /// A value outside an enum, a bound, a pattern or a format.
    Value,
    /// A CEL rule, `oneOf` or the like does not hold.
    Rule,
}

/// One reason for which the API server would refuse an object.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Violation {
    /// Which sort of requirement the field fails.
    pub kind: ViolationKind,
    /// The path to the field from the top of the object.
    pub path: FieldPath,
    /// What is wrong, naming the field but never its value.
    pub message: String,
    /// How to put it right.
    pub hint: Option<String>,
}

/// The result of validating one object, which is valid only if both lists are empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Validation {
    /// Why the API server would refuse the object.
    pub violations: Vec<Violation>,
    /// The fields that could not be checked, each with the reason.
    pub unchecked: Vec<(FieldPath, String)>,
}

/// A cache of patterns or rules by their text, so that threads compile each only once.
struct Compiled<T>(Mutex<HashMap<String, Arc<OnceLock<Option<T>>>>>);

impl<T> Default for Compiled<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Compiled<T> {
    /// Calls `run` on the compiled text; `None` if it does not compile.
    fn with<R>(&self, text: &str, compile: impl FnOnce() -> Option<T>, run: impl FnOnce(&T) -> R) -> Option<R> {
        let cell = Arc::clone(self.0.lock().entry(text.into()).or_default());
        cell.get_or_init(compile).as_ref().map(run)
    }
}

/// Validates objects, compiling each pattern and rule when an object first meets it.
#[derive(Default)]
pub struct Validator {
    patterns: Compiled<Regex>,
    programs: Compiled<interpreter::Program>,
}

impl Validator {
    /// Validates an object against the schema that `crd` has for `version`.
    pub fn validate(&self, crd: &Crd, version: &str, object: &Value) -> Validation {
        let mut run = Run::new(self);
        let root = FieldPath::default();
        let mut object = object.clone();
        let Some(schema) = crd.schema(version) else {
            run.skip(&root, "the type has no schema");
            return run.validation;
        };
        run.normalise(schema, &mut object, &root, true);
        if run.defaulted > normalise::MAX_DEFAULTED {
            run.skip(&root, "the schema's defaults expand to too much data");
            return run.validation;
        }
        if let Some(fields) = object.as_object_mut()
            && crd.version(version).is_some_and(|version| version["subresources"]["status"].is_object())
        {
            fields.shift_remove("status");
        }
        run.check_identity(&object["metadata"], crd.is_namespaced());
        run.check_resource(&object, &root);
        run.check(schema, &object, &root);
        // A misspelt field is one mistake, not two.
        run.validation
            .violations
            .retain(|violation| violation.kind != ViolationKind::Missing || !run.misspelt.contains(&violation.path));
        run.validation
    }
}

/// The state of one validation.
struct Run<'a> {
    validator: &'a Validator,
    validation: Validation,
    /// The fields that unknown ones were probably meant to be.
    misspelt: HashSet<FieldPath>,
    /// Roughly how many values have come from defaults.
    defaulted: usize,
}

impl<'a> Run<'a> {
    fn new(validator: &'a Validator) -> Self {
        Self { validator, validation: Validation::default(), misspelt: HashSet::new(), defaulted: 0 }
    }

    /// Records a violation, whose message is the path followed by `predicate`, such as "is required".
    fn refuse(&mut self, kind: ViolationKind, path: &FieldPath, predicate: impl AsRef<str>, hint: Option<String>) {
        let message = format!("{} {}", path.quoted(), predicate.as_ref());
        let violation = Violation { kind, path: path.clone(), message, hint };
        // Metadata is checked against two schemas, which may well agree.
        if !(self.validation.violations.iter().rev().take(64).any(|known| *known == violation)) {
            self.validation.violations.push(violation);
        }
    }

    fn require(&mut self, path: &FieldPath) {
        self.refuse(ViolationKind::Missing, path, "is required", Some(format!("add `{path}`")));
    }

    fn skip(&mut self, path: &FieldPath, reason: impl Into<String>) {
        self.validation.unchecked.push((path.clone(), reason.into()));
    }
}
