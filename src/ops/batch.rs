//! `batch`.

use std::path::PathBuf;

use serde::Serialize;

use super::{Error, Result, Session, build, transfer};
use crate::diagnostic::counted;
use crate::oci::copy::{self, Job, Plan};
use crate::oci::{Digest, Location, Reference};
use crate::package::batch::Family;
use crate::package::{self, Built};

/// Options for [`batch`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BatchOptions {
    /// The services to build.
    pub services: Vec<String>,
    /// Where to push; `%s` stands for each package's name.
    pub location_format: String,
    /// Push to `PROVIDER-SUFFIX-SERVICE`.
    pub name_suffix: Option<String>,
    /// The services to save as `PLATFORM/PROVIDER-SERVICE-TAG.xpkg` under `output_directory`.
    pub stored_services: Vec<String>,
    /// Where those files go.
    pub output_directory: PathBuf,
    /// Push nothing.
    pub build_only: bool,
    /// Overwrite release tags that hold other content.
    pub force: bool,
}

/// The package of one service.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ServicePackage {
    /// The service.
    pub service: String,
    /// Where it was pushed, or would be.
    pub location: String,
    /// Its digest.
    pub digest: Digest,
}

/// Builds and pushes a provider family, one package for each service. Nothing is pushed unless all build.
pub async fn batch(session: &Session, family: &Family, options: &BatchOptions) -> Result<Vec<ServicePackage>> {
    if !options.location_format.contains("%s") {
        return Err(Error::NoPlaceholder { format: options.location_format.clone() });
    }
    let task = session.reporter().task("Building");
    let built = build_all(session, family, &options.services).await?;
    let (mut jobs, mut packages) = (Vec::new(), Vec::new());
    for (service, built) in options.services.iter().zip(built) {
        session.reporter().warnings(&built.warnings);
        if options.stored_services.contains(service) {
            store(session, family, options, service, &built).await?;
        }
        let name = family.package_name(service, options.name_suffix.as_deref());
        let location = options.location_format.replacen("%s", &name, 1);
        if !options.build_only {
            let (to, tag) = session.direct_client().sink(&location.parse::<Location>()?, &built.image)?;
            jobs.push(Job { from: built.image, to, tag });
        }
        packages.push(ServicePackage { service: service.clone(), location, digest: built.digest });
    }
    drop(task);
    let progress = transfer::progress(session, "Pushed");
    let copying = copy::Options { force: options.force, skip_attachments: true, ..copy::Options::default() };
    Plan::new(jobs, copying).await?.execute(progress).await?;
    Ok(packages)
}

async fn build_all(session: &Session, family: &Family, services: &[String]) -> Result<Vec<Built>> {
    let (results, warnings) = family.build(session.direct_client(), services).await?;
    session.reporter().warnings(&warnings);
    let (mut built, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(package) => built.push(package),
            Err(error) => errors.push(error),
        }
    }
    if !errors.is_empty() {
        return Err(Error::Services(errors));
    }
    session.reporter().status("Built", &counted(built.len(), "package"));
    Ok(built)
}

async fn store(session: &Session, family: &Family, options: &BatchOptions, service: &str, built: &Built) -> Result<()> {
    let tag = Reference::split(&options.location_format).1.unwrap_or("latest");
    let name = format!("{}-{service}-{tag}.xpkg", family.provider_name);
    for (platform, (_, image)) in family.platforms.iter().zip(package::split_platforms(&built.image).await?) {
        build::write_file(session, image, &options.output_directory.join(platform).join(&name)).await?;
    }
    Ok(())
}
