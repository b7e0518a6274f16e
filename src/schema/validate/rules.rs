//! The CEL rules of `x-kubernetes-validations`, as they apply to a new object.

use std::collections::HashMap;

use kube_cel::cel::{self, ExecutionError};
use serde_json::Value;

use super::interpreter::Program;
use super::{Run, Validator, ViolationKind};
use crate::deep_stack;
use crate::diagnostic::Excerpt;
use crate::json::Json;
use crate::schema::lookup::field;
use crate::schema::{FieldPath, REQUIRED_PARAMETER};

const RESERVED: &str = "as break const continue else false for function if import in let loop namespace null package \
    return true var void while";

/// A field's name as a rule must spell it.
fn escaped(name: &str) -> String {
    if RESERVED.split(' ').any(|word| word == name) {
        return format!("__{name}__");
    }
    name.replace("__", "__underscores__").replace('.', "__dot__").replace('-', "__dash__").replace('/', "__slash__")
}

impl Validator {
    /// `None` if the expression does not compile, or loops for too long.
    fn evaluate(&self, expression: &str, this: &cel::Value) -> Option<Result<cel::Value, ExecutionError>> {
        self.programs.with(expression, || Program::compile(expression), |program| program.run(this))?
    }

    /// The value with the types that its schema gives it.
    fn typed(&self, schema: &Value, value: &Value) -> cel::Value {
        match value {
            Value::Null => cel::Value::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Number(number) => match (number.as_i64(), number.as_f64().unwrap_or_default()) {
                (Some(integer), _) if schema["type"] != "number" => integer.into(),
                (_, float) if schema["type"] == "integer" => (float as i64).into(),
                (_, float) => float.into(),
            },
            Value::String(text) => {
                let conversion = match schema["format"].text() {
                    "date-time" => "timestamp(self)",
                    "date" => "timestamp(self + 'T00:00:00Z')",
                    "duration" => "duration(self)",
                    "byte" => "base64.decode(self)",
                    _ => return text.as_str().into(),
                };
                self.evaluate(conversion, &text.as_str().into()).and_then(Result::ok).unwrap_or(cel::Value::Null)
            }
            Value::Array(items) => {
                items.iter().map(|item| self.typed(&schema["items"], item)).collect::<Vec<_>>().into()
            }
            Value::Object(fields) => {
                let mut map = HashMap::new();
                for (key, value) in fields {
                    let value = self.typed(field(schema, key).unwrap_or(&Value::Null), value);
                    if schema["additionalProperties"].is_null() && escaped(key) != *key {
                        map.insert(escaped(key), value.clone());
                    }
                    map.insert(key.clone(), value);
                }
                map.into()
            }
        }
    }
}

impl Run<'_> {
    /// `earlier` is how many violations there were before this value was looked at.
    pub(super) fn check_rules(&mut self, schema: &Value, value: &Value, path: &FieldPath, earlier: usize) {
        let rules = schema["x-kubernetes-validations"].items();
        let within = &self.validation.violations[earlier..];
        if rules.is_empty() || within.iter().any(|violation| violation.kind == ViolationKind::Type) {
            return;
        }
        let fits_schema = within.is_empty();
        if deep_stack::run(|| self.run_rules(rules, &self.validator.typed(schema, value), path, fits_schema)).is_none()
        {
            self.skip(path, "its rules cannot be evaluated");
        }
    }

    fn run_rules(&mut self, rules: &[Value], this: &cel::Value, path: &FieldPath, fits_schema: bool) {
        for rule in rules {
            let expression = rule["rule"].text();
            let unsupported = || format!("the rule `{}` cannot be evaluated", Excerpt(expression));
            // A rule about the old value applies to updates only, unless it asks to run regardless.
            if expression.split(|letter: char| !letter.is_ascii_alphanumeric()).any(|word| word == "oldSelf") {
                if rule["optionalOldSelf"] == true {
                    self.skip(path, unsupported());
                }
                continue;
            }
            match self.validator.evaluate(expression, this) {
                Some(Ok(cel::Value::Bool(true))) => {}
                Some(Ok(cel::Value::Bool(false))) => self.break_rule(rule, path),
                Some(Err(ExecutionError::NoSuchKey(_))) if !fits_schema => {}
                Some(Err(ExecutionError::NoSuchKey(key))) if expression.contains(key.as_str()) => {
                    let predicate = format!("lacks `{}`, which a rule reads", Excerpt(&key));
                    self.refuse(
                        ViolationKind::Rule,
                        path,
                        predicate,
                        Some(format!("the rule is `{}`", Excerpt(expression))),
                    );
                }
                _ => self.skip(path, unsupported()),
            }
        }
    }

    fn break_rule(&mut self, rule: &Value, path: &FieldPath) {
        // Upjet states most required fields as rules, since they depend on the management policy.
        let required = rule["message"].text().strip_suffix(REQUIRED_PARAMETER).and_then(|name| name.parse().ok());
        if let Some(required) = required.filter(|required: &FieldPath| required.is_within(path)) {
            return self.require(&required);
        }
        let inner = rule["fieldPath"].text().trim_start_matches('.').parse().unwrap_or_default();
        let expression = Excerpt(rule["rule"].text());
        let predicate = match rule["message"].as_str() {
            Some(message) => format!("breaks a rule: {}", Excerpt(message.trim())),
            None => "breaks a rule".into(),
        };
        self.refuse(
            ViolationKind::Rule,
            &path.join(&inner),
            predicate,
            Some(format!("make this true: `{expression}`")),
        );
    }
}
