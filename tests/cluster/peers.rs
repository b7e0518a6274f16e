//! The exports, judged by the files of the projects that read them. Variables name those files.

use serde_json::{Value, json};

use crate::export::project;
use crate::harness::api::{DEPLOYMENTS, items, name, text};
use crate::harness::{Cluster, documents};
use crate::need;
use crate::packages::{crd_in, publish};
use crate::support::{Sandbox, parts};

/// Validates a k3d config with Python's `jsonschema`.
pub fn assert_fits_k3d_schema(sandbox: &Sandbox, config: &Value) {
    let schema =
        need!(parts::optional("XPKG_TEST_K3D_SCHEMA", "k3d's pkg/config/v1alpha5/schema.json to check against it"));
    let validate = |config: &Value| {
        sandbox.write("../k3d.json", config.to_string());
        let script = "import json, jsonschema, sys; jsonschema.validate(*(json.load(open(it)) for it in sys.argv[1:]))";
        sandbox.run("python3", &format!("-c '{script}' ../k3d.json {}", schema.display()))
    };
    validate(config).ok();
    let mut wrong = config.clone();
    wrong["files"][0]["nodeFilter"] = "server:0".into();
    validate(&wrong).exits(1).prints("'nodeFilter' was unexpected");
}

#[test]
fn crossplanes_chart_takes_the_values_and_then_guards_its_packages() {
    let chart = need!(parts::optional("XPKG_TEST_CROSSPLANE_CHART", "the directory of Crossplane's Helm chart"));
    let (helm, cluster) = (need!(parts::program("helm")), need!(Cluster::start()));
    let (first, _) = (publish(&cluster, "v1.0.0"), publish(&cluster, "v1.1.0"));
    let project = |tag: &str| {
        let root = |name| format!("{{package: '@{name}', version: {tag}}}");
        cluster.project(&format!("pin: tag\npackages: [{}, {}]", root("platform"), root("provider-storage")))
    };
    project("v1.0.0");
    cluster.xpkg("export --format helm-values -o chart").ok();
    let flags = format!("-n crossplane-system -f chart/values.yaml --set image.tag={}", cluster.version);
    let rendered =
        documents(&cluster.run(helm, &format!("template crossplane {} {flags}", chart.display())).ok().stdout);
    let deployments: Vec<_> = rendered.iter().filter(|object| object["kind"] == "Deployment").collect();
    let core = deployments.iter().find(|deployment| name(deployment) == "crossplane").unwrap();
    let arguments = items(&core["spec"]["template"]["spec"]["initContainers"][0]["args"]);
    for (flag, package) in
        [("--provider", "provider-family-cloud"), ("--provider", "provider-storage"), ("--configuration", "platform")]
    {
        let pair = [json!(flag), json!(format!("{}:v1.0.0", cluster.repo(package)))];
        assert!(arguments.windows(2).any(|found| found == pair), "{arguments:?}");
    }

    cluster.api.delete(&format!("{DEPLOYMENTS}/crossplane"));
    deployments.iter().for_each(|deployment| _ = cluster.api.apply(deployment));
    cluster.xpkg("install").ok();
    cluster.assert_runs("providers/acme-provider-storage", &first[1]);
    assert_eq!(cluster.xpkg("status --json").ok().json()["crossplane"], cluster.version);
    project("v1.1.0");
    cluster.xpkg("install").exits(1).reports("Helm chart lists");
}

#[test]
fn flux_waits_for_the_new_revision_and_accepts_the_kustomizations() {
    let cluster = need!(Cluster::bare());
    let sandbox = project("pin: tag\nresources: [provider-config.yaml]");
    sandbox.xpkg("export --format flux -o out").ok();
    let chain = documents(&sandbox.read("out/sync.yaml"));

    // The API server runs the CEL library that Flux does, so the health check becomes a rule of a type.
    let check = chain.iter().find_map(|link| link["spec"]["healthCheckExprs"][0]["current"].as_str()).unwrap();
    let rule = check.replace("status.", "self.status.").replace("spec.", "self.spec.");
    let (string, mut probe) = (json!({"type": "string", "maxLength": 100}), crd_in("example.org", "Probe", &["v1"]));
    let mapping = |properties: Value| json!({"type": "object", "properties": properties});
    let conditions =
        json!({"type": "array", "maxItems": 5, "items": mapping(json!({"type": string, "status": string}))});
    let status = mapping(json!({"currentIdentifier": string, "conditions": conditions}));
    let mut schema = mapping(json!({"spec": mapping(json!({"package": string})), "status": status}));
    schema["x-kubernetes-validations"] = json!([{"rule": rule}]);
    probe["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema;
    cluster.define(&[probe]);
    let judge = |identifier: &str, healthy: &str| {
        let conditions = json!([{"type": "Installed", "status": "True"}, {"type": "Healthy", "status": healthy}]);
        let status = json!({"currentIdentifier": identifier, "conditions": conditions});
        cluster.api.try_apply(&json!({"apiVersion": "example.org/v1", "kind": "Probe", "metadata": {"name": "p"}, "spec": {"package": "new"}, "status": status}))
    };
    judge("new", "True").unwrap();
    assert!(judge("old", "True").unwrap_err().contains("failed rule"));
    assert!(judge("new", "False").unwrap_err().contains("failed rule"));

    let crd = need!(parts::optional("XPKG_TEST_FLUX_CRD", "the file of Flux's Kustomization CRD to check against it"));
    cluster.define(&documents(&std::fs::read_to_string(crd).unwrap()));
    let namespace = text(&chain[0]["metadata"]["namespace"]);
    cluster.api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    for link in &chain {
        assert_eq!(cluster.api.apply(link)["spec"]["healthCheckExprs"], link["spec"]["healthCheckExprs"]);
    }
}
