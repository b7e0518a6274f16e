//! Lint and our own schemas, held against third-party packages and Crossplane's real CRDs.

use std::fs;

use serde_json::Value;
use xpkg::schema::Crd;

use super::{found, keywords};
use crate::need;
use crate::support::{Run, Sandbox, parts};

/// Each tree with its flags. Their dependencies are not in the corpus.
const TREES: [(&str, &str); 13] = [
    ("configuration-aws-network-v2.0.0", ""),
    ("configuration-gcp-gke-v0.5.0", ""),
    ("function-auto-ready", "-f package"),
    ("function-go-templating", "-f package"),
    ("function-patch-and-transform", "-f package"),
    ("platform-ref-aws-v0.1.0", "--ignore hack --crossplane-version v1.0.0"),
    ("platform-ref-aws-v0.6.0", "-f package --crossplane-version v1.15.0"),
    ("platform-ref-gcp-v0.9.0", ""),
    ("provider-cloudinit", "-f package"),
    ("provider-helm", "-f package"),
    ("provider-kubernetes", "-f package"),
    ("provider-nop", "-f package"),
    ("stuttgart-platform", "-f bootstrap/platform"),
];

#[test]
fn the_only_errors_in_the_corpus_are_real() {
    let (packages, sandbox) = (need!(parts::corpus()).join("packages"), Sandbox::new());
    let mut errors = Vec::new();
    for (name, flags) in TREES {
        // The one dependency that most of them share, and that the corpus has.
        let input = packages.join("function-patch-and-transform/package/input");
        let mut command =
            sandbox.xpkg_command(&format!("lint --json --offline --no-dependencies {flags} {}", input.display()));
        let run = Run::of(command.current_dir(packages.join(name)));
        let findings = found(&run);
        run.exits(findings.iter().any(|finding| finding.contains(" error ")).into());
        errors.extend(
            findings.iter().filter(|finding| finding.contains(" error ")).map(|error| format!("{name}/{error}")),
        );
    }
    let real = [
        // The CRD requires `spec`.
        "provider-cloudinit/examples/providerconfig.yaml:1 error missing-field",
        // The XRD beside it has no `spec.parameters`.
        "provider-helm/examples/cluster/in-composition/composition.yaml:144 error patch-path",
        // The provider serves its ProviderConfig at `v1alpha1` alone.
        "provider-kubernetes/examples/cluster/in-composition/composition.yaml:187 error unknown-version",
        // As dependencies, both functions get their organisation in front of their names.
        "stuttgart-platform/bootstrap/platform/apis/composition.yaml:48 error function-name",
        "stuttgart-platform/bootstrap/platform/apis/composition.yaml:58 error function-name",
    ];
    assert_eq!(errors, real);
}

#[test]
fn a_real_platform_is_valid_against_real_providers_until_a_patch_is_misspelt() {
    let (corpus, sandbox) = (need!(parts::corpus()), Sandbox::new());
    let archive = corpus.join("provider-aws.tar.xz");
    sandbox.run("tar", &format!("-xJf {} provider-aws/package/crds", archive.display())).ok();
    sandbox.copy_in(&corpus.join("packages/provider-helm/package/crds"), "helm");
    sandbox.copy_in(&corpus.join("packages/platform-ref-aws-v0.6.0"), ".");
    let lint = || sandbox.xpkg("lint -f package --no-dependencies --crossplane-version v1.15.0 provider-aws helm");
    lint().ok().reports("17 objects: 17 valid");

    let path = "package/cluster/eks/composition.yaml";
    sandbox.write(path, sandbox.read(path).replace("oidc[0].issuer", "oidc[0].isuer"));
    lint()
        .exits(1)
        .prints("has no field `status.atProvider.identity[0].oidc[0].isuer`")
        .prints("did you mean `issuer`?");
}

/// Lists the ways in which `ours` would refuse something that `real` accepts.
fn stricter(ours: &Value, real: &Value, path: &str, found: &mut Vec<String>) {
    if ours["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    let list = |schema: &Value, key: &str| schema[key].as_array().cloned().unwrap_or_default();
    let requires_more = list(ours, "required").iter().any(|name| {
        !list(real, "required").contains(name) || !real["properties"][name.as_str().unwrap()]["default"].is_null()
    });
    let allows_less = ours["enum"].is_array()
        && (real["enum"].is_null() || list(real, "enum").iter().any(|value| !list(ours, "enum").contains(value)));
    if ours["type"] != real["type"] || requires_more || allows_less {
        return found.push(path.into());
    }
    for (name, child) in real["properties"].as_object().into_iter().flatten() {
        if path.contains('.') || !["apiVersion", "kind", "metadata"].contains(&name.as_str()) {
            stricter(&ours["properties"][name], child, &format!("{path}.{name}"), found);
        }
    }
    for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| real[keyword].is_object()) {
        stricter(&ours[keyword], &real[keyword], &format!("{path}[*]"), found);
    }
}

#[test]
fn our_schemas_for_crossplanes_types_refuse_nothing_that_its_crds_accept() {
    let (directory, mut found, mut count) = (need!(parts::corpus()).join("crossplane-crds"), Vec::new(), 0);
    for file in ["v1.20", "v2"].into_iter().flat_map(|era| fs::read_dir(directory.join(era)).unwrap()) {
        let path = file.unwrap().path();
        if path.extension() != Some("yaml".as_ref()) {
            continue;
        }
        let real = Crd(keywords::documents(&fs::read_to_string(path).unwrap()).remove(0));
        let name = real.type_name();
        let ours = Crd::of_crossplane(&name.group, &name.kind).unwrap();
        assert_eq!(ours.is_namespaced(), real.is_namespaced(), "{name}");
        for version in real.served() {
            stricter(ours.schema(version).unwrap(), real.schema(version).unwrap(), &name.kind, &mut found);
        }
        count += 1;
    }
    assert_eq!((count, found), (37, Vec::new()));
}
