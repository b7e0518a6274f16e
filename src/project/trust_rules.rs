//! Parses the `trust` list of `xpkg.yaml`, and refuses a policy that says less than it seems to.

use std::path::Path;

use serde::Deserialize;

use crate::files;
use crate::oci::Prefix;
use crate::sign::{Authority, KeySource, Matcher, Rule};
use crate::yaml::{self, Document, Node};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with `prefix`")]
struct Entry {
    prefix: Prefix,
    key: Option<String>,
    issuer: Option<String>,
    issuer_reg_exp: Option<String>,
    subject: Option<String>,
    subject_reg_exp: Option<String>,
    #[serde(default)]
    unsigned: bool,
    #[serde(default)]
    attestations: Vec<String>,
}

/// The rules of a root file. Their key files are relative to `directory`.
pub(super) fn parse(document: &Document<'_>, directory: &Path) -> Result<Vec<Rule>, yaml::Error> {
    let nodes = document.list(&["trust"])?;
    if let Some(empty) = document.root().get("trust")
        && nodes.is_empty()
    {
        let error = document.error(empty, "`trust` has no rules, so no signature would be checked");
        return Err(error.with_hint("add a rule, or remove `trust`"));
    }
    let mut rules = Vec::<Rule>::new();
    for node in nodes {
        let rule = parse_rule(document, node, directory)?;
        // Any one rule of a prefix suffices, so one that asks for nothing would void the others.
        let mut rivals = rules.iter().filter(|earlier| earlier.prefix == rule.prefix);
        if rivals.any(|earlier| earlier.allows_unsigned() != rule.allows_unsigned()) {
            let message = format!("`{}` has both a signer and `unsigned: true`, which needs no signer", rule.prefix);
            let hint = "remove one of the two rules, or give the unsigned packages a longer prefix";
            return Err(document.error(node, message).with_hint(hint));
        }
        rules.push(rule);
    }
    Ok(rules)
}

fn parse_rule(document: &Document<'_>, node: &Node<'_>, directory: &Path) -> Result<Rule, yaml::Error> {
    const ONE_AUTHORITY: &str = "a trust rule needs exactly one of: a `key`; an `issuer` and a `subject`; \
        or `unsigned: true` with no attestations";
    let entry: Entry = document.deserialize(node)?;
    let identity = [&entry.issuer, &entry.issuer_reg_exp, &entry.subject, &entry.subject_reg_exp];
    let is_keyless = identity.iter().any(|field| field.is_some());
    let authority = match (entry.key.map(|key| key.parse()), is_keyless, entry.unsigned) {
        (Some(Ok(KeySource::File(path))), false, false) => {
            Authority::Key(KeySource::File(files::join(directory, path)))
        }
        (Some(Ok(variable)), false, false) => Authority::Key(variable),
        (None, true, false) => Authority::Keyless {
            issuer: parse_matcher(document, node, "issuer", entry.issuer, entry.issuer_reg_exp)?,
            subject: parse_matcher(document, node, "subject", entry.subject, entry.subject_reg_exp)?,
        },
        (None, false, true) if entry.attestations.is_empty() => Authority::Unsigned,
        _ => return Err(document.error(node, ONE_AUTHORITY)),
    };
    Ok(Rule { prefix: entry.prefix, authority, attestations: entry.attestations })
}

fn parse_matcher(
    document: &Document<'_>,
    rule: &Node<'_>,
    field: &'static str,
    exact: Option<String>,
    expression: Option<String>,
) -> Result<Matcher, yaml::Error> {
    let key = format!("{field}RegExp");
    let node = rule.get(&key).unwrap_or(rule);
    let matcher = Matcher::either(field, exact, expression).map_err(|error| document.error(node, error.to_string()))?;
    if !matcher.is_anchored() {
        let message = format!("`{key}` must start with `^`, or it matches anyone whose {field} merely contains it");
        return Err(document.error(node, message).with_hint("write `^TEXT$`, and alternatives as `^(ONE|OTHER)$`"));
    }
    Ok(matcher)
}
