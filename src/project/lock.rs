//! `xpkg.lock`: sorted, free of times and mirror names, and rewritten only when it changes.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Request, Result};
use crate::files::{self, Readers};
use crate::oci::{Digest, Identifier, Reference, Repository, Tag};
use crate::package::{Kind, Requirement};
use crate::version::{Constraint, Dialect, Target, Version};
use crate::yaml::{self, Source};

const FORMAT_VERSION: u32 = 1;
const HEADER: &str = "# Written by `xpkg lock`. Commit this file, and do not edit it.\n";

/// Which version of a package is tried first.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resolution {
    /// The newest.
    #[default]
    Highest,
    /// The oldest, which tests lower bounds.
    Lowest,
    /// The oldest of each root, and the newest of everything else.
    LowestDirect,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One version of every package that a project needs.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// The Crossplane version that the packages were chosen for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crossplane: Option<Target>,
    /// Which end of each range was tried first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resolution: Resolution,
    /// What the root file asked for.
    pub roots: Vec<LockedRoot>,
    /// The packages, sorted by name.
    packages: Vec<Locked>,
}

/// As much of a root as bears on resolution.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LockedRoot {
    /// The package's upstream name.
    pub package: Repository,
    /// The versions that will do.
    pub version: Requirement,
    /// Whether its `spec.crossplane.version` was disregarded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_crossplane_constraints: bool,
}

/// One package at one digest.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Locked {
    /// Its upstream name.
    pub package: Repository,
    /// Its real kind.
    pub kind: Kind,
    /// Its tag, or its digest if it is only ever asked for by digest.
    pub version: Identifier,
    /// The digest of its index, or of its one manifest.
    pub digest: Digest,
    /// The Crossplane versions that it accepts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crossplane: Option<Constraint>,
    /// The provider family that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// The separate image that Crossplane 1.x runs for it, by digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Reference>,
    /// What it needs, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Edge>,
}

/// One dependency.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Edge {
    /// The package's upstream name.
    pub package: Repository,
    /// The versions that will do.
    pub version: Requirement,
    /// The name as it was written, where that differs. Crossplane's own Lock compares spellings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spelled: Option<String>,
}

impl Locked {
    /// The tag, unless the package is locked by digest alone.
    pub fn tag(&self) -> Option<&Tag> {
        self.version.tag()
    }

    /// The version that the tag stands for.
    pub fn semver(&self) -> Option<Version> {
        self.tag()?.version()
    }

    /// `repository:tag@digest`.
    pub fn reference(&self) -> Reference {
        self.package.pinned(self.tag(), self.digest)
    }

    /// The tag, or the start of the digest.
    pub fn short_version(&self) -> String {
        self.tag().map_or_else(|| self.digest.short(), Tag::to_string)
    }

    /// Whether this is the package that holds its family's ProviderConfig.
    pub(crate) fn is_family_root(&self) -> bool {
        self.family.as_deref() == Some(self.package.base_name())
    }
}

impl Request {
    pub(super) fn locked_roots(&self) -> Vec<LockedRoot> {
        let lock = |root: &super::Root| LockedRoot {
            package: root.package.clone(),
            version: root.version.clone(),
            ignore_crossplane_constraints: root.ignores_crossplane_constraint(),
        };
        let mut roots: Vec<_> = self.roots.iter().map(lock).collect();
        roots.sort_by_cached_key(|root| (root.package.clone(), root.version.to_string()));
        roots
    }
}

impl Lock {
    /// The lock that answers `request` with `packages`.
    pub(crate) fn new(request: &Request, resolution: Resolution, mut packages: Vec<Locked>) -> Self {
        packages.sort_by(|left, right| left.package.cmp(&right.package));
        Self {
            version: FORMAT_VERSION,
            crossplane: request.target.clone(),
            resolution,
            roots: request.locked_roots(),
            packages,
        }
    }

    /// A lock with no packages.
    pub(crate) fn empty() -> Self {
        Self::new(&Request::new(Vec::new(), None), Resolution::default(), Vec::new())
    }

    /// Reads a lock, if the file exists.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(bytes) = files::if_present(files::read(path, yaml::MAX_SIZE))? else { return Ok(None) };
        Ok(Some(Self::parse(&Source::decode(path.display().to_string(), bytes)?)?))
    }

    /// Parses a lock.
    pub fn parse(source: &Source) -> Result<Self, yaml::Error> {
        let damaged = |error: yaml::Error| {
            error.with_hint("restore the lock from version control, or delete it and run `xpkg lock`")
        };
        let document = source.only_document().map_err(damaged)?;
        if let Some(node) =
            document.root().get("version").filter(|node| node.to_json().as_u64() > Some(FORMAT_VERSION.into()))
        {
            return Err(document
                .error(
                    node,
                    format!("this lock has format {}, and this xpkg reads format {FORMAT_VERSION}", node.to_json()),
                )
                .with_hint("upgrade xpkg"));
        }
        let mut lock: Self =
            document.refuse_duplicate_keys().and_then(|()| document.deserialize(document.root())).map_err(damaged)?;
        lock.packages.sort_by(|left, right| left.package.cmp(&right.package));
        Ok(lock)
    }

    /// The text of the file.
    pub fn to_text(&self) -> String {
        format!("{HEADER}{}", yaml::to_string(self))
    }

    /// Writes the lock unless the file already says the same, and says whether it wrote.
    pub(crate) fn write(&self, path: &Path) -> Result<bool> {
        if Self::read(path).is_ok_and(|existing| existing.as_ref() == Some(self)) {
            return Ok(false);
        }
        files::write(path, self.to_text().as_bytes(), Readers::Anyone)?;
        Ok(true)
    }

    /// The packages, sorted by name.
    pub fn packages(&self) -> &[Locked] {
        &self.packages
    }

    /// The dialect in which the lock's target reads constraints.
    pub(crate) fn dialect(&self) -> Dialect {
        self.crossplane.as_ref().map(Target::dialect).unwrap_or_default()
    }

    /// The entry for a package.
    pub fn get(&self, package: &Repository) -> Option<&Locked> {
        self.packages.binary_search_by(|locked| locked.package.cmp(package)).ok().map(|index| &self.packages[index])
    }

    /// The one package that `name` means: its whole name, or the last segments of it.
    pub fn pick(&self, name: &str) -> Result<&Repository> {
        super::pick(name, self.packages.iter().map(|locked| &locked.package), "in the lock")
    }

    /// Whether the package's `spec.crossplane.version` is disregarded.
    pub(crate) fn ignores_constraint_of(&self, package: &Repository) -> bool {
        self.roots.iter().any(|root| root.ignore_crossplane_constraints && root.package == *package)
    }
}
