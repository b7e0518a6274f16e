//! Mirrors, archives, and what they look like after things go wrong.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use crate::need;
use crate::support::fixture::{Package, tar};
use crate::support::parts::program;
use crate::support::proxy::modes::{self, always, refusal};
use crate::support::proxy::{Action, Proxy, Seen, first};
use crate::support::registry::Registry;
use crate::support::{Sandbox, repository};
use crate::world::{ACME, Graph, serve, signed_platform};

/// Three providers that share a layer of a megabyte, under one root. Gives that layer's hex digits.
fn family() -> (Graph, String) {
    let mut graph = Graph::new(&["top:v1.0.0 provider-a=v1 provider-b=v1 provider-c=v1"]);
    let shared = graph.layout.noise(1, 1 << 20);
    for name in ["a", "b", "c"] {
        graph.publish(&format!("provider-{name}:v1.0.0"), |package| Package {
            runtimes: vec![vec![shared.clone()]; 2],
            ..package
        });
    }
    graph.want(&["top=v1"]).xpkg("lock").ok();
    (graph, shared.descriptor["digest"].as_str().unwrap()[7..].into())
}

fn uploads(log: &[Seen]) -> Vec<String> {
    log.iter().filter(|seen| seen.method == "PUT").flat_map(|seen| seen.query("digest")).collect()
}

#[test]
fn each_blob_travels_once_and_a_second_run_writes_nothing() {
    let (graph, _) = family();
    let (source, target) = (need!(serve(&graph.sandbox, "upstream", "r.test")), need!(Registry::start()));
    let [from, to] = [&source, &target].map(|registry| Proxy::with_tokens(&registry.host, Duration::ZERO));
    let mirror = format!("mirror --mirror r.test={} --to {}/m", from.host, to.host);
    graph
        .sandbox
        .xpkg(&format!("{mirror} --dry-run --cache-dir other"))
        .ok()
        .prints("/m/r.test/org/provider-c:v1.0.0")
        .reports("1.05 MB");
    assert!(to.take_log().iter().all(|seen| ["GET", "HEAD"].contains(&seen.method.as_str())));
    from.take_log();
    let run = graph.sandbox.xpkg(&mirror).ok().prints("kind: ImageConfig").prints("prefix: r.test/\n");
    assert!(run.stdout.contains(&format!("{}/m/r.test/", to.host)));
    let served = from
        .take_log()
        .into_iter()
        .filter(|seen| seen.is("GET", "/blobs/") && !seen.header("authorization").is_empty());
    // In the layout, whatever is not a manifest is a blob.
    let stored = graph.sandbox.run("grep", "-rL schemaVersion upstream/blobs").stdout;
    let mut distinct: Vec<_> = stored.lines().map(|path| path.replace("upstream/blobs/sha256/", "sha256:")).collect();
    distinct.sort();
    assert_eq!(distinct.len(), 12, "four packages' metadata, seven configs and the shared layer");
    let downloads = served.map(|seen| seen.path().rsplit('/').next().unwrap().to_owned()).collect();
    for mut blobs in [downloads, uploads(&to.take_log())] {
        blobs.sort();
        assert_eq!(blobs, distinct);
    }
    graph.sandbox.xpkg(&mirror).ok().reports("4 already in sync");
    assert!(to.take_log().iter().all(|seen| ["GET", "HEAD"].contains(&seen.method.as_str())));
    graph
        .sandbox
        .run(need!(program("crane")), &format!("validate --remote {}/m/r.test/org/provider-c:v1.0.0", target.host))
        .ok();
}

#[test]
fn progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere() {
    let ((mut graph, _), registry) = (family(), need!(Registry::start()));
    let sandbox = graph.sandbox.set("TERM", "xterm");
    let plain =
        sandbox.xpkg(&format!("mirror --to {}/plain", registry.host)).ok().never_says("\u{1b}").never_says("\r");
    assert_eq!(
        plain.never_says("B/s").stderr.lines().filter(|line| line.trim_start().starts_with("Copied")).count(),
        4
    );
    let on_terminal = format!("-qec '\"$XPKG\" mirror --to {}/terminal' /dev/null", registry.host);
    sandbox.run(need!(program("script")), &on_terminal).ok().prints("/1.05 MB at ").prints("B/s").prints("Copied");
}

