//! The whole path, on our own platform and on packages that others wrote.

use std::path::Path;

use serde_json::{Value, json};

use crate::images::docker_save;
use crate::need;
use crate::support::fixture::{Layout, Package};
use crate::support::registry::Registry;
use crate::support::{Sandbox, parts, repository};

#[test]
fn the_fixtures_are_what_the_test_data_builds() {
    let sandbox = Sandbox::new();
    sandbox.run(repository("scripts/publish-testdata"), "fresh").ok();
    sandbox.copy_in(&repository("registry-fixtures/platform"), "committed");
    let advice = "remove registry-fixtures/platform and run `scripts/publish-testdata registry-fixtures/platform`";
    assert_eq!(sandbox.run("diff", "-r fresh committed").code, 0, "{advice}");
}

#[test]
fn the_demo_runs_and_ends_with_what_install_would_apply() {
    let run = Sandbox::new().run(repository("scripts/demo"), "").ok();
    assert!(
        run.stdout.contains("package: registry.example.com/acme/provider-family-acme:v1.1.0@sha256:"),
        "{}",
        run.stdout
    );
}

const UPBOUND_IGNORES: &str = "--ignore '.github/workflows/*.yaml,.github/workflows/*.yml,examples/*.yaml'";

/// Each buildable package of the corpus: its flags, and how many objects and examples it has.
const CORPUS: [(&str, &str, usize, usize); 12] = [
    ("platform-ref-aws-v0.1.0", "--ignore 'examples/*,hack/*'", 10, 4),
    ("platform-ref-gcp-v0.9.0", UPBOUND_IGNORES, 2, 5),
    ("platform-ref-aws-v0.6.0", "-f package", 12, 5),
    ("configuration-gcp-gke-v0.5.0", UPBOUND_IGNORES, 2, 4),
    ("stuttgart-platform", "-f bootstrap/platform -e bootstrap/platform/examples", 2, 13),
    ("provider-cloudinit", "-f package", 3, 1),
    ("provider-helm", "-f package", 7, 48),
    ("provider-kubernetes", "-f package", 9, 78),
    ("provider-nop", "-f package", 2, 1),
    ("function-patch-and-transform", "-f package", 1, 0),
    ("function-go-templating", "-f package", 1, 0),
    ("function-auto-ready", "-f package", 1, 0),
];

/// A sandbox with one corpus package, and the command that builds it.
fn corpus_package(corpus: &Path, name: &str) -> (Sandbox, String) {
    let (sandbox, flags) = (Sandbox::new(), CORPUS.iter().find(|package| package.0 == name).unwrap().1);
    sandbox.copy_in(&corpus.join("packages").join(name), ".");
    sandbox.write("../runtime.tar", docker_save("amd64"));
    let runtime =
        if Package::kind_of(name) == "Configuration" { "" } else { "--embed-runtime-image-tarball ../runtime.tar" };
    (sandbox, format!("build {flags} {runtime}"))
}

#[test]
fn the_corpus_builds_with_its_own_flags() {
    let corpus = need!(parts::corpus());
    for (name, _, objects, examples) in CORPUS {
        let (sandbox, build) = corpus_package(&corpus, name);
        let list = sandbox.xpkg(&format!("{build} --list --json")).ok().json();
        assert_eq!(
            [&list["objects"], &list["examples"]].map(|list| list.as_array().unwrap().len()),
            [objects + 1, examples],
            "{name}"
        );
        let digest = sandbox.xpkg(&build).ok().line();
        assert_eq!(sandbox.xpkg(&build.replace(UPBOUND_IGNORES, "")).ok().line(), digest, "{name}");
    }
}

