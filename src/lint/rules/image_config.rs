//! ImageConfigs that Crossplane accepts and then never applies.

use serde_json::Value;

use crate::image_config::{prefixes, target_of};
use crate::json::Json;
use crate::lint::document::DocumentReport;
use crate::lint::finding::PendingFinding;
use crate::lint::input::Origin;
use crate::lint::{Code, Input};
use crate::oci::Destination;
use crate::schema::FieldPath;

/// A prefix that the cluster replaces before it looks for a secret or a policy.
pub(crate) struct Rewrite {
    from: String,
    to: String,
    /// An example's rewrite bears only on its own file.
    only_in: Option<String>,
}

fn overlap(left: &str, right: &str) -> bool {
    left.starts_with(right) || right.starts_with(left)
}

/// The rewrites of the input's ImageConfigs, and those that its mirrors turn into.
pub(crate) fn rewrites(input: &Input) -> Vec<Rewrite> {
    let mut rewrites = Vec::new();
    for (origin, inventory) in &input.files {
        for item in inventory.items().iter().filter(|item| item.name.kind == "ImageConfig") {
            let config = inventory.object(item).unwrap_or_default();
            let Some(to) = target_of(&config) else { continue };
            let only_in = (*origin == Origin::Example).then(|| inventory.chunk(item).file().to_owned());
            rewrites.extend(prefixes(&config).map(|from| Rewrite {
                from: from.into(),
                to: to.into(),
                only_in: only_in.clone(),
            }));
        }
    }
    for mirror in input.project().into_iter().flat_map(|project| &project.mirrors) {
        if let Destination::Registry(to) = &mirror.rule.to {
            let from = mirror.rule.from.as_ref().map_or("", |from| from.as_str());
            rewrites.push(Rewrite { from: from.into(), to: to.as_str().into(), only_in: None });
        }
    }
    rewrites
}

/// A finding if no image can start with `prefix`.
fn impossible_prefix(prefix: &str) -> Option<PendingFinding> {
    let (fact, fix) = if let Some((_, rest)) = prefix.split_once("://") {
        ("an image's name has no scheme", format!("write `{rest}`"))
    } else if let Some((start, _)) = prefix.split_once('*') {
        ("a prefix is not a pattern", format!("write only the start, `{start}`"))
    } else if prefix.contains(char::is_whitespace) {
        ("an image's name has no spaces", "remove them".into())
    } else {
        return None;
    };
    Some(PendingFinding::error(Code::ImageConfig, format!("no image starts with `{prefix}`: {fact}"), fix))
}

pub(crate) fn check(rewrites: &[Rewrite], report: &mut DocumentReport<'_>, config: &Value) {
    let spec = &config["spec"];
    let file = report.file();
    if let Some(finding) = target_of(config).and_then(impossible_prefix) {
        report.add(&FieldPath::of(&["spec", "rewriteImage", "prefix"]), finding);
    }
    let rewrites = || rewrites.iter().filter(|rewrite| rewrite.only_in.as_deref().is_none_or(|only| only == file));
    let settings = [("registry", "pull secret"), ("verification", "signature policy"), ("runtime", "runtime config")];
    let settings: Vec<_> = settings.into_iter().filter(|(key, _)| !spec[key].is_null()).map(|(_, name)| name).collect();
    for (index, entry) in spec["matchImages"].items().iter().enumerate() {
        let prefix = entry["prefix"].text();
        let path = FieldPath::of(&["spec", "matchImages"]).child(index).child("prefix");
        let applied =
            rewrites().filter(|rewrite| prefix.starts_with(&rewrite.from)).max_by_key(|rewrite| rewrite.from.len());
        if let Some(finding) = impossible_prefix(prefix) {
            report.add(&path, finding);
        } else if let Some(Rewrite { to, .. }) = applied
            && !settings.is_empty()
            && !rewrites().any(|rewrite| overlap(&rewrite.to, prefix))
            && !prefixes(config).any(|other| overlap(other, to))
        {
            let message = format!(
                "images under `{prefix}` are rewritten to `{to}` first, so this {} will never apply",
                settings.join(" and this ")
            );
            report.add(
                &path,
                PendingFinding::error(Code::ImageConfig, message, format!("match the rewritten name, under `{to}`")),
            );
        }
    }
}