#[test]
fn an_archive_is_deterministic_and_carries_everything_across_an_air_gap() {
    let (near, registry) = (signed_platform(), need!(Registry::start()));
    near.xpkg("mirror --mirror oci:upstream --to oci:platform.tar").ok();
    near.xpkg(&format!("mirror --mirror oci:upstream {ACME}/function-compose:v0.1.0 --to oci:grown.tar")).ok();
    near.xpkg("mirror --mirror oci:upstream --to oci:grown.tar").ok();
    near.run("cmp", "platform.tar grown.tar").ok();
    let (name, digest) = (
        format!("{ACME}/provider-family-acme:v1.1.0"),
        near.xpkg("why provider-family-acme --json").json()["packages"][0]["digest"].clone(),
    );
    near.run(
        need!(program("skopeo")),
        &format!("--insecure-policy copy --all oci-archive:platform.tar:{name} oci:by-skopeo:x"),
    )
    .ok();
    assert!(near.read("by-skopeo/index.json").contains(digest.as_str().unwrap()));
    near.run(need!(program("oras")), &format!("cp --from-oci-layout platform.tar@{digest} --to-oci-layout by-oras:x"))
        .ok();

    let far = crate::support::Sandbox::new();
    far.write("platform.tar", fs::read(near.path("platform.tar")).unwrap());
    far.xpkg(&format!("mirror --from oci:platform.tar --to {}/gap", registry.host)).ok().reports("5 images");
    let (lock, through) = (near.read("xpkg.lock"), format!("--mirror {}/gap", registry.host));
    fs::remove_file(near.path("xpkg.lock")).unwrap();
    near.xpkg(&format!("lock {through}")).ok();
    assert_eq!(near.read("xpkg.lock"), lock);
    assert_eq!(
        near.xpkg(&format!("verify --key cosign.pub {through}")).ok().stdout.matches("legacy, bundle").count(),
        5
    );
    near.xpkg(&format!("mirror --check --to {}/gap", registry.host)).ok().reports("signatures were not compared");
}

#[test]
fn check_names_what_is_missing_and_repair_sends_it() {
    let ((graph, shared), registry) = (family(), need!(Registry::start()));
    let (sandbox, mirror) = (&graph.sandbox, format!("mirror --to r.test={}", registry.host));
    sandbox.xpkg(&format!("{mirror} --check")).exits(1).prints("org/top:v1.0.0 lacks the image");
    sandbox.xpkg(&mirror).ok();
    fs::remove_dir_all(registry.storage(&format!("repositories/org/provider-b/_layers/sha256/{shared}"))).unwrap();
    fs::remove_dir_all(registry.storage("repositories/org/top/_manifests/tags/v1.0.0")).unwrap();
    let run = sandbox
        .xpkg(&format!("{mirror} --check"))
        .exits(1)
        .prints(&format!("provider-b:v1.0.0 lacks blob sha256:{shared}"))
        .prints("lacks tag v1.0.0");
    assert_eq!(run.stdout.lines().count(), 2);
    sandbox.xpkg(&format!("{mirror} --repair")).ok();
    sandbox.xpkg(&format!("{mirror} --check")).ok();
    sandbox.xpkg("mirror --to other.test=oci:x").exits(1).reports("no mirror rule covers");
}

