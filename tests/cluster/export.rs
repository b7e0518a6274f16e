//! Export and import of files, which need no cluster and no registry.

use serde_json::{Value, json};

use crate::harness::api::{items, name, text};
use crate::harness::documents;
use crate::manual::assert_is_documented;
use crate::need;
use crate::support::fixture::{Layout, Package};
use crate::support::{Sandbox, parts, repository};

const ACME: &str = "registry.example.com/acme";

/// The test platform, locked. `more` is added to its `xpkg.yaml`.
pub fn project(more: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox
        .set("XPKG_OFFLINE", "true")
        .set("XPKG_MIRROR", format!("oci:{}", repository("registry-fixtures/platform").display()));
    sandbox.copy_in(&repository("testdata/project"), ".");
    sandbox
        .write("xpkg.yaml", format!("name: demo\npackages:\n- {{package: {ACME}/platform, version: v1.0.0}}\n{more}"));
    sandbox.xpkg("lock").ok();
    sandbox
}

fn position(objects: &[Value], suffix: &str) -> usize {
    objects.iter().position(|object| name(object).ends_with(suffix)).unwrap()
}

#[test]
fn yaml_pins_every_package_and_is_the_same_each_time() {
    let sandbox = project("resources: [provider-config.yaml]");
    let (stream, lock) = (sandbox.xpkg("export").ok().stdout, sandbox.xpkg("lock --json").ok().json());
    assert_eq!(project("resources: [provider-config.yaml]").xpkg("export").ok().stdout, stream);
    let objects = documents(&stream);
    assert_eq!(objects.len(), items(&lock["packages"]).len() + 1);
    for locked in items(&lock["packages"]) {
        let reference =
            format!("{}:{}@{}", text(&locked["package"]), text(&locked["version"]), text(&locked["digest"]));
        let spec = json!({"package": reference, "skipDependencyResolution": true});
        assert!(objects.iter().any(|object| object["kind"] == locked["kind"] && object["spec"] == spec), "{stream}");
    }
    assert_eq!(objects.last().unwrap()["kind"], "ProviderConfig");

    assert_is_documented("docs/gitops.md", 0, &sandbox.xpkg("export --json").ok().json());
    assert_is_documented("docs/gitops.md", 1, &sandbox.xpkg("export --json -o out").ok().json());

    sandbox.write("provider-config.yaml", "---\n# A comment\nkind: ProviderConfig\n");
    sandbox.xpkg("export").exits(2).reports("provider-config.yaml:3").reports("`apiVersion`");
    sandbox.write("xpkg.yaml", sandbox.read("xpkg.yaml").replace("v1.0.0", "v2.0.0"));
    sandbox.xpkg("export").exits(1).reports("is stale");
}

#[test]
fn a_tag_pin_names_the_mirror_itself() {
    let sandbox =
        project("pin: tag\nmirrors: [{from: registry.example.com, to: mirror.example.com/xp, pullSecret: login}]");
    let objects = documents(&sandbox.xpkg("export").ok().stdout);
    let config =
        |prefix: &str| &objects.iter().find(|it| it["spec"]["matchImages"][0]["prefix"] == prefix).unwrap()["spec"];
    let pin = config(&format!("{ACME}/platform:v1.0.0"));
    assert!(text(&pin["rewriteImage"]["prefix"]).starts_with("mirror.example.com/xp/acme/platform:v1.0.0@sha256:"));
    assert_eq!(config("registry.example.com/")["rewriteImage"]["prefix"], "mirror.example.com/xp/");
    assert_eq!(config("mirror.example.com/xp/")["registry"]["authentication"]["pullSecretRef"]["name"], "login");
    assert!(position(&objects, "provider-family-acme") < position(&objects, "acme-platform"));
    // The packages are read from the first mirror, and the cluster pulls from the first that is a registry.
    let layout = repository("registry-fixtures/platform");
    sandbox
        .xpkg(&format!("export --mirror oci:{} --mirror other.example.com", layout.display()))
        .ok()
        .prints("other.example.com/registry.example.com/")
        .never_says("mirror.example.com");
}

