//! Living with a lock: freshness, upgrades, edits, explanations and the cache.

use std::fs;

use crate::need;
use crate::support::Sandbox;
use crate::support::fixture::Package;
use crate::support::proxy::Proxy;
use crate::support::proxy::modes::{always, refusal};
use crate::world::{Graph, locked, serve};

const DIAMOND: &[&str] = &[
    "top:v1.0.0 left=v1 'right=>=v1.0.0'",
    "left:v1.0.0 'base=>=v1.0.0, <v2.0.0'",
    "right:v1.0.0 'base=>=v1.0.0'",
    "base:v1.0.0",
];

fn publish(graph: &mut Graph, lines: &[&str]) {
    lines.iter().for_each(|line| drop(graph.publish(line, |package| package)));
}

#[test]
fn new_releases_change_nothing_until_they_are_asked_for() {
    let mut graph = Graph::new(DIAMOND);
    assert_eq!(locked(graph.want(&["top=v1"]), ""), "base:v1.0.0 left:v1.0.0 right:v1.0.0 top:v1.0.0");
    publish(
        &mut graph,
        &[
            "left:v1.1.0 base=v1",
            "right:v1.1.0 'base=>=v1.1.0'",
            "base:v1.1.0",
            "base:v2.0.0",
            "extra:v1.0.0 base=v1",
            "extra:v1.1.0 base=v1.1.0",
        ],
    );
    let sandbox = &graph.sandbox;
    let written = || fs::metadata(sandbox.path("xpkg.lock")).unwrap().modified().unwrap();
    let before = written();
    sandbox.xpkg("lock").ok().reports("Unchanged");
    sandbox.xpkg("lock --check --mirror oci:nowhere").ok();
    assert_eq!(written(), before);
    insta::assert_snapshot!(sandbox.xpkg("outdated").ok().stdout, @"
    PACKAGE           CURRENT  ALLOWED  LATEST  HELD BY
    r.test/org/base   v1.0.0   v1.1.0   v2.0.0  left v1.1.0 (v1)
    r.test/org/left   v1.0.0   v1.1.0   v1.1.0
    r.test/org/right  v1.0.0   v1.1.0   v1.1.0
    ");
    assert_eq!(
        locked(graph.want(&["extra=v1", "top=v1"]), "--dry-run"),
        "base:v1.0.0 extra:v1.0.0 left:v1.0.0 right:v1.0.0 top:v1.0.0"
    );
    sandbox.xpkg("lock --check").exits(1).reports("r.test/org/extra").reports("run `xpkg lock`");
    insta::assert_snapshot!(graph.want(&["top=v1"]).xpkg("lock --upgrade right").ok().stderr, @"
     Upgraded r.test/org/base v1.0.0 -> v1.1.0
     Upgraded r.test/org/right v1.0.0 -> v1.1.0
       Locked xpkg.lock (4 packages)
    ");
    assert_eq!(locked(sandbox, "--upgrade"), "base:v1.1.0 left:v1.1.0 right:v1.1.0 top:v1.0.0");
    assert_eq!(locked(sandbox, "--resolution lowest"), "base:v1.0.0 left:v1.0.0 right:v1.0.0 top:v1.0.0");
    sandbox.xpkg("lock --upgrade nothing").exits(2).reports("not in the lock");
}

#[test]
fn an_upgrade_by_name_pushes_a_dependant_forward_but_never_back() {
    let mut graph =
        Graph::new(&["top:v1.0.0 base=* user=*", "base:v1.0.0", "user:v0.1.0 base=*", "user:v1.0.0 'base=<v2.0.0'"]);
    assert_eq!(locked(graph.want(&["top=*"]), ""), "base:v1.0.0 top:v1.0.0 user:v1.0.0");
    publish(&mut graph, &["base:v1.1.0", "base:v2.0.0"]);
    assert_eq!(locked(&graph.sandbox, "--upgrade base"), "base:v1.1.0 top:v1.0.0 user:v1.0.0");
    publish(&mut graph, &["user:v1.1.0 base=*"]);
    assert_eq!(locked(&graph.sandbox, "--upgrade base"), "base:v2.0.0 top:v1.0.0 user:v1.1.0");
}

#[test]
fn an_upgrade_by_name_does_not_lower_a_distant_dependant() {
    let mut graph = Graph::new(&[
        "top:v1.0.0 base=* user=*",
        "base:v1.0.0",
        "user:v0.1.0",
        "user:v1.0.0 middle=v1",
        "middle:v1.0.0 base=v1",
    ]);
    graph.want(&["top=*"]).xpkg("lock").ok();
    publish(&mut graph, &["base:v1.1.0", "base:v2.0.0"]);
    assert_eq!(locked(&graph.sandbox, "--upgrade base"), "base:v1.1.0 middle:v1.0.0 top:v1.0.0 user:v1.0.0");
}

#[test]
fn a_moved_tag_is_reported_and_followed_only_by_name() {
    let mut graph = Graph::new(&["p:v1.0.0"]);
    graph.want(&["p=v1"]).xpkg("lock").ok();
    let (lock, moved) =
        (graph.sandbox.read("xpkg.lock"), graph.publish("p:v1.0.0", |package| package.with("/metadata/name", "other")));
    for command in ["lock", "lock --upgrade", "outdated", "sbom", "mirror --to oci:copy"] {
        graph.sandbox.xpkg(&format!("-q {command}")).ok().reports("`r.test/org/p:v1.0.0` has moved");
        assert_eq!(graph.sandbox.read("xpkg.lock"), lock, "{command}");
    }
    for resolution in ["lowest", "highest"] {
        graph.sandbox.xpkg(&format!("lock --resolution {resolution}")).ok().reports("has moved");
        assert!(!graph.sandbox.read("xpkg.lock").contains(&moved), "{resolution}");
    }
    assert!(!graph.sandbox.read("copy/index.json").contains(&moved));
    graph.sandbox.xpkg("-q lock --upgrade p").ok().reports("has moved");
    assert!(graph.sandbox.read("xpkg.lock").contains(&moved));
}

#[test]
fn an_edited_or_badly_merged_lock_is_caught() {
    let graph = Graph::new(DIAMOND);
    let sandbox = graph.want(&["top=v1"]);
    sandbox.xpkg("mirror --to oci:copy").exits(1).reports("`xpkg.lock` does not exist");
    sandbox.xpkg("lock").ok();
    let lock = sandbox.read("xpkg.lock");
    sandbox.write("xpkg.lock", lock.replace(">=v1.0.0, <v2.0.0", ">=v1.0.0"));
    sandbox.xpkg("mirror --to oci:copy").exits(1).reports("does not match that digest's dependencies");
    assert!(!sandbox.path("copy").exists());
    sandbox.xpkg("lock").ok();
    assert_eq!(sandbox.read("xpkg.lock"), lock);
    for (edited, code, reason) in [
        (lock.replacen("version: v1.0.0", "version: v3.0.0", 1), 1, "is locked at v3.0.0"),
        (lock.replacen("- package: r.test/org/base", "- package: r.test/org/other", 1), 1, "lacks `r.test/org/base`"),
        (lock.replace("version: 1\n", "version: 2\n"), 2, "upgrade xpkg"),
        (lock.replace("packages:\n", "<<<<<<< HEAD\npackages:\n"), 2, "merge conflict"),
    ] {
        sandbox.write("xpkg.lock", edited);
        sandbox.xpkg("lock --check").exits(code).reports(reason);
    }
}

#[test]
fn add_and_remove_keep_the_file_as_it_was_written() {
    let graph = Graph::new(&[DIAMOND, &["provider-p:v0.3.1", "base:v2.0.0"]].concat());
    let (sandbox, original) =
        (&graph.sandbox, "# Ours.\npackages:\n- package: r.test/org/top  # why\n  version: 'v1'\n\npin: tag\n");
    sandbox.write("xpkg.yaml", original);
    sandbox.xpkg("add r.test/org/base").ok();
    assert_eq!(
        sandbox.read("xpkg.yaml"),
        original.replace("\n\npin", "\n- package: r.test/org/base\n  version: \">=v1.0.0, <v2.0.0\"\n\npin")
    );
    let (file, lock) = (sandbox.read("xpkg.yaml"), sandbox.read("xpkg.lock"));
    sandbox.xpkg("add r.test/org/base:v2.0.0").exits(1);
    assert_eq!((sandbox.read("xpkg.yaml"), sandbox.read("xpkg.lock")), (file, lock));
    sandbox.xpkg("remove base").ok();
    assert_eq!(sandbox.read("xpkg.yaml"), original);
    sandbox.xpkg("lock --check").ok();
    sandbox.xpkg("remove left").exits(2).reports("not listed in xpkg.yaml");

    let meta = "apiVersion: meta.pkg.crossplane.io/v1\r\nkind: Configuration\r\nmetadata:\r\n  name: mine # me\r\n";
    sandbox.write("mine/crossplane.yaml", meta);
    sandbox.xpkg("add -f mine r.test/org/provider-p").ok();
    let added = "spec:\n  dependsOn:\n    - apiVersion: pkg.crossplane.io/v1\n      kind: Provider\n      package: r.test/org/provider-p\n      version: \">=v0.3.1, <v0.4.0\"\n";
    assert_eq!(sandbox.read("mine/crossplane.yaml"), format!("{meta}{}", added.replace('\n', "\r\n")));
    sandbox.xpkg("build -f mine").ok();
}

#[test]
fn tree_and_why_explain_the_graph_with_or_without_a_lock() {
    let graph = Graph::new(DIAMOND);
    let sandbox = graph.want(&["top=v1"]);
    insta::assert_snapshot!(sandbox.xpkg("why base").ok().stdout, @"
    r.test/org/base v1.0.0
    ├── r.test/org/left v1.0.0 (requires >=v1.0.0, <v2.0.0)
    │   └── r.test/org/top v1.0.0 (requires v1)
    │       └── xpkg.yaml (requires v1)
    └── r.test/org/right v1.0.0 (requires >=v1.0.0)
        └── r.test/org/top v1.0.0 (requires >=v1.0.0) (*)
    ");
    assert!(!sandbox.path("xpkg.lock").exists());
    assert_eq!(sandbox.xpkg("tree --invert").ok().stdout, sandbox.xpkg("why base").stdout);
    sandbox.xpkg("tree --format dot").ok().prints("n2 -> n3 [label=\">=v1.0.0, <v2.0.0\"];");
    sandbox.xpkg("tree --format mermaid").ok().prints("n2 -->|\"#62;=v1.0.0, #60;v2.0.0\"| n3");
    assert_eq!(sandbox.xpkg("tree --json").ok().json()["edges"].as_array().unwrap().len(), 5);
}

#[test]
fn a_root_file_as_people_type_it_gets_a_message_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.xpkg("lock").exits(2).reports("has no `xpkg.yaml`");
    for (text, message) in [
        (
            "packages:\n  - package: r.test/a/b\n    version: 1.10\n",
            "xpkg.yaml:3: `version: 1.10` is read as the value 1.1, not as text",
        ),
        ("packages: []\nmirror: []\n", "xpkg.yaml:2: unknown field `mirror`"),
        ("packages:\n  - package: r.test/a/b\n    verison: v1\n", "xpkg.yaml:3: unknown field `verison`"),
        ("packages:\n  - package: r.test/a/b:v1.0.0\n", "the tag or digest goes in `version`"),
        (
            "packages:\n  - package: r.test/a/b\n    version: latest\n",
            "xpkg.yaml:3: `latest` is not a version constraint",
        ),
        ("packages:\n  - package: r.test/a/b\n    version: >=v1.0.0\n", "quotes"),
        ("packages:\n  package: r.test/a/b\n", "xpkg.yaml:2: `packages` must be a list"),
        ("name:\u{a0}x\npackages: []\n", "xpkg.yaml:1: this line has a no-break space"),
        ("packages: []\npackages: []\n", "xpkg.yaml:2: key `packages` appears twice"),
        ("packages: []\nmirrors: [{to: 'https://m.test'}]\n", "URL scheme"),
        ("packages: []\ntrust: [{prefix: r.test}]\n", "xpkg.yaml:2: a trust rule needs exactly one of"),
    ] {
        sandbox.write("xpkg.yaml", text);
        sandbox.xpkg("lock --offline").exits(2).reports(message);
    }
}

#[test]
fn what_cannot_be_read_is_an_error_and_never_a_reason_to_pick_another_version() {
    let graph = Graph::new(&["top:v1.0.0 p=v1", "p:v1.0.0", "p:v1.1.0", "broken:v1.0.0 absent=v1"]);
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    let proxy = Proxy::plain(&registry.host);
    let lock = format!("lock --mirror r.test={}", proxy.host);
    graph
        .want(&["broken=v1"])
        .xpkg(&lock)
        .exits(3)
        .reports("`r.test/org/absent` was not found")
        .reports("xpkg.yaml -> broken v1.0.0");
    graph.want(&["top=v1"]).xpkg(&format!("{lock} --offline")).exits(3).reports("is not cached");
    for (part, status, message) in [
        ("p/manifests/v1.1.0", 404, "was not found"),
        ("p/manifests/v1.1.0", 403, "not allowed"),
        ("/p/tags/", 401, "not allowed"),
    ] {
        proxy.set([always("GET", part, refusal(status, "NO"))]);
        graph.sandbox.xpkg(&lock).exits(3).reports(message);
    }
    assert!(!graph.sandbox.path("xpkg.lock").exists());
}

#[test]
fn the_cache_serves_offline_heals_itself_and_is_shared_safely() {
    let mut graph = Graph::new(DIAMOND);
    let runtime = graph.layout.noise(1, 1000);
    graph.publish("base:v1.0.0", |package| crate::support::fixture::Package {
        runtimes: vec![vec![runtime.clone()]; 2],
        ..package
    });
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    let proxy = Proxy::plain(&registry.host);
    graph.sandbox.set("XPKG_MIRROR", format!("r.test={}", proxy.host)).set("XPKG_CACHE_DIR", "cache");
    let sandbox = graph.want(&["top=v1"]);
    let children: Vec<_> = (0..4).map(|_| sandbox.xpkg_command("-q lock").spawn().unwrap()).collect();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    assert!(!proxy.take_log().iter().any(|seen| seen.target.contains(runtime.descriptor["digest"].as_str().unwrap())));
    let relock = |flags: &str| {
        let _ = fs::remove_file(sandbox.path("xpkg.lock"));
        sandbox.xpkg(&format!("lock --json {flags}"))
    };
    let expected = relock("--offline").ok().stdout;
    ["lock --check", "tree", "why base"].iter().for_each(|command| drop(sandbox.xpkg(command).ok()));
    assert!(proxy.take_log().is_empty());

    sandbox.run("find", "cache -type f").ok().stdout.lines().for_each(|path| sandbox.write(path, "damaged"));
    relock("--offline").exits(3).reports("is not cached");
    assert_eq!(relock("").ok().stdout, expected);
    assert_eq!(relock("--offline").ok().stdout, expected);
    assert_eq!(relock("--cache-dir xpkg.yaml/not-a-directory").ok().stdout, expected);

    sandbox.write("cache/not-ours", "");
    assert_eq!(sandbox.xpkg("cache dir").ok().line(), "cache");
    assert_eq!(sandbox.xpkg("cache prune --json").ok().json()["files"], 0);
    sandbox.xpkg("cache clean").ok();
    assert_eq!(sandbox.run("find", "cache -type f").line(), "cache/not-ours");
}

#[test]
fn a_dry_run_says_whether_the_lock_would_change() {
    let graph = Graph::new(DIAMOND);
    let sandbox = graph.want(&["top=v1"]);
    sandbox.xpkg("lock --dry-run").ok().reports("Would lock xpkg.lock (4 packages)");
    sandbox.xpkg("lock").ok();
    sandbox.xpkg("lock --dry-run").ok().reports("Unchanged xpkg.lock");
}

#[test]
fn a_second_root_file_does_not_replace_the_lock_of_the_first() {
    let graph = Graph::new(&["a:v1.0.0", "b:v1.0.0"]);
    let sandbox = graph.want(&["a=*"]);
    sandbox.write("crossplane.yaml", Package::new("Configuration", "mine").needs("r.test/org/b", "v1").stream());
    assert_eq!(locked(sandbox, "-f crossplane.yaml"), "b:v1.0.0");
    assert_eq!(locked(sandbox, ""), "a:v1.0.0");
    for command in ["lock", "add r.test/org/a", "remove b"] {
        sandbox.xpkg(&format!("{command} -f ./crossplane.yaml")).exits(2).reports("is the lock of `xpkg.yaml`");
    }
    sandbox.xpkg("tree -f crossplane.yaml").ok().prints("b v1.0.0");
    sandbox.xpkg("tree").ok().prints("a v1.0.0 (any version)\n");
}
