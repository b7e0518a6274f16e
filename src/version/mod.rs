//! Versions, and constraints in both of Crossplane's dialects.

mod comparator;
mod constraint;
mod releases;

use std::fmt;
use std::str::FromStr;

pub use constraint::{Constraint, Dialect};
pub(crate) use releases::{Series, releases};

use crate::diagnostic::Excerpt;
use crate::text_form::serde_as_text;

/// Text that is not a version or a constraint.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text, which is not a version.
    #[error("`{}` is not a version such as `v2.3.4`", Excerpt(.0))]
    Version(String),
    /// The text, which is not a constraint in either dialect.
    #[error("`{}` is not a version constraint such as `v1.2.3` or `>=v1.2.0, <v2.0.0`", Excerpt(.0))]
    Constraint(String),
}

/// A semantic version. The `v` and build metadata play no part in comparisons.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Version(semver::Version);

impl Version {
    /// The version that a tag releases. Floating tags such as `v1` and `v1.2` release none.
    pub fn from_tag(tag: &str) -> Option<Self> {
        semver::Version::parse(tag.strip_prefix('v').unwrap_or(tag))
            .ok()
            .filter(|version| version.build.is_empty())
            .map(Self)
    }

    /// Whether there is a suffix such as `-rc.1`.
    pub fn is_prerelease(&self) -> bool {
        !self.0.pre.is_empty()
    }

    /// The first version that may break what this one offers.
    pub fn next_breaking(&self) -> Self {
        let [major, minor, _] = self.numbers();
        Self::new(
            if major == 0 { [0, minor.saturating_add(1), 0] } else { [major.saturating_add(1), 0, 0] },
            semver::Prerelease::EMPTY,
        )
    }

    fn numbers(&self) -> [u64; 3] {
        [self.0.major, self.0.minor, self.0.patch]
    }

    fn new([major, minor, patch]: [u64; 3], pre: semver::Prerelease) -> Self {
        Self(semver::Version { major, minor, patch, pre, build: semver::BuildMetadata::EMPTY })
    }
}

/// Reads a version as Crossplane does: missing numbers are zero, and leading zeros are allowed.
impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let written = Written::parse(text).filter(|written| written.numbers.iter().all(Option::is_some));
        written.map(|written| written.lowest()).ok_or_else(|| Error::Version(text.into()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

/// A version as it was written: one to three numbers, any of which may be a wildcard.
struct Written {
    numbers: Vec<Option<u64>>,
    pre: semver::Prerelease,
}

impl Written {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = text.split_once('+').map_or((text, None), |(text, build)| (text, Some(build)));
        let (text, pre) = text.split_once('-').map_or((text, None), |(text, pre)| (text, Some(pre)));
        if [build, pre].contains(&Some("")) {
            return None;
        }
        semver::BuildMetadata::new(build.unwrap_or_default()).ok()?;
        let number = |part: &str| match part {
            "x" | "X" | "*" => Some(None),
            _ => part.parse().ok().map(Some),
        };
        let numbers: Vec<_> = text.split('.').map(number).collect::<Option<_>>()?;
        (numbers.len() <= 3).then_some(Self { numbers, pre: pre.unwrap_or_default().parse().ok()? })
    }

    /// How many numbers come before the first wildcard or the end.
    fn given(&self) -> usize {
        self.numbers.iter().take_while(|number| number.is_some()).count()
    }

    fn lowest(&self) -> Version {
        let mut given = self.numbers.iter().map_while(|number| *number);
        Version::new(std::array::from_fn(|_| given.next().unwrap_or(0)), self.pre.clone())
    }
}

/// The version of Crossplane that packages are chosen for.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Target(Version);

impl Target {
    /// How this Crossplane reads constraints.
    pub fn dialect(&self) -> Dialect {
        if self.0.numbers() < [2, 3, 0] { Dialect::Old } else { Dialect::New }
    }

    /// The major and the minor number.
    pub(crate) fn series(&self) -> Series {
        (self.0.0.major, self.0.0.minor)
    }

    /// Whether this is Crossplane 1.x.
    pub fn is_v1(&self) -> bool {
        self.0.0.major < 2
    }

    /// The registry that this Crossplane assumes for a name without one; 2.x assumes none.
    pub(crate) fn default_registry(&self) -> Option<&'static str> {
        match self.0.numbers() {
            [(2..), ..] => None,
            [1, (20..), _] => Some("xpkg.crossplane.io"),
            [1, (15..), _] => Some("xpkg.upbound.io"),
            _ => Some("index.docker.io"),
        }
    }

    /// Why this Crossplane would refuse a package with the given `spec.crossplane.version`.
    pub(crate) fn objection(&self, constraint: &Constraint) -> Option<String> {
        let admits = |version: &Version| constraint.matches(version, self.dialect());
        if !constraint.is_valid_in(self.dialect()) {
            Some(format!("requires Crossplane `{constraint}`, which Crossplane {self} cannot parse"))
        } else if admits(&self.0) {
            None
        } else if admits(&Version::new(self.0.numbers(), semver::Prerelease::EMPTY)) {
            Some(format!("requires Crossplane `{constraint}`, which {self} fails because it is a prerelease"))
        } else {
            Some(format!("requires Crossplane `{constraint}`, not {self}"))
        }
    }
}

impl FromStr for Target {
    type Err = Error;

    /// Upbound's builds, such as `v1.16.0-up.1`, check constraints as the release that they rebuild.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut version: Version = text.parse()?;
        if version.0.pre.starts_with("up.") {
            version.0.pre = semver::Prerelease::EMPTY;
        }
        Ok(Self(version))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Target, Constraint);

#[cfg(test)]
mod tests;
