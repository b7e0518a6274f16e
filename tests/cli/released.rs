//! Files that a release wrote must open whole, and its sources must build to the same digests.
//!
//! Nothing under `testdata/released` is ever written again: a failure here is a fault in xpkg.

use serde_json::{Value, json};
use xpkg::yaml::Source;

use crate::need;
use crate::support::registry::Registry;
use crate::support::{Sandbox, parts, repository};

const PLATFORM: &str = "sha256:4742845439b2c576181ba0e2547dedb5a919fe4b378e2da141eda3799c27083c";
const PROVIDER: &str = "sha256:4824b75b85e771a5ff4b60c1bc627cc7f1b8b404598da417e234397ef0349a45";

/// What 0.1.0 wrote, with the packages read from its signed archive.
fn released() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.copy_in(&repository("testdata/released/0.1.0"), ".");
    sandbox.set("XPKG_MIRROR", "oci:signed.tar");
    sandbox
}

fn package_objects(stream: String) -> Vec<Value> {
    let source = Source::new("export".into(), stream);
    let objects = source.documents().unwrap().iter().map(|document| document.root().to_json()).collect::<Vec<_>>();
    objects.into_iter().filter(|object| object["apiVersion"] == "pkg.crossplane.io/v1").collect()
}

#[test]
fn the_lock_is_fresh() {
    released().xpkg("lock --check").ok();
}

#[test]
fn locking_again_leaves_the_lock_byte_for_byte() {
    let sandbox = released();
    let before = sandbox.read("xpkg.lock");
    sandbox.xpkg("lock --resolution lowest").ok().reports("Unchanged");
    assert_eq!(sandbox.read("xpkg.lock"), before);
}

#[test]
fn the_root_file_locks_afresh_to_the_same_bytes() {
    let sandbox = released();
    let before = sandbox.read("xpkg.lock");
    std::fs::remove_file(sandbox.path("xpkg.lock")).unwrap();
    sandbox.xpkg("lock --resolution lowest").ok();
    assert_eq!(sandbox.read("xpkg.lock"), before);
}

#[test]
fn export_gives_the_same_packages() {
    let sandbox = released();
    let expected = package_objects(sandbox.read("export.yaml"));
    assert_eq!(expected.len(), 7);
    assert_eq!(package_objects(sandbox.xpkg("export").ok().stdout), expected);
}

#[test]
fn the_archive_verifies_in_both_formats() {
    let verified = released().xpkg("verify --json").ok().json();
    let verified = verified.as_array().unwrap();
    assert!(verified.len() >= 7, "{verified:?}");
    for package in verified {
        assert_eq!(package["formats"], json!(["legacy", "bundle"]), "{package}");
    }
}

#[test]
fn the_archive_loads_into_a_registry_with_its_signatures() {
    let (sandbox, registry) = (released(), need!(Registry::start()));
    let rule = format!("registry.example.com={}", registry.host);
    sandbox.xpkg(&format!("mirror --from oci:signed.tar --to {rule}")).ok().reports("8 images");
    std::fs::remove_file(sandbox.path("signed.tar")).unwrap();
    sandbox.xpkg(&format!("verify --mirror {rule}")).ok().prints(PLATFORM).prints("legacy, bundle");
}

#[test]
fn the_package_file_is_inspected() {
    let package = released().xpkg("inspect provider-acme-storage.xpkg --json").ok().json();
    assert_eq!(package["digest"], PROVIDER);
    assert_eq!(package["platforms"], json!(["linux/amd64", "linux/arm64"]));
    assert_eq!(package["apis"].as_array().unwrap().len(), 1);
}

#[test]
fn the_package_file_is_pushed_with_the_same_digest() {
    let (sandbox, registry, crane) = (Sandbox::new(), need!(Registry::start()), need!(parts::program("crane")));
    sandbox.write("p.xpkg", std::fs::read(repository("testdata/released/0.1.0/provider-acme-storage.xpkg")).unwrap());
    let reference = format!("{}/acme/provider-acme-storage:v1.1.0", registry.host);
    sandbox.xpkg(&format!("push {reference} -f p.xpkg")).ok().prints(PROVIDER);
    assert_eq!(sandbox.run(&crane, &format!("digest {reference}")).ok().line(), PROVIDER);
    sandbox.run(&crane, &format!("validate --remote {reference}")).ok();
}

#[test]
fn a_configuration_with_examples_builds_to_the_same_digest() {
    assert_eq!(released().xpkg("build -f source/platform").ok().line(), PLATFORM);
}

#[test]
fn a_provider_with_a_runtime_builds_to_the_same_digest() {
    let build = "build -f source/provider-acme-storage --embed-runtime-image oci:source/runtime";
    assert_eq!(released().xpkg(build).ok().line(), PROVIDER);
}
