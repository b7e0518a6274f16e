//! A k3d config whose embedded manifests bootstrap a new cluster.
//!
//! k3s retries each manifest file on its own until it applies, so each phase is a file.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{Options, Phase, inexpressible, renamed_dependency};
use crate::cluster::plan::desired::Desired;
use crate::cluster::state::crossplane::DEFAULT_NAMESPACE;
use crate::cluster::{Error, Result, Spec};
use crate::json::slot;
use crate::version::Target;
use crate::yaml;

const LONGEST_NAME: usize = 32;

pub(super) fn config(
    spec: &Spec,
    desired: &Desired,
    phases: Vec<Phase>,
    target: Option<&Target>,
    options: &Options,
) -> Result<String> {
    let refuse = |what: String, remedy| Error::Refused(vec![inexpressible("a k3d config", what, remedy)]);
    let target = target.ok_or_else(|| {
        refuse(
            "a Crossplane of no particular version".into(),
            "give one with `--crossplane-version`, or in `xpkg.yaml`",
        )
    })?;
    if let Some(name) = spec.owner.as_ref().filter(|name| name.len() > LONGEST_NAME) {
        return Err(refuse(format!("the cluster name `{name}`"), "give the project a `name` of at most 32 characters"));
    }
    if let Some(member) = renamed_dependency(spec, desired) {
        let what = format!("that {} must be ready before its dependants", member.key);
        return Err(refuse(what, "use `pin: digest`, or the default name"));
    }
    let mut chart = json!({
        "repo": "https://charts.crossplane.io/stable",
        "chart": "crossplane",
        "version": target.to_string().trim_start_matches('v'),
        "targetNamespace": DEFAULT_NAMESPACE,
        "createNamespace": true,
    });
    if !options.verification.is_empty() {
        chart["valuesContent"] = yaml::to_string(&json!({"args": ["--enable-signature-verification"]})).into();
    }
    let metadata = json!({"name": "crossplane", "namespace": "kube-system"});
    let chart = json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": metadata, "spec": chart});
    let crossplane = Phase { name: "crossplane".into(), objects: vec![chart], is_packages: false };

    let head =
        json!({"apiVersion": "k3d.io/v1alpha5", "kind": "Simple", "metadata": {"name": spec.owner}, "servers": 1});
    let mut text = format!("{}files:\n", yaml::to_string(&head));
    for (index, Phase { name, objects, .. }) in [crossplane].into_iter().chain(phases).enumerate() {
        let _ = writeln!(text, "  - destination: k3s-manifests-custom/xpkg-{index:02}-{name}.yaml");
        text.push_str("    nodeFilters: [\"server:*\"]\n    source: |\n");
        for mut object in objects {
            // k3s deletes an object that leaves its file, and a package takes its resources with it.
            *slot(&mut object, &["metadata", "labels", "objectset.rio.cattle.io/prune"]) = "false".into();
            for line in format!("---\n{}", without_dollars(&object)).lines() {
                let _ = writeln!(text, "      {line}");
            }
        }
    }
    Ok(text)
}

/// k3d expands `$NAME` anywhere in its config and has no escape for it, but JSON has one.
fn without_dollars(object: &Value) -> String {
    let plain = yaml::to_string(object);
    if !plain.contains('$') {
        return plain;
    }
    let is_unsafe =
        |character: char| matches!(character, '$' | '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}');
    let escape =
        |character| if is_unsafe(character) { format!("\\u{:04x}", u32::from(character)) } else { character.into() };
    format!("{object:#}").chars().map(escape).collect()
}
