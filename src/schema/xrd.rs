//! Derives from an XRD the CRDs that Crossplane would.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::shorthand::ShorthandFile;
use super::{Crd, Era, copy_fields};
use crate::json::{Json, slot};

const LEGACY: &str = "LegacyCluster";
/// A composite's name becomes the value of a label.
const LONGEST_NAME: u64 = 63;

static CROSSPLANE_FIELDS: LazyLock<ShorthandFile> = LazyLock::new(|| ShorthandFile::parse(include_str!("xrd.yaml")));

/// What sets the CRD of a composite apart from that of its claim.
struct Variant<'a> {
    names: &'a Value,
    category: &'static str,
    is_namespaced: bool,
    /// The properties that Crossplane adds to `spec` and to `status`.
    spec: Value,
    status: Value,
    columns: Vec<Value>,
}

/// The composite's CRD, then the claim's if there is one.
pub(super) fn convert(xrd: &Value, era: Era) -> Vec<Crd> {
    let spec = &xrd["spec"];
    let scope = match spec["scope"].text() {
        scope @ ("Namespaced" | "Cluster" | LEGACY) => scope,
        _ if xrd["apiVersion"].text().ends_with("/v2") => "Namespaced",
        _ => LEGACY,
    };
    let mut variants = vec![composite(spec, scope)];
    if scope == LEGACY && spec["claimNames"].is_object() {
        variants.push(claim(spec));
    }
    if scope == LEGACY && era == Era::V1 {
        for variant in &mut variants {
            variant.spec["publishConnectionDetailsTo"] = CROSSPLANE_FIELDS.schema("publishConnectionDetailsTo");
            remove_from_items(&mut variant.spec, "resourceRefs", "namespace");
            remove_from_items(&mut variant.status, "conditions", "observedGeneration");
        }
    }
    variants.iter().map(|variant| crd(xrd, variant)).collect()
}

fn remove_from_items(properties: &mut Value, list: &str, field: &str) {
    if let Some(Value::Object(fields)) = properties.pointer_mut(&format!("/{list}/items/properties")) {
        fields.shift_remove(field);
    }
}

fn properties(name: &str) -> Value {
    CROSSPLANE_FIELDS.schema(name)["properties"].take()
}

fn with_default(mut properties: Value, field: &str, default: &Value) -> Value {
    if !default.is_null() {
        properties[field]["default"] = default.clone();
    }
    properties
}

fn column(name: &str, path: &str) -> Value {
    json!({"name": name, "type": "string", "jsonPath": path})
}

fn composite<'a>(spec: &'a Value, scope: &str) -> Variant<'a> {
    // The XRD's own schema supplies this default when the XRD is created.
    let policy = spec["defaultCompositionUpdatePolicy"].as_str().unwrap_or("Automatic").into();
    let fields = with_default(properties(scope), "compositionUpdatePolicy", &policy);
    let (fields, status, prefix) = match scope {
        LEGACY => (fields, "legacyStatus", ".spec"),
        _ => (json!({"crossplane": {"type": "object", "properties": fields}}), "status", ".spec.crossplane"),
    };
    let mut revision = column("COMPOSITIONREVISION", &format!("{prefix}.compositionRevisionRef.name"));
    revision["priority"] = 1.into();
    Variant {
        names: &spec["names"],
        category: "composite",
        is_namespaced: scope == "Namespaced",
        spec: fields,
        status: properties(status),
        columns: vec![column("COMPOSITION", &format!("{prefix}.compositionRef.name")), revision],
    }
}

fn claim(spec: &Value) -> Variant<'_> {
    let policy = spec["defaultCompositeDeletePolicy"].as_str().unwrap_or("Background").into();
    Variant {
        names: &spec["claimNames"],
        category: "claim",
        is_namespaced: true,
        spec: with_default(properties("claim"), "compositeDeletePolicy", &policy),
        status: properties("legacyStatus"),
        columns: vec![column("CONNECTION-SECRET", ".spec.writeConnectionSecretToRef.name")],
    }
}

fn crd(xrd: &Value, variant: &Variant<'_>) -> Crd {
    let given = &xrd["spec"];
    let mut metadata = json!({"name": format!("{}.{}", variant.names["plural"].text(), given["group"].text())});
    for (key, value) in xrd["metadata"]["labels"].fields().chain(given["metadata"]["labels"].fields()) {
        *slot(&mut metadata["labels"], &[key]) = value.clone();
    }
    copy_fields(&given["metadata"], &mut metadata, &["annotations"]);

    let mut names = variant.names.clone();
    *slot(&mut names, &["categories"]) =
        variant.names["categories"].items().iter().cloned().chain([variant.category.into()]).collect();
    let mut spec = json!({
        "group": given["group"],
        "names": names,
        "scope": if variant.is_namespaced { "Namespaced" } else { "Cluster" },
        "versions": given["versions"].items().iter().map(|given| version(given, variant)).collect::<Value>(),
    });
    copy_fields(given, &mut spec, &["conversion"]);
    Crd::new(metadata, spec)
}

fn version(given: &Value, variant: &Variant<'_>) -> Value {
    let conditions = [("SYNCED", "Synced"), ("READY", "Ready")]
        .map(|(name, condition)| column(name, &format!(".status.conditions[?(@.type=='{condition}')].status")));
    let age = json!({"name": "AGE", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    let columns = [given["additionalPrinterColumns"].items(), &conditions, &variant.columns, &[age]].concat();
    let mut version = json!({
        "name": given["name"],
        "served": given["served"] == true,
        "storage": given["referenceable"] == true,
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema(&given["schema"]["openAPIV3Schema"], variant)},
        "subresources": {"status": {}},
    });
    copy_fields(given, &mut version, &["deprecated", "deprecationWarning"]);
    copy_fields(&given["subresources"], &mut version["subresources"], &["scale"]);
    version
}

/// Only some keywords survive at the top, in `spec` and in `status`; `anyOf` and `default`, for two, do not.
fn schema(given: &Value, variant: &Variant<'_>) -> Value {
    const KEPT: [&str; 4] = ["description", "x-kubernetes-validations", "required", "oneOf"];
    let section = |name: &str, added: &Value| {
        let given = &given["properties"][name];
        let properties = given["properties"].fields().chain(added.fields());
        let properties: Value = properties.map(|(key, schema)| (key.clone(), schema.clone())).collect();
        let mut section = json!({"type": "object", "properties": properties});
        copy_fields(given, &mut section, &KEPT);
        section
    };
    let mut spec = section("spec", &variant.spec);
    copy_fields(&given["properties"]["spec"], &mut spec, &["x-kubernetes-preserve-unknown-fields"]);
    let longest = given["properties"]["metadata"]["properties"]["name"]["maxLength"].as_u64();
    let name = json!({"type": "string", "maxLength": longest.unwrap_or(LONGEST_NAME).min(LONGEST_NAME)});
    let mut root = json!({
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object", "properties": {"name": name}},
            "spec": spec,
            "status": section("status", &variant.status),
        },
    });
    copy_fields(given, &mut root, &KEPT[..2]);
    root
}
