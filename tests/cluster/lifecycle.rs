//! A project's life in a cluster, from the first install to the last removal.

use std::process::Stdio;

use serde_json::json;

use crate::harness::api::{BETA, CRDS, DEPLOYMENTS, LEASE, PKG, text};
use crate::harness::{Cluster, eventually};
use crate::need;
use crate::packages::{GROUP, TYPES, crd, crd_in, family, object, publish, storage};
use crate::support::fixture::Package;

const STORAGE: &str = "providers/acme-provider-storage";
const FAMILY: &str = "providers/acme-provider-family-cloud";

#[test]
fn installs_upgrades_rolls_back_and_uninstalls() {
    let cluster = need!(Cluster::start());
    let [family, first, platform] = publish(&cluster, "v1.0.0");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "team"}, "stringData": {"key": "hunter2"}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}});
    cluster
        .write("resources.yaml", format!("{}\n---\n{secret}\n---\n{namespace}", object("ProviderConfig", "default")));
    let project = |more: &str| {
        cluster.project(&format!(
            "name: shop\nresources: [resources.yaml]\npackages:\n- {{package: '@platform', version: v1.0.0}}\n{more}"
        ))
    };
    project("");

    let plan = cluster.xpkg("install --dry-run").ok().prints("Provider `acme-provider-storage`").prints("Bucket");
    plan.prints("was added").never_says("hunter2");
    assert_eq!(cluster.state(), [] as [serde_json::Value; 0]);
    cluster.xpkg("status").exits(1).prints("create");

    cluster.xpkg("install").ok().prints(&format!("acme-provider-storage-{}", &first[7..19]));
    cluster.assert_runs(STORAGE, &first);
    cluster.assert_runs(FAMILY, &family);
    cluster.assert_runs("configurations/acme-platform", &platform);
    assert_eq!(
        cluster.package(STORAGE)["spec"]["package"],
        format!("{}:v1.0.0@{first}", cluster.repo("provider-storage"))
    );
    assert_eq!(cluster.lock_entries(), [""; 0]);
    assert_eq!(cluster.api.get(&format!("{TYPES}/providerconfigs/default"))["spec"]["region"], "north");

    // With nothing to do, nothing is written and no registry is asked, even with an empty cache.
    let before = cluster.state();
    cluster.xpkg("install -v --cache-dir ../empty").ok().reports("nothing to change").never_says("request:");
    assert_eq!(cluster.state(), before);
    cluster.xpkg("status").ok().prints("deployed");

    // Drift is shown and corrected, and what somebody else set is not drift.
    cluster.api.merge(&format!("{TYPES}/providerconfigs/default"), &json!({"spec": {"region": "south"}}));
    cluster.api.merge(&format!("{PKG}/{STORAGE}"), &json!({"spec": {"revisionHistoryLimit": 7}}));
    cluster.xpkg("status").exits(1).prints("spec.region").never_says("revisionHistoryLimit");
    cluster.xpkg("install").ok();
    assert_eq!(cluster.api.get(&format!("{TYPES}/providerconfigs/default"))["spec"]["region"], "north");

    let [second, _] = cluster.publish([
        (
            "provider-storage:v1.1.0",
            storage(&cluster, "v1.0.0")
                .needs(&cluster.repo("function-tags"), "v1.0.0")
                .holding(crd("Bucket"))
                .holding(crd("Disk")),
        ),
        ("function-tags:v1.0.0", Package::at("function-tags:v1.0.0")),
    ]);
    project("- {package: '@provider-storage', version: v1.1.0}");

    // The old revision's health must not pass for the new one's, and --atomic puts the old one back.
    cluster.crash(Some(&second));
    cluster.xpkg("install --timeout 1s").exits(3).reports("timed out after 1s");
    eventually("the new revision crashes", || cluster.xpkg("status").stdout.contains("keeps crashing"));
    cluster
        .xpkg("install --atomic --timeout 1s")
        .exits(3)
        .reports("the container keeps crashing")
        .reports("was rolled back");
    cluster.assert_runs(STORAGE, &first);
    assert!(!cluster.names().contains(&"acme-function-tags".into()));

    // A second install is kept out while the first lives, and finishes its work once it is dead.
    let mut running = cluster.xpkg_command("install").stderr(Stdio::null()).spawn().unwrap();
    eventually("the upgrade begins", || text(&cluster.package(STORAGE)["spec"]["package"]).ends_with(&second));
    cluster.xpkg("install").exits(1).reports("another change is under way");
    running.kill().unwrap();
    running.wait().unwrap();
    cluster.crash(None);
    cluster.xpkg("status").prints("pending");
    cluster.xpkg("install").ok();
    cluster.assert_runs(STORAGE, &second);
    assert!(cluster.api.get(LEASE).is_null());
    assert_eq!(cluster.package(STORAGE)["spec"]["revisionHistoryLimit"], 7);

    // Going back would leave a Disk with no controller.
    eventually("Disks are served", || cluster.api.try_apply(&object("Disk", "data")).is_ok());
    cluster.xpkg("rollback").exits(1).reports("drops `disks.cloud.example.org`, leaving 1 object");
    cluster.api.delete(&format!("{TYPES}/disks/data"));
    cluster.xpkg("rollback --project shop").ok();
    cluster.assert_runs(STORAGE, &first);
    assert_eq!(cluster.names(), ["acme-platform", "acme-provider-family-cloud", "acme-provider-storage"]);
    assert!(!cluster.api.get("/api/v1/namespaces/team/secrets/login").is_null());

    // A package and a resource that leave the project stay until they are pruned.
    cluster.write("resources.yaml", object("ProviderConfig", "default").to_string());
    cluster.project(
        "name: shop\nresources: [resources.yaml]\npackages: [{package: '@provider-storage', version: v1.0.0}]",
    );
    cluster.xpkg("install").ok().reports("Configuration `acme-platform` is no longer asked for");
    let app = json!({"apiVersion": "platform.example.org/v1", "kind": "XApp", "metadata": {"name": "web"}, "spec": {}});
    eventually("XApps are served", || cluster.api.try_apply(&app).is_ok());
    cluster.xpkg("install --prune").exits(1).reports("would delete 1 object of `xapps.platform.example.org`");
    cluster.api.delete("/apis/platform.example.org/v1/xapps/web");
    eventually("the XApp goes", || cluster.api.get("/apis/platform.example.org/v1/xapps/web").is_null());
    cluster.xpkg("install --prune").ok();
    assert_eq!(cluster.names(), ["acme-provider-family-cloud", "acme-provider-storage"]);
    assert!(cluster.api.get("/api/v1/namespaces/team/secrets/login").is_null());
    assert_eq!(cluster.api.get("/api/v1/namespaces/team")["status"]["phase"], "Active");

    cluster.api.apply(&object("Bucket", "photos"));
    cluster.api.apply(&object("Bucket", "logs"));
    cluster
        .xpkg("uninstall")
        .exits(1)
        .reports("2 objects of `buckets.cloud.example.org`")
        .never_says("providerconfigs");
    assert!(!cluster.api.get(&format!("{TYPES}/providerconfigs/default")).is_null());
    cluster.api.delete(&format!("{TYPES}/buckets/photos"));
    cluster.api.delete(&format!("{TYPES}/buckets/logs"));
    cluster.xpkg("uninstall --project another").ok().reports("nothing to change");
    let log = cluster.xpkg("uninstall").ok().stderr;
    let removed = ["ProviderConfig `default`", "`acme-provider-storage`", "`acme-provider-family-cloud`"]
        .map(|it| log.find(it).unwrap());
    assert!(removed.is_sorted(), "{log}");
    assert_eq!(cluster.state(), [] as [serde_json::Value; 0]);
    eventually("deletion cascades", || cluster.api.get(&format!("{CRDS}/buckets.{GROUP}")).is_null());
}

