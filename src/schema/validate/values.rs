//! The OpenAPI keywords.

use std::collections::HashSet;

use regex::Regex;
use serde_json::Value;

use super::{Run, ViolationKind, formats};
use crate::diagnostic::{Excerpt, closest, counted, joined};
use crate::json::Json;
use crate::schema::lookup::field;
use crate::schema::{EMBEDDED, FieldPath, UNCHECKED};

fn type_of(value: &Value) -> &'static str {
    const LARGEST_EXACT: f64 = (1u64 << 53) as f64;
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(number) => match number.as_f64() {
            Some(float) if float.fract() == 0.0 && float.abs() < LARGEST_EXACT => "integer",
            _ => "number",
        },
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn is_same(left: &Value, right: &Value) -> bool {
    left == right || (left.is_number() && left.as_f64() == right.as_f64())
}

impl Run<'_> {
    pub(super) fn check(&mut self, schema: &Value, value: &Value, path: &FieldPath) {
        if schema[UNCHECKED] == true {
            return self.skip(path, "xpkg has no schema for this part of the type");
        }
        if (value.is_null() && schema["nullable"] == true) || !self.check_type(schema, value, path) {
            return;
        }
        let earlier = self.validation.violations.len();
        self.check_enum(schema, value, path);
        match value {
            Value::String(text) => self.check_text(schema, text, path),
            Value::Number(number) => self.check_number(schema, number.as_f64().unwrap_or_default(), path),
            Value::Array(items) => self.check_list(schema, items, path),
            Value::Object(_) => self.check_object(schema, value, path),
            Value::Null | Value::Bool(_) => {}
        }
        self.check_alternatives(schema, value, path);
        self.check_rules(schema, value, path, earlier);
    }

    fn check_type(&mut self, schema: &Value, value: &Value, path: &FieldPath) -> bool {
        let wanted =
            if schema["x-kubernetes-int-or-string"] == true { "integer or string" } else { schema["type"].text() };
        let actual = type_of(value);
        let hint = match (wanted, actual) {
            ("", _) | ("number", "integer") | ("integer or string", "integer" | "string") => return true,
            _ if wanted == actual => return true,
            ("string", "boolean" | "integer" | "number") => "put the value in quotes".into(),
            ("boolean", "string") => "write `true` or `false`, without quotes".into(),
            ("integer" | "number", "string") => "write a number, without quotes".into(),
            ("array", _) => "write a list, with `-` before each item".into(),
            ("object", "array") => "write the fields directly, with no `-` before them".into(),
            _ => format!("write a value of type {}", Excerpt(wanted)),
        };
        self.refuse(
            ViolationKind::Type,
            path,
            format!("must be of type {}, not {actual}", Excerpt(wanted)),
            Some(hint),
        );
        false
    }

    fn check_enum(&mut self, schema: &Value, value: &Value, path: &FieldPath) {
        let allowed = schema["enum"].items();
        if allowed.is_empty() || allowed.iter().any(|allowed| is_same(allowed, value)) {
            return;
        }
        let hint = match closest(value.text(), allowed.iter().filter_map(Value::as_str)) {
            Some(meant) => format!("did you mean `{}`?", Excerpt(meant)),
            None => "use one of those values".into(),
        };
        self.refuse(
            ViolationKind::Value,
            path,
            format!("must be one of {}", Excerpt(&joined(allowed, ", "))),
            Some(hint),
        );
    }

    /// `minLength` and `maxLength`, or their like for items and properties.
    fn check_size(&mut self, schema: &Value, keywords: [&str; 2], size: usize, unit: &str, path: &FieldPath) {
        let [least, most] = keywords.map(|keyword| schema[keyword].as_u64().map(|bound| bound as usize));
        let (extreme, bound, verb) = match (least, most) {
            (Some(least), _) if size < least => ("least", least, "add"),
            (_, Some(most)) if size > most => ("most", most, "remove"),
            _ => return,
        };
        let hint = format!("{verb} {}", counted(size.abs_diff(bound), unit));
        self.refuse(ViolationKind::Value, path, format!("must have at {extreme} {}", counted(bound, unit)), Some(hint));
    }

    fn check_text(&mut self, schema: &Value, text: &str, path: &FieldPath) {
        self.check_size(schema, ["minLength", "maxLength"], text.chars().count(), "character", path);
        if let Some(pattern) = schema["pattern"].as_str() {
            // These classes are ASCII in Go and Unicode here.
            let may_differ = !text.is_ascii()
                && [r"\d", r"\w", r"\s", r"\b"].iter().any(|class| pattern.to_lowercase().contains(class));
            match self.validator.patterns.with(pattern, || Regex::new(pattern).ok(), |regex| regex.is_match(text)) {
                Some(true) if !may_differ => {}
                Some(false) if !may_differ => {
                    let hint = Some("change the value to fit the pattern".into());
                    self.refuse(ViolationKind::Value, path, format!("must match `{}`", Excerpt(pattern)), hint);
                }
                _ => self.skip(path, format!("the pattern `{}` is not supported", Excerpt(pattern))),
            }
        }
        let format = schema["format"].text();
        match formats::check(format, text) {
            formats::Outcome::Fits => {}
            formats::Outcome::Unlike(example) => {
                let hint = Some(format!("write it like `{example}`"));
                self.refuse(ViolationKind::Value, path, format!("must be in the format {}", Excerpt(format)), hint);
            }
            formats::Outcome::Unsupported => {
                self.skip(path, format!("the format {} is not supported", Excerpt(format)))
            }
        }
    }

    fn check_number(&mut self, schema: &Value, number: f64, path: &FieldPath) {
        let hint = || Some("use a number that the schema allows".into());
        for (keyword, exclusive, sign, words) in [
            ("minimum", "exclusiveMinimum", 1.0, ["at least", "more than"]),
            ("maximum", "exclusiveMaximum", -1.0, ["at most", "less than"]),
        ] {
            let Some(margin) = schema[keyword].as_f64().map(|bound| (number - bound) * sign) else { continue };
            let is_exclusive = schema[exclusive] == true;
            if margin < 0.0 || (margin == 0.0 && is_exclusive) {
                let predicate = format!("must be {} {}", words[usize::from(is_exclusive)], schema[keyword]);
                self.refuse(ViolationKind::Value, path, predicate, hint());
            }
        }
        if let Some(factor) = schema["multipleOf"].as_f64()
            && (number / factor - (number / factor).round()).abs() > 1e-9
        {
            self.refuse(ViolationKind::Value, path, format!("must be a multiple of {factor}"), hint());
        }
    }

    fn check_list(&mut self, schema: &Value, items: &[Value], path: &FieldPath) {
        self.check_size(schema, ["minItems", "maxItems"], items.len(), "item", path);
        let keys = schema["x-kubernetes-list-map-keys"].items();
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            let path = path.child(index);
            self.check(&schema["items"], item, &path);
            let (identity, what) = match schema["x-kubernetes-list-type"].text() {
                "set" => (item.clone(), "value".into()),
                "map" if item.is_object() => (
                    keys.iter().map(|key| item[key.text()].clone()).collect(),
                    joined(keys.iter().map(|key| format!("`{}`", Excerpt(key.text()))), " and "),
                ),
                _ => continue,
            };
            if !seen.insert(identity) {
                let hint = Some("remove or change one of the two".into());
                self.refuse(ViolationKind::Value, &path, format!("has the same {what} as an earlier item"), hint);
            }
        }
    }

    fn check_object(&mut self, schema: &Value, object: &Value, path: &FieldPath) {
        self.check_size(schema, ["minProperties", "maxProperties"], object.fields().count(), "field", path);
        if schema[EMBEDDED] == true {
            self.check_embedded(object, path);
        }
        for name in schema["required"].items().iter().map(Json::text).filter(|name| object.get(name).is_none()) {
            self.require(&path.child(name));
        }
        for (key, value) in object.fields() {
            if let Some(child) = field(schema, key) {
                self.check(child, value, &path.child(key.as_str()));
            }
        }
    }

    fn check_alternatives(&mut self, schema: &Value, value: &Value, path: &FieldPath) {
        for branch in schema["allOf"].items() {
            self.check(branch, value, path);
        }
        for keyword in ["anyOf", "oneOf", "not"] {
            let branches = match &schema[keyword] {
                Value::Array(branches) if !branches.is_empty() => &branches[..],
                branch @ Value::Object(_) => std::slice::from_ref(branch),
                _ => continue,
            };
            let try_branch = |branch| {
                let mut trial = Run::new(self.validator);
                trial.check(branch, value, path);
                trial.validation
            };
            let trials: Vec<_> = branches.iter().map(try_branch).collect();
            let fitting: Vec<_> = trials.iter().filter(|trial| trial.violations.is_empty()).collect();
            if let Some(unchecked) = fitting.iter().find_map(|trial| trial.unchecked.first()) {
                self.validation.unchecked.push(unchecked.clone());
                continue;
            }
            let (predicate, hint) = match (keyword, fitting.len()) {
                ("not", 1) => ("has a form that its schema forbids", "see `not` in the schema".into()),
                ("anyOf" | "oneOf", 0) => {
                    let reasons = trials.iter().filter_map(|trial| Some(&trial.violations.first()?.message));
                    ("fits none of its allowed forms", format!("either {}", joined(reasons, ", or ")))
                }
                ("oneOf", 2..) => ("fits several forms that exclude each other", "keep only one of them".into()),
                _ => continue,
            };
            self.refuse(ViolationKind::Rule, path, predicate, Some(hint));
        }
    }
}
