//! The journeys of the docs, with real packages and a placeholder for each dependency.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::api::{CRDS, DEPLOYMENTS, items, name, text};
use crate::harness::{Cluster, documents, eventually, holds};
use crate::need;
use crate::packages::{crd, crd_in, platform};
use crate::peers::assert_fits_k3d_schema;
use crate::sigstore::{self, ISSUER, Sigstore};
use crate::support::fixture::{Layout, Package};
use crate::support::manual::Page;
use crate::support::{Run, parts, repository};

const UPBOUND: &str = "xpkg.upbound.io/upbound";

/// Starts the layout `upstream`, which stands in for the public registries.
fn upstream(cluster: &Cluster, corpus: &Path, filter: impl Fn(&str) -> bool) -> Layout {
    let mut layout = Layout::new(&cluster.path("upstream"));
    let graph = serde_json::from_slice(&std::fs::read(corpus.join("graph.json")).unwrap()).unwrap();
    layout.add_graph(&graph, |name, _| filter(name));
    layout.save();
    layout
}

/// Locks against `upstream`, and fills the cluster's registry from it.
fn lock_and_mirror(cluster: &Cluster, project: &str) -> Value {
    let mirrors = format!("mirrors: [{{to: '{}'}}]", cluster.registry.host);
    cluster.write("xpkg.yaml", format!("crossplane: {}\n{mirrors}\n{project}", cluster.version));
    let lock = cluster.xpkg("lock --mirror oci:upstream --json").ok().json();
    cluster.xpkg("mirror --mirror oci:upstream").ok();
    lock
}

fn build_and_push(cluster: &Cluster, corpus: &Path, directory: &str, flags: &str, reference: &str) {
    cluster.copy_in(&corpus.join("packages").join(directory), directory);
    let root = if cluster.path(directory).join("package").is_dir() { "/package" } else { "" };
    cluster.xpkg(&format!("build -f {directory}{root} -e {directory}/examples {flags} -o built.xpkg")).ok();
    cluster.xpkg(&format!("push oci:upstream:{reference} -f built.xpkg")).ok();
}

/// The layout `testdata/runtime` holds one placeholder image.
fn runtime() -> String {
    format!("--embed-runtime-image oci:{}", repository("testdata/runtime").display())
}

#[test]
fn a_k3d_file_bootstraps_the_gcp_reference_platform() {
    let (corpus, cluster) = (need!(parts::corpus()), need!(Cluster::start()));
    let mut layout = upstream(&cluster, &corpus, |name| !name.ends_with("platform-ref-gcp"));
    // What provider-cloudinit names as its runtime image, on the registry that 1.20 assumes.
    layout.add("xpkg.crossplane.io/crossplane/provider-cloudinit-controller:VERSION", &Package::at("runtime:v1"));
    layout.save();
    build_and_push(&cluster, &corpus, "platform-ref-gcp-v0.9.0", "", &format!("{UPBOUND}/platform-ref-gcp:v0.9.0"));
    let roots = format!(
        "name: gcp\npackages:\n- {{package: {UPBOUND}/platform-ref-gcp, version: v0.9.0}}\n- {{package: {UPBOUND}/provider-gcp-gke, version: v1.0.2}}\n"
    );
    let lock = lock_and_mirror(&cluster, &roots);
    assert_eq!(items(&lock["packages"]).len(), 18);

    cluster.xpkg("export --format k3d -o out").ok();
    let config = documents(&cluster.read("out/k3d.yaml")).remove(0);
    assert_fits_k3d_schema(&cluster, &config);
    let manifests: Vec<_> = items(&config["files"]).iter().flat_map(|file| documents(text(&file["source"]))).collect();
    assert_eq!(manifests[0]["spec"]["version"], cluster.version[1..]);
    // The HelmChart is for k3s, and the harness has already done what it would.
    manifests[1..].iter().for_each(|object| _ = cluster.api.apply(object));
    eventually("every package is healthy", || cluster.xpkg("status -f xpkg.yaml").code == 0);
    assert_eq!(cluster.names().len(), 18);
    eventually("the platform's API is served", || {
        holds(&cluster.api.get(&format!("{CRDS}/xclusters.gcp.platformref.upbound.io")), "Established")
    });
    cluster.xpkg("install").ok().reports("nothing to change");

    // The page makes the same file, and the cluster is the one that k3d would have made from it.
    let by_tag = "mkdir tags && sed '1i pin: tag' xpkg.yaml > tags/xpkg.yaml && xpkg lock -f tags";
    let others = format!("{by_tag} && xpkg export -f tags --format helm-values > values.yaml");
    Page::read("docs/gitops.md")
        .replace("crossplane: v2.3.4", &format!("crossplane: {}", cluster.version))
        .replace("--context production", "--context test")
        .before("xpkg.yaml", "mkdir page && cd page && export XPKG_MIRROR=oci:../upstream")
        .before("xpkg export", &format!("{others} && export XPKG_MIRROR={}", cluster.registry.host))
        .follow(&cluster);
    assert_eq!(cluster.read("page/k3d.yaml"), cluster.read("out/k3d.yaml"));

    // The file can be imported again, and so can the cluster.
    for source in ["out/k3d.yaml", ""] {
        let again = cluster.xpkg(&format!("import {source} -f again --force --json")).ok().json();
        assert_eq!(again["packages"], lock["packages"]);
        cluster.xpkg("install -f again --dry-run").ok().never_says("Provider `").never_says("Configuration `");
    }

    let [provider, function] = ["provider-cloudinit", "function-go-templating"].map(|name| {
        let package = format!("xpkg.upbound.io/contrib/{name}");
        build_and_push(&cluster, &corpus, name, &runtime(), &format!("{package}:v0.1.0"));
        format!("- {{package: {package}, version: v0.1.0}}\n")
    });
    let lock = lock_and_mirror(&cluster, &format!("{roots}{provider}{function}"));
    cluster.xpkg("install").ok();
    for package in items(&lock["packages"]) {
        let name = text(&package["package"]).split_once('/').unwrap().1.replace('/', "-");
        cluster.assert_runs(&format!("{}s/{name}", text(&package["kind"]).to_lowercase()), text(&package["digest"]));
    }
    assert!(holds(&cluster.api.get(&format!("{CRDS}/configs.cloudinit.crossplane.io")), "Established"));
}

