//! No error quotes the values of a project's resources.

use serde_json::json;

use crate::harness::{Cluster, eventually};
use crate::need;
use crate::packages::{crd, object, publish};
use crate::support::Run;

const VALUE: &str = "correct-horse";

fn install(cluster: &Cluster, resource: impl ToString) -> Run {
    cluster.write("resource.yaml", resource.to_string());
    cluster.xpkg("install --json -v").never_says(VALUE)
}

fn project() -> Option<Cluster> {
    let cluster = Cluster::start()?;
    publish(&cluster, "v1.0.0");
    cluster.project("resources: [resource.yaml]\npackages: [{package: '@provider-family-cloud', version: v1.0.0}]");
    install(&cluster, "").ok();
    Some(cluster)
}

#[test]
fn a_rejected_resource_is_explained_without_its_value() {
    let cluster = need!(project());
    let mut strict = crd("Vault");
    strict["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["region"]["pattern"] =
        "^[a-z]+$".into();
    cluster.define(&[strict]);
    eventually("Vaults are served", || cluster.api.try_apply(&object("Vault", "probe")).is_ok());
    let mut vault = object("Vault", "keys");
    vault["spec"]["region"] = VALUE.into();
    install(&cluster, &vault).exits(1).reports(r#"spec.region: Invalid value: "***""#);
    vault["spec"]["region"] = json!([VALUE]);
    install(&cluster, &vault).exits(1).reports("expected string");
    vault["spec"]["region"] = 471_100.into();
    install(&cluster, &vault).exits(1).reports("expected string").never_says("471100");
}

#[test]
fn a_rejected_secret_is_explained_without_the_servers_message() {
    let cluster = need!(project());
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "login"},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": VALUE},
    });
    install(&cluster, secret)
        .exits(1)
        .reports("would not accept Secret `default/login`: Invalid at data[.dockerconfigjson]");
}

#[test]
fn a_malformed_resource_is_not_quoted() {
    let cluster = need!(project());
    let head = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n";
    for slip in ["VALUE: b", "'VALUE", "*VALUE", "!!binary VALUE!", "!VALUE!x y", "{VALUE", "\"VALUE\\q\"", "|VALUE"] {
        install(&cluster, format!("{head}  key: {}\n", slip.replace("VALUE", VALUE)))
            .exits(2)
            .reports("resource.yaml:");
    }
}