#[test]
fn a_tag_pin_is_written_as_its_dependants_ask_or_not_at_all() {
    let sandbox = Sandbox::new();
    let mut layout = Layout::new(&sandbox.path("upstream"));
    let mut add = |name: &str, needs: &[(&str, &str)]| {
        let reference = format!("r.test/org/{name}:v1.0.0");
        let need =
            |package: Package, (name, version): &(&str, &str)| package.needs(&format!("r.test/org/{name}"), version);
        layout.add(&reference, &needs.iter().fold(Package::at(&reference), need))
    };
    let digest = add("provider-x", &[]);
    add("by-digest", &[("provider-x", &digest)]);
    add("by-range", &[("provider-x", ">=v1.0.0")]);
    add("hen", &[("egg", "v1.0.0")]);
    add("egg", &[("hen", "v1.0.0")]);
    layout.save();
    let export = |pin: &str, roots: &[&str]| {
        let roots: Vec<_> =
            roots.iter().map(|name| json!({"package": format!("r.test/org/{name}"), "version": "v1.0.0"})).collect();
        sandbox.write("xpkg.yaml", json!({"pin": pin, "packages": roots}).to_string());
        sandbox.xpkg("lock --mirror oci:upstream").ok();
        sandbox.xpkg("export --mirror oci:upstream")
    };
    let source = |roots: &[&str]| {
        let objects = documents(&export("tag", roots).ok().stdout);
        objects.iter().find(|object| object["kind"] == "Provider").unwrap()["spec"]["package"].clone()
    };
    // Crossplane's Lock matches `repo:tag@digest` to neither kind of dependency.
    assert_eq!(source(&["by-range"]), "r.test/org/provider-x:v1.0.0");
    assert_eq!(source(&["by-digest"]), format!("r.test/org/provider-x@{digest}"));
    export("tag", &["by-digest", "by-range"])
        .exits(1)
        .reports("a digest and another for a range")
        .reports("pin: digest");
    export("tag", &["hen"]).exits(1).reports("stops at the cycle");
    export("digest", &["by-digest", "by-range", "hen"]).ok();
}

#[test]
fn argocd_gets_waves_and_prunes_nothing() {
    let objects =
        documents(&project("pin: tag\nresources: [provider-config.yaml]").xpkg("export --format argocd").ok().stdout);
    let annotation =
        |index: usize, key: &str| text(&objects[index]["metadata"]["annotations"][format!("argocd.argoproj.io/{key}")]);
    let order = [
        0,
        position(&objects, "provider-family-acme"),
        position(&objects, "acme-platform"),
        position(&objects, "default"),
    ];
    assert!(
        order
            .map(|index| annotation(index, "sync-wave").parse::<u32>().unwrap())
            .is_sorted_by(|left, right| left < right)
    );
    assert!((0..objects.len()).all(|index| annotation(index, "sync-options").contains("Prune=false")));
}

#[test]
fn flux_gets_a_chain_of_kustomizations() {
    let sandbox = project("pin: tag\nresources: [provider-config.yaml]");
    sandbox.xpkg("export --format flux -o clusters/dev").ok();
    sandbox.xpkg("export --format flux").ok().prints("# Source: resources/objects.yaml");
    let kubectl = need!(parts::program("kubectl"));
    let build = |path: &str| documents(&sandbox.run(&kubectl, &format!("kustomize {path}")).ok().stdout);
    let (chain, mut count) = (documents(&sandbox.read("clusters/dev/sync.yaml")), 0);
    assert_eq!(build("clusters/dev").len(), chain.len());
    for (index, link) in chain.iter().enumerate() {
        let (spec, objects) = (&link["spec"], build(text(&link["spec"]["path"])));
        assert_eq!(spec["prune"], false);
        assert_eq!(spec["dependsOn"][0]["name"].as_str(), index.checked_sub(1).map(|before| name(&chain[before])));
        assert_eq!(
            items(&spec["healthChecks"]).len(),
            objects.iter().filter(|it| it["spec"]["package"].is_string()).count()
        );
        count += objects.len();
    }
    assert_eq!(count, documents(&sandbox.xpkg("export").ok().stdout).len());
}

