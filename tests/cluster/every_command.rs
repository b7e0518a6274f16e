//! Every command, against a stale lock, an edited lock, an untrusted package and a project that only a mirror serves.

use std::collections::BTreeSet;

use self::Expect::{Drift, Refuses, Repairs, Works};
use crate::harness::Cluster;
use crate::need;
use crate::packages::crd;
use crate::support::Run;
use crate::support::fixture::{Layout, Package};

/// Nothing answers at this host, so whatever succeeds has read the mirror.
const UPSTREAM: &str = "gone.test/acme";

#[derive(Clone, Copy, Debug)]
enum Scenario {
    /// The root file asks for another version than the lock was made for.
    Stale,
    /// A dependency and its edge were cut from the lock.
    Edited,
    /// The policy names another key than the one that signed.
    Untrusted,
    /// Nothing is wrong.
    MirrorOnly,
}

const SCENARIOS: [Scenario; 4] = [Scenario::Stale, Scenario::Edited, Scenario::Untrusted, Scenario::MirrorOnly];

#[derive(Clone, Copy, Debug)]
enum Expect {
    /// Exit 1 with the scenario's reason, and nothing is written.
    Refuses,
    /// Exit 0.
    Works,
    /// Exit 0, and the lock passes every check afterwards.
    Repairs,
    /// Exit 1 with a report, on stdout.
    Drift,
}

const ACTS_ON_THE_LOCK: [Expect; 4] = [Refuses, Refuses, Refuses, Works];
const WRITES_THE_LOCK: [Expect; 4] = [Repairs, Repairs, Refuses, Works];
/// These make no request, so they can compare the lock only with the root file.
const READS_ONLY_THE_FILES: [Expect; 4] = [Refuses, Works, Works, Works];
const ACTS_ON_A_PACKAGE: [Expect; 4] = [Works, Works, Refuses, Works];
/// Looking at a package is how one decides whether to trust it.
const ONLY_LOOKS: [Expect; 4] = [Works; 4];

/// `@` stands for the upstream prefix.
const ROWS: &[(&str, [Expect; 4])] = &[
    ("lock", WRITES_THE_LOCK),
    ("add @/function-tags", WRITES_THE_LOCK),
    ("remove provider-spare", WRITES_THE_LOCK),
    ("lock --check", READS_ONLY_THE_FILES),
    ("tree", READS_ONLY_THE_FILES),
    ("why platform", READS_ONLY_THE_FILES),
    ("outdated", [Refuses, Refuses, Works, Works]),
    ("sbom -o out.json", ACTS_ON_THE_LOCK),
    ("lint", ACTS_ON_THE_LOCK),
    ("verify", ACTS_ON_THE_LOCK),
    ("export -o out", ACTS_ON_THE_LOCK),
    ("export --format flux -o out", ACTS_ON_THE_LOCK),
    ("mirror --to oci:out.tar", ACTS_ON_THE_LOCK),
    ("mirror --dry-run --to oci:out.tar", ACTS_ON_THE_LOCK),
    ("mirror --check --to oci:../full.tar", ACTS_ON_THE_LOCK),
    ("install", ACTS_ON_THE_LOCK),
    ("install --dry-run", ACTS_ON_THE_LOCK),
    ("install --apis-only", ACTS_ON_THE_LOCK),
    ("status", [Drift, Drift, Works, Works]),
    ("diff ../none.lock xpkg.lock", [Works, Refuses, Works, Works]),
    ("verify @/platform:v1.0.0", ACTS_ON_A_PACKAGE),
    ("pull @/platform:v1.0.0", ACTS_ON_A_PACKAGE),
    ("copy @/platform:v1.0.0 oci:out", ACTS_ON_A_PACKAGE),
    ("copy oci:../full.tar:@/platform:v1.0.0 oci:out", ACTS_ON_A_PACKAGE),
    ("extract @/platform:v1.0.0", ACTS_ON_A_PACKAGE),
    ("get-crds ../provider.yaml -o out", ACTS_ON_A_PACKAGE),
    ("mirror @/platform:v1.0.0 --to oci:out.tar", ACTS_ON_A_PACKAGE),
    ("mirror --from oci:../full.tar --to oci:out.tar", ACTS_ON_A_PACKAGE),
    ("mirror --check --from oci:../full.tar --to oci:../copy.tar", ACTS_ON_A_PACKAGE),
    ("install function @/function-tags:v1.0.0 --dry-run", ACTS_ON_A_PACKAGE),
    ("update provider @/provider-disk:v1.0.0 --dry-run", ACTS_ON_A_PACKAGE),
    ("rollback 1 --dry-run", ACTS_ON_A_PACKAGE),
    ("rollback 1 --project shop --dry-run", ACTS_ON_A_PACKAGE),
    ("inspect @/platform:v1.0.0", ONLY_LOOKS),
    ("versions @/platform", ONLY_LOOKS),
    ("diff @/platform:v1.0.0 @/platform:v1.0.0", ONLY_LOOKS),
    // It brings no package in, and must work however broken the lock is.
    ("uninstall --dry-run", [Works; 4]),
    // It writes a new project, with the mirrors that the cluster has.
    ("import -f new", [Works; 4]),
];

/// The commands that read no lock, and no package but the user's own, at the place that they name.
const UNGUARDED: &[&str] =
    &["init", "build", "batch", "push", "sign", "keygen", "login", "logout", "cache", "completions"];

