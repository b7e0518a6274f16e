//! Classifies what changed between two sets of types, as those who hold objects of them see it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::{Crd, OPEN, REQUIRED_PARAMETER};
use crate::diagnostic::{Excerpt, joined};
use crate::json::Json;

/// What a change does to existing objects and manifests, from least to most.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    /// Everything that worked still works.
    Compatible,
    /// Everything still works, but there may be no way back.
    OneWay,
    /// Something that worked may be refused, lost or read differently.
    Breaking,
}

impl fmt::Display for Impact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Compatible => "compatible",
            Self::OneWay => "one-way",
            Self::Breaking => "breaking",
        })
    }
}

/// One difference. Its text holds no control character.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ApiChange {
    /// What it does to existing objects and manifests.
    pub impact: Impact,
    /// The type, then the version and the field where the change is that narrow.
    pub subject: String,
    /// What happened to it, such as `was removed`.
    pub change: String,
}

impl ApiChange {
    pub(crate) fn new(impact: Impact, subject: &str, change: &str) -> Self {
        Self { impact, subject: Excerpt(subject).to_string(), change: Excerpt(change).to_string() }
    }
}

impl fmt::Display for ApiChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.subject, self.change)
    }
}

/// The differences, by type. Descriptions and printer columns do not count.
pub fn compare(old: &[Crd], new: &[Crd]) -> Vec<ApiChange> {
    let [old, new] =
        [old, new].map(|crds| crds.iter().map(|crd| (crd.type_name().crd_name(), crd)).collect::<BTreeMap<_, _>>());
    let mut changes = Changes(Vec::new());
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) => changes.of_type(old, new),
            (Some(old), None) => changes.add(Impact::Breaking, &old.type_name().to_string(), "was removed"),
            (None, Some(new)) => changes.add(Impact::Compatible, &new.type_name().to_string(), "was added"),
            (None, None) => {}
        }
    }
    changes.0
}

/// A field of one version of a type.
struct Field<'a> {
    version: &'a str,
    path: String,
}

impl Field<'_> {
    fn child(&self, name: &str) -> Self {
        let dot = if self.path.is_empty() || name.starts_with('[') { "" } else { "." };
        Self { version: self.version, path: format!("{}{dot}{name}", self.path) }
    }

    fn subject(&self) -> String {
        format!("{} {}", self.version, self.path).trim_end().into()
    }

    /// Only the controller writes a status, so a stricter one refuses nobody's manifest.
    fn narrowing(&self) -> Impact {
        if self.path.split('.').next() == Some("status") { Impact::Compatible } else { Impact::Breaking }
    }
}

fn type_of(schema: &Value) -> &str {
    match schema["type"].text() {
        _ if schema["x-kubernetes-int-or-string"] == true => "integer or string",
        "" => "any",
        name => name,
    }
}

fn missing_from<'a>(list: &'a Value, other: &Value) -> Vec<&'a Value> {
    let other: HashSet<_> = other.items().iter().collect();
    list.items().iter().filter(|item| !other.contains(item)).collect()
}

struct Changes(Vec<ApiChange>);

impl Changes {
    fn add(&mut self, impact: Impact, subject: &str, change: impl AsRef<str>) {
        self.0.push(ApiChange::new(impact, subject, change.as_ref()));
    }

    fn constrain(&mut self, field: &Field<'_>, is_narrower: bool, change: impl AsRef<str>) {
        self.add(if is_narrower { field.narrowing() } else { Impact::Compatible }, &field.subject(), change);
    }

