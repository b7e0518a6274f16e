//! The two traits that stores implement, and the handles through which they are used.
//!
//! Stores hand over bytes as they find them. The handles check those bytes against their digests,
//! so that no store can forget to.

use std::fmt;
use std::io::Write;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::future::OptionFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::blocking;
use super::error::{Defect, InvalidJson};
use super::retry::retry;
use super::{Content, Descriptor, Digest, Error, Hashing, Identifier, Manifest, Reference, Repository, Result, Tag};
use crate::files::AtPath;
use crate::{Cause, Warning};

pub(crate) type BlobStream = BoxStream<'static, Result<Bytes>>;

/// What sort of store something is, and where.
#[derive(Clone, Copy)]
pub(crate) enum StoreKind<'a> {
    /// A registry, or the cache of one.
    Registry,
    /// An OCI layout, as a directory or a tar.
    Layout(&'a Path),
    /// A file that holds one image.
    File(&'a Path),
    /// An image that xpkg has put together, with what to call it in messages.
    Assembly(&'a str),
}

/// The store as a user would write it.
impl fmt::Display for StoreKind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry => f.write_str("a registry"),
            Self::Layout(path) => write!(f, "oci:{}", path.display()),
            Self::File(path) => path.display().fmt(f),
            Self::Assembly(label) => f.write_str(label),
        }
    }
}

/// Somewhere that images can be read from.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    fn kind(&self) -> StoreKind<'_>;

    async fn manifest(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Manifest>>;

    async fn digest_of(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Digest>>;

    /// Every tag, or `None` if there is no such repository.
    async fn tags(&self, repository: &Repository) -> Result<Option<Vec<Tag>>>;

    /// Every tag, if they can all be had at once.
    async fn tags_if_few(&self, repository: &Repository) -> Result<Option<Vec<Tag>>> {
        self.tags(repository).await
    }

    /// What the referrers API lists, or `None` where there is no such API.
    async fn indexed_referrers(&self, _repository: &Repository, _subject: Digest) -> Result<Option<Vec<Descriptor>>> {
        Ok(None)
    }

    /// A blob that is already on this machine.
    fn local_blob(&self, _blob: &Descriptor) -> Option<Content> {
        None
    }

    /// Starts to fetch a blob that is not on this machine.
    async fn download(&self, _repository: &Repository, _blob: &Descriptor) -> Result<Option<BlobStream>> {
        Ok(None)
    }

    /// Waits while the store is moving its blobs, as a tar does when it is written again.
    async fn wait_for_commit(&self) {}

    /// Offers checked content that is likely to be read again.
    fn remember(&self, _digest: Digest, _content: &Content) {}
}

/// Somewhere that images can be written to.
#[async_trait]
pub(crate) trait WritableStore: Store {
    async fn has_blob(&self, repository: &Repository, blob: &Descriptor) -> Result<bool>;

    async fn has_manifest(&self, repository: &Repository, manifest: &Descriptor) -> Result<bool>;

    /// Makes one attempt to store a blob, which `sibling` of the same store may already hold.
    /// Says whether the bytes had to be sent.
    async fn put_blob(
        &self,
        repository: &Repository,
        blob: &BlobSource<'_>,
        sibling: Option<&Repository>,
    ) -> Result<bool>;

    /// Stores a manifest, under `name` unless it is only another's child.
    /// Says whether the store lists it as a referrer by itself.
    async fn put_manifest(
        &self,
        repository: &Repository,
        manifest: &Manifest,
        name: Option<&Identifier>,
    ) -> Result<bool>;

    /// Tells the user of a quirk of the store, once however often it is met.
    fn warn(&self, _warning: Warning) {}

    /// Makes what was put visible, in stores that wait for that.
    async fn commit(&self) -> Result<()> {
        Ok(())
    }
}

/// Where a target can read a blob from, should it turn out to lack it.
pub(crate) struct BlobSource<'a> {
    pub from: &'a RepositoryReader,
    pub descriptor: &'a Descriptor,
    pub on_bytes: Arc<dyn Fn(u64) + Send + Sync>,
    /// Limits how many blobs of this size are in flight.
    pub limit: Option<&'a Arc<Semaphore>>,
}

impl BlobSource<'_> {
    pub async fn open(&self) -> Result<BlobStream> {
        let on_bytes = self.on_bytes.clone();
        let permit = OptionFuture::from(self.limit.map(|limit| limit.clone().acquire_owned())).await;
        let report = move |chunk: &Bytes| {
            let _held_while_the_stream_lives = &permit;
            on_bytes(chunk.len() as u64);
        };
        Ok(self.from.open_blob(self.descriptor).await?.inspect_ok(report).boxed())
    }
}

/// One repository of one store, for reading.
#[derive(Clone)]
pub struct RepositoryReader {
    pub(super) store: Arc<dyn Store>,
    pub(super) name: Repository,
    /// The name that this repository stands in for, if it is a mirror.
    pub(super) upstream: Option<Repository>,
}

