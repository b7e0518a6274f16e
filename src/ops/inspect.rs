//! `inspect`. It leaves the trust policy aside, since looking at a package is how one decides to trust it.

use super::{Error, Result, Session, transfer};
use crate::oci::{Digest, Location, Platform};
use crate::package::{self, Meta, Package, Requires};
use crate::schema::{Inventory, TypeName};
use crate::{Warning, sign};

/// What a package says about itself. None of it is verified.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The digest of its index, or of its one manifest.
    pub digest: Digest,
    /// Its metadata.
    pub meta: Meta,
    /// What it depends on. Empty, after a warning, if that cannot be read.
    pub requires: Requires,
    /// The platforms that it has an image for.
    pub platforms: Vec<Platform>,
    /// The types that it defines.
    pub apis: Vec<TypeName>,
    /// Its signatures and attestations.
    pub signatures: Vec<sign::Listed>,
}

/// Reads a package's metadata, types and signatures, and none of its runtime layers.
pub async fn inspect(session: &Session, location: &Location) -> Result<Inspection> {
    let _task = session.reporter().task("Reading");
    let image = match transfer::remote_name(location) {
        Some(name) => package::open(session.surroundings()?.reader([name]), location).await?,
        // No mirror applies to a local package, so a faulty `xpkg.yaml` need not stop this.
        None => package::open(session.direct_client(), location).await?,
    };
    let package = Package::open(&image).await?;
    let reading = async {
        let meta = package.meta().await?;
        let inventory = Inventory::new(package.stream().await?)?;
        Ok::<_, Error>((meta, inventory, package::split_platforms(&image).await?))
    };
    let listing = async { Ok(sign::list(&image.repo, package.digest()).await?) };
    let ((meta, inventory, platforms), signatures) = tokio::try_join!(reading, listing)?;
    let requires = meta.requires.clone().unwrap_or_else(|error| {
        session.reporter().warning(&Warning::new(error.to_string()));
        Requires::default()
    });
    Ok(Inspection {
        digest: package.digest(),
        meta,
        requires,
        platforms: platforms.into_iter().map(|(platform, _)| platform).collect(),
        apis: inventory.types().cloned().collect(),
        signatures,
    })
}
