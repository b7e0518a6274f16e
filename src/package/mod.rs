//! Crossplane packages: their metadata, building one from source, and reading one from a store.

pub mod batch;
mod build;
mod contents;
mod docker;
mod error;
mod ignore_rules;
mod image;
pub mod init;
mod layer;
mod meta;
mod names;
mod private_files;
mod read;
mod rules;
mod runtime;
mod secrets;
pub(crate) mod template;
mod walk;

pub use build::{Built, Tree};
pub use contents::{Contents, Object, ObjectName};
pub(crate) use docker::docker_save;
pub use error::Error;
pub use image::{for_publishing, open, split_platforms};
pub use meta::{Dependency, Kind, Meta, Requirement, Requires};
pub(crate) use names::{NAME_RULE, default_object_name, is_object_name, reference_for, repository_for};
pub use read::Package;
pub use runtime::{Runtime, RuntimeSource};
pub use template::TemplateLimit;

type Result<T, E = Error> = std::result::Result<T, E>;

/// The layer annotation that gives a layer's role, and the start of the config label that repeats it.
const ROLE: &str = "io.crossplane.xpkg";
/// The role of the layer that holds [`STREAM_FILE`].
const BASE_ROLE: &str = "base";
/// The role of the layer of examples, which the Crossplane CLI names after the marketplace that shows them.
const EXAMPLES_ROLE: &str = "upbound";
/// The YAML stream of a package's objects, which is all that Crossplane reads.
const STREAM_FILE: &str = "package.yaml";

/// The files that describe a project rather than a package's content.
const PROJECT_FILES: [&str; 4] = ["xpkg.yaml", "xpkg.yml", "crossplane-project.yaml", "upbound.yaml"];

/// Compiles only while the public futures can be spawned on a runtime with several threads.
#[cfg(test)]
#[expect(dead_code, reason = "the compiler makes the check")]
fn futures_are_send(
    client: &crate::oci::Client,
    location: &crate::oci::Location,
    image: &crate::oci::Image,
    package: &Package,
) {
    fn is_send(_: impl Send) {}
    is_send(open(client, location));
    is_send(split_platforms(image));
    is_send(for_publishing(&[], &Default::default()));
    is_send(Runtime::load(client, &[]));
    is_send(batch::Family::default().build(client, &[]));
    is_send(Package::open(image));
    is_send(package.meta());
    is_send(package.stream());
    is_send(package.gzipped_stream());
}