impl RepositoryReader {
    pub(super) fn new(store: Arc<dyn Store>, name: Repository) -> Self {
        Self { store, name, upstream: None }
    }

    /// The repository's name in its store.
    pub fn name(&self) -> &Repository {
        &self.name
    }

    /// The name that the repository has upstream, mirrored or not.
    pub fn upstream_name(&self) -> &Repository {
        self.upstream.as_ref().unwrap_or(&self.name)
    }

    /// Whether reading takes a network.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.store.kind(), StoreKind::Registry)
    }

    /// Whether xpkg made the manifests itself, so that nobody relies on their digests yet.
    pub(crate) fn is_provisional(&self) -> bool {
        matches!(self.store.kind(), StoreKind::Assembly(_))
    }

    /// Whether a blob is on this machine and is not gzip, whatever its media type claims.
    pub(crate) fn is_known_not_gzip(&self, blob: &Descriptor) -> bool {
        self.store.local_blob(blob).is_some_and(|content| content.is_gzip().is_ok_and(|is_gzip| !is_gzip))
    }

    /// The repository as a user would write it.
    pub fn place(&self) -> String {
        self.place_with("")
    }

    /// An image as a user would write it, given its `:tag` or `@digest`.
    pub(crate) fn place_with(&self, suffix: &str) -> String {
        match self.store.kind() {
            StoreKind::Registry => format!("{}{suffix}", self.name),
            layout @ StoreKind::Layout(_) if !self.name.is_unnamed() => format!("{layout}:{}{suffix}", self.name),
            other => other.to_string(),
        }
    }

    /// The error for a manifest or blob that is not there, or with `None` for the repository.
    fn not_found(&self, identifier: Option<Identifier>) -> Error {
        let suffix = identifier.as_ref().map(Identifier::as_suffix).unwrap_or_default();
        if let Some(upstream) = &self.upstream {
            let mirror = if self.is_remote() { self.place() } else { self.store.kind().to_string() };
            return Error::NotFound {
                what: format!("{upstream}{suffix}"),
                identifier,
                mirror: Some(mirror),
                remote: true,
            };
        }
        let is_named = !self.name.is_unnamed();
        let what = if is_named { self.place_with(&suffix) } else { format!("{}{suffix}", self.place()) };
        Error::NotFound { what, identifier, mirror: None, remote: is_named }
    }

    /// The error for content that matches its digest but cannot be used. `defect` is an error or a message.
    pub(crate) fn malformed(&self, digest: Digest, defect: impl Into<Defect>) -> Error {
        let what = self.place_with(&format!("@{digest}"));
        Error::Malformed { what, cause: Cause::new(defect), remote: self.is_remote() }
    }

    fn corrupt(&self, digest: Digest) -> Error {
        Error::Corrupt { place: self.place(), digest, remote: self.is_remote(), attempts: 1 }
    }

    /// Every tag.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if there is no such repository. A list that may be incomplete is an error too.
    pub async fn tags(&self) -> Result<Vec<Tag>> {
        self.store.tags(&self.name).await?.ok_or_else(|| self.not_found(None))
    }

    /// What a tag or digest points at now, if anything.
    ///
    /// # Errors
    ///
    /// If the store cannot be asked.
    pub async fn digest_of(&self, identifier: &Identifier) -> Result<Option<Digest>> {
        self.store.digest_of(&self.name, identifier).await
    }

    /// A manifest that may not be there.
    pub(crate) async fn find_manifest(&self, identifier: &Identifier) -> Result<Option<Manifest>> {
        retry(|| async {
            match (self.store.manifest(&self.name, identifier).await?, identifier.digest()) {
                (Some(manifest), Some(wanted)) if manifest.digest() != wanted => Err(self.corrupt(wanted)),
                (manifest, _) => Ok(manifest),
            }
        })
        .await
    }

    /// The manifest or index that a tag or digest points at.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if there is none, and [`Error::Corrupt`] if it does not match its digest.
    pub async fn manifest(&self, identifier: &Identifier) -> Result<Manifest> {
        self.find_manifest(identifier).await?.ok_or_else(|| self.not_found(Some(identifier.clone())))
    }

    /// A blob that is already on this machine, not yet checked against its digest.
    pub(super) async fn local_blob(&self, blob: &Descriptor) -> Option<Content> {
        self.store.wait_for_commit().await;
        if !blocking::is_large(blob.size) {
            return self.store.local_blob(blob);
        }
        // The cache reads an entry through before it hands it out.
        let (store, blob) = (self.store.clone(), blob.clone());
        blocking::if_large(blob.size, move || store.local_blob(&blob)).await
    }

    /// Streams a blob, and holds back its last chunk unless the whole matches the digest.
    pub(super) async fn open_blob(&self, blob: &Descriptor) -> Result<BlobStream> {
        let chunks = match self.local_blob(blob).await {
            Some(content) => content.stream()?,
            None => {
                self.store.download(&self.name, blob).await?.ok_or_else(|| self.not_found(Some(blob.digest.into())))?
            }
        };
        let Descriptor { size, digest, .. } = *blob;
        let corrupt = self.corrupt(digest);
        let checked = stream::try_unfold((Hashing::new(chunks), corrupt), move |(mut hashing, corrupt)| async move {
            let chunk = hashing.inner.try_next().await?;
            hashing.update(chunk.as_deref().unwrap_or_default());
            if (chunk.is_none() || hashing.length >= size) && (hashing.length != size || hashing.digest() != digest) {
                return Err(corrupt);
            }
            Ok(chunk.map(|chunk| (chunk, (hashing, corrupt))))
        });
        Ok(checked.boxed())
    }

    /// Brings a blob to this machine and checks it. A large one goes to a file, not to memory.
    pub(crate) async fn fetch_blob(&self, blob: &Descriptor) -> Result<Content> {
        if let Some(content) = self.local_blob(blob).await {
            let content =
                if content.length() <= SMALL_BLOB { Content::Memory(content.bytes(SMALL_BLOB)?) } else { content };
            return if content.matches(blob).await? { Ok(content) } else { Err(self.corrupt(blob.digest)) };
        }
        let content = retry(|| async {
            let mut chunks = self.open_blob(blob).await?;
            if blob.size <= SMALL_BLOB {
                return Ok(Content::Memory(chunks.try_collect::<BytesMut>().await?.freeze()));
            }
            let mut file = Content::temporary_file()?;
            while let Some(chunk) = chunks.try_next().await? {
                file.as_file_mut().write_all(&chunk).at("write", file.path())?;
            }
            Ok(Content::of_temporary_file(file)?)
        })
        .await?;
        self.store.remember(blob.digest, &content);
        Ok(content)
    }

    /// Reads a config, a signature or another blob that is small by nature.
    async fn small_blob(&self, blob: &Descriptor) -> Result<Bytes> {
        if blob.size > Manifest::MAX_SIZE {
            return Err(self.malformed(blob.digest, "it is larger than the limit of 4 MiB"));
        }
        Ok(self.fetch_blob(blob).await?.bytes(Manifest::MAX_SIZE)?)
    }

    /// Reads and parses an image's config.
    pub(crate) async fn config<T: serde::de::DeserializeOwned>(&self, image: &Manifest) -> Result<T> {
        let config = image
            .config()
            .ok_or_else(|| self.malformed(image.digest(), "it is an index where an image was expected"))?;
        serde_json::from_slice(&self.small_blob(config).await?)
            .map_err(|cause| self.malformed(image.digest(), InvalidJson { part: "config", cause }))
    }

    /// One image of this repository.
    pub fn image(&self, tag: Option<Tag>, identifier: Identifier) -> Image {
        Image { repo: self.clone(), tag, identifier }
    }
}

