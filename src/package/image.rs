//! Package files, and the indexes that join their platforms.

use std::collections::BTreeMap;

use serde_json::Value;

use super::read::is_cluster_platform;
use super::{Error, Package, ROLE, Result};
use crate::Warning;
use crate::oci::{Assembly, Client, Descriptor, Image, Location, Manifest, Platform};

/// Opens the package at a location. A file from the Crossplane CLI gets its layer roles back from its labels.
///
/// # Errors
///
/// If the location cannot be opened, or such a file's manifest or config cannot be read.
pub async fn open(client: &Client, location: &Location) -> Result<Image> {
    let image = client.open(location)?;
    if !image.repo.is_provisional() {
        return Ok(image);
    }
    let manifest = image.manifest().await?;
    let config: Value = image.repo.config(&manifest).await?;
    let mut layers = manifest.layers().to_vec();
    for layer in &mut layers {
        let role = config["config"]["Labels"][format!("{ROLE}:{}", layer.digest)].as_str();
        layer.annotations.extend(role.map(|role| (ROLE.into(), role.into())));
    }
    let mut parts = Assembly::new(image.place());
    parts.borrow(&image.repo, manifest.blobs());
    Ok(parts.finish(&manifest.with("layers", layers)))
}

/// One image stays a plain manifest, which Crossplane reads on any platform. Several become an index.
pub(super) fn join_platforms(
    images: Vec<(Manifest, Platform)>,
    parts: &mut Assembly,
    warnings: &mut Vec<Warning>,
) -> Result<Manifest> {
    if let [(only, _)] = &images[..] {
        return Ok(only.clone());
    }
    let mut children: Vec<Descriptor> = Vec::new();
    for (manifest, platform) in images {
        if children.iter().any(|child| child.platform.as_ref() == Some(&platform)) {
            return Err(Error::DuplicatePlatform(platform));
        }
        parts.add_manifest(&manifest);
        children.push(Descriptor { platform: Some(platform), ..manifest.descriptor() });
    }
    warnings.extend(platform_warning(&children));
    Ok(Manifest::index(&children))
}

fn platform_warning(children: &[Descriptor]) -> Option<Warning> {
    if children.iter().any(is_cluster_platform) {
        return None;
    }
    let warning = Warning::new("the index has no linux/amd64 image, which Crossplane reads whatever its nodes run");
    Some(warning.with_hint("add that platform, or publish a single image"))
}

async fn platforms(image: &Image) -> Result<Vec<(Manifest, Platform)>> {
    let root = image.manifest().await?;
    if !root.is_index() {
        let platform = image.repo.config(&root).await?;
        return Ok(vec![(root, platform)]);
    }
    let mut found = Vec::new();
    for child in root.platform_children() {
        found.push((image.repo.manifest(&child.digest.into()).await?, child.platform.clone().unwrap_or_default()));
    }
    Ok(found)
}

/// Each platform as an image of its own.
///
/// # Errors
///
/// If a manifest or a config cannot be read.
pub async fn split_platforms(image: &Image) -> Result<Vec<(Platform, Image)>> {
    Ok(platforms(image)
        .await?
        .into_iter()
        .map(|(manifest, platform)| (platform, image.repo.image(None, manifest.digest().into())))
        .collect())
}

/// The image that `push` publishes for these packages. One package with no annotations is left as it is.
///
/// # Errors
///
/// If an image is not a package, the images are not all the same package, or two are for one platform.
pub async fn for_publishing(images: &[Image], annotations: &BTreeMap<String, String>) -> Result<(Image, Vec<Warning>)> {
    let mut names = Vec::new();
    for image in images {
        let meta = Package::open(image).await?.meta().await?;
        names.push(format!("{} `{}`", meta.kind, meta.name.escape_debug()));
    }
    if let Some(other) = names.iter().position(|name| *name != names[0]) {
        return Err(Error::DifferentPackages {
            first_place: images[0].place(),
            first_package: names[0].clone(),
            other_place: images[other].place(),
            other_package: names[other].clone(),
        });
    }
    let mut warnings = Vec::new();
    if let [only] = images
        && annotations.is_empty()
    {
        let root = only.manifest().await?;
        if root.is_index() {
            warnings.extend(platform_warning(root.children()));
        }
        return Ok((only.clone(), warnings));
    }
    let annotate = |manifest: Manifest| {
        if annotations.is_empty() {
            return manifest;
        }
        manifest.with("annotations", manifest.annotations().iter().chain(annotations).collect::<BTreeMap<_, _>>())
    };
    let mut parts = Assembly::new(crate::diagnostic::joined(images.iter().map(Image::place), ","));
    let mut joined = Vec::new();
    for image in images {
        for (manifest, platform) in platforms(image).await? {
            parts.borrow(&image.repo, manifest.blobs());
            joined.push((annotate(manifest), platform));
        }
    }
    let root = annotate(join_platforms(joined, &mut parts, &mut warnings)?);
    Ok((parts.finish(&root), warnings))
}
