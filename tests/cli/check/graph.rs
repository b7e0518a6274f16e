use serde_json::{Value, json};

use super::{announced, assert_finds, crd};
use crate::support::Sandbox;
use crate::world::Graph;

fn composition(name: &str, more: Value) -> Value {
    let mut spec = json!({"compositeTypeRef": {"apiVersion": "example.org/v1", "kind": "X"}});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"apiVersion": "apiextensions.crossplane.io/v1", "kind": "Composition", "metadata": {"name": name}, "spec": spec})
}

fn calling(function: &str) -> Value {
    composition("app", json!({"mode": "Pipeline", "pipeline": [{"step": "a", "functionRef": {"name": function}}]}))
}

fn write_meta(sandbox: &Sandbox, crossplane: &str, dependency: &str) {
    let head = "apiVersion: meta.pkg.crossplane.io/v1\nkind: Configuration\nmetadata: {name: own}\nspec:";
    sandbox.write(
        "own/crossplane.yaml",
        format!("{head}\n  crossplane: {{version: '{crossplane}'}}\n  dependsOn: [{dependency}]\n"),
    );
}

#[test]
fn two_packages_may_not_ship_one_object() {
    let mut graph = Graph::new(&[]);
    for name in ["configuration-a", "configuration-b"] {
        graph.publish(&format!("{name}:v1.0.0"), |package| package.holding(composition("network", json!({}))));
    }
    let sandbox = graph.want(&["configuration-a=v1.0.0", "configuration-b=v1.0.0"]);
    let message = "`r.test/org/configuration-a` and `r.test/org/configuration-b` both ship Composition `network`";
    sandbox.xpkg("lint").exits(1).prints(message).prints("xpkg.yaml:4");

    write_meta(sandbox, ">=v2.0.0", "{configuration: r.test/org/configuration-a, version: v1.0.0}");
    sandbox.write("own/network.yaml", composition("network", json!({})).to_string());
    sandbox
        .xpkg("lint -f own")
        .exits(1)
        .prints("Composition `network` is also shipped by `r.test/org/configuration-a`");
}

#[test]
fn one_provider_under_two_names_is_refused() {
    let mut graph = Graph::new(&[]);
    for name in ["one.test/org/provider-p", "two.test/org/provider-p", "two.test/other/provider-p"] {
        let [first, second] = ["A", "B"].map(|kind| crd(kind, "example.org/v1", "type: object"));
        graph.publish(&format!("{name}:v1.0.0"), |package| package.holding(first).holding(second));
    }
    let lint = |other: &str| graph.want(&["one.test/org/provider-p=v1.0.0", other]).xpkg("lint").exits(1);
    lint("two.test/org/provider-p=v1.0.0").reports("`org-provider-p`");
    lint("two.test/other/provider-p=v1.0.0").prints("both ship CustomResourceDefinition `as.example.org`, and 1 more");
}

#[test]
fn a_function_is_called_by_the_name_that_it_gets() {
    let mut graph = Graph::new(&["r.test/team/function-x:v1.0.0"]);
    graph.publish("configuration-a:v1.0.0 r.test/team/function-x=v1.0.0", |package| {
        package.holding(calling("function-x"))
    });
    let sandbox = graph.want(&["configuration-a=v1.0.0"]);
    sandbox.xpkg("lint").exits(1).prints("will be installed as `team-function-x`, not `function-x`");
    let renamed = "  - {package: r.test/team/function-x, version: v1.0.0, name: function-x}\n";
    sandbox.write("xpkg.yaml", sandbox.read("xpkg.yaml") + renamed);
    sandbox.xpkg("lint --deny-warnings").ok();

    write_meta(sandbox, ">=v2.0.0", "{function: r.test/team/function-x, version: v1.0.0}");
    let lint = |name: &str| {
        sandbox.write("own/app.yaml", calling(name).to_string());
        sandbox.xpkg("lint -f own --allow unknown-type")
    };
    lint("function-x").exits(1).prints("use `name: team-function-x`");
    lint("kcl").exits(1).prints("no function in the graph will be installed as `kcl`");
    lint("team-function-x").ok().reports("1 allowed");
}

