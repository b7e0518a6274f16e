//! Where a release keeps its resources, and what becomes of releases that cannot be read.

use serde_json::json;

use crate::harness::Cluster;
use crate::harness::api::{CONFIG_MAPS, SECRETS};
use crate::need;
use crate::packages::{live_token, runtime_config};
use crate::support::fixture::{Package, digest};

/// The project `shop`, with one provider and a runtime config that holds `first-token`, not yet installed.
fn shop() -> Option<Cluster> {
    let cluster = Cluster::start()?;
    cluster.publish(["provider-db:v1.0.0", "provider-queue:v1.0.0"].map(|name| (name, Package::at(name))));
    set_token(&cluster, "first-token");
    cluster.project("name: shop\nresources: [resources.yaml]\npackages: [{package: '@provider-db', version: v1.0.0}]");
    Some(cluster)
}

fn set_token(cluster: &Cluster, token: &str) {
    cluster.write("resources.yaml", runtime_config(token).to_string());
}

#[test]
fn a_releases_resources_are_only_in_its_secret_and_its_secrets_are_nowhere() {
    let cluster = need!(shop());
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"key": "hunter2"}});
    cluster.write("resources.yaml", format!("{}\n---\n{secret}", runtime_config("first-token")));
    cluster.xpkg("install --json -v").ok().never_says("first-token").never_says("hunter2");
    let public = cluster.public_history();
    assert!(!["first-token", "API_TOKEN", "hunter2"].iter().any(|value| public.contains(value)), "{public}");
    assert_eq!(cluster.recorded_resources("xpkg.shop.1"), json!([runtime_config("first-token")]));
}

#[test]
fn rollback_restores_the_resources_from_the_secret() {
    let cluster = need!(shop());
    cluster.xpkg("install").ok();
    set_token(&cluster, "second-token");
    cluster.xpkg("install").ok();
    cluster.xpkg("rollback --project shop --json").ok().never_says("-token");
    assert_eq!(live_token(&cluster), "first-token");
}

#[test]
fn a_release_whose_secret_is_gone_is_not_taken_for_one_without_resources() {
    let cluster = need!(shop());
    cluster.xpkg("install").ok();
    set_token(&cluster, "second-token");
    cluster.xpkg("install").ok();
    cluster.api.delete(&format!("{SECRETS}/xpkg.shop.1"));
    let before = cluster.state();
    cluster.xpkg("rollback").exits(3).reports("`xpkg.shop.1`: the Secret with its resources is missing");
    assert_eq!(cluster.state(), before);
    assert_eq!(live_token(&cluster), "second-token");
}

#[test]
fn a_value_that_the_cluster_already_has_is_still_recorded() {
    let cluster = need!(shop());
    cluster.xpkg("install").ok();
    set_token(&cluster, "second-token");
    let mut by_hand = runtime_config("second-token");
    by_hand["metadata"]["labels"] = json!({"xpkg/project": "shop"});
    cluster.api.try_apply_as("xpkg/shop", &by_hand).unwrap();
    cluster.xpkg("install").ok().reports("nothing to change (release 2)");
    assert_eq!(cluster.recorded_resources("xpkg.shop.2"), json!([runtime_config("second-token")]));
}

#[test]
fn status_and_a_dry_run_need_no_access_to_secrets() {
    let cluster = need!(shop());
    cluster.xpkg("install").ok();
    cluster.add_user_without_secrets("ci");
    cluster.xpkg("status --as ci").ok().prints("deployed");
    set_token(&cluster, "second-token");
    cluster.xpkg("install --dry-run --as ci").ok().prints("spec.deploymentTemplate");
}

#[test]
fn an_install_that_cannot_write_the_secret_changes_nothing() {
    let cluster = need!(shop());
    cluster.add_user_without_secrets("ci");
    cluster.xpkg("install --atomic --as ci").exits(3).reports("cannot write Secret `xpkg.shop.1`").never_says("rolled");
    assert_eq!(cluster.state(), [] as [serde_json::Value; 0]);
}

#[test]
fn a_project_without_resources_needs_no_access_to_secrets() {
    let cluster = need!(shop());
    cluster.add_user_without_secrets("ci");
    cluster.project("name: shop\npackages: [{package: '@provider-db', version: v1.0.0}]");
    cluster.xpkg("install --as ci").ok();
    cluster.xpkg("uninstall --as ci").ok();
    assert_eq!(cluster.history_in(CONFIG_MAPS), [""; 0]);
}

#[test]
fn secrets_are_deleted_with_their_releases() {
    let cluster = need!(shop());
    for number in 1..=11 {
        set_token(&cluster, &format!("token-{number}"));
        cluster.xpkg("install").ok();
    }
    let kept = cluster.history_in(SECRETS);
    assert!(kept.len() == 10 && !kept.contains(&"xpkg.shop.1".into()), "{kept:?}");
    assert_eq!(kept, cluster.history_in(CONFIG_MAPS));
    cluster.xpkg("uninstall").ok();
    assert_eq!(cluster.history_in(SECRETS), [""; 0]);
}

#[test]
fn resources_are_recorded_up_to_the_limit_and_refused_past_it() {
    let cluster = need!(shop());
    // Each is 640 kB of hex, which compresses to a little over half.
    let write_config_maps = |count: usize| {
        let config_map = |index: usize| {
            let noise: String =
                (0..10_000).map(|part| digest(format!("{index} {part}").as_bytes()).split_off(7)).collect();
            let metadata = json!({"name": format!("bulk-{index}")});
            format!(
                "---\n{}\n",
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": noise}})
            )
        };
        cluster.write("resources.yaml", (0..count).map(config_map).collect::<String>());
    };
    write_config_maps(4);
    cluster.xpkg("install --dry-run").exits(1).reports("too large to record");
    cluster.xpkg("install").exits(1).reports("too large to record");
    assert_eq!(cluster.state(), [] as [serde_json::Value; 0]);
    write_config_maps(2);
    cluster.xpkg("install").ok();
    assert_eq!(cluster.recorded_resources("xpkg.shop.1").as_array().unwrap().len(), 2);
}

#[test]
fn a_newer_release_stops_changes_to_its_project_but_not_status() {
    let cluster = need!(shop());
    cluster.xpkg("install").ok();
    cluster.replace_record("xpkg.shop.1", &json!({"format": 99}));
    let problem = "cannot use the release `xpkg.shop.1`: it has format 99";
    cluster.xpkg("status").exits(1).prints("acme-provider-db").prints(problem).prints("upgrade xpkg");
    cluster.xpkg("install").exits(3).reports(problem);
    cluster.xpkg("uninstall").exits(3).reports(problem);
}

#[test]
fn an_unreadable_release_stops_another_project_only_from_removing() {
    let cluster = need!(shop());
    cluster.xpkg("install").ok();
    cluster.replace_record("xpkg.shop.1", &json!({"format": 99}));
    cluster.project("name: team\npackages: [{package: '@provider-queue', version: v1.0.0}]");
    cluster.xpkg("install").ok();
    cluster.xpkg("status").ok();
    cluster
        .xpkg("uninstall")
        .exits(1)
        .reports("cannot tell whether the project `shop` needs Provider `acme-provider-queue`");
}
