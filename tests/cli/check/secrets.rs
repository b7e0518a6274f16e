//! No mistake in or near a Secret makes a command show its value, which is `hunter2` throughout.

use super::crd;
use crate::support::Sandbox;

const VALUE: &str = "hunter2";
const HEAD: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n";

/// Ends of a Secret that make it no longer YAML.
const SYNTAX_ERRORS: [&str; 12] = [
    "stringData:\n  password: hunter2: x\n",
    "stringData:\n  password: \"hunter2\n",
    "stringData:\n  password: *hunter2\n",
    "stringData:\n  password: !a!hunter2 x\n",
    "stringData:\n  password: @hunter2\n",
    "stringData:\n\tpassword: hunter2\n",
    "stringData:\n  user: a\n  password:hunter2\n  other: b\n",
    "stringData:\n  password:\u{a0}hunter2\n  other: b\n",
    "stringData:\n  config: |\n      first\n    hunter2: x\n",
    "stringData: {password: hunter2]\n",
    "stringData:\n  <<: hunter2\n",
    "data:\n  password: !!binary hunter2!\n",
];

/// Lints `text` in every format. There must be a finding of `code`, and no trace of the value.
#[track_caller]
fn assert_masked(text: &str, code: &str) {
    let sandbox = Sandbox::new();
    let embedded = "{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}";
    let spec = format!("{{type: object, properties: {{manifest: {embedded}}}}}");
    sandbox.write("crd.yaml", crd("Object", "kubernetes.crossplane.io/v1", &spec).to_string());
    sandbox.write("secret.yaml", text);
    for format in ["--format text", "--format github", "--json"] {
        let run = sandbox.xpkg(&format!("lint crd.yaml secret.yaml --deny-warnings --show-unchecked {format}"));
        run.exits(1).prints(code).never_says(VALUE);
    }
}

