//! A trust policy as ImageConfigs, so that the cluster checks signatures too.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::inexpressible;
use crate::cluster::plan::desired::Desired;
use crate::cluster::state::crossplane::DEFAULT_NAMESPACE;
use crate::cluster::state::live::Live;
use crate::cluster::{Error, Result, Spec};
use crate::image_config::image_config;
use crate::oci::Digest;
use crate::sign::{Authority, Matcher, Policy, PublicKey, Verdict};

const KEY_FIELD: &str = "cosign.pub";

/// Fails unless Crossplane would accept every package that `policy` covers, since it would otherwise stop them.
pub(crate) fn verification(spec: &Spec, policy: &Policy, verdicts: &[Verdict]) -> Result<Vec<Value>> {
    let mut refusals = Vec::new();
    let mut refuse = |what: String, remedy| refusals.push(inexpressible("Crossplane's verifier", what, remedy));
    let mut groups = BTreeMap::new();
    for member in Desired::new(spec, &Live::default(), |_| true).members {
        let (package, rules) = (&member.locked.package, policy.rules_for(&member.locked.package));
        if rules.is_empty() || rules.iter().any(|rule| rule.allows_unsigned()) {
            continue;
        }
        if rules.iter().any(|rule| !rule.attestations.is_empty()) {
            refuse(format!("both a signature and attestations for `{package}`"), "leave out `--verification`");
        } else if !verdicts
            .iter()
            .any(|verdict| verdict.package == member.locked.reference() && verdict.cluster_accepts)
        {
            let remedy = "it reads only legacy signatures with a transparency log entry; see `xpkg sign --help`";
            refuse(format!("the signature of `{package}`"), remedy);
        }
        // Verification is matched after the rewrite.
        let prefixes = [":", "@"].map(|boundary| format!("{}{boundary}", member.pulls.repository()));
        groups.entry(rules[0].prefix.as_str()).or_insert_with(|| (rules, Vec::new())).1.extend(prefixes);
    }
    if groups.is_empty() {
        refuse("a policy that asks for no signature".into(), "add a rule under `trust` in `xpkg.yaml`");
    }
    Error::refuse(refusals)?;

    let owner = spec.owner.as_deref().unwrap_or_default();
    let (mut keys, mut configs) = (BTreeMap::new(), Vec::new());
    for (rules, prefixes) in groups.into_values() {
        let mut authorities = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            let mut authority = json!({"name": format!("authority-{}", index + 1)});
            match &rule.authority {
                Authority::Key(source) => {
                    let pem = PublicKey::load(source)?.to_pem();
                    let name = format!("xpkg-{owner}-key-{}", &Digest::of(pem.as_bytes()).hex()[..10]);
                    authority["key"] =
                        json!({"secretRef": {"name": name, "key": KEY_FIELD}, "hashAlgorithm": "sha256"});
                    keys.insert(name, pem);
                }
                Authority::Keyless { issuer, subject } => {
                    let identity: Value = [field("issuer", issuer), field("subject", subject)].into_iter().collect();
                    authority["keyless"] = json!({"identities": [identity]});
                }
                Authority::Unsigned => continue,
            }
            authorities.push(authority);
        }
        let verification = json!({"verification": {"provider": "Cosign", "cosign": {"authorities": authorities}}});
        configs.push(image_config(owner, "trust", &prefixes, verification));
    }
    let secret = |(name, pem)| {
        let metadata = json!({"name": name, "namespace": DEFAULT_NAMESPACE});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {KEY_FIELD: pem}})
    };
    Ok(keys.into_iter().map(secret).chain(configs).collect())
}

fn field(name: &str, matcher: &Matcher) -> (String, String) {
    match matcher {
        Matcher::Exact(text) => (name.into(), text.clone()),
        Matcher::Expression(expression) => (format!("{name}RegExp"), expression.as_str().into()),
    }
}
