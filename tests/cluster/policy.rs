//! The trust policy that a release records, which guards its packages where the project's files are not.

use serde_json::json;

use crate::harness::Cluster;
use crate::need;
use crate::packages::runtime_config;
use crate::support::Run;
use crate::support::fixture::Package;

/// The project `shop` runs v1.0.0, which is signed. So is v1.2.0, but not its dependency, and v1.1.0 is not.
fn shop(trust: &str) -> Option<Cluster> {
    let cluster = Cluster::start()?;
    let disk = |tag: &str| Package::at(&format!("provider-disk:{tag}"));
    cluster.publish([
        ("provider-disk:v1.0.0", disk("v1.0.0")),
        ("provider-disk:v1.1.0", disk("v1.1.0")),
        ("provider-disk:v1.2.0", disk("v1.2.0").needs(&cluster.repo("function-tags"), "v1.0.0")),
        ("provider-disk:v1.3.0", disk("v1.3.0")),
        ("provider-other:v1.0.0", Package::at("provider-other:v1.0.0")),
        ("function-tags:v1.0.0", Package::at("function-tags:v1.0.0")),
    ]);
    cluster.xpkg("keygen").ok();
    for tag in ["v1.0.0", "v1.2.0", "v1.3.0"] {
        cluster.xpkg(&format!("sign {}:{tag} --key cosign.key", cluster.repo("provider-disk"))).ok();
    }
    let version = if trust.is_empty() { "v1.1.0" } else { "v1.0.0" };
    install(&cluster, version, trust);
    Some(cluster)
}

const TRUST: &str = "trust: [{prefix: '@', key: cosign.pub}]";

fn install(cluster: &Cluster, version: &str, trust: &str) -> Run {
    cluster.project(&format!("name: shop\npackages: [{{package: '@provider-disk', version: {version}}}]\n{trust}"));
    cluster.xpkg("install").ok()
}

#[test]
fn a_recorded_policy_guards_the_projects_packages_and_no_others() {
    let cluster = need!(shop(TRUST));
    std::fs::remove_file(cluster.path("cosign.pub")).unwrap();
    let before = cluster.state();
    for (arguments, untrusted) in [
        ("update provider @provider-disk:v1.1.0", "provider-disk:v1.1.0"),
        ("install provider @provider-disk:v1.1.0", "provider-disk:v1.1.0"),
        ("update provider @provider-disk:v1.2.0", "function-tags:v1.0.0"),
        ("update provider @provider-other:v1.0.0 acme-provider-disk", "provider-other:v1.0.0"),
    ] {
        let run = cluster.xpkg_elsewhere(arguments).exits(1).reports("the project `shop` recorded in the cluster");
        run.reports(&format!("{untrusted}@")).reports("is not trusted: it has no signature");
        assert_eq!(cluster.state(), before, "{arguments}");
    }
    cluster.xpkg_elsewhere("update provider @provider-disk:v1.3.0 --wait 1m").ok().reports("Trusted 1 package");
    cluster.xpkg_elsewhere("install provider @provider-other:v1.0.0").ok().never_says("recorded");
}

#[test]
fn a_rollback_obeys_the_newest_policy_and_keeps_it() {
    let cluster = need!(shop(""));
    install(&cluster, "v1.0.0", "");
    install(&cluster, "v1.3.0", TRUST);
    cluster.xpkg_elsewhere("rollback 1 --project shop").exits(1).reports("it has no signature");
    // Release 2 recorded no policy, and going back to it must not lift today's.
    cluster.xpkg_elsewhere("rollback 2 --project shop").ok().reports("Trusted 1 package");
    cluster.xpkg_elsewhere("update provider @provider-disk:v1.1.0").exits(1).reports("it has no signature");
    // Only the project's own files can.
    install(&cluster, "v1.0.0", "").reports("this lifts the trust policy");
    cluster.xpkg_elsewhere("update provider @provider-disk:v1.1.0 --dry-run").ok();
}

#[test]
fn neither_another_namespace_nor_files_of_the_same_name_get_past_the_policy() {
    let cluster = need!(shop(TRUST));
    let before = cluster.state();
    let update = format!("update provider {}:v1.1.0", cluster.repo("provider-disk"));
    cluster.xpkg_elsewhere(&format!("{update} -n default")).exits(1).reports("`default` has no release of it");
    cluster.project("name: shop\npackages: []");
    cluster.xpkg(&update).exits(1).reports("it has no signature");
    assert_eq!(cluster.state(), before);
    cluster.xpkg("import --force").ok().reports("its `trust` and `resources` were not imported");
}

#[test]
fn a_package_that_two_projects_lock_must_pass_the_policies_of_both() {
    let cluster = need!(shop(""));
    install(&cluster, "v1.0.0", "");
    cluster.project(&format!("name: audit\npackages: [{{package: '@provider-disk', version: '>=v1.0.0'}}]\n{TRUST}"));
    cluster.xpkg("install").ok();
    cluster.project("name: shop\npackages: [{package: '@provider-disk', version: v1.1.0}]");
    cluster.xpkg("install").exits(1).reports("the project `audit` recorded").reports("it has no signature");
}

#[test]
fn undoing_a_change_that_lifted_the_policy_brings_it_back() {
    let cluster = need!(shop(TRUST));
    // Only a dry run passes this: the first of the two takes the port.
    let service = |name| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "default"}, "spec": {"ports": [{"port": 80, "nodePort": 30080}], "type": "NodePort"}});
    cluster.write("services.yaml", format!("{}\n---\n{}", service("first"), service("second")));
    cluster.project("name: shop\nresources: [services.yaml]\npackages: [{package: '@provider-disk', version: v1.0.0}]");
    cluster.xpkg("install --atomic").reports("this lifts the trust policy").reports("rolled back");
    cluster.xpkg_elsewhere("update provider @provider-disk:v1.1.0").exits(1).reports("it has no signature");
}

#[test]
fn the_image_in_a_live_runtime_config_must_pass_the_policy() {
    let cluster = need!(shop(TRUST));
    let mut config = runtime_config("none");
    config["metadata"]["name"] = "default".into();
    config["spec"]["deploymentTemplate"]["spec"]["template"]["spec"]["containers"][0]["image"] =
        format!("{}:v1.0.0", cluster.repo("provider-other")).into();
    cluster.api.apply(&config);
    for run in [cluster.xpkg("install"), cluster.xpkg_elsewhere("update provider @provider-disk:v1.3.0")] {
        run.exits(1).reports("the DeploymentRuntimeConfig `default` runs").never_says("Trusted");
    }
}
