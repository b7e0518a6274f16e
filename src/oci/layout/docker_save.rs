//! The `manifest.json` of `docker save`, which is also the Crossplane CLI's package file format.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::archive::Archive;
use super::blob_name;
use crate::oci::error::InvalidJson;
use crate::oci::manifest::null_as_default;
use crate::oci::{Assembly, Content, Descriptor, Digest, Error, Image, Manifest, Result, media};

pub(super) const LISTING: &str = "manifest.json";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    config: String,
    repo_tags: Option<Vec<String>>,
    #[serde(deserialize_with = "null_as_default")]
    layers: Vec<String>,
}

/// The format has no registry manifest, so this makes the one that Docker's tools would.
pub(super) fn read(path: &Path, archive: &Archive) -> Result<Image> {
    let malformed = |reason: String| Error::malformed_locally(path.display(), reason);
    let listing = archive
        .get(LISTING)
        .ok_or_else(|| malformed("it has neither `index.json` nor `manifest.json`, so it is not an image".into()))?;
    let images: Vec<Listed> = serde_json::from_slice(&listing.bytes(Manifest::MAX_SIZE)?)
        .map_err(|cause| Error::malformed_locally(path.display(), InvalidJson { part: "`manifest.json`", cause }))?;
    let [image] = &images[..] else {
        return Err(malformed(format!("it holds {} images where one was expected", images.len())));
    };

    let mut assembly = Assembly::new(path.display().to_string());
    let mut digests = HashMap::new();
    let mut describe = |name: &String| {
        let content = archive.get(name).ok_or_else(|| malformed(format!("it lacks `{name}`")))?;
        // A listing may name one large file thousands of times, directly or through links.
        let place = if let Content::File { offset, length, .. } = content { Some((*offset, *length)) } else { None };
        let digest = match place.and_then(|place| digests.get(&place).copied()) {
            Some(digest) => digest,
            None => content.digest()?,
        };
        digests.extend(place.map(|place| (place, digest)));
        // Crossplane's files are named for their digests, which is the only check that they allow.
        let named = name.strip_suffix(".tar.gz").or(name.strip_prefix("sha256:")).and_then(Digest::from_hex);
        if named.is_some_and(|named| named != digest) {
            return Err(malformed(format!("`{name}` is damaged")));
        }
        assembly.add(digest, content.clone());
        let media_type = if *name == image.config {
            media::DOCKER_CONFIG
        } else if content.is_gzip()? {
            media::DOCKER_LAYER
        } else {
            media::DOCKER_TAR_LAYER
        };
        Ok(Descriptor::new(media_type, digest, content.length()))
    };
    let config = describe(&image.config)?;
    let layers = image.layers.iter().map(&mut describe).collect::<Result<Vec<_>>>()?;
    let manifest = Manifest::image(media::DOCKER_IMAGE, &config, &layers);
    if manifest.bytes().len() as u64 > Manifest::MAX_SIZE {
        return Err(malformed("its layers make a manifest larger than the limit of 4 MiB".into()));
    }
    Ok(assembly.finish(&manifest))
}

/// Lists every platform, so that a tool which takes only one refuses rather than drops the rest.
pub(super) fn listing(roots: impl Iterator<Item = Digest>, manifests: &HashMap<Digest, Manifest>) -> String {
    let images = roots.flat_map(|root| manifests[&root].platform_children().map(|child| child.digest).chain([root]));
    let listed = images.filter_map(|digest| {
        let image = &manifests[&digest];
        Some(Listed {
            config: blob_name(image.config()?.digest),
            repo_tags: None,
            layers: image.layers().iter().map(|layer| blob_name(layer.digest)).collect(),
        })
    });
    serde_json::json!(listed.collect::<Vec<_>>()).to_string()
}
