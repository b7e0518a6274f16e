//! What an XRD needs beyond its own schema for Crossplane to make a CRD of it.

use serde_json::Value;

use crate::diagnostic::closest;
use crate::json::Json;
use crate::lint::Code;
use crate::lint::document::Sheet;
use crate::lint::finding::Remark;
use crate::schema::FieldPath;

const KEYWORDS: &str = "type description title format default example externalDocs enum nullable required \
    properties additionalProperties items minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength \
    maxLength pattern minItems maxItems uniqueItems minProperties maxProperties allOf anyOf oneOf not \
    x-kubernetes-preserve-unknown-fields x-kubernetes-embedded-resource x-kubernetes-int-or-string \
    x-kubernetes-list-type x-kubernetes-list-map-keys x-kubernetes-map-type x-kubernetes-validations";
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];

fn remark(message: impl Into<String>, fix: impl Into<String>) -> Remark {
    Remark::error(Code::InvalidDefinition, message, fix)
}

pub(crate) fn check(sheet: &mut Sheet<'_>, xrd: &Value) {
    let (spec, at) = (&xrd["spec"], |key| FieldPath::of(&["spec", key]));
    if let (Some(plural), Some(group)) = (spec["names"]["plural"].as_str(), spec["group"].as_str())
        && xrd["metadata"]["name"] != format!("{plural}.{group}")
    {
        let wrong = remark("an XRD is named after its plural and group", format!("name it `{plural}.{group}`"));
        sheet.add(&FieldPath::of(&["metadata", "name"]), wrong);
    }
    let is_legacy =
        spec["scope"].as_str().map_or(xrd["apiVersion"].text().ends_with("/v1"), |scope| scope == "LegacyCluster");
    for key in ["claimNames", "connectionSecretKeys"].into_iter().filter(|key| !is_legacy && !spec[key].is_null()) {
        let fix = "remove it, or use `apiextensions.crossplane.io/v1` with no `scope`";
        sheet.add(&at(key), remark(format!("only an XRD of scope LegacyCluster may have `{key}`"), fix));
    }
    for key in ["kind", "plural"] {
        if spec["claimNames"][key].is_string() && spec["claimNames"][key] == spec["names"][key] {
            let same = remark(format!("the claim has the same `{key}` as the composite"), "rename one of them");
            sheet.add(&at("claimNames").child(key), same);
        }
    }
    let versions = spec["versions"].items();
    let referenceable = versions.iter().filter(|version| version["referenceable"] == true).count();
    if referenceable != 1 && !versions.is_empty() {
        let message = format!("exactly one version must be referenceable, not {referenceable}");
        sheet.add(&at("versions"), remark(message, "set `referenceable: true` on the one that Compositions are for"));
    }
    for (index, version) in versions.iter().enumerate() {
        let (path, schema) = (at("versions").child(index), &version["schema"]["openAPIV3Schema"]);
        if !schema.is_object() {
            sheet.add(&path, remark("this version has no schema", "add `schema.openAPIV3Schema`"));
        }
        // Crossplane supplies the type of these three levels itself, and drops any other top-level field.
        let path = path.child("schema").child("openAPIV3Schema");
        check_keywords(sheet, schema, &path);
        for section in ["spec", "status"] {
            check_children(sheet, &schema["properties"][section], &path.child("properties").child(section));
        }
    }
}

fn check_keywords(sheet: &mut Sheet<'_>, schema: &Value, path: &FieldPath) {
    for (key, _) in schema.fields().filter(|(key, _)| KEYWORDS.split(' ').all(|keyword| keyword != *key)) {
        let fix = match closest(key, KEYWORDS.split(' ')) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "remove it, or if it is a field, indent it under `properties`".into(),
        };
        let ignored = remark(format!("`{key}` is not a schema keyword, so it has no effect"), fix);
        sheet.add(&path.child(key.as_str()), ignored.only_warn_unless(false));
    }
}

fn check_children(sheet: &mut Sheet<'_>, schema: &Value, path: &FieldPath) {
    check_keywords(sheet, schema, path);
    for (name, child) in schema["properties"].fields() {
        check_field(sheet, child, &path.child("properties").child(name.as_str()));
    }
    for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| schema[keyword].is_object()) {
        check_field(sheet, &schema[keyword], &path.child(keyword));
    }
}

fn check_field(sheet: &mut Sheet<'_>, schema: &Value, path: &FieldPath) {
    let needs_none =
        ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"].map(|key| schema[key] == true);
    match schema["type"].text() {
        "" if needs_none.contains(&true) => {}
        "array" if schema["items"].is_null() => sheet.add(path, remark("an array needs `items`", "add their schema")),
        known if TYPES.contains(&known) => {}
        _ => {
            sheet.add(&path.child("type"), remark("a field needs a `type`", format!("use one of {}", TYPES.join(", "))))
        }
    }
    check_children(sheet, schema, path);
}
