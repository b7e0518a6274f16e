//! What the solver is asked for, whether a root file or the command line asks.

use std::fmt;
use std::path::PathBuf;

use super::PackageOptions;
use crate::oci::{Digest, Reference, Repository, Tag};
use crate::package::{Kind, Requirement, default_object_name};
use crate::version::{Dialect, Target};

/// A package that is asked for directly, rather than as another's dependency.
#[derive(Clone, Debug)]
pub struct Root {
    /// The package's upstream name.
    pub package: Repository,
    /// The versions that will do.
    pub version: Requirement,
    /// The kind that it is declared to be.
    pub kind: Option<Kind>,
    /// The name of its object in a cluster.
    pub name: Option<String>,
    /// Further fields for that object's spec.
    pub options: PackageOptions,
    /// The one tag that will do, with its content. `v1.0.0` and `1.0.0` meet the same constraints,
    /// and may be different images.
    pub(crate) exact: Option<(Tag, Digest)>,
}

impl Root {
    /// Asks for any version of `package` that meets `version`.
    pub fn new(package: Repository, version: Requirement) -> Self {
        Self { package, version, kind: None, name: None, options: PackageOptions::default(), exact: None }
    }

    /// Asks for the image that `reference` names, whose digest is `digest`, and for no other.
    ///
    /// A tag that is no version, such as `latest`, can meet no constraint, so only the digest is asked for.
    pub fn exactly(reference: &Reference, digest: Digest) -> Self {
        let package = reference.repository().clone();
        if let Some(tag) = reference.tag()
            && tag.version().is_some()
            && let Ok(version) = tag.as_str().parse()
        {
            return Self { exact: Some((tag.clone(), digest)), ..Self::new(package, version) };
        }
        Self::new(package, Requirement::Digest(digest))
    }

    /// Whether the package is installed even on a Crossplane that its `spec.crossplane.version` rejects.
    pub(crate) fn ignores_crossplane_constraint(&self) -> bool {
        self.options.ignore_crossplane_constraints == Some(true)
    }
}

/// The name that a package's object gets on a cluster that has none for it yet.
pub(crate) fn object_name(roots: &[Root], package: &Repository) -> String {
    let chosen = roots.iter().find(|root| root.package == *package).and_then(|root| root.name.clone());
    chosen.unwrap_or_else(|| default_object_name(package))
}

/// Where a request was written, so that a message can point there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Origin {
    /// A root file.
    File(PathBuf),
    /// The arguments of a command.
    Arguments,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.file_name().unwrap_or_default().display().fmt(f),
            Self::Arguments => f.write_str("the command line"),
        }
    }
}

/// The packages that are wanted, and the Crossplane that they must run on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Who asks.
    pub origin: Origin,
    /// The packages. Those that come first get their way first.
    pub roots: Vec<Root>,
    /// The Crossplane version to choose packages for.
    pub target: Option<Target>,
}

impl Request {
    /// A request that comes from no file. [`Project::request`](super::Project::request) gives a file's.
    pub fn new(roots: Vec<Root>, target: Option<Target>) -> Self {
        Self { origin: Origin::Arguments, roots, target }
    }

    /// The root for a package, if it is one.
    pub fn root(&self, package: &Repository) -> Option<&Root> {
        self.roots.iter().find(|root| root.package == *package)
    }

    /// The dialect in which the target reads constraints.
    pub(crate) fn dialect(&self) -> Dialect {
        self.target.as_ref().map(Target::dialect).unwrap_or_default()
    }
}