#[test]
fn a_release_tag_with_other_content_stops_the_whole_mirror() {
    let ((graph, _), registry) = (family(), need!(Registry::start()));
    let mirror = format!("mirror --to r.test={}", registry.host);
    graph.sandbox.xpkg(&format!("copy r.test/org/provider-a:v1.0.0 {}/org/top:v1.0.0", registry.host)).ok();
    graph.sandbox.xpkg(&mirror).exits(1).reports("already holds").reports("--force");
    assert!(!registry.storage("repositories/org/provider-a").exists());
    graph.sandbox.xpkg(&format!("{mirror} --force")).ok();
    graph.sandbox.xpkg(&format!("{mirror} --check")).ok();
}

#[test]
fn later_signatures_and_nested_referrers_are_picked_up_and_the_mirrors_own_are_kept() {
    let sandbox = signed_platform();
    let (source, target, oras) =
        (need!(serve(&sandbox, "upstream", "registry.example.com")), need!(Registry::start()), need!(program("oras")));
    let to = Proxy::plain(&target.host);
    to.set([modes::referrers_api()]);
    let mirror = format!("mirror --mirror registry.example.com={} --to registry.example.com={}", source.host, to.host);
    sandbox.xpkg(&mirror).ok();
    let [upstream, mirrored] = [&source.host, &to.host].map(|host| format!("{host}/acme/platform"));
    for (key, place) in [("later", &upstream), ("local", &mirrored)] {
        sandbox.xpkg(&format!("keygen --output-key-prefix {key}")).ok();
        sandbox.xpkg(&format!("sign {place}:v1.0.0 --key {key}.key")).ok();
    }
    let attach = |subject: &str| {
        sandbox
            .run(
                &oras,
                &format!(
                    "attach --plain-http --artifact-type example/note {upstream}{subject} xpkg.yaml --format json"
                ),
            )
            .ok()
            .json()["digest"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let nested = attach(&format!("@{}", attach(":v1.0.0")));
    let digest =
        sandbox.xpkg(&format!("inspect {upstream}:v1.0.0 --json")).json()["digest"].as_str().unwrap().replace(':', "-");
    for suffix in ["att", "sbom"] {
        sandbox.run(&oras, &format!("push --plain-http {upstream}:{digest}.{suffix} xpkg.yaml")).ok();
    }
    sandbox.xpkg(&format!("{mirror} --check")).exits(1).prints(".sig").prints(".sbom").prints("referrers");
    sandbox.xpkg(&mirror).ok().reports("4 already in sync");
    for key in ["cosign", "later", "local"] {
        sandbox.xpkg(&format!("verify {mirrored}:v1.0.0 --key {key}.pub")).ok().prints("legacy, bundle");
    }
    for suffix in [format!("@{nested}"), format!(":{digest}.att"), format!(":{digest}.sbom")] {
        let [original, copy] = [&upstream, &mirrored]
            .map(|place| sandbox.run(&oras, &format!("manifest fetch --plain-http {place}{suffix}")).ok().stdout);
        assert_eq!(original, copy);
    }
    sandbox.xpkg(&mirror).ok().reports("5 already in sync");
}

#[test]
fn an_old_packages_separate_runtime_is_locked_and_carried() {
    let mut graph = Graph::new(&[]);
    let image = graph.layout.image("amd64", &[graph.layout.noise(1, 100)]);
    let runtime = graph.layout.name("r.test/org/controller:v1", &image);
    graph.publish("provider-old:v1.0.0", |package| package.with("/spec/controller/image", "r.test/org/controller:v1"));
    let sandbox = graph.want(&["provider-old=v1"]);
    assert_eq!(
        sandbox.xpkg("lock --json").ok().json()["packages"][0]["runtime"],
        format!("r.test/org/controller:v1@{runtime}")
    );
    sandbox.xpkg("mirror --to oci:copy").ok();
    assert!(sandbox.read("copy/index.json").contains(&runtime));
    sandbox.xpkg("lock --json --crossplane-version v2.3.4").ok().never_says("controller");
}

#[test]
fn a_killed_mirror_exposes_no_partial_image_and_the_rerun_sends_only_the_rest() {
    let (graph, shared) = family();
    let (source, target) = (need!(serve(&graph.sandbox, "upstream", "r.test")), need!(Registry::start()));
    let [from, to] = [&source, &target].map(|registry| Proxy::plain(&registry.host));
    let arm_config = graph
        .sandbox
        .run("grep", "-rl arm64.*rootfs upstream/blobs")
        .ok()
        .stdout
        .lines()
        .next()
        .unwrap()
        .rsplit('/')
        .next()
        .unwrap()
        .to_owned();
    for destination in [to.host.as_str(), "oci:directory", "oci:archive.tar"] {
        let mirror = format!("mirror --mirror r.test={} --to {destination} --cache-dir xpkg.yaml/none", from.host);
        graph
            .sandbox
            .xpkg(&format!(
                "mirror --to {destination} --from oci:{} {ACME}/function-compose:v0.1.0",
                crate::support::repository("registry-fixtures/platform").display()
            ))
            .ok();
        // One platform's config never arrives. The other three images are copied, and the shared layer with them.
        from.set([first(usize::MAX, "GET", &arm_config, || Action::Stall)]);
        let mut child = graph.sandbox.xpkg_command(&mirror).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        assert_eq!(lines.filter(|line| line.as_ref().unwrap().contains("Copied")).take(3).count(), 3);
        assert_eq!(child.try_wait().unwrap(), None);
        child.kill().unwrap();
        child.wait().unwrap();
        graph.sandbox.xpkg(&format!("inspect {ACME}/function-compose:v0.1.0 --mirror {destination}")).ok();
        graph.sandbox.xpkg(&format!("{mirror} --check")).exits(1).never_says("lacks blob").never_says("lacks manifest");
        from.set([]).take_log();
        graph.sandbox.xpkg(&mirror).ok();
        assert!(!from.take_log().iter().any(|seen| seen.is("GET", &shared)), "{destination}");
        graph.sandbox.xpkg(&format!("{mirror} --check")).ok();
    }
    assert!(!graph.sandbox.path(".archive.tar.partial").exists());
}

#[test]
fn a_full_disk_leaves_the_archive_as_it_was() {
    let (graph, _) = family();
    graph.sandbox.xpkg("copy r.test/org/top:v1.0.0 oci:a.tar").ok();
    let before = fs::read(graph.sandbox.path("a.tar")).unwrap();
    // A limit on file size fails a write just as a full disk does.
    for destination in ["oci:a.tar", "oci:directory"] {
        graph
            .sandbox
            .run("sh", &format!("-c 'trap \"\" XFSZ; ulimit -f 512; exec \"$XPKG\" mirror --to {destination}'"))
            .exits(2)
            .reports("cannot write");
    }
    assert_eq!(fs::read(graph.sandbox.path("a.tar")).unwrap(), before);
    graph.sandbox.xpkg("mirror --check --to oci:directory").exits(1).never_says("lacks blob");
    graph.sandbox.xpkg("mirror --to oci:a.tar").ok();
}

#[test]
fn damaged_archives_are_refused_and_their_paths_go_nowhere() {
    let (graph, shared) = family();
    let sandbox = &graph.sandbox;
    sandbox.xpkg("mirror --to oci:a.tar").ok();
    let archive = fs::read(sandbox.path("a.tar")).unwrap();
    let mut escape = tar::Header::new_gnu();
    escape.as_old_mut().name[..10].copy_from_slice(b"../escaped");
    escape.set_size(0);
    escape.set_cksum();
    sandbox.write("escape.tar", [escape.as_bytes(), &archive[..]].concat());
    sandbox.xpkg("mirror --from oci:escape.tar --to oci:out").ok();
    assert_eq!(sandbox.run("find", ".. -name escaped").line(), "");

    let mut flipped = archive.clone();
    flipped[archive.len() / 2] ^= 1;
    for (content, message) in [
        (archive[..archive.len() / 2].to_vec(), "cut short"),
        (flipped, shared.as_str()),
        (tar(&[("notes", b"")]), "not an OCI layout"),
    ] {
        sandbox.write("bad.tar", content);
        sandbox.xpkg("mirror --from oci:bad.tar --to oci:other").exits(2).reports(message);
    }
}

#[test]
fn an_index_under_many_tags_has_its_platforms_put_once() {
    let ((mut graph, _), registry) = (family(), need!(Registry::start()));
    for minor in 1..30 {
        graph.layout.alias(&format!("r.test/org/provider-a:v1.{minor}.0"), "r.test/org/provider-a:v1.0.0");
    }
    graph.layout.save();
    let proxy = Proxy::plain(&registry.host);
    graph.sandbox.xpkg(&format!("mirror --from oci:upstream --to {}", proxy.host)).ok();
    assert_eq!(proxy.take_log().iter().filter(|seen| seen.is("PUT", "/provider-a/manifests/")).count(), 2 + 30);
}

#[test]
fn a_rejected_manifest_is_reported_and_not_converted() {
    let ((graph, _), registry) = (family(), need!(Registry::start()));
    let proxy = Proxy::plain(&registry.host);
    proxy.set([always("PUT", "/manifests/", refusal(400, "MANIFEST_INVALID"))]);
    graph
        .sandbox
        .xpkg(&format!("mirror --to {}", proxy.host))
        .exits(3)
        .reports("MANIFEST_INVALID")
        .reports(&proxy.host);
}

#[test]
fn commands_that_need_no_project_read_through_the_mirrors_of_one_that_is_there() {
    let (sandbox, package) = (Sandbox::new(), "registry.example.com/acme/platform");
    sandbox.copy_in(&repository("registry-fixtures/platform"), "upstream");
    sandbox.write("xpkg.yaml", "packages: []\nmirrors: [{to: 'oci:upstream'}]\n");
    assert_eq!(sandbox.xpkg(&format!("versions {package}")).ok().line(), "v1.0.0");
    for (command, rest) in [("inspect", ""), ("extract", ""), ("pull", "-o p.xpkg"), ("copy", "oci:copy")] {
        sandbox.xpkg(&format!("{command} {package}:v1.0.0 {rest}")).ok();
    }
    sandbox.write("xpkg.yaml", "mirrors: broken");
    sandbox.xpkg(&format!("inspect {package}:v1.0.0")).exits(2).reports("xpkg.yaml:1");
    sandbox.xpkg("inspect p.xpkg").ok();
}

#[test]
fn a_path_is_not_taken_for_a_mirrors_host() {
    for path in ["platform.tar", "./packages", "/media/packages"] {
        Sandbox::new().xpkg(&format!("mirror --offline --to {path}")).exits(2).reports(&format!("`oci:{path}`"));
    }
}

/// A signed package in the layout `bare`, under the tag `v1` and no repository.
fn under_a_bare_tag() -> Sandbox {
    let sandbox = signed_platform();
    sandbox.xpkg(&format!("copy oci:upstream:{ACME}/platform:v1.0.0 oci:bare:v1")).ok();
    sandbox
}

#[test]
fn an_image_with_no_name_is_shown_by_its_digest() {
    let verdicts = under_a_bare_tag().xpkg("verify oci:bare:v1 --key cosign.pub --json").ok().json();
    assert!(verdicts[0]["package"].as_str().unwrap().starts_with("sha256:"), "{verdicts}");
}

#[test]
fn an_image_with_no_name_is_neither_signed_nor_mirrored() {
    let sandbox = under_a_bare_tag();
    for command in ["sign oci:bare:v1 --key cosign.key", "mirror --from oci:bare --to oci:copy"] {
        sandbox.xpkg(command).exits(2).reports("oci:bare").never_says("unnamed");
    }
}

#[test]
fn no_typed_name_reaches_an_image_with_no_name() {
    under_a_bare_tag().xpkg("inspect oci:bare:unnamed.invalid/image:v1").exits(3).reports("was not found");
}
