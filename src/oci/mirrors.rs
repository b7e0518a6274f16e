//! Where a repository lives in a mirror. One rule serves both filling a mirror and reading from it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::location::{is_path, strip_layout_scheme};
use super::reference::split_host;
use super::{Host, NameError, Repository};
use crate::text_form::serde_as_text;

/// A host, or a host and the first segments of a path.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Prefix {
    host: Host,
    text: String,
}

impl Prefix {
    /// The registry.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The prefix with no trailing slash.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// What follows the prefix in `repository`, if it matches on a path boundary.
    pub(crate) fn rest_of<'a>(&self, repository: &'a Repository) -> Option<&'a str> {
        repository.as_str().strip_prefix(&self.text).filter(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl FromStr for Prefix {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let (host, path) = split_host(text.trim_end_matches('/'))?;
        Ok(Self { text: path.map_or_else(|| host.to_string(), |path| format!("{host}/{path}")), host })
    }
}

/// A mirror.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Destination {
    /// Repositories under a prefix in a registry.
    Registry(Prefix),
    /// An OCI layout, in which images keep their upstream names.
    Layout(PathBuf),
}

impl FromStr for Destination {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        match strip_layout_scheme(text)? {
            Some("") => Err(NameError::NoPath),
            Some(path) => Ok(Self::Layout(path.into())),
            // `platform.tar` would pass for a host name.
            None if text.ends_with(".tar") && !text.contains('/') || is_path(text) => {
                Err(NameError::BarePath(text.into()))
            }
            None => text.parse().map(Self::Registry),
        }
    }
}

/// `FROM=TO`, or a bare `TO` for every registry.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct MirrorRule {
    /// The upstream prefix.
    pub from: Option<Prefix>,
    /// The mirror.
    pub to: Destination,
}

impl MirrorRule {
    /// The name in the mirror of a repository that this rule covers.
    ///
    /// # Errors
    ///
    /// If the repository has no name, or the new one would be invalid or too long.
    pub fn rename(&self, repository: &Repository) -> Result<Repository, NameError> {
        repository.require_name()?;
        match (&self.to, &self.from) {
            (Destination::Layout(_), _) => Ok(repository.clone()),
            (Destination::Registry(to), Some(from)) => {
                format!("{to}{}", from.rest_of(repository).unwrap_or_default()).parse()
            }
            // Keeping the host in the path stops one registry from posing as another.
            (Destination::Registry(to), None) => format!("{to}/{}", repository.as_str().replace(':', "_")).parse(),
        }
    }

    /// How much of `repository` the rule matches, if it applies at all.
    fn specificity(&self, repository: &Repository) -> Option<usize> {
        match &self.from {
            _ if repository.is_unnamed() => None,
            Some(from) => from.rest_of(repository).map(|_| from.text.len()),
            None => Some(0),
        }
    }
}

impl FromStr for MirrorRule {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        match text.split_once('=') {
            Some((from, to)) if !text.starts_with("oci:") => {
                // The `=` may be part of a password, whose first half the error for `from` would quote.
                let from = from.parse().map_err(|error| NameError::refuse_login(text).err().unwrap_or(error))?;
                Ok(Self { from: Some(from), to: to.parse()? })
            }
            _ => Ok(Self { from: None, to: text.parse()? }),
        }
    }
}

/// Rules in groups. The first group with a match decides, and within it the longest prefix.
#[derive(Clone, Debug, Default)]
pub struct Mirrors(Vec<Vec<MirrorRule>>);

impl Mirrors {
    /// Adds rules for the repositories that those so far leave alone.
    #[must_use]
    pub fn or(mut self, rules: impl IntoIterator<Item = MirrorRule>) -> Self {
        self.0.push(rules.into_iter().collect());
        self
    }

    /// Every rule.
    pub fn rules(&self) -> impl Iterator<Item = &MirrorRule> {
        self.0.iter().flatten()
    }

    /// The rule that applies to `repository`.
    pub fn rule_for(&self, repository: &Repository) -> Option<&MirrorRule> {
        self.0.iter().find_map(|group| {
            group
                .iter()
                .rev()
                .filter(|rule| rule.specificity(repository).is_some())
                .max_by_key(|rule| rule.specificity(repository))
        })
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(prefix) => prefix.fmt(f),
            Self::Layout(path) => write!(f, "oci:{}", path.display()),
        }
    }
}

serde_as_text!(Prefix, Destination);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_wins_on_path_boundaries() {
        let mirrors = Mirrors::default()
            .or(["m.test/all", "up.test/org=m.test/o/", "up.test=m.test/u"].map(|rule| rule.parse().unwrap()));
        let renamed = |name: &str| {
            let repository = name.parse().unwrap();
            mirrors.rule_for(&repository).unwrap().rename(&repository).unwrap().to_string()
        };
        assert_eq!(renamed("up.test/org/p"), "m.test/o/p");
        assert_eq!(renamed("up.test/organ/p"), "m.test/u/organ/p");
        assert_eq!(renamed("up.test:5000/org/p"), "m.test/all/up.test_5000/org/p");
        assert_eq!(renamed("up.test.evil.test/org/p"), "m.test/all/up.test.evil.test/org/p");
    }
}
