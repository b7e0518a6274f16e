//! The locked graph as a CycloneDX 1.6 document. It has no time or serial number, so it is reproducible.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Graph, Lock, Locked};
use crate::oci::{Reference, Repository};
use crate::package::Meta;

/// The package URL of an image.
fn purl(reference: &Reference) -> String {
    let mut qualifiers = url::form_urlencoded::Serializer::new(String::new());
    qualifiers
        .append_pair("repository_url", reference.repository().as_str())
        .extend_pairs(reference.tag().map(|tag| ("tag", tag.as_str())));
    format!(
        "pkg:oci/{}@{}?{}",
        reference.repository().base_name(),
        reference.identifier().to_string().replace(':', "%3A"),
        qualifiers.finish()
    )
}

fn component(reference: &Reference, kind: &str) -> Value {
    json!({
        "bom-ref": purl(reference),
        // Scanners take a `container` for the thing that was scanned, and list no package for it.
        "type": "application",
        "name": reference.repository(),
        "version": reference.tag().map_or_else(|| reference.identifier().to_string(), ToString::to_string),
        "purl": purl(reference),
        "hashes": [{"alg": "SHA-256", "content": reference.identifier().digest().map(|digest| digest.hex())}],
        "properties": [{"name": "xpkg:kind", "value": kind}],
    })
}

fn describe(locked: &Locked, meta: Option<&Meta>) -> Value {
    let annotation = |name| meta?.annotation(name);
    let mut component = component(&locked.reference(), locked.kind.name());
    if let Some(licence) = annotation("license") {
        component["licenses"] = json!([if spdx::Expression::parse(licence).is_ok() {
            json!({"expression": licence})
        } else {
            json!({"license": {"name": licence}})
        }]);
    }
    for (field, name) in [("description", "description"), ("publisher", "maintainer")] {
        if let Some(text) = annotation(name) {
            component[field] = text.into();
        }
    }
    component
}

/// Describes every package of the project with this name, with the licences that `metas` give.
pub fn cyclonedx(project: &str, lock: &Lock, metas: &HashMap<Repository, Meta>) -> Value {
    let graph = Graph::new(lock);
    let needs = |parent: Option<&'_ Locked>| -> std::collections::BTreeSet<String> {
        let below = graph.below(parent.and_then(|parent| lock.get(&parent.package)).map(|parent| &parent.package));
        below
            .iter()
            .map(|link| purl(&link.child.reference()))
            .chain(parent.and_then(|parent| parent.runtime.as_ref()).map(purl))
            .collect()
    };
    let runtimes: indexmap::IndexSet<_> = lock.packages().iter().filter_map(|locked| locked.runtime.as_ref()).collect();
    let packages = lock.packages().iter().map(|locked| describe(locked, metas.get(&locked.package)));
    let edges = lock
        .packages()
        .iter()
        .map(|locked| json!({"ref": purl(&locked.reference()), "dependsOn": needs(Some(locked))}));
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "xpkg", "version": env!("CARGO_PKG_VERSION")}]},
            "component": {"bom-ref": project, "type": "platform", "name": project},
        },
        "components": packages.chain(runtimes.into_iter().map(|runtime| component(runtime, "Runtime"))).collect::<Value>(),
        "dependencies": std::iter::once(json!({"ref": project, "dependsOn": needs(None)})).chain(edges).collect::<Value>(),
    })
}
