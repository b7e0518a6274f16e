//! OCI layouts, as a directory or a tar, and image files.

mod archive;
mod docker_save;
mod index;
mod write;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard};

use self::archive::Archive;
pub(crate) use self::archive::{file_header, padding};
use self::index::{Index, Name};
use super::error::Defect;
use super::store::{Store, StoreKind};
use super::{
    Content, Descriptor, Digest, Error, Identifier, Image, Manifest, Reference, Repository, RepositoryReader, Result,
    Tag,
};
use crate::files;

const INDEX: &str = "index.json";
const MAX_INDEX_SIZE: u64 = 1 << 30;

#[derive(Clone, Copy, Eq, PartialEq)]
enum Form {
    Directory,
    Tar,
    /// A tar of one image that `docker load` reads too. Writing one replaces it.
    File,
}

/// Clones share their state, so that one can go to a thread that may block.
#[derive(Clone)]
pub(super) struct Layout {
    path: PathBuf,
    form: Form,
    /// Never held while waiting for a file lock or reading a blob, since the executor's threads take it.
    state: Arc<Mutex<State>>,
    /// A commit replaces the state from another thread. It holds this alone, and all else shares it.
    commit_lock: Arc<RwLock<()>>,
    /// Held while the directory for blobs is being made.
    preparing: Arc<tokio::sync::Mutex<()>>,
    /// The error of each commit that left a name out because another process had changed it.
    conflicts: Arc<Mutex<Vec<Error>>>,
}

#[derive(Default)]
struct State {
    exists: bool,
    index: Index,
    /// Blobs in the tar, or waiting to be packed into it from elsewhere on this machine.
    held: HashMap<Digest, Content>,
    /// Blobs known to match their digests.
    checked: HashSet<Digest>,
    /// One lock for each large blob, so that the images which share it do not each hash it.
    checking: HashMap<Digest, Arc<tokio::sync::Mutex<()>>>,
    /// Names given since the last commit, each with what it pointed at before.
    named: Vec<(Name, Descriptor, Option<Digest>)>,
    is_changed: bool,
    is_prepared: bool,
    /// Keeps other processes out of a tar's staging directory.
    staging_lock: Option<File>,
    /// The entries with no name, by their subject, once they have been read.
    referrers: Option<HashMap<Digest, Vec<Descriptor>>>,
}

fn blob_name(digest: Digest) -> String {
    format!("blobs/sha256/{}", digest.hex())
}

impl Layout {
    fn empty(path: &Path, form: Form) -> Self {
        Self {
            path: path.into(),
            form,
            state: Arc::default(),
            commit_lock: Arc::default(),
            preparing: Arc::default(),
            conflicts: Arc::default(),
        }
    }

    /// Opens a layout, or stands for an empty one that the first write will create.
    pub fn open(path: &Path) -> Result<Self> {
        let is_tar = path.extension().is_some_and(|extension| extension == "tar");
        let layout = Self::empty(path, if is_tar { Form::Tar } else { Form::Directory });
        *layout.state.lock() = layout.load()?;
        Ok(layout)
    }

    /// Stands for an image file that is yet to be written.
    pub fn new_file(path: &Path) -> Self {
        Self::empty(path, Form::File)
    }

    /// Opens the one image of a file, whether that is a layout or only what `docker save` writes.
    pub fn open_file(path: &Path) -> Result<Image> {
        let archive = Archive::read(path)?;
        if archive.get(INDEX).is_none() {
            return docker_save::read(path, &archive);
        }
        let layout = Self::new_file(path);
        *layout.state.lock() = layout.load_archive(&archive)?;
        Arc::new(layout).image(None)
    }

    pub fn existing(self: Arc<Self>) -> Result<Arc<Self>> {
        let exists = self.state.lock().exists;
        if exists { Ok(self) } else { Err(self.malformed("there is no OCI layout there")) }
    }

    fn malformed(&self, defect: impl Into<Defect>) -> Error {
        Error::malformed_locally(self.kind(), defect)
    }

