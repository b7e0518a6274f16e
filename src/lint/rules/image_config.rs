//! ImageConfigs that Crossplane accepts and then never applies.

use serde_json::Value;

use crate::json::Json;
use crate::lint::document::Sheet;
use crate::lint::finding::Remark;
use crate::lint::input::Role;
use crate::lint::{Code, Subject};
use crate::oci::Destination;
use crate::schema::FieldPath;

/// A prefix that the cluster replaces before it looks for a secret or a policy.
pub(crate) struct Rewrite {
    from: String,
    to: String,
    /// An example's rewrite bears only on its own file.
    only_in: Option<String>,
}

fn prefixes(config: &Value) -> impl Iterator<Item = &str> {
    config["spec"]["matchImages"].items().iter().map(|entry| entry["prefix"].text())
}

fn overlap(left: &str, right: &str) -> bool {
    left.starts_with(right) || right.starts_with(left)
}

/// The rewrites of the subject's ImageConfigs, and those that its mirrors turn into.
pub(crate) fn rewrites(subject: &Subject) -> Vec<Rewrite> {
    let mut rewrites = Vec::new();
    for (role, inventory) in &subject.files {
        for item in inventory.items().iter().filter(|item| item.name.kind == "ImageConfig") {
            let config = inventory.object(item).unwrap_or_default();
            let Some(to) = config["spec"]["rewriteImage"]["prefix"].as_str() else { continue };
            let only_in = (*role == Role::Example).then(|| inventory.chunk(item).file().to_owned());
            rewrites.extend(prefixes(&config).map(|from| Rewrite {
                from: from.into(),
                to: to.into(),
                only_in: only_in.clone(),
            }));
        }
    }
    for mirror in &subject.project.mirrors {
        if let Destination::Registry(to) = &mirror.rule.to {
            let from = mirror.rule.from.as_ref().map_or("", |from| from.as_str());
            rewrites.push(Rewrite { from: from.into(), to: to.as_str().into(), only_in: None });
        }
    }
    rewrites
}

fn misspelling(prefix: &str) -> Option<Remark> {
    let (fact, fix) = if let Some((_, rest)) = prefix.split_once("://") {
        ("an image's name has no scheme", format!("write `{rest}`"))
    } else if let Some((start, _)) = prefix.split_once('*') {
        ("a prefix is not a pattern", format!("write only the start, `{start}`"))
    } else if prefix.contains(char::is_whitespace) {
        ("an image's name has no spaces", "remove them".into())
    } else {
        return None;
    };
    Some(Remark::error(Code::ImageConfig, format!("no image starts with `{prefix}`: {fact}"), fix))
}

pub(crate) fn check(rewrites: &[Rewrite], sheet: &mut Sheet<'_>, config: &Value) {
    let (spec, file) = (&config["spec"], sheet.file());
    if let Some(remark) = misspelling(spec["rewriteImage"]["prefix"].text()) {
        sheet.add(&FieldPath::of(&["spec", "rewriteImage", "prefix"]), remark);
    }
    let rewrites = || rewrites.iter().filter(|rewrite| rewrite.only_in.as_deref().is_none_or(|only| only == file));
    let settings = [("registry", "pull secret"), ("verification", "signature policy"), ("runtime", "runtime config")];
    let settings: Vec<_> = settings.into_iter().filter(|(key, _)| !spec[key].is_null()).map(|(_, name)| name).collect();
    for (index, prefix) in prefixes(config).enumerate() {
        let path = FieldPath::of(&["spec", "matchImages"]).child(index).child("prefix");
        let applied =
            rewrites().filter(|rewrite| prefix.starts_with(&rewrite.from)).max_by_key(|rewrite| rewrite.from.len());
        if let Some(remark) = misspelling(prefix) {
            sheet.add(&path, remark);
        } else if let Some(Rewrite { to, .. }) = applied.filter(|_| !settings.is_empty())
            && !rewrites().any(|rewrite| overlap(&rewrite.to, prefix))
            && !prefixes(config).any(|other| overlap(other, to))
        {
            let message = format!(
                "images under `{prefix}` are rewritten to `{to}` first, so this {} will never apply",
                settings.join(" and this ")
            );
            sheet.add(
                &path,
                Remark::error(Code::ImageConfig, message, format!("match the rewritten name, under `{to}`")),
            );
        }
    }
}
