//! What goes into a package, and that its digest depends on nothing else.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::need;
use crate::support::{Run, Sandbox, parts, repository};

pub const META: &str = "apiVersion: meta.pkg.crossplane.io/v1\nkind: Configuration\nmetadata:\n  name: demo\n";

fn composition(name: &str) -> String {
    format!("apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nmetadata:\n  name: {name}\n")
}

fn configuration() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("crossplane.yaml", META);
    sandbox
}

/// The names of what a build would take, with `*` after each example.
pub fn listed(sandbox: &Sandbox, flags: &str) -> String {
    let list = sandbox.xpkg(&format!("build --list --json {flags}")).ok().json();
    let names = |section: &str, mark: &str| {
        list[section]
            .as_array()
            .unwrap()
            .iter()
            .map(|object| format!("{}{mark}", object["name"].as_str().unwrap()))
            .collect::<Vec<_>>()
    };
    [names("objects", ""), names("examples", "*")].concat().join(" ")
}

/// The text of a package's `package.yaml`.
pub fn stream(sandbox: &Sandbox, location: &str) -> String {
    sandbox.xpkg(&format!("extract {location} -o ../stream")).ok();
    sandbox.run("gzip", "-dc ../stream.gz").ok().stdout
}

#[test]
fn the_digest_is_the_same_in_any_directory_at_any_time_on_any_number_of_threads() {
    let sandbox = Sandbox::new();
    // Enough text for several compression blocks.
    let bulk: String = (0..30_000).map(|index| format!("---\n{}", composition(&format!("c{index}")))).collect();
    let digests = [("here", "1", "2001-01-01"), ("far/awäy", "7", "2020-02-02")].map(|(root, threads, time)| {
        sandbox.copy_in(&repository("testdata/packages/platform"), root);
        sandbox.write(&format!("{root}/bulk.yaml"), &bulk);
        sandbox.run("touch", &format!("-d {time} {root}/crossplane.yaml")).ok();
        Run::of(sandbox.xpkg_command(&format!("build -f {root} -o {threads}.xpkg")).env("RAYON_NUM_THREADS", threads))
            .ok()
            .line()
    });
    sandbox.run("cmp", "1.xpkg 7.xpkg").ok();
    assert_eq!(digests[0], digests[1]);
    insta::assert_snapshot!(digests[0], @"sha256:11b44f96ef3fa798a71276ca58b837f9202008161809e95805280499d5f3613f");
    sandbox.run("sh", "-c 'mkfifo pipe; cat pipe > piped & \"$XPKG\" build -f here -o pipe && wait && test -p pipe && cmp piped 1.xpkg'").ok();
    sandbox.xpkg("build -f here --verbose --config crossplane-cli.yaml").ok();
    assert!(sandbox.path(format!("here/platform-{}.xpkg", &digests[0][7..19])).exists());
}

#[test]
fn files_as_people_save_them_give_one_digest_and_comments_never_ship() {
    let sandbox = configuration();
    let clean = format!("{}  annotations:\n    note: |\n      # grüße\n", composition("a"));
    let digest = |path: &str, bytes: Vec<u8>| {
        sandbox.write(path, bytes);
        let digest = sandbox.xpkg("build -o p.xpkg").ok().line();
        fs::remove_file(sandbox.path(path)).unwrap();
        digest
    };
    let expected = digest("a.yaml", clean.clone().into());
    let commented = format!(
        "# top\n---\n\n--- # again\n{}# end\n...\n---\n",
        clean.replace("Composition\n", "Composition # why\n  # more\n")
    );
    for variant in [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), clean.trim_end().into(), commented] {
        assert_eq!(digest("a.yaml", variant.clone().into()), expected, "{variant:?}");
    }
    assert_eq!(
        digest("ü ber.yml", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        expected
    );
    assert_eq!(stream(&sandbox, "p.xpkg"), format!("---\n{META}---\n{clean}"));

    sandbox.write("a.yaml", format!("{}  name: b\n", composition("a")));
    sandbox.xpkg("build --list").ok().reports("a.yaml:5: key `name` appears twice").prints("Composition    b");
}

