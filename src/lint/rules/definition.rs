//! What an XRD needs beyond its own schema for Crossplane to make a CRD of it.

use serde_json::Value;

use crate::diagnostic::closest;
use crate::json::Json;
use crate::lint::Code;
use crate::lint::document::DocumentReport;
use crate::lint::finding::PendingFinding;
use crate::schema::FieldPath;

const KEYWORDS: &str = "type description title format default example externalDocs enum nullable required \
    properties additionalProperties items minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength \
    maxLength pattern minItems maxItems uniqueItems minProperties maxProperties allOf anyOf oneOf not \
    x-kubernetes-preserve-unknown-fields x-kubernetes-embedded-resource x-kubernetes-int-or-string \
    x-kubernetes-list-type x-kubernetes-list-map-keys x-kubernetes-map-type x-kubernetes-validations";
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];

fn invalid(message: impl Into<String>, fix: impl Into<String>) -> PendingFinding {
    PendingFinding::error(Code::InvalidDefinition, message, fix)
}

pub(crate) fn check(report: &mut DocumentReport<'_>, xrd: &Value) {
    let spec = &xrd["spec"];
    let at = |key| FieldPath::of(&["spec", key]);
    if let (Some(plural), Some(group)) = (spec["names"]["plural"].as_str(), spec["group"].as_str())
        && xrd["metadata"]["name"] != format!("{plural}.{group}")
    {
        let wrong = invalid("an XRD is named after its plural and group", format!("name it `{plural}.{group}`"));
        report.add(&FieldPath::of(&["metadata", "name"]), wrong);
    }
    let is_legacy =
        spec["scope"].as_str().map_or(xrd["apiVersion"].text().ends_with("/v1"), |scope| scope == "LegacyCluster");
    for key in ["claimNames", "connectionSecretKeys"].into_iter().filter(|key| !is_legacy && !spec[key].is_null()) {
        let fix = "remove it, or use `apiextensions.crossplane.io/v1` with no `scope`";
        report.add(&at(key), invalid(format!("only an XRD of scope LegacyCluster may have `{key}`"), fix));
    }
    for key in ["kind", "plural"] {
        if spec["claimNames"][key].is_string() && spec["claimNames"][key] == spec["names"][key] {
            let same = invalid(format!("the claim has the same `{key}` as the composite"), "rename one of them");
            report.add(&at("claimNames").child(key), same);
        }
    }
    let versions = spec["versions"].items();
    let referenceable = versions.iter().filter(|version| version["referenceable"] == true).count();
    if referenceable != 1 && !versions.is_empty() {
        let message = format!("exactly one version must be referenceable, not {referenceable}");
        report.add(&at("versions"), invalid(message, "set `referenceable: true` on the one that Compositions are for"));
    }
    for (index, version) in versions.iter().enumerate() {
        let path = at("versions").child(index);
        let schema = &version["schema"]["openAPIV3Schema"];
        if !schema.is_object() {
            report.add(&path, invalid("this version has no schema", "add `schema.openAPIV3Schema`"));
        }
        // Crossplane supplies the type of these three levels itself, and drops any other top-level field.
        let path = path.child("schema").child("openAPIV3Schema");
        check_keywords(report, schema, &path);
        for section in ["spec", "status"] {
            check_children(report, &schema["properties"][section], &path.child("properties").child(section));
        }
    }
}

fn check_keywords(report: &mut DocumentReport<'_>, schema: &Value, path: &FieldPath) {
    for (key, _) in schema.fields().filter(|(key, _)| KEYWORDS.split(' ').all(|keyword| keyword != *key)) {
        let fix = match closest(key, KEYWORDS.split(' ')) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "remove it, or if it is a field, indent it under `properties`".into(),
        };
        let message = format!("`{key}` is not a schema keyword, so it has no effect");
        report.add(&path.child(key.as_str()), PendingFinding::warning(Code::InvalidDefinition, message, fix));
    }
}

fn check_children(report: &mut DocumentReport<'_>, schema: &Value, path: &FieldPath) {
    check_keywords(report, schema, path);
    for (name, child) in schema["properties"].fields() {
        check_field(report, child, &path.child("properties").child(name.as_str()));
    }
    for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| schema[keyword].is_object()) {
        check_field(report, &schema[keyword], &path.child(keyword));
    }
}

fn check_field(report: &mut DocumentReport<'_>, schema: &Value, path: &FieldPath) {
    let is_untyped =
        ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"].map(|key| schema[key] == true);
    match schema["type"].text() {
        "" if is_untyped.contains(&true) => {}
        "array" if schema["items"].is_null() => report.add(path, invalid("an array needs `items`", "add their schema")),
        known if TYPES.contains(&known) => {}
        _ => report
            .add(&path.child("type"), invalid("a field needs a `type`", format!("use one of {}", TYPES.join(", ")))),
    }
    check_children(report, schema, path);
}