#[test]
fn helm_values_hold_the_closure_or_say_what_they_cannot() {
    let sandbox = project("pin: tag");
    sandbox.xpkg("export --format helm-values -o chart").ok().reports("digests are not enforced");
    let values = documents(&sandbox.read("chart/values.yaml")).remove(0);
    assert!(items(&values["configuration"]["packages"]).contains(&json!(format!("{ACME}/platform:v1.0.0"))));
    let lock = sandbox.xpkg("lock --json").ok().json();
    assert_eq!(sandbox.xpkg("import chart/values.yaml -f chart --json").ok().json()["packages"], lock["packages"]);
    assert_eq!(
        items(&documents(&sandbox.read("chart/xpkg.yaml"))[0]["packages"]).len(),
        items(&lock["packages"]).len()
    );

    let named =
        format!("- {{package: {ACME}/provider-family-acme, version: '*', name: family, revisionHistoryLimit: 2}}");
    let run = project(&format!("{named}\nmirrors: [{{to: mirror.example.com}}]\nresources: [provider-config.yaml]"))
        .xpkg("export --format helm-values")
        .exits(1);
    assert_eq!(run.stdout, "");
    ["digest pins", "mirrors", "resources", "the name of", "the options of"]
        .iter()
        .fold(run, |run, what| run.reports(&format!("cannot express {what}")));
}

#[test]
fn a_k3d_file_survives_variable_expansion() {
    let sandbox = project("resources: [script.yaml]");
    let data = json!({"run": "echo $HOME ${PATH} $$\n  \"naïve\" \\$x\u{2028}"});
    sandbox.write(
        "script.yaml",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "script"}, "data": data})
            .to_string()
            .replace('\u{2028}', "\\u2028"),
    );
    sandbox.xpkg("export --format k3d").exits(1).reports("--crossplane-version");
    let config =
        documents(&sandbox.xpkg("export --format k3d --crossplane-version v2.3.4").ok().never_says("$").stdout)
            .remove(0);
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(keys(&config), ["apiVersion", "kind", "metadata", "servers", "files"]);
    assert!(items(&config["files"]).iter().all(|file| keys(file) == ["destination", "nodeFilters", "source"]));
    let objects: Vec<_> = items(&config["files"]).iter().flat_map(|file| documents(text(&file["source"]))).collect();
    assert_eq!(objects[position(&objects, "script")]["data"], data);
    assert!(objects.iter().all(|object| object["metadata"]["labels"]["objectset.rio.cattle.io/prune"] == "false"));
}

#[test]
fn a_name_that_k3d_or_flux_would_reject_is_refused() {
    let sandbox = project("crossplane: v2.3.4");
    sandbox.write("xpkg.yaml", sandbox.read("xpkg.yaml").replace("demo", &"a".repeat(50)));
    sandbox.xpkg("export --format k3d").exits(1).reports("at most 32 characters");
    sandbox.xpkg("export --format flux").exits(1).reports("a shorter `name`");
    sandbox.xpkg("export").ok();
}

#[test]
fn text_stays_text_in_every_format() {
    let sandbox = project("crossplane: v2.3.4\nresources: [text.yaml]");
    let forged = "\n---\nkind: Forged\r---\u{85}---\u{2028}---\u{2029}\u{1b}[2J\u{7f}\u{9b}";
    let data: Value = forged
        .chars()
        .filter(|it| !it.is_ascii_graphic())
        .enumerate()
        .map(|(index, it)| (format!("k{index}"), format!("a{it}--- b")))
        .chain([("all".into(), forged.into())])
        .collect();
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "text"}, "data": data});
    let escape =
        |it: char| if it.is_ascii_graphic() || it == ' ' { it.into() } else { format!("\\u{:04x}", u32::from(it)) };
    sandbox.write("text.yaml", object.to_string().chars().map(escape).collect::<String>());
    for format in ["yaml", "argocd", "flux", "k3d"] {
        let stream = sandbox.xpkg(&format!("export --format {format}")).ok().stdout;
        assert!(stream.chars().all(|it| it == '\n' || it.is_ascii() && !it.is_control()), "{format}: {stream:?}");
        let mut objects = documents(&stream);
        if format == "k3d" {
            objects = items(&objects[0]["files"]).iter().flat_map(|file| documents(text(&file["source"]))).collect();
        }
        assert_eq!(objects[position(&objects, "text")]["data"], data, "{format}");
    }
}

