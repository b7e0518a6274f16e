//! Why an operation failed.

use std::path::PathBuf;

use crate::diagnostic::{Excerpt, joined};
use crate::oci::Repository;
use crate::version::{Constraint, Target};
use crate::{
    Diagnostic, Failure, FileError, cluster, crds, diff, lint, mirror, oci, package, project, resolve, sign, yaml,
};

/// Why an operation failed.
///
/// An error arrives as the variant of the module that raised it, whichever others it passed through.
/// So a failed registry is always [`Error::Store`], a stale lock [`Error::Project`], and an untrusted
/// package [`Error::Signature`].
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error(transparent)]
    Package(package::Error),
    #[error(transparent)]
    Signature(sign::Error),
    #[error(transparent)]
    Project(project::Error),
    #[error(transparent)]
    Resolve(resolve::Error),
    #[error(transparent)]
    Diff(diff::Error),
    #[error(transparent)]
    Crds(crds::Error),
    #[error(transparent)]
    Mirror(mirror::Error),
    #[error(transparent)]
    Cluster(Box<cluster::Error>),
    /// Every service of a family that did not build. Nothing was pushed.
    #[error("{}", joined(.0, "\n"))]
    Services(Vec<package::Error>),
    #[error("`{}` needs a `%s` for each package's name", Excerpt(.format))]
    NoPlaceholder { format: String },
    #[error("there is no `.xpkg` file here")]
    NoPackageFile,
    #[error("there are several `.xpkg` files here: {}", joined(.0.iter().map(|path| path.display()), ", "))]
    SeveralPackageFiles(Vec<PathBuf>),
    #[error("`{0}` gives the package no name")]
    UnnamedDestination(oci::Location),
    #[error("`{place}` has no name, so no trust rule can cover it")]
    UnnamedUnderPolicy { place: String },
    #[error("on Crossplane 1.x `{0}` runs an image whose registry is not known, so its signature cannot be checked")]
    UncheckedRuntime(Repository),
    #[error("the DeploymentRuntimeConfig `{}` runs `{}`, and a trust policy needs a registry and a digest there", Excerpt(.config), Excerpt(.image))]
    UnpinnedCustomRuntime { config: String, image: String },
    #[error("nothing says whose signature to require")]
    NoSigner,
    #[error("Crossplane {target} cannot parse `{constraint}`")]
    ConstraintDialect { constraint: Constraint, target: Target },
    #[error("`oci:{}` holds no image", .0.display())]
    EmptyLayout(PathBuf),
    #[error("`{}` exists; `--force` replaces it", .0.display())]
    WouldOverwrite(PathBuf),
    #[error("there is no cache, because there is no home directory")]
    NoCache,
}

impl Error {
    /// Whether a store lacks a repository, a tag or a digest that was asked for, directly or as a dependency.
    pub fn is_not_found(&self) -> bool {
        match self {
            Self::Store(error) => matches!(error, oci::Error::NotFound { .. }),
            Self::Resolve(error) => error.is_not_found(),
            _ => false,
        }
    }

    /// The other module's error that this one stands for.
    fn wrapped(&self) -> Option<&dyn Diagnostic> {
        Some(match self {
            Self::File(error) => error,
            Self::Yaml(error) => error,
            Self::Store(error) => error,
            Self::Package(error) => error,
            Self::Signature(error) => error,
            Self::Project(error) => error,
            Self::Resolve(error) => error,
            Self::Diff(error) => error,
            Self::Crds(error) => error,
            Self::Mirror(error) => error,
            Self::Cluster(error) => error.as_ref(),
            _ => return None,
        })
    }
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            Self::Services(errors) => errors.last().map_or(Failure::Input, Diagnostic::failure),
            Self::UnnamedUnderPolicy { .. } | Self::UncheckedRuntime(_) | Self::UnpinnedCustomRuntime { .. } => {
                Failure::Refused
            }
            _ => self.wrapped().map_or(Failure::Input, Diagnostic::failure),
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NoPackageFile => "run `xpkg build`, or name one",
            Self::SeveralPackageFiles(_) => {
                "name one, with `push -f` or after `extract --from-xpkg`; `xpkg build -o FILE` keeps to one file"
            }
            Self::UnnamedDestination(_) => "push to a REF or to `oci:PATH:REF`, and name the file to push with `-f`",
            Self::UnnamedUnderPolicy { .. } => {
                "`xpkg push` publishes a package that you built; the policy does not apply outside the project's directory"
            }
            Self::UncheckedRuntime(_) => "give the cluster's version as `crossplane` in `xpkg.yaml`, and lock again",
            Self::UnpinnedCustomRuntime { .. } => {
                "write `HOST/PATH@sha256:...`, or give the image a rule with `unsigned: true`"
            }
            Self::NoSigner => "give `--key`, or `--issuer` and `--subject`, or add `trust` to `xpkg.yaml`",
            Self::ConstraintDialect { .. } => "put a comma between the bounds",
            Self::NoCache => "name one with `--cache-dir`",
            _ => return self.wrapped()?.hint(),
        };
        Some(hint.into())
    }

    fn parts(&self) -> Vec<&dyn Diagnostic> {
        let Self::Services(errors) = self else { return self.wrapped().map(Diagnostic::parts).unwrap_or_default() };
        let mut parts = Vec::new();
        for error in errors {
            let own = error.parts();
            parts.extend(if own.is_empty() { vec![error as &dyn Diagnostic] } else { own });
        }
        parts
    }
}

/// Converts a module's error, taking out those of lower modules that it merely passes on.
macro_rules! unwrapping {
    ($($module:ident as $variant:ident: $($passed_on:ident),+;)+) => {$(
        impl From<$module::Error> for Error {
            fn from(error: $module::Error) -> Self {
                match error {
                    $($module::Error::$passed_on(inner) => inner.into(),)+
                    own => Self::$variant(own),
                }
            }
        }
    )+};
}

unwrapping! {
    package as Package: File, Yaml, Store;
    sign as Signature: File, Store;
    project as Project: File, Yaml;
    resolve as Resolve: Store, Package, Project;
    diff as Diff: Yaml, Package;
    crds as Crds: File, Yaml, Store, Package;
    mirror as Mirror: Store;
}

impl From<lint::Error> for Error {
    fn from(error: lint::Error) -> Self {
        match error {
            lint::Error::File(error) => error.into(),
            lint::Error::Yaml(error) => error.into(),
            lint::Error::Package(error) => error.into(),
        }
    }
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        match error {
            cluster::Error::Yaml(error) => error.into(),
            cluster::Error::Store(error) => error.into(),
            cluster::Error::Package(error) => error.into(),
            cluster::Error::Project(error) => error.into(),
            cluster::Error::Resolve(error) => error.into(),
            cluster::Error::Trust(error) => error.into(),
            cluster::Error::Guard(error) => {
                let error: Box<dyn std::error::Error> = error;
                *error.downcast().expect("the only guard is this module's")
            }
            own => Self::Cluster(own.into()),
        }
    }
}

impl From<oci::NameError> for Error {
    fn from(error: oci::NameError) -> Self {
        Self::Store(error.into())
    }
}
