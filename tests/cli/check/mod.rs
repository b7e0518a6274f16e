mod corpus;
mod diff;
mod get_crds;
mod graph;
pub mod keywords;
mod lint;
mod secrets;
mod trust;

use serde_json::{Value, json};

use crate::support::Run;

/// A namespaced CRD with one version. `spec` is the schema of its spec, in YAML.
pub fn crd(kind: &str, api_version: &str, spec: &str) -> Value {
    let ((group, version), plural) = (api_version.split_once('/').unwrap(), format!("{}s", kind.to_lowercase()));
    let schema = json!({"type": "object", "properties": {"spec": keywords::documents(spec)[0]}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

/// Each finding of a `--json` run as `file:line severity code`.
fn found(run: &Run) -> Vec<String> {
    let describe = |finding: &Value| {
        let [file, severity, code] = ["file", "severity", "code"].map(|key| finding[key].as_str().unwrap());
        format!("{file}:{} {severity} {code}", finding["line"])
    };
    run.json()["findings"].as_array().unwrap().iter().map(describe).collect()
}

/// Asserts the findings of a `--json` run, and the exit code that follows from them.
#[track_caller]
fn assert_finds(run: Run, expected: &[impl AsRef<str>]) -> Run {
    let expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
    assert_eq!(found(&run), expected, "{}\n{}", run.command, run.stdout);
    run.exits(expected.iter().any(|finding| finding.contains(" error ")).into())
}

/// The findings that a file announces with comments such as `#! error unknown-field`.
fn announced(file: &str, text: &str) -> Vec<String> {
    let comments = text.lines().enumerate().filter_map(|(index, line)| Some((index + 1, line.split_once("#! ")?.1)));
    comments.map(|(line, finding)| format!("{file}:{line} {finding}")).collect()
}
