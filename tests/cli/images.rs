//! Runtimes, platforms, publishing and reading.

use serde_json::{Value, json};

use crate::build::{META, stream};
use crate::need;
use crate::support::fixture::{Layout, Package, digest, tar};
use crate::support::parts::program;
use crate::support::proxy::{Proxy, modes};
use crate::support::registry::Registry;
use crate::support::{Sandbox, repository};

/// What `docker save` writes, with one layer that is not compressed.
pub fn docker_save(architecture: &str) -> Vec<u8> {
    let layer = tar(&[("program", architecture.as_bytes())]);
    let settings = json!({"Entrypoint": ["/program"], "Labels": {"kept": "yes"}, "Unheard": {"of": 1}});
    let config = json!({"architecture": architecture, "os": "linux", "config": settings, "history": [{"created_by": "COPY"}], "rootfs": {"type": "layers", "diff_ids": [digest(&layer)]}});
    tar(&[
        ("manifest.json", br#"[{"Config": "c.json", "Layers": ["l/layer.tar"]}]"#),
        ("c.json", config.to_string().as_bytes()),
        ("l/layer.tar", &layer),
    ])
}

fn provider() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_in(&repository("testdata/packages/provider-acme-storage"), ".");
    for architecture in ["amd64", "arm64"] {
        sandbox.write(&format!("{architecture}.tar"), docker_save(architecture));
    }
    sandbox
}

/// Puts a `docker` on the path that knows the images `<name>-amd64` and `<name>-arm64`.
pub fn stand_in_for_docker(sandbox: &mut Sandbox) {
    for architecture in ["amd64", "arm64"] {
        sandbox.write(&format!("../home/{architecture}.tar"), docker_save(architecture));
    }
    let missing = "echo \"Error response from daemon: No such image: $4\" >&2; exit 1";
    script_for_docker(
        sandbox,
        &format!("image=${{4%:latest}}\ncat \"$HOME/${{image##*-}}.tar\" 2>/dev/null || {{ {missing}; }}"),
    );
}

fn script_for_docker(sandbox: &mut Sandbox, script: &str) {
    sandbox.write("../home/bin/docker", format!("#!/bin/sh\n{script}\n"));
    sandbox.run("chmod", "+x ../home/bin/docker").ok();
    sandbox.set("PATH", format!("{}:{}", sandbox.path("../home/bin").display(), std::env::var("PATH").unwrap()));
}

#[test]
fn a_runtime_embeds_from_any_source_with_its_config_whole_and_one_family_of_media_types() {
    let (mut sandbox, registry, crane) = (provider(), need!(Registry::start()), need!(program("crane")));
    let (host, strict) = (&registry.host, Proxy::plain(&registry.host));
    strict.set([modes::strict_media_types()]);
    let built = sandbox.xpkg("build --embed-runtime-image-tarball amd64.tar -o p.xpkg").ok().line();
    let pushed = sandbox.xpkg(&format!("push {}/org/p:v1.0.0", strict.host)).ok().line();
    assert_eq!(pushed, format!("{}/org/p:v1.0.0@{built}", strict.host));
    sandbox.run(&crane, &format!("validate --remote {pushed}")).ok();
    let config = sandbox.run(&crane, &format!("config {pushed}")).ok().json();
    assert_eq!(
        json!([config["config"]["Entrypoint"], config["config"]["Unheard"], config["config"]["Labels"]["kept"]]),
        json!([["/program"], {"of": 1}, "yes"])
    );

    stand_in_for_docker(&mut sandbox);
    sandbox.xpkg(&format!("copy amd64.tar {host}/org/runtime:v1")).ok();
    sandbox.xpkg("copy amd64.tar oci:layout:base").ok();
    sandbox.run("gzip", "-k amd64.tar").ok();
    for source in [
        " runtime-amd64",
        &format!(" docker://{host}/org/runtime:v1"),
        &format!(" {host}/org/runtime:v1"),
        " oci:layout",
        " oci:layout:base",
        "-tarball amd64.tar.gz",
    ] {
        assert_eq!(
            sandbox.xpkg(&format!("build -o q.xpkg --embed-runtime-image{source}")).ok().line(),
            built,
            "{source}"
        );
    }
    sandbox.xpkg("build --embed-runtime-image absent").exits(2).reports("from Docker");
    sandbox.xpkg("build --embed-runtime-image-tarball crossplane.yaml").exits(2).reports("not a tar archive");
    sandbox.xpkg("build -o q.xpkg").ok().reports("has no runtime");

    // A package on top of a package has only its own content.
    sandbox.write("other/crossplane.yaml", META.replace("Configuration", "Function"));
    sandbox.xpkg("build -f other --embed-runtime-image-tarball p.xpkg -o f.xpkg").ok();
    sandbox.xpkg("inspect f.xpkg").ok().prints("Function");
    sandbox.write("../home/amd64.tar", std::fs::read(sandbox.path("f.xpkg")).unwrap());
    assert!(stream(&sandbox, "--from-daemon f-amd64").contains("kind: Function"));
}