#[test]
fn a_feature_is_an_error_only_where_no_admitted_version_has_it() {
    let mut graph = Graph::new(&[]);
    let old = composition("old", json!({"resources": []}));
    graph.publish("configuration-old:v1.0.0", |package| package.holding(&old));
    let sandbox = graph.want(&["configuration-old=v1.0.0"]);
    sandbox.xpkg("lint --crossplane-version v1.20.0 --deny-warnings").ok();
    sandbox.xpkg("lint --crossplane-version v2.0.0").exits(1).prints("`spec.resources` of a Composition is gone");

    sandbox.write("own/old.yaml", old.to_string());
    for (admitted, expected) in [
        ("<v2.0.0", &[][..]),
        (">=v1.14.0", &["own/old.yaml:1 warning unsupported-feature"]),
        (">=v2.0.0", &["own/old.yaml:1 error unsupported-feature"]),
    ] {
        write_meta(sandbox, admitted, "");
        assert_finds(sandbox.xpkg("lint -f own --json --allow unknown-type"), expected);
    }
}

#[test]
fn constraints_are_read_as_each_admitted_version_reads_them() {
    let mut graph = Graph::new(&["provider-a:v1.0.0"]);
    graph.publish("provider-new:v1.0.0", |package| package.with("/spec/crossplane", json!({"version": ">=v2.1.0"})));
    for (admitted, package, version, expected, text) in [
        (">=v2.0.0", "a", "<2", Some("warning"), "before 2.3 accepts"),
        (">=v2.3.0", "a", "<2", None, r#""findings": []"#),
        (">=v2.0.0", "a", ">=v1.0.0 <v2.0.0", Some("warning"), "before 2.3 cannot parse"),
        ("<v2.0.0", "a", ">=v1.0.0 <v2.0.0", Some("error"), "before 2.3 cannot parse"),
        (">=v2.0.0", "a", ">=v1.0.0, <v2.0.0", None, r#""findings": []"#),
        (">=v2.0.0", "new", "v1.0.0", Some("warning"), "requires Crossplane `>=v2.1.0`, but 2.0 is admitted"),
        ("<v2.0.0", "new", "v1.0.0", Some("error"), "but 1.20 is admitted"),
    ] {
        write_meta(
            &graph.sandbox,
            admitted,
            &format!("{{provider: r.test/org/provider-{package}, version: '{version}'}}"),
        );
        let expected = Vec::from_iter(expected.map(|severity| format!("own/crossplane.yaml:6 {severity} constraint")));
        assert_finds(graph.sandbox.xpkg("lint -f own --json"), &expected).prints(text);
    }
}

#[test]
fn an_image_config_must_be_able_to_match() {
    let config = |prefixes: &str, rest: &str| {
        format!(
            "---\napiVersion: pkg.crossplane.io/v1beta1\nkind: ImageConfig\nmetadata: {{name: a}}\nspec:\n  {rest}\n  matchImages: {prefixes}\n"
        )
    };
    let secret = "registry: {authentication: {pullSecretRef: {name: login}}}";
    let text = [
        config("[{prefix: 'https://other.test/org'}] #! error image-config", secret),
        config("[{prefix: 'other.test/*'}] #! error image-config", secret),
        config("[{prefix: up.test}]", "rewriteImage: {prefix: mirror.test}"),
        config(
            "[{prefix: up.test/org}] #! error image-config",
            &format!("{secret}\n  verification: {{provider: Cosign}}"),
        ),
        config("[{prefix: mirror.test/org}]", secret),
        config("[{prefix: up.test}, {prefix: mirror.test}]", secret),
        config("[{prefix: mirrored.test}] #! error image-config", secret),
    ]
    .concat();
    let sandbox = Sandbox::new();
    sandbox.write("configs.yaml", &text);
    sandbox.write(
        "xpkg.yaml",
        "crossplane: v2.3.4\npackages: []\nresources: [configs.yaml]\nmirrors: [{from: mirrored.test, to: own.test}]",
    );
    assert_finds(sandbox.xpkg("lint --json"), &announced("configs.yaml", &text));
    sandbox
        .xpkg("lint")
        .exits(1)
        .prints("write `other.test/org`")
        .prints("this pull secret and this signature policy will never apply");
}
