//! A disk cache in front of a registry.
//!
//! Content is filed by digest and checked on every read, so a damaged entry is dropped and fetched
//! again. Entries appear by rename, which needs no lock between processes. What tags meant is kept
//! too, but is believed only offline. A cache that cannot be written slows xpkg and stops nothing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::store::{BlobStream, Store, StoreKind};
use super::{Content, Descriptor, Digest, Error, Identifier, Manifest, Repository, Result, Tag};
use crate::FileError;
use crate::files::{self, AtPath, AtomicFile, Readers};

const CONTENT: &str = "content-v1";
const ANSWERS: &str = "answers-v1";
/// Opening an entry of this size costs more than reading it, so it is read once for the check and the use.
const SMALL: u64 = 16 << 10;

/// The cache directory.
#[derive(Clone, Debug)]
pub struct Cache {
    directory: PathBuf,
}

/// What pruning removed.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Freed {
    /// How many entries were removed.
    pub files: usize,
    /// Their total size in bytes.
    pub bytes: u64,
}

impl Cache {
    /// A cache in `directory`, which is made when something is first kept.
    pub fn new(directory: PathBuf) -> Self {
        Self { directory }
    }

    /// The directory.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Removes the entries that were not used within `age`. Files that are not ours stay.
    ///
    /// # Errors
    ///
    /// If the cache cannot be listed, or an entry cannot be removed.
    pub fn prune(&self, age: Duration) -> Result<Freed, FileError> {
        let mut freed = Freed::default();
        for directory in [CONTENT, ANSWERS].map(|name| self.directory.join(name)) {
            files::remove_abandoned(&directory);
            for entry in files::if_present(fs::read_dir(&directory).at("read", &directory))?.into_iter().flatten() {
                let path = entry.at("read", &directory)?.path();
                let size = path.metadata().map_or(0, |file| file.len());
                if files::is_untouched_for(&path, age)
                    && files::if_present(fs::remove_file(&path).at("remove", &path))?.is_some()
                {
                    freed.files += 1;
                    freed.bytes += size;
                }
            }
        }
        Ok(freed)
    }

    fn content_path(&self, digest: Digest) -> PathBuf {
        self.directory.join(CONTENT).join(digest.hex())
    }

    fn content(&self, digest: Digest) -> Option<Content> {
        let path = self.content_path(digest);
        let mut content = Content::of_file(&path).ok()?;
        if content.length() <= SMALL {
            content = Content::Memory(content.bytes(SMALL).ok()?);
        }
        if content.digest().ok()? != digest {
            let _ = fs::remove_file(&path);
            return None;
        }
        // Pruning goes by this time, and a day is as exact as it needs.
        if files::is_untouched_for(&path, Duration::from_hours(24)) {
            let _ = File::options().append(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(content)
    }

    fn keep(&self, path: &Path, content: &Content) {
        // Packages may be private, so only their reader may read the copies.
        let _ = AtomicFile::in_directory(files::parent(path), path, Readers::Owner).and_then(|mut file| {
            content.for_each_chunk(|chunk| file.write_all(chunk))?;
            file.commit()
        });
    }

    fn answer_path(&self, question: &str) -> PathBuf {
        self.directory.join(ANSWERS).join(Digest::of(question.as_bytes()).hex())
    }

    fn record<T: Serialize>(&self, question: &str, answer: &T) {
        let path = self.answer_path(question);
        let json = serde_json::json!(answer).to_string();
        // The digest in front shows damage that would still parse.
        let entry = format!("{}\n{json}", Digest::of(json.as_bytes()));
        if files::is_untouched_for(&path, Duration::from_hours(24))
            || fs::read(&path).ok().is_none_or(|old| old != entry.as_bytes())
        {
            self.keep(&path, &Content::Memory(entry.into()));
        }
    }

    fn recall<T: DeserializeOwned>(&self, question: &str) -> Option<T> {
        let entry = fs::read_to_string(self.answer_path(question)).ok()?;
        let (_, json) =
            entry.split_once('\n').filter(|(digest, json)| *digest == Digest::of(json.as_bytes()).to_string())?;
        serde_json::from_str(json).ok()
    }
}

/// A registry seen through the cache. Offline, there is only the cache.
pub(super) struct Cached {
    pub cache: Cache,
    pub registry: Option<Arc<dyn Store>>,
}

impl Cached {
    /// Asks the registry and records its answer; offline, recalls the last one.
    async fn ask<'a, T, F>(&'a self, question: String, ask: impl FnOnce(&'a dyn Store) -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        let Some(registry) = &self.registry else {
            return self.cache.recall(&question).ok_or(Error::NotCached { what: question });
        };
        ask(registry.as_ref()).await.inspect(|answer| self.cache.record(&question, answer))
    }

    fn kept_manifest(&self, digest: Digest) -> Option<Manifest> {
        Manifest::parse(self.cache.content(digest)?.bytes(Manifest::MAX_SIZE).ok()?).ok()
    }
}

#[async_trait]
impl Store for Cached {
    fn kind(&self) -> StoreKind<'_> {
        StoreKind::Registry
    }

