//! `get-crds`.

use std::path::PathBuf;
use std::time::Duration;

use futures::future::try_join_all;

use super::{CheckedLock, Result, Session};
use crate::crds::{Definitions, NamedPackages, Naming};
use crate::lint;
use crate::oci::Reference;
use crate::project::{Lock, Locked, Request};
use crate::resolve::{self, Audit, Preferences};

/// Options for [`get_crds`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CrdOptions {
    /// Files, directories, or `-` for standard input. They may hold CRDs, XRDs, package metadata,
    /// and Provider, Configuration and Function objects.
    pub sources: Vec<PathBuf>,
    /// The directory to write to.
    pub output_directory: PathBuf,
    /// Write to that directory itself, and not to `GROUP/VERSION` within it.
    pub flat: bool,
    /// Write a JSON Schema for each version, in place of the CRD.
    pub json_schema: bool,
    /// Also write Crossplane's own CRDs, from this image of it.
    pub crossplane_image: Option<Reference>,
    /// Take the newest versions, even where a lock beside a package's metadata has others.
    pub ignore_lock: bool,
    /// Empty the cache first.
    pub clean_cache: bool,
    /// Neither read nor fill the cache.
    pub skip_cache: bool,
}

/// Writes out the CRDs of manifests and of the packages that they name, and lists the files.
pub async fn get_crds(session: &Session, options: &CrdOptions) -> Result<Vec<PathBuf>> {
    let sources = lint::read_manifests(&options.sources)?;
    let _task = session.reporter().task("Gathering");
    let surroundings = session.surroundings()?;
    let target = surroundings.target();
    let named = NamedPackages::find(&sources, target)?;
    let references = named.references.iter().chain(&options.crossplane_image).map(Reference::repository);
    let client = surroundings.reader(named.dependencies.iter().map(|root| &root.package).chain(references));
    if options.clean_cache
        && let Some(cache) = client.cache()
    {
        cache.prune(Duration::ZERO)?;
    }
    let client = if options.skip_cache { client.without_cache() } else { client.clone() };

    let mut preferences = Preferences::default();
    if !options.ignore_lock {
        let first_lock = named.lock_paths.iter().find_map(|path| Lock::read(path).transpose());
        preferences = Preferences::keeping(first_lock.transpose()?);
    }
    let exact = try_join_all(named.references.iter().map(|reference| resolve::exact_root(&client, reference))).await?;
    let roots = named.dependencies.into_iter().chain(exact.into_iter().map(|(root, _)| root)).collect();
    let request = Request::new(roots, target.cloned());
    let checked = CheckedLock::solve(&client, &request, &preferences, &surroundings.policy()).await?;
    if let Some(lock) = &preferences.previous {
        let is_kept = |old: &&Locked| checked.lock().get(&old.package).is_some_and(|new| new.digest == old.digest);
        Audit::of(&client, Vec::from_iter(lock.packages().iter().filter(is_kept)), lock.crossplane.as_ref()).await?;
    }

    let mut definitions = Definitions::read(checked.client(), checked.lock(), sources).await?;
    if let Some(image) = &options.crossplane_image {
        definitions.add_crossplane(&client, image).await?;
    }
    let naming = Naming { is_flat: options.flat, is_json_schema: options.json_schema };
    Ok(definitions.write(&options.output_directory, naming)?)
}
