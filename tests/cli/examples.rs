//! Which files are examples, and what `build` says of the Secrets among them.

use std::os::unix::fs::symlink;

use crate::build::{META, listed};
use crate::support::Sandbox;

const PASSWORD: &str = "hunter2";

pub fn secret(name: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  password: {PASSWORD}\n")
}

/// A tree with these files. Each `.yaml` with no text is a Secret that is named after its file.
fn tree(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (path, text) in files {
        match path.strip_suffix(".yaml") {
            Some(stem) if text.is_empty() => sandbox.write(path, secret(stem.rsplit('/').next().unwrap())),
            _ => sandbox.write(path, text),
        }
    }
    sandbox
}

/// A package at the root, with one example that is meant to be published.
fn package(more: &[(&str, &str)]) -> Sandbox {
    tree(&[&[("crossplane.yaml", META), ("examples/kept.yaml", "")], more].concat())
}

#[test]
fn an_ignored_file_does_not_change_the_digest_with_or_without_a_git_directory() {
    let clean = package(&[]).xpkg("build").ok().line();
    let sandbox = package(&[(".gitignore", "creds.yaml\n"), ("examples/creds.yaml", "")]);
    assert_eq!(sandbox.xpkg("build").ok().line(), clean);
    sandbox.run("git", "init -q").ok();
    assert_eq!(sandbox.xpkg("build").ok().line(), clean);
}

#[test]
fn hidden_files_and_directories_are_no_examples() {
    let sandbox = package(&[("examples/.creds.yaml", ""), ("examples/.local/creds.yaml", "")]);
    assert_eq!(listed(&sandbox, ""), "demo kept*");
}

#[test]
fn the_gitignore_above_the_package_and_the_examples_applies_from_any_directory() {
    let sandbox = tree(&[
        (".gitignore", "/examples/creds.yaml\n"),
        ("package/crossplane.yaml", META),
        ("examples/kept.yaml", ""),
        ("examples/creds.yaml", ""),
    ]);
    assert_eq!(listed(&sandbox, "-f package"), "demo kept*");
    let from_within = "-c 'cd package && \"$XPKG\" build -e ../examples --list'";
    sandbox.run("sh", from_within).ok().prints("kept").never_says("creds");
}

#[test]
fn the_gitignore_of_a_repository_with_many_packages_applies() {
    let sandbox = tree(&[
        (".gitignore", "local/\n"),
        ("packages/a/crossplane.yaml", META),
        ("packages/a/examples/kept.yaml", ""),
        ("packages/a/examples/local/creds.yaml", ""),
    ]);
    assert_eq!(listed(&sandbox, "-f packages/a"), "demo kept*");
}

#[test]
fn the_rules_are_gits() {
    let sandbox = package(&[
        ("examples/a/.gitignore", "!wanted.env.yaml\n"),
        ("examples/a/wanted.env.yaml", ""),
        ("examples/a/other.env.yaml", ""),
        ("examples/local/.gitignore", "!*\n"),
        ("examples/local/below.yaml", ""),
        ("examples/{b}/braces.yaml", ""),
        ("examples/b/plain.yaml", ""),
    ]);
    sandbox.write(".gitignore", b"# caf\xe9\r\n*.env.yaml\r\n[z-a]\r\nlocal/\r\n{b}\r\n");
    assert_eq!(listed(&sandbox, ""), "demo wanted.env* plain* kept*");
    let by_git = sandbox.run("sh", "-c 'git init -q && git ls-files --others --exclude-standard \"examples/*.yaml\"'");
    assert_eq!(by_git.ok().stdout, "examples/a/wanted.env.yaml\nexamples/b/plain.yaml\nexamples/kept.yaml\n");
}

#[test]
fn an_ignored_examples_root_is_build_output_and_is_read() {
    for rule in ["_output/", "_output/*", "examples", "*"] {
        let sandbox = tree(&[
            (".gitignore", rule),
            ("package/crossplane.yaml", META),
            ("_output/examples/kept.yaml", ""),
            ("_output/examples/.hidden.yaml", ""),
        ]);
        assert_eq!(listed(&sandbox, "-f package -e _output/examples"), "demo kept*", "{rule}");
    }
}

#[test]
fn a_checkout_in_an_ignored_hidden_directory_keeps_its_own_rules() {
    let sandbox = tree(&[
        (".gitignore", ".work/\nkept.yaml\n"),
        (".work/a/.gitignore", "creds.yaml\n"),
        (".work/a/crossplane.yaml", META),
        (".work/a/examples/kept.yaml", ""),
        (".work/a/examples/creds.yaml", ""),
    ]);
    assert_eq!(listed(&sandbox, "-f .work/a"), "demo kept*");
}

