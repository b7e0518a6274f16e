//! Starting points that several suites share.

use crate::support::fixture::{Layout, Package};
use crate::support::registry::Registry;
use crate::support::{Sandbox, repository};

/// Where the packages of `testdata/` are published.
pub const ACME: &str = "registry.example.com/acme";

/// The demo project, locked, with its packages in the layout `upstream` and signed with `cosign.key`.
pub fn signed_platform() -> Sandbox {
    static TEMPLATE: std::sync::LazyLock<Vec<(String, Vec<u8>)>> = std::sync::LazyLock::new(|| {
        let sandbox = Sandbox::new();
        sandbox.copy_in(&repository("registry-fixtures/platform"), "upstream");
        sandbox.copy_in(&repository("testdata/project"), ".");
        sandbox.xpkg("keygen").ok();
        for package in sandbox.xpkg("lock --json --mirror oci:upstream").ok().json()["packages"].as_array().unwrap() {
            sandbox
                .xpkg(&format!("sign oci:upstream:{}:{} --key cosign.key", package["package"], package["version"]))
                .ok();
        }
        sandbox
            .run("find", ". -type f")
            .ok()
            .stdout
            .lines()
            .map(|path| (path.into(), std::fs::read(sandbox.path(path)).unwrap()))
            .collect()
    });
    let sandbox = Sandbox::new();
    TEMPLATE.iter().for_each(|(path, content)| sandbox.write(path, content));
    sandbox
}

/// A registry that holds a layout's images under their own paths.
pub fn serve(sandbox: &Sandbox, layout: &str, host: &str) -> Option<Registry> {
    let registry = Registry::start()?;
    sandbox.xpkg(&format!("mirror --from oci:{layout} --to {host}={}", registry.host)).ok();
    Some(registry)
}

/// A project whose packages, under `r.test/org/`, are read from the layout `upstream`.
pub struct Graph {
    pub sandbox: Sandbox,
    pub layout: Layout,
}

pub fn name(short: &str) -> String {
    if short.contains('/') { short.into() } else { format!("r.test/org/{short}") }
}

impl Graph {
    /// Each line is `name:tag`, and then `dependency=constraint` for each that it needs.
    pub fn new(lines: &[&str]) -> Self {
        let mut sandbox = Sandbox::new();
        sandbox.set("XPKG_MIRROR", "oci:upstream");
        let mut graph = Self { layout: Layout::new(&sandbox.path("upstream")), sandbox };
        graph.layout.save();
        lines.iter().for_each(|line| drop(graph.publish(line, |package| package)));
        graph
    }

    /// Gives the digest.
    pub fn publish(&mut self, line: &str, change: impl FnOnce(Package) -> Package) -> String {
        let mut words = shlex::split(line).unwrap().into_iter();
        let reference = name(&words.next().unwrap());
        let package = words.fold(Package::at(&reference), |package, word| {
            word.split_once('=').map(|(needed, version)| package.needs(&name(needed), version)).unwrap()
        });
        let digest = self.layout.add(&reference, &change(package));
        self.layout.save();
        digest
    }

    /// Writes `xpkg.yaml` with these `name=constraint` roots.
    pub fn want(&self, roots: &[&str]) -> &Sandbox {
        let entries = roots
            .iter()
            .map(|root| root.split_once('=').unwrap())
            .map(|(short, version)| format!("  - package: {}\n    version: \"{version}\"\n", name(short)));
        self.sandbox.write("xpkg.yaml", format!("packages:\n{}", entries.collect::<String>()));
        &self.sandbox
    }
}

/// Runs `lock`, and gives the result as `name:version`, space-separated.
#[track_caller]
pub fn locked(sandbox: &Sandbox, flags: &str) -> String {
    let lock = sandbox.xpkg(&format!("lock --json {flags}")).ok().json();
    let entry = |package: &serde_json::Value| {
        format!(
            "{}:{}",
            package["package"].as_str().unwrap().rsplit('/').next().unwrap(),
            package["version"].as_str().unwrap()
        )
    };
    lock["packages"].as_array().unwrap().iter().map(entry).collect::<Vec<_>>().join(" ")
}
