//! Checks that a command must make as its neighbours do.

use serde_json::{Value, json};

use crate::need;
use crate::sigstore::{self, ISSUER, SUBJECT, Sigstore};
use crate::support::registry::Registry;
use crate::support::{Run, Sandbox};
use crate::world::{ACME, Graph, locked, serve, signed_platform};

const TRUST: &str = "trust: [{prefix: r.test/org, key: cosign.pub}]\n";

fn append(sandbox: &Sandbox, path: &str, text: &str) {
    sandbox.write(path, sandbox.read(path) + text);
}

/// Makes a key, and signs each image of the layout `upstream` that is named.
fn sign(sandbox: &Sandbox, images: &[&str]) {
    if !sandbox.path("cosign.key").exists() {
        sandbox.xpkg("keygen").ok();
    }
    for image in images {
        sandbox.xpkg(&format!("sign oci:upstream:r.test/org/{image} --key cosign.key")).ok();
    }
}

fn images_in(sandbox: &Sandbox, layout: &str) -> Vec<String> {
    let listed = sandbox.xpkg(&format!("mirror --from oci:{layout} --to oci:unused --dry-run --json")).ok().json();
    let name = |image: &Value| image["source"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let mut names: Vec<_> = listed["images"].as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

#[test]
fn a_digest_that_exists_nowhere_is_a_no() {
    let mut graph = Graph::new(&["top:v1.0.0 base=v1.0.0"]);
    let digest = graph.publish("base:v1.0.0", |package| package);
    let sandbox = graph.want(&["top=v1.0.0"]);
    sandbox.xpkg("lock").ok();
    sandbox.write("xpkg.lock", sandbox.read("xpkg.lock").replace(&digest, &format!("sha256:{}", "0".repeat(64))));
    for command in ["export", "lint", "sbom", "mirror --to oci:out"] {
        let run = sandbox.xpkg(command).exits(1).reports("holds no such digest");
        assert_eq!(run.stdout, "", "{command}");
    }
    sandbox.xpkg("lock --upgrade base").ok();
    sandbox.xpkg("export").ok().prints(&digest);
}

#[test]
fn export_and_lint_check_the_lock_offline_from_the_cache() {
    let sandbox = signed_platform();
    let registry = need!(serve(&sandbox, "upstream", "registry.example.com"));
    append(&sandbox, "xpkg.yaml", &format!("trust: [{{prefix: {ACME}, key: cosign.pub}}]\n"));
    let mirror = format!("--mirror registry.example.com={}", registry.host);
    sandbox.xpkg(&format!("export --offline {mirror}")).exits(3).reports("is not cached");
    sandbox.xpkg(&format!("lock {mirror}")).ok();
    drop(registry);
    sandbox.xpkg(&format!("export --offline {mirror}")).ok().reports("Trusted 5 packages").prints("kind: Provider");
    sandbox.xpkg(&format!("lint --offline {mirror}")).ok().reports("Trusted 5 packages");
}

#[test]
fn mirror_judges_the_tag_that_it_copies_and_not_an_equal_version() {
    for (signed, unsigned) in [("v1.0.0", "1.0.0"), ("1.0.0", "v1.0.0")] {
        let graph = Graph::new(&["p:v1.0.0", "p:1.0.0"]);
        let sandbox = graph.want(&[]);
        sign(sandbox, &[&format!("p:{signed}")]);
        append(sandbox, "xpkg.yaml", TRUST);
        for named in [format!("r.test/org/p:{unsigned}"), format!("r.test/org/p:{signed} r.test/org/p:{unsigned}")] {
            sandbox
                .xpkg(&format!("mirror {named} --to oci:out"))
                .exits(1)
                .reports(&format!("`r.test/org/p:{unsigned}@"));
        }
        assert!(!sandbox.path("out/index.json").exists());
        sandbox.xpkg(&format!("mirror r.test/org/p:{signed} --to oci:out")).ok().reports("Trusted 1 package");
        assert_eq!(images_in(sandbox, "out"), [format!("p:{signed}")]);
    }
}

#[test]
fn mirror_takes_several_versions_of_a_package_with_each_closure() {
    let graph = Graph::new(&[
        "p:v1.0.0 base=v1.0.0",
        "p:v2.0.0 base=v2.0.0",
        "q:v1.0.0 base=v3.0.0",
        "base:v1.0.0",
        "base:v2.0.0",
        "base:v3.0.0",
    ]);
    let sandbox = &graph.sandbox;
    sandbox.xpkg("mirror r.test/org/p:v1.0.0 r.test/org/p:v2.0.0 --to oci:both").ok();
    assert_eq!(images_in(sandbox, "both"), ["base:v1.0.0", "base:v2.0.0", "p:v1.0.0", "p:v2.0.0"]);
    sandbox.xpkg("mirror r.test/org/p:v1.0.0 r.test/org/q:v1.0.0 --to oci:clashing").ok();
    assert_eq!(images_in(sandbox, "clashing"), ["base:v1.0.0", "base:v3.0.0", "p:v1.0.0", "q:v1.0.0"]);
}

#[test]
fn a_file_with_no_name_cannot_pass_a_policy() {
    let sandbox = Sandbox::new();
    sandbox.xpkg("init network -d network").ok();
    sandbox.xpkg("build -f network -o network.xpkg").ok();
    sandbox.write("xpkg.yaml", format!("packages: []\n{TRUST}"));
    sandbox.xpkg("copy network.xpkg oci:out:r.test/org/network:v1.0.0").exits(1).reports("no trust rule can cover it");
    sandbox.xpkg("push oci:out:r.test/org/network:v1.0.0").ok();
}

/// A signed provider for Crossplane 1.x that runs `controller`, an unsigned image. `written` makes its name from its digest.
fn provider_with_runtime(written: impl Fn(&str) -> String) -> Graph {
    let mut graph = Graph::new(&[]);
    let image = graph.layout.image("amd64", &[graph.layout.noise(1, 100)]);
    let digest = graph.layout.name("r.test/org/controller:v1", &image);
    graph.publish("provider-old:v1.0.0", |package| package.with("/spec/controller/image", written(&digest)));
    sign(graph.want(&["provider-old=v1.0.0"]), &["provider-old:v1.0.0"]);
    graph
}

#[test]
fn a_separate_runtime_image_must_pass_the_policy() {
    let graph = provider_with_runtime(|_| "r.test/org/controller:v1".into());
    let sandbox = &graph.sandbox;
    sandbox.xpkg("lock").ok();
    sandbox.xpkg("mirror --to oci:before.tar").ok();
    append(sandbox, "xpkg.yaml", TRUST);
    for command in [
        "lock",
        "verify",
        "verify --key cosign.pub",
        "verify r.test/org/provider-old:v1.0.0",
        "export --crossplane-version v1.20.0",
        "mirror --to oci:out",
        "mirror --from oci:before.tar --to oci:out",
    ] {
        sandbox
            .xpkg(command)
            .exits(1)
            .reports("`r.test/org/controller:v1@")
            .reports("no signature")
            .never_says("Trusted");
    }
    sign(sandbox, &["controller:v1"]);
    sandbox.xpkg("mirror --to oci:after.tar").ok().reports("Trusted 1 package and 1 runtime image");
    sandbox.xpkg("mirror --from oci:after.tar --to oci:out").ok();
}

#[test]
fn signed_metadata_vouches_for_a_runtime_image_that_it_names_by_digest() {
    let graph = provider_with_runtime(|digest| format!("r.test/org/controller@{digest}"));
    let sandbox = &graph.sandbox;
    let root_file = sandbox.read("xpkg.yaml");
    append(sandbox, "xpkg.yaml", TRUST);
    for command in ["lock", "mirror --to oci:gap.tar", "mirror --from oci:gap.tar --to oci:out"] {
        sandbox.xpkg(command).ok().reports("Trusted 1 package\n");
    }
    // Metadata that nobody had to sign vouches for nothing.
    let trust = "trust: [{prefix: r.test/org, key: cosign.pub}, {prefix: r.test/org/provider-old, unsigned: true}]";
    sandbox.write("xpkg.yaml", root_file + trust);
    for command in ["lock", "mirror --from oci:gap.tar --to oci:out"] {
        sandbox.xpkg(command).exits(1).reports("`r.test/org/controller@");
    }
}

fn runtime_config(name: &str, mut container: Value) -> Value {
    container["name"] = "package-runtime".into();
    let spec =
        json!({"deploymentTemplate": {"spec": {"selector": {}, "template": {"spec": {"containers": [container]}}}}});
    json!({"apiVersion": "pkg.crossplane.io/v1beta1", "kind": "DeploymentRuntimeConfig", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn the_image_in_a_runtime_config_must_pass_the_policy() {
    let mut graph = Graph::new(&["provider-a:v1.0.0"]);
    let digest = graph.publish("patched:v1.0.0", |package| package);
    let sandbox = graph.want(&["provider-a=v1.0.0"]);
    sign(sandbox, &["provider-a:v1.0.0"]);
    let registry = need!(serve(sandbox, "upstream", "r.test"));
    let patched = format!("{}/org/patched", registry.host);
    let root_file = sandbox.read("xpkg.yaml") + "resources: [config.yaml]\n";
    let export = |rule: &str, image: String| {
        let trust = format!("trust: [{{prefix: r.test, key: cosign.pub}}, {{prefix: '{patched}', {rule}}}]");
        sandbox.write("xpkg.yaml", format!("{root_file}{trust}"));
        sandbox.write("config.yaml", runtime_config("default", json!({"image": image})).to_string());
        sandbox.xpkg("lock").ok();
        sandbox.xpkg("export")
    };
    let (by_tag, by_digest) = (format!("{patched}:v1.0.0"), format!("{patched}@{digest}"));
    export("key: cosign.pub", by_digest.clone()).exits(1).reports("it has no signature").never_says("Trusted");
    export("unsigned: true", by_tag.clone()).ok();
    sandbox.xpkg(&format!("sign {by_tag} --key cosign.key")).ok();
    export("key: cosign.pub", by_tag).exits(1).reports("needs a registry and a digest");
    export("key: cosign.pub", by_digest).ok().reports("Trusted 1 runtime image");
}

#[test]
fn a_locked_version_that_has_no_tag_is_named_and_never_reaches_the_chart() {
    let graph = Graph::new(&["a:v1.0.0"]);
    let sandbox = graph.want(&["a=^v1"]);
    append(sandbox, "xpkg.yaml", "pin: tag\n");
    sandbox.xpkg("lock").ok();
    sandbox.write("xpkg.lock", sandbox.read("xpkg.lock").replace("v1.0.0", "v1.5.0"));
    for command in ["lock", "sbom", "mirror --to oci:out"] {
        sandbox.xpkg(command).ok().reports("there is no tag `r.test/org/a:v1.5.0`");
    }
    sandbox.xpkg("export --format helm-values").exits(1).reports("whose tag has moved or is gone");
}

#[test]
fn get_crds_refuses_an_edited_lock_beside_the_metadata() {
    let graph = Graph::new(&["provider-a:v1.0.0"]);
    let sandbox = &graph.sandbox;
    let spec = json!({"dependsOn": [{"provider": "r.test/org/provider-a", "version": "v1.0.0"}]});
    let meta = json!({"apiVersion": "meta.pkg.crossplane.io/v1", "kind": "Configuration", "metadata": {"name": "top"}, "spec": spec});
    sandbox.write("crossplane.yaml", meta.to_string());
    sandbox.xpkg("lock").ok();
    sandbox.xpkg("get-crds crossplane.yaml").ok();
    sandbox.write("xpkg.lock", sandbox.read("xpkg.lock").replace("kind: Provider", "kind: Function"));
    sandbox.xpkg("get-crds crossplane.yaml").exits(1).reports("kind");
}

#[test]
fn a_runtime_image_that_cannot_be_pinned_fails_a_policy() {
    let graph = provider_with_runtime(|_| "org/controller:v1".into());
    let sandbox = &graph.sandbox;
    sandbox.xpkg("lock").ok().reports("which is not locked");
    append(sandbox, "xpkg.yaml", TRUST);
    for command in ["lock", "lock --upgrade", "verify"] {
        sandbox.xpkg(command).exits(1).reports("its signature cannot be checked");
    }
    sandbox.xpkg("lock --crossplane-version v2.0.0").ok().reports("Trusted 1 package\n");
}

#[test]
fn a_command_says_when_the_project_around_it_redirects_it() {
    let sandbox = signed_platform();
    append(&sandbox, "xpkg.yaml", "mirrors: [{to: 'oci:upstream'}]\n");
    let package = format!("{ACME}/platform:v1.0.0");
    let told = format!("Reading {ACME}/platform from oci:upstream, a mirror in `xpkg.yaml`\n");
    for command in ["inspect @", "verify @ --key cosign.pub", "copy @ oci:out", "pull @", "extract @", "diff @ @"] {
        let command = command.replace('@', &package);
        sandbox.xpkg(&command).ok().reports(&told);
        sandbox.xpkg(&format!("{command} --mirror oci:upstream")).ok().never_says("a mirror in");
    }
}

#[test]
fn a_root_file_that_is_merely_there_does_not_choose_the_sigstore_for_a_named_signer() {
    let services = Sigstore::start();
    let mut graph = Graph::new(&["p:v1.0.0"]);
    let url = format!("http://{}", services.server.host);
    graph.sandbox.set("XPKG_FULCIO_URL", &url).set("XPKG_REKOR_URL", &url).set("SIGSTORE_ID_TOKEN", sigstore::token());
    let sandbox = graph.want(&["p=v1.0.0"]);
    sandbox.write("root.json", services.trusted_root());
    sandbox.xpkg("sign oci:upstream:r.test/org/p:v1.0.0 --keyless").ok();
    append(sandbox, "xpkg.yaml", "trustedRoot: root.json\n");
    sandbox.xpkg("lock").ok();
    for package in ["r.test/org/p:v1.0.0", ""] {
        let verify =
            |flags: &str| sandbox.xpkg(&format!("verify {package} --issuer {ISSUER} --subject {SUBJECT} {flags}"));
        verify("").exits(1).reports("is not trusted");
        verify("-f .").ok().prints("valid");
        verify("--trusted-root root.json").ok().prints("valid");
    }
}

#[test]
fn a_lock_of_the_lowest_versions_moves_only_what_is_named() {
    let graph = Graph::new(&["a:v1.0.0", "a:v2.0.0", "b:v1.0.0", "b:v2.0.0"]);
    let sandbox = graph.want(&["a=>=v1.0.0", "b=>=v1.0.0"]);
    assert_eq!(locked(sandbox, "--resolution lowest"), "a:v1.0.0 b:v1.0.0");
    assert_eq!(locked(sandbox, ""), "a:v1.0.0 b:v1.0.0");
    assert_eq!(locked(sandbox, "--upgrade --dry-run"), "a:v2.0.0 b:v2.0.0");
    assert_eq!(locked(sandbox, "--resolution highest --dry-run"), "a:v2.0.0 b:v2.0.0");
    assert_eq!(locked(sandbox, "--upgrade a"), "a:v2.0.0 b:v1.0.0");
    assert_eq!(locked(sandbox, ""), "a:v2.0.0 b:v1.0.0");
}

#[test]
fn mirror_and_export_give_the_same_image_configs() {
    let registry = need!(Registry::start());
    let sandbox = signed_platform();
    let host = &registry.host;
    append(&sandbox, "xpkg.yaml", &format!("mirrors: [{{from: {ACME}, to: '{host}/xp', pullSecret: login}}]\n"));
    let configs = |run: Run| -> Vec<Value> {
        let source = xpkg::yaml::Source::new("stdout".into(), run.ok().stdout);
        let objects = source.documents().unwrap().into_iter().map(|document| document.root().to_json());
        objects.filter(|object| object["kind"] == "ImageConfig").collect()
    };
    for rule in [format!("{ACME}={host}/xp"), format!("registry.example.com={host}/xp"), format!("{host}/xp")] {
        let mirrored = configs(sandbox.xpkg(&format!("mirror --mirror oci:upstream --to {rule}")));
        assert_eq!(mirrored[1]["spec"]["registry"]["authentication"], json!({"pullSecretRef": {"name": "login"}}));
        assert_eq!(mirrored, configs(sandbox.xpkg(&format!("export --mirror {rule}"))), "{rule}");
    }
}

#[test]
fn a_policy_that_says_less_than_it_seems_to_is_refused() {
    let sandbox = Sandbox::new();
    let keyless = |field: &str| format!("trust:\n  - prefix: r.test\n    issuer: https://issuer.test\n    {field}");
    for (trust, message) in [
        (keyless("subjectRegExp: tr@example.co"), "xpkg.yaml:5: `subjectRegExp` must start with `^`"),
        (keyless("subjectRegExp: ^a@example.com$|tr@example.co$"), "`subjectRegExp` must start with `^`"),
        ("trust: [{prefix: r.test, issuerRegExp: github, subject: me}]".into(), "`issuerRegExp` must start with `^`"),
        (
            "trust: [{prefix: r.test/a, key: k}, {prefix: r.test/a/, unsigned: true}]".into(),
            "both a signer and `unsigned",
        ),
        (
            "trust: [{prefix: r.test/a, unsigned: true}, {prefix: r.test/a, key: k}]".into(),
            "both a signer and `unsigned",
        ),
        ("trust:".into(), "`trust` has no rules"),
        ("trust: []".into(), "`trust` has no rules"),
    ] {
        sandbox.write("xpkg.yaml", format!("packages: []\n{trust}\n"));
        sandbox.xpkg("lock").exits(2).reports(message);
    }
    sandbox.write("xpkg.yaml", format!("packages: []\n{}\n", keyless("subjectRegExp: '^(a|b)@example\\.com$'")));
    sandbox.xpkg("lock").ok();
}

#[test]
fn unsigned_packages_are_counted_apart() {
    let graph = Graph::new(&["a:v1.0.0", "b:v1.0.0", "c:v1.0.0"]);
    let sandbox = graph.want(&["a=v1.0.0", "b=v1.0.0", "c=v1.0.0"]);
    sign(sandbox, &["a:v1.0.0"]);
    append(sandbox, "xpkg.yaml", "trust:\n  - {prefix: r.test, unsigned: true}\n");
    sandbox.xpkg("lock").ok().reports("Unsigned 3 packages, as the policy allows").never_says("Trusted");
    append(sandbox, "xpkg.yaml", "  - {prefix: r.test/org/a, key: cosign.pub}\n");
    insta::assert_snapshot!(sandbox.xpkg("lock").ok().stderr, @"
      Trusted 1 package
     Unsigned 2 packages, as the policy allows
    Unchanged xpkg.lock (3 packages)
    ");
}

#[test]
fn helm_values_are_refused_where_a_tag_would_not_hold_the_lock() {
    let mut graph = Graph::new(&["provider-a:v1.0.0"]);
    let sandbox = graph.want(&["provider-a=v1.0.0"]);
    append(sandbox, "xpkg.yaml", "pin: tag\n");
    let root_file = sandbox.read("xpkg.yaml");
    sign(sandbox, &["provider-a:v1.0.0"]);
    sandbox.xpkg("lock").ok();
    sandbox.xpkg("export --format helm-values").ok().prints("r.test/org/provider-a:v1.0.0");
    append(sandbox, "xpkg.yaml", TRUST);
    sandbox.xpkg("export --format helm-values").exits(1).reports("the digests that the trust policy verified");
    sandbox.write("xpkg.yaml", root_file);
    graph.publish("provider-a:v1.0.0", |package| package.with("/metadata/annotations/moved", "yes"));
    graph.sandbox.xpkg("export --format helm-values").exits(1).reports("whose tag has moved");
}

#[test]
fn a_file_that_is_picked_by_default_is_named_with_its_age() {
    let sandbox = Sandbox::new();
    sandbox.xpkg("init network -d network").ok();
    sandbox.xpkg("build -f network -o network.xpkg").ok();
    sandbox.run("touch", "-d '73 hours ago' network.xpkg").ok();
    for command in ["push oci:out:r.test/org/network:v1.0.0", "extract --from-xpkg"] {
        sandbox.xpkg(command).ok().reports("Using network.xpkg, written 3 days ago\n");
    }
}

#[test]
fn a_graph_that_is_solved_in_memory_says_so() {
    const TOLD: &str = "Solving in memory for the newest versions, since there is no `xpkg.lock`\n";
    let graph = Graph::new(&["a:v1.0.0"]);
    let sandbox = graph.want(&["a=v1.0.0"]);
    let commands = ["lint", "tree", "why a", "outdated"];
    for command in commands {
        sandbox.xpkg(command).ok().reports(TOLD);
    }
    sandbox.xpkg("lock").ok();
    for command in commands {
        sandbox.xpkg(command).ok().never_says("in memory");
    }
}

#[test]
fn an_export_holds_no_secret_until_it_is_told_to() {
    use std::os::unix::fs::PermissionsExt;
    let graph = Graph::new(&["provider-a:v1.0.0"]);
    let sandbox = graph.want(&["provider-a=v1.0.0"]);
    append(sandbox, "xpkg.yaml", "crossplane: v2.3.4\nresources: [resources.yaml]\n");
    sandbox.xpkg("lock").ok();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "hunter2"}});
    let wrapped = json!({"apiVersion": "kubernetes.crossplane.io/v1alpha2", "kind": "Object", "metadata": {"name": "login"}, "spec": {"forProvider": {"manifest": secret}}});
    let mut mistyped = secret.clone();
    mistyped["kind"] = "Secert".into();
    let with_variable = |name, value| runtime_config("login", json!({"env": [{"name": name, "value": value}]}));
    sandbox.write("resources.yaml", with_variable("GOOGLE_APPLICATION_CREDENTIALS", "/run/login.json").to_string());
    sandbox.xpkg("export").ok().prints("/run/login.json");
    for (resource, file) in [
        (secret, "configs"),
        (wrapped, "resources"),
        (mistyped, "configs"),
        (with_variable("API_TOKEN", "hunter2"), "configs"),
        (with_variable("HTTPS_PROXY", "http://ci:hunter2@proxy.test"), "configs"),
    ] {
        sandbox.write("resources.yaml", resource.to_string());
        for format in ["yaml", "argocd", "flux", "k3d", "flux --json", "flux --output out"] {
            let export = |flags: &str| sandbox.xpkg(&format!("export --format {format} {flags}"));
            export("").exits(1).reports("`login`").reports("`--secrets omit`").never_says("hunter2");
            export("--secrets omit").ok().reports("`login` is left out").never_says("hunter2");
        }
        sandbox.run("grep", "-r hunter2 out").exits(1);
        sandbox.xpkg("export --secrets include").ok().prints("hunter2");
        sandbox.xpkg("export --secrets include --format flux --output included").ok();
        let mode = sandbox.path(format!("included/{file}/objects.yaml")).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
}