    /// Waits for a commit that is under way, and keeps another from starting.
    async fn between_commits(&self) -> RwLockReadGuard<'_, ()> {
        // Awaiting even a free lock makes Tokio yield now and then, which is slow for thousands of small reads.
        match self.commit_lock.try_read() {
            Ok(guard) => guard,
            Err(_) => self.commit_lock.read().await,
        }
    }

    fn look_up(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Digest>> {
        self.state.lock().index.digest_of(repository, identifier).map_err(|defect| self.malformed(defect))
    }

    fn load(&self) -> Result<State> {
        match self.form {
            Form::Directory => match files::if_present(files::read(&self.path.join(INDEX), MAX_INDEX_SIZE))? {
                Some(json) => Ok(State {
                    exists: true,
                    index: Index::parse(json.into()).map_err(|defect| self.malformed(defect))?,
                    ..State::default()
                }),
                None => Ok(State::default()),
            },
            Form::Tar if self.path.exists() => self.load_archive(&Archive::read(&self.path)?),
            Form::Tar | Form::File => Ok(State::default()),
        }
    }

    fn load_archive(&self, archive: &Archive) -> Result<State> {
        let json = archive
            .get(INDEX)
            .ok_or_else(|| self.malformed("the tar has no `index.json`, so it is not an OCI layout"))?
            .bytes(MAX_INDEX_SIZE)?;
        let held = archive.files().filter_map(|(name, content)| {
            Some((Digest::from_hex(name.strip_prefix("blobs/sha256/")?)?, content.clone()))
        });
        Ok(State {
            exists: true,
            index: Index::parse(json).map_err(|defect| self.malformed(defect))?,
            held: held.collect(),
            ..State::default()
        })
    }

    /// The named images, less the things attached to them.
    pub fn images(self: Arc<Self>) -> Result<Vec<Image>> {
        let entries = self.state.lock().index.entries().map_err(|defect| self.malformed(defect))?;
        let mut images = Vec::new();
        for (name, descriptor) in
            entries.into_iter().filter(|(name, _)| name.identifier.tag().is_none_or(|tag| !tag.is_attachment()))
        {
            // Other tools list referrers in the index, with no tag.
            if name.identifier.tag().is_some()
                || self.read_manifest(descriptor.digest)?.is_none_or(|manifest| manifest.subject().is_none())
            {
                images.push(
                    RepositoryReader::new(self.clone(), name.repository)
                        .image(name.identifier.tag().cloned(), descriptor.digest.into()),
                );
            }
        }
        Ok(images)
    }

    /// The image that `reference` names, or the only one.
    pub fn image(self: Arc<Self>, reference: Option<&Reference>) -> Result<Image> {
        if let Some(reference) = reference {
            return Ok(RepositoryReader::new(self, reference.repository().clone())
                .image(reference.tag().cloned(), reference.identifier().clone()));
        }
        let mut images = self.clone().images()?;
        if images.iter().any(|image| image.identifier != images[0].identifier) {
            let names = images.iter().map(|image| {
                index::written_name(image.repo.name(), &image.tag.clone().map_or(image.identifier.clone(), Into::into))
            });
            return match self.form {
                Form::File => Err(self.malformed(format!("it holds {} images where one was expected", images.len()))),
                _ => Err(Error::Ambiguous {
                    layout: self.kind().to_string(),
                    names: names.map(Option::unwrap_or_default).collect(),
                }),
            };
        }
        images.pop().ok_or_else(|| self.malformed("it holds no image"))
    }

    /// Where blobs are written: the layout itself, or the staging directory of a tar.
    fn directory(&self) -> PathBuf {
        match self.form {
            Form::Directory => self.path.clone(),
            _ => self.path.with_file_name(format!(".{}.partial", self.path.file_name().unwrap_or_default().display())),
        }
    }

    fn content(&self, digest: Digest) -> Option<Content> {
        let held = self.state.lock().held.get(&digest).cloned();
        held.or_else(|| Content::of_file(&self.directory().join(blob_name(digest))).ok())
    }

    fn read_manifest(&self, digest: Digest) -> Result<Option<Manifest>> {
        let Some(content) = self.content(digest) else { return Ok(None) };
        let bytes = content.bytes(Manifest::MAX_SIZE)?;
        if Digest::of(&bytes) != digest {
            return Err(self.corrupt(digest));
        }
        let malformed = |defect| Error::malformed_locally(format_args!("{}@{digest}", self.kind()), defect);
        Manifest::parse(bytes).map(Some).map_err(malformed)
    }

    fn corrupt(&self, digest: Digest) -> Error {
        Error::Corrupt { place: self.kind().to_string(), digest, remote: false, attempts: 1 }
    }
}

#[async_trait]
impl Store for Layout {
    fn kind(&self) -> StoreKind<'_> {
        match self.form {
            Form::Directory | Form::Tar => StoreKind::Layout(&self.path),
            Form::File => StoreKind::File(&self.path),
        }
    }

    async fn manifest(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Manifest>> {
        let _guard = self.between_commits().await;
        match identifier.digest() {
            Some(digest) => self.read_manifest(digest),
            None => self.look_up(repository, identifier)?.map_or(Ok(None), |digest| self.read_manifest(digest)),
        }
    }

    async fn digest_of(&self, repository: &Repository, identifier: &Identifier) -> Result<Option<Digest>> {
        let _guard = self.between_commits().await;
        self.look_up(repository, identifier)
    }

    async fn tags(&self, repository: &Repository) -> Result<Option<Vec<Tag>>> {
        let _guard = self.between_commits().await;
        Ok(self.state.lock().index.tags(repository))
    }

    /// Other tools record a referrer only as an entry with no name.
    async fn indexed_referrers(&self, _: &Repository, subject: Digest) -> Result<Option<Vec<Descriptor>>> {
        let _guard = self.between_commits().await;
        if let Some(referrers) = &self.state.lock().referrers {
            return Ok(Some(referrers.get(&subject).cloned().unwrap_or_default()));
        }
        let nameless = self.state.lock().index.nameless();
        let mut referrers = HashMap::<_, Vec<_>>::new();
        for digest in nameless {
            if let Some(manifest) = self.read_manifest(digest)?
                && let Some(subject) = manifest.subject()
            {
                referrers.entry(subject).or_default().push(manifest.referrer_descriptor());
            }
        }
        Ok(Some(self.state.lock().referrers.insert(referrers).get(&subject).cloned().unwrap_or_default()))
    }

    fn local_blob(&self, blob: &Descriptor) -> Option<Content> {
        self.content(blob.digest)
    }

    async fn wait_for_commit(&self) {
        drop(self.between_commits().await);
    }
}