#[test]
fn real_packages_go_the_whole_way_and_the_peers_agree() {
    let (corpus, upstream, mirror) = (need!(parts::corpus()), need!(Registry::start()), need!(Registry::start()));
    let (mut sandbox, crane, cosign) =
        (Sandbox::new(), need!(parts::program("crane")), need!(parts::program("cosign")));
    let real = [
        ("platform-ref-gcp-v0.9.0", "upbound/platform-ref-gcp", "v0.9.0"),
        ("provider-cloudinit", "contrib/provider-cloudinit", "v0.1.0"),
        ("function-auto-ready", "contrib/function-auto-ready", "v0.5.0"),
    ];
    let mut layout = Layout::new(&sandbox.path("placeholders"));
    let graph = serde_json::from_slice(&std::fs::read(corpus.join("graph.json")).unwrap()).unwrap();
    layout.add_graph(&graph, |name, _| !name.ends_with("platform-ref-gcp"));
    layout.save();
    sandbox.set("XPKG_MIRROR", format!("xpkg.upbound.io=oci:placeholders,xpkg.upbound.io/contrib={0}/contrib,xpkg.upbound.io/upbound/platform-ref-gcp={0}/upbound/platform-ref-gcp", upstream.host));
    sandbox.xpkg("keygen").ok();
    for (name, path, version) in real {
        let (source, build) = corpus_package(&corpus, name);
        source.xpkg(&format!("{build} -o {}", sandbox.path("p.xpkg").display())).ok();
        sandbox.xpkg(&format!("push {}/{path}:{version} --key cosign.key", upstream.host)).ok();
    }
    let roots =
        real.map(|(_, path, version)| json!({"package": format!("xpkg.upbound.io/{path}"), "version": version}));
    sandbox.write("xpkg.yaml", json!({"crossplane": "v2.3.4", "packages": roots}).to_string());
    let lock = sandbox.xpkg("lock --json").ok().json();
    sandbox.xpkg(&format!("mirror --to {}", mirror.host)).ok().reports("19 images");
    for package in lock["packages"].as_array().unwrap() {
        let mirrored = format!("{}/{}:{}", mirror.host, package["package"], package["version"]);
        assert_eq!(package["digest"], sandbox.run(&crane, &format!("digest {mirrored}")).ok().line());
    }
    for (_, path, version) in real {
        let mirrored = format!("{}/xpkg.upbound.io/{path}:{version}", mirror.host);
        sandbox.run(&crane, &format!("validate --remote {mirrored}")).ok();
        sandbox.run(&cosign, &format!("verify --key=cosign.pub --insecure-ignore-tlog=true --new-bundle-format=false --allow-http-registry {mirrored}")).ok();
        sandbox.xpkg(&format!("pull {mirrored} -o pulled.xpkg")).ok();
        sandbox.xpkg("verify pulled.xpkg --key cosign.pub").ok().prints("legacy, bundle");
    }
}

/// Whether `theirs` says nothing that `ours` does not, apart from the zero values that Go fills in.
fn is_covered(theirs: &Value, ours: &Value) -> bool {
    match theirs {
        Value::Object(fields) => fields.iter().all(|(key, value)| is_covered(value, &ours[key])),
        Value::Array(items) => {
            items.len() == ours.as_array().map_or(0, Vec::len)
                && items.iter().enumerate().all(|(index, item)| is_covered(item, &ours[index]))
        }
        _ => {
            theirs == ours || theirs.is_null() || ours.is_null() && [json!(""), json!(false), json!(0)].contains(theirs)
        }
    }
}

#[test]
fn the_crossplane_cli_builds_the_same_objects_and_each_pushes_the_others_file() {
    let (corpus, cli, registry, crane) = (
        need!(parts::corpus()),
        need!(parts::crossplane_cli()),
        need!(Registry::start()),
        need!(parts::program("crane")),
    );
    for (name, ..) in CORPUS {
        let (sandbox, build) = corpus_package(&corpus, name);
        sandbox.xpkg(&format!("{build} -o ours.xpkg")).ok();
        sandbox.run(&cli, &format!("xpkg {build} -o theirs.xpkg")).ok();
        let [by_them, by_us] =
            ["by-them", "by-us"].map(|tag| format!("{}/org/{}:{tag}", registry.host, name.replace('.', "-")));
        sandbox.run(&cli, &format!("xpkg push -f ours.xpkg {by_them}")).ok();
        sandbox.xpkg(&format!("push -f theirs.xpkg {by_us}")).ok();
        let [ours, theirs] = [&by_them, &by_us].map(|reference| {
            sandbox.run(&crane, &format!("validate --remote {reference}")).ok();
            sandbox.run(&crane, &format!("manifest {reference}")).ok().prints(r#""io.crossplane.xpkg":"base""#);
            sandbox.run(&cli, &format!("xpkg extract {reference} -o out.gz")).ok();
            let source = xpkg::yaml::Source::new(reference.clone(), sandbox.run("gzip", "-dc out.gz").ok().stdout);
            source.documents().unwrap().iter().map(|document| document.root().to_json()).collect::<Vec<_>>()
        });
        assert_eq!(ours.len(), theirs.len(), "{name}");
        for (theirs, ours) in theirs.iter().zip(&ours) {
            assert!(is_covered(theirs, ours), "{name}: {}", theirs["metadata"]["name"]);
        }
    }
}
