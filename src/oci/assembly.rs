//! An image being put together from new content and from parts of other images.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::store::{BlobStream, Store, StoreKind};
use super::{Content, Descriptor, Digest, Identifier, Image, Manifest, Repository, RepositoryReader, Result, Tag};

/// A store that holds new manifests and blobs, and reads borrowed blobs from where they are.
#[derive(Clone, Default)]
pub(crate) struct Assembly {
    label: String,
    manifests: HashMap<Digest, Manifest>,
    own: HashMap<Digest, Content>,
    borrowed: HashMap<Digest, RepositoryReader>,
    temporary_files: Vec<Content>,
}

impl Assembly {
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    pub fn labelled(self, label: &str) -> Self {
        Self { label: label.escape_debug().to_string(), ..self }
    }

    pub fn add_bytes(&mut self, media_type: &str, bytes: impl Into<Bytes>) -> Descriptor {
        let bytes = bytes.into();
        let descriptor = Descriptor::of(media_type, &bytes);
        self.add(descriptor.digest, Content::Memory(bytes));
        descriptor
    }

    pub fn add(&mut self, digest: Digest, content: Content) {
        self.own.insert(digest, content);
    }

    pub fn borrow<'a>(&mut self, from: &RepositoryReader, blobs: impl IntoIterator<Item = &'a Descriptor>) {
        self.borrowed.extend(blobs.into_iter().map(|blob| (blob.digest, from.clone())));
    }

    /// Keeps a temporary file for as long as blobs are borrowed from it.
    pub fn keep_alive(&mut self, file: Content) -> &Content {
        self.temporary_files.push_mut(file)
    }

    pub fn add_manifest(&mut self, manifest: &Manifest) {
        self.manifests.insert(manifest.digest(), manifest.clone());
    }

    /// The finished image, whose top manifest is `root`.
    pub fn finish(mut self, root: &Manifest) -> Image {
        self.add_manifest(root);
        RepositoryReader::new(Arc::new(self), Repository::UNNAMED).image(None, root.digest().into())
    }
}

#[async_trait]
impl Store for Assembly {
    fn kind(&self) -> StoreKind<'_> {
        StoreKind::Assembly(&self.label)
    }

    async fn manifest(&self, _: &Repository, identifier: &Identifier) -> Result<Option<Manifest>> {
        Ok(identifier.digest().and_then(|digest| self.manifests.get(&digest).cloned()))
    }

    async fn digest_of(&self, _: &Repository, identifier: &Identifier) -> Result<Option<Digest>> {
        Ok(identifier.digest().filter(|digest| self.manifests.contains_key(digest)))
    }

    async fn tags(&self, _: &Repository) -> Result<Option<Vec<Tag>>> {
        Ok(Some(Vec::new()))
    }

    fn local_blob(&self, blob: &Descriptor) -> Option<Content> {
        self.own.get(&blob.digest).cloned().or_else(|| self.borrowed.get(&blob.digest)?.store.local_blob(blob))
    }

    async fn download(&self, _: &Repository, blob: &Descriptor) -> Result<Option<BlobStream>> {
        match self.borrowed.get(&blob.digest) {
            Some(repo) => Ok(Some(repo.open_blob(blob).await?)),
            None => Ok(None),
        }
    }
}
