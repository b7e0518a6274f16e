//! The family workload in a cluster, from the first install to the last removal.
//!
//! Each install gets a new cluster and an empty cache. xpkg and Crossplane pull over the same slow link.

use serde_json::json;

use crate::family::{Family, Shape, USUAL, crd};
use crate::harness::api::PKG;
use crate::harness::{Cluster, holds};
use crate::need;
use crate::samples::RUNS;
use crate::support::fixture::{Layout, Package};
use crate::support::parts;
use crate::timing::compare;
use crate::timing::{Row, print};

fn publish(shape: &Shape) -> Option<Family> {
    parts::optional("XPKG_TEST_CROSSPLANE", "the Crossplane controller").and_then(|_| Family::publish(shape))
}

/// A new cluster, with the family's project in its directory.
fn cluster_for(family: &Family) -> Option<Cluster> {
    let cluster = Cluster::start()?;
    for file in ["xpkg.yaml", "xpkg.lock"] {
        cluster.write(file, family.sandbox.read(file));
    }
    Some(cluster)
}

pub fn usual() {
    let (kubectl, family) = (need!(parts::program("kubectl")), need!(publish(&USUAL)));
    let listed = family.sandbox.read("packages");
    let root = format!("{}/{}", family.wan.host, listed.lines().find(|line| line.contains("/platform:")).unwrap());
    let root = json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "Configuration", "metadata": {"name": "platform"}, "spec": {"package": root}});
    // By the packages' own conditions, so that both sides are judged alike.
    let is_healthy = |cluster: &Cluster| {
        let all =
            ["configurations", "providers", "functions"].map(|plural| cluster.api.list(&format!("{PKG}/{plural}")));
        all.iter().flatten().filter(|package| holds(package, "Healthy")).count() == listed.lines().count()
    };

    let [mut ours, mut removal] = ["xpkg install", "xpkg uninstall"].map(Row::of);
    let mut theirs = Row::of("Crossplane, given the root alone").without_memory();
    for run in 1..=RUNS {
        let cluster = need!(Cluster::start());
        cluster.write("root.json", root.to_string());
        theirs.take(&cluster, &format!("{} create -f root.json", kubectl.display()), || is_healthy(&cluster));
        drop(cluster);

        let cluster = need!(cluster_for(&family));
        ours.take(&cluster, "$XPKG install --timeout 10m", || is_healthy(&cluster));
        if run == RUNS {
            day_to_day(&cluster, &family, "The family");
        }
        removal.take(&cluster, "$XPKG uninstall", || cluster.names().is_empty());
    }
    print("The family until healthy, WAN, cold", [ours, theirs]);
    print("Remove the family", [removal]);
}

/// Ten times the providers, installed and removed once.
pub fn wide() {
    let family = need!(publish(&Shape { providers: 200, tags: 1, shared: 1000, own: 1000 }));
    let cluster = need!(cluster_for(&family));
    let once = |job: &str, command: &str| {
        compare(
            job,
            &cluster,
            1,
            &[(&format!("xpkg {command}"), format!("exec $XPKG {command} --timeout 20m"))],
            || (),
        );
    };
    once("208 packages until healthy, WAN, cold", "install");
    day_to_day(&cluster, &family, "208 packages");
    once("Remove 208 packages", "uninstall");
}

/// The commands that can be repeated on one cluster.
fn day_to_day(cluster: &Cluster, family: &Family, workload: &str) {
    let time = |job: &str, command: &str, more: &str| {
        compare(job, cluster, RUNS, &[(&format!("xpkg {command}"), format!("exec $XPKG {command} {more}"))], || ());
    };
    time(&format!("{workload}, installed, with nothing to do"), "install", "--cache-dir ../empty");
    assert!(!cluster.path("../empty").exists(), "a repeated install downloaded something");
    time("", "status", "");
    std::fs::create_dir(cluster.path("imported")).unwrap();
    time("", "import", "--force -f imported");
    time("", "export", "");

    let (provider, root) = ("provider-cloud-000", format!("{}/org/provider-family-cloud", family.wan.host));
    let newer = format!("{}/org/{provider}:v2.0.0", family.wan.host);
    let mut layout = Layout::new(&cluster.path("newer"));
    layout.add(&newer, &Package::at(&newer).needs(&root, ">=v1.0.0").holding(crd(provider)));
    layout.save();
    cluster.xpkg(&format!("copy oci:newer {newer}")).ok();
    cluster.xpkg("lock --upgrade").ok();
    time("Plan an upgrade of one of its providers, WAN", "install --dry-run", "");
    cluster.xpkg("install").ok().prints("v2.0.0");
    // Each rollback undoes the one before, so each replaces the provider's revision.
    time("Roll that provider back until healthy, WAN", "rollback", "");
}
