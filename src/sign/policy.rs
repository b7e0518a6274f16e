//! Whose signature each package needs.

use std::fmt;
use std::path::PathBuf;

use regex::Regex;
use regex_syntax::hir::Look;

use super::{Error, KeySource, Result, TrustedRoot};
use crate::oci::{Prefix, Repository};

/// A way to recognise an issuer or a subject.
#[derive(Clone, Debug)]
pub enum Matcher {
    /// The whole text.
    Exact(String),
    /// An expression that, as in cosign, matches anywhere unless it has `^` and `$`.
    Expression(Regex),
}

impl Matcher {
    /// Takes whichever of the two is given. `field` is `issuer` or `subject`, for the error.
    ///
    /// # Errors
    ///
    /// Unless exactly one is given, or if the expression does not parse.
    pub fn either(field: &'static str, exact: Option<String>, expression: Option<String>) -> Result<Self> {
        match (exact, expression) {
            (Some(text), None) if !text.is_empty() => Ok(Self::Exact(text)),
            (None, Some(text)) if !text.is_empty() => {
                Regex::new(&text).map(Self::Expression).map_err(|cause| Error::Expression { field, text, cause })
            }
            _ => Err(Error::IncompleteIdentity { field }),
        }
    }

    /// Whether every match must begin at the start of the text. `^a|b` is not anchored.
    pub(crate) fn is_anchored(&self) -> bool {
        match self {
            Self::Exact(_) => true,
            Self::Expression(expression) => regex_syntax::parse(expression.as_str())
                .is_ok_and(|parsed| parsed.properties().look_set_prefix().contains(Look::Start)),
        }
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == text,
            Self::Expression(expression) => expression.is_match(text),
        }
    }
}

/// Who must have signed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Authority {
    /// The holder of a key.
    Key(KeySource),
    /// Whoever an OIDC issuer vouched for.
    Keyless {
        /// Such as `https://token.actions.githubusercontent.com`.
        issuer: Matcher,
        /// The workflow or the email address.
        subject: Matcher,
    },
    /// Nobody: the package is allowed without a signature.
    Unsigned,
}

impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(source) => write!(f, "key {source}"),
            Self::Keyless { .. } => f.write_str("keyless"),
            Self::Unsigned => f.write_str("allowed unsigned"),
        }
    }
}

/// What the packages under one prefix need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rule {
    /// Matched against upstream names, on path boundaries.
    pub prefix: Prefix,
    /// Who must have signed.
    pub authority: Authority,
    /// Predicate types that the authority must also have attested.
    pub attestations: Vec<String>,
}

impl Rule {
    /// Whether the rule asks for no signature.
    pub fn allows_unsigned(&self) -> bool {
        matches!(self.authority, Authority::Unsigned)
    }
}

/// The `trust` of a project. With no rules, nothing is checked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Policy {
    /// The rules, in any order.
    pub rules: Vec<Rule>,
    /// A Sigstore trusted root to use in place of the public one.
    pub trusted_root: Option<TrustedRoot>,
}

impl Policy {
    pub(crate) fn new(rules: Vec<Rule>, trusted_root: Option<PathBuf>) -> Self {
        Self { rules, trusted_root: trusted_root.map(TrustedRoot::File) }
    }

    /// Whether there is no rule, so that nothing is checked.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The rules with the longest prefix that matches. Any one suffices, which lets a key be rotated.
    pub fn rules_for(&self, repository: &Repository) -> Vec<&Rule> {
        let matching = || self.rules.iter().filter(|rule| rule.prefix.rest_of(repository).is_some());
        let longest = matching().map(|rule| rule.prefix.as_str().len()).max();
        matching().filter(|rule| Some(rule.prefix.as_str().len()) == longest).collect()
    }
}
