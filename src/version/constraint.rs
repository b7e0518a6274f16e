//! The grammar of constraints.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::comparator::{Comparator, Operator};
use super::{Error, Version};

/// Crossplane changed its semver library in 2.3, and with it the meaning of some constraints.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Dialect {
    /// Crossplane 2.2 and earlier: Masterminds/semver 1.5.
    Old,
    /// Crossplane 2.3 and later: Masterminds/semver 3.4.
    #[default]
    New,
}

/// Alternatives, each of which needs all of its comparators.
type Alternatives = Vec<Vec<Comparator>>;

/// A constraint such as `>=v1.2.0, <v2.0.0`, which remembers how it was written.
#[derive(Clone, Debug)]
pub struct Constraint(Arc<Parsed>);

/// Shared, since a search holds several copies of each of many thousands of constraints.
#[derive(Debug)]
struct Parsed {
    text: String,
    new: Alternatives,
    old: Option<Alternatives>,
}

impl Constraint {
    /// Whether a Crossplane of that dialect can parse this.
    pub fn is_valid_in(&self, dialect: Dialect) -> bool {
        dialect == Dialect::New || self.0.old.is_some()
    }

    /// Whether a Crossplane of that dialect would accept `version`.
    pub fn matches(&self, version: &Version, dialect: Dialect) -> bool {
        match dialect {
            Dialect::Old => self
                .0
                .old
                .iter()
                .flatten()
                .any(|all| all.iter().all(|comparator| comparator.admits_in_old_dialect(version))),
            Dialect::New => self.0.new.iter().any(|all| {
                (!version.is_prerelease() || all.iter().any(Comparator::names_prerelease))
                    && all.iter().all(|comparator| comparator.admits(version))
            }),
        }
    }

    /// The same bounds with `-0` on each, which opens them to prereleases in both dialects.
    pub(crate) fn with_prereleases(&self) -> Option<Self> {
        let open = |piece: &str| {
            let word = piece.trim_end_matches([' ', ',', '|']);
            let is_release = word.ends_with(|last: char| last.is_ascii_digit()) && !word.contains(['-', '+']);
            format!("{word}{}{}", if is_release { "-0" } else { "" }, &piece[word.len()..])
        };
        self.0.text.split_inclusive([' ', ',', '|']).map(open).collect::<String>().parse().ok()
    }
}

impl FromStr for Constraint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let parse =
            |dialect| text.split("||").map(|all| parse_conjunction(all, dialect)).collect::<Option<Alternatives>>();
        let new = parse(Dialect::New).ok_or_else(|| Error::Constraint(text.clone()))?;
        let old = parse(Dialect::Old);
        Ok(Self(Arc::new(Parsed { text, new, old })))
    }
}

fn parse_conjunction(text: &str, dialect: Dialect) -> Option<Vec<Comparator>> {
    let mut comparators = Vec::new();
    for part in text.split(',') {
        let mut rest = part.trim();
        loop {
            let (operator, after_operator) = Operator::split(rest);
            let (version, after_version) = first_word(after_operator);
            if let Some(upper) = after_version.strip_prefix("- ").filter(|_| after_operator.len() == rest.len()) {
                let (upper, after_upper) = first_word(upper);
                comparators.push(Comparator::new(Operator::AtLeast, version, dialect)?);
                comparators.push(Comparator::new(Operator::AtMost, upper, dialect)?);
                rest = after_upper;
            } else {
                comparators.push(Comparator::new(operator, version, dialect)?);
                rest = after_version;
            }
            if rest.is_empty() {
                break;
            }
            // Masterminds/semver 1.5 needs a comma between comparators, where 3.4 also takes a space.
            if dialect == Dialect::Old {
                return None;
            }
        }
    }
    Some(comparators)
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(' ').unwrap_or((text, ""))
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl PartialEq for Constraint {
    fn eq(&self, other: &Self) -> bool {
        self.0.text == other.0.text
    }
}

impl Eq for Constraint {}
