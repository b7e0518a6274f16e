//! The package manager for Crossplane.
//!
//! One idea carries the design: solve the dependency graph once into a lockfile of digests, and
//! make every other operation act on that lock. A module uses only those listed above it.
//!
//! | Module | Job |
//! |---|---|
//! | [`yaml`] | Read YAML exactly as Kubernetes does |
//! | [`version`] | Versions, and constraints in both of Crossplane's dialects |
//! | [`oci`] | References, stores and the one routine that copies between them |
//! | [`package`] | Build a package from source; read one from a store |
//! | [`sign`] | cosign's keys and signatures |
//! | [`schema`] | The types that a package defines: convert, validate against and compare them |
//! | [`project`] | `xpkg.yaml`, the other root files, and `xpkg.lock` |
//! | [`resolve`] | Choose one version of each package, or explain why none fit |
//! | [`mirror`] | Carry a lock's closure to another registry |
//! | [`check`] | Find what is wrong with a package or a graph, and what changed between two |
//! | [`cluster`] | Turn a lock into objects, and bring a cluster to them |
//! | [`cli`] | Parse arguments, call the above, print |
//!
//! Everything that reads or writes a store takes an [`oci::Client`] and runs on Tokio. Nothing but
//! [`cli`] prints: warnings come back with the answer, and each error is a [`Diagnostic`].
//!
//! # Build and publish
//!
//! Building, pushing and pulling are one copy between stores. Here the target is a layout; a
//! registry would be `HOST/PATH:TAG`.
//!
//! ```
//! use std::sync::Arc;
//! use xpkg::oci::{Client, Location, Settings, copy};
//! use xpkg::package::{Kind, Package, Runtime, Tree};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! # let layout = directory.path().display();
//! let client = Client::new(Settings::default());
//! let built = Tree::new("testdata/packages/platform").read()?.build(&Runtime::default())?;
//!
//! let location: Location = format!("oci:{layout}:registry.example.com/acme/platform:v1.0.0").parse()?;
//! let (to, tag) = client.sink(&location, &built.image)?;
//! let job = copy::Job { from: built.image, to, tag };
//! let outcome = copy::copy(job, copy::Options::default(), Arc::new(())).await?;
//! assert_eq!(outcome.digest, built.digest);
//!
//! let published = Package::open(&client.open(&location)?).await?;
//! assert_eq!(published.meta().await?.kind, Kind::Configuration);
//! # Ok(())
//! # }
//! ```
//!
//! # Lock, mirror and export
//!
//! ```
//! use std::sync::Arc;
//! use xpkg::cluster::{Spec, export};
//! use xpkg::oci::{Client, Mirrors, Settings, copy};
//! use xpkg::project::Project;
//! use xpkg::{mirror, resolve};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! # let archive = directory.path().join("platform.tar");
//! let client = Client::new(Settings::default()).with_mirrors(["oci:registry-fixtures/platform".parse()?]);
//! let project = Project::load("testdata/project".as_ref(), None)?;
//! let lock = resolve::resolve(&client, &project, None, &resolve::Options::default()).await?.lock;
//! assert_eq!(lock.packages().len(), 5);
//!
//! let images = mirror::closure(&lock).iter().map(|image| client.image(image)).collect::<Result<_, _>>()?;
//! let rules = Mirrors::default().or([format!("oci:{}", archive.display()).parse()?]);
//! let plan = copy::Plan::new(mirror::route(&client, images, &rules)?.jobs, copy::Options::default()).await?;
//! plan.execute(Arc::new(())).await?;
//! assert_eq!(client.images_in(&archive)?.len(), 5);
//!
//! let exported = export::export(&Spec::new(&project, lock, &Mirrors::default())?, &export::Options::default())?;
//! assert!(exported.files[0].text.contains("kind: Provider\n"));
//! # Ok(())
//! # }
//! ```
//!
//! # Errors
//!
//! ```
//! use xpkg::oci::{Client, Settings};
//! use xpkg::project::{Project, Root};
//! use xpkg::{Diagnostic, Failure, resolve};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new(Settings::default()).with_mirrors(["oci:registry-fixtures/platform".parse()?]);
//! let root = Root::new("registry.example.com/acme/platform".parse()?, ">=v9.0.0".parse()?);
//! let project = Project::of_roots(vec![root], None);
//!
//! let error = resolve::resolve(&client, &project, None, &resolve::Options::default()).await.unwrap_err();
//! assert_eq!(error.failure(), Failure::Refused);
//! assert!(matches!(error, resolve::Error::Conflict(conflict) if conflict.packages[0].base_name() == "platform"));
//! # Ok(())
//! # }
//! ```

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
