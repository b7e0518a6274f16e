//! Finds what is wrong with a package, a project or loose manifests, with no cluster.
//!
//! Gather the files in an [`Input`] and the dependencies in a [`Closure`]; [`lint`] gives the [`Report`].

mod code;
mod context;
mod crossplane_versions;
mod document;
mod finding;
mod input;
mod lines;
mod rules;
mod run;
mod type_index;

pub use self::code::{Code, UnknownCode};
pub use self::finding::{Finding, NotChecked, Place, Report, Severity};
pub use self::input::{Input, read_manifests};
pub use self::run::{Closure, lint};

use crate::{Diagnostic, Failure, FileError, package, yaml};

/// Why lint could not run. What is wrong with the input is a [`Finding`] instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Standard input cannot be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// A file cannot be read as text, or the root file is not valid.
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    /// A source tree or a dependency cannot be read.
    #[error(transparent)]
    Package(#[from] package::Error),
}

impl Error {
    fn cause(&self) -> &dyn Diagnostic {
        match self {
            Self::File(error) => error,
            Self::Yaml(error) => error,
            Self::Package(error) => error,
        }
    }
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        self.cause().failure()
    }

    fn hint(&self) -> Option<String> {
        self.cause().hint()
    }

    fn parts(&self) -> Vec<&dyn Diagnostic> {
        self.cause().parts()
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;