    fn of_type(&mut self, old: &Crd, new: &Crd) {
        let name = old.type_name().to_string();
        if old.type_name().kind != new.type_name().kind {
            self.add(Impact::Breaking, &name, format!("was renamed to {}", new.type_name().kind));
        }
        if old.is_namespaced() != new.is_namespaced() {
            let scope = if new.is_namespaced() { "namespaced" } else { "cluster-scoped" };
            self.add(Impact::Breaking, &name, format!("became {scope}"));
        }
        if let (Some(from), Some(to)) = (old.storage(), new.storage())
            && from != to
        {
            self.add(Impact::OneWay, &name, format!("is now stored as {to}, not {from}"));
        }
        let versions: HashMap<_, _> =
            new.versions().iter().rev().map(|version| (version["name"].text(), version)).collect();
        for before in old.versions() {
            let version = format!("{name} {}", before["name"].text());
            match versions.get(before["name"].text()).copied() {
                // The API server refuses to drop a version that objects may still be stored in.
                None if before["served"] == true || before["storage"] == true => {
                    self.add(Impact::Breaking, &version, "was removed");
                }
                None => self.add(Impact::OneWay, &version, "was removed, having been unserved"),
                Some(_) if before["served"] != true => {}
                Some(after) if after["served"] != true => self.add(Impact::Breaking, &version, "is no longer served"),
                Some(after) => {
                    if after["deprecated"] == true && before["deprecated"] != true {
                        self.add(Impact::Compatible, &version, "was deprecated");
                    }
                    let [before, after] = [before, after].map(|version| &version["schema"]["openAPIV3Schema"]);
                    self.of_field(&Field { version: &version, path: String::new() }, before, after);
                }
            }
        }
        let served: HashSet<_> = old.served().collect();
        for version in new.served().filter(|version| !served.contains(version)) {
            self.add(Impact::Compatible, &format!("{name} {version}"), "was added");
        }
    }

    fn of_field(&mut self, field: &Field<'_>, old: &Value, new: &Value) {
        if old == new {
            return;
        }
        let (from, to) = (type_of(old), type_of(new));
        if from != to {
            let is_wider =
                matches!((from, to), (_, "any") | ("integer", "number") | ("integer" | "string", "integer or string"));
            let impact = if is_wider { Impact::Compatible } else { Impact::Breaking };
            self.add(impact, &field.subject(), format!("changed type from {from} to {to}"));
            if !is_wider {
                return;
            }
        }
        self.of_values(field, old, new);
        self.of_bounds(field, old, new);
        self.of_rules(field, old, new);
        self.of_properties(field, old, new);
        if old["items"].is_object() && new["items"].is_object() {
            self.of_field(&field.child("[*]"), &old["items"], &new["items"]);
        }
    }

    fn of_properties(&mut self, field: &Field<'_>, old: &Value, new: &Value) {
        let is_open = |schema: &Value| schema[OPEN] == true || schema["additionalProperties"] == true;
        let (old_rest, new_rest) = (&old["additionalProperties"], &new["additionalProperties"]);
        match [old, new].map(|schema| is_open(schema) || schema["additionalProperties"].is_object()) {
            [true, false] => self.add(Impact::Breaking, &field.subject(), "no longer keeps unlisted fields"),
            [false, true] => self.add(Impact::Compatible, &field.subject(), "now keeps unlisted fields"),
            _ if new_rest.is_object() => self.of_field(&field.child("[*]"), old_rest, new_rest),
            _ => {}
        }
        for (name, before) in old["properties"].fields() {
            let child = field.child(name);
            match new["properties"].get(name).or(new_rest.is_object().then_some(new_rest)) {
                Some(after) => self.of_field(&child, before, after),
                None if is_open(new) => self.add(Impact::Compatible, &child.subject(), "is no longer validated"),
                None => self.add(Impact::Breaking, &child.subject(), "was removed"),
            }
        }
        let [was_needed, is_needed] = [old, new].map(|schema| {
            let required = schema["required"].items().iter().filter_map(Value::as_str);
            required.filter(|name| schema["properties"][name]["default"].is_null()).collect::<HashSet<_>>()
        });
        for (name, _) in new["properties"].fields() {
            let child = field.child(name);
            match (old["properties"].get(name), was_needed.contains(name.as_str()), is_needed.contains(name.as_str())) {
                (None, false, true) => self.constrain(&child, true, "was added, and is required"),
                (None, ..) => self.constrain(&child, false, "was added"),
                (_, false, true) => self.constrain(&child, true, "is now required"),
                (_, true, false) => self.constrain(&child, false, "is no longer required"),
                _ => {}
            }
        }
    }

