//! Clusters that people and Crossplane's resolver got to first.

use serde_json::{Value, json};

use crate::harness::api::{BETA, CRDS, PKG, items, text};
use crate::harness::{Cluster, eventually, holds};
use crate::need;
use crate::packages::{GROUP, crd, family, publish, storage};
use crate::support::fixture::Package;

const STORAGE: &str = "providers/acme-provider-storage";
const FAMILY: &str = "providers/family";
const PLATFORM: &str = "configurations/acme-platform";

fn by_hand(cluster: &Cluster, kind: &str, name: &str, spec: Value) -> String {
    cluster
        .api
        .apply(&json!({"apiVersion": "pkg.crossplane.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}));
    format!("{}s/{name}", kind.to_lowercase())
}

fn healthy_by_hand(cluster: &Cluster, kind: &str, name: &str, spec: Value) {
    let path = by_hand(cluster, kind, name, spec);
    eventually(&format!("{path} is healthy"), || holds(&cluster.package(&path), "Healthy"));
}

fn entries(version: &str) -> [String; 3] {
    ["platform", "provider-family-cloud", "provider-storage"].map(|name| format!("{name}:{version}"))
}

#[test]
fn adopts_what_is_there_and_moves_between_pins() {
    let cluster = need!(Cluster::start());
    let first = publish(&cluster, "v1.0.0");
    let config = json!({"apiVersion": "pkg.crossplane.io/v1beta1", "kind": "DeploymentRuntimeConfig", "metadata": {"name": "tuned"}, "spec": {}});
    cluster.api.apply(&config);
    let at = |name: &str| format!("{}:v1.0.0", cluster.repo(name));
    healthy_by_hand(
        &cluster,
        "Provider",
        "family",
        json!({"package": at("provider-family-cloud"), "runtimeConfigRef": {"name": "tuned"}}),
    );
    healthy_by_hand(&cluster, "Configuration", "acme-platform", json!({"package": at("platform")}));
    eventually("the dependency is healthy", || holds(&cluster.package(STORAGE), "Healthy"));
    let (second, third) = (publish(&cluster, "v1.1.0"), publish(&cluster, "v1.2.0"));
    let assert_graph = |digests: &[String; 3]| {
        [FAMILY, STORAGE, PLATFORM].iter().zip(digests).for_each(|(path, digest)| cluster.assert_runs(path, digest));
        assert_eq!(cluster.names(), ["acme-platform", "acme-provider-storage", "family"]);
        assert_eq!(cluster.package(FAMILY)["spec"]["runtimeConfigRef"]["name"], "tuned");
    };

    // Newer versions exist, and importing takes none of them.
    cluster.xpkg("import").ok();
    let imported = cluster.read("xpkg.yaml");
    assert!(
        imported.contains("name: family") && imported.contains("name: tuned") && imported.contains("pin: tag"),
        "{imported}"
    );
    assert!(!imported.contains("provider-storage"), "{imported}");
    cluster.xpkg("import").exits(2).reports("--force");
    cluster.xpkg("install").ok();
    assert_graph(&first);
    assert_eq!(cluster.package(STORAGE)["spec"]["package"], at("provider-storage"));

    // The family has no default name, so the resolver would duplicate it during the upgrade.
    let project = |pin: &str, version: &str| {
        cluster.project(&format!("pin: {pin}\npackages: [{{package: '@platform', version: {version}}}, {{package: '@provider-storage', version: {version}}}]"))
    };
    project("tag", "v1.1.0");
    cluster.xpkg("install").ok().reports("Detaching");
    assert_graph(&second);
    assert_eq!(cluster.lock_entries(), entries("v1.1.0"));
    assert_eq!(cluster.api.list(&format!("{BETA}/imageconfigs")).len(), 3);
    let before = cluster.state();
    cluster.xpkg("install").ok().reports("nothing to change");
    assert_eq!(cluster.state(), before);

    let guest = Package::at("guest:v1.0.0").needs(&cluster.repo("provider-storage"), ">=v1.0.0, <v1.2.0");
    cluster.publish([("guest:v1.0.0", guest.needs(&cluster.repo("provider-family-cloud"), ">=v1.0.0"))]);
    healthy_by_hand(&cluster, "Configuration", "guest", json!({"package": at("guest")}));
    // The guest is not ours to detach, so for it the race remains.
    cluster.project("pin: tag\npackages: [{package: '@platform', version: v1.1.0}, {package: '@provider-family-cloud', version: v1.2.0}]");
    cluster.xpkg("install --dry-run").ok().reports("may install a duplicate for Configuration `guest`");
    project("tag", "v1.2.0");
    cluster.xpkg("install").exits(1).reports("Configuration `guest` requires").reports("which v1.2.0 is not");
    project("digest", "v1.2.0");
    cluster.xpkg("install").exits(1).reports("Configuration `guest` is outside the lock").reports("or use `pin: tag`");
    cluster.xpkg("uninstall").exits(1).reports("is needed by 1 dependant: Configuration `guest`");
    cluster.api.delete(&format!("{PKG}/configurations/guest"));
    eventually("the guest leaves the Lock", || cluster.lock_entries().len() == 3);

    cluster.xpkg("install").ok();
    assert_graph(&third);
    assert_eq!(cluster.lock_entries(), [""; 0]);
    assert!(cluster.api.list(&format!("{BETA}/imageconfigs")).is_empty());
    cluster.xpkg("status").ok();

    // Back to tags with the same digests, then to digests and back again by rolling back.
    project("tag", "v1.2.0");
    cluster.xpkg("install").ok();
    assert_eq!(cluster.lock_entries(), entries("v1.2.0"));
    cluster.xpkg("rollback").ok();
    assert_eq!(cluster.lock_entries(), [""; 0]);
    assert_graph(&third);
    cluster.xpkg("rollback 2").ok();
    assert_graph(&second);
    assert_eq!(cluster.lock_entries(), entries("v1.1.0"));

    // The resolver must find nothing to put back.
    cluster.xpkg("uninstall").ok();
    assert_eq!(cluster.lock_entries(), [""; 0]);
    assert_eq!(cluster.state(), [] as [Value; 0]);
}

#[test]
fn installs_single_packages_and_diagnoses_a_stuck_cluster() {
    let cluster = need!(Cluster::start());
    let (first, second) = (publish(&cluster, "v1.0.0"), publish(&cluster, "v1.1.0"));
    let (member, root) = (cluster.repo("provider-storage"), cluster.repo("provider-family-cloud"));
    let (storage_path, family_path) = ("providers/storage", "providers/acme-provider-family-cloud");

    cluster.xpkg(&format!("update provider {member}:v1.0.0")).exits(1).reports("no Provider is installed");
    cluster.xpkg(&format!("install function {member}:v1.0.0")).exits(1).reports("is a Provider");
    cluster.xpkg(&format!("install provider {member}:v1.0.0 storage -r 4 --wait 2m")).ok();
    cluster.assert_runs(storage_path, &first[1]);
    cluster.assert_runs(family_path, &first[0]);
    assert_eq!(cluster.lock_entries(), ["provider-family-cloud:v1.0.0", "provider-storage:v1.0.0"]);
    cluster.xpkg(&format!("install provider {root}:v1.0.0 storage")).exits(1).reports("that name is taken");

    // What is installed stays where it is, unless the new package needs more.
    cluster.xpkg(&format!("install configuration {}:v1.0.0 -w 2m", cluster.repo("platform"))).ok();
    cluster.assert_runs(storage_path, &first[1]);
    cluster.xpkg(&format!("update configuration {}:v1.1.0 -w 2m", cluster.repo("platform"))).ok();
    [family_path, storage_path, PLATFORM]
        .iter()
        .zip(&second)
        .for_each(|(path, digest)| cluster.assert_runs(path, digest));
    assert_eq!(cluster.package(storage_path)["spec"]["revisionHistoryLimit"], 4);
    assert_eq!(cluster.names(), ["acme-platform", "acme-provider-family-cloud", "storage"]);
    cluster.xpkg(&format!("update provider {root}:v1.0.0")).exits(1).reports("requires").reports(">=v1.1.0");
    cluster.xpkg("status").ok();
    cluster.xpkg("status --as nobody").exits(3).reports("403");

    let config = json!({"apiVersion": "pkg.crossplane.io/v1beta1", "kind": "DeploymentRuntimeConfig", "metadata": {"name": "tuned"}, "spec": {}});
    cluster.api.apply(&config);
    let [tags] = cluster.publish([("function-tags:v1.0.0", Package::at("function-tags:v1.0.0"))]);
    let function = format!("function {}:v1.0.0 tags", cluster.repo("function-tags"));
    cluster.xpkg(&format!("install {function} -m --runtime-config tuned --package-pull-secrets a,b")).ok();
    cluster.xpkg(&format!("update {function} --activate -w 2m")).ok();
    cluster.assert_runs("functions/tags", &tags);
    let spec = &cluster.package("functions/tags")["spec"];
    assert_eq!(
        json!([spec["revisionActivationPolicy"], spec["runtimeConfigRef"]["name"], spec["packagePullSecrets"]]),
        json!(["Manual", "tuned", [{"name": "a"}, {"name": "b"}]])
    );

    // Each fix is run as it is printed, and must be the whole cure.
    need!(crate::support::parts::program("kubectl"));
    let cure = |symptom: &str| {
        let find = || {
            items(&cluster.xpkg("status --json").json()["problems"])
                .iter()
                .find(|it| text(&it["message"]).contains(symptom))
                .cloned()
        };
        eventually(symptom, || find().is_some());
        let (before, fix) = (cluster.state(), find().unwrap()["fix"].clone());
        cluster.xpkg("status").exits(1).prints(text(&fix));
        assert_eq!(cluster.state(), before);
        match text(&fix).split_once("kubectl ") {
            Some((_, arguments)) => cluster.run("kubectl", arguments.split(';').next().unwrap()).ok(),
            None => cluster.xpkg(text(&fix).split_once("xpkg ").unwrap().1).ok(),
        };
        eventually(&format!("cured: {symptom}"), || cluster.xpkg("status").code == 0);
    };
    let providerconfigs = format!("{CRDS}/providerconfigs.{GROUP}");
    let uid = cluster.api.get(&providerconfigs)["metadata"]["uid"].clone();
    by_hand(&cluster, "Provider", "a-copy", json!({"package": format!("{root}:v1.1.0")}));
    cluster.xpkg(&format!("update provider {root}:v1.1.0")).exits(1).reports("more than once");
    cure("Provider `acme-provider-family-cloud` (controls 1 type), Provider `a-copy` (controls 0 types)");

    let ghost = json!([{"op": "add", "path": "/packages/0", "value": {"name": "ghost-0123", "type": "Provider", "source": member, "version": "v0.1.0", "dependencies": []}}]);
    cluster.api.send(reqwest::Method::PATCH, &format!("{BETA}/locks/lock"), "json-patch+json", Some(&ghost)).unwrap();
    cure("duplicate entry");

    cluster.publish([("provider-fork:v1.0.0", Package::at("provider-fork:v1.0.0").holding(crd("Bucket")))]);
    by_hand(&cluster, "Provider", "fork", json!({"package": format!("{}:v1.0.0", cluster.repo("provider-fork"))}));
    cure("Provider `fork` wants it too");

    let queue = storage(&cluster, "v1.1.0").with("/metadata/name", "provider-queue");
    cluster.publish([("provider-queue:v1.1.0", queue), ("provider-family-cloud:v1.1.0", family("v1.1.0"))]);
    let stray = format!("{}/elsewhere/provider-queue:v1.1.0", cluster.registry.host);
    cluster.xpkg(&format!("copy {}:v1.1.0 {stray}", cluster.repo("provider-queue"))).ok();
    healthy_by_hand(&cluster, "Provider", "queue", json!({"package": stray}));
    cure("is split between");
    assert_eq!(cluster.api.get(&providerconfigs)["metadata"]["uid"], uid);
}
