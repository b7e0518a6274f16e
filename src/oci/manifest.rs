//! Manifests, kept as the bytes that were received beside a parsed view.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;

use super::Digest;
use crate::Cause;
use crate::diagnostic::Excerpt;

/// Media types.
#[allow(missing_docs, reason = "the values say it")]
pub mod media {
    pub const IMAGE: &str = "application/vnd.oci.image.manifest.v1+json";
    pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
    pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
    pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
    pub const EMPTY: &str = "application/vnd.oci.empty.v1+json";
    pub const DOCKER_IMAGE: &str = "application/vnd.docker.distribution.manifest.v2+json";
    pub const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
    pub const DOCKER_CONFIG: &str = "application/vnd.docker.container.image.v1+json";
    pub const DOCKER_LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";
    pub const DOCKER_TAR_LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar";
}

/// A pointer to content.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the OCI image specification defines the fields")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub size: u64,
    pub digest: Digest,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
}

impl Descriptor {
    /// A descriptor with only the required fields.
    pub fn new(media_type: &str, digest: Digest, size: u64) -> Self {
        Self {
            media_type: media_type.into(),
            size,
            digest,
            urls: Vec::new(),
            annotations: BTreeMap::new(),
            platform: None,
            artifact_type: None,
        }
    }

    /// Describes `bytes`.
    pub fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self::new(media_type, Digest::of(bytes), bytes.len() as u64)
    }

    /// Whether registries are not expected to hold this layer, as with Windows base layers.
    fn is_foreign(&self) -> bool {
        !self.urls.is_empty() && ["foreign", "nondistributable"].iter().any(|word| self.media_type.contains(word))
    }
}

/// Go writes an empty list or map as `null`.
pub(super) fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// What an image runs on.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(default)]
#[allow(missing_docs, reason = "the OCI image specification defines the fields")]
pub struct Platform {
    pub architecture: String,
    pub os: String,
    #[serde(rename = "os.version", skip_serializing_if = "Option::is_none")]
    pub os_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", Excerpt(&self.os), Excerpt(&self.architecture))?;
        if let Some(variant) = &self.variant {
            write!(f, "/{}", Excerpt(variant))?;
        }
        Ok(())
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct View {
    schema_version: u32,
    media_type: Option<String>,
    artifact_type: Option<String>,
    config: Option<Descriptor>,
    #[serde(default, deserialize_with = "null_as_default")]
    layers: Vec<Descriptor>,
    #[serde(default, deserialize_with = "null_as_default")]
    manifests: Vec<Descriptor>,
    subject: Option<Descriptor>,
    #[serde(default, deserialize_with = "null_as_default")]
    annotations: BTreeMap<String, String>,
}

/// Why some bytes are not a manifest that xpkg accepts.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum ManifestError {
    #[error("it is not an image manifest: {0}")]
    Json(#[source] Cause),
    #[error("it is not an image manifest: it is not a JSON object")]
    NotAnObject,
    #[error("its manifest has schema version {0}, and only 2 is supported")]
    SchemaVersion(u32),
    #[error("its manifest is both an image and an index")]
    ImageAndIndex,
    #[error("it is served as {served}, but its media type is {declared}")]
    WrongMediaType { served: String, declared: String },
}

/// An image manifest or an index. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Manifest {
    bytes: Bytes,
    digest: Digest,
    view: Arc<View>,
}

impl Manifest {
    /// The largest manifest or config that we read.
    pub const MAX_SIZE: u64 = 4 << 20;

    /// Parses a view of `bytes`.
    ///
    /// # Errors
    ///
    /// If they are not an image manifest or an index of schema version 2.
    pub fn parse(bytes: Bytes) -> Result<Self, ManifestError> {
        let view: View = serde_json::from_slice(&bytes).map_err(|error| ManifestError::Json(Cause::new(error)))?;
        // serde would also fill a struct from a list.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(ManifestError::NotAnObject);
        }
        if view.schema_version != 2 {
            return Err(ManifestError::SchemaVersion(view.schema_version));
        }
        // Two readers could take such a manifest for different things under one digest.
        if view.config.is_some() && !view.manifests.is_empty() {
            return Err(ManifestError::ImageAndIndex);
        }
        Ok(Self { digest: Digest::of(&bytes), bytes, view: Arc::new(view) })
    }

    /// Wraps JSON that we put together.
    pub(crate) fn from_json(json: &serde_json::Value) -> Self {
        Self::parse(json.to_string().into()).expect("we assemble only valid manifests")
    }

    pub(crate) fn image(media_type: &str, config: &Descriptor, layers: &[Descriptor]) -> Self {
        Self::from_json(&json!({"schemaVersion": 2, "mediaType": media_type, "config": config, "layers": layers}))
    }

    pub(crate) fn index(children: &[Descriptor]) -> Self {
        Self::from_json(&json!({"schemaVersion": 2, "mediaType": media::INDEX, "manifests": children}))
    }

    /// A copy with one field replaced, and so with another digest.
    pub(crate) fn with(&self, field: &str, value: impl Serialize) -> Self {
        let mut json: serde_json::Map<_, _> = serde_json::from_slice(&self.bytes).unwrap_or_default();
        json.insert("schemaVersion".into(), 2.into());
        json.insert(field.into(), json!(value));
        Self::from_json(&json.into())
    }

    /// The exact bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The digest of the bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether this lists other manifests.
    pub fn is_index(&self) -> bool {
        self.view.config.is_none()
    }

    pub(super) fn declared_media_type(&self) -> Option<&str> {
        self.view.media_type.as_deref()
    }

    /// The media type; only OCI manifests may leave theirs out.
    pub fn media_type(&self) -> &str {
        self.declared_media_type().unwrap_or(if self.is_index() { media::INDEX } else { media::IMAGE })
    }

    /// A pointer to this manifest.
    pub fn descriptor(&self) -> Descriptor {
        Descriptor::new(self.media_type(), self.digest, self.bytes.len() as u64)
    }

    /// The entry that a list of referrers has for this manifest.
    pub(crate) fn referrer_descriptor(&self) -> Descriptor {
        let artifact_type = self.view.artifact_type.clone().or_else(|| Some(self.config()?.media_type.clone()));
        Descriptor { artifact_type, annotations: self.view.annotations.clone(), ..self.descriptor() }
    }

    /// An image's config.
    pub fn config(&self) -> Option<&Descriptor> {
        self.view.config.as_ref()
    }

    /// An image's layers, lowest first.
    pub fn layers(&self) -> &[Descriptor] {
        &self.view.layers
    }

    /// An index's manifests.
    pub fn children(&self) -> &[Descriptor] {
        &self.view.manifests
    }

    /// An index's manifests, less those that BuildKit adds to hold attestations.
    pub(crate) fn platform_children(&self) -> impl Iterator<Item = &Descriptor> {
        self.children().iter().filter(|child| child.platform.as_ref().is_none_or(|platform| platform.os != "unknown"))
    }

    /// The blobs that a store must hold before it holds this manifest.
    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.config().into_iter().chain(self.layers()).filter(|blob| !blob.is_foreign())
    }

    /// The manifest that this one refers to.
    pub fn subject(&self) -> Option<Digest> {
        self.view.subject.as_ref().map(|subject| subject.digest)
    }

    /// The manifest's own annotations.
    pub fn annotations(&self) -> &BTreeMap<String, String> {
        &self.view.annotations
    }
}
