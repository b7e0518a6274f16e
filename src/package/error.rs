//! Why a package cannot be built or read.

use std::path::PathBuf;
use std::process::Output;

use super::{NAME_RULE, TemplateLimit};
use crate::diagnostic::{Excerpt, joined};
use crate::oci::{Digest, Platform, Reference};
use crate::{Cause, Diagnostic, Failure, FileError, oci, yaml};

/// A package that cannot be built or read.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Yaml(#[from] yaml::Error),

    /// Everything that is wrong with a source tree, in the order of its files.
    #[error("{}", joined(.0, "\n"))]
    Invalid(Vec<yaml::Error>),
    #[error("`{}` has no package metadata", .0.display())]
    NoMeta(PathBuf),
    #[error("the package's YAML is larger than Crossplane's limit of 200 MiB")]
    TooLarge,
    #[error("`--ignore`: {cause}")]
    IgnorePattern {
        #[source]
        cause: Cause,
    },
    #[error("cannot use the rules in `{}`: {cause}", .path.display())]
    IgnoreFile {
        path: PathBuf,
        #[source]
        cause: Cause,
    },
    #[error("the symbolic link `{}` loops back to `{}`", Excerpt(&.link.to_string_lossy()), Excerpt(&.ancestor.to_string_lossy()))]
    LinkLoop { link: PathBuf, ancestor: PathBuf },

    #[error("`{place}` is not a Crossplane package: it has no `package.yaml`")]
    NoStream { place: String },
    #[error("`{place}` is not a Crossplane package: its `package.yaml` has no meta object")]
    NoMetaInStream { place: String },
    #[error("`{place}` is not a Crossplane package: its base layer is larger than the limit of 256 MiB")]
    BaseLayerTooLarge { place: String },
    #[error("`{place}` is not a Crossplane package: layer {} cannot be read: {cause}", .layer.short())]
    UnreadableLayer {
        place: String,
        layer: Digest,
        #[source]
        cause: Cause,
    },
    #[error("`{place}` is not an image of Crossplane: it has no directory `crds`")]
    NoCrdDirectory { place: String },

    #[error("two images are for {0}, and an index can have only one")]
    DuplicatePlatform(Platform),
    /// Each package is given as its kind and name.
    #[error(
        "`{first_place}` is {first_package} and `{other_place}` is {other_package}, but the files of one push are platforms of one package"
    )]
    DifferentPackages { first_place: String, first_package: String, other_place: String, other_package: String },

    #[error("cannot run `{program}`: {cause}")]
    CannotRun {
        program: &'static str,
        #[source]
        cause: Cause,
    },
    #[error("cannot get the image `{image}` from Docker: there is no `docker` command")]
    DockerNotInstalled { image: String },
    /// Docker answered that it has no such image. `message` is what it printed.
    #[error("cannot get the image `{image}` from Docker: {}", Excerpt(.message))]
    NotInDocker { image: String, message: String },
    /// Docker failed, and may well have the image. `message` is what it printed.
    #[error("cannot get the image `{image}` from Docker: {}", Excerpt(.message))]
    Docker { image: String, message: String },

    #[error("`{platform}` is not a platform such as `linux_amd64`")]
    InvalidPlatform { platform: String },
    #[error("each of the images `{base_image}-<arch>` must hold one platform")]
    MultiPlatformBase { base_image: String },
    #[error("cannot render `{}`: {cause}", .path.display())]
    Template {
        path: PathBuf,
        #[source]
        cause: Cause,
    },
    #[error("cannot render `{}`: {limit}", .path.display())]
    TemplateLimit {
        path: PathBuf,
        #[source]
        limit: TemplateLimit,
    },

    #[error("`{}` is not empty", .0.display())]
    DirectoryNotEmpty(PathBuf),
    #[error("`{}` is not a name: {NAME_RULE}", .name.escape_debug())]
    InvalidName { name: String },
    #[error("`{template}` is not a template")]
    UnknownTemplate { template: String },
    #[error("cannot fetch the template `{url}`: xpkg is offline")]
    CloneOffline { url: String },
    /// `message` is what git printed.
    #[error("cannot fetch the template `{url}`: {}", Excerpt(.message))]
    Clone { url: String, message: String },
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            Self::Store(error) => error.failure(),
            Self::Clone { .. } | Self::CloneOffline { .. } | Self::CannotRun { program: "git", .. } => Failure::Remote,
            _ => Failure::Input,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Store(error) => return error.hint(),
            Self::Yaml(error) => return error.hint(),
            Self::NoMeta(_) => {
                "a package needs a `crossplane.yaml` with a Configuration, Provider or Function of `meta.pkg.crossplane.io/v1`; `xpkg init` writes one"
            }
            Self::LinkLoop { .. } => "remove the link, or leave it out with `.xpkgignore` or `--ignore`",
            Self::Docker { image, .. } if image.parse::<Reference>().is_ok() => {
                return Some(format!(
                    "Docker's image may differ from the registry's; to embed the registry's as a runtime, name it `docker://{image}`"
                ));
            }
            Self::Docker { .. }
            | Self::NotInDocker { .. }
            | Self::DockerNotInstalled { .. }
            | Self::CannotRun { program: "docker", .. } => {
                "these runtimes need no Docker: `docker://HOST/NAME:TAG` in a registry, `oci:PATH`, and `--embed-runtime-image-tarball FILE`"
            }
            Self::DirectoryNotEmpty(_) => "name a new directory with `--directory`",
            Self::UnknownTemplate { .. } => {
                "use `configuration`, `platform`, a git URL or one of Crossplane's template names"
            }
            _ => return None,
        };
        Some(hint.into())
    }

    fn parts(&self) -> Vec<&dyn Diagnostic> {
        if let Self::Invalid(errors) = self { errors.iter().map(|error| error as _).collect() } else { Vec::new() }
    }
}

/// What a program that failed had to say, or how it ended if it said nothing.
pub(super) fn failure_message(output: &Output) -> String {
    match String::from_utf8_lossy(&output.stderr).trim() {
        "" => format!("it ended with {}", output.status),
        message => message.into(),
    }
}
