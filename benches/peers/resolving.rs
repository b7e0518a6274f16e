//! Locking, and reading a lock.

use serde_json::json;

use crate::family::{Family, Shape, USUAL};
use crate::need;
use crate::support::fixture::{Layout, Package};
use crate::support::proxy::Proxy;
use crate::support::registry::Registry;
use crate::support::{Sandbox, parts};
use crate::timing::{WAN, compare, remove};

const LOCK: &str = "$XPKG lock --cache-dir cache";

/// The Crossplane CLI always fetches Crossplane's own image, so it is given a tiny one at `org/core:v1.0.0`.
fn publish_core_image(sandbox: &Sandbox, registry: &Registry) {
    let mut layout = Layout::new(&sandbox.path("core"));
    layout.add("r.test/org/core:v1.0.0", &Package::new("Provider", "core").holding(crate::family::crd("core")));
    layout.save();
    sandbox.xpkg(&format!("copy oci:core {}/org/core:v1.0.0", registry.host)).ok();
}

pub fn family() {
    let Family { sandbox, registry, wan } = need!(Family::publish(&Shape { shared: 1000, own: 1000, ..USUAL }));
    let mut contenders = vec![("xpkg lock", LOCK.to_owned())];
    if let Some(cli) = parts::crossplane_cli() {
        publish_core_image(&sandbox, &registry);
        sandbox.write(
            "root.yaml",
            Package::new("Configuration", "root").needs(&format!("{}/org/platform", wan.host), ">=v1.0.0").stream(),
        );
        let fetch = format!(
            "{} xpkg get-crds root.yaml -o crds --cache-dir cache --crossplane-image {}/org/core:v1.0.0",
            cli.display(),
            registry.host
        );
        contenders.push(("crossplane xpkg get-crds", fetch));
    }
    compare("Lock the family, WAN, cold", &sandbox, 3, &contenders, || remove(&sandbox, "xpkg.lock cache crds"));
    sandbox.xpkg("lock").ok();
    for command in ["lock --check", "tree", "why provider-family-cloud"] {
        compare(
            "Read the family's lock",
            &sandbox,
            21,
            &[(&format!("xpkg {command}"), format!("exec $XPKG {command}"))],
            || (),
        );
    }
    let wide = need!(Family::publish(&Shape { providers: 200, tags: 1, shared: 1000, own: 1000 }));
    compare("Lock 208 packages, WAN, cold", &wide.sandbox, 3, &contenders[..1], || {
        remove(&wide.sandbox, "xpkg.lock cache")
    });
}

pub fn search() {
    let (sandbox, registry) = (Sandbox::new(), need!(Registry::start()));
    let mut layout = Layout::new(&sandbox.path("source"));
    for tag in (0..100).map(|minor| format!("v1.{minor}.0")) {
        layout.add(
            &format!("r.test/org/a:{tag}"),
            &Package::at(&format!("r.test/org/a:{tag}")).needs("r.test/org/b", &tag),
        );
        layout.add(&format!("r.test/org/b:{tag}"), &Package::at(&format!("r.test/org/b:{tag}")));
    }
    layout.save();
    sandbox.xpkg(&format!("mirror --from oci:source --to r.test={}", registry.host)).ok();
    sandbox.write(
        "xpkg.yaml",
        "packages: [{package: r.test/org/a, version: v1}, {package: r.test/org/b, version: v1.0.0}]",
    );
    let (wan, cold) = (Proxy::with_tokens(&registry.host, WAN), || remove(&sandbox, "xpkg.lock cache"));
    compare(
        "Backtrack through 100 versions, WAN, cold",
        &sandbox,
        3,
        &[("xpkg lock", format!("{LOCK} --mirror r.test={}", wan.host))],
        cold,
    );
    large_graph("Lock 1,000 packages of 200 versions, from a layout", 200);
    // A bound that excludes an earlier choice sends the solver through every version of the package that has it.
    large_graph("The same with upper bounds that force a search of whole packages", 100);
}

/// Each package needs up to four later ones, below a minor version that is at least `lowest_ceiling`.
fn large_graph(job: &str, lowest_ceiling: u8) {
    let sandbox = Sandbox::new();
    let (mut layout, mut random) = (Layout::new(&sandbox.path("large")), fastrand::Rng::with_seed(1));
    let name = |index: usize| format!("r.test/org/p{index}");
    for index in 0..1000 {
        let first = format!("{}:v1.0.0", name(index));
        let mut package = Package::at(&first);
        let needs = [index * 2 + 1, index * 2 + 2, random.usize(index + 1..1200), random.usize(index + 1..1200)];
        for needed in needs.into_iter().filter(|needed| *needed < 1000) {
            let range = format!(">=v1.{}.0, <v1.{}.0", random.u8(..90), random.u8(lowest_ceiling..));
            package = package.needs(&name(needed), &range);
        }
        layout.add(&first, &package);
        (1..200).for_each(|minor| layout.alias(&format!("{}:v1.{minor}.0", name(index)), &first));
    }
    layout.save();
    sandbox.write("xpkg.yaml", json!({"packages": [{"package": "r.test/org/p0", "version": "v1"}]}).to_string());
    let contenders = [("xpkg lock", format!("{LOCK} --mirror oci:large"))];
    compare(job, &sandbox, 3, &contenders, || remove(&sandbox, "xpkg.lock"));
}