#[test]
fn rds_gets_its_family_its_role_and_its_provider_config() {
    let (corpus, cluster) = (need!(parts::corpus()), need!(Cluster::start()));
    let files = ["aws.upbound.io_providerconfigs.yaml", "rds.aws.upbound.io_instances.yaml"];
    let paths = files.map(|file| format!("provider-aws/package/crds/{file}"));
    cluster.run("tar", &format!("xf {} {}", corpus.join("provider-aws.tar.xz").display(), paths.join(" "))).ok();
    let [provider_config, instance] = paths.map(|path| documents(&cluster.read(&path)).remove(0));
    let (family, rds) = (format!("{UPBOUND}/provider-family-aws"), format!("{UPBOUND}/provider-aws-rds"));
    let mut layout = upstream(&cluster, &corpus, |name| name == family || name == rds);
    let at = |repository: &str| format!("{repository}:v1.9.1");
    let digests = [
        layout.add(&at(&family), &Package::at(&at(&family)).holding(provider_config)),
        layout.add(&at(&rds), &Package::at(&at(&rds)).needs(&family, ">= 0.0.0").holding(instance)),
    ];
    let helm = "xpkg.crossplane.io/crossplane-contrib/provider-helm";
    let [_, updated] =
        ["v1.0.0", "v1.0.2"].map(|tag| format!("{helm}:{tag}")).map(|it| layout.add(&it, &Package::at(&it)));
    layout.save();

    let mirror =
        format!("xpkg -q mirror --from oci:upstream --to {0} && export XPKG_MIRROR={0}", cluster.registry.host);
    let page = Page::read("docs/cluster.md").before("xpkg lock", &mirror);
    let log = page.follow(&cluster).never_says("cannot get referenced").stdout;
    assert!(log.find("Applied DeploymentRuntimeConfig").unwrap() < log.find("Healthy").unwrap(), "{log}");
    cluster.assert_runs("providers/crossplane-contrib-provider-helm", &updated);
    let login = cluster.api.get("/apis/aws.upbound.io/v1beta1/providerconfigs/default");
    assert_eq!(login["spec"], json!({"credentials": {"source": "IRSA"}}));

    // Tag pins through a mirror are the longest way round.
    lock_and_mirror(&cluster, &format!("pin: tag\n{}", cluster.read("xpkg.yaml")));
    cluster.xpkg("install").ok();
    cluster.assert_runs("providers/upbound-provider-family-aws", &digests[0]);
    cluster.assert_runs("providers/provider-aws-rds", &digests[1]);
    assert_eq!(cluster.lock_entries(), ["provider-aws-rds:v1.9.1", "provider-family-aws:v1.9.1"]);
    let deployments = cluster.api.list(DEPLOYMENTS);
    let pod =
        &deployments.iter().find(|it| name(it).starts_with("provider-aws-rds-")).unwrap()["spec"]["template"]["spec"];
    assert_eq!(pod["serviceAccountName"], "provider-aws-rds");
    let image = text(&pod["containers"][0]["image"]);
    assert!(image.starts_with(&format!("{}/{rds}", cluster.registry.host)) && image.ends_with(&digests[1]), "{image}");

    assert_accepts_verification(&cluster, &rds, &family);

    let owners =
        || cluster.api.get(&format!("{CRDS}/instances.rds.aws.upbound.io"))["metadata"]["managedFields"].to_string();
    cluster.xpkg("install --apis-only").ok().reports("left alone 2 CRDs that Crossplane controls");
    assert!(owners().contains("manager") && !owners().contains("xpkg"));
}

