//! What `lock` chooses, and how it explains a refusal.

use serde_json::{Value, json};

use crate::need;
use crate::support::fixture::Package;
use crate::support::{parts, repository};
use crate::world::{Graph, locked};

#[test]
fn floating_tags_are_never_candidates_and_prereleases_must_be_asked_for() {
    let mut graph = Graph::new(&["p:v1.0.0", "p:v1.0.1", "p:v2.0.0", "dev:v0.5.0-dev.1"]);
    graph.layout.alias("r.test/org/p:v1", "r.test/org/p:v1.0.1");
    graph.layout.alias("r.test/org/p:v3", "r.test/org/p:v2.0.0");
    graph.layout.save();
    assert_eq!(locked(graph.want(&["p=v1.0.0"]), ""), "p:v1.0.0");
    assert_eq!(locked(graph.want(&["p=>=v2.0.0"]), ""), "p:v2.0.0");
    insta::assert_snapshot!(graph.want(&["dev=>=v0.4.0"]).xpkg("lock").exits(1).stderr, @"
    error: no version of `r.test/org/dev` fits
      xpkg.yaml requires dev `>=v0.4.0`, which no version matches
      dev has v0.5.0-dev.1
    hint: a prerelease matches only a constraint that names one: `>=v0.4.0-0` would match v0.5.0-dev.1
    ");
    assert_eq!(locked(graph.want(&["dev=>=v0.4.0-0"]), ""), "dev:v0.5.0-dev.1");
}

#[test]
fn the_target_picks_the_dialect_and_a_version_that_passes_both_is_preferred() {
    let graph = Graph::new(&[
        "p:v1.9.0",
        "p:v2.5.0",
        "late:v1.0.0 'p=<2'",
        "only:v2.5.0",
        "spaced:v1.0.0",
        "spaced:v2.0.0 'p=>=1.0.0 <3.0.0'",
    ]);
    let (sandbox, old) = (&graph.sandbox, "--crossplane-version v2.2.0");
    assert_eq!(sandbox.xpkg("versions r.test/org/p --matching '<2'").ok().stdout, "v1.9.0\n");
    assert_eq!(sandbox.xpkg(&format!("versions r.test/org/p --matching '<2' {old}")).ok().stdout, "v1.9.0\nv2.5.0\n");
    sandbox.xpkg(&format!("versions r.test/org/p --matching '>=1 <2' {old}")).exits(2);
    assert_eq!(locked(graph.want(&["p=>=v1.0.0", "late=>=v1.0.0"]), old), "late:v1.0.0 p:v1.9.0");
    assert_eq!(locked(graph.want(&["only=<2"]), old), "only:v2.5.0");
    sandbox.xpkg("lock").exits(1);
    assert_eq!(locked(graph.want(&["spaced=*"]), old), "spaced:v1.0.0");
}

#[test]
fn an_indirect_package_gives_way_to_its_dependants_but_a_root_or_a_locked_one_does_not() {
    let mut graph = Graph::new(&[
        "top:v1.0.0 base=* user=*",
        "base:v1.0.0",
        "base:v2.0.0",
        "user:v0.1.0 base=*",
        "user:v1.0.0 'base=<v2.0.0'",
        "other:v1.0.0 base=*",
    ]);
    let cold = |graph: &Graph, roots: &[&str]| {
        let _ = std::fs::remove_file(graph.sandbox.path("xpkg.lock"));
        locked(graph.want(roots), "")
    };
    assert_eq!(cold(&graph, &["top=*"]), "base:v1.0.0 top:v1.0.0 user:v1.0.0");
    assert_eq!(cold(&graph, &["base=*", "top=*"]), "base:v2.0.0 top:v1.0.0 user:v0.1.0");
    assert_eq!(cold(&graph, &["other=*"]), "base:v2.0.0 other:v1.0.0");
    assert_eq!(locked(graph.want(&["top=*"]), ""), "base:v2.0.0 top:v1.0.0 user:v0.1.0");

    // Versions that were never needed may be unreadable.
    for minor in 2..20 {
        let digest = graph.publish(&format!("user:v0.{minor}.0 'base=<v2.0.0'"), |package| package);
        std::fs::remove_file(graph.layout.blob_path(&digest)).unwrap();
    }
    assert_eq!(cold(&graph, &["top=*"]), "base:v1.0.0 top:v1.0.0 user:v1.0.0");
}

#[test]
fn packages_that_each_refuse_the_newest_of_the_other_still_settle() {
    let graph = Graph::new(&[
        "top:v1.0.0 a=* b=*",
        "a:v1.0.0",
        "a:v2.0.0 'b=<v3.0.0'",
        "a:v3.0.0 'b=<v3.0.0'",
        "b:v1.0.0",
        "b:v2.0.0 'a=<v3.0.0'",
        "b:v3.0.0 'a=<v3.0.0'",
    ]);
    assert_eq!(locked(graph.want(&["top=*"]), ""), "a:v3.0.0 b:v1.0.0 top:v1.0.0");
}

#[test]
fn versions_agrees_with_the_vectors_through_the_binary() {
    let vectors = std::fs::read_to_string(repository("testdata/constraints.tsv")).unwrap();
    let rows: Vec<Vec<_>> = vectors
        .lines()
        .skip(1)
        .map(|row| row.split('\t').collect())
        .filter(|row: &Vec<_>| semver::Version::parse(row[1].trim_start_matches('v')).is_ok())
        .collect();
    let mut graph = Graph::new(&["p:v0.0.0"]);
    rows.iter().for_each(|row| graph.layout.alias(&format!("r.test/org/p:{}", row[1]), "r.test/org/p:v0.0.0"));
    graph.layout.save();
    for row in rows.iter().filter(|row| row[2] != row[3]).step_by(12) {
        for (expected, target) in [(row[2], "v2.3.0"), (row[3], "v2.2.4")] {
            let run = graph
                .sandbox
                .xpkg(&format!("versions r.test/org/p '--matching={}' --crossplane-version {target}", row[0]));
            let answer = if run.code == 2 {
                "bad-constraint"
            } else if run.ok().stdout.lines().any(|tag| tag == row[1]) {
                "yes"
            } else {
                "no"
            };
            assert_eq!(answer, expected, "{row:?} on {target}");
        }
    }
}

#[test]
fn every_spelling_of_a_dependency_is_read_and_kinds_are_checked() {
    let mut graph = Graph::new(&["provider-a:v1.0.0", "function-b:v1.0.0", "c:v1.0.0", "provider-d:v1.0.0"]);
    let newer = json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "Function", "package": "r.test/org/provider-d", "version": "v1.0.0"});
    graph.publish("top:v1.0.0 provider-a=v1 function-b=v1 c=v1", |package| package.needs_entry(newer));
    let sandbox = graph.want(&["top=v1.0.0"]);
    let run = sandbox
        .xpkg("lock --json")
        .ok()
        .reports("declares `r.test/org/provider-d` to be a Function, but it is a Provider");
    let kinds: Value =
        run.json()["packages"].as_array().unwrap().iter().map(|package| package["kind"].clone()).collect();
    assert_eq!(kinds, json!(["Configuration", "Function", "Provider", "Provider", "Configuration"]));

    sandbox.write(
        "author/crossplane.yaml",
        Package::new("Configuration", "mine")
            .needs_entry(json!({"provider": "r.test/org/c", "version": "v1"}))
            .stream(),
    );
    sandbox
        .xpkg("lock -f author")
        .exits(1)
        .reports("is a Configuration, but crossplane.yaml declares it to be a Provider");
    let xpkg = |name: &str, api_only| json!({"type": "xpkg", "xpkg": {"package": format!("r.test/org/{name}"), "version": "v1", "apiOnly": api_only}});
    let dependencies =
        [xpkg("c", false), xpkg("function-b", true), json!({"type": "k8s", "k8s": {"version": "v1.33.0"}})];
    sandbox.write(
        "project/crossplane-project.yaml",
        json!({"apiVersion": "dev.crossplane.io/v1alpha1", "kind": "Project", "spec": {"dependencies": dependencies}})
            .to_string(),
    );
    assert_eq!(locked(sandbox, "-f project"), "c:v1.0.0");
}

