//! A small provider family and a platform on top of it.

use serde_json::{Value, json};

use crate::harness::Cluster;
use crate::harness::api::{BETA, text};
use crate::support::fixture::Package;

pub const GROUP: &str = "cloud.example.org";
pub const TYPES: &str = "/apis/cloud.example.org/v1";

/// A cluster-scoped type. The last version is the one that is stored.
pub fn crd_in(group: &str, kind: &str, versions: &[&str]) -> Value {
    let spec = json!({"type": "object", "properties": {"region": {"type": "string"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let version =
        |name: &&str| json!({"name": name, "served": true, "storage": Some(name) == versions.last(), "schema": schema});
    let (plural, versions) = (format!("{}s", kind.to_lowercase()), versions.iter().map(version).collect::<Vec<_>>());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": versions},
    })
}

pub fn crd(kind: &str) -> Value {
    crd_in(GROUP, kind, &["v1"])
}

pub fn object(kind: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": name}, "spec": {"region": "north"}})
}

/// A runtime config named `tuned`, with a token in its environment.
pub fn runtime_config(token: &str) -> Value {
    let container = json!({"name": "package-runtime", "env": [{"name": "API_TOKEN", "value": token}]});
    let deployment = json!({"spec": {"selector": {}, "template": {"spec": {"containers": [container]}}}});
    json!({
        "apiVersion": "pkg.crossplane.io/v1beta1",
        "kind": "DeploymentRuntimeConfig",
        "metadata": {"name": "tuned"},
        "spec": {"deploymentTemplate": deployment},
    })
}

/// The token that the cluster's runtime config `tuned` has now.
pub fn live_token(cluster: &Cluster) -> String {
    let config = cluster.api.get(&format!("{BETA}/deploymentruntimeconfigs/tuned"));
    text(&config["spec"]["deploymentTemplate"]["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]).into()
}

pub fn xrd(description: &str) -> Value {
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer", "description": description}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({
        "apiVersion": "apiextensions.crossplane.io/v1",
        "kind": "CompositeResourceDefinition",
        "metadata": {"name": "xapps.platform.example.org"},
        "spec": {
            "group": "platform.example.org",
            "names": {"kind": "XApp", "plural": "xapps"},
            "versions": [{"name": "v1", "served": true, "referenceable": true, "schema": schema}],
        },
    })
}

fn in_family(name: &str, tag: &str) -> Package {
    Package::at(&format!("{name}:{tag}"))
        .with("/metadata/labels/pkg.crossplane.io~1provider-family", "provider-family-cloud")
}

pub fn family(tag: &str) -> Package {
    in_family("provider-family-cloud", tag).holding(crd("ProviderConfig"))
}

/// A member with no types yet, which needs the family at its own version or later.
pub fn storage(cluster: &Cluster, tag: &str) -> Package {
    in_family("provider-storage", tag).needs(&cluster.repo("provider-family-cloud"), &format!(">={tag}"))
}

pub fn platform(cluster: &Cluster, tag: &str) -> Package {
    Package::at(&format!("platform:{tag}"))
        .needs(&cluster.repo("provider-storage"), &format!(">={tag}"))
        .holding(xrd(tag))
}

/// Publishes the family, the member and the platform at one version, and gives their digests.
pub fn publish(cluster: &Cluster, tag: &str) -> [String; 3] {
    cluster.publish([
        (&format!("provider-family-cloud:{tag}"), family(tag)),
        (&format!("provider-storage:{tag}"), storage(cluster, tag).holding(crd("Bucket"))),
        (&format!("platform:{tag}"), platform(cluster, tag)),
    ])
}
