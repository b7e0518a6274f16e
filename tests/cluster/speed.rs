//! The two timings in `docs/cluster.md`. Each side gets a new cluster.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::api::{BETA, PKG, items};
use crate::harness::{Cluster, documents, eventually, holds};
use crate::need;
use crate::packages::crd_in;
use crate::support::fixture::Package;
use crate::support::parts;

const FAMILY_SIZE: usize = 28;

/// One root, 3 configurations, 20 providers, 3 functions and the family's provider, four levels deep.
fn with_family() -> Option<Cluster> {
    let cluster = Cluster::start()?;
    let package = |name: &str| Package::at(&format!("{name}:v1.0.0"));
    let needing = |parent: Package, name: &String| parent.needs(&cluster.repo(name), ">=v1.0.0");
    let publish = |name: &str, package: Package| cluster.publish([(&format!("{name}:v1.0.0"), package)]);
    let names = |stem: &str, count: usize| (0..count).map(|index| format!("{stem}-{index}")).collect::<Vec<_>>();
    let (configurations, providers, functions) = (names("layer", 3), names("provider", 20), names("function", 3));
    publish(
        "provider-family",
        package("provider-family").holding(crd_in("family.example.org", "ProviderConfig", &["v1"])),
    );
    for name in &providers {
        let crd = crd_in(&format!("{name}.example.org"), "Thing", &["v1"]);
        publish(name, needing(package(name), &"provider-family".into()).holding(crd));
    }
    for (index, (name, function)) in configurations.iter().zip(&functions).enumerate() {
        publish(function, package(function));
        publish(name, providers.iter().skip(index).step_by(3).chain([function]).fold(package(name), needing));
    }
    publish("root", configurations.iter().fold(package("root"), needing));
    Some(cluster)
}

/// By the packages' own conditions, so that both sides are judged alike.
fn until_healthy(cluster: &Cluster, start: impl FnOnce()) -> Duration {
    let began = Instant::now();
    start();
    let count = |plural| cluster.api.list(&format!("{PKG}/{plural}")).iter().filter(|it| holds(it, "Healthy")).count();
    while ["configurations", "providers", "functions"].map(count).iter().sum::<usize>() < FAMILY_SIZE {
        assert!(
            began.elapsed() < Duration::from_mins(10),
            "{:#}",
            cluster.api.get(&format!("{BETA}/locks/lock"))["status"]
        );
        std::thread::sleep(Duration::from_millis(250));
    }
    began.elapsed()
}

#[test]
#[ignore = "a measurement"]
fn a_family_until_it_is_healthy() {
    for pin in ["digest", "tag"] {
        let cluster = need!(with_family());
        cluster.project(&format!("pin: {pin}\npackages: [{{package: '@root', version: v1.0.0}}]"));
        let took = until_healthy(&cluster, || _ = cluster.xpkg("install --timeout 10m").ok());
        let began = Instant::now();
        cluster.xpkg("install").ok();
        println!("xpkg install, pin: {pin}: {took:.1?}; again: {:.2?}", began.elapsed());
    }
    let cluster = need!(with_family());
    let spec = json!({"package": format!("{}:v1.0.0", cluster.repo("root"))});
    let root = json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "Configuration", "metadata": {"name": "root"}, "spec": spec});
    println!("Crossplane {} alone: {:.1?}", cluster.version, until_healthy(&cluster, || _ = cluster.api.apply(&root)));
}

#[test]
#[ignore = "a measurement"]
fn two_hundred_real_crds_until_they_are_established() {
    let (corpus, kubectl) = (need!(parts::corpus()), need!(parts::program("kubectl")));
    for is_ours in [false, true, true, false] {
        let cluster = need!(Cluster::bare());
        cluster
            .run("tar", &format!("xf {} provider-aws/package/crds", corpus.join("provider-aws.tar.xz").display()))
            .ok();
        let files = std::fs::read_dir(cluster.path("provider-aws/package/crds")).unwrap();
        let mut files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
        files.sort();
        let texts: Vec<_> = files[..200].iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
        let package = texts.iter().fold(Package::at("provider-aws:v1.0.0"), Package::holding);
        cluster.write("crds.yaml", &package.objects);
        cluster.publish([("provider-aws:v1.0.0", package)]);
        cluster.project("packages: [{package: '@provider-aws', version: v1.0.0}]");
        let last = documents(&texts[199]).remove(0)["spec"].clone();
        let discovery =
            format!("/apis/{}/{}", last["group"].as_str().unwrap(), last["versions"][0]["name"].as_str().unwrap());

        let began = Instant::now();
        if is_ours {
            cluster.xpkg("install --apis-only").ok()
        } else {
            cluster.run(&kubectl, "apply --server-side -f crds.yaml").ok()
        };
        eventually("the last CRD is served", || {
            items(&cluster.api.get(&discovery)["resources"]).iter().any(|it| it["name"] == last["names"]["plural"])
        });
        println!(
            "{}: {:.1?}",
            if is_ours { "xpkg install --apis-only" } else { "kubectl apply --server-side" },
            began.elapsed()
        );
    }
}
