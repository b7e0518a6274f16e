//! The trust policy that a release records, which guards its packages where the project's files are not.

use crate::harness::Cluster;
use crate::need;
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

fn install(cluster: &Cluster, version: &str, trust: &str) {
    cluster.project(&format!("name: shop\npackages: [{{package: '@provider-disk', version: {version}}}]\n{trust}"));
    cluster.xpkg("install").ok();
}

/// Runs a command where there is neither a root file nor a key.
fn elsewhere(cluster: &Cluster, arguments: &str) -> Run {
    Run::of(cluster.xpkg_command(&arguments.replace('@', &cluster.repo(""))).current_dir(cluster.path("../tmp")))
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
        let run = elsewhere(&cluster, arguments).exits(1).reports("the project `shop` recorded in the cluster");
        run.reports(&format!("{untrusted}@")).reports("is not trusted: it has no signature");
        assert_eq!(cluster.state(), before, "{arguments}");
    }
    elsewhere(&cluster, "update provider @provider-disk:v1.3.0 --wait 1m").ok().reports("Trusted 1 package");
    elsewhere(&cluster, "install provider @provider-other:v1.0.0").ok().never_says("recorded");
}

#[test]
fn a_rollback_obeys_the_newest_policy_and_keeps_it() {
    let cluster = need!(shop(""));
    install(&cluster, "v1.0.0", "");
    install(&cluster, "v1.3.0", TRUST);
    elsewhere(&cluster, "rollback 1 --project shop").exits(1).reports("it has no signature");
    // Release 2 recorded no policy, and going back to it must not lift today's.
    elsewhere(&cluster, "rollback 2 --project shop").ok().reports("Trusted 1 package");
    elsewhere(&cluster, "update provider @provider-disk:v1.1.0").exits(1).reports("it has no signature");
    // Only the project's own files can.
    install(&cluster, "v1.0.0", "");
    elsewhere(&cluster, "update provider @provider-disk:v1.1.0 --dry-run").ok();
}