#[test]
fn the_loader_reads_what_kubectl_reads() {
    let (sandbox, kubectl) = (Sandbox::new(), need!(parts::program("kubectl")));
    let scalars = "yes No ON off y N tRUE null ~ Null 0644 0o17 0x1F 0b11 -0x1 +5 1_000 08 1e3 1.10 .5 5. -.5e-1 1.0 0.0.1 1:30 2024-01-01 2024-01-01T00:00:00Z 9223372036854775807 0x - -- . _1 1__0 +-1 1e inf NaN = '1' \"on\"";
    let values: String = scalars
        .split(' ')
        .filter(|text| *text != "-")
        .enumerate()
        .map(|(index, text)| format!("  k{index}: {text}\n"))
        .collect();
    let rest = "  1: number key\n  on: boolean key\n  tagged: [!!str 1, !!int '2', !custom 3, !!binary aGk=]\n  twice: {a: 1, a: 2}\n  base: &base {a: 1, b: 1}\n  other: &other {b: 2, c: 2}\n  \
        merged: {a: 0, <<: [*base, *other], c: 3}\n  folded: >-\n    a\n    b\n\n    c\n  kept: |+\n    # text\n\n  escaped: \"\\t\\u00e9\\x41\"\n  empty:\n";
    let text = format!(
        "apiVersion: example.test/v1\nkind: Sample\nmetadata:\n  name: sample\n  labels: {{a: b}}\nspec:\n{values}{rest}"
    );
    sandbox.write("sample.yaml", &text);
    let theirs: Value = sandbox.run(kubectl, "label --local --overwrite -f sample.yaml a=b -o json").ok().json();
    let source = xpkg::yaml::Source::new("sample.yaml".into(), text);
    let ours = source.only_document().unwrap().root().to_json();
    for (key, value) in theirs["spec"].as_object().unwrap() {
        assert_eq!(&ours["spec"][key], value, "{key}");
    }
    assert_eq!(ours, theirs);
}

#[test]
fn ignore_rules_keep_upstreams_meaning_and_add_directories() {
    let sandbox = configuration();
    for (path, name) in [
        ("apis/a.yaml", "a"),
        ("apis/deep/b.yaml", "b"),
        ("examples-old/c.yaml", "c"),
        (".hidden/d.yaml", "d"),
        ("examples/e.yaml", "e"),
        ("examples/more/f.yaml", "f"),
    ] {
        sandbox.write(path, composition(name));
    }
    for path in [".github/workflows/ci.yaml", ".golangci.yml", "xpkg.yaml", "upbound.yaml", ".git/x.yaml"] {
        sandbox.write(path, "on: {push: {{ not yaml\n");
    }
    sandbox.write("apis/._a.yaml", b"\0\x05\x16\x07\xff");
    assert_eq!(listed(&sandbox, ""), "demo d a b c e* f*");
    assert_eq!(listed(&sandbox, "--ignore 'apis/*,examples/*.yaml,./examples-old/c.yaml'"), "demo d b e* f*");
    assert_eq!(listed(&sandbox, "--ignore 'apis/**' --ignore .hidden/ --ignore more"), "demo c e*");
    assert_eq!(listed(&sandbox, "--ignore '**/b.yaml,apis/a.yaml/'"), "demo d a c e* f*");
    sandbox.write(".xpkgignore", "\u{feff}deep/\r\n# note\r\n/examples/more\r\n*-old\r\n");
    assert_eq!(listed(&sandbox, ""), "demo d a e*");
}