/// Signs one package with a key and one without, both in a transparency log, and has the API server judge the export.
fn assert_accepts_verification(cluster: &Cluster, package: &str, family: &str) {
    let services = Sigstore::start();
    cluster.write("root.json", services.trusted_root());
    cluster.xpkg("keygen").ok();
    let rules = format!(
        "[{{prefix: {package}, key: cosign.pub}}, {{prefix: {UPBOUND}, issuer: '{ISSUER}', subjectRegExp: '^https://ci'}}]"
    );
    cluster.write("signed.yaml", format!("{}\ntrustedRoot: root.json\ntrust: {rules}", cluster.read("xpkg.yaml")));
    let sign = |repository: &str, how: &str| {
        let url = format!("http://{}", services.server.host);
        let mut command = cluster.xpkg_command(&format!("sign oci:upstream:{repository}:v1.9.1 {how}"));
        Run::of(
            command
                .env("XPKG_FULCIO_URL", &url)
                .env("XPKG_REKOR_URL", &url)
                .env("SIGSTORE_ID_TOKEN", sigstore::token()),
        )
        .ok();
    };
    let export = || cluster.xpkg("export -f signed.yaml --verification --mirror oci:upstream");
    sign(family, "--keyless --format legacy");
    sign(package, "--key cosign.key --tlog --format bundle");
    export().exits(1).reports(&format!("the signature of `{package}`")).never_says(family);
    sign(package, "--key cosign.key --tlog --format legacy");
    let objects = documents(&export().ok().reports("`trustedRoot`").stdout);
    let added = objects.iter().filter(|it| it["kind"] == "Secret" || it["spec"]["verification"].is_object());
    let stored: Vec<_> = added.map(|object| cluster.api.apply(object)).collect();
    let [secret, keyless, keyed] = &stored[..] else { panic!("{stored:?}") };
    let authority = |config: &Value| config["spec"]["verification"]["cosign"]["authorities"][0].clone();
    assert_eq!(authority(keyed)["key"]["secretRef"]["name"], name(secret));
    assert_eq!(keyed["spec"]["matchImages"][0]["prefix"], format!("{}/{package}:", cluster.registry.host));
    assert_eq!(
        authority(keyless)["keyless"]["identities"],
        json!([{"issuer": ISSUER, "subjectRegExp": "^https://ci"}])
    );
}

#[test]
fn apis_alone_need_no_crossplane() {
    let cluster = need!(Cluster::bare());
    let mut converted = crd_in("other.example.org", "Queue", &["v1", "v2"]);
    converted["spec"]["conversion"] = json!({"strategy": "Webhook"});
    cluster.publish([
        ("provider-storage:v1.0.0", Package::at("provider-storage:v1.0.0").holding(crd("Bucket")).holding(converted)),
        ("platform:v1.0.0", platform(&cluster, "v1.0.0")),
    ]);
    cluster.project("packages: [{package: '@platform', version: v1.0.0}]");
    cluster
        .xpkg("install")
        .exits(3)
        .reports("Crossplane is not installed")
        .reports("helm install")
        .reports("--apis-only");
    cluster.xpkg("install --context elsewhere").exits(2).reports("elsewhere");
    cluster.xpkg("install --apis-only --dry-run").ok().reports("3 CRDs");
    assert!(cluster.api.list(CRDS).is_empty());

    cluster.xpkg("install --apis-only").ok().prints("xapps.platform.example.org");
    let app = |spec: Value| json!({"apiVersion": "platform.example.org/v1", "kind": "XApp", "metadata": {"name": "web"}, "spec": spec});
    cluster.api.apply(&app(json!({"size": 2, "compositionRef": {"name": "small"}})));
    assert!(cluster.api.try_apply(&app(json!({"size": "large"}))).unwrap_err().contains("spec.size"));
    cluster.api.apply(&json!({"apiVersion": "other.example.org/v1", "kind": "Queue", "metadata": {"name": "jobs"}}));
}
