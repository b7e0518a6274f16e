//! A policy with its public keys inside it, so that it can be stored and enforced where its files are not.

use serde::{Deserialize, Serialize};

use super::{Authority, KeySource, Matcher, Policy, PublicKey, Result, Rule, TrustedRoot};
use crate::oci::Prefix;

/// A [`Policy`] that refers to no file and no variable. It holds nothing secret.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PolicyRecord {
    rules: Vec<RuleRecord>,
    /// The text of a private Sigstore's trusted root.
    trusted_root: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct RuleRecord {
    prefix: Prefix,
    authority: AuthorityRecord,
    attestations: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum AuthorityRecord {
    /// PEM. `None` is a key that could not be read, whose rule then passes no package.
    Key(Option<String>),
    Keyless {
        issuer: MatcherRecord,
        subject: MatcherRecord,
    },
    Unsigned,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum MatcherRecord {
    Exact(String),
    Expression(String),
}

impl PolicyRecord {
    /// Reads the policy's keys and its trusted root. `None` if it has no rule.
    pub fn of(policy: &Policy) -> Result<Option<Self>> {
        if policy.is_empty() {
            return Ok(None);
        }
        let record = |rule: &Rule| RuleRecord {
            prefix: rule.prefix.clone(),
            authority: AuthorityRecord::of(&rule.authority),
            attestations: rule.attestations.clone(),
        };
        let trusted_root = policy.trusted_root.as_ref().map(TrustedRoot::text).transpose()?;
        Ok(Some(Self { rules: policy.rules.iter().map(record).collect(), trusted_root }))
    }

    /// The policy that was recorded.
    pub fn to_policy(&self) -> Result<Policy> {
        let mut rules = Vec::new();
        for RuleRecord { prefix, authority, attestations } in self.rules.iter().cloned() {
            let authority = match authority {
                AuthorityRecord::Key(pem) => Authority::Key(KeySource::Recorded(pem)),
                AuthorityRecord::Keyless { issuer, subject } => Authority::Keyless {
                    issuer: issuer.into_matcher("issuer")?,
                    subject: subject.into_matcher("subject")?,
                },
                AuthorityRecord::Unsigned => Authority::Unsigned,
            };
            rules.push(Rule { prefix, authority, attestations });
        }
        Ok(Policy { rules, trusted_root: self.trusted_root.clone().map(TrustedRoot::Recorded) })
    }
}

impl AuthorityRecord {
    fn of(authority: &Authority) -> Self {
        match authority {
            // A key that no locked package needs, such as one in another job's variable, may be absent.
            Authority::Key(source) => Self::Key(PublicKey::load(source).ok().map(|key| key.to_pem())),
            Authority::Keyless { issuer, subject } => {
                Self::Keyless { issuer: MatcherRecord::of(issuer), subject: MatcherRecord::of(subject) }
            }
            Authority::Unsigned => Self::Unsigned,
        }
    }
}

impl MatcherRecord {
    fn of(matcher: &Matcher) -> Self {
        match matcher {
            Matcher::Exact(text) => Self::Exact(text.clone()),
            Matcher::Expression(expression) => Self::Expression(expression.as_str().into()),
        }
    }

    fn into_matcher(self, field: &'static str) -> Result<Matcher> {
        match self {
            Self::Exact(text) => Matcher::either(field, Some(text), None),
            Self::Expression(text) => Matcher::either(field, None, Some(text)),
        }
    }
}
