//! Where a cluster pulls from: ImageConfigs, and the runtime configs that pin a separate image.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::json::{Json, slot};
use crate::oci::{Destination, Digest, MirrorRule, Mirrors, Reference, Repository};
use crate::project::Mirror;

/// The annotation on an ImageConfig that holds one package's tag to its digest.
pub(crate) const PINS: &str = "xpkg/pins";
/// The annotation on a DeploymentRuntimeConfig of ours, with the name of the one that it copies.
pub(crate) const BASE: &str = "xpkg/copy-of";
const CONTAINER: &str = "package-runtime";

/// The image that a DeploymentRuntimeConfig runs in place of the package's own.
pub(crate) fn image_in(runtime_config: &Value) -> Option<&str> {
    let mut containers = runtime_config.list_at("/spec/deploymentTemplate/spec/template/spec/containers").iter();
    containers.find(|container| container["name"] == CONTAINER)?["image"].as_str()
}

pub(crate) fn prefixes(config: &Value) -> impl Iterator<Item = &str> {
    config.list_at("/spec/matchImages").iter().filter_map(|rule| rule["prefix"].as_str())
}

pub(crate) fn target_of(config: &Value) -> Option<&str> {
    config["spec"]["rewriteImage"]["prefix"].as_str()
}

/// The prefix and the config that Crossplane would pick for an image, of those that `has_feature`.
fn longest_match<'a>(
    configs: impl IntoIterator<Item = &'a Value>,
    image: &str,
    has_feature: impl Fn(&Value) -> bool,
) -> Option<(&'a str, &'a Value)> {
    let rules = configs.into_iter().filter(|config| has_feature(config));
    let rules = rules.flat_map(|config| prefixes(config).map(move |prefix| (prefix, config)));
    rules.filter(|(prefix, _)| image.starts_with(prefix)).max_by_key(|(prefix, _)| prefix.len())
}

/// Crossplane's rewrite: the longest prefix of raw text, replaced once.
pub(crate) fn rewrite<'a>(configs: impl IntoIterator<Item = &'a Value>, image: &str) -> String {
    match longest_match(configs, image, |config| target_of(config).is_some()) {
        Some((prefix, config)) => format!("{}{}", target_of(config).unwrap_or_default(), &image[prefix.len()..]),
        None => image.into(),
    }
}

/// The mirror rules that say what a config's rewrite does, where it replaces whole path segments.
pub(crate) fn as_mirrors(config: &Value) -> impl Iterator<Item = MirrorRule> {
    prefixes(config).filter_map(|prefix| {
        let to = target_of(config).filter(|to| to.ends_with('/') == prefix.ends_with('/'))?;
        Some(MirrorRule { from: Some(prefix.parse().ok()?), to: Destination::Registry(to.parse().ok()?) })
    })
}

/// A rule that reads one package from where a cluster pulls it.
pub(crate) fn redirect(package: &Repository, pulled: &Repository) -> Option<MirrorRule> {
    let rule = MirrorRule { from: Some(package.as_str().parse().ok()?), to: pulled.as_str().parse().ok()? };
    (package != pulled).then_some(rule)
}

fn pull_secret_of(config: &Value) -> Option<&str> {
    config["spec"]["registry"]["authentication"]["pullSecretRef"]["name"].as_str()
}

/// The Secret that Crossplane adds for an image that has already been rewritten.
pub(crate) fn pull_secret<'a>(configs: impl IntoIterator<Item = &'a Value>, image: &str) -> Option<&'a str> {
    longest_match(configs, image, |config| pull_secret_of(config).is_some())
        .and_then(|(_, found)| pull_secret_of(found))
}

/// Rewrites do not chain, so a pin names the mirror itself.
pub(crate) fn pin(owner: &str, package: &Repository, source: &str, pulls: &Reference) -> Value {
    let mut config = image_config(owner, "pin", &[source.into()], json!({"rewriteImage": {"prefix": pulls}}));
    *slot(&mut config, &["metadata", "annotations", PINS]) = package.as_str().into();
    config
}