#[test]
fn a_digest_stands_alone_or_for_the_tags_that_point_at_it() {
    let mut graph = Graph::new(&["p:v1.1.0", "ranged:v1.0.0 'p=>=v1.0.0'", "newer:v1.0.0 'p=>=v1.1.0'"]);
    let digest = graph.publish("p:v1.0.0", |package| package);
    graph.publish(&format!("pinned:v1.0.0 p={digest}"), |package| package);
    assert_eq!(locked(graph.want(&["pinned=v1"]), ""), format!("p:{digest} pinned:v1.0.0"));
    assert_eq!(locked(graph.want(&["ranged=v1", "pinned=v1"]), ""), "p:v1.0.0 pinned:v1.0.0 ranged:v1.0.0");
    graph.want(&["newer=v1", "pinned=v1"]).xpkg("lock").exits(1).reports(&digest).reports("`>=v1.1.0`");
}

#[test]
fn cycles_solve_with_a_warning() {
    let graph = Graph::new(&["a:v1.0.0 b=v1", "b:v1.0.0 a=v1"]);
    graph.want(&["a=v1"]).xpkg("lock").ok().reports("cycle: r.test/org/a -> r.test/org/b -> r.test/org/a");
    graph.sandbox.xpkg("tree").ok().prints("(*)");
}