    fn of_values(&mut self, field: &Field<'_>, old: &Value, new: &Value) {
        let (lost, gained) = (missing_from(&old["enum"], &new["enum"]), missing_from(&new["enum"], &old["enum"]));
        match (old["enum"].items(), new["enum"].items()) {
            ([], []) => {}
            ([], only) => self.constrain(field, true, format!("now allows only {}", joined(only, ", "))),
            (_, []) => self.constrain(field, false, "now allows any value"),
            _ => {
                if !lost.is_empty() {
                    self.constrain(field, true, format!("no longer allows {}", joined(lost, ", ")));
                }
                if !gained.is_empty() {
                    self.constrain(field, false, format!("now also allows {}", joined(gained, ", ")));
                }
            }
        }
        match (&old["default"], &new["default"]) {
            (from, to) if from == to => {}
            (Value::Null, to) => self.constrain(field, false, format!("now defaults to {to}")),
            (from, Value::Null) => self.constrain(field, true, format!("no longer defaults to {from}")),
            (from, to) => self.constrain(field, true, format!("now defaults to {to}, not {from}")),
        }
        match [old, new].map(|schema| schema["nullable"] == true) {
            [true, false] => self.constrain(field, true, "may no longer be null"),
            [false, true] => self.constrain(field, false, "may now be null"),
            _ => {}
        }
    }

    fn of_bounds(&mut self, field: &Field<'_>, old: &Value, new: &Value) {
        const KEYWORDS: [&str; 15] = [
            "minimum",
            "maximum",
            "exclusiveMinimum",
            "exclusiveMaximum",
            "multipleOf",
            "minLength",
            "maxLength",
            "minItems",
            "maxItems",
            "minProperties",
            "maxProperties",
            "pattern",
            "format",
            "x-kubernetes-list-type",
            "x-kubernetes-list-map-keys",
        ];
        for keyword in KEYWORDS {
            let means_nothing = |value: &Value| {
                let is_least_size = keyword.starts_with("min") && keyword != "minimum" && *value == 0;
                value.is_null() || *value == false || *value == "atomic" || is_least_size
            };
            let [from, to] = [old, new].map(|schema| Some(&schema[keyword]).filter(|value| !means_nothing(value)));
            let is_narrower = match (from.and_then(Value::as_f64), to.and_then(Value::as_f64)) {
                (Some(from), Some(to)) if from == to => continue,
                (Some(from), Some(to)) if keyword.starts_with("min") => to > from,
                (Some(from), Some(to)) if keyword.starts_with("max") => to < from,
                (Some(from), Some(to)) => from % to != 0.0,
                _ => !matches!(new[keyword].text(), "int64" | "double"),
            };
            match (from, to) {
                (None, Some(to)) => self.constrain(field, is_narrower, format!("now has {keyword} {to}")),
                (Some(from), None) => self.constrain(field, false, format!("no longer has {keyword} {from}")),
                (Some(from), Some(to)) if from != to => {
                    self.constrain(field, is_narrower, format!("changed {keyword} from {from} to {to}"));
                }
                _ => {}
            }
        }
    }

    /// Whether one rule implies another is undecidable, so any new rule counts as narrower.
    fn of_rules(&mut self, field: &Field<'_>, old: &Value, new: &Value) {
        // Upjet rewrites these rules from time to time, and keeps their meaning and message.
        let identity = |rule: &Value| match rule["message"].text() {
            message if message.ends_with(REQUIRED_PARAMETER) => message.to_owned(),
            _ => rule["rule"].text().split_whitespace().collect(),
        };
        for (these, others, is_new) in [(new, old, true), (old, new, false)] {
            let others: HashSet<_> = others["x-kubernetes-validations"].items().iter().map(identity).collect();
            for rule in
                these["x-kubernetes-validations"].items().iter().filter(|rule| !others.contains(&identity(rule)))
            {
                let verb = if is_new { "has a new rule" } else { "lost a rule" };
                let text = rule["message"].as_str().unwrap_or(rule["rule"].text());
                self.constrain(field, is_new, format!("{verb}: {text}"));
            }
        }
        for keyword in ["oneOf", "anyOf", "allOf", "not"].into_iter().filter(|keyword| old[keyword] != new[keyword]) {
            let is_empty = new[keyword].is_null();
            let keeps_all = missing_from(&old[keyword], &new[keyword]).is_empty();
            let spells_out_type = type_of(new) == "integer or string";
            let is_wider = is_empty || spells_out_type || (keyword == "anyOf" && old[keyword].is_array() && keeps_all);
            self.constrain(field, !is_wider, format!("changed its {keyword}"));
        }
    }
}