#[test]
fn every_fault_is_reported_at_its_line_in_one_run() {
    let sandbox = configuration();
    sandbox
        .write("a.yaml", format!("{}---\n{}", composition("a"), composition("b").replace("Composition", "Compositon")));
    sandbox.write(
        "b.yaml",
        format!("{}  labels:\n    tier: 1\n---\n{}---\nname: [\n", composition("c"), composition("a")),
    );
    sandbox.write("try.yaml", "{apiVersion: acme.test/v1, kind: Bucket, metadata: {name: b}}");
    sandbox.write(".hidden/typo.yaml", composition("d").replace("/v1", "/v9"));
    sandbox.write("examples/values.yaml", "replicas: 1\n");
    let run = sandbox
        .xpkg("build -o p.xpkg")
        .exits(2)
        .reports("may not hold `Bucket`, only CompositeResourceDefinition, Composition")
        .reports(".xpkgignore");
    let places: Vec<_> =
        run.stderr.lines().filter_map(|line| line.strip_prefix("error: ")?.split(": ").next()).collect();
    assert_eq!(
        places,
        [
            ".hidden/typo.yaml:1",
            "a.yaml:6",
            "b.yaml:6",
            "b.yaml:8",
            "b.yaml:13",
            "try.yaml:1",
            "examples/values.yaml:1"
        ]
    );
    assert!(!sandbox.path("p.xpkg").exists());

    let sandbox = Sandbox::new();
    sandbox.xpkg("build").exits(2).reports("no package metadata");
    sandbox.write(
        "crossplane.yaml",
        format!("{META}spec:\n  dependsOn:\n    - provider: r.test/org/p\n      version: main\n"),
    );
    sandbox.xpkg("build").exits(2).reports("crossplane.yaml:8: `main` is not a version constraint");
}

#[test]
fn links_are_followed_once_and_loops_and_excess_are_refused() {
    let sandbox = configuration();
    sandbox.write("../home/shared/a.yaml", composition("a"));
    for (target, link) in [("../home/shared", "one"), ("one", "two"), ("nowhere", "dangling")] {
        symlink(target, sandbox.path(link)).unwrap();
    }
    assert_eq!(listed(&sandbox, ""), "demo a");
    symlink(".", sandbox.path("loop")).unwrap();
    sandbox.xpkg("build").exits(2).reports("loops back");
    sandbox.xpkg("build --ignore loop").ok();
    fs::remove_file(sandbox.path("loop")).unwrap();

    fs::File::create(sandbox.path("huge.yaml")).unwrap().set_len(201 << 20).unwrap();
    sandbox.xpkg("build").exits(2).reports("limit of 200 MiB");
    sandbox.write("huge.yaml", format!("{}spec: {}", composition("deep"), "[".repeat(100_000)));
    sandbox.xpkg("build").exits(2).reports("huge.yaml:5");
}

#[test]
fn templates_build_at_once_and_git_templates_run_their_script_only_when_asked() {
    let sandbox = Sandbox::new();
    sandbox.xpkg("init network configuration -d network --offline").ok();
    sandbox.xpkg("build -f network").ok().reports("Configuration network: 2 objects, 1 example");
    sandbox.xpkg("init network configuration -d network").exits(2).reports("not empty");
    sandbox.xpkg("init production platform -d platform").ok();
    sandbox.xpkg("lock -f platform --offline").ok();
    sandbox.xpkg("build -f platform").ok();
    sandbox.xpkg("lint -f platform").ok().reports("`xpkg lint -f platform/crossplane.yaml` checks that");
    sandbox
        .xpkg("lint -f platform/crossplane.yaml --no-dependencies")
        .ok()
        .never_says("beside it")
        .reports("3 objects");
    sandbox.xpkg("lint -f network --no-dependencies").ok().never_says("beside it");

    sandbox.write("template/NOTES.txt", "Read me.");
    sandbox.write("template/init.sh", "#!/bin/sh\necho \"$1\" > \"$2/ran\"\n");
    let commit = "chmod +x init.sh && git init -q -b trunk && git add . && git -c user.name=t -c user.email=t@t.test commit -qm t";
    sandbox.run("sh", &format!("-c 'cd template && {commit}'")).ok();
    let url = format!("file://{}", sandbox.path("template").display());
    sandbox.xpkg(&format!("init mine {url} -d quiet")).ok().prints("Read me.").reports("was not run");
    assert!(!sandbox.path("quiet/ran").exists() && !sandbox.path("quiet/.git").exists());
    sandbox.xpkg(&format!("init mine {url} -d run -r -b trunk")).ok();
    assert_eq!(sandbox.read("run/ran"), "mine\n");
    sandbox.xpkg(&format!("init mine {url} -d other -b absent")).exits(3);
}
