//! Finds what is wrong with a package or a graph, and what changed between two.

pub(crate) mod crossplane_versions;
mod document;
mod finding;
mod input;
mod rules;
mod run;
mod type_index;

pub use self::finding::{Code, Finding, NotChecked, Place, Report, Severity};
pub use self::input::{Subject, read_manifests};
pub use self::run::{Closure, lint};

use crate::diagnostic::Excerpt;
use crate::{Diagnostic, Failure, FileError, oci, package, project, resolve, yaml};

/// A check that could not be made.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error(transparent)]
    Package(#[from] package::Error),
    #[error(transparent)]
    Project(Box<project::Error>),
    #[error(transparent)]
    Resolve(Box<resolve::Error>),
    #[error("`{}` is neither a file, a directory nor a package's location", Excerpt(.0))]
    NoSuchSide(String),
    #[error("a lockfile cannot be compared with a package")]
    Unlike,
    #[error("a type's name makes no safe file name: `{}`", Excerpt(.0))]
    UnsafeName(String),
}

impl From<project::Error> for Error {
    fn from(error: project::Error) -> Self {
        Self::Project(error.into())
    }
}

impl From<resolve::Error> for Error {
    fn from(error: resolve::Error) -> Self {
        Self::Resolve(error.into())
    }
}

impl Error {
    fn cause(&self) -> Option<&dyn Diagnostic> {
        Some(match self {
            Self::File(error) => error,
            Self::Yaml(error) => error,
            Self::Store(error) => error,
            Self::Package(error) => error,
            Self::Project(error) => error.as_ref(),
            Self::Resolve(error) => error.as_ref(),
            _ => return None,
        })
    }
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        self.cause().map_or(Failure::Input, Diagnostic::failure)
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::NoSuchSide(_) => Some("a location is HOST/PATH:TAG, oci:PATH[:REF] or a .xpkg file".into()),
            Self::Unlike => Some("name two lockfiles, or two packages".into()),
            _ => self.cause()?.hint(),
        }
    }

    fn parts(&self) -> Vec<&dyn Diagnostic> {
        self.cause().map(Diagnostic::parts).unwrap_or_default()
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
