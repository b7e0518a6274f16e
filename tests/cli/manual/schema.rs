//! `docs/xpkg.schema.json` agrees with the binary.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::need;
use crate::support::manual::blocks;
use crate::support::parts::program;
use crate::support::{Run, Sandbox, repository};

const SCHEMA: &str = "docs/xpkg.schema.json";

/// Whole files, with `packages: []` taken as read unless they have that key.
const ACCEPTED: &[&str] = &[
    "packages:",
    "{name: a.b-c, crossplane: v1.16.0-up.1, pin: tag, resources: [a.yaml], trustedRoot: root.json}",
    "{name: null, crossplane: 2.3.4, pin: null, resources: null, mirrors: null}",
    "{crossplane: v1.20.0, packages: [{package: org/name, version: v1}]}",
    "packages: [{package: 'localhost:5000/a_b/c', version: '>=1.0.0, <2', kind: Provider, name: c}]",
    "packages: [{package: r.test/a, version: v1, runtimeConfigRef: {name: a, kind: K, apiVersion: v1}}]",
    "packages: [{package: r.test/a, version: v1, revisionActivationPolicy: Manual, revisionHistoryLimit: 0}]",
    "packages: [{package: r.test/a, version: v1, packagePullPolicy: Never, packagePullSecrets: [{name: a}]}]",
    "packages: [{package: r.test/a, version: v1, ignoreCrossplaneConstraints: true, commonLabels: {a: b}}]",
    "mirrors: [{to: m.test}, {from: r.test/org/, to: 'oci:a.tar', pullSecret: login}]",
    "trust: [{prefix: r.test, key: 'env://KEY', unsigned: false, attestations: [spdx]}]",
    "trust: [{prefix: r.test, issuer: a, subjectRegExp: ^b}, {prefix: r.test/a, issuerRegExp: ^a, subject: b}]",
    "trust: [{prefix: '[::1]:5000', unsigned: true, key: null}]",
];

const REFUSED: &[&str] = &[
    "trust:",
    "trust: []",
    "trust: [{prefix: r.test, issuer: i, subjectRegExp: me@example.com}]",
    "name: a # no packages",
    "mirror: []",
    "name: Capital",
    "name: a-",
    "pin: both",
    "crossplane: 2.3",
    "crossplane: latest",
    "resources: a.yaml",
    "packages: {package: r.test/a, version: v1}",
    "packages: [r.test/a]",
    "packages: [{package: r.test/a}]",
    "packages: [{package: r.test/a, version: 1.10}]",
    "packages: [{package: 'r.test/a:v1.0.0', version: v1}]",
    "packages: [{package: 'https://r.test/a', version: v1}]",
    "packages: [{package: r.test/Capital, version: v1}]",
    "packages: [{package: r.test/a, version: v1, kind: provider}]",
    "packages: [{package: r.test/a, version: v1, runtimeConfigRef: irsa}]",
    "packages: [{package: r.test/a, version: v1, revisionHistoryLimit: -1}]",
    "packages: [{package: r.test/a, version: v1, packagePullPolicy: Sometimes}]",
    "packages: [{package: r.test/a, version: v1, packagePullSecrets: [login]}]",
    "packages: [{package: r.test/a, version: v1, commonLabels: {a: 1}}]",
    "mirrors: [{from: r.test}]",
    "mirrors: [{to: 'https://m.test'}]",
    "mirrors: [{to: platform.tar}]",
    "mirrors: [{to: 'oci:'}]",
    "mirrors: [{from: org, to: m.test}]",
    "trust: [{prefix: r.test}]",
    "trust: [{key: a.pub}]",
    "trust: [{prefix: r.test, key: a.pub, unsigned: true}]",
    "trust: [{prefix: r.test, key: a.pub, issuer: a, subject: b}]",
    "trust: [{prefix: r.test, issuer: a}]",
    "trust: [{prefix: r.test, issuer: a, issuerRegExp: ^a, subject: b}]",
    "trust: [{prefix: r.test, unsigned: true, attestations: [spdx]}]",
];

fn whole(text: &str) -> String {
    match text.strip_prefix('{') {
        _ if text.contains("packages") => text.into(),
        Some(rest) => format!("{{packages: [], {rest}"),
        None => format!("packages: []\n{text}"),
    }
}

/// With no lock, a file that is understood gives exit 1, and any other exit 2.
fn read(sandbox: &Sandbox, file: &str, text: &str) -> Run {
    sandbox.write(file, text);
    sandbox.xpkg(&format!("lock --check -f {file}"))
}

#[test]
fn it_accepts_and_refuses_the_same_files() {
    let (sandbox, validator) = (Sandbox::new(), need!(program("check-jsonschema")));
    let shown = ["docs/files.md", "docs/guides/mirror-to-an-air-gap.md"].into_iter().flat_map(blocks);
    let shown = shown.filter(|block| block.file.as_deref() == Some("xpkg.yaml")).map(|block| block.text);
    let accepted = ACCEPTED.iter().map(|text| whole(text)).chain(shown).map(|text| (text, true));
    let cases: Vec<_> = accepted.chain(REFUSED.iter().map(|text| (whole(text), false))).collect();
    let files: Vec<_> = (0..cases.len()).map(|index| format!("{index}.yaml")).collect();
    for (file, (text, is_valid)) in files.iter().zip(&cases) {
        assert_eq!(read(&sandbox, file, text).code, if *is_valid { 1 } else { 2 }, "{text}");
    }
    let arguments = format!("-o json --schemafile '{}' {}", repository(SCHEMA).display(), files.join(" "));
    let report = sandbox.run(validator, &arguments).exits(1).json();
    assert_eq!(report["parse_errors"], Value::Array(Vec::new()));
    for (file, (text, is_valid)) in files.iter().zip(&cases) {
        let error = report["errors"].as_array().unwrap().iter().find(|error| error["filename"] == **file);
        assert_eq!(error.is_none(), *is_valid, "{text}\n{error:?}");
    }
}

#[test]
fn it_has_the_keys_that_the_binary_expects() {
    let schema: Value = serde_json::from_slice(&std::fs::read(repository(SCHEMA)).unwrap()).unwrap();
    for (pointer, text) in [
        ("", "stray: 1"),
        ("/definitions/package", "packages: [{stray: 1}]"),
        ("/definitions/objectRef", "packages: [{runtimeConfigRef: {stray: 1}}]"),
        ("/definitions/mirror", "mirrors: [{stray: 1}]"),
        ("/definitions/trustRule", "trust: [{stray: 1}]"),
    ] {
        let message = read(&Sandbox::new(), "xpkg.yaml", &whole(text)).exits(2).reports("expected").stderr;
        let expected = message.split_once("expected").unwrap().1.lines().next().unwrap().split('`').skip(1).step_by(2);
        let properties = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap();
        assert_eq!(BTreeSet::from_iter(properties.keys().map(String::as_str)), BTreeSet::from_iter(expected), "{text}");
    }
}
