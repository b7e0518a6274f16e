//! Pins the separate runtime images that Crossplane 1.x runs for old providers.

use std::sync::Arc;

use futures::future::try_join_all;

use super::candidate::Candidate;
use super::{Error, Preferences, Result};
use crate::Warning;
use crate::diagnostic::Excerpt;
use crate::oci::{Client, Reference, Repository};
use crate::project::{Locked, Request};

/// The lock's entries, with their runtime images.
#[derive(Default)]
pub(super) struct Pinned {
    pub packages: Vec<Locked>,
    /// The packages whose runtime image has a name that cannot be read without knowing the target.
    pub unpinned: Vec<Repository>,
    pub warnings: Vec<Warning>,
}

pub(super) async fn pin_all(
    client: &Client,
    request: &Request,
    chosen: &[Arc<Candidate>],
    preferences: &Preferences,
) -> Result<Pinned> {
    let mut pinned = Pinned::default();
    let mut pinning = Vec::new();
    for candidate in chosen {
        let wanted = candidate.runtime(request.target.as_ref()).transpose().unwrap_or_else(|error| {
            let package = &candidate.entry.package;
            let image = Excerpt(candidate.runtime_image.as_deref().unwrap_or_default());
            let message =
                format!("on Crossplane 1.x `{package}` runs the image `{image}`, which is not locked: {error}");
            let hint = "give the cluster's version with `--crossplane-version`, or as `crossplane` in `xpkg.yaml`";
            pinned.warnings.push(Warning::new(message).with_hint(hint));
            pinned.unpinned.push(package.clone());
            None
        });
        pinning.push(pin(client, &candidate.entry, wanted, preferences.kept_runtime(&candidate.entry)));
    }
    pinned.packages = try_join_all(pinning).await?;
    Ok(pinned)
}

async fn pin(client: &Client, entry: &Locked, wanted: Option<Reference>, kept: Option<&Reference>) -> Result<Locked> {
    let runtime = match wanted {
        None => None,
        Some(wanted) if kept.is_some_and(|kept| is_pin_of(kept, &wanted)) => kept.cloned(),
        Some(wanted) => {
            let manifest = async { client.image(&wanted)?.manifest().await }.await;
            let manifest = manifest.map_err(|cause| needed_by(entry, cause.into()))?;
            Some(wanted.repository().pinned(wanted.tag(), manifest.digest()))
        }
    };
    Ok(Locked { runtime, ..entry.clone() })
}

/// Says whose runtime image could not be read.
pub(super) fn needed_by(entry: &Locked, cause: Error) -> Error {
    Error::Needed { cause: cause.into(), path: vec![format!("the runtime image of `{}`", entry.package)] }
}

/// Whether `pinned` is `wanted` with a digest.
pub(super) fn is_pin_of(pinned: &Reference, wanted: &Reference) -> bool {
    pinned.identifier().digest().is_some_and(|digest| {
        *pinned == wanted.repository().pinned(wanted.tag(), wanted.identifier().digest().unwrap_or(digest))
    })
}