/// A provider's source, and a runtime for it in a registry. Gives the runtime's reference.
fn provider_and_pushed_runtime(registry: &Registry) -> (Sandbox, String) {
    let (sandbox, runtime) = (provider(), format!("{}/org/runtime:v1", registry.host));
    sandbox.xpkg(&format!("copy amd64.tar {runtime}")).ok();
    (sandbox, runtime)
}

#[test]
fn when_docker_fails_the_registrys_image_does_not_stand_in() {
    let registry = need!(Registry::start());
    let (mut sandbox, runtime) = provider_and_pushed_runtime(&registry);
    for message in [
        "Error response from daemon: write /var/lib/docker/tmp/layer.tar: no space left on device",
        "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?",
        "permission denied while trying to connect to the Docker daemon socket",
    ] {
        script_for_docker(&mut sandbox, &format!("echo '{message}' >&2; exit 1"));
        let run = sandbox.xpkg(&format!("build -o p.xpkg --embed-runtime-image {runtime}"));
        run.exits(2).reports(message).reports(&format!("`docker://{runtime}`"));
        assert!(!sandbox.path("p.xpkg").exists());
    }
}

#[test]
fn a_docker_that_fails_without_a_word_is_reported_by_its_status() {
    let mut sandbox = provider();
    script_for_docker(&mut sandbox, "exit 7");
    sandbox.xpkg("build --embed-runtime-image runtime").exits(2).reports("exit status: 7").reports("`docker://");
}

#[test]
fn an_image_that_docker_lacks_is_read_from_its_registry_with_a_warning() {
    let registry = need!(Registry::start());
    let (mut sandbox, runtime) = provider_and_pushed_runtime(&registry);
    for message in ["No such image: a", "reference does not exist", "a: image not known"] {
        script_for_docker(&mut sandbox, &format!("echo 'Error response from daemon: {message}' >&2; exit 1"));
        let run = sandbox.xpkg(&format!("build --embed-runtime-image {runtime}"));
        run.ok().reports(&format!("Docker has no such image, so `{runtime}` is read from its registry"));
    }
}

#[test]
fn without_docker_an_image_is_read_from_its_registry_with_a_warning() {
    let registry = need!(Registry::start());
    let (mut sandbox, runtime) = provider_and_pushed_runtime(&registry);
    let empty = sandbox.path("../home");
    let run = sandbox.set("PATH", empty).xpkg(&format!("build --embed-runtime-image {runtime}"));
    run.ok().reports(&format!("Docker is not installed, so `{runtime}` is read from its registry"));
}

#[test]
fn several_platforms_make_one_index_whether_in_one_file_or_many() {
    let (sandbox, registry) = (provider(), need!(Registry::start()));
    let (build, push) = (
        "build --embed-runtime-image-tarball amd64.tar --embed-runtime-image-tarball arm64.tar -o p.xpkg",
        format!("push {}/org/p", registry.host),
    );
    let digest = sandbox.xpkg(build).ok().line();
    let pushed = sandbox.xpkg(&format!("{push}:v1.0.0")).ok().prints(&digest).line();
    sandbox.run(need!(program("crane")), &format!("validate --remote {pushed}")).ok();
    assert_eq!(
        sandbox.xpkg(&format!("inspect {pushed} --json")).ok().json()["platforms"],
        json!(["linux/amd64", "linux/arm64"])
    );
    sandbox.xpkg(&format!("{build} --split-platforms")).ok();
    sandbox.xpkg(&format!("{push}:v1.0.0")).exits(2).reports("several `.xpkg` files");
    sandbox
        .xpkg(&format!("{push}:v1.0.0 -f p-linux_amd64.xpkg,p-linux_arm64.xpkg"))
        .ok()
        .prints(&digest)
        .reports("Unchanged");
    sandbox
        .xpkg(&format!("{push}:twice -f p.xpkg -f p-linux_arm64.xpkg"))
        .exits(2)
        .reports("two images are for linux/arm64");
    for transport in ["docker-archive", "oci-archive"] {
        sandbox.run(need!(program("skopeo")), &format!("inspect {transport}:p-linux_amd64.xpkg")).ok();
    }

    let manifest = |flags: &str| {
        sandbox
            .run(
                program("crane").unwrap(),
                &format!("manifest {}", sandbox.xpkg(&format!("{push}:next {flags}")).ok().line()),
            )
            .ok()
            .json()
    };
    assert!(manifest("-f p-linux_arm64.xpkg")["layers"].is_array());
    assert_eq!(manifest("-f p.xpkg -a team=a=b")["annotations"], json!({"team": "a=b"}));
    sandbox.write("amd64.tar", docker_save("s390x"));
    sandbox.xpkg(build).ok().reports("no linux/amd64");
    sandbox.xpkg(&format!("{push}:odd -f p.xpkg")).ok().reports("no linux/amd64");
}