    async fn manifest(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Manifest>> {
        let question = repository.at(identifier.clone()).to_string();
        if let Some(manifest) = identifier.digest().and_then(|digest| self.kept_manifest(digest)) {
            return Ok(Some(manifest));
        }
        let Some(registry) = &self.registry else {
            let digest = self.digest_of(repository, identifier).await?;
            return digest
                .map(|digest| self.kept_manifest(digest).ok_or(Error::NotCached { what: question }))
                .transpose();
        };
        let manifest = registry.manifest(repository, identifier).await?;
        if let Some(manifest) = &manifest
            && self.cache.content(manifest.digest()).is_none()
        {
            self.remember(manifest.digest(), &Content::Memory(manifest.bytes().clone()));
        }
        if identifier.tag().is_some() {
            self.cache.record(&question, &manifest.as_ref().map(Manifest::digest));
        }
        Ok(manifest)
    }

    async fn digest_of(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Digest>> {
        match identifier.digest() {
            Some(digest) if self.registry.is_none() && self.kept_manifest(digest).is_some() => Ok(Some(digest)),
            _ => {
                self.ask(repository.at(identifier.clone()).to_string(), |registry| {
                    registry.digest_of(repository, identifier)
                })
                .await
            }
        }
    }

    async fn tags(&self, repository: &Repository) -> Result<Option<Vec<Tag>>> {
        self.ask(repository.to_string(), |registry| registry.tags(repository)).await
    }

    async fn tags_if_few(&self, repository: &Repository) -> Result<Option<Vec<Tag>>> {
        let Some(registry) = &self.registry else { return Ok(self.cache.recall(repository.as_str())) };
        Ok(registry.tags_if_few(repository).await?.inspect(|tags| self.cache.record(repository.as_str(), tags)))
    }

    async fn indexed_referrers(&self, repository: &Repository, subject: Digest) -> Result<Option<Vec<Descriptor>>> {
        let question = format!("{repository}/referrers");
        // A repository with no referrers API is not asked about each subject, so that is kept apart.
        if self.registry.is_none() && self.cache.recall(&question) == Some(false) {
            return Ok(None);
        }
        let Some(registry) = &self.registry else {
            return self
                .cache
                .recall(&format!("{question}/{subject}"))
                .ok_or(Error::NotCached { what: format!("{question}/{subject}") });
        };
        let referrers = registry.indexed_referrers(repository, subject).await?;
        self.cache.record(&question, &referrers.is_some());
        Ok(referrers.inspect(|referrers| self.cache.record(&format!("{question}/{subject}"), referrers)))
    }

    fn local_blob(&self, blob: &Descriptor) -> Option<Content> {
        self.cache.content(blob.digest)
    }

    async fn download(&self, repository: &Repository, blob: &Descriptor) -> Result<Option<BlobStream>> {
        match &self.registry {
            Some(registry) => registry.download(repository, blob).await,
            None => Err(Error::NotCached { what: repository.at(blob.digest).to_string() }),
        }
    }

    fn remember(&self, digest: Digest, content: &Content) {
        self.cache.keep(&self.cache.content_path(digest), content);
    }
}
