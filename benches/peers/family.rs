//! A graph shaped like a real platform, in a real registry behind a slow link.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::fixture::{Layout, Package};
use crate::support::proxy::Proxy;
use crate::support::registry::Registry;
use crate::timing::WAN;

pub struct Shape {
    pub providers: usize,
    pub tags: usize,
    /// The bytes a platform that all providers share, and that each provider and function has to itself.
    pub shared: usize,
    pub own: usize,
}

/// 28 packages, four levels deep: 150 MB distinct, and 630 MB summed.
pub const USUAL: Shape = Shape { providers: 20, tags: 60, shared: 12_000_000, own: 2_625_000 };

pub struct Family {
    /// Has `xpkg.yaml`, its lock, and `packages`, which lists each locked `org/name:tag`.
    pub sandbox: Sandbox,
    pub registry: Registry,
    pub wan: Proxy,
}

pub fn crd(name: &str) -> serde_json::Value {
    let (group, schema) = (format!("{name}.example.com"), json!({"openAPIV3Schema": {"type": "object"}}));
    let spec = json!({"group": group, "names": {"kind": "Thing", "plural": "things"}, "scope": "Cluster", "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("things.{group}")}, "spec": spec})
}

impl Family {
    pub fn publish(shape: &Shape) -> Option<Self> {
        let (sandbox, registry) = (Sandbox::new(), Registry::start()?);
        let (wan, mut layout) = (Proxy::with_tokens(&registry.host, WAN), Layout::new(&sandbox.path("source")));
        let providers: Vec<_> = (0..shape.providers).map(|index| format!("provider-cloud-{index:03}")).collect();
        let mut graph = vec![
            ("platform".to_owned(), (0..3).map(|index| format!("configuration-{index}")).collect()),
            ("provider-family-cloud".into(), Vec::new()),
        ];
        for index in 0..3 {
            graph.push((format!("function-{index}"), Vec::new()));
            graph.push((
                format!("configuration-{index}"),
                providers.iter().skip(index).step_by(3).cloned().chain([format!("function-{index}")]).collect(),
            ));
        }
        graph.extend(providers.into_iter().map(|name| (name, vec!["provider-family-cloud".into()])));

        let shared = [0, 1].map(|platform| layout.noise(platform, shape.shared));
        let (tag, mut listed) = (format!("v1.{}.0", shape.tags - 1), String::new());
        for (seed, (name, needs)) in (2..).step_by(2).zip(&graph) {
            let repository = format!("{}/org/{name}", wan.host);
            let mut package = needs.iter().fold(Package::at(&format!("{repository}:{tag}")), |package, needed| {
                package.needs(&format!("{}/org/{needed}", wan.host), ">=v1.0.0")
            });
            if Package::kind_of(name) != "Configuration" {
                let runtime = |platform: usize| {
                    name.starts_with("provider")
                        .then(|| shared[platform].clone())
                        .filter(|_| shape.shared > 0)
                        .into_iter()
                        .chain([layout.noise(seed + platform as u64, shape.own)])
                        .collect()
                };
                package = Package { runtimes: vec![runtime(0), runtime(1)], ..package.holding(crd(name)) };
            }
            layout.add(&format!("{repository}:{tag}"), &package);
            listed += &format!("org/{name}:{tag}\n");
        }
        let upload = |layout: &Layout| {
            layout.save();
            sandbox.xpkg(&format!("-q mirror --from oci:source --to {}={}", wan.host, registry.host)).ok();
        };
        upload(&layout);
        for ((name, _), minor) in
            graph.iter().flat_map(|package| (0..shape.tags - 1).map(move |minor| (package, minor)))
        {
            layout.alias(&format!("{}/org/{name}:v1.{minor}.0", wan.host), &format!("{}/org/{name}:{tag}", wan.host));
        }
        upload(&layout);
        crate::timing::remove(&sandbox, "source");
        sandbox.write("packages", listed);
        sandbox.write(
            "xpkg.yaml",
            json!({"packages": [{"package": format!("{}/org/platform", wan.host), "version": ">=v1.0.0"}]}).to_string(),
        );
        sandbox.xpkg("lock").ok();
        Some(Self { sandbox, registry, wan })
    }

    /// Signs every package with `cosign.key`.
    pub fn sign(&self, format: &str) {
        self.sandbox.xpkg("keygen").ok();
        self.sandbox
            .run(
                "sh",
                &format!(
                    "-c 'xargs -P2 -I@ \"$XPKG\" -q sign {}/@ --key cosign.key --format {format} < packages'",
                    self.registry.host
                ),
            )
            .ok();
    }
}
