use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{crd, keywords};
use crate::need;
use crate::support::{Sandbox, parts, repository};
use crate::world::Graph;

fn platform() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.copy_in(&repository("testdata/packages/platform"), ".");
    sandbox.set("XPKG_MIRROR", format!("oci:{}", repository("registry-fixtures/platform").display()));
    sandbox
}

#[test]
fn dependencies_are_followed_and_xrds_converted() {
    let sandbox = platform();
    let written = sandbox.xpkg("get-crds crossplane.yaml,apis -o out").ok().reports("5 CRDs");
    written.prints("out/acme.example.com/v1/providerconfig.yaml\n");
    let converted = &keywords::documents(&sandbox.read("out/platform.example.com/v1/environment.yaml"))[0];
    assert_eq!(converted["kind"], "CustomResourceDefinition");
    assert_eq!(converted["spec"]["names"]["categories"], json!(["composite"]));
    assert_eq!(sandbox.xpkg("get-crds apis --flat").ok().line(), "environments.platform.example.com.yaml");
}

#[test]
fn json_schemas_refuse_unknown_fields_but_not_metadata() {
    let sandbox = platform();
    let path = sandbox.xpkg("get-crds apis --flat --json-schema").ok().line();
    assert_eq!(path, "platform.example.com_v1_environment.json");
    let schema = &keywords::documents(&sandbox.read(&path))[0];
    assert_eq!(schema["$id"], "platform.example.com/v1/environment.json");
    assert_eq!(schema["properties"]["spec"]["additionalProperties"], false);
    assert_eq!(schema["properties"]["metadata"]["properties"]["labels"]["additionalProperties"]["type"], "string");
}

#[test]
fn package_objects_and_crossplanes_image_are_read() {
    let mut graph = Graph::new(&[]);
    graph.publish("provider-a:latest", |package| package.holding(crd("A", "example.org/v1", "{}")));
    graph.publish("provider-b:v1.0.0", |package| package.holding(crd("B", "example.org/v1", "{}")));
    let own = crd("Lock", "pkg.crossplane.io/v1", "{}").to_string();
    let layer = graph.layout.layer(&[("crds/locks.yaml", own.as_bytes()), ("etc/other.yaml", b": :")]);
    let image = graph.layout.image("amd64", &[layer]);
    graph.layout.name("r.test/org/crossplane:stable", &image);
    graph.layout.save();
    let objects = ["provider-a", "provider-b:v1.0.0"].map(|name| {
        json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "Provider", "spec": {"package": format!("r.test/org/{name}")}})
    });
    graph.sandbox.write("providers.yaml", keywords::stream(&objects));
    let flags = "--flat --json --no-cache --clean-cache --update-cache --crossplane-image r.test/org/crossplane:stable";
    let written = graph.sandbox.xpkg(&format!("get-crds providers.yaml {flags}")).ok().json();
    assert_eq!(written, json!(["as.example.org.yaml", "bs.example.org.yaml", "locks.pkg.crossplane.io.yaml"]));
}

#[test]
fn a_type_cannot_choose_where_it_is_written() {
    let (sandbox, mut escaping) = (Sandbox::new(), crd("A", "example.org/v1", "{}"));
    escaping["spec"]["group"] = "../escaped".into();
    sandbox.write("crd.yaml", escaping.to_string());
    sandbox.xpkg("get-crds crd.yaml -o out").exits(2).reports("no safe file name");
    assert!(!sandbox.path("escaped").exists());
}

/// The path of every field that a schema lists.
fn field_paths(schema: &Value, path: &str, paths: &mut BTreeSet<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        paths.insert(format!("{path}.{name}"));
        field_paths(field, &format!("{path}.{name}"), paths);
    }
    if schema["items"].is_object() {
        field_paths(&schema["items"], &format!("{path}[]"), paths);
    }
}

/// The fields under `spec` in a JSON Schema, or in each version of a CRD.
fn spec_fields(text: &str) -> BTreeSet<String> {
    let file = keywords::documents(text).remove(0);
    let mut paths = BTreeSet::new();
    field_paths(&file["properties"]["spec"], "spec", &mut paths);
    for version in file["spec"]["versions"].as_array().into_iter().flatten() {
        let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        field_paths(spec, &format!("{} spec", version["name"]), &mut paths);
    }
    paths
}

#[test]
fn upstream_writes_the_same_files() {
    let (crossplane, corpus, sandbox) = (need!(parts::crossplane_cli()), need!(parts::corpus()), Sandbox::new());
    // These name no package, so upstream has nothing to fetch.
    let sources = ["provider-helm/package/crds", "platform-ref-gcp-v0.9.0/apis"]
        .map(|path| corpus.join("packages").join(path).display().to_string())
        .join(",");
    for (index, flags) in ["", "--flat", "--json-schema", "--json-schema --flat"].into_iter().enumerate() {
        sandbox.run(&crossplane, &format!("xpkg get-crds {sources} {flags} -o theirs{index}")).ok();
        sandbox.xpkg(&format!("get-crds {sources} {flags} -o ours{index}")).ok();
        let [theirs, ours] = ["theirs", "ours"].map(|side| {
            let listing = sandbox.run("find", &format!("{side}{index} -type f")).ok().stdout;
            let files = listing.lines().map(|path| (path[side.len()..].to_owned(), spec_fields(&sandbox.read(path))));
            files.collect::<BTreeMap<_, _>>()
        });
        assert!(ours.values().filter(|fields| !fields.is_empty()).count() >= 6);
        assert!(ours.len() >= 9);
        assert_eq!(ours, theirs);
    }
}