#[test]
fn a_name_with_no_registry_needs_a_1x_target() {
    let mut graph = Graph::new(&["xpkg.crossplane.io/org/provider-p:v1.0.0"]);
    graph.publish("top:v1.0.0", |package| package.needs("org/provider-p", "v1.0.0"));
    graph.want(&["top=v1"]).xpkg("lock").exits(2).reports("names no registry").reports("--crossplane-version");
    graph.sandbox.xpkg("lock --crossplane-version v2.3.0").exits(2);
    assert_eq!(locked(&graph.sandbox, "--crossplane-version v1.20.0"), "top:v1.0.0 provider-p:v1.0.0");
}

#[test]
fn the_crossplane_constraint_rules_out_versions_only_for_a_target() {
    let mut graph = Graph::new(&[]);
    graph.publish("p:v1.0.0", |package| package.with("/spec/crossplane/version", ">=v1.15.0"));
    graph.publish("p:v2.0.0", |package| package.with("/spec/crossplane/version", ">=v2.0.0"));
    let sandbox = graph.want(&["p=>=v1.0.0"]);
    assert_eq!(locked(sandbox, ""), "p:v2.0.0");
    assert_eq!(locked(sandbox, "--crossplane-version v1.16.0-up.1"), "p:v1.0.0");
    sandbox.xpkg("lock --check").exits(1).reports("made for Crossplane v1.16.0");
    sandbox
        .xpkg("lock --crossplane-version v1.16.0-rc.1")
        .exits(1)
        .reports("p v1.0.0 requires Crossplane `>=v1.15.0`, which v1.16.0-rc.1 fails because it is a prerelease");
    sandbox.write(
        "xpkg.yaml",
        "crossplane: v1.16.0\npackages: [{package: r.test/org/p, version: v2, ignoreCrossplaneConstraints: true}]",
    );
    assert_eq!(locked(sandbox, ""), "p:v2.0.0");
}

#[test]
fn graphs_that_no_cluster_could_run_are_refused() {
    let graph = Graph::new(&[
        "one.test/org/p:v1.0.0",
        "two.test/org/p:v1.0.0",
        "one.test/org/provider-x-db:v1.0.0 two.test/org/provider-family-x=v1",
        "two.test/org/provider-family-x:v1.0.0",
    ]);
    graph
        .want(&["one.test/org/p=v1", "two.test/org/p=v1"])
        .xpkg("lock")
        .exits(1)
        .reports("would both be installed as the Configuration `org-p`");
    graph.want(&["one.test/org/provider-x-db=v1"]).xpkg("lock").exits(1).reports("is split").reports("ProviderConfig");
    assert!(!graph.sandbox.path("xpkg.lock").exists());
}

