//! A cluster that xpkg 0.1.0 installed into. `testdata/released/history` has what it wrote.

use serde_json::{Value, json};

use crate::harness::api::{SECRETS, text};
use crate::harness::{Cluster, eventually};
use crate::need;
use crate::packages::{TYPES, live_token, runtime_config};
use crate::support::repository;

const STORAGE: &str = "providers/storage";

/// The cluster as release 2 left it, and that release's files in the working directory.
fn released() -> Option<Cluster> {
    let cluster = Cluster::start()?;
    cluster.copy_in(&repository("testdata/released/history"), ".");
    let host = &cluster.registry.host;
    cluster.xpkg(&format!("mirror --from oci:packages --to registry.example.com={host}")).ok();
    // The recorded mirror does not exist. This longer prefix wins over it, for xpkg and for Crossplane.
    cluster.api.apply(&json!({
        "apiVersion": "pkg.crossplane.io/v1beta1",
        "kind": "ImageConfig",
        "metadata": {"name": "test-registry"},
        "spec": {"matchImages": [{"prefix": "registry.example.com/acme/"}], "rewriteImage": {"prefix": cluster.repo("")}},
    }));
    for (file, manager) in [("objects.json", "xpkg/shop"), ("releases.json", "xpkg")] {
        let objects: Vec<Value> = serde_json::from_str(&cluster.read(file).replace("127.0.0.1:5000", host)).unwrap();
        for object in &objects {
            eventually("its type is served", || cluster.api.try_apply_as(manager, object).is_ok());
        }
    }
    eventually("the packages are healthy", || cluster.xpkg("status --project shop").code == 0);
    Some(cluster)
}

#[test]
fn status_lists_the_releases_and_finds_no_drift() {
    let cluster = need!(released());
    let status = cluster.xpkg("status --json").ok().json();
    let releases = status["releases"].as_array().unwrap().iter();
    let releases: Value =
        releases.map(|it| json!([it["number"], it["state"], it["packages"], it["changes"]])).collect();
    let upgraded = "upgraded registry.example.com/acme/provider-storage v1.0.0 -> v1.1.0";
    assert_eq!(releases, json!([[1, "deployed", 2, []], [2, "deployed", 2, [upgraded]]]));
}

#[test]
fn installing_the_same_files_writes_nothing() {
    let cluster = need!(released());
    let before = cluster.state();
    cluster.xpkg("install").ok().reports("nothing to change (release 2)");
    assert_eq!(cluster.state(), before);
}

#[test]
fn rollback_restores_the_packages_options_resources_and_mirror() {
    let cluster = need!(released());
    let first = cluster.record("xpkg.shop.1");
    cluster.xpkg_elsewhere("rollback --project shop").ok().reports("Restoring release 1");
    cluster.assert_runs(STORAGE, text(&first["spec"]["lock"]["packages"][1]["digest"]));
    assert_eq!(cluster.package(STORAGE)["spec"]["revisionHistoryLimit"], 3);
    assert_eq!(live_token(&cluster), "first-token");
    assert_eq!(cluster.api.get(&format!("{TYPES}/providerconfigs/default"))["spec"]["region"], "north");
    let restored = cluster.record("xpkg.shop.3");
    for field in ["pin", "lock", "roots", "mirrors"] {
        assert_eq!(restored["spec"][field], first["spec"][field]);
    }
}

#[test]
fn a_new_release_moves_the_earlier_ones_resources_into_secrets() {
    let cluster = need!(released());
    assert!(cluster.public_history().contains("first-token"));
    cluster.write("runtime-config.yaml", runtime_config("third-token").to_string());
    cluster.xpkg("install").ok();
    assert!(!cluster.public_history().contains("-token"));
    assert_eq!(cluster.history_in(SECRETS), ["xpkg.shop.1", "xpkg.shop.2", "xpkg.shop.3"]);
    cluster.xpkg_elsewhere("rollback 1 --project shop").ok();
    assert_eq!(live_token(&cluster), "first-token");
}