#[test]
fn a_failed_check_changes_nothing() {
    let cluster = need!(Cluster::start());
    let [_, first, _] = publish(&cluster, "v1.0.0");
    let member = |tag: &str| storage(&cluster, "v1.0.0").with("/metadata/annotations/version", tag);
    let mut invalid = crd("Tape");
    invalid["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["type"] = "string".into();
    let [.., manual, runtime] = cluster.publish([
        (
            "provider-storage:v1.1.0",
            member("v1.1.0").needs(&cluster.repo("function-tags"), "v1.0.0").holding(crd("Bucket")),
        ),
        ("provider-storage:v1.2.0", member("v1.2.0").holding(crd_in(GROUP, "Bucket", &["v1", "v2"]))),
        ("provider-storage:v1.3.0", member("v1.3.0").holding(crd_in(GROUP, "Bucket", &["v1", "v2"])).holding(invalid)),
        (
            "provider-storage:v9.0.0",
            member("v9.0.0").holding(crd("Bucket")).with("/spec/crossplane/version", ">=v9.0.0"),
        ),
        ("function-tags:v1.0.0", Package::at("function-tags:v1.0.0")),
        ("provider-fork:v1.0.0", Package::at("provider-fork:v1.0.0").holding(crd("Bucket"))),
        ("provider-manual:v1.0.0", Package::at("provider-manual:v1.0.0")),
        ("controller:v1.0.0", Package::at("controller:v1.0.0")),
    ]);
    let project = |version: &str, more: &str| {
        cluster.project(&format!("packages:\n- {{package: '@provider-storage', version: {version}}}\n{more}"))
    };
    project("v1.0.0", "");
    cluster.xpkg("install").ok();
    let before = cluster.state();
    let refused = |arguments: &str, reason: &str| {
        cluster.xpkg(arguments).exits(1).reports(reason).never_says("hunter2");
        assert_eq!(cluster.state(), before, "{reason}");
    };

    // The mirror has the upgrade, but not what the upgrade needs.
    project("v1.1.0", "");
    let (host, mirror) = (&cluster.registry.host, format!("{0}/acme={0}/mirror", cluster.registry.host));
    cluster.xpkg(&format!("mirror --to {mirror}")).ok();
    std::fs::remove_dir_all(cluster.registry.storage("repositories/mirror/function-tags")).unwrap();
    refused(&format!("install --mirror {mirror}"), &format!("would pull `{host}/mirror/function-tags:v1.0.0@"));

    project("v9.0.0", "");
    refused("install", &format!("requires Crossplane `>=v9.0.0`, not {}", cluster.version));
    cluster.xpkg("install --dry-run --crossplane-version v9.1.0").ok();

    project("v1.0.0", "- {package: '@provider-fork', version: v1.0.0}");
    refused("install", "`buckets.cloud.example.org` would belong to both");

    cluster.publish([("provider-family-cloud:v1.1.0", family("v1.1.0"))]);
    let lock = cluster.read("xpkg.lock");
    project(
        "v1.0.0",
        "- {package: '@provider-family-cloud', version: v1.1.0, revisionActivationPolicy: Manual}\npin: tag",
    );
    refused("install", "is activated by hand, and until then");
    cluster.write("xpkg.lock", lock);

    cluster.xpkg("keygen").ok();
    project("v1.2.0", "");
    cluster.write("xpkg.yaml", format!("{}trust: [{{prefix: '{host}', key: cosign.pub}}]", cluster.read("xpkg.yaml")));
    refused("install", "no signature");

    project("v1.2.0", "resources: [resource.yaml]");
    cluster.write("resource.yaml", object("Queue", "jobs").to_string());
    refused("install", "provide the type of Queue `jobs`");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"key": {"hunter2": 1}}});
    cluster.write("resource.yaml", secret.to_string());
    refused("install", "would not accept Secret `default/login`");

    project("v1.2.0", "");
    cluster.write("xpkg.lock", cluster.read("xpkg.lock").replace("family: provider-family-cloud", "family: other"));
    refused("install", "does not match that digest's family");
    project("v1.2.0", "");
    cluster.deploy_chart(&[&format!("{}:v1.0.0", cluster.repo("provider-storage"))]);
    refused("install", "Helm chart lists");
    refused("uninstall", "Helm chart lists");
    cluster.deploy_chart(&[]);
    cluster.assert_runs(STORAGE, &first);

    // An upgrade that stores a new version says that there may be no way back, and then there is none.
    cluster.xpkg("install").ok().reports("one-way API change");
    eventually("v2 is stored", || {
        cluster.api.get(&format!("{CRDS}/buckets.{GROUP}"))["status"]["storedVersions"] == json!(["v1", "v2"])
    });
    cluster.xpkg("rollback").exits(1).reports("`buckets.cloud.example.org` has objects stored as v2");

    // What no check foresaw is reported in Crossplane's words, without waiting for the timeout.
    project("v1.3.0", "");
    for _ in 0..2 {
        cluster
            .xpkg("install")
            .exits(3)
            .reports("Provider `acme-provider-storage` failed")
            .reports("tapes.cloud.example.org");
    }

    project(
        "v1.2.0",
        "- {package: '@provider-manual', version: v1.0.0, revisionActivationPolicy: Manual, packagePullSecrets: [{name: login}]}",
    );
    let login =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "crossplane-system"}});
    cluster.api.apply(&login);
    cluster.xpkg("install").ok().prints("waiting for manual activation");
    cluster.xpkg("install --activate").ok().never_says("waiting for manual activation");
    cluster.assert_runs("providers/acme-provider-manual", &manual);
    assert_eq!(
        cluster.package("providers/acme-provider-manual")["spec"]["packagePullSecrets"],
        json!([{"name": "login"}])
    );

    // Only 1.x runs the image that the metadata names, so only there is it pinned.
    let split = Package::at("provider-split:v1.0.0")
        .with("/spec/controller/image", format!("{}:v1.0.0", cluster.repo("controller")));
    cluster.publish([("provider-split:v1.0.0", split)]);
    cluster.project("name: split\npackages: [{package: '@provider-split', version: v1.0.0}]");
    let mirror = format!("{}={host}/mirror/controller", cluster.repo("controller"));
    cluster.xpkg(&format!("mirror --to {mirror}")).ok();
    let revision =
        cluster.xpkg(&format!("install --json --mirror {mirror}")).ok().json()["packages"][0]["revision"].clone();
    let deployment = cluster.api.get(&format!("{DEPLOYMENTS}/{}", text(&revision)));
    let image = text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]);
    assert_eq!(image == format!("{host}/mirror/controller:v1.0.0@{runtime}"), cluster.is_v1(), "{image}");
    cluster.xpkg("uninstall").ok();
    assert!(cluster.api.list(&format!("{BETA}/deploymentruntimeconfigs?labelSelector=xpkg/project")).is_empty());
    assert!(cluster.names().contains(&"acme-provider-storage".into()));
}

