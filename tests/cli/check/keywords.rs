//! The cases of `keywords.yaml`, as a CRD and objects of it.

use serde_json::{Value, json};
use xpkg::yaml::Source;

pub fn documents(text: &str) -> Vec<Value> {
    let source = Source::new("test".into(), text.into());
    source.documents().unwrap().iter().map(|document| document.root().to_json()).collect()
}

/// The CRD, and each object with its expected outcome.
pub fn cases() -> (Value, Vec<(String, Value)>) {
    let table = documents(include_str!("keywords.yaml")).remove(0);
    let (mut properties, mut overlays) = (json!({}), table["top"].as_array().unwrap().clone());
    for (field, entry) in table["spec"].as_object().unwrap() {
        properties[field] = entry["schema"].clone();
        overlays
            .extend(entry["cases"].as_array().unwrap().iter().map(|case| json!([case[0], {"spec": {field: case[1]}}])));
    }
    let schema = json!({"type": "object", "properties": {
        "spec": {"type": "object", "properties": properties},
        "status": {"type": "object", "properties": {"ready": {"type": "boolean"}}},
    }});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "samples.example.org"},
        "spec": {
            "group": "example.org",
            "names": {"kind": "Sample", "plural": "samples"},
            "scope": "Cluster",
            "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    let case = |overlay: &Value| {
        let mut object = json!({"apiVersion": "example.org/v1", "kind": "Sample", "metadata": {"name": "a"}});
        object.as_object_mut().unwrap().extend(overlay[1].as_object().unwrap().clone());
        (overlay[0].as_str().unwrap().into(), object)
    };
    (crd, overlays.iter().map(case).collect())
}

/// Each object's outcome in a report on a file that has one object on each even line.
pub fn outcomes(report: &Value, count: usize) -> Vec<String> {
    let mut outcomes = vec![Vec::new(); count];
    let index = |entry: &Value| entry["line"].as_u64().unwrap() as usize / 2 - 1;
    for finding in report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error") {
        outcomes[index(finding)].push(finding["code"].as_str().unwrap());
    }
    for entry in report["notChecked"].as_array().unwrap() {
        if outcomes[index(entry)].is_empty() {
            outcomes[index(entry)].push("unchecked");
        }
    }
    outcomes.iter().map(|codes| if codes.is_empty() { "ok".into() } else { codes.join(" ") }).collect()
}

pub fn stream<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{object}\n")).collect()
}