#[test]
fn the_users_own_git_settings_change_nothing() {
    let sandbox = tree(&[
        ("../home/.gitconfig", "[core]\nexcludesFile = ~/.gitignore\n"),
        ("../home/.gitignore", "kept.yaml\n"),
        ("../home/.config/git/ignore", "kept.yaml\n"),
        ("../home/a/.git/info/exclude", "kept.yaml\n"),
        ("../home/a/crossplane.yaml", META),
        ("../home/a/examples/kept.yaml", ""),
    ]);
    assert_eq!(listed(&sandbox, "-f ../home/a"), "demo kept*");
}

#[test]
fn a_checkout_that_is_the_home_directory_keeps_its_rules() {
    let mut sandbox = package(&[(".gitignore", "creds.yaml\n"), ("examples/creds.yaml", "")]);
    let checkout = sandbox.path("");
    assert_eq!(listed(sandbox.set("HOME", checkout), ""), "demo kept*");
}

#[test]
fn a_link_does_not_make_a_private_file_an_example() {
    let sandbox = package(&[
        (".gitignore", "/private\n"),
        (".xpkgignore", "/private\n/shared\n"),
        ("private/creds.yaml", ""),
        ("shared/public.yaml", ""),
        ("../home/.kube/login.yaml", ""),
    ]);
    symlink("../private/creds.yaml", sandbox.path("examples/a.yaml")).unwrap();
    symlink("../../home/.kube", sandbox.path("examples/b")).unwrap();
    symlink("../shared", sandbox.path("examples/c")).unwrap();
    assert_eq!(listed(&sandbox, ""), "demo public* kept*");
    sandbox.xpkg("build").ok().reports("`examples/a.yaml` is left out").reports("`examples/b` is left out");
}

#[test]
fn ignored_objects_of_the_package_itself_are_generated_and_are_read() {
    let composition = "{apiVersion: apiextensions.crossplane.io/v1, kind: Composition, metadata: {name: made}}";
    let sandbox = package(&[(".gitignore", "generated/\n"), ("generated/a.yaml", composition)]);
    assert_eq!(listed(&sandbox, ""), "demo made kept*");
}

#[test]
fn a_secret_outside_the_examples_never_ships() {
    let sandbox = package(&[(".local/creds.yaml", "")]);
    assert_eq!(listed(&sandbox, ""), "demo kept*");
    sandbox.write("creds.yaml", secret("creds"));
    sandbox.xpkg("build").exits(2).reports("may not hold `Secret`").never_says(PASSWORD);
}

#[test]
fn lint_reads_the_examples_that_build_reads() {
    let broken = "kind: [\n";
    let sandbox =
        package(&[(".gitignore", "creds.yaml\n"), ("examples/creds.yaml", broken), ("examples/.a.yaml", broken)]);
    sandbox.xpkg("lint --no-dependencies").ok().never_says("creds.yaml");
    sandbox.write(".gitignore", "");
    sandbox.xpkg("lint --no-dependencies").exits(1).prints("creds.yaml");
}

#[test]
fn a_secret_that_ships_is_named_without_its_values() {
    for command in ["build", "build --quiet", "build --list", "build --list --json"] {
        package(&[])
            .xpkg(command)
            .ok()
            .reports("examples/kept.yaml:1: the Secret `kept` goes into the package with its data")
            .never_says(PASSWORD);
    }
}

#[test]
fn a_secret_is_named_at_any_depth_and_only_if_it_has_data() {
    let examples = "\
        kind: List\nitems:\n- {kind: Secret, metadata: {name: listed}, data: {a: YQ==}}\n\
        ---\nkind: SecretList\nitems:\n- {metadata: {name: typed}, data: {a: YQ==}}\n\
        ---\nkind: Object\nspec: {manifest: {kind: Secret, metadata: {name: wrapped}, stringData: {a: b}}}\n\
        ---\n{kind: Secret, metadata: {name: blank}, data: {a: ''}, stringData: {}}\n\
        ---\n{kind: ConfigMap, metadata: {name: open}, data: {a: b}}\n";
    let composition = "apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nmetadata: {name: a}\n\
        spec: {resources: [{base: {kind: Secret, stringData: {a: b}}}]}\n";
    let sandbox = tree(&[("crossplane.yaml", META), ("a.yaml", composition), ("examples/b.yaml", examples)]);
    let run = sandbox.xpkg("build --list").ok();
    assert_eq!(
        run.stderr.lines().filter_map(|line| line.strip_prefix("warning: ")?.split(" goes").next()).collect::<Vec<_>>(),
        [
            "a.yaml:4: a Secret with no name",
            "examples/b.yaml:3: the Secret `listed`",
            "examples/b.yaml:7: the Secret `typed`",
            "examples/b.yaml:10: the Secret `wrapped`",
        ]
    );
}

#[test]
fn the_examples_of_a_runtime_that_is_a_package_are_not_shipped_in_silence() {
    let sandbox = package(&[]);
    sandbox.xpkg("build -o ../old.xpkg").ok();
    sandbox.xpkg("build --embed-runtime-image-tarball ../old.xpkg").ok().reports("its examples go into this one");
}