#[test]
fn only_a_release_tag_is_kept_from_moving() {
    let (sandbox, registry) = (provider(), need!(Registry::start()));
    let proxy = Proxy::plain(&registry.host);
    let [first, _] = ["amd64", "arm64"].map(|name| {
        sandbox.xpkg(&format!("build --embed-runtime-image-tarball {name}.tar -o {name}.xpkg")).ok().line()
    });
    for place in [format!("{}/org/p", proxy.host), "oci:layout:r.test/org/p".into()] {
        for (tag, code) in [("v1.0.0", 1), ("1.0.0", 1), ("v1", 0), ("latest", 0), ("v1.0.0-rc.1", 0)] {
            sandbox.xpkg(&format!("push {place}:{tag} -f amd64.xpkg")).ok();
            sandbox.xpkg(&format!("push {place}:{tag} -f arm64.xpkg")).exits(code);
        }
        proxy.take_log();
        sandbox.xpkg(&format!("push {place}:v1.0.0 -f amd64.xpkg")).ok().reports("Unchanged");
        assert!(proxy.take_log().iter().all(|seen| seen.method == "HEAD"));
        sandbox.xpkg(&format!("pull {place}:v1.0.0")).ok();
        sandbox
            .xpkg("inspect p-v1.0.0.xpkg")
            .ok()
            .prints(&first)
            .prints("Bucket.storage.acme.example.com")
            .prints("provider-family-acme >=v1.0.0");
        sandbox.xpkg(&format!("push {place}@{first} -f arm64.xpkg")).exits(1);
        sandbox.xpkg(&format!("push {place}:v1.0.0 -f arm64.xpkg --force")).ok().never_says(&first);
    }
    sandbox
        .xpkg(&format!("push {}/org/p:v2.0.0 -f amd64.tar", proxy.host))
        .exits(2)
        .reports("not a Crossplane package");
    sandbox.xpkg("push org/p:v1.0.0").exits(2).reports("names no registry");
    sandbox.xpkg("pull oci:layout").exits(2).reports("must be named");
}

#[test]
fn readers_accept_what_crossplane_accepts() {
    let sandbox = Sandbox::new();
    let mut layout = Layout::new(&sandbox.path("l"));
    let [real, decoy] = ["real", "decoy"].map(|name| Package::new("Provider", name).stream());
    let (plain, file) =
        (tar(&[("package.yaml", real.as_bytes())]), |name: &str, text: &str| layout.layer(&[(name, text.as_bytes())]));
    let role = |mut layer: crate::support::fixture::Layer, role: &str| {
        layer.descriptor["annotations"] = json!({"io.crossplane.xpkg": role});
        layer
    };
    let late = format!("{}---\n{real}", format!("---\nkind: Filler\ntext: {}\n", "x".repeat(999)).repeat(300));
    let cases = [
        ("plain", vec![role(layout.layer_as(&plain, "", &plain), "base")], true),
        ("zstd", vec![role(layout.layer_as(&plain, "+zstd", &zstd::encode_all(&plain[..], 1).unwrap()), "base")], true),
        (
            "extra",
            vec![role(file("package.yaml", &real), "base"), role(file("package.yaml", &decoy), "schema.python")],
            true,
        ),
        (
            "flattened",
            vec![file("package.yaml", &decoy), file("./package.yaml", &real), file("lib/package.yaml", &decoy)],
            true,
        ),
        ("nested", vec![role(file("dir/package.yaml", &real), "base")], true),
        ("late-meta", vec![role(file("package.yaml", &late), "base")], true),
        ("whiteout", vec![file("package.yaml", &decoy), file(".wh.package.yaml", "")], false),
        ("opaque", vec![file("package.yaml", &decoy), file(".wh..wh..opq", "")], false),
    ];
    for (tag, layers, is_package) in cases {
        let images: Vec<Value> = vec![
            layout.image("arm64", &[layout.layer(&[("package.yaml", decoy.as_bytes())])]),
            layout.image("amd64", &layers),
        ];
        layout.name(tag, &layout.index(&images));
        layout.save();
        let run = sandbox.xpkg(&format!("inspect oci:l:{tag}")).never_says("decoy");
        if is_package {
            run.ok().prints("real")
        } else {
            run.exits(2).reports("no `package.yaml`")
        };
    }
    layout.add(
        "hostile",
        &Package::new("Provider", "a\u{1b}[2Jb\n::error::c")
            .with("/metadata/annotations/meta.crossplane.io~1description", "\u{7}"),
    );
    layout.save();
    sandbox.xpkg("inspect oci:l:hostile").ok().never_says("\u{1b}").never_says("\u{7}").never_says("\n::");
}
