use serde_json::{Value, json};

use super::crd;
use crate::support::{Sandbox, repository};
use crate::world::Graph;

fn bucket(properties: &str) -> Value {
    crd("Bucket", "example.org/v1", &format!("{{type: object, properties: {properties}}}"))
}

fn trees() -> Sandbox {
    let sandbox = Sandbox::new();
    for side in ["old", "new"] {
        sandbox.copy_in(&repository("testdata/packages/platform"), side);
    }
    sandbox
}

fn edit(sandbox: &Sandbox, path: &str, from: &str, to: &str) {
    assert!(sandbox.read(path).contains(from));
    sandbox.write(path, sandbox.read(path).replace(from, to));
}

#[test]
fn the_bump_follows_the_gravest_change() {
    let sandbox = trees();
    let bump = |code| sandbox.xpkg("diff old new --json").exits(code).json()["bump"].clone();
    edit(&sandbox, "new/apis/composition.yaml", "spec:", "spec: # only a comment");
    assert_eq!(bump(0), "none");
    edit(&sandbox, "new/apis/composition.yaml", "[Network, Bucket]", "[Network]");
    assert_eq!(bump(0), "patch");
    edit(
        &sandbox,
        "new/apis/definition.yaml",
        "                region:",
        "                zone: {type: string}\n                region:",
    );
    assert_eq!(bump(0), "minor");
    edit(&sandbox, "new/apis/definition.yaml", "[region]", "[region, zone]");
    assert_eq!(bump(1), "major");
}

#[test]
fn a_built_package_compares_with_a_tree() {
    let sandbox = trees();
    sandbox.xpkg("build -f old -o old.xpkg").ok();
    assert_eq!(sandbox.xpkg("diff old.xpkg new").ok().line(), "No changes");
    edit(&sandbox, "new/apis/definition.yaml", "type: string", "type: integer");
    edit(&sandbox, "new/apis/composition.yaml", "name: environment", "name: renamed");
    edit(&sandbox, "new/crossplane.yaml", ">=v1.20.0-0", ">=v2.0.0");
    edit(&sandbox, "new/crossplane.yaml", ">=v0.1.0", ">=v0.2.0");
    insta::assert_snapshot!(sandbox.xpkg("diff old.xpkg new").exits(1).stdout, @r"
    compatible  registry.example.com/acme/function-compose moved from >=v0.1.0 to >=v0.2.0
    breaking    Environment.platform.example.com v1 spec.region changed type from string to integer
    breaking    Composition environment was removed
    breaking    the package no longer admits Crossplane 1.20
    compatible  Composition renamed was added
    A major version bump is due
    ");
}

#[test]
fn two_locks_compare_by_package_and_by_type() {
    let mut graph = Graph::new(&["function-new:v1.0.0"]);
    let moving = crd("Queue", "example.org/v1", "type: object");
    graph.publish("provider-a:v1.0.0", |package| package.holding(bucket("{acl: {type: string}}")));
    graph.publish("provider-a:v2.0.0", |package| package.holding(bucket("{}")).holding(&moving));
    graph.publish("provider-gone:v1.0.0", |package| package.holding(&moving));
    let sandbox = graph.want(&["provider-a=v1.0.0", "provider-gone=v1.0.0"]);
    sandbox.xpkg("lock").ok();
    sandbox.write("before", sandbox.read("xpkg.lock"));
    assert_eq!(sandbox.xpkg("diff before .").ok().line(), "No changes");
    let by_path = sandbox.run("bash", "-c '$XPKG diff <(cat before) ./xpkg.lock && $XPKG diff $PWD/before .'");
    assert_eq!(by_path.ok().stdout, "No changes\nNo changes\n");
    graph.want(&["provider-a=v2.0.0", "function-new=v1.0.0"]).xpkg("lock").ok();
    insta::assert_snapshot!(sandbox.xpkg("diff before xpkg.lock --format markdown").exits(1).stdout, @r"
    ### A major version bump is due

    2 breaking, 0 one-way, 2 compatible.

    | Impact | What | Change |
    |---|---|---|
    | **breaking** | `r.test/org/provider-gone` | `was removed` |
    | **breaking** | `Bucket.example.org v1 spec.acl` | `was removed` |
    | compatible | `r.test/org/function-new` | `was added at v1.0.0` |
    | compatible | `r.test/org/provider-a` | `moved from v1.0.0 to v2.0.0` |
    ");
    sandbox.xpkg("diff before r.test/org/provider-a:v1.0.0").exits(2).reports("cannot be compared with a package");
    sandbox.xpkg("diff before missing").exits(2).reports("`missing` is neither");
}

#[test]
fn markdown_escapes_package_text_and_fits_a_comment() {
    let mut graph = Graph::new(&[]);
    let mut fields = json!({"`@team <img> \\| [a](b)\n# c": {"type": "string"}});
    (0..2000).for_each(|index| fields[format!("field{index}")] = json!({"type": "string"}));
    graph.publish("provider-a:v1.0.0", |package| package.holding(bucket(&fields.to_string())));
    graph.publish("provider-a:v2.0.0", |package| package.holding(bucket("{}")));
    let run = graph.sandbox.xpkg("diff r.test/org/provider-a:v1.0.0 r.test/org/provider-a:v2.0.0 --format markdown");
    let run = run
        .exits(1)
        .prints(r"| `Bucket.example.org v1 spec.'@team <img> ＼\| [a](b)＼n# c` |")
        .prints("more do not fit");
    assert!(run.stdout.len() < 65_536);
}