#[test]
fn every_command_has_a_row() {
    let commands: BTreeSet<_> = xpkg::cli::command().get_subcommands().map(|it| it.get_name().to_owned()).collect();
    let rows = ROWS.iter().map(|(arguments, _)| arguments.split(' ').next().unwrap());
    assert_eq!(rows.chain(UNGUARDED.iter().copied()).map(String::from).collect::<BTreeSet<_>>(), commands);
}

#[test]
fn no_command_skips_a_check() {
    let cluster = need!(Cluster::start());
    install_signed_project(&cluster);
    let before = cluster.state();
    let mut failures = Vec::new();
    for (index, (arguments, expectations)) in ROWS.iter().enumerate() {
        for (scenario, expect) in SCENARIOS.into_iter().zip(expectations) {
            let directory = format!("{index}-{scenario:?}");
            write_project(&cluster, &directory, scenario);
            let files = listing(&cluster, &directory);
            let run = run_in(&cluster, &directory, arguments);
            let holds = match expect {
                Works => run.code == 0,
                Repairs => run.code == 0 && run_in(&cluster, &directory, "verify").code == 0,
                Drift => run.code == 1 && (run.stdout.contains("Drift") || run.stdout.contains("is stale")),
                Refuses => {
                    run.code == 1 && run.stderr.contains(reason(scenario)) && listing(&cluster, &directory) == files
                }
            };
            if !holds {
                failures.push(format!("`{arguments}`, {scenario:?}: expected {expect:?}, got {run:#?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(cluster.state(), before);
}

fn reason(scenario: Scenario) -> &'static str {
    match scenario {
        Scenario::Stale => "is stale: it was not made for",
        Scenario::Edited => "does not match that digest's dependencies",
        Scenario::Untrusted => "is not trusted: its signature was not made with this key",
        Scenario::MirrorOnly => unreachable!("a sound project is never refused"),
    }
}

/// Each directory has its own cache, so that no run is answered by what another has read.
fn run_in(cluster: &Cluster, directory: &str, arguments: &str) -> Run {
    let mut command = cluster.xpkg_command(&arguments.replace('@', UPSTREAM));
    let cache = cluster.path(format!("caches/{directory}"));
    Run::of(command.current_dir(cluster.path(directory)).env("XPKG_CACHE_DIR", cache))
}

fn listing(cluster: &Cluster, directory: &str) -> String {
    cluster.run("sh", &format!("-c 'find {directory} -type f -exec cksum {{}} + | sort'")).ok().stdout
}

fn install_signed_project(cluster: &Cluster) {
    let mut layout = Layout::new(&cluster.path("staging"));
    let platform = Package::at("platform:v1.0.0").needs(&format!("{UPSTREAM}/provider-disk"), ">=v1.0.0");
    let packages = [
        ("platform", platform),
        ("provider-disk", Package::at("provider-disk:v1.0.0").holding(crd("Disk"))),
        ("provider-spare", Package::at("provider-spare:v1.0.0")),
        ("function-tags", Package::at("function-tags:v1.0.0")),
    ];
    for (name, package) in &packages {
        layout.add(&format!("{UPSTREAM}/{name}:v1.0.0"), package);
    }
    layout.save();
    cluster.xpkg("keygen").ok();
    cluster.xpkg("keygen --output-key-prefix other").ok();
    for (name, _) in &packages {
        cluster.xpkg(&format!("sign oci:staging:{UPSTREAM}/{name}:v1.0.0 --key cosign.key")).ok();
    }
    let host = &cluster.registry.host;
    for mirror in [&format!("gone.test={host}"), "oci:full.tar", "oci:copy.tar"] {
        cluster.xpkg(&format!("mirror --from oci:staging --to {mirror}")).ok();
    }
    let provider = format!(
        "apiVersion: pkg.crossplane.io/v1\nkind: Provider\nspec: {{package: '{UPSTREAM}/provider-disk:v1.0.0'}}"
    );
    cluster.write("provider.yaml", provider);
    cluster.write("none.lock", "version: 1\nroots: []\npackages: []\n");
    cluster.write(
        "sound/xpkg.yaml",
        format!(
            "name: shop
packages:
  - {{package: {UPSTREAM}/platform, version: v1.0.0}}
  - {{package: {UPSTREAM}/provider-spare, version: v1.0.0}}
mirrors: [{{from: gone.test, to: '{host}'}}]
trust: [{{prefix: {UPSTREAM}, key: ../cosign.pub}}]
"
        ),
    );
    run_in(cluster, "sound", "lock").ok();
    run_in(cluster, "sound", "install").ok();
}

fn write_project(cluster: &Cluster, directory: &str, scenario: Scenario) {
    let mut root_file = cluster.read("sound/xpkg.yaml");
    let mut lock = crate::harness::documents(&cluster.read("sound/xpkg.lock")).remove(0);
    match scenario {
        Scenario::Stale => root_file = root_file.replacen("version: v1.0.0", "version: '>=v1.0.0'", 1),
        Scenario::Edited => {
            let packages = lock["packages"].as_array_mut().unwrap();
            packages.retain(|locked| locked["package"] != format!("{UPSTREAM}/provider-disk"));
            packages[0].as_object_mut().unwrap().remove("dependsOn").unwrap();
        }
        Scenario::Untrusted => root_file = root_file.replace("cosign.pub", "other.pub"),
        Scenario::MirrorOnly => {}
    }
    cluster.write(&format!("{directory}/xpkg.yaml"), root_file);
    cluster.write(&format!("{directory}/xpkg.lock"), xpkg::yaml::to_string(&lock));
}