#[test]
fn a_conflict_shows_each_path_and_a_long_search_stays_short() {
    let mut graph =
        Graph::new(&["top:v1.0.0 middle=v1.0.0", "middle:v1.0.0 leaf=v1.0.1", "leaf:v1.0.1", "leaf:v1.0.2"]);
    insta::assert_snapshot!(graph.want(&["top=v1.0.0", "leaf=>= v1.0.2"]).xpkg("lock").exits(1).stderr, @"
    error: the requirements on `r.test/org/leaf` conflict
      xpkg.yaml requires top `v1.0.0`
        top v1.0.0 requires middle `v1.0.0`
          middle v1.0.0 requires leaf `v1.0.1`
      xpkg.yaml requires leaf `>= v1.0.2`
      leaf has v1.0.1, v1.0.2
    hint: loosen or move one of the constraints in xpkg.yaml; `xpkg versions r.test/org/leaf` lists what exists
    ");
    for line in (0..100)
        .flat_map(|minor| [format!("a:v1.{minor}.0 b=v1.{minor}.0"), format!("b:v1.{minor}.0")])
        .chain(["b:v2.0.0".into()])
    {
        graph.publish(&line, |package| package);
    }
    let run = graph
        .want(&["a=v1", "b=v2"])
        .xpkg("lock")
        .exits(1)
        .reports("a v1.99.0 requires b `v1.99.0`")
        .reports("97 versions in between");
    assert!(run.stderr.lines().count() <= 10, "{}", run.stderr);
}

#[test]
fn the_corpus_graph_gives_its_known_answers() {
    let facts: Value =
        serde_json::from_slice(&std::fs::read(need!(parts::corpus()).join("graph.json")).unwrap()).unwrap();
    let mut graph = Graph::new(&[]);
    graph.layout.add_graph(&facts, |_, _| true);
    graph.layout.save();
    let lock = |roots: &[&str]| {
        let _ = std::fs::remove_file(graph.sandbox.path("xpkg.lock"));
        let roots: Vec<_> =
            roots.iter().map(|root| format!("xpkg.upbound.io/upbound/{}", root.replace("=any", "=>=v0.0.0"))).collect();
        graph.want(&roots.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let has = |roots: &[&str], expected: &[&str]| {
        let answer = locked(lock(roots), "");
        assert!(
            expected.iter().all(|package| answer.split(' ').any(|locked| locked == *package)),
            "{roots:?}: {answer}"
        );
        answer.split(' ').count()
    };
    assert_eq!(has(&["platform-ref-gcp=v0.9.0", "provider-gcp-gke=v1.0.2"], &["provider-family-gcp:v1.0.2"]), 18);
    lock(&["platform-ref-gcp=v0.9.0", "provider-gcp-container=v1.0.2"])
        .xpkg("lock")
        .exits(1)
        .reports("configuration-gcp-gke v0.5.0 requires provider-gcp-container `v1.0.1`");
    lock(&["platform-ref-gcp=v0.9.0", "platform-ref-aws=v1.2.0"]).xpkg("lock").exits(1).reports("conflict");
    has(&["platform-ref-gcp=v0.9.0", "platform-ref-aws=any"], &["platform-ref-aws:v1.1.0"]);
    has(&["configuration-aws-eks=v0.2.0"], &["configuration-aws-network:v0.3.0", "provider-aws-ec2:v0.43.0"]);
    has(
        &["configuration-aws-eks=any", "configuration-aws-lb-controller=any"],
        &["configuration-aws-eks:v0.19.0", "configuration-aws-lb-controller:v0.5.0"],
    );
    has(&["configuration-gcp-gke=any", "configuration-gcp-network=v0.5.0"], &["configuration-gcp-gke:v0.7.0"]);

    let configurations = facts.as_object().unwrap().iter().filter(|(_, package)| package["kind"] == "Configuration");
    let releases: Vec<_> = configurations
        .flat_map(|(name, package)| package["versions"].as_object().unwrap().keys().map(move |tag| (name, tag)))
        .collect();
    let client = xpkg::oci::Client::new(xpkg::oci::Settings::default()).with_mirrors([format!(
        "oci:{}",
        graph.sandbox.path("upstream").display()
    )
    .parse()
    .unwrap()]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let solve = |name: &str, tag: &str, target: Option<&str>| {
        let request = xpkg::project::Request::new(
            vec![xpkg::project::Root::new(name.parse().unwrap(), tag.parse().unwrap())],
            target.map(|target| target.parse().unwrap()),
        );
        runtime
            .block_on(xpkg::resolve::resolve(&client, &request, &xpkg::resolve::Preferences::default()))
            .map_err(|error| error.to_string())
    };
    // The corpus counts names with no registry as resolvable, which they are only on 1.x.
    let fails =
        |(name, tag): &&(&String, &String)| {
            solve(name, tag, None)
                .or_else(|error| {
                    if error.contains("names no registry") { solve(name, tag, Some("v1.20.0")) } else { Err(error) }
                })
                .is_err()
        };
    let failures: Vec<_> = releases
        .iter()
        .filter(fails)
        .map(|(name, tag)| format!("{}:{tag}", name.rsplit('/').next().unwrap()))
        .collect();
    assert_eq!(releases.len(), 337);
    insta::assert_snapshot!(failures.join(" "), @"configuration-gcp-gke:v0.11.2 platform-ref-aws:v1.5.0 platform-ref-aws:v1.6.0 platform-ref-aws:v2.0.0 platform-ref-azure:v0.14.0 platform-ref-azure:v1.0.0 platform-ref-azure:v2.0.0 platform-ref-azure:v2.0.1 platform-ref-gcp:v0.11.0 platform-ref-multi-k8s:v0.0.10");
}