#[test]
fn a_snippet_keeps_the_key_and_masks_the_value() {
    let sandbox = Sandbox::new();
    sandbox.write("secret.yaml", format!("{HEAD}stringData:\n  password: old\n  password: hunter2 # or hunter2\n"));
    insta::assert_snapshot!(sandbox.xpkg("lint secret.yaml").ok().stdout, @r"
    warning[duplicate-key]: `password` appears twice; the last one wins
     --> secret.yaml:6:3
      |
    6 |   password: ***
      |   ^^^^^^^^^^^^^
      |
      = fix: keep one
    ");
}

#[test]
fn a_syntax_error_is_masked() {
    for end in SYNTAX_ERRORS {
        assert_masked(&format!("{HEAD}{end}"), "malformed");
    }
}

#[test]
fn a_secret_on_one_line_is_masked() {
    assert_masked(r#"{"data":{"a":"hunter2","a":"hunter2"},"apiVersion":"v1","kind":"Secret"}"#, "duplicate-key");
    assert_masked("a: b\n--- {apiVersion: v1, kind: Secret, data: {a: hunter2}", "malformed");
}

#[test]
fn a_value_that_became_a_key_is_masked() {
    assert_masked(&format!("{HEAD}stringData: {{password:hunter2, password:hunter2}}"), "duplicate-key");
    assert_masked(&format!("{HEAD}stringData: {{hunter2, hunter2}}"), "duplicate-key");
}

#[test]
fn a_secret_with_a_wrong_kind_or_field_is_masked() {
    for (kind, field) in
        [("kind: Secert", "values"), ("Kind: secret", "values"), ("kind: Opaque", "stringData"), ("", "data")]
    {
        assert_masked(&format!("apiVersion: v1\n{kind}\n{field}: {{a: hunter2, a: hunter2}}"), "duplicate-key");
    }
}

#[test]
fn what_a_stray_separator_cuts_off_is_masked() {
    assert_masked(&format!("{HEAD}stringData:\n---\n  password: hunter2\n"), "missing-field");
}

#[test]
fn the_environment_of_a_runtime_config_is_masked() {
    let start =
        "apiVersion: pkg.crossplane.io/v1beta1\nkind: DeploymentRuntimeConfig\nenv:\n- name: A\n  value: hunter2\n";
    assert_masked(&format!("{start}  value: hunter2\n"), "duplicate-key");
    assert_masked(&format!("{start} value: hunter2\n"), "malformed");
}

#[test]
fn a_secret_in_a_list_is_masked() {
    let items = "- {apiVersion: v1, kind: ConfigMap}\n- {apiVersion: v1, kind: Secret, data: {a: hunter2, a: hunter2}}";
    assert_masked(&format!("apiVersion: v1\nkind: List\nitems:\n{items}"), "duplicate-key");
}

const OBJECT: &str = "apiVersion: kubernetes.crossplane.io/v1\nkind: Object\nmetadata: {name: a}\nspec:
  manifest:
    apiVersion: v1
    kind: Secret\n";

#[test]
fn a_secret_in_an_object_is_masked() {
    assert_masked(&format!("{OBJECT}  stringData: {{password: hunter2}}"), "unknown-field");
    assert_masked(&format!("{OBJECT}    metadata: hunter2"), "wrong-type");
    assert_masked(&format!("{OBJECT}    metadata: {{password=hunter2}}"), "unknown-field");
}

#[test]
fn an_anchor_outside_the_secret_is_masked() {
    assert_masked(&format!("shared: &value hunter2\n{OBJECT}    data: {{password: *value}}"), "unknown-field");
}

#[test]
fn a_secret_in_a_composition_is_masked() {
    let text = "apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nmetadata: {name: a}\nspec:
  resources:
    - base: {apiVersion: v1, kind: Secret}
      patches:
        - {toFieldPath: data.password, transforms: [{type: string, string: {fmt: hunter2}}]}";
    assert_masked(text, "patch-path");
}

#[test]
fn the_documents_beside_a_secret_are_shown() {
    let sandbox = Sandbox::new();
    let secret = format!("{HEAD}data: {{password: hunter2}}");
    sandbox.write("all.yaml", format!("{secret}\n---\napiVersion: v1\nkind: ConfigMap\ndata: {{a: 1, a: 2}}"));
    sandbox.xpkg("lint all.yaml").ok().prints("data: {a: 1, a: 2}");
    sandbox.write("all.yaml", format!("{secret}\n---\nkind: Provider\nname: a: b\n---\n{secret}"));
    sandbox.xpkg("lint all.yaml").exits(1).prints("name: a: b");
}

fn package_with(path: &str, text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("crossplane.yaml", "apiVersion: meta.pkg.crossplane.io/v1\nkind: Configuration\nmetadata: {name: a}");
    sandbox.write(path, text);
    sandbox
}

#[test]
fn a_secret_that_a_package_may_not_hold_is_masked() {
    let sandbox = package_with("secret.yaml", "{apiVersion: v1, kind: Secret, data: {password: hunter2}}");
    sandbox.xpkg("lint").exits(1).prints("may not hold `Secret`").never_says(VALUE);
}

#[test]
fn a_warning_of_build_masks_a_value_that_became_a_key() {
    let sandbox = package_with("examples/a.yaml", &format!("{HEAD}data: {{password:hunter2, password:hunter2}}"));
    sandbox.xpkg("build -o a.xpkg").ok().reports("a.yaml:4: key `***` appears twice").never_says(VALUE);
}

#[test]
fn other_commands_name_only_the_line_of_a_syntax_error() {
    for end in SYNTAX_ERRORS {
        let sandbox = package_with("secret.yaml", &format!("{HEAD}{end}"));
        sandbox.write("../cluster/xpkg.yaml", "crossplane: v2.3.4\npackages: []\nresources: [../work/secret.yaml]");
        sandbox.xpkg("lock -f ../cluster").ok();
        for command in ["build", "diff . .", "get-crds secret.yaml", "import secret.yaml", "export -f ../cluster"] {
            sandbox.xpkg(command).exits(2).reports("secret.yaml:").never_says(VALUE).never_says("`@");
        }
    }
}

#[test]
fn a_secret_given_as_a_lock_or_a_root_file_is_not_quoted() {
    let sandbox = Sandbox::new();
    for text in ["apiVersion:v1\nkind:Secret\nstringData:\"hunter2\"", "{password:hunter2, kind: Secret}"] {
        sandbox.write("secret.yaml", text);
        for command in ["diff secret.yaml secret.yaml", "lock -f secret.yaml"] {
            sandbox.xpkg(command).exits(2).reports("secret.yaml:1").never_says(VALUE);
        }
    }
}
