//! One directory for each phase, and a chain of Flux Kustomizations that applies them in order.

use serde_json::{Value, json};

use super::{File, Phase, inexpressible};
use crate::cluster::kube::collection::PACKAGES;
use crate::cluster::{Error, Result, Spec};
use crate::json::slot;
use crate::package::{Kind, is_object_name};
use crate::yaml;

/// A package's `Healthy` can be its old revision's, so the identifier must have caught up too.
const IS_READY: &str = "has(status.currentIdentifier) && status.currentIdentifier == spec.package \
    && ['Installed', 'Healthy'].all(t, status.conditions.exists(c, c.type == t && c.status == 'True'))";

/// Where Flux finds the exported files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FluxSource {
    /// The kind of its source, such as `GitRepository`.
    pub kind: String,
    /// The name of its source.
    pub name: String,
    /// The directory of the files within that source.
    pub path: String,
}

impl Default for FluxSource {
    fn default() -> Self {
        Self { kind: "GitRepository".into(), name: "flux-system".into(), path: "./xpkg".into() }
    }
}

/// Without this file, Flux would apply everything beneath a directory at once.
fn index(directory: &str, file: &str) -> File {
    let index = json!({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": [file]});
    File::new(format!("{directory}kustomization.yaml"), yaml::to_string(&index))
}

pub(super) fn files(spec: &Spec, phases: Vec<Phase>, source: &FluxSource) -> Result<Vec<File>> {
    let (mut files, mut chain) = (Vec::new(), Vec::<Value>::new());
    for phase in phases {
        let holds_secret = phase.holds_secret();
        let Phase { name, mut objects, is_packages } = phase;
        let mut settings = json!({
            "interval": "10m",
            "retryInterval": "30s",
            "timeout": "10m",
            "sourceRef": {"kind": source.kind, "name": source.name},
            "path": format!("{}/{name}", source.path.trim_end_matches('/')),
            "prune": false,
        });
        if let Some(previous) = chain.last() {
            settings["dependsOn"] = json!([{"name": previous["metadata"]["name"]}]);
        }
        if is_packages {
            let check =
                |it: &Value| json!({"apiVersion": PACKAGES, "kind": it["kind"], "name": it["metadata"]["name"]});
            settings["healthChecks"] = objects.iter().map(check).collect();
            let kinds = Kind::ALL.iter().filter(|kind| objects.iter().any(|object| object["kind"] == kind.name()));
            settings["healthCheckExprs"] =
                kinds.map(|kind| json!({"apiVersion": PACKAGES, "kind": kind, "current": IS_READY})).collect();
        }
        // Flux labels each object with the name of its Kustomization.
        let title = format!("xpkg-{}-{name}", spec.owner.as_deref().unwrap_or_default());
        if !is_object_name(&title) {
            let refusal = inexpressible("Flux", format!("the name `{title}`"), "give the project a shorter `name`");
            return Err(Error::Refused(vec![refusal]));
        }
        chain.push(json!({
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
            "kind": "Kustomization",
            "metadata": {"name": title, "namespace": "flux-system"},
            "spec": settings,
        }));
        for object in &mut objects {
            *slot(object, &["metadata", "annotations", "kustomize.toolkit.fluxcd.io/prune"]) = "disabled".into();
        }
        files.push(index(&format!("{name}/"), "objects.yaml"));
        files.push(File { holds_secret, ..File::new(format!("{name}/objects.yaml"), yaml::to_stream(objects)) });
    }
    files.splice(0..0, [index("", "sync.yaml"), File::new("sync.yaml", yaml::to_stream(chain))]);
    Ok(files)
}