const SMALL_BLOB: u64 = 128 << 10;

/// One image in one store.
#[derive(Clone)]
pub struct Image {
    /// The repository that holds it.
    pub repo: RepositoryReader,
    /// The tag that it goes by, even when it is picked by digest.
    pub tag: Option<Tag>,
    /// The tag or digest that the store is asked for.
    pub identifier: Identifier,
}

impl Image {
    /// Its manifest or index.
    ///
    /// # Errors
    ///
    /// As [`RepositoryReader::manifest`].
    pub async fn manifest(&self) -> Result<Manifest> {
        self.repo.manifest(&self.identifier).await
    }

    /// Its digest, as the store has it now.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if the store does not have the image.
    pub async fn digest(&self) -> Result<Digest> {
        self.repo.digest_of(&self.identifier).await?.ok_or_else(|| self.repo.not_found(Some(self.identifier.clone())))
    }

    /// Its upstream name with the given digest.
    pub fn reference(&self, digest: Digest) -> Reference {
        self.repo.upstream_name().pinned(self.tag.as_ref(), digest)
    }

    /// The image as a user would write it.
    pub fn place(&self) -> String {
        self.repo.place_with(&self.tag.clone().map_or_else(|| self.identifier.clone(), Identifier::Tag).as_suffix())
    }
}

/// One repository of one store, for writing as well as reading.
#[derive(Clone)]
pub struct Sink {
    pub(super) target: Arc<dyn WritableStore>,
    repo: RepositoryReader,
}

impl Sink {
    pub(super) fn new(target: Arc<dyn WritableStore>, name: Repository) -> Self {
        Self { repo: RepositoryReader::new(target.clone(), name), target }
    }

    /// Equal for repositories of one store, which can share blobs.
    pub(super) fn store_id(&self) -> usize {
        Arc::as_ptr(&self.target).addr()
    }
}

impl Deref for Sink {
    type Target = RepositoryReader;

    fn deref(&self) -> &RepositoryReader {
        &self.repo
    }
}