#[test]
fn verification_is_refused_where_the_cluster_would_reject_our_signatures() {
    let mut sandbox = project("");
    sandbox.xpkg("export --verification").exits(1).reports("asks for no signature");
    sandbox.xpkg("keygen").ok();
    sandbox.xpkg("mirror --to oci:signed").ok();
    sandbox.set("XPKG_MIRROR", "oci:signed");
    sandbox.write("xpkg.yaml", format!("{}trust: [{{prefix: {ACME}, key: cosign.pub}}]", sandbox.read("xpkg.yaml")));
    sandbox.xpkg("export").exits(1).reports("no signature");
    for locked in items(&documents(&sandbox.read("xpkg.lock"))[0]["packages"]) {
        sandbox
            .xpkg(&format!(
                "sign oci:signed:{}:{} --key cosign.key",
                text(&locked["package"]),
                text(&locked["version"])
            ))
            .ok();
    }
    sandbox.xpkg("export").ok();
    sandbox.xpkg("export --verification").exits(1).reports("transparency log");
}

#[test]
fn manifests_are_imported_with_their_names_options_and_mirrors() {
    let sandbox = project("");
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "pkg.crossplane.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let family = json!({"package": format!("{ACME}/provider-family-acme:v1.0.0"), "runtimeConfigRef": {"name": "irsa"}, "revisionHistoryLimit": 1});
    let rewrite = json!({"matchImages": [{"prefix": "registry.example.com"}], "rewriteImage": {"prefix": "mirror.example.com/xp"}});
    let manifests = [
        object("Provider", "family", family),
        object("ImageConfig", "mirror", rewrite),
        object("DeploymentRuntimeConfig", "irsa", json!({})),
    ];
    sandbox.write("old/all.yaml", json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string());
    sandbox.xpkg("import old/all.yaml -f old").ok().reports("DeploymentRuntimeConfig `irsa`");
    insta::assert_snapshot!(sandbox.read("old/xpkg.yaml"), @"
    name: default
    pin: tag
    packages:
      - package: registry.example.com/acme/provider-family-acme
        version: v1.0.0
        name: family
        runtimeConfigRef:
          name: irsa
    mirrors:
      - from: registry.example.com
        to: mirror.example.com/xp
    ");
    sandbox.xpkg("lock --check -f old").ok();
    sandbox.xpkg("import provider-config.yaml --force").exits(2).reports("no package was found");
}

#[test]
fn a_k3d_config_is_imported_from_its_chart_values_and_its_files() {
    let sandbox = project("");
    let values = format!("provider:\n  packages: [{ACME}/provider-acme-storage:v1.1.0]\n");
    let chart = json!({"chart": "crossplane", "version": "2.1.0", "valuesContent": values});
    let chart =
        json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": {"name": "xp"}, "spec": chart});
    let spec = json!({"package": format!("{ACME}/function-compose:v0.1.0")});
    let function = json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "Function", "metadata": {"name": "compose"}, "spec": spec});
    sandbox.write("old/function.yaml", function.to_string());
    let files = json!([
        {"source": format!("{chart:#}"), "destination": "k3s-manifests-custom/crossplane.yaml"},
        {"source": "function.yaml", "destination": "k3s-manifests/function.yaml"},
        {"source": "not a manifest: [\n", "destination": "/etc/motd"},
    ]);
    sandbox
        .write("old/k3d.yaml", json!({"apiVersion": "k3d.io/v1alpha5", "kind": "Simple", "files": files}).to_string());
    sandbox.xpkg("import old/k3d.yaml -f new").ok().prints("provider-family-acme v1.1.0");
    insta::assert_snapshot!(sandbox.read("new/xpkg.yaml"), @"
    name: default
    crossplane: v2.1.0
    pin: tag
    packages:
      - package: registry.example.com/acme/function-compose
        version: v0.1.0
        name: compose
      - package: registry.example.com/acme/provider-acme-storage
        version: v1.1.0
    ");
}