/// A copy of the runtime config `base` that runs `image`.
///
/// The name follows the content, so that the old revision keeps its image until it is replaced.
pub(crate) fn runtime_config(
    owner: &str,
    (base_name, base): (&str, Option<&Value>),
    image: &str,
    pull_secret: Option<&str>,
) -> Value {
    let mut spec = base.map_or(json!({}), |base| base["spec"].clone());
    let deployment = slot(&mut spec, &["deploymentTemplate", "spec"]);
    if deployment["selector"].is_null() {
        *slot(deployment, &["selector"]) = json!({});
    }
    let pod = slot(deployment, &["template", "spec"]);
    let mut containers = pod.list_at("/containers").to_vec();
    match containers.iter_mut().find(|container| container["name"] == CONTAINER) {
        Some(container) => container["image"] = image.into(),
        None => containers.push(json!({"name": CONTAINER, "image": image})),
    }
    *slot(pod, &["containers"]) = containers.into();
    if let Some(secret) = pull_secret.map(|name| json!({"name": name})) {
        let mut secrets = pod.list_at("/imagePullSecrets").to_vec();
        secrets.retain(|other| *other != secret);
        secrets.push(secret);
        pod["imagePullSecrets"] = secrets.into();
    }
    spec.sort_all_objects();
    let name = format!("xpkg-{owner}-runtime-{}", &Digest::of(format!("{base_name} {spec}").as_bytes()).hex()[..10]);
    let metadata = json!({"name": name, "annotations": {BASE: base_name}});
    json!({"apiVersion": "pkg.crossplane.io/v1beta1", "kind": "DeploymentRuntimeConfig", "metadata": metadata, "spec": spec})
}

/// An ImageConfig whose name follows from its owner, its purpose and its prefixes.
pub(crate) fn image_config(owner: &str, purpose: &str, prefixes: &[String], mut spec: Value) -> Value {
    let name = format!("xpkg-{owner}-{purpose}-{}", &Digest::of(prefixes.join(" ").as_bytes()).hex()[..10]);
    spec["matchImages"] = prefixes.iter().map(|prefix| json!({"type": "Prefix", "prefix": prefix})).collect();
    json!({"apiVersion": "pkg.crossplane.io/v1beta1", "kind": "ImageConfig", "metadata": {"name": name}, "spec": spec})
}

/// The ImageConfigs that make a cluster pull `packages` from their mirrors.
///
/// Crossplane matches raw text, so each prefix ends at a boundary: `org/` must not catch `organ`.
pub(crate) fn for_mirrors<'a>(
    owner: &str,
    mirrors: &[Mirror],
    packages: impl IntoIterator<Item = &'a Repository>,
) -> Vec<Value> {
    let rules = Mirrors::default().or(mirrors.iter().map(|mirror| mirror.rule.clone()));
    let (mut rewrites, mut secrets) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for package in packages {
        let Some(rule) = rules.rule_for(package).filter(|rule| matches!(rule.to, Destination::Registry(_))) else {
            continue;
        };
        let Ok(renamed) = rule.rename(package) else { continue };
        let from = rule.from.as_ref().map_or_else(|| package.host().to_string(), ToString::to_string);
        let to = &renamed.as_str()[..renamed.as_str().len() - (package.as_str().len() - from.len())];
        let secret = mirrors.iter().find(|mirror| mirror.rule == *rule).and_then(|mirror| mirror.pull_secret.as_ref());
        for boundary in if from == package.as_str() { &[":", "@"][..] } else { &["/"] } {
            rewrites.insert(format!("{from}{boundary}"), format!("{to}{boundary}"));
            // Secrets are matched after the rewrite.
            secret
                .into_iter()
                .for_each(|secret| _ = secrets.entry(secret).or_default().insert(format!("{to}{boundary}")));
        }
    }
    let rewrites = rewrites
        .into_iter()
        .map(|(from, to)| image_config(owner, "mirror", &[from], json!({"rewriteImage": {"prefix": to}})));
    let login = |(secret, prefixes): (&String, BTreeSet<_>)| {
        image_config(
            owner,
            "login",
            &Vec::from_iter(prefixes),
            json!({"registry": {"authentication": {"pullSecretRef": {"name": secret}}}}),
        )
    };
    rewrites.chain(secrets.into_iter().map(login)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_copy_sets_the_image_and_keeps_the_rest() {
        let base = |container| json!({"spec": {"deploymentTemplate": {"spec": {"template": {"spec": {"containers": [container]}}}}}});
        let copy = |base: &Value, image| runtime_config("p", ("tuned", Some(base)), image, Some("login"));
        let tuned = base(json!({"name": CONTAINER, "args": ["--debug"]}));
        let first = copy(&tuned, "r.test/a:1");
        let containers = json!([{"name": CONTAINER, "args": ["--debug"], "image": "r.test/a:1"}]);
        let pod = json!({"containers": containers, "imagePullSecrets": [{"name": "login"}]});
        assert_eq!(first["spec"]["deploymentTemplate"]["spec"]["template"]["spec"], pod);
        assert_ne!(first["metadata"], copy(&tuned, "r.test/a:2")["metadata"]);
        assert_eq!((image_in(&tuned), image_in(&first)), (None, Some("r.test/a:1")));
    }
}