#[test]
fn projects_share_a_cluster() {
    let cluster = need!(Cluster::start());
    let ([family, first, _], _) = (publish(&cluster, "v1.0.0"), publish(&cluster, "v1.1.0"));
    let host = &cluster.registry.host;
    let base = |package: &str| cluster.project(&format!("name: base\npackages: [{{{package}}}]"));
    base("package: '@provider-family-cloud', version: v1.0.0");
    cluster.xpkg("install").ok();

    cluster.project("name: team\npackages: [{package: '@provider-storage', version: v1.1.0}]");
    cluster.xpkg("install").exits(1).reports("belongs to the project `base`");
    std::fs::remove_file(cluster.path("xpkg.lock")).unwrap();
    cluster.project("name: team\npackages: [{package: '@provider-storage', version: v1.0.0}]");
    cluster.xpkg("install").ok();
    assert_eq!(cluster.package(FAMILY)["metadata"]["labels"]["xpkg/project"], "base");
    // Crossplane's Lock knows of neither package, and the dependant is still seen.
    cluster
        .xpkg("uninstall --project base")
        .exits(1)
        .reports("needed by 1 dependant: Provider `acme-provider-storage`");

    // One package from the command line follows the cluster's digest pins, and leaves the rest alone.
    let before = cluster.package(STORAGE)["metadata"]["generation"].clone();
    cluster.xpkg(&format!("install configuration {}:v1.0.0", cluster.repo("platform"))).ok();
    let platform = cluster.package("configurations/acme-platform");
    assert!(text(&platform["spec"]["package"]).contains("@sha256:") && platform["metadata"]["labels"].is_null());
    assert_eq!(cluster.package(STORAGE)["metadata"]["generation"], before);
    cluster.xpkg("uninstall").exits(1).reports("Configuration `acme-platform`");
    cluster.api.delete(&format!("{PKG}/configurations/acme-platform"));

    // A rewrite that somebody else made decides where the cluster pulls, down to the last layer.
    let spec =
        json!({"matchImages": [{"prefix": cluster.repo("")}], "rewriteImage": {"prefix": format!("{host}/theirs/")}});
    cluster.api.apply(&json!({"apiVersion": "pkg.crossplane.io/v1beta1", "kind": "ImageConfig", "metadata": {"name": "theirs"}, "spec": spec}));
    cluster.xpkg(&format!("mirror --to {host}/acme={host}/theirs")).ok();
    cluster.xpkg(&format!("install --mirror {host}/acme={host}/ours")).exits(1).reports("`theirs` also rewrites");
    cluster.publish([("provider-queue:v1.0.0", Package::at("provider-queue:v1.0.0"))]);
    cluster.xpkg(&format!("copy {}:v1.0.0 {host}/theirs/provider-queue:v1.0.0", cluster.repo("provider-queue"))).ok();
    std::fs::remove_dir_all(cluster.registry.storage("repositories/theirs/provider-queue/_layers")).unwrap();
    cluster.project("name: queue\npackages: [{package: '@provider-queue', version: v1.0.0}]");
    cluster
        .xpkg("install")
        .exits(1)
        .reports(&format!("would pull `{host}/theirs/provider-queue"))
        .reports("lacks blob");
    cluster.assert_runs(STORAGE, &first);
    let other = json!({"spec": {"matchImages": [{"prefix": cluster.repo("provider-queue:v1")}]}});
    cluster.api.merge(&format!("{BETA}/imageconfigs/theirs"), &other);
    cluster.xpkg("install").exits(1).reports("which is not the locked image");
    cluster.api.delete(&format!("{BETA}/imageconfigs/theirs"));

    // A package moves to another repository in place, once nothing names the old one.
    let moved = format!("{host}/moved/provider-family-cloud");
    cluster.xpkg(&format!("copy {}:v1.0.0 {moved}:v1.0.0", cluster.repo("provider-family-cloud"))).ok();
    base(&format!("package: '{moved}', version: v1.0.0, name: acme-provider-family-cloud"));
    cluster.xpkg("install").exits(1).reports("needed by 1 dependant");
    cluster.xpkg("uninstall --project team").ok();
    cluster.api.apply(&object("ProviderConfig", "default"));
    cluster.xpkg("install").ok();
    cluster.assert_runs(FAMILY, &family);
    assert!(text(&cluster.package(FAMILY)["spec"]["package"]).starts_with(&moved));
    assert!(!cluster.api.get(&format!("{TYPES}/providerconfigs/default")).is_null());
}
