//! The package manager for Crossplane.
//!
//! One idea carries the design: solve the dependency graph once into a lockfile of digests, and
//! make every other operation act on that lock. Start at [`ops`], which has one function for each
//! command, and makes every check that the command makes.
//!
//! # Lock, mirror and export
//!
//! ```
//! use xpkg::oci::{Client, Settings};
//! use xpkg::ops::{self, ExportOptions, LockOptions, MirrorOptions, Session};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! # let (project, archive) = (directory.path(), directory.path().join("platform.tar"));
//! # for file in std::fs::read_dir("testdata/project")?.flatten() {
//! #     std::fs::copy(file.path(), project.join(file.file_name()))?;
//! # }
//! // A layout stands in for the registry here.
//! let client = Client::new(Settings::default()).with_mirrors(["oci:registry-fixtures/platform".parse()?]);
//! let session = Session::new(client).with_project(project);
//! let locked = ops::lock(&session, &LockOptions::default()).await?;
//! assert_eq!(locked.lock.packages().len(), 5);
//!
//! let mut options = MirrorOptions::default();
//! options.to.push(format!("oci:{}", archive.display()).parse()?);
//! assert_eq!(ops::mirror(&session, &options).await?.images.len(), 5);
//!
//! let exported = ops::export(&session, &ExportOptions::default()).await?;
//! assert!(exported.files[0].text.contains("kind: Provider\n"));
//! # Ok(())
//! # }
//! ```
//!
//! # Build and publish
//!
//! Here the target is a layout; a registry would be `HOST/PATH:TAG`.
//!
//! ```
//! use xpkg::oci::{Client, Location, Settings};
//! use xpkg::ops::{self, BuildOptions, PushOptions, Session};
//! use xpkg::package::{Kind, Tree};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! # let (file, layout) = (directory.path().join("platform.xpkg"), directory.path().join("registry"));
//! let session = Session::new(Client::new(Settings::default()));
//! let mut build = BuildOptions::default();
//! build.output = Some(file);
//! let built = ops::build(&session, &Tree::new("testdata/packages/platform"), &build).await?;
//!
//! let location: Location = format!("oci:{}:registry.example.com/acme/platform:v1.0.0", layout.display()).parse()?;
//! let mut push = PushOptions::default();
//! push.files = built.files;
//! assert_eq!(ops::push(&session, &location, &push).await?.digest, built.digest);
//! assert_eq!(ops::inspect(&session, &location).await?.meta.kind, Kind::Configuration);
//! # Ok(())
//! # }
//! ```
//!
//! # Errors and warnings
//!
//! Each error is a [`Diagnostic`], with a class and perhaps a hint. The library never prints:
//! warnings and progress go to the [`Reporter`] in the client's [`Settings`](oci::Settings).
//!
//! ```
//! use xpkg::oci::{Client, Settings};
//! use xpkg::ops::{self, Error, Session};
//! use xpkg::{Diagnostic, Failure, resolve};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! # let project = directory.path();
//! # std::fs::write(project.join("xpkg.yaml"), "packages: []")?;
//! let client = Client::new(Settings::default()).with_mirrors(["oci:registry-fixtures/platform".parse()?]);
//! let session = Session::new(client).with_project(project);
//!
//! let error = ops::add(&session, "registry.example.com/acme/platform", Some(">=v9.0.0".parse()?)).await.unwrap_err();
//! assert_eq!(error.failure(), Failure::Refused);
//! let Error::Resolve(resolve::Error::Conflict(conflict)) = error else { panic!("{error}") };
//! assert_eq!(conflict.packages[0].base_name(), "platform");
//! # Ok(())
//! # }
//! ```
//!
//! # Modules
//!
//! A module uses only those listed above it. Everything runs on Tokio, and every future is `Send`.
//!
//! | Module | Job |
//! |---|---|
//! | [`yaml`], [`version`] | Read YAML as Kubernetes does; versions, and constraints in both of Crossplane's dialects |
//! | [`oci`] | References, stores and the one routine that copies between them |
//! | [`package`] | Build a package from source; read one from a store |
//! | [`sign`] | cosign's keys and signatures, and the trust policy |
//! | [`schema`] | The types that a package defines: convert, validate against and compare them |
//! | [`project`] | `xpkg.yaml`, the other root files, and `xpkg.lock` |
//! | [`resolve`] | Choose one version of each package, or explain why none fit |
//! | [`lint`], [`diff`], [`crds`], [`mirror`] | One verb each |
//! | [`cluster`] | Turn a lock into objects, and bring a cluster to them |
//! | [`ops`] | A session, the checked lock, and one function for each command |
//! | `cli` | Parse arguments, call `ops`, print. `default-features = false` leaves it out |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "cli")]
pub mod cli;
pub mod cluster;
pub mod crds;
mod deep_stack;
mod diagnostic;
pub mod diff;
mod escape;
mod files;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
#[path = "../fuzz/targets.rs"]
pub mod fuzz;
mod image_config;
mod json;
pub mod lint;
pub mod mirror;
pub mod oci;
pub mod ops;
pub mod package;
pub mod project;
mod report;
pub mod resolve;
pub mod schema;
pub mod sign;
mod text_form;
pub mod version;
pub mod yaml;

pub use diagnostic::{Cause, Diagnostic, Failure, Warning};
pub use files::FileError;
pub use report::{Reporter, Task};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
